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

from common import MB, TOKWISE, code, run

VOCABULARY = Path(__file__).resolve().parents[1] / "crates/tokwise-tokens/vocab/o200k_base.txt.gz"
RUNS = 7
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


def ours(tokenizer: str, file: Path) -> tuple[int, float]:
    runs = [run(TOKWISE, "count", "--threads", "1", "--json", "--tokenizer", tokenizer, file) for _ in range(2 * RUNS)]
    return json.loads(runs[0].output)["tokens"], min(each.cpu_seconds for each in runs)


def main() -> None:
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    tokenizers = ("o200k_base", "cl100k_base", "claude-3", "claude-4.7", "gemini")
    with tempfile.TemporaryDirectory() as name:
        ranks, empty, default = (Path(name, file) for file in ("o200k_base.tiktoken", "empty", "code"))
        write_ranks(ranks)
        empty.touch()
        default.write_text(code(), encoding="utf-8")
        idle = ours("o200k_base", empty)[1]
        print(f"{'MB/s':12}" + "".join(f"{column:>12}" for column in (*PEERS, *tokenizers)))
        for file in [Path(argument) for argument in sys.argv[1:]] or [default]:
            counts, seconds = zip(*(ours(tokenizer, file) for tokenizer in tokenizers), strict=True)
            times = []
            for peer, setup in PEERS.items():
                results = [
                    run(sys.executable, "-c", PROGRAM.format(setup=setup), ranks, file).output.split()
                    for _ in range(RUNS)
                ]
                assert int(results[0][0]) == counts[0], f"{peer} counts {results[0][0]}, tokwise {counts[0]}"
                times.append(min(float(result[1]) for result in results))
            times += [each - idle for each in seconds]
            print(f"{file.name:12}" + "".join(f"{file.stat().st_size / MB / each:12.0f}" for each in times), flush=True)


if __name__ == "__main__":
    main()
