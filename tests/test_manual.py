"""The manual's Python: its recipes run, and all of it passes `mypy --strict`."""

import doctest
import os
import re
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import pytest

import tokwise

DOCS = Path(__file__).parents[1] / "docs"
# Each of these would otherwise ask a host of its own.
OFFLINE = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "OPENAI_AGENTS_DISABLE_TRACING": "1", "LANGSMITH_TRACING": "false"}


def blocks(page):
    return re.findall(r"^```python\n(.*?)^```", (DOCS / page).read_text(), re.M | re.S)


@pytest.mark.parametrize("recipe", blocks("frameworks.md"), ids=["langchain", "agents", "pydantic-ai", "litellm"])
def test_a_recipe_runs_and_is_booked(recipe, upstream):
    env = os.environ | OFFLINE | {"OPENAI_BASE_URL": f"{upstream.url}/v1", "OPENAI_API_KEY": "made-up"}
    done = subprocess.run([sys.executable, "-c", recipe], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "/ 128,000 tokens" in done.stdout and "None" not in done.stdout
    assert (len(upstream.seen), tokwise.savings.sums().measured.cost_usd) == (1, Decimal("0.0027"))


def test_langchains_recipe_books_async_calls_too(upstream):
    env = os.environ | OFFLINE | {"OPENAI_BASE_URL": f"{upstream.url}/v1", "OPENAI_API_KEY": "made-up"}
    program = blocks("frameworks.md")[0] + "import asyncio\nasyncio.run(agent.ainvoke({'messages': ['Again']}))"
    subprocess.run([sys.executable, "-c", program], env=env, check=True)
    assert tokwise.savings.sums().measured.cost_usd == 2 * Decimal("0.0027")


def test_the_manual_passes_a_strict_type_check(tmp_path):
    programs = blocks("frameworks.md")
    examples = doctest.DocTestParser().get_examples
    sessions = [block for block in blocks("python.md") if block.startswith(">>>")]
    programs.append("".join(example.source for block in sessions for example in examples(block)))
    programs += [block for block in blocks("python.md") if block not in sessions]
    for number, program in enumerate(programs):
        (tmp_path / f"example_{number}.py").write_text(program)
    # The cache spares reading the frameworks again, which takes minutes.
    cache = DOCS.parent / ".mypy_cache/manual"
    command = [sys.executable, "-m", "mypy", "--strict", "--cache-dir", cache, "."]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
