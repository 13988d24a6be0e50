"""Checks arguments before they reach the native module, so that an error names them as the caller wrote them."""

from __future__ import annotations

from tokwise import _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from datetime import datetime
    from typing import Any, TypeVar

    T = TypeVar("T")

APIS = ("anthropic", "openai-chat", "openai-responses", "gemini", "gemini-interactions", "bedrock-converse", "ollama")


class ArgumentError(_native.InputError, TypeError, OverflowError):
    """An argument has the wrong type or value. It is also each of the errors that Python would raise for that."""

    __module__ = "tokwise"


def whole_number(name: str, value: Any, least: int = 0) -> int:
    if not hasattr(value, "__index__") or not least <= value.__index__() < 1 << 64:
        raise ArgumentError(f"{name}: expected a whole number of {least} or more")
    return int(value)


def amount(name: str, value: Any) -> float:
    if not hasattr(value, "__float__") or not 0 <= float(value) < float("inf"):
        raise ArgumentError(f"{name}: expected a number of 0 or more")
    return float(value)


def text(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise ArgumentError(f"{name}: expected a str, not {type(value).__name__}")
    return value


def texts(name: str, value: Any) -> list[str]:
    if isinstance(value, str) or not hasattr(value, "__iter__"):
        raise ArgumentError(f"{name}: expected a list of str")
    return [text(name, each) for each in value]


def one_of(name: str, value: object, words: tuple[str, ...]) -> str:
    if not isinstance(value, str) or value not in words:
        raise ArgumentError(f"{name}: expected one of {', '.join(map(repr, words))}")
    return value


def optional(name: str, value: object, check: Callable[[str, Any], T]) -> T | None:
    return None if value is None else check(name, value)


def seconds(name: str, moment: datetime | None) -> float | None:
    """Since 1970."""
    if moment is not None and not hasattr(moment, "timestamp"):
        raise ArgumentError(f"{name}: expected a datetime")
    return None if moment is None else moment.timestamp()


def known_host(name: str | None) -> str | None:
    if name is not None and not _native.is_host(text("host", name)):
        import warnings

        message = f"tokwise knows no host {name!r}, so any price is that of the model's maker"
        warnings.warn(message, stacklevel=3)
    return name


def _flag(_: str, value: object) -> bool:
    return bool(value)


_SETTINGS: dict[str, Callable[[str, Any], object]] = {
    "protect": whole_number,
    "keep_requests": whole_number,
    "minimum": whole_number,
    "min_turns": whole_number,
    "keep_tools": texts,
    "risk": amount,
    "window": whole_number,
    "cache_ttl": lambda name, value: one_of(name, value, ("1h", "5m")),
    "provider_clearing": _flag,
    "unbound": _flag,
    "uncached": _flag,
}


def policy_json(policy: str, settings: Mapping[str, object]) -> bytes:
    """A policy with its settings, as the native module takes it."""
    checked: dict[str, object] = {"policy": one_of("policy", policy, ("off", "threshold", "auto"))}
    for name, value in settings.items():
        if name not in _SETTINGS:
            raise ArgumentError(f"{name}: no such argument; a policy's settings are {', '.join(_SETTINGS)}")
        if value is not None:
            checked[name] = _SETTINGS[name](name, value)
    return options_json(checked)


def options_json(options: dict[str, Any]) -> bytes:
    if dumped := _native.dump_plain(options):
        return bytes(dumped)
    # The quick writer takes no subclass of str, such as a member of an enum.
    import json

    return json.dumps(options).encode()
