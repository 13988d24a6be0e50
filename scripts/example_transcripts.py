"""Writes made-up Claude Code transcripts: python scripts/example_transcripts.py FOLDER [CONVERSATIONS [REQUESTS]]"""

import json
import random
import sys
import uuid
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path
from typing import Any

Json = dict[str, Any]

PROJECTS = ["shop", "billing", "docs-site", "mobile-app"]
# The tokens of each tool's average result.
TOOLS = {"Read": 3500, "Bash": 700, "Grep": 300, "Edit": 40, "mcp__tracker__search": 900}
UNUSED_TOOLS = ["mcp__design__export_frame", "mcp__design__list_files", "mcp__design__read_comments"]
COMMANDS = ["cargo test --all", "git diff", "npm run build", "cargo clippy"]
FILES = [
    f"src/{folder}/{name}.rs"
    for name in ["mod", "totals", "routes", "store", "tax", "cart", "tests", "errors"]
    for folder in ["orders", "invoices", "search", "accounts", "mail"]
]
OUTPUT = "the shop's checks have passed, and nothing is left to report\n" * 2000
PREAMBLE_TOKENS = 18_000
COMPACTS_AT = 600_000
CACHE_SECONDS = 300


def code(file: int, line: int) -> str:
    return f"let total_{file}_{line % 12} = order.lines().map(|line| line.price({line})).sum();"


@cache
def listing(file: int) -> str:
    return "".join(f"{line}\t    {code(file, line)}\n" for line in range(1, 1500))


def text_of(tokens: int, source: str = OUTPUT) -> str:
    return source[: 7 * tokens // 2]


class Conversation:
    def __init__(self, number: int) -> None:
        self.number = number
        self.chance = random.Random(number)
        self.id = str(uuid.UUID(int=self.chance.getrandbits(128), version=4))
        self.now = datetime(2026, 11, 23, 9, tzinfo=UTC)
        self.now += timedelta(weeks=self.chance.randrange(4), days=self.chance.randrange(5))
        self.model = self.chance.choice(["claude-opus-5-6", "claude-sonnet-5-6"])
        self.project = f"/home/dev/{self.chance.choice(PROJECTS)}"
        self.files_read = [0]
        self.lines_written = 0

    def line(self, role: str, agent: str | None, **message: Any) -> Json:
        self.lines_written += 1
        return {
            "parentUuid": None,
            "cwd": self.project,
            "sessionId": self.id,
            "version": "2.1.358",
            "type": role,
            "uuid": f"{self.number}-{self.lines_written}",
            "requestId": f"req_{self.number}_{self.lines_written}",
            "timestamp": self.now.isoformat(timespec="milliseconds").replace("+00:00", "Z"),
            "message": {"role": role, **message},
            **({"isSidechain": True, "agentId": agent} if agent else {}),
        }

    def shape(self) -> Json:
        tools = [{"name": name, "description": text_of(1500)} for name in [*TOOLS, *UNUSED_TOOLS]]
        return {"type": "api-request-shape", "shape": {"system": [{"text": text_of(6000)}], "tools": tools}}

    def arguments(self, tool: str, tokens: int) -> Json:
        if tool == "Read":
            # A few files are read much more often than the others.
            self.files_read.append(int(self.chance.expovariate(0.15)) % len(FILES))
            return {"file_path": f"{self.project}/{FILES[self.files_read[-1]]}"}
        if tool == "Edit":
            # Most edits are to a file that was read lately.
            file = self.files_read[-min(len(self.files_read), 1 + int(self.chance.expovariate(0.8)))]
            old = code(file, self.chance.randrange(1, 6))
            return {"file_path": f"{self.project}/{FILES[file]}", "old_string": old, "new_string": text_of(tokens)}
        return {"command": self.chance.choice(COMMANDS)} if tool == "Bash" else {"pattern": "total"}

    def thread(self, requests: int, agent: str | None = None) -> Iterator[Json]:
        size = PREAMBLE_TOKENS
        cached = 0
        for step in range(requests):
            if size > COMPACTS_AT:
                yield self.line("system", agent) | {"subtype": "compact_boundary"}
                yield self.line("user", agent, content=text_of(6000))
                size = PREAMBLE_TOKENS + 6000
                cached = PREAMBLE_TOKENS
            if step == 0 or (step % 9 == 0 and not agent):
                pause = self.chance.choice([40, 60, 90, 200, 900])
                self.now += timedelta(seconds=pause)
                cached = cached if pause < CACHE_SECONDS else 0
                yield self.line("user", agent, content="Go on with the next part.")
                size += 8

            tool = self.chance.choice(list(TOOLS))
            arguments = self.arguments(tool, self.chance.randrange(100, 900))
            output = self.chance.randrange(20, 400) + len(json.dumps(arguments)) * 2 // 7
            usage = {
                "input_tokens": 3,
                "cache_read_input_tokens": cached,
                "cache_creation_input_tokens": size - cached - 3,
                "output_tokens": output,
            }
            call = f"call_{self.lines_written}"
            content = [
                {"type": "thinking", "thinking": ""},
                {"type": "tool_use", "id": call, "name": tool, "input": arguments},
            ]
            answer = f"msg_{self.number}_{self.lines_written}"
            yield self.line("assistant", agent, id=answer, model=self.model, content=content, usage=usage)

            tokens = min(int(self.chance.expovariate(1 / TOOLS[tool])) + 10, 30_000)
            self.now += timedelta(seconds=12)
            cached = size - 3
            size += output + tokens
            result = text_of(tokens, listing(self.files_read[-1]) if tool == "Read" else OUTPUT)
            block = {"type": "tool_result", "tool_use_id": call, "content": result}
            yield self.line("user", agent, content=[block]) | {"toolUseResult": result}

    def lines(self, requests: int) -> Iterator[Json]:
        """About so many requests, of which some are a sub-agent's in every fifth conversation."""
        yield self.shape()
        yield from self.thread(1 + int(self.chance.gammavariate(2, requests / 2)))
        if self.number % 5 == 0:
            yield from self.thread(1 + requests // 8, agent=f"a{self.chance.getrandbits(28):07x}")


def write(folder: Path, conversations: int = 40, requests: int = 120) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(1, conversations + 1):
        text = "".join(json.dumps(line, separators=(",", ":")) + "\n" for line in Conversation(number).lines(requests))
        (folder / f"{number}.jsonl").write_text(text, encoding="utf-8")


if __name__ == "__main__":
    write(Path(sys.argv[1]), *map(int, sys.argv[2:]))
