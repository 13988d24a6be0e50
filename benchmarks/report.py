"""Writes the report of 2,000 made-up conversations, and opens it: python benchmarks/report.py

It needs Chromium on PATH and `pip install playwright`. The transcripts take 2 GB while it runs.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import MB, ROOT, TOKWISE, run
from playwright.sync_api import Browser, sync_playwright

ROUNDS = 9
# Every fifth has a sub-agent, which is a conversation of its own.
SESSIONS = 1_667
AFTER_NEXT_PAINT = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"


def seconds_to_show(browser: Browser, address: str, chart: str) -> float:
    page = browser.new_page()
    start = time.perf_counter()
    page.goto(address)
    page.locator(chart).first.wait_for()
    page.evaluate(AFTER_NEXT_PAINT)
    seconds = time.perf_counter() - start
    page.close()
    return seconds


def main() -> None:
    with tempfile.TemporaryDirectory() as home, sync_playwright() as driver:
        folder, report = Path(home, "transcripts"), Path(home, "report.html")
        subprocess.run([sys.executable, ROOT / "scripts/example_transcripts.py", folder, str(SESSIONS)], check=True)
        written = run(TOKWISE, "report", str(folder), "-o", str(report), env={"HOME": home, "PATH": os.environ["PATH"]})
        print(f"{report.stat().st_size / MB:.1f} MB, written in {written.seconds:.1f} s")
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        for view, chart in [("#overview", ".days svg"), ("#conversation/0", ".window svg")]:
            times = [seconds_to_show(browser, report.as_uri() + view, chart) for _ in range(ROUNDS)]
            print(f"{view}: shown in {statistics.median(times):.2f} s")


if __name__ == "__main__":
    main()
