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
    kind = field(message["kwargs"] if _wrapper(message) == "kwargs" else message, "type")
    return str(kind).lower().removesuffix("messagechunk")


def _unwrapped(message: Any) -> Any:
    key = _wrapper(message)
    return message[key] if key else message


def _wrapper(message: Any) -> str | None:
    """`messages_to_dict` puts a message's fields under `data`, and `dumpd` under `kwargs`."""
    return next((key for key in ("data", "kwargs") if isinstance(message, dict) and key in message), None)


def _has_anthropics_blocks(message: Any) -> bool:
    """Such a dict is read like a message of LangChain, since Chat Completions would not know its calls."""
    kinds = {field(block, "type") for block in _as_list(field(message, "content"))}
    return isinstance(message, dict) and bool(kinds & {"tool_use", "tool_result", "thinking", "redacted_thinking"})


def instructions(messages: list[Any]) -> list[Written]:
    return []


def write(given: Any) -> list[Written] | None:
    if isinstance(given, str):
        return [Written({"role": "user", "content": given})]
    if isinstance(given, dict) and "role" in given and not is_message(given):
        if not _has_anthropics_blocks(given):
            return [Written(given)]
        given = given | {"type": "chat"}
    elif not is_message(given):
        return None
    message = {"type": given[0], "content": given[1]} if isinstance(given, tuple) else _unwrapped(given)
    kind = field(message, "role") if _kind(message) == "chat" else _kind(message if isinstance(given, tuple) else given)
    role = _ROLES.get(kind, "user")

    blocks = _blocks(message)
    parts = [_part(block) for block in blocks if block.get("type") not in (*_THOUGHTS, *_CALLS, "tool_result")]
    if role == "tool":
        return [Written({"role": role, "tool_call_id": field(message, "tool_call_id"), "content": parts})]
    if role == "assistant":
        written = common.answer(parts, _calls(message), _thoughts(message, blocks))
    else:
        written = {"role": role, "content": parts}
    said = Written(written | {"name": name} if (name := field(message, "name")) else written)
    results = [_result(block) for block in blocks if block.get("type") == "tool_result"]
    return [*results, said] if parts or not results else results


def _blocks(holder: Any) -> list[dict[str, Any]]:
    return [common.text_part(each) if isinstance(each, str) else each for each in _as_list(field(holder, "content"))]


def _result(block: dict[str, Any]) -> Written:
    parts = [_part(inner) for inner in _blocks(block)]
    return Written({"role": "tool", "tool_call_id": block.get("tool_use_id"), "content": parts}, block)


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
    extras = field(message, "additional_kwargs") or {}
    if legacy := extras.get("function_call"):
        return written or [common.call(None, legacy.get("name"), _arguments(legacy.get("arguments")))]
    return written or extras.get("tool_calls", [])


def _arguments(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def _thoughts(message: Any, blocks: list[dict[str, Any]]) -> list[str]:
    texts = [block.get(block["type"]) for block in blocks if block.get("type") in _THOUGHTS]
    beside = (field(message, "additional_kwargs") or {}).get("reasoning_content")
    return [text if isinstance(text, str) else "" for text in texts] + ([beside] if beside else [])


def response_of(answer: Any) -> dict[str, Any]:
    usage = field(_unwrapped(answer), "usage_metadata") or {}
    about = field(_unwrapped(answer), "response_metadata") or {}
    stated = (usage.get("input_token_details") or {}) | (usage.get("output_token_details") or {})
    # On OpenAI's other service tiers, each figure's name begins with that of the tier.
    tier = about.get("service_tier") or next((name for name in ("flex", "priority") if name in stated), None)
    details = {name.removeprefix(f"{tier}_"): tokens for name, tokens in stated.items()}
    long = details.get("ephemeral_1h_input_tokens")
    # Where Anthropic states the writes by lifetime, LangChain sets their sum to 0.
    by_lifetime = (long or 0) + (details.get("ephemeral_5m_input_tokens") or 0)
    figures = Figures(
        input=usage.get("input_tokens"),
        output=usage.get("output_tokens"),
        read=details.get("cache_read"),
        written=by_lifetime or details.get("cache_creation"),
        written_long=long,
        reasoning=details.get("reasoning"),
    )
    return figures.as_response(about.get("model_name") or about.get("model"), tier)


def _with_fields(message: Any, **fields: Any) -> Any:
    key = _wrapper(message)
    return message | {key: changed(message[key], **fields)} if key else changed(message, **fields)


def _content(message: Any) -> Any:
    return message[1] if isinstance(message, tuple) else field(_unwrapped(message), "content")


def _with_content(message: Any, content: Any) -> Any:
    return (message[0], content) if isinstance(message, tuple) else _with_fields(message, content=content)


def with_result(message: Any, part: Any, text: str) -> Any:
    if part is None:
        return _with_content(message, text)
    return _with_content(message, [changed(each, content=text) if each is part else each for each in _content(message)])


def without_part(message: Any, part: Any) -> Any:
    """All parts of a message belong to one turn, so they go together."""
    return None


def without_reasoning(message: Any) -> Any:
    if not is_message(message) and not _has_anthropics_blocks(message):
        return changed(message, reasoning_details=[])
    if isinstance(content := _content(message), list):
        message = _with_content(message, [block for block in content if field(block, "type") not in _THOUGHTS])
    extras = field(_unwrapped(message), "additional_kwargs") or {}
    others = {name: value for name, value in extras.items() if name != "reasoning_content"}
    return message if others == extras else _with_fields(message, additional_kwargs=others)
