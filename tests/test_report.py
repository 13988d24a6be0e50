"""The report in headless Chromium."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from processes import environment, tokwise

CHROMIUM = shutil.which("chromium")
HOSTILE = "<img src=http://127.0.0.1:9/x onerror=alert(1)></span>\"'&"
PROBE = """<iframe src="report.html" width="%d" onload="
const page = this.contentDocument, style = getComputedStyle(page.body);
document.title = JSON.stringify({
  overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth, background: style.backgroundColor,
  curves: page.querySelectorAll('svg').length,
  open: [...page.querySelectorAll('svg')].filter(svg => svg.checkVisibility()).length,
  foreign: page.querySelectorAll('img, script, a, iframe').length,
  requests: this.contentWindow.performance.getEntriesByType('resource').length,
  names: page.body.innerText.includes('onerror=alert(1)></span>')})"></iframe>"""


def seen(home, width, *flags):
    (home / "probe.html").write_text(PROBE % width)
    quiet = ["--disable-" + what for what in ("gpu", "quic", "background-networking", "component-update", "sync")]
    as_root = ["--no-sandbox"] * (os.geteuid() == 0)
    command = [CHROMIUM, "--headless", "--no-first-run", "--allow-file-access-from-files", *quiet, *as_root, *flags]
    command += ["--dump-dom", (home / "probe.html").as_uri()]
    dom = subprocess.run(command, env=environment(home), capture_output=True, text=True, timeout=120).stdout
    return json.loads(re.search("<title>(.*?)</title>", dom)[1])


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
def test_5000_conversations_fit_a_phone_in_light_and_dark_and_names_stay_text(home):
    subprocess.run(
        [sys.executable, Path(__file__).parents[1] / "scripts/example_transcripts.py", home / "all", "5000", "3"],
        check=True,
    )
    for file in (home / "all").iterdir():
        file.write_text(file.read_text().replace('"Read"', json.dumps(HOSTILE)))
    assert tokwise(home, "report", home / "all", "-o", home / "report.html").returncode == 0
    assert "order.lines" not in (home / "report.html").read_text()

    light, dark = seen(home, 360), seen(home, 1200, "--force-dark-mode", "--blink-settings=preferredColorScheme=0")
    assert light.pop("background") != dark.pop("background")
    assert light == dark == {"overflow": 0, "curves": 5000, "open": 12, "foreign": 0, "requests": 0, "names": True}
