"""Audits 1 GB of made-up transcripts beside ccusage: npm install -g ccusage@20.0.24 && python benchmarks/audit.py"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from common import MB, ROOT, TOKWISE, best, peak_mb


def main() -> None:
    with tempfile.TemporaryDirectory() as home:
        folder = Path(home, ".claude/projects/made-up")
        subprocess.run([sys.executable, ROOT / "scripts/example_transcripts.py", folder, "1220"], check=True)
        environment = {"HOME": home, "PATH": os.environ["PATH"]}
        ours = [TOKWISE, "audit", "--by", "day", "--json"]
        theirs = ["ccusage", "claude", "daily", "--offline", "--json"]
        print(f"{sum(file.stat().st_size for file in folder.iterdir()) / MB:.0f} MB")
        for command, field in ((ours, "output_tokens"), (theirs, "outputTokens")):
            done, peak = best(5, *command, env=environment), peak_mb(*command, env=environment)
            tokens = json.loads(done.output)["totals"][field]
            print(f"{Path(command[0]).name}: {done.seconds:.2f} s, {peak:.0f} MB, {tokens} tokens of output")
        status = Path(home, "status.json")
        status.write_text(json.dumps({"transcript_path": str(folder / "1.jsonl"), "model": {"id": "claude-opus-4-5"}}))
        line = best(20, "sh", "-c", f"exec {TOKWISE} statusline < {status}", env=environment)
        print(f"statusline: {1000 * line.seconds:.1f} ms")


if __name__ == "__main__":
    main()
