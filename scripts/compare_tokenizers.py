"""Compares tokwise's counts with the reference packages, on seeded random text and on any files given.

    pip install ctok==1.3.0 sentencepiece && cargo info gemini-tokenizer@0.2.0
    python scripts/compare_tokenizers.py [FILE...]

Exits 1 where a count differs. Needs Python 3.12 and the release build.
"""

import json
import os
import random
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Callable
from pathlib import Path

import ctok
from vocabularies import gemma_model

TOKWISE = os.environ.get("TOKWISE", str(Path(__file__).resolve().parents[1] / "target/release/tokwise"))
SPACES = [*" " * 12, "  ", "\n\n", "\r\n", " " * 33, *"\n\t\u00a0\u2003\u3000\u200b\u2028\0\x1b▁"]
WORDS = """the Word HTTP CAPITALS camelCase a I s t ll ' 's 'll ’s “ ” 1 42 2026 3.14 ٣ ½ ² . , ! ( ) {} => :: // "
- — … € § <td> </b> é É e\u0301 ß İstanbul ΣΟΦΟΣ привет Мир שלום مَرحبا नमस्ते สวัสดี
中文 的 ， 。 （ ） こんにちは カー 한국어 𠀀 😀 👩\u200d💻 ⚖️ 🇩🇪"""
FRAGMENTS = SPACES + WORDS.split()


def samples() -> list[str]:
    chance = random.Random(0)
    mixed = ["".join(chance.choices(FRAGMENTS, k=chance.randint(1, 40))) for _ in range(3000)]
    library = sorted(Path(sysconfig.get_paths()["stdlib"]).glob("*.py"))
    texts = [file.read_text(encoding="utf-8") for file in [*library[:60], *map(Path, sys.argv[1:])]]
    excerpts = [text[at : at + 2000] for text in texts for at in range(0, len(text), max(20_000, len(text) // 100))]
    return [text for text in mixed + excerpts if not text.startswith("\ufeff")]


def references() -> dict[str, Callable[[str], int]]:
    """The reference for each tokenizer. ctok counts a whole request, so the frame of one message is taken off."""
    gemma = gemma_model()
    return {
        "claude-3": lambda text: ctok.token_count(text, "3.0") - 7,
        "claude-4.7": lambda text: ctok.token_count(text, "4.7") - 11,
        "gemini": lambda text: len(gemma.encode(text)),
    }


def main() -> int:
    texts, differing = samples(), 0
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, str(number)) for number in range(len(texts))]
        for file, text in zip(files, texts, strict=True):
            file.write_bytes(text.encode())
        for name, reference in references().items():
            lines = subprocess.check_output([TOKWISE, "count", "--json", "--tokenizer", name, *files]).splitlines()
            wrong = [
                text for text, line in zip(texts, lines, strict=True) if json.loads(line)["tokens"] != reference(text)
            ]
            print(
                f"{name}: {len(texts) - len(wrong)} of {len(texts)} texts equal",
                *map(ascii, sorted(wrong, key=len)[:5]),
                sep="\n  ",
            )
            differing += len(wrong)
    return 1 if differing else 0


if __name__ == "__main__":
    sys.exit(main())
