"""Counts files with o200k_base beside the fastest peers, on one core and on first sight of the text.

    pip install gigatoken fastokens tiktoken
    python benchmarks/peers.py [FILE...]      # by default, Python's standard library

A peer is timed over its counting alone. tokwise is timed as a whole process, less its time on an empty file.
"""

import gzip
import json
import os
import sys
import tempfile
from pathlib import Path

from common import MB, TOKENIZERS, TOKWISE, best, code, run

VOCABULARY = Path(__file__).resolve().parents[1] / "crates/tokwise-tokens/vocab/o200k_base.txt.gz"
ROUNDS = 9
PEERS = {
    "gigatoken": "import gigatoken; encode = gigatoken.Tokenizer.from_tiktoken(ranks, 'o200k').encode\n"
    "text = text.encode()",
    "fastokens": "import fastokens; encode = fastokens.Tokenizer.from_tiktoken(ranks, encoding='o200k_base').encode",
    "tiktoken": "import tiktoken, tiktoken.load, tiktoken_ext.openai_public as known\n"
    "known.load_tiktoken_bpe = lambda *_, **__: tiktoken.load.load_tiktoken_bpe(ranks)\n"
    "encode = tiktoken.Encoding(**known.o200k_base()).encode_ordinary",
}
PROGRAM = """import sys, time
ranks, text = sys.argv[1], open(sys.argv[2], encoding="utf-8", newline="").read()
{setup}
encode("warm up")
start = time.process_time()
print(len(encode(text)), time.process_time() - start)"""


def write_ranks(path: Path) -> None:
    tokens = gzip.decompress(VOCABULARY.read_bytes()).decode().split()
    path.write_text("".join(f"{token} {rank}\n" for rank, token in enumerate(tokens)))


def ours(tokenizer: str, file: Path, empty: Path) -> tuple[int, float]:
    done, idle = (
        best(3, TOKWISE, "count", "--threads", "1", "--json", "--tokenizer", tokenizer, each) for each in (file, empty)
    )
    return json.loads(done.output)["tokens"], done.cpu_seconds - idle.cpu_seconds


def theirs(setup: str, file: Path, ranks: Path) -> tuple[int, float]:
    tokens, seconds = run(sys.executable, "-c", PROGRAM.format(setup=setup), ranks, file).output.split()
    return int(tokens), float(seconds)


def main() -> None:
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    with tempfile.TemporaryDirectory() as name:
        ranks, empty, default = (Path(name, file) for file in ("o200k_base.tiktoken", "empty", "code"))
        write_ranks(ranks)
        empty.touch()
        default.write_text(code(), encoding="utf-8")
        print(f"{'MB/s':12}" + "".join(f"{column:>12}" for column in (*PEERS, *TOKENIZERS)))
        for file in [Path(argument) for argument in sys.argv[1:]] or [default]:
            # In turns, so that a busy minute slows all of them.
            rounds = [
                [theirs(setup, file, ranks) for setup in PEERS.values()]
                + [ours(tokenizer, file, empty) for tokenizer in TOKENIZERS]
                for _ in range(ROUNDS)
            ]
            counts, times = zip(*map(min, zip(*rounds, strict=True)), strict=True)
            assert len(set(counts[: len(PEERS) + 1])) == 1, f"the counts of o200k_base differ: {counts}"
            print(f"{file.name:12}" + "".join(f"{file.stat().st_size / MB / each:12.0f}" for each in times), flush=True)


if __name__ == "__main__":
    main()
