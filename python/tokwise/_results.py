"""Typed results. They are no dataclasses, whose import takes longer than all of this package's."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from decimal import Decimal
    from typing import Any, ClassVar, Literal


class Record:
    """A read-only object with named fields."""

    _shown: ClassVar[tuple[str, ...]] = ()
    _nested: ClassVar[dict[str, type[Record]]] = {}

    def __init__(self, **fields: Any) -> None:
        vars(self).update({name: self._typed(name, value) for name, value in fields.items()})

    def _typed(self, name: str, value: Any) -> Any:
        if value is None or name == "body":
            return value
        if isinstance(value, list):
            return [self._typed(name, item) for item in value]
        if name == "saved_by_remedy":
            return {remedy: self._typed("saved_usd", share) for remedy, share in value.items()}
        if name.endswith("_usd"):
            from decimal import Decimal

            return Decimal(value)
        return self._nested[name](**value) if name in self._nested else value

    def to_dict(self) -> dict[str, Any]:
        """Its fields as the command's JSON has them, with money as decimal strings. A `body` stays as it is."""
        return {name: value if name == "body" else _plain(value) for name, value in vars(self).items()}

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"{type(self).__name__} is read-only")

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={getattr(self, name)!r}" for name in self._shown or vars(self))
        return f"{type(self).__name__}({fields})"


def _plain(value: Any) -> Any:
    if isinstance(value, Record):
        return value.to_dict()
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return value if value is None or isinstance(value, str | int | float) else f"{value:f}"


class Count(int):
    """A number of tokens that knows what counted it."""

    tokenizer: str
    is_estimate: bool
    uncounted: list[str]

    @property
    def tokens(self) -> int:
        return int(self)

    def to_dict(self) -> dict[str, Any]:
        return {"tokens": int(self), **vars(self)}

    def __repr__(self) -> str:
        left_out = f", uncounted={self.uncounted}" if self.uncounted else ""
        return f"Count({int(self)}, tokenizer={self.tokenizer!r}, is_estimate={self.is_estimate}{left_out})"

    def __str__(self) -> str:
        return str(int(self))


class Share(Record):
    """One part of a history: `system`, `tool-definitions`, `messages`, `calls`, `results` and so on."""

    kind: str
    tool: str | None
    tokens: int


class Price(Record):
    """A forecast of what the input costs with the prompt cache.

    `expected_usd` reads `cache_read_tokens` from the cache, which can be counted on for `warm_seconds` after the
    previous request. Where no report tells what is there, those are None, and the price is `cold_usd`.
    """

    expected_usd: Decimal | None
    cold_usd: Decimal | None
    cache_read_tokens: int | None
    cache_write_tokens: int
    warm_seconds: int | None


class Gauge(Record):
    """What a request costs, how sure that is, and what could not be counted. `str` gives its label."""

    known: Literal[True]
    api: str
    model: str | None
    host: str | None
    tokenizer: str
    tokens: int
    history_tokens: int
    tool_tokens: int
    turn_tool_tokens: int
    draft_tokens: int
    is_estimate: bool
    history_is_reported: bool
    stale: str | None
    window: int | None
    reserved_output_tokens: int
    room: int | None
    images: int
    draft_images: int
    uncounted_images: int
    image_limit: int | None
    too_many_images: bool
    uncounted: list[str]
    shares: list[Share]
    input_cost_usd: Decimal | None
    price: Price
    label: str

    _shown = ("model", "tokens", "window", "is_estimate", "history_is_reported", "uncounted")
    _nested = {"shares": Share, "price": Price}

    def __str__(self) -> str:
        return self.label


class Unavailable(Record):
    """Stands in for a gauge where nobody could count."""

    known: Literal[False]
    tokens: None
    error: str
    label: str

    @classmethod
    def _because(cls, error: Exception) -> Unavailable:
        return cls(known=False, tokens=None, error=str(error), label="unavailable")

    def __str__(self) -> str:
        return self.label


class Cleared(Record):
    """One cleared result. `is_new` is False where the pruner had cleared it before."""

    id: str | None
    tokens: int
    is_new: bool


class Pruned(Record):
    """A pruned request. `body` is of the kind that was given: a dict, a list of messages, text or bytes."""

    body: Any
    cleared: list[Cleared]
    reclaimed_tokens: int
    tokens_before: int
    tokens_after: int
    is_estimate: bool
    uncounted: list[str]
    reason: str
    reason_code: str
    notes: list[str]
    required_header: str | None

    _nested = {"cleared": Cleared}

    def __repr__(self) -> str:
        sizes = f"tokens_before={self.tokens_before}, tokens_after={self.tokens_after}"
        return f"Pruned({len(self.cleared)} cleared, {sizes}, reason={self.reason!r})"


class Plan(Record):
    """Which of your own items to replace with `PLACEHOLDER`, oldest first."""

    indices: list[int]
    reclaimed_tokens: int
    reason: str
    reason_code: str
    notes: list[str]


class Fitted(Record):
    """A request within its budget. `body` is of the kind that was given.

    `lost_reasoning` counts the answers that stay and lose their reasoning, on a prefix-bound model. `rewritten_tokens`
    are those that a warm cache no longer has, and `rewrite_usd` is what they cost once.
    """

    body: Any
    cleared: list[Cleared]
    dropped_turns: int
    dropped_messages: list[int]
    tokens_before: int
    tokens_after: int
    is_estimate: bool
    uncounted: list[str]
    lost_reasoning: int
    rewritten_tokens: int
    rewrite_usd: Decimal | None
    notes: list[str]

    _nested = {"cleared": Cleared}

    def __repr__(self) -> str:
        sizes = f"tokens_before={self.tokens_before}, tokens_after={self.tokens_after}"
        return f"Fitted({len(self.cleared)} cleared, dropped_turns={self.dropped_turns}, {sizes})"


class Usage(Record):
    """What a provider reported. The cache figures are parts of the input, and reasoning of the output.

    `cost_basis` is `billed` where the host stated the cost, `list` for its list price, and `makers-list` where that of
    the model's maker stands in.
    """

    known: bool
    model: str | None
    host: str | None
    input_tokens: int | None
    cache_read_tokens: int | None
    cache_write_tokens: int | None
    cache_write_long_tokens: int | None
    prompt_tokens: int | None
    output_tokens: int | None
    reasoning_tokens: int | None
    cost_usd: Decimal | None
    cost_basis: str | None
    cost_unknown_because: str | None
    cost_leaves_out: list[str]

    _shown = ("model", "input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens", "cost_usd")


class CacheMiss(Record):
    """Input that should have come from the cache. `message` and `setting` say which one changed."""

    cause: str
    message: int | None
    setting: str | None
    tokens: int
    cost_usd: Decimal | None


class Outcome(Record):
    """One request or ping of a transport or a watcher. The savings are negative for a loss.

    `saved_by_remedy` shares `saved_usd` among `marks`, `lifetime`, `pings`, `pruning` and `provider-clearing`.

    `reason` says why something new was cleared, or why not. It is None for a request that could not be read.

    Where the provider reported no usage, `usage.known` is False. If the request was also edited, `is_worst_case` is
    True: `saved_tokens` is then None, and `saved_usd` is the loss that was booked, or None where none is expected.
    """

    conversation: str
    model: str
    tokenizer: str
    window: int | None
    host: str | None
    usage: Usage
    cost_usd: Decimal | None
    cost_basis: str | None
    cost_unknown_because: str | None
    input_cost_usd: Decimal | None
    cleared_results: int
    saved_tokens: int | None
    saved_usd: Decimal | None
    saved_by_remedy: dict[str, Decimal | None]
    is_worst_case: bool
    is_ping: bool
    miss: CacheMiss | None
    reason: str | None
    reason_code: str | None

    _shown = ("model", "cost_usd", "saved_tokens", "saved_usd", "miss")
    _nested = {"usage": Usage, "miss": CacheMiss}
