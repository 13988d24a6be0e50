"""Whole-process time and memory of count, gauge and prune: python benchmarks/process.py"""

import base64
import json
import random
import shutil
import statistics
import tempfile
from pathlib import Path

from common import MB, TOKENIZERS, TOKWISE, best, code, peak_mb, request, run


def start(folder: Path) -> None:
    true = shutil.which("true") or "true"
    (folder / "text").write_text("hello world")
    for tokenizer in TOKENIZERS:
        # In turns, so that a busy minute slows both.
        turns = [(run(true), run(TOKWISE, "count", "--tokenizer", tokenizer, folder / "text")) for _ in range(300)]
        empty, ours = (1000 * statistics.median(each.seconds for each in runs) for runs in zip(*turns, strict=True))
        print(f"start with {tokenizer}: {ours:.2f} ms, which is {ours - empty:.2f} above an empty process")


def hostile(folder: Path) -> None:
    inputs = {
        "one letter": b"a" * MB,
        "spaces": b" " * MB,
        "base64": base64.b64encode(random.Random(0).randbytes(MB * 3 // 4)),
        "one letter, 20 MB": b"a" * 20 * MB,
    }
    print(f"{'ms':14}" + "".join(f"{name:>19}" for name in inputs))
    for tokenizer in TOKENIZERS:
        times = []
        for data in inputs.values():
            (folder / "text").write_bytes(data)
            times.append(best(3, TOKWISE, "count", "--tokenizer", tokenizer, folder / "text").seconds)
        print(f"{tokenizer:14}" + "".join(f"{1000 * seconds:19.1f}" for seconds in times))


def threads(folder: Path) -> None:
    text = code().encode()
    with (folder / "large").open("wb") as large:
        while large.tell() < 1000 * MB:
            large.write(text)
    (folder / "many").mkdir()
    for n in range(4000):
        (folder / f"many/{n}.py").write_text(text[n * 997 :][:50_000].decode(errors="ignore"))
    for name, path in (("one file of 1 GB", folder / "large"), ("4,000 files of 50 KB", folder / "many")):
        one, two = (best(3, TOKWISE, "count", "--threads", count, path) for count in "12")
        assert one.output == two.output
        peak = peak_mb(TOKWISE, "count", "--threads", "2", path)
        print(f"{name}: {one.seconds:.2f} s on one thread, {one.seconds / two.seconds:.2f}x on two, {peak:.0f} MB")


def bodies(folder: Path) -> None:
    file = folder / "request.json"
    for model in ("gpt-4o", "claude-opus-4-6", "gemini-3.5-flash"):
        file.write_text(json.dumps(request(model, 100)))
        done = best(100, TOKWISE, "gauge", "--json", file)
        print(f"gauge {model}, 300 messages, {json.loads(done.output)['tokens']} tokens: {1000 * done.seconds:.1f} ms")
    for rounds in (140, 1_400, 14_000):
        size = file.write_text(json.dumps(request("gpt-4o", rounds))) / MB
        for command in (["gauge"], ["prune", "--dry-run"]):
            done, peak = best(3, TOKWISE, *command, "--json", file), peak_mb(TOKWISE, *command, "--json", file)
            print(f"{command[0]} on {size:.0f} MB: {1000 * done.seconds:.0f} ms, {peak:.0f} MB")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for measure in (start, hostile, bodies, threads):
            measure(Path(folder))


if __name__ == "__main__":
    main()
