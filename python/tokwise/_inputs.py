"""Turns what Python users hold into JSON bytes, and a pruned body back into the same kind."""

from __future__ import annotations

import os

from tokwise import _arguments, _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from tokwise._frameworks import Likeness
    from tokwise._types import Tokenizer

_BESIDE_MESSAGES = ("model", "tools", "tool_choice", "response_format", "max_tokens", "max_completion_tokens")
_MOST_ENGINES = 8
_engines: dict[object, _native.Engine] = {}


def engine(tokenizer: Tokenizer | None) -> _native.Engine:
    """Engines are kept, since each remembers its counts."""
    if not (tokenizer is None or isinstance(tokenizer, str | os.PathLike) or callable(tokenizer)):
        raise _arguments.ArgumentError("tokenizer: expected a name, the path of a tokenizer.json, or a function")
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


def as_json(argument: str, value: object) -> bytes:
    return bytes(_json_of(argument, value))


def _json_of(argument: str, value: object) -> bytes | _native.Dumped:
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
        raise _native.InputError(f"{argument}: cannot be written as JSON: {error}") from None


def response_as_json(response: object) -> bytes:
    if not isinstance(response, bytes | str | list):
        from tokwise._frameworks import response_of

        response = response_of(response) or response
    return as_json("response", response)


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


def _history_key(messages: list[Any] | tuple[Any, ...], api: str | None) -> str:
    if api is None:
        return next(filter(None, map(_key_shown_by, messages)), "messages")
    return {"gemini": "contents", "openai-responses": "input", "gemini-interactions": "input"}.get(api, "messages")


def _likeness_of(messages: object, system: object) -> Likeness | None:
    if not isinstance(messages, list | tuple) or all(type(each) is dict and "role" in each for each in messages):
        return None
    from tokwise._frameworks import likeness_of

    return likeness_of(list(messages), system)


class Body:
    """A request as JSON, which remembers the kind that it came as. `reading` tells the native module how to read it."""

    def __init__(self, request: Any, *, api: str | None, model: str | None, host: str | None = None) -> None:
        if api is not None:
            api = _arguments.one_of("api", _arguments.text("api", api).lower(), _arguments.APIS)
        self._given = request
        self._key = None
        beside = request if isinstance(request, dict) else {}
        self._likeness = _likeness_of(
            beside.get("messages", request), beside.get("system") or beside.get("instructions")
        )
        if self._likeness:
            # An agent's state may hold anything else beside its messages.
            request = {name: beside[name] for name in _BESIDE_MESSAGES if name in beside}
            request["messages"] = self._likeness.messages
            api = "openai-chat"
        elif isinstance(request, list | tuple):
            self._key = _history_key(request, api)
            request = {self._key: request}
        elif beside.get("config") is not None and "contents" in beside:
            # Google's `config` is handed back as the object that it came as.
            self._key = "contents"
        self.json = _json_of("request", request)
        model = _arguments.optional("model", model, _arguments.text)
        reading = {"api": api, "model": model, "host": host, "is_likeness": self._likeness is not None}
        self.reading = _arguments.options_json(reading)

    def like_given(self, edited: bytes, dropped: list[int] | None = None) -> tuple[Any, list[int]]:
        """The edited request. `dropped` are positions in its JSON, and come back as positions in what was given."""
        dropped = dropped or []
        if isinstance(self._given, bytes | bytearray | memoryview):
            return edited, dropped
        if isinstance(self._given, str):
            return self._given if edited == self.json else edited.decode(), dropped
        import json

        body = json.loads(edited)
        if self._likeness:
            messages, dropped = self._likeness.restore(body["messages"], dropped)
            return self._with_history("messages", messages), dropped
        if self._key is not None:
            return self._with_history(self._key, body[self._key]), dropped
        given = self._given.items() if isinstance(self._given, dict) else ()
        return body | {key: value for key, value in given if _is_left_out(value)}, dropped

    def _with_history(self, key: str, history: list[Any]) -> Any:
        return {**self._given, key: history} if isinstance(self._given, dict) else history
