"""Turns what Python users hold into JSON bytes, and a pruned body back into the same kind."""

from __future__ import annotations

import os

from tokwise import _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from tokwise._types import Api, Tokenizer

_MOST_ENGINES = 8
_engines: dict[object, _native.Engine] = {}


def engine(tokenizer: Tokenizer | None) -> _native.Engine:
    """Engines are kept, since each remembers its counts."""
    key = tokenizer, os.environ.get("TOKWISE_MODELS") or None
    try:
        found = _engines.get(key)
    except TypeError:  # a callable that cannot be hashed
        return _native.Engine(*key)
    if found is None:
        if len(_engines) >= _MOST_ENGINES:
            _engines.clear()
        found = _engines[key] = _native.Engine(*key)
    return found


def _is_left_out(value: object) -> bool:
    """The SDKs' markers for an argument that is not sent."""
    return type(value).__name__ in ("NotGiven", "Omit")


def _plain(value: Any) -> Any:
    """What `json` cannot write by itself, above all the SDKs' pydantic models."""
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", by_alias=True, exclude_none=True, warnings=False)
    if isinstance(value, bytes):
        from base64 import b64encode

        return b64encode(value).decode()
    if hasattr(value, "keys"):
        return dict(value)
    if _is_left_out(value):
        return None
    raise TypeError(f"a value of type {type(value).__name__} is not JSON")


def as_json(value: object) -> bytes:
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    if isinstance(value, str):
        # Half a surrogate pair becomes its JSON escape.
        return value.encode(errors="backslashreplace")
    if dumped := _native.dump_plain(value):
        return dumped
    import json

    try:
        return json.dumps(value, default=_plain, separators=(",", ":"), allow_nan=False).encode()
    except (TypeError, ValueError, RecursionError) as error:
        raise _native.InputError(f"cannot be written as JSON: {error}") from None


def checked_host(name: str | None) -> str | None:
    if name is not None and not _native.is_host(name):
        import warnings

        message = f"tokwise knows no host {name!r}, so any price is that of the model's maker"
        warnings.warn(message, stacklevel=3)
    return name


def _field(item: Any, name: str) -> Any:
    return item.get(name) if hasattr(item, "get") else getattr(item, name, None)


def _key_shown_by(message: Any) -> str | None:
    """The key of the API's history, where this message belongs to one API alone."""
    role, content = _field(message, "role"), _field(message, "content")
    if _field(message, "parts") is not None:
        return "contents"
    if role is None and _field(message, "type") is not None:
        return "input"
    kinds = {str(_field(part, "type")) for part in content} if isinstance(content, list) else set()
    if kinds & {"input_text", "output_text", "input_image", "input_file"}:
        return "input"
    return "messages" if role == "tool" or "tool_result" in kinds else None


def _history_key(messages: list[Any] | tuple[Any, ...], api: Api | None) -> str:
    if api is None:
        return next(filter(None, map(_key_shown_by, messages)), "messages")
    return {"gemini": "contents", "openai-responses": "input", "gemini-interactions": "input"}.get(api, "messages")


class Body:
    """A request as JSON, which remembers the kind that it came as."""

    def __init__(self, request: Any, api: Api | None) -> None:
        self._given, self._key = request, None
        if isinstance(request, list | tuple):
            self._key = _history_key(request, api)
            request = {self._key: request}
        elif isinstance(request, dict) and request.get("config") is not None and "contents" in request:
            # Google's `config` is handed back as the object that it came as.
            self._key = "contents"
        self.json = as_json(request)

    def like_given(self, pruned: bytes) -> Any:
        if isinstance(self._given, bytes | bytearray | memoryview):
            return pruned
        if isinstance(self._given, str):
            return self._given if pruned == self.json else pruned.decode()
        import json

        body = json.loads(pruned)
        if self._key is None:
            given = self._given.items() if isinstance(self._given, dict) else ()
            return body | {key: value for key, value in given if _is_left_out(value)}
        return {**self._given, self._key: body[self._key]} if isinstance(self._given, dict) else body[self._key]
