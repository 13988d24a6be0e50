"""Counts files with a tokenizer.json beside fastokens, on one core and on first sight of the text.

    pip install fastokens
    python benchmarks/open_models.py FOLDER... [-- FILE...]      # by default, Python's standard library

Each folder holds a tokenizer.json. fastokens is timed over its counting alone. tokwise is timed as a whole process,
less its time to start.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

from common import MB, TOKWISE, Run, code, run

ROUNDS = 5
PEER = """import fastokens, sys, time
start = time.perf_counter()
encode = fastokens.Tokenizer.from_file(sys.argv[1]).encode
encode("warm up")
loaded, text = time.perf_counter() - start, open(sys.argv[2], encoding="utf-8", newline="").read()
start = time.process_time()
print(len(encode(text)), time.process_time() - start, loaded)"""


def without_special_tokens(text: bytes, tokenizer: Path) -> bytes:
    """fastokens takes text that spells one for that token, and tokwise takes it for plain text."""
    for token in json.loads(tokenizer.read_bytes())["added_tokens"]:
        if token["special"]:
            text = text.replace(token["content"].encode(), b"")
    return text


def measure(tokenizer: Path, files: list[Path], scratch: Path) -> None:
    def ours(file: Path) -> Run:
        arguments = ("count", "--threads", "1", "--json", "--tokenizer", tokenizer, file)
        return run(TOKWISE, *arguments, env={"HOME": str(scratch)})

    def theirs(file: Path) -> list[float]:
        return [float(word) for word in run(sys.executable, "-c", PEER, tokenizer, file).output.split()]

    hello = scratch / "hello"
    hello.write_text("hello world")
    first, later = ours(hello), min(ours(hello) for _ in range(20))
    starts = f"first start {1000 * first.seconds:.0f} ms, later {1000 * later.seconds:.1f} ms"
    print(f"{tokenizer.parent.name}: {starts}; fastokens {1000 * theirs(hello)[-1]:.0f} ms")
    for given in files:
        file = scratch / "text"
        file.write_bytes(without_special_tokens(given.read_bytes(), tokenizer))
        # In turns, so that a busy minute slows both.
        own, peer = zip(*((ours(file), theirs(file)) for _ in range(ROUNDS)), strict=True)
        tokens, peer_seconds, _ = min(peer)
        assert json.loads(own[0].output)["tokens"] == tokens, f"the counts of {given} differ"
        size, seconds = file.stat().st_size / MB, min(each.cpu_seconds for each in own) - later.cpu_seconds
        print(f"  {given.name:12}{size / seconds:6.0f} MB/s, fastokens {size / peer_seconds:.0f}", flush=True)


def main() -> None:
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    arguments = sys.argv[1:]
    parting = arguments.index("--") if "--" in arguments else len(arguments)
    with tempfile.TemporaryDirectory() as scratch:
        default = Path(scratch, "code")
        default.write_text(code(), encoding="utf-8")
        files = [Path(name) for name in arguments[parting + 1 :]] or [default]
        for folder in arguments[:parting]:
            measure(Path(folder, "tokenizer.json").resolve(), files, Path(scratch))


if __name__ == "__main__":
    main()
