"""Holds the audit's replay to the bill check: python scripts/check_replay.py CHECKS_BILL TRACES_JSON_GZ

Each of some traces is written as a Claude Code transcript and audited. Under `auto`, the change of its bill must
be within half a point of what the check gets by pruning real bodies with the same cache lifetime.
"""

import gzip
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

Json = dict[str, Any]
TOKWISE = os.environ.get("TOKWISE", "target/release/tokwise")


def transcript(trace: Json, ttl: str) -> Iterator[Json]:
    size = 0
    for number, request in enumerate(trace["requests"]):
        at = datetime(2026, 6, 1, tzinfo=UTC) + timedelta(seconds=request["at"])
        line = {"parentUuid": None, "timestamp": at.isoformat()}
        if request.get("reset"):
            size = request["prefix"]
            yield line | {"type": "system", "subtype": "compact_boundary"}
        for kind, tokens, *tool in request["add"]:
            size, text, role = size + tokens, "word" * tokens, "assistant" if kind in ("assistant", "call") else "user"
            blocks = {
                "call": {"type": "tool_use", "name": "".join(tool), "input": text},
                "result": {"type": "tool_result", "content": text},
            }
            yield line | {
                "type": role,
                "message": {"role": role, "content": [blocks.get(kind, {"type": "text", "text": text})]},
            }
        usage = {"cache_creation_input_tokens": size, "cache_creation": {f"ephemeral_{ttl}_input_tokens": size}}
        yield line | {"type": "assistant", "message": {"id": number, "model": "claude-opus-4-6", "usage": usage}}


def main() -> int:
    check, traces = sys.argv[1], json.loads(gzip.decompress(Path(sys.argv[2]).read_bytes()))["conversations"]
    worst = 0.0
    with tempfile.TemporaryDirectory() as folder:
        for trace in [trace for trace in traces if trace["selected"]][::2]:
            for ttl in ("5m", "1h"):
                Path(folder, "trace.jsonl").write_text(
                    "".join(json.dumps(line) + "\n" for line in transcript(trace, ttl))
                )
                audit = json.loads(subprocess.check_output([TOKWISE, "audit", folder, "--json"], env={"HOME": folder}))
                replayed = next(remedy["change_percent"] for remedy in audit["remedies"] if remedy["kind"] == "auto")
                verdict = subprocess.check_output([check, "--only", trace["id"], "--ttl", ttl], text=True)
                billed = float(re.findall(r"input bill (\S+) %", verdict)[0])
                print(f"{trace['id']} {ttl}: replay {replayed:+.1f} %, check {billed:+.1f} %")
                worst = max(worst, abs(replayed - billed))
    print(f"the largest difference is {worst:.2f} points")
    return 1 if worst > 0.5 else 0


if __name__ == "__main__":
    sys.exit(main())
