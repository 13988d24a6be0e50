"""A PostgreSQL ledger is reached in the ways that `psql` reaches a database."""

import socket
from urllib.parse import quote

import pytest
from processes import POSTGRES, Postgres, tokwise

pytestmark = pytest.mark.skipif(not POSTGRES, reason="PostgreSQL is not installed")


@pytest.fixture(scope="module")
def database():
    with Postgres() as server:
        yield server


def fault(home, url, **variables):
    """What `savings` says against the ledger; nothing where it could read it."""
    done = tokwise(home, "savings", "--ledger", url, variables={name: str(value) for name, value in variables.items()})
    assert (done.returncode == 0) == (done.stderr == "") and Postgres.PASSWORD not in done.stderr
    return done.stderr


def private(file, text):
    file.parent.mkdir(exist_ok=True)
    file.write_text(text)
    file.chmod(0o600)
    return file


def test_variables_give_what_the_url_leaves_out(home, database):
    login = {"PGUSER": "tokwise", "PGPASSWORD": database.PASSWORD, "PGDATABASE": "postgres"}
    assert fault(home, "postgres://", PGHOST="127.0.0.1", PGPORT=database.port, **login) == ""
    assert fault(home, database.url, PGUSER="other", PGPASSWORD="wrong", PGDATABASE="missing") == ""
    harmless = {"PGSSLCERT": home / "missing.crt", "PGTARGETSESSIONATTRS": "prefer-standby"}
    assert fault(home, f"{database.url}?gssencmode=disable", **harmless) == ""


def test_the_password_file_is_read_unless_others_can_read_it(home, database):
    url = database.url.replace(f":{database.PASSWORD}", "")
    lines = f"127.0.0.1:{database.port}:*:other:wrong\r\n127.0.0.1:*:postgres:tokwise:{database.PASSWORD}\r\n"
    assert fault(home, url, PGPASSFILE=private(home / "elsewhere", lines)) == ""
    private(home / ".pgpass", lines)
    assert fault(home, url) == ""
    assert ".pgpass matches this host" in fault(home, url.replace("tokwise@", "stranger@"))
    (home / ".pgpass").chmod(0o644)
    assert ".pgpass is ignored: others can read it" in fault(home, url)


def test_the_next_host_is_tried_with_its_own_password(home, database):
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        port = dead.getsockname()[1]
        private(home / ".pgpass", f"*:{port}:*:*:wrong\n*:{database.port}:*:*:{database.PASSWORD}\n")
        url = f"postgres://tokwise@127.0.0.1:{port},127.0.0.1:{database.port}/postgres?target_session_attrs=primary"
        assert fault(home, url) == ""


def test_a_socket_is_named_in_any_of_three_ways(home, database):
    login, folder = f"postgres://tokwise:{database.PASSWORD}@", quote(str(database.folder), safe="")
    assert fault(home, f"{login}{folder}:{database.port}/postgres") == ""
    assert fault(home, f"{login}/postgres?host={database.folder}&port={database.port}&sslmode=require") == ""
    assert fault(home, f"{login}/postgres", PGHOST=database.folder, PGPORT=database.port) == ""


def test_a_client_certificate_logs_in(home, database):
    database.sql("CREATE ROLE certified LOGIN")
    certificate, key = database.folder / "client.crt", database.folder / "client.key"
    url = f"postgres://certified@127.0.0.1:{database.port}/postgres"

    assert "certificate" in fault(home, url)
    assert fault(home, f"{url}?sslcert={certificate}&sslkey={key}") == ""
    assert fault(home, url, PGSSLCERT=certificate, PGSSLKEY=key) == ""
    assert f"sslkey: {certificate}: it holds no unencrypted key" in fault(
        home, url, PGSSLCERT=certificate, PGSSLKEY=certificate
    )
    private(home / ".postgresql/postgresql.crt", certificate.read_text())
    private(home / ".postgresql/postgresql.key", key.read_text())
    private(home / ".postgresql/root.crt", (database.folder / "data/server.crt").read_text())
    assert fault(home, f"{url}?sslmode=verify-full") == ""
