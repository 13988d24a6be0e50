"""LangChain's messages: its objects, their dumps, and the pairs and OpenAI's dicts that it takes beside them."""

from __future__ import annotations

import json
from typing import Any

from tokwise._frameworks import common
from tokwise._frameworks.common import Figures, Written, changed, field

_ROLES = {
    "human": "user",
    "user": "user",
    "ai": "assistant",
    "assistant": "assistant",
    "system": "system",
    "developer": "system",
    "tool": "tool",
    "function": "tool",
}
_THOUGHTS = ("thinking", "redacted_thinking", "reasoning", "reasoning_content")
# These blocks repeat what `tool_calls` holds.
_CALLS = ("tool_use", "tool_call", "tool_call_chunk", "invalid_tool_call", "function_call", "custom_tool_call")
_MEDIA = ("image", "audio", "video", "file", "document")


def is_message(value: Any) -> bool:
    if isinstance(value, tuple):
        return len(value) == 2 and isinstance(value[0], str) and value[0] in _ROLES
    is_of_an_api = isinstance(value, dict) and "role" in value and "additional_kwargs" not in value
    return not is_of_an_api and _kind(value) in (*_ROLES, "chat") and field(_unwrapped(value), "content") is not None


def _kind(message: Any) -> str:
    return str(field(message, "type")).lower().removesuffix("messagechunk")


def _unwrapped(message: Any) -> Any:
    """`messages_to_dict` puts a message's fields under `data`."""
    return message["data"] if isinstance(message, dict) and "data" in message else message


def instructions(messages: list[Any]) -> list[Written]:
    return []


def write(given: Any) -> list[Written] | None:
    if isinstance(given, str):
        return [Written({"role": "user", "content": given})]
    if not is_message(given):
        return [Written(given)] if isinstance(given, dict) and "role" in given else None
    message = {"type": given[0], "content": given[1]} if isinstance(given, tuple) else _unwrapped(given)
    kind = field(message, "role") if _kind(message) == "chat" else _kind(message if isinstance(given, tuple) else given)
    role = _ROLES.get(kind, "user")

    content = field(message, "content")
    blocks = [common.text_part(each) if isinstance(each, str) else each for each in _as_list(content)]
    parts = [_part(block) for block in blocks if block.get("type") not in _THOUGHTS + _CALLS]
    if role == "tool":
        return [Written({"role": role, "tool_call_id": field(message, "tool_call_id"), "content": parts})]
    if role == "assistant":
        written = common.answer(parts, _calls(message), _thoughts(message, blocks))
    else:
        written = {"role": role, "content": parts}
    return [Written(written | {"name": name} if (name := field(message, "name")) else written)]


def _as_list(content: Any) -> list[Any]:
    if isinstance(content, list):
        return content
    return [content] if content else []


def _part(block: dict[str, Any]) -> dict[str, Any]:
    kind = block.get("type", "text" if "text" in block else "unknown")
    if kind in ("text", "text-plain") and "text" in block:
        part = common.text_part(block["text"])
    elif kind in _MEDIA:
        source = block.get("source") or block
        part = common.media_part(kind, source.get("base64") or source.get("data"), source.get("url"))
    else:
        part = block if kind == "image_url" else {"type": kind}
    mark = block.get("cache_control") or (block.get("extras") or {}).get("cache_control")
    return part | {"cache_control": mark} if mark else part


def _calls(message: Any) -> list[dict[str, Any]]:
    calls = [*(field(message, "tool_calls") or []), *(field(message, "invalid_tool_calls") or [])]
    if not calls:
        # A message that was built by hand may have its calls only in Anthropic's blocks, or in OpenAI's own field.
        blocks = (each for each in _as_list(field(message, "content")) if field(each, "type") == "tool_use")
        calls = [each | {"args": each.get("input")} for each in blocks]
    written = [common.call(each.get("id"), each.get("name"), _arguments(each.get("args"))) for each in calls]
    return written or (field(message, "additional_kwargs") or {}).get("tool_calls", [])


def _arguments(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def _thoughts(message: Any, blocks: list[dict[str, Any]]) -> list[str]:
    texts = [block.get(block["type"]) for block in blocks if block.get("type") in _THOUGHTS]
    beside = (field(message, "additional_kwargs") or {}).get("reasoning_content")
    return [text if isinstance(text, str) else "" for text in texts] + ([beside] if beside else [])


def response_of(answer: Any) -> dict[str, Any]:
    usage = field(_unwrapped(answer), "usage_metadata") or {}
    details = usage.get("input_token_details") or {}
    long = details.get("ephemeral_1h_input_tokens")
    # Where Anthropic states the writes by lifetime, LangChain sets their sum to 0.
    by_lifetime = (long or 0) + (details.get("ephemeral_5m_input_tokens") or 0)
    figures = Figures(
        input=usage.get("input_tokens"),
        output=usage.get("output_tokens"),
        read=details.get("cache_read"),
        written=by_lifetime or details.get("cache_creation"),
        written_long=long,
        reasoning=(usage.get("output_token_details") or {}).get("reasoning"),
    )
    about = field(_unwrapped(answer), "response_metadata") or {}
    return figures.as_response(about.get("model_name") or about.get("model"))


def _with_fields(message: Any, **fields: Any) -> Any:
    inner = _unwrapped(message)
    return changed(message, **fields) if inner is message else changed(message, data=changed(inner, **fields))


def with_result(message: Any, part: Any, text: str) -> Any:
    return (message[0], text) if isinstance(message, tuple) else _with_fields(message, content=text)


def without_part(message: Any, part: Any) -> Any:
    """No message of LangChain is written as several."""
    return None


def without_reasoning(message: Any) -> Any:
    if not is_message(message):
        return changed(message, reasoning_details=[])
    content = message[1] if isinstance(message, tuple) else field(_unwrapped(message), "content")
    if isinstance(content, list):
        content = [block for block in content if field(block, "type") not in _THOUGHTS]
    if isinstance(message, tuple):
        return message[0], content
    extras = field(_unwrapped(message), "additional_kwargs") or {}
    others = {name: value for name, value in extras.items() if name != "reasoning_content"}
    return _with_fields(message, content=content, additional_kwargs=others)
