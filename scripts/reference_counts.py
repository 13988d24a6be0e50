"""Rewrites the counts in crates/tokwise-tokens/tests/references.txt from the reference packages.

    pip install ctok==1.3.0 sentencepiece && cargo info gemini-tokenizer@0.2.0
    python scripts/reference_counts.py

Needs Python 3.12. It never runs tokwise, since the counts are what tokwise is held to.
"""

import re
from pathlib import Path

from compare_tokenizers import references

TABLE = Path(__file__).resolve().parents[1] / "crates/tokwise-tokens/tests/references.txt"
ROW = re.compile(r'^[ \d]*"(?P<text>.*)"$', re.MULTILINE)


def unescaped(text: str) -> str:
    text = text.replace(r"\n", "\n").replace(r"\t", "\t")
    return re.sub(r"\\u\{(\w+)\}", lambda escape: chr(int(escape[1], 16)), text)


def main() -> None:
    counters = references()

    def counted(row: re.Match[str]) -> str:
        counts = [f"{count(unescaped(row['text'])):{len(name)}}" for name, count in counters.items()]
        return "  ".join([*counts, f'"{row["text"]}"'])

    TABLE.write_text(ROW.sub(counted, TABLE.read_text(encoding="utf-8")), encoding="utf-8")


if __name__ == "__main__":
    main()
