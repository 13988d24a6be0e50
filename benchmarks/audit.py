"""Audits Claude Code's transcripts beside ccusage: python benchmarks/audit.py [FOLDER]

It needs `npm install -g ccusage@20.0.24`. Without a folder of transcripts, it makes up 1.5 GB.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from common import MB, ROOT, TOKWISE, best, peak_mb, run

ROUNDS = 9
PEER = ["ccusage", "claude", "daily", "--offline", "--json"]
TOTALS = [TOKWISE, "audit", "--by", "day"]
WHOLE = [TOKWISE, "audit", "--by", "day", "--json"]


def compare(environment: dict[str, str]) -> None:
    """The commands take turns, so that a busy machine slows them alike."""
    commands = [TOTALS, WHOLE, PEER]
    rounds = [[run(*command, env=environment) for command in commands] for _ in range(ROUNDS)]
    *_, ours, theirs = (each.output for each in rounds[0])
    outputs = json.loads(ours)["totals"]["output_tokens"], json.loads(theirs)["totals"]["outputTokens"]
    print("Tokens of output: {} by tokwise, {} by ccusage".format(*outputs))
    for place, command in enumerate(commands):
        seconds = statistics.median(runs[place].seconds for runs in rounds)
        cpu_seconds = statistics.median(runs[place].cpu_seconds for runs in rounds)
        ratio = statistics.median(runs[-1].cpu_seconds / runs[place].cpu_seconds for runs in rounds)
        name = " ".join([Path(command[0]).name, *command[1:]])
        peak = peak_mb(*command, env=environment)
        print(f"{name}: {cpu_seconds:.2f} s of CPU ({ratio:.2f} times as fast), {seconds:.2f} s, {peak:.0f} MB")


def main() -> None:
    with tempfile.TemporaryDirectory() as home:
        folder = Path(home, ".claude/projects/made-up")
        if len(sys.argv) > 1:
            shutil.copytree(sys.argv[1], folder)
        else:
            subprocess.run([sys.executable, ROOT / "scripts/example_transcripts.py", folder, "1220"], check=True)
        environment = {"HOME": home, "PATH": os.environ["PATH"]}
        print(f"{sum(file.stat().st_size for file in folder.rglob('*.jsonl')) / MB:.0f} MB")
        compare(environment)
        status = Path(home, "status.json")
        status.write_text(json.dumps({"transcript_path": str(folder / "1.jsonl"), "model": {"id": "claude-opus-4-5"}}))
        line = best(20, "sh", "-c", f"exec {TOKWISE} statusline < {status}", env=environment)
        print(f"statusline: {1000 * line.seconds:.1f} ms")


if __name__ == "__main__":
    main()
