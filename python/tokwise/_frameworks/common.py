"""What each framework's reader gives, and what they share."""

from __future__ import annotations

import copy
import json
from base64 import b64encode
from typing import Any, NamedTuple, Protocol

# A size lies in an image's header, which in a JPEG can be this far in.
_MOST_BYTES_OF_HEADER = 1 << 18


class Written(NamedTuple):
    """A message of Chat Completions. `part` is what it stands for, unless that is a whole message."""

    json: dict[str, Any]
    part: Any = None


class Framework(Protocol):
    """Each of the three edits returns a copy."""

    def is_message(self, value: Any) -> bool: ...
    def instructions(self, messages: list[Any]) -> list[Written]: ...
    def write(self, message: Any) -> list[Written] | None: ...
    def response_of(self, answer: Any) -> dict[str, Any]: ...
    def with_result(self, message: Any, part: Any, text: str) -> Any: ...
    def without_part(self, message: Any, part: Any) -> Any: ...
    def without_reasoning(self, message: Any) -> Any: ...


def field(value: Any, name: str) -> Any:
    return value.get(name) if isinstance(value, dict) else getattr(value, name, None)


def changed(value: Any, **fields: Any) -> Any:
    """A shallow copy of an object or a dict, with these fields."""
    if isinstance(value, dict):
        return value | fields
    duplicate = copy.copy(value)
    for name, content in fields.items():
        setattr(duplicate, name, content)
    return duplicate


def text_part(text: str) -> dict[str, Any]:
    return {"type": "text", "text": text}


def media_part(media_type: str, data: bytes | str | None, url: str | None) -> dict[str, Any]:
    """`data` is a file's bytes, or those in base64."""
    if not media_type.startswith("image"):
        kind = {"audio": "input_audio", "video": "video"}.get(media_type[:5], "file")
        # The rest tells a report that the file has changed.
        return {"type": kind, "url": url, "size": len(data or "")}
    if isinstance(data, bytes):
        data = b64encode(data[:_MOST_BYTES_OF_HEADER]).decode()
    return {"type": "image_url", "image_url": {"url": f"data:;base64,{data}" if data else url or ""}}


def call(id_: str | None, name: str | None, arguments: str) -> dict[str, Any]:
    return {"id": id_, "type": "function", "function": {"name": name or "", "arguments": arguments}}


def answer(content: list[Any], calls: list[Any], thoughts: list[str]) -> dict[str, Any]:
    """A thought without text is one that only the provider can read."""
    message: dict[str, Any] = {"role": "assistant", "content": content}
    if calls:
        message["tool_calls"] = calls
    if thoughts:
        message["reasoning_details"] = [{"text": text} if text else {"data": ""} for text in thoughts]
    return message


def compact(value: Any) -> str:
    return (
        value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str)
    )


class Figures(NamedTuple):
    """The input includes what was read from the cache or written to it."""

    input: int | None
    output: int | None
    read: int | None
    written: int | None
    written_long: int | None
    reasoning: int | None

    def as_response(self, model: str | None, service_tier: str | None) -> dict[str, Any]:
        # The frameworks write 0 where the provider reported nothing.
        if not self.input:
            return {"model": model}
        usage = {
            "prompt_tokens": self.input,
            "completion_tokens": self.output,
            "prompt_tokens_details": {"cached_tokens": self.read, "cache_write_tokens": self.written},
            "cache_creation": {"ephemeral_1h_input_tokens": self.written_long},
            "completion_tokens_details": {"reasoning_tokens": self.reasoning},
        }
        return {"model": model, "usage": usage, "service_tier": service_tier}
