"""A mock of Anthropic Messages, OpenAI Responses and Gemini that keeps a bill. It serves check_clients.py.

It has an agent run some commands with its shell tool, one a request, and then ends the turn. The cache and the prices
are written from the providers' documents and share no code with tokwise, so that the bill can judge the ledger.
"""

import hashlib
import json
import threading
import time
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple

Json = dict[str, Any]
BYTES_A_TOKEN = 4
OUTPUT_TOKENS = 20
HOUR = 3600
LOOKBACK_BLOCKS = 20
CACHE_MINIMUM_TOKENS = 512
SHELL_TOOLS = ("Bash", "bash", "run_shell_command", "exec")
LAST_WORD = "The mock has no more commands."


class Prices(NamedTuple):
    """List prices, in dollars per million tokens."""

    input: float
    output: float
    read: float
    write: float = 0
    long_write: float = 0


PRICES = {
    "claude-opus-5-6": Prices(input=4, output=20, read=0.2, write=5, long_write=8),
    "claude-opus-5-5": Prices(input=4, output=20, read=0.2, write=5, long_write=8),
    "claude-haiku-5-5": Prices(input=0.1, output=0.5, read=0.01, write=0.125, long_write=0.2),
    "gpt-6.2-sol": Prices(input=2, output=10, read=0.1, write=2.5),
    "gemini-4-carbon": Prices(input=4, output=20, read=0.2),
}


@dataclass(frozen=True)
class Usage:
    """No token is in two of these counts."""

    input: int = 0
    output: int = 0
    read: int = 0
    write: int = 0
    long_write: int = 0

    @property
    def prompt(self) -> int:
        return self.input + self.read + self.write + self.long_write

    def dollars(self, prices: Prices) -> float:
        cached = self.read * prices.read + self.write * prices.write + self.long_write * prices.long_write
        return (self.input * prices.input + self.output * prices.output + cached) / 1e6


@dataclass(frozen=True)
class Charge:
    """One request on the bill."""

    at: float
    model: str
    usage: Usage
    # The twin is what the request would have used had there been no pings.
    twin: Usage
    # This counts the commands that were run before it. A side request, such as one for a title, has None.
    step: int | None
    is_ping: bool = False


class Call(NamedTuple):
    tool: str
    command: str


class Prefix(NamedTuple):
    """A prompt up to the end of one of its blocks, and that block's mark."""

    digest: str
    tokens: int
    mark: Json | None


def tokens_of(value: Any) -> int:
    return len(json.dumps(value)) // BYTES_A_TOKEN


def new_id(kind: str) -> str:
    return f"{kind}_{uuid.uuid4().hex}"


def as_blocks(content: str | list[Json]) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def blocks_of(body: Json) -> Iterator[tuple[str, Json]]:
    """The blocks of an Anthropic request in the order in which they are cached, each with its role."""
    for tool in body.get("tools", []):
        if not tool.get("defer_loading"):
            yield "tools", tool
    for block in as_blocks(body.get("system", [])):
        # The API removes Claude Code's attribution, which may differ from request to request.
        if not block["text"].startswith("x-anthropic-billing-header"):
            yield "system", block
    for message in body["messages"]:
        for block in as_blocks(message["content"]):
            yield message["role"], block


def prefixes_of(body: Json) -> list[Prefix]:
    # A change in one of these settings breaks the cache, so a ping that drops one refreshes nothing.
    settings = [body.get(name) for name in ("model", "thinking", "output_config", "tool_choice", "speed")]
    digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode())
    tokens = 0
    prefixes = []
    for role, block in blocks_of(body):
        unmarked = {key: value for key, value in block.items() if key != "cache_control"}
        digest.update(json.dumps([role, unmarked], sort_keys=True).encode())
        tokens += tokens_of(unmarked)
        prefixes.append(Prefix(digest.hexdigest(), tokens, block.get("cache_control")))
    if "cache_control" in body:
        prefixes[-1] = prefixes[-1]._replace(mark=body["cache_control"])
    return prefixes


class Entry(NamedTuple):
    used_at: float
    lifetime: float


class PromptCache:
    """Anthropic's cache: an entry is written at a mark, and found from a mark at most 20 blocks later."""

    def __init__(self, short_lifetime: float) -> None:
        self.short_lifetime = short_lifetime
        self.entries: dict[str, Entry] = {}

    def use(self, prefixes: list[Prefix], now: float) -> Usage:
        self.entries = {key: entry for key, entry in self.entries.items() if now - entry.used_at < entry.lifetime}
        read = 0
        long_end = 0
        end = 0
        for place, prefix in enumerate(prefixes):
            if prefix.mark is None or prefix.tokens < CACHE_MINIMUM_TOKENS:
                continue
            reach = prefixes[max(0, place + 1 - LOOKBACK_BLOCKS) : place + 1]
            # What this request has just written is not there for it to read.
            found = (each for each in reversed(reach) if each.digest in self.entries and each.tokens > end)
            if hit := next(found, None):
                read = hit.tokens
                self.entries[hit.digest] = self.entries[hit.digest]._replace(used_at=now)
            is_long = prefix.mark.get("ttl") == "1h"
            self.entries.setdefault(prefix.digest, Entry(now, HOUR if is_long else self.short_lifetime))
            end = prefix.tokens
            if is_long:
                long_end = end
        long_write = max(0, long_end - read)
        return Usage(input=prefixes[-1].tokens - end, read=read, write=end - read - long_write, long_write=long_write)


def anthropic_message(model: str, usage: Usage) -> Json:
    """Without content, this is both the answer to a ping and the start of a stream."""
    reported = {
        "input_tokens": usage.input,
        "output_tokens": 0,
        "cache_read_input_tokens": usage.read,
        "cache_creation_input_tokens": usage.write + usage.long_write,
        "cache_creation": {"ephemeral_5m_input_tokens": usage.write, "ephemeral_1h_input_tokens": usage.long_write},
    }
    head = {"id": new_id("msg"), "type": "message", "role": "assistant", "model": model}
    return {**head, "content": [], "stop_reason": None, "usage": reported}


def anthropic_events(model: str, usage: Usage, call: Call | None) -> list[Json]:
    block: Json = {"type": "text", "text": ""}
    delta = {"type": "text_delta", "text": LAST_WORD}
    if call:
        block = {"type": "tool_use", "id": new_id("toolu"), "name": call.tool, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps({"command": call.command})}
    stop = {"stop_reason": "tool_use" if call else "end_turn", "stop_sequence": None}
    return [
        {"type": "message_start", "message": anthropic_message(model, usage)},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": {"output_tokens": usage.output}},
        {"type": "message_stop"},
    ]


def openai_item(call: Call | None) -> Json:
    if call is None:
        text = {"type": "output_text", "text": LAST_WORD, "annotations": []}
        return {"type": "message", "id": new_id("msg"), "role": "assistant", "content": [text]}
    head = {"id": new_id("fc"), "call_id": new_id("call"), "name": call.tool}
    if call.tool != "exec":
        return {**head, "type": "function_call", "arguments": json.dumps({"command": call.command})}
    # Codex's tool takes JavaScript. Without a long wait it would return while the command still runs.
    arguments = json.dumps({"cmd": call.command, "yield_time_ms": 30_000})
    code = f'// @exec: {{"yield_time_ms": 30000}}\ntext((await tools.exec_command({arguments})).output);'
    return {**head, "type": "custom_tool_call", "input": code}


def openai_events(model: str, usage: Usage, call: Call | None) -> list[Json]:
    item = {**openai_item(call), "status": "completed"}
    head = {"id": new_id("resp"), "object": "response", "created_at": int(time.time()), "model": model}
    reported = {
        "input_tokens": usage.prompt,
        "input_tokens_details": {"cached_tokens": usage.read, "cache_write_tokens": usage.write},
        "output_tokens": usage.output,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": usage.prompt + usage.output,
    }
    events: list[Json] = [
        {"type": "response.created", "response": {**head, "status": "in_progress", "output": []}},
        {"type": "response.output_item.added", "output_index": 0, "item": {**item, "status": "in_progress"}},
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {
            "type": "response.completed",
            "response": {**head, "status": "completed", "output": [item], "usage": reported},
        },
    ]
    return [{**event, "sequence_number": number} for number, event in enumerate(events)]


def gemini_chunk(model: str, usage: Usage, call: Call | None) -> Json:
    part: Json = {"text": LAST_WORD}
    if call:
        part = {"functionCall": {"name": call.tool, "args": {"command": call.command}}, "thoughtSignature": "c2ln"}
    reported = {
        "promptTokenCount": usage.prompt,
        "cachedContentTokenCount": usage.read,
        "candidatesTokenCount": usage.output,
        "totalTokenCount": usage.prompt + usage.output,
    }
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP", "index": 0}
    return {"candidates": [candidate], "usageMetadata": reported, "modelVersion": model, "responseId": new_id("r")}


class Refusal(Exception):
    """A request that the provider would refuse, or that the mock cannot bill."""


class Mock(ThreadingHTTPServer):
    """It listens on a free port of the loopback, and serves one conversation with its side requests."""

    def __init__(self, commands: Sequence[str], short_lifetime: float) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.commands = commands
        self.cache = PromptCache(short_lifetime)
        self.twin_cache = PromptCache(short_lifetime)
        self.charges: list[Charge] = []
        self.refusals: list[str] = []
        self.lock = threading.Lock()

    def bill(self) -> float:
        return sum(charge.usage.dollars(PRICES[charge.model]) for charge in self.charges)

    def twin_bill(self) -> float:
        """The bill for the same traffic without the pings."""
        return sum(charge.twin.dollars(PRICES[charge.model]) for charge in self.charges)

    def answer(self, path: str, body: Json) -> Json | list[Json] | None:
        """A list is a stream of events, and None means that there is no such path."""
        if path.endswith("/messages"):
            return self.anthropic(body)
        if path.endswith("/responses"):
            return self.openai(body)
        if path.endswith(":streamGenerateContent"):
            return self.gemini(path.rpartition("/")[2].partition(":")[0], body)
        return None

    def next_call(self, tools: list[Json], results: int) -> tuple[int | None, Call | None]:
        """The step that a request is at, and the call to answer it with."""
        shell = next((tool["name"] for tool in tools if tool.get("name") in SHELL_TOOLS), None)
        if shell is None:
            return None, None
        return results, Call(shell, self.commands[results]) if results < len(self.commands) else None

    def book(self, charge: Charge) -> None:
        if charge.model not in PRICES:
            raise Refusal(f"the mock has no prices for {charge.model}")
        self.charges.append(charge)

    def anthropic(self, body: Json) -> Json | list[Json]:
        model = body["model"]
        is_ping = body["max_tokens"] == 0
        if is_ping == body.get("stream", False):
            raise Refusal("a ping must not ask for a stream, and the mock streams every other answer")
        results = sum(block.get("type") == "tool_result" for _, block in blocks_of(body))
        step, call = self.next_call(body.get("tools", []), results)
        now = time.monotonic()
        prefixes = prefixes_of(body)
        usage = self.cache.use(prefixes, now)
        if is_ping:
            self.book(Charge(now, model, usage, twin=Usage(), step=step, is_ping=True))
            return {**anthropic_message(model, usage), "stop_reason": "max_tokens"}
        usage = replace(usage, output=OUTPUT_TOKENS)
        twin = replace(self.twin_cache.use(prefixes, now), output=OUTPUT_TOKENS)
        self.book(Charge(now, model, usage, twin, step))
        return anthropic_events(model, usage, call)

    def openai(self, body: Json) -> list[Json]:
        items = body["input"]
        added = [tool for item in items if item.get("type") == "additional_tools" for tool in item["tools"]]
        tools = body.get("tools", []) + added
        in_namespaces = [inner for tool in tools for inner in tool.get("tools", [])]
        results = sum(item.get("type", "").endswith("call_output") for item in items)
        step, call = self.next_call(tools + in_namespaces, results)
        read = self.half_if_continued(body, step)
        usage = Usage(read=read, write=tokens_of(body) - read, output=OUTPUT_TOKENS)
        self.book(Charge(time.monotonic(), body["model"], usage, twin=usage, step=step))
        return openai_events(body["model"], usage, call)

    def gemini(self, model: str, body: Json) -> list[Json]:
        tools = [function for tool in body.get("tools", []) for function in tool.get("functionDeclarations", [])]
        results = sum("functionResponse" in part for content in body["contents"] for part in content["parts"])
        step, call = self.next_call(tools, results)
        read = self.half_if_continued(body, step)
        usage = Usage(read=read, input=tokens_of(body) - read, output=OUTPUT_TOKENS)
        self.book(Charge(time.monotonic(), model, usage, twin=usage, step=step))
        return [gemini_chunk(model, usage, call)]

    @staticmethod
    def half_if_continued(body: Json, step: int | None) -> int:
        """The caches of OpenAI and Gemini are not modelled, but some reads are reported so that their price counts."""
        return tokens_of(body) // 2 if step else 0


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: Mock

    def log_message(self, format: str, *args: Any) -> None:
        """The log of requests would bury the check's table."""

    def send(self, status: HTTPStatus, text: str = "", kind: str = "application/json") -> None:
        data = text.encode()
        self.send_response(status)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def do_GET(self) -> None:
        # Codex tries a WebSocket first, and only this status has it turn to HTTP without retries.
        self.send(HTTPStatus.UPGRADE_REQUIRED if "upgrade" in self.headers else HTTPStatus.NOT_FOUND)

    do_HEAD = do_GET

    def do_POST(self) -> None:
        path = self.path.partition("?")[0]
        data = self.rfile.read(int(self.headers.get("content-length", 0)))
        try:
            with self.server.lock:
                answer = self.server.answer(path, json.loads(data))
        except (Refusal, KeyError, ValueError) as error:
            self.server.refusals.append(f"{path}: {error!r}")
            refusal = {"type": "error", "error": {"type": "invalid_request_error", "message": repr(error)}}
            self.send(HTTPStatus.BAD_REQUEST, json.dumps(refusal))
            return
        if answer is None:
            self.send(HTTPStatus.NOT_FOUND)
        elif isinstance(answer, list):
            self.send(HTTPStatus.OK, "".join(map(frame, answer)), "text/event-stream")
        else:
            self.send(HTTPStatus.OK, json.dumps(answer))


def frame(event: Json) -> str:
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"
