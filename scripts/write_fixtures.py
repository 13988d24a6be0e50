"""Has a release write a sample of every stored format, for the tests of all later releases to read.

    TOKWISE=RELEASED_BINARY python scripts/write_fixtures.py fixtures/RELEASE

The Python package of the same release must be installed, and PostgreSQL. Never write a folder twice.
"""

import base64
import json
import shutil
import struct
import sys
import tempfile
from datetime import UTC, datetime
from importlib import import_module
from pathlib import Path
from typing import Any

import tokwise
from tokwise._types import Api

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
processes, upstreams = import_module("processes"), import_module("upstream")

Json = dict[str, Any]
SENT_AT = datetime(2026, 12, 1, tzinfo=UTC)
PRUNING = ("--policy", "threshold", "--tokenizer", "chars", "--protect", "0", "--minimum", "1")
# It is long enough for the provider to cache.
SYSTEM = "Answer in few words. " * 250
RESULT = "A line of the file. " * 30
SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}
PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", 640, 480)).decode()
PNG_URL = f"data:image/png;base64,{PNG}"
OPENAI_DETAILS = ("auto", "low", "high", "original")


def anthropic() -> Json:
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}}
    linked = {"type": "image", "source": {"type": "url", "url": "https://example.com/a.png"}}
    thinking = {"type": "thinking", "thinking": "I should read it.", "signature": "c2lnbmVk"}
    call = {"type": "tool_use", "id": "call_1", "name": "read", "input": {"path": "a"}}
    result = {"type": "tool_result", "tool_use_id": "call_1", "content": [{"type": "text", "text": RESULT}, image]}
    return {
        "model": "claude-sonnet-4-5",
        "cache_control": {"type": "ephemeral"},
        "thinking": {"type": "enabled", "budget_tokens": 1024},
        "system": SYSTEM,
        "tools": [{"name": "read", "description": "Reads a file.", "input_schema": SCHEMA}],
        "messages": [
            {"role": "user", "content": [{"type": "text", "text": "Look."}, image, linked]},
            {"role": "assistant", "content": [thinking, call]},
            {"role": "user", "content": [result]},
            {"role": "assistant", "content": "Done."},
            {"role": "user", "content": "Thanks."},
        ],
    }


def openai_chat() -> Json:
    images = [{"type": "image_url", "image_url": {"url": PNG_URL, "detail": detail}} for detail in OPENAI_DETAILS]
    call = {"id": "call_1", "type": "function", "function": {"name": "read", "arguments": '{"path": "a"}'}}
    return {
        "model": "gpt-4o",
        "tools": [{"type": "function", "function": {"name": "read", "parameters": SCHEMA}}],
        "tool_choice": "required",
        "messages": [
            {"role": "system", "content": SYSTEM},
            {"role": "user", "name": "owner", "content": [{"type": "text", "text": "Look."}, *images]},
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "call_1", "content": RESULT},
            {"role": "assistant", "content": "Done."},
            {"role": "user", "content": "Thanks."},
        ],
    }


def openai_responses() -> Json:
    images = [{"type": "input_image", "image_url": PNG_URL, "detail": detail} for detail in OPENAI_DETAILS]
    return {
        "model": "gpt-5",
        "instructions": SYSTEM,
        "reasoning": {"effort": "low"},
        "tools": [{"type": "function", "name": "read", "parameters": SCHEMA}],
        "tool_choice": {"type": "function", "name": "read"},
        "input": [
            {"role": "user", "content": [{"type": "input_text", "text": "Look."}, *images]},
            {"type": "reasoning", "summary": [], "encrypted_content": "c2VhbGVk"},
            {"type": "function_call", "call_id": "call_1", "name": "read", "arguments": '{"path": "a"}'},
            {"type": "function_call_output", "call_id": "call_1", "output": RESULT},
            {"role": "assistant", "content": "Done."},
            {"role": "user", "content": [{"type": "input_file", "file_id": "file_1"}]},
        ],
    }


def gemini() -> Json:
    images = [
        {
            "inlineData": {"mimeType": "image/png", "data": PNG},
            "mediaResolution": {"level": f"MEDIA_RESOLUTION_{level}"},
        }
        for level in ("UNSPECIFIED", "LOW", "MEDIUM", "HIGH", "ULTRA_HIGH")
    ]
    call = {"functionCall": {"name": "read", "args": {"path": "a"}}, "thoughtSignature": "c2lnbmVk"}
    return {
        "model": "gemini-2.5-flash",
        "systemInstruction": {"parts": [{"text": SYSTEM}]},
        "tools": [{"functionDeclarations": [{"name": "read", "parameters": SCHEMA}]}],
        "contents": [
            {"role": "user", "parts": [{"text": "Look."}, *images]},
            {"role": "model", "parts": [call]},
            {"role": "user", "parts": [{"functionResponse": {"name": "read", "response": {"a": RESULT, "lines": 30}}}]},
            {"role": "model", "parts": [{"text": "Done."}]},
            {"role": "user", "parts": [{"text": "Thanks."}]},
        ],
    }


REQUESTS: dict[Api, Json] = {
    "anthropic": anthropic(),
    "openai-chat": openai_chat(),
    "openai-responses": openai_responses(),
    "gemini": gemini(),
}
PATHS: dict[Api, str] = {
    "anthropic": "/v1/messages",
    "openai-chat": "/v1/chat/completions",
    "openai-responses": "/v1/responses",
    "gemini": "/v1beta/models/gemini-2.5-flash:generateContent",
}


def write_states_and_reports(folder: Path) -> None:
    for api, request in REQUESTS.items():
        pruner = tokwise.Pruner("auto", tokenizer="chars", protect=0)
        assert pruner.prune(request, at=SENT_AT).cleared and pruner.state
        response, _ = upstreams.events_and_whole(PATHS[api], request["model"])
        (folder / api).mkdir()
        (folder / api / "request.json").write_text(json.dumps(request) + "\n")
        (folder / api / "state.json").write_text(pruner.state + "\n")
        (folder / api / "report.json").write_text(tokwise.Report(request).with_response(response).to_json() + "\n")


def book(home: Path, ledger: str) -> None:
    """Books a pruned request of each API, and one call of an MCP tool, for which `cat` stands in."""
    with processes.Proxy(home, upstreams.Upstream(), *PRUNING, "--ledger", ledger, "--label", "team=Zürich") as proxy:
        for api, request in REQUESTS.items():
            proxy.open(PATHS[api], request).read()
    (home / "a").write_text(RESULT * 10)
    call = {"id": 1, "method": "tools/call", "params": {"name": "outline", "arguments": {"path": "a"}}}
    result = {"id": 1, "result": {"content": [{"type": "text", "text": RESULT}]}}
    lines = f"{json.dumps(call)}\n{json.dumps(result)}\n"
    processes.tokwise(home, "mcp", "--root", home, "--ledger", ledger, "--", "cat", input=lines, check=True)


def write_sums(file: Path, home: Path, ledger: str) -> None:
    sums = {by: processes.savings(home, "--ledger", ledger, "--by", by) for by in ("model", "tool", "label:team")}
    file.write_text(json.dumps(sums) + "\n")


def write_ledgers(folder: Path, home: Path) -> None:
    book(home, str(home / "ledger.db"))
    write_sums(folder / "ledger-sums.json", home, str(home / "ledger.db"))
    shutil.copy(home / "ledger.db", folder)

    with processes.Postgres() as database:
        book(home, database.url)
        dump = database.run(processes.POSTGRES / "pg_dump", "--no-owner", "--inserts", database.url)
        # Only the newest versions of `psql` know the commands that start with a backslash.
        lines = [line for line in dump.splitlines() if line and not line.startswith(("\\", "--"))]
        (folder / "postgres.sql").write_text("\n".join(lines) + "\n")


def write_spool(folder: Path, home: Path) -> None:
    with processes.Postgres() as database:
        database.stop()
        book(home, database.url)
        (spool,) = home.rglob("spool-*.db")
        shutil.copy(spool, folder / "spool.db")
        (folder / "spool-name.json").write_text(json.dumps({"ledger": database.url, "file": spool.name}) + "\n")

        database.start()
        with processes.Proxy(home, upstreams.Upstream(), "--ledger", database.url):
            processes.wait_until(lambda: processes.savings(home, "--ledger", database.url)["modelled"]["calls"])
        write_sums(folder / "spool-sums.json", home, database.url)


def main() -> None:
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True)
    write_states_and_reports(folder)
    for write in (write_ledgers, write_spool):
        with tempfile.TemporaryDirectory() as home:
            write(folder, Path(home))


if __name__ == "__main__":
    main()
