"""Three proxies on one PostgreSQL, which takes only TLS."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from processes import POSTGRES, Postgres, Proxy, conversation, savings, tokwise, wait_until

pytestmark = pytest.mark.skipif(not POSTGRES, reason="PostgreSQL is not installed")
PRUNING = ("--policy", "threshold", "--tokenizer", "chars", "--protect", "1500", "--minimum", "2500")


@pytest.fixture
def database():
    with Postgres() as server:
        yield server


@pytest.fixture
def proxies(home, upstream, database):
    with ExitStack() as stack, ThreadPoolExecutor(3) as pool:
        started = pool.map(lambda n: Proxy(home / str(n), upstream, *PRUNING, "--ledger", database.url), range(3))
        yield [stack.enter_context(proxy) for proxy in started]


def requests(home, database):
    return savings(home, "--ledger", database.url)["measured"]["requests"]


def test_they_send_what_one_proxy_sends_and_book_each_request_once(home, upstream, database, proxies):
    def talk(name, choices):
        chance = random.Random(name)
        for turns in range(1, 13):
            chance.choice(choices).send(conversation(name, turns))

    def bodies(choices):
        upstream.seen.clear()
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda name: talk(name, choices), "abcdefgh"))
        return sorted(body for _, body in upstream.seen)

    with Proxy(home / "alone", upstream, *PRUNING) as alone:
        want = bodies([alone])
    assert any(b"content cleared" in body for body in want)
    assert bodies(proxies) == want
    wait_until(lambda: requests(home, database) == 96)
    assert [
        row["requests"] for row in savings(home, "--ledger", database.url, "--by", "conversation")["measured_rows"]
    ] == [12] * 8


def test_an_outage_and_a_killed_proxy_fail_no_request_and_lose_no_entry(home, upstream, database, proxies):
    *survivors, victim = proxies
    done = threading.Event()

    def load(name):
        sent = 0
        while not done.wait(0.01):
            survivors[sent % 2].send(conversation(f"{name}{sent // 6}", 1 + sent % 6))
            sent += 1
        return sent

    with ThreadPoolExecutor(3) as pool:
        loads = [pool.submit(load, name) for name in "abc"]
        try:
            wait_until(lambda: requests(home, database) > 20)
            database.stop()
            for _ in range(5):
                victim.send(conversation("victim", 8))
            wait_until(
                lambda: victim.metric("tokwise_spool_depth") == 5 and survivors[0].metric("tokwise_spool_depth") > 20
            )
            victim.process.kill()
            database.start()
        finally:
            done.set()
        sent = sum(each.result() for each in loads)

    assert not any(b"victim" in body and b"content cleared" in body for _, body in upstream.seen)
    wait_until(lambda: requests(home, database) == sent)
    with Proxy(home / "2", upstream, "--ledger", database.url):
        wait_until(lambda: requests(home, database) == sent + 5)
    assert len(upstream.seen) == sent + 5
    assert not any(database.PASSWORD in proxy.log.read_text() for proxy in proxies)


def test_certificates_are_verified_where_asked_and_no_password_is_shown(home, database):
    certificate = database.folder / "data/server.crt"
    assert (
        savings(home, "--ledger", f"{database.url}?sslmode=verify-full&sslrootcert={certificate}")["measured"][
            "requests"
        ]
        == 0
    )
    failures = {
        f"{database.url}?sslmode=verify-full": "certificate",
        f"{database.url}?sslmode=disable": "no encryption",
        database.url.replace(database.PASSWORD, database.PASSWORD + "-wrong"): "password authentication failed",
        database.url.replace(database.PASSWORD, f"12/{database.PASSWORD}"): "percent-encoded",
    }
    for url, cause in failures.items():
        done = tokwise(home, "savings", "--ledger", url)
        assert (done.returncode, cause in done.stderr, database.PASSWORD in done.stderr) == (1, True, False), (
            done.stderr
        )
