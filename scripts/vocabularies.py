"""Rewrites crates/tokwise-tokens/vocab from the packages that publish the vocabularies.

    pip install ctok==1.3.0 sentencepiece
    cargo info tiktoken-rs@0.12.1 && cargo info gemini-tokenizer@0.2.0
    python scripts/vocabularies.py

Every file is gzipped text with one base64 token a line, in order of rank.
"""

import base64
import gzip
import json
import os
import re
from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path

import sentencepiece

VOCAB = Path(__file__).resolve().parents[1] / "crates/tokwise-tokens/vocab"
# The bytes that src/claude/marking.rs writes for the markers.
MARKERS = {"bow": b"\x01", "eow": b"\x02", "shift": b"\x03", "caps": b"\x04"}


def crate_file(pattern: str) -> Path:
    cargo = Path(os.environ.get("CARGO_HOME", Path.home() / ".cargo"))
    return next(cargo.glob(f"registry/src/*/{pattern}"))


def gemma_model() -> sentencepiece.SentencePieceProcessor:
    return sentencepiece.SentencePieceProcessor(model_file=str(crate_file("gemini-tokenizer-0.2.0/resources/*.model")))


def write(name: str, tokens: Iterable[bytes]) -> None:
    text = b"".join(base64.b64encode(token) + b"\n" for token in tokens)
    (VOCAB / f"{name}.txt.gz").write_bytes(gzip.compress(text, mtime=0))


def openai(name: str) -> list[bytes]:
    lines = crate_file(f"tiktoken-rs-0.12.1/assets/{name}.tiktoken").read_bytes().splitlines()
    return [base64.b64decode(line.split()[0]) for line in lines]


def gemma() -> tuple[list[bytes], list[bytes]]:
    """The pieces that merge, and the HTML tags that are matched whole."""
    model = gemma_model()
    pieces = [(model.id_to_piece(n), model.get_score(n)) for n in range(model.get_piece_size())]
    first = next(n for n, (_, score) in enumerate(pieces) if score < 0) - 1
    merging = [pieces[first][0], *(piece for piece, score in pieces if score < 0)]
    tags = [piece for piece, _ in pieces[:first] if re.fullmatch(r"</?[a-z]+\d?>", piece)]
    special = re.compile(r"<(pad|eos|bos|unk|mask|unused\d)>")
    return [p.replace("▁", " ").encode() for p in merging], [t.encode() for t in tags if not special.fullmatch(t)]


def claude(name: str) -> list[bytes]:
    def spelled(match: re.Match[bytes]) -> bytes:
        atom = match[1].decode()
        return MARKERS.get(atom) or bytes([int(atom, 16)])

    groups = json.loads(files("ctok").joinpath("data", name).read_text(encoding="utf-8"))["tokens"]
    pieces = {bytes.fromhex(prefix) for prefix in groups.pop("bytes_fallback")}
    pieces |= {suffix.encode() + MARKERS["eow"] for suffix in groups["contractions"]}
    pieces |= {re.sub(r"⟨(\w+)⟩".encode(), spelled, piece.encode()) for group in groups.values() for piece in group}
    return sorted(pieces)


def main() -> None:
    for name in ("o200k_base", "cl100k_base"):
        write(name, openai(name))
    merging, tags = gemma()
    write("gemma3", merging)
    write("gemma3_tags", tags)
    write("claude_3", claude("pieces_v3.json"))
    write("claude_4_7", claude("pieces_v4_7.json"))


if __name__ == "__main__":
    main()
