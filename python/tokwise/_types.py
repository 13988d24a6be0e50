"""Types of arguments. Only type checkers import this, which keeps `import tokwise` quick."""

from collections.abc import Callable, Sequence
from datetime import datetime
from decimal import Decimal
from os import PathLike
from typing import Any, Literal, TypeAlias, TypedDict

from tokwise._usage import Report

Api: TypeAlias = Literal[
    "anthropic", "openai-chat", "openai-responses", "gemini", "gemini-interactions", "bedrock-converse", "ollama"
]
CacheMode: TypeAlias = Literal["off", "auto"]
PolicyName: TypeAlias = Literal["off", "threshold", "auto"]
Tokenizer: TypeAlias = str | PathLike[str] | Callable[[str], int]
Image: TypeAlias = bytes | tuple[int, int]
Previous: TypeAlias = Report | dict[str, Any] | str | tuple[object, object]
ItemKind: TypeAlias = Literal["preamble", "user", "answer", "call", "result", "kept-result", "other"]
Budget: TypeAlias = str | float | Decimal | Sequence[str | float | Decimal]


class GaugeOptions(TypedDict, total=False):
    """The keywords of `gauge`."""

    model: str | None
    host: str | None
    api: Api | None
    tokenizer: Tokenizer | None
    draft: str
    draft_images: Sequence[Image]
    previous: Previous | None
    window: int | None
    image_limit: int | None
    at: datetime | None


class Settings(TypedDict, total=False):
    """A policy's settings, as the flags of `tokwise prune` have them."""

    protect: int
    keep_requests: int
    minimum: int
    min_turns: int
    keep_tools: Sequence[str]
    risk: float
    window: int
    cache_ttl: Literal["1h", "5m"]
    provider_clearing: bool
    unbound: bool
    uncached: bool
