"""The MCP meter and the proxy on loopback, beside the same traffic without them: python benchmarks/live.py"""

import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from common import TOKWISE, code, support

processes, upstream = support("processes"), support("upstream")
ECHO_SERVER = """
import json, sys
result = {"content": [{"type": "text", "text": open("file.py").read()}]}
for line in sys.stdin:
    print(json.dumps({"id": json.loads(line)["id"], "result": result}), flush=True)
"""


def time_ms(work: Callable[[Any], object], argument: object) -> float:
    start = time.perf_counter()
    work(argument)
    return 1000 * (time.perf_counter() - start)


def mcp(home: Path) -> None:
    def median(*prefix: str) -> float:
        command = [*prefix, sys.executable, "-c", ECHO_SERVER]
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=home, env=processes.environment(home)
        ) as server:

            def call(number: int) -> None:
                assert server.stdin and server.stdout
                request = {
                    "id": number,
                    "method": "tools/call",
                    "params": {"name": "read", "arguments": {"path": "file.py"}},
                }
                server.stdin.write(json.dumps(request).encode() + b"\n")
                server.stdin.flush()
                server.stdout.readline()

            return statistics.median(time_ms(call, number) for number in range(2000))

    (home / "file.py").write_text(code()[:8000])
    direct, metered = median(), median(TOKWISE, "mcp", "--")
    print(f"MCP call with a result of 8 KB: {direct:.3f} ms direct, {metered:.3f} ms through the meter")


def poster(port: int) -> Callable[[str], None]:
    connection = HTTPConnection("127.0.0.1", port)

    def post(body: str) -> None:
        connection.request("POST", "/v1/messages", body, {"x-api-key": "made-up"})
        assert b"Hello" in connection.getresponse().read()

    return post


def latency(home: Path, server: Any, *ledger: str) -> None:
    """Each request of a conversation that grows from 400 to 800 KB goes through the proxy, and then directly."""
    for flags in ("--policy off", "--policy auto", "--cache auto", "--cache auto --policy auto --provider-clearing"):
        bodies = [json.dumps(processes.conversation(flags, turns)) for turns in range(92, 184)]
        with processes.Proxy(home, server, *flags.split(), *ledger) as proxy:
            through_proxy, directly = poster(proxy.port), poster(server.port)
            pairs = [(time_ms(through_proxy, body), time_ms(directly, body)) for body in bodies]
        added = statistics.median(proxied - direct for proxied, direct in pairs)
        alone = statistics.median(direct for _, direct in pairs)
        print(f"proxy {flags}: {added:+.2f} ms on the median request of 600 KB ({alone:.2f} ms direct)")


def load(home: Path, server: Any) -> None:
    with processes.Proxy(home, server, "--policy", "auto") as proxy, ThreadPoolExecutor(500) as pool:
        server.hold()
        streams = [pool.submit(proxy.send, processes.conversation(f"s{n}", 1) | {"stream": True}) for n in range(500)]
        processes.wait_until(lambda: server.held == 500)
        server.release()
        print(f"{sum(stream.exception() is None for stream in streams)} of 500 streams, all open at once, came whole")

        def talk(client: int) -> None:
            post = poster(proxy.port)
            for n in range(500):
                post(json.dumps(processes.conversation(f"{client} {n // 10}", 1 + n % 10)))

        for part in range(10):
            list(pool.map(talk, range(4 * part, 4 * part + 4)))
            resident = re.findall(r"VmRSS:\s+(\d+)", Path(f"/proc/{proxy.process.pid}/status").read_text())
            print(f"after {2000 * (part + 1)} requests: {int(resident[0]) / 1000:.0f} MB")
    print(f"booked {processes.savings(home)['measured']['requests']} of 20500")


def main() -> None:
    server = upstream.Upstream(remembers=False)
    with tempfile.TemporaryDirectory() as folder:
        mcp(Path(folder))
        latency(Path(folder, "latency"), server)
        load(Path(folder, "load"), server)


if __name__ == "__main__":
    main()
