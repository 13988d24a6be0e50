"""Audits 1 GB of made-up transcripts beside ccusage: npm install -g ccusage@20.0.24 && python benchmarks/audit.py"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from common import MB, ROOT, TOKWISE, best


def main() -> None:
    with tempfile.TemporaryDirectory() as home:
        folder = Path(home, ".claude/projects/made-up")
        subprocess.run([sys.executable, ROOT / "scripts/example_transcripts.py", folder, "1100"], check=True)
        environment = {"HOME": home, "PATH": os.environ["PATH"]}
        ours = best(3, TOKWISE, "audit", "--by", "day", "--json", env=environment)
        theirs = best(3, "ccusage", "claude", "daily", "--offline", "--json", env=environment)
        totals = json.loads(ours.output)["totals"]
        assert totals["output_tokens"] == json.loads(theirs.output)["totals"]["outputTokens"]
        print(f"{sum(file.stat().st_size for file in folder.iterdir()) / MB:.0f} MB, {totals['requests']} requests")
        for name, done in (("tokwise audit", ours), ("ccusage", theirs)):
            print(f"{name}: {done.seconds:.2f} s, {done.cpu_seconds:.2f} s of processor, {done.peak_mb:.0f} MB")
        status = Path(home, "status.json")
        status.write_text(json.dumps({"transcript_path": str(folder / "1.jsonl"), "model": {"id": "claude-opus-4-5"}}))
        line = best(20, "sh", "-c", f"exec {TOKWISE} statusline < {status}", env=environment)
        print(f"statusline: {1000 * line.seconds:.1f} ms")


if __name__ == "__main__":
    main()
