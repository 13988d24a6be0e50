"""The binary, a proxy and a PostgreSQL server, each with a folder of its own and a cleared environment."""

import glob
import http.client
import json
import os
import re
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

TOKWISE = os.path.abspath(os.environ.get("TOKWISE", Path(__file__).parents[1] / "target/release/tokwise"))
POSTGRES = next(
    (Path(found).parent for found in [*glob.glob("/usr/lib/postgresql/*/bin/initdb"), shutil.which("initdb")] if found),
    None,
)


def environment(home):
    return {"HOME": str(home), "PATH": os.environ["PATH"]}


def tokwise(home, *arguments, variables=None, **options):
    env = environment(home) | (variables or {})
    return subprocess.run([TOKWISE, *map(str, arguments)], env=env, capture_output=True, text=True, **options)


def savings(home, *flags):
    done = tokwise(home, "savings", "--json", *flags)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


def conversation(name, turns, size=4000):
    """An Anthropic body with a result of `size` characters in each turn."""
    messages = []
    for turn in range(turns):
        call = {"type": "tool_use", "id": f"t{turn}", "name": "read", "input": {"path": turn}}
        result = {"type": "tool_result", "tool_use_id": f"t{turn}", "content": (f"{name} {turn} secret " * size)[:size]}
        messages += [{"role": "assistant", "content": "Next?"}] if turn else []
        messages += [
            {"role": "user", "content": f"{name}: step {turn}"},
            {"role": "assistant", "content": [call]},
            {"role": "user", "content": [result]},
        ]
    return {"model": "claude-opus-4-6", "max_tokens": 100, "messages": messages}


class Proxy:
    def __init__(self, home, upstream, *flags, variables=None):
        Path(home).mkdir(exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=home, delete=False) as log:
            command = [TOKWISE, "proxy", "--listen", "127.0.0.1:0", "--upstream", upstream.url, *map(str, flags)]
            self.process = subprocess.Popen(command, env=environment(home) | (variables or {}), stderr=log)
            self.log = Path(log.name)
        self.port = int(
            wait_until(lambda: re.search(r"listening on http://127.0.0.1:(\d+)\n", self.log.read_text()))[1]
        )
        self.url = f"http://127.0.0.1:{self.port}"

    def open(self, path, body=None, headers=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        connection.request(
            "POST" if body else "GET", path, json.dumps(body) if isinstance(body, dict) else body, headers or {}
        )
        return connection.getresponse()

    def send(self, body, headers=None):
        with self.open("/v1/messages", body, headers) as response:
            assert (response.status, b"Hello" in response.read()) == (200, True)

    def metric(self, name):
        with self.open("/metrics") as response:
            return sum(map(float, re.findall(rf"^{name}(?:{{.*}})? (\S+)$", response.read().decode(), re.M)))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait(60)


class Postgres:
    PASSWORD = "made-up-password"

    def __init__(self):
        self.folder = Path(tempfile.mkdtemp())
        self.user = "nobody" if os.geteuid() == 0 else None
        if self.user:
            shutil.chown(self.folder, self.user)
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        (self.folder / "password").write_text(self.PASSWORD)
        self.run(
            POSTGRES / "initdb",
            "-D",
            "data",
            "-U",
            "tokwise",
            "-A",
            "scram-sha-256",
            "--pwfile",
            "password",
            "--no-sync",
            "--encoding=UTF8",
        )
        request = (
            "req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=tokwise -keyout data/server.key -out data/server.crt"
        )
        self.run(
            "openssl",
            *request.split(),
            "-addext",
            "subjectAltName=IP:127.0.0.1",
            "-addext",
            "basicConstraints=critical,CA:FALSE",
        )
        # The role `certified` logs in with a certificate of version 1, as PostgreSQL's manual makes them.
        request = "req -new -newkey rsa:2048 -nodes -subj /CN=certified -keyout client.key -out client.csr"
        signing = "x509 -req -in client.csr -days 2 -signkey client.key -out client.crt"
        self.run("openssl", *request.split())
        self.run("openssl", *signing.split())
        rules = [
            "hostssl all certified 127.0.0.1/32 cert",
            "hostssl all all 127.0.0.1/32 scram-sha-256",
            "local all all scram-sha-256",
        ]
        (self.folder / "data/pg_hba.conf").write_text("\n".join(rules))
        self.url = f"postgres://tokwise:{self.PASSWORD}@127.0.0.1:{self.port}/postgres"
        self.start()

    def run(self, *command):
        return subprocess.run(
            command,
            cwd=self.folder,
            user=self.user,
            env=environment(self.folder),
            check=True,
            capture_output=True,
            text=True,
        ).stdout

    def sql(self, text):
        return self.run(POSTGRES / "psql", "-Atc", text, self.url).strip()

    def start(self):
        options = (
            f"-p {self.port} -c listen_addresses=127.0.0.1 -k {self.folder} -c ssl=on -c ssl_ca_file=../client.crt"
        )
        self.run(POSTGRES / "pg_ctl", "-D", "data", "-l", "log", "-o", options, "start")

    def stop(self):
        self.run(POSTGRES / "pg_ctl", "-D", "data", "-m", "immediate", "stop")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if (self.folder / "data/postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self.folder)
