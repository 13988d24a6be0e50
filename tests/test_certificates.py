"""The proxy in a company's network: certificates of its own, and a proxy on the way out."""

import socket
import ssl
import subprocess
import threading
from contextlib import suppress
from types import SimpleNamespace

import pytest
from processes import Proxy, conversation, tokwise
from upstream import Upstream


@pytest.fixture(scope="module")
def private(tmp_path_factory):
    """An upstream whose certificate no system trusts."""
    folder = tmp_path_factory.mktemp("tls")
    request = "req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=mock -keyout key.pem -out certificate.pem"
    names = "-addext subjectAltName=IP:127.0.0.1,DNS:provider.invalid -addext basicConstraints=critical,CA:FALSE"
    subprocess.run(["openssl", *request.split(), *names.split()], cwd=folder, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "certificate.pem", folder / "key.pem")
    return SimpleNamespace(upstream=Upstream(tls=context), certificate=folder / "certificate.pem")


@pytest.fixture
def no_certificates(home):
    (home / "empty").mkdir()
    (home / "empty.pem").touch()
    return {"SSL_CERT_FILE": str(home / "empty.pem"), "SSL_CERT_DIR": str(home / "empty")}


def test_a_plain_upstream_needs_no_certificates(home, upstream, no_certificates):
    with Proxy(home, upstream, variables=no_certificates) as proxy:
        proxy.send(conversation("a", 1))
    assert "warning" not in proxy.log.read_text()


def test_an_untrusted_upstream_gets_no_request_and_the_error_names_the_remedy(home, private, no_certificates):
    private.upstream.seen.clear()
    for variables in ({}, no_certificates):
        with Proxy(home, private.upstream, variables=variables) as proxy:
            response = proxy.open("/v1/messages", conversation("a", 1))
            assert (response.status, b"NODE_EXTRA_CA_CERTS" in response.read()) == (502, True)
    assert private.upstream.seen == []


@pytest.mark.parametrize("variable", ["NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE"])
def test_the_clients_variables_add_certificates(home, private, no_certificates, variable):
    saved_on_windows = home / "bundle.pem"
    saved_on_windows.write_text(private.certificate.read_text(), encoding="utf-8-sig", newline="\r\n")
    for system, path in [
        ({}, private.certificate),
        (no_certificates, saved_on_windows),
        ({}, private.certificate.parent),
    ]:
        with Proxy(home, private.upstream, variables=system | {variable: str(path)}) as proxy:
            proxy.send(conversation("a", 1))


def test_a_variable_that_names_no_certificate_is_told_and_stops_nothing(home, upstream):
    with Proxy(home, upstream, variables={"NODE_EXTRA_CA_CERTS": str(home / "missing.pem")}) as proxy:
        proxy.send(conversation("a", 1))
    assert f"NODE_EXTRA_CA_CERTS is ignored: {home}/missing.pem: No such file" in proxy.log.read_text()


def test_only_a_taken_address_is_said_to_be_one(home, upstream):
    done = tokwise(home, "proxy", "--upstream", upstream.url, "--listen", f"127.0.0.1:{upstream.port}")
    assert (done.returncode, f"cannot listen on 127.0.0.1:{upstream.port}" in done.stderr) == (1, True)


def tunnel(listener, port, heads):
    """Serves one CONNECT, and leads it to this loopback port whatever it asks for."""

    def copy(source, sink):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(data)

    with listener.accept()[0] as client, socket.create_connection(("127.0.0.1", port)) as server:
        heads.append(client.recv(1 << 16).decode())
        client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        threading.Thread(target=copy, args=(server, client), daemon=True).start()
        copy(client, server)


def test_https_proxy_carries_the_request_and_sees_no_key(home, private):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        heads = []
        threading.Thread(target=tunnel, args=(listener, private.upstream.port, heads), daemon=True).start()
        variables = {
            "HTTPS_PROXY": f"http://me:pass@127.0.0.1:{listener.getsockname()[1]}",
            "NODE_EXTRA_CA_CERTS": str(private.certificate),
        }
        with Proxy(home, SimpleNamespace(url="https://provider.invalid"), variables=variables) as proxy:
            proxy.send(conversation("a", 1), {"x-api-key": "made-up"})
        # Loopback is never sent through it.
        with Proxy(home, private.upstream, variables=variables) as proxy:
            proxy.send(conversation("a", 1))
    (head,) = heads
    assert head.startswith("CONNECT provider.invalid:443 ") and "Basic bWU6cGFzcw==" in head and "made-up" not in head
