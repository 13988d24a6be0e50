"""Writes made-up Claude Code transcripts: python scripts/example_transcripts.py FOLDER [CONVERSATIONS [REQUESTS]]"""

import json
import random
import sys
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path
from typing import Any

PROJECTS = ["shop", "billing", "docs-site", "mobile-app"]
TOOLS = {"Read": 1800, "Bash": 500, "Grep": 300, "Edit": 40, "mcp__tracker__search": 900}
OUTPUT = "the shop's checks have passed, and nothing is left to report\n" * 2000
FILES = 200


def code(file: int, line: int) -> str:
    return f"let total_{file}_{line % 12} = order.lines().map(|line| line.price({line})).sum();"


@cache
def listing(file: int) -> str:
    return "".join(f"{line}\t    {code(file, line)}\n" for line in range(1, 1500))


def lines(number: int, requests: int) -> Iterator[dict[str, Any]]:
    chance = random.Random(number)
    now = datetime(2026, 11, 23, 9, tzinfo=UTC) + timedelta(days=chance.randrange(28))
    model, project = chance.choice(["claude-opus-5-6", "claude-sonnet-5-6"]), chance.choice(PROJECTS)
    size, cached = 18_000, 0
    files_read = [0]

    def line(step: int, role: str, **message: Any) -> dict[str, Any]:
        stamp = now.isoformat(timespec="milliseconds").replace("+00:00", "Z")
        session = {
            "parentUuid": None,
            "cwd": f"/home/dev/{project}",
            "sessionId": f"{number * 2654435761 % 16**8:08x}",
            "version": "2.1.100",
        }
        return session | {
            "type": role,
            "uuid": f"{number}-{step}-{role}-{len(message)}",
            "requestId": f"req_{number}_{step}",
            "timestamp": stamp,
            "message": {"role": role, **message},
        }

    for step in range(chance.randint(requests // 3, requests * 5 // 3)):
        if size > 170_000:
            yield line(step, "system") | {"subtype": "compact_boundary"}
            size, cached = 24_000, 18_000
        if step % 9 == 0:
            pause = chance.choice([40, 90, 200, 900])
            now, cached = now + timedelta(seconds=pause), cached if pause < 300 else 0
            yield line(step, "user", content="Go on with the next part.", id=None)
        tool, output = chance.choice(list(TOOLS)), chance.randrange(60, 500)
        usage = {
            "input_tokens": 3,
            "cache_read_input_tokens": cached,
            "cache_creation_input_tokens": size - cached - 3,
            "output_tokens": output,
        }
        arguments = {"text": OUTPUT[: 3 * output]}
        if tool == "Read":
            files_read.append(chance.randrange(FILES))
        elif tool == "Edit":
            # Most edits are to a file that was read lately.
            file = files_read[-min(len(files_read), 1 + int(chance.expovariate(0.8)))]
            arguments["old_string"] = code(file, chance.randrange(1, 6))
        call = {"type": "tool_use", "id": f"t{step}", "name": tool, "input": arguments}
        yield line(step, "assistant", id=f"msg_{number}_{step}", model=model, content=[call], usage=usage)
        tokens = min(int(chance.expovariate(1 / TOOLS[tool])) + 10, 30_000)
        now, cached, size = now + timedelta(seconds=12), size - 3, size + output + tokens
        result = (listing(files_read[-1]) if tool == "Read" else OUTPUT)[: 7 * tokens // 2]
        yield line(step, "user", content=[{"type": "tool_result", "tool_use_id": f"t{step}", "content": result}]) | {
            "toolUseResult": result
        }


def write(folder: Path, conversations: int = 40, requests: int = 120) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(1, conversations + 1):
        text = "".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines(number, requests))
        (folder / f"{number}.jsonl").write_text(text, encoding="utf-8")


if __name__ == "__main__":
    write(Path(sys.argv[1]), *map(int, sys.argv[2:]))
