"""Runs a build for another system beside this machine's release build, and holds their answers equal.

    python scripts/compare_commands.py EMULATOR... BINARY

scripts/other_platforms.sh calls it. Each build gets a folder of its own, which is also its home.
"""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import urllib.request
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
RESPONSE = {"type": "message", "model": "claude-sonnet-4-5", "usage": {"input_tokens": 900, "output_tokens": 40}}
TEXT = "Größe, размер, 大きさ, 크기 😀: it's 12345.\r\n" * 50 + (ROOT / "ARCHITECTURE.md").read_text()
TOKENIZER = {
    "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True},
    "model": {"vocab": {"t": 0, "h": 1, "e": 2, "th": 3, "the": 4}, "merges": ["t h", "th e"]},
}
CALLS = [
    *(f"count text --tokenizer {name}" for name in ("o200k_base", "cl100k_base", "claude-3", "claude-4.7", "gemini")),
    # The second time, its tables come from the cache folder.
    *["count text --tokenizer tokenizer.json"] * 2,
    "split text --max 500",
    "gauge request.json",
    "prune request.json --dry-run --protect 0 --minimum 1",
    "fit request.json --dry-run --max 20000",
    "usage response.json",
    "audit transcripts --by model --timezone Europe/Berlin",
    "savings --ledger ledger.db",
]


class Provider(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(RESPONSE).encode())

    def log_message(self, *_: object) -> None:
        pass


def send_through_proxy(command: list[str], folder: Path, environment: dict[str, str], upstream: str) -> None:
    arguments = ["proxy", "--listen", "127.0.0.1:0", "--upstream", upstream, "--ledger", "ledger.db"]
    with subprocess.Popen([*command, *arguments], cwd=folder, env=environment, stderr=subprocess.PIPE) as proxy:
        try:
            assert proxy.stderr
            address = next(found[1] for line in proxy.stderr if (found := re.search(rb"listening on (\S+)", line)))
            body = (folder / "request.json").read_bytes()
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            assert json.load(direct.open(f"{address.decode()}/v1/messages", body)) == RESPONSE
        finally:
            proxy.send_signal(signal.SIGINT)
    assert proxy.returncode == 0, "the proxy did not end in order"


def answers(command: list[str], folder: Path, upstream: str) -> Iterator[str]:
    environment = {name: value for name, value in os.environ.items() if name.startswith(("PATH", "WINE"))}
    environment["HOME"] = str(folder)
    send_through_proxy(command, folder, environment, upstream)
    for call in CALLS:
        done = subprocess.run([*command, *call.split(), "--json"], cwd=folder, env=environment, capture_output=True)
        assert done.returncode == 0, f"{call}: {done.stderr.decode()}"
        # The two builds run a moment apart.
        yield re.sub(r"\d{4}-\d\d-\d\dT[\d:.]+Z", "TIME", done.stdout.decode())


def main() -> None:
    provider = ThreadingHTTPServer(("127.0.0.1", 0), Provider)
    threading.Thread(target=provider.serve_forever, daemon=True).start()
    upstream = f"http://127.0.0.1:{provider.server_port}"
    with tempfile.TemporaryDirectory() as scratch:
        here, there = Path(scratch, "here"), Path(scratch, "there")
        subprocess.run([sys.executable, ROOT / "scripts/example_transcripts.py", here / "transcripts"], check=True)
        shutil.copy(ROOT / "examples/request.json", here)
        (here / "text").write_bytes(TEXT.encode())
        (here / "response.json").write_text(json.dumps(RESPONSE))
        (here / "tokenizer.json").write_text(json.dumps(TOKENIZER))
        shutil.copytree(here, there)
        ours = answers([str(ROOT / "target/release/tokwise")], here, upstream)
        theirs = answers([*sys.argv[1:-1], os.path.abspath(sys.argv[-1])], there, upstream)
        differing = [call for call, one, other in zip(CALLS, ours, theirs, strict=True) if one != other]
    if differing:
        raise SystemExit(f"The answers differ for: {'; '.join(differing)}")
    print(f"The proxy passed a request on, and {len(CALLS)} calls gave the same answers.")


if __name__ == "__main__":
    main()
