"""Types of arguments. Only type checkers import this, which keeps `import tokwise` quick."""

from collections.abc import Callable, Sequence
from os import PathLike
from typing import Literal, TypeAlias, TypedDict

Api: TypeAlias = Literal[
    "anthropic", "openai-chat", "openai-responses", "gemini", "gemini-interactions", "bedrock-converse", "ollama"
]
CacheMode: TypeAlias = Literal["off", "auto"]
PolicyName: TypeAlias = Literal["off", "threshold", "auto"]
Tokenizer: TypeAlias = str | PathLike[str] | Callable[[str], int]
Image: TypeAlias = bytes | tuple[int, int]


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
