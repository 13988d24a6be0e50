"""pydantic-ai's messages: its objects, and their dumps. A request holds several parts, each a message of its own."""

from __future__ import annotations

from typing import Any

from tokwise._frameworks import common
from tokwise._frameworks.common import Figures, Written, changed, field

_FILES = ("binary", "image-url", "audio-url", "video-url", "document-url")


def is_message(value: Any) -> bool:
    return field(value, "kind") in ("request", "response") and field(value, "parts") is not None


def instructions(messages: list[Any]) -> list[Written]:
    """Each request carries them, and only the latest are sent."""
    latest = next(filter(None, (field(message, "instructions") for message in reversed(messages))), None)
    return [Written({"role": "system", "content": latest})] if latest else []


def write(message: Any) -> list[Written] | None:
    if not is_message(message):
        return None
    parts = field(message, "parts")
    if field(message, "kind") == "response":
        return [Written(_answer(parts))]
    return [Written(json, part) for part in parts for json in _request_part(part)]


def _request_part(part: Any) -> list[dict[str, Any]]:
    kind = field(part, "part_kind")
    content = field(part, "content")
    result = {"role": "tool", "tool_call_id": field(part, "tool_call_id")}
    if kind == "system-prompt":
        return [{"role": "system", "content": content}]
    if kind == "user-prompt":
        return [{"role": "user", "content": content if isinstance(content, str) else _contents(content)}]
    if kind == "tool-return":
        returned = _returned(part)
        # The framework reads the results of its own tools again, so those are counted apart and never cleared.
        return [result, _unclearable(returned)] if field(part, "tool_kind") else [result | {"content": returned}]
    if kind in ("retry-prompt", "retry-feedback"):
        text = part.model_response() if hasattr(part, "model_response") else common.compact(content)
        return (
            [result, _unclearable([common.text_part(text)])]
            if field(part, "tool_name")
            else [{"role": "user", "content": text}]
        )
    said = [common.text_part(content)] if isinstance(content, str) else []
    # A part that we do not know may hold for later turns too, and a system message stays when its turn goes.
    return [{"role": "system", "content": [*said, {"type": str(kind)}]}]


def _returned(part: Any) -> list[dict[str, Any]]:
    if hasattr(part, "model_response_str"):
        return [common.text_part(part.model_response_str()), *_contents(part.files)]
    content = field(part, "content")
    items = content if isinstance(content, list) else [content]
    files = [item for item in items if _is_file(item)]
    others = [item for item in items if not _is_file(item)]
    return [*_contents(map(common.compact, others if files else [content])), *_contents(files)]


def _is_file(item: Any) -> bool:
    return field(item, "kind") in _FILES and (field(item, "data") or field(item, "url")) is not None


def _unclearable(content: list[Any]) -> dict[str, Any]:
    """Words of the user behind a result are never cleared, begin no turn, and go with their turn."""
    return {"role": "user", "content": content}


def _contents(items: Any) -> list[dict[str, Any]]:
    parts: list[dict[str, Any]] = []
    for item in items:
        kind = field(item, "kind")
        text = item if isinstance(item, str) else field(item, "content")
        if isinstance(text, str):
            parts.append(common.text_part(text))
        elif kind != "cache-point":
            media_type = field(item, "media_type") if kind == "binary" else kind
            parts.append(common.media_part(str(media_type), field(item, "data"), field(item, "url")))
        elif parts:
            parts[-1]["cache_control"] = {"type": "ephemeral", "ttl": field(item, "ttl")}
    return parts


def _answer(parts: Any) -> dict[str, Any]:
    content: list[dict[str, Any]] = []
    calls: list[dict[str, Any]] = []
    thoughts: list[str] = []
    for part in parts:
        kind = str(field(part, "part_kind"))
        if kind == "text":
            content.append(common.text_part(field(part, "content")))
        elif kind == "thinking":
            thoughts.append(field(part, "content") or "")
        elif kind == "tool-call":
            arguments = common.compact(field(part, "args") or {})
            calls.append(common.call(field(part, "tool_call_id"), field(part, "tool_name"), arguments))
        else:
            content.append({"type": "server-tool" if kind.startswith("builtin-") else kind})
    return common.answer(content, calls, thoughts)


def response_of(answer: Any) -> dict[str, Any]:
    usage = field(answer, "usage")
    figures = Figures(
        input=field(usage, "input_tokens"),
        output=field(usage, "output_tokens"),
        read=field(usage, "cache_read_tokens"),
        written=field(usage, "cache_write_tokens"),
        written_long=field(usage, "cache_write_1h_tokens"),
        reasoning=field(usage, "output_reasoning_tokens") or None,
    )
    return figures.as_response(field(answer, "model_name"), field(field(answer, "provider_details"), "service_tier"))


def with_result(message: Any, part: Any, text: str) -> Any:
    parts = [changed(each, content=text) if each is part else each for each in field(message, "parts")]
    return changed(message, parts=parts)


def without_part(message: Any, part: Any) -> Any:
    """The system prompt shares a message with the user's first words, and stays when they go."""
    others = [each for each in field(message, "parts") if each is not part]
    return changed(message, parts=others) if others else None


def without_reasoning(message: Any) -> Any:
    return changed(message, parts=[part for part in field(message, "parts") if field(part, "part_kind") != "thinking"])
