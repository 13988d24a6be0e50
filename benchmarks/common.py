"""What the benchmarks share. They run the release binary, or the one that TOKWISE names."""

import json
import os
import subprocess
import sys
import sysconfig
import time
from collections.abc import Iterator, Mapping
from importlib import import_module
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parents[1]
TOKWISE = os.path.abspath(os.environ.get("TOKWISE", ROOT / "target/release/tokwise"))
TOKENIZERS = ("o200k_base", "cl100k_base", "claude-3", "claude-4.7", "gemini")
MB = 1_000_000


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    output: str


def run(*command: str | Path, env: Mapping[str, str] | None = None) -> Run:
    start = time.perf_counter()
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, env=env) as child:
        assert child.stdout
        output = child.stdout.read().decode()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"{command[0]} failed")
    return Run(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, output)


def peak_mb(*command: str | Path, env: Mapping[str, str] | None = None) -> float:
    """GNU time reads it, since a child of Python inherits Python's peak."""
    timed = subprocess.run(["/usr/bin/time", "-f", "%M", *command], capture_output=True, check=True, env=env)
    return int(timed.stderr.split()[-1]) / 1000


def best(runs: int, *command: str | Path, env: Mapping[str, str] | None = None) -> Run:
    return min(run(*command, env=env) for _ in range(runs))


def support(name: str) -> Any:
    """A module of the tests' mock servers and processes."""
    sys.path.append(str(ROOT / "tests"))
    return import_module(name)


def code() -> str:
    """About 4 MB of real code: Python's standard library."""
    files = sorted(Path(sysconfig.get_paths()["stdlib"]).glob("*.py"))
    return "".join(file.read_text(encoding="utf-8", errors="ignore") for file in files)


def slices(size: int) -> Iterator[str]:
    text = code()
    return (f"{n}\n{text[at : at + size]}" for n, at in enumerate(cycle(range(0, len(text) - size, size))))


def request(model: str, rounds: int, result_size: int = 6_220) -> dict[str, Any]:
    """A Chat Completions body of three messages a round. 100 rounds are about 157,000 tokens."""
    messages: list[dict[str, Any]] = []
    for n, text in zip(range(rounds), slices(result_size), strict=False):
        function = {"name": "read", "arguments": json.dumps({"path": f"lib/{n}.py"})}
        messages += [
            {"role": "user", "content": f"Now look at file {n}."},
            {
                "role": "assistant",
                "content": None,
                "tool_calls": [{"id": f"c{n}", "type": "function", "function": function}],
            },
            {"role": "tool", "tool_call_id": f"c{n}", "content": text},
        ]
    return {"model": model, "messages": messages}
