"""Prunes a request, or fits it to a budget. The argument is never changed, and the result is of its kind."""

from __future__ import annotations

from tokwise import _arguments
from tokwise._inputs import Body, engine
from tokwise._results import Fitted, Plan, Pruned

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence
    from datetime import datetime
    from typing import Any

    from typing_extensions import Unpack

    from tokwise._types import Api, ItemKind, PolicyName, Settings, Tokenizer


class Pruner:
    """Prunes one conversation, request by request. Pass it unpruned: what was cleared once is cleared again.

    `state` is versioned JSON without text. Store it, and give it to a new pruner to go on after a restart.
    A pruner can also be pickled, if its `tokenizer` can.
    """

    def __init__(
        self,
        policy: PolicyName = "auto",
        *,
        model: str | None = None,
        host: str | None = None,
        api: Api | None = None,
        tokenizer: Tokenizer | None = None,
        state: str | None = None,
        **settings: Unpack[Settings],
    ) -> None:
        self._name = policy
        self._policy = _arguments.policy_json(policy, settings)
        self._model = model
        self._host = _arguments.known_host(host)
        self._api = api
        self._tokenizer = tokenizer
        self._engine = engine(tokenizer)
        self.state = _arguments.optional("state", state, _arguments.text)

    def prune(self, request: object, *, at: datetime | None = None) -> Pruned:
        """The request to send at this time, by default now."""
        pruned, self.state = self._prune(request, self.state or "", at)
        return pruned

    def plan(self, items: Iterable[tuple[ItemKind, str | int]], *, at: datetime | None = None) -> Plan:
        """The same for message types of your own; see `tokwise.plan`. It needs the pruner's `model`."""
        plan, self.state = self._plan(items, self.state or "", at)
        return plan

    def _prune(self, request: object, state: str | None, at: datetime | None) -> tuple[Pruned, str | None]:
        body = Body(request, api=self._api, model=self._model, host=self._host)
        second = _arguments.seconds("at", at)
        pruned, report, state = self._engine.prune(body.json, body.reading, self._policy, state, second)
        return Pruned(body=body.like_given(pruned)[0], **report), state

    def _plan(self, items: Iterable[Any], state: str | None, at: datetime | None) -> tuple[Plan, str | None]:
        if not hasattr(items, "__iter__"):
            raise _arguments.ArgumentError("items: expected a list")
        checked = [_item(position, item) for position, item in enumerate(items)]
        model = _arguments.text("model", self._model)
        fields, state = self._engine.plan(checked, model, self._policy, state, _arguments.seconds("at", at))
        return Plan(**fields), state

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_engine"}

    def __setstate__(self, fields: dict[str, Any]) -> None:
        vars(self).update(fields, _engine=engine(fields["_tokenizer"]))

    def __repr__(self) -> str:
        return f"Pruner({self._name!r}, model={self._model!r})"


def _item(position: int, item: Any) -> tuple[str, str | int]:
    name = f"items[{position}]"
    if not isinstance(item, tuple | list) or len(item) != 2:
        raise _arguments.ArgumentError(f"{name}: expected a kind, and a text or its tokens")
    kind, size = item
    if isinstance(size, str):
        # Half a surrogate pair is no UTF-8.
        return _arguments.text(name, kind), size.encode(errors="replace").decode()
    return _arguments.text(name, kind), _arguments.whole_number(name, size)


def prune(
    request: object,
    *,
    policy: PolicyName = "threshold",
    model: str | None = None,
    host: str | None = None,
    api: Api | None = None,
    tokenizer: Tokenizer | None = None,
    **settings: Unpack[Settings],
) -> Pruned:
    """Clears old tool results, for a caller who keeps the pruned history."""
    pruner = Pruner(policy, model=model, host=host, api=api, tokenizer=tokenizer, **settings)
    return pruner._prune(request, None, None)[0]


def plan(
    items: Iterable[tuple[ItemKind, str | int]],
    *,
    model: str,
    policy: PolicyName = "threshold",
    tokenizer: Tokenizer | None = None,
    **settings: Unpack[Settings],
) -> Plan:
    """For message types of your own. Replace each result at the plan's `indices` with `PLACEHOLDER`.

    An item is a kind, and its text or its tokens. They come in the order that the model reads them.

    >>> items = [("user", "Look."), ("call", 15), ("result", 45_000), ("answer", 300), ("user", 20)]
    >>> plan(items, model="gpt-4o").indices
    [2]
    """
    return Pruner(policy, model=model, tokenizer=tokenizer, **settings)._plan(items, None, None)[0]


def fit(
    request: object,
    max_tokens: int,
    *,
    model: str | None = None,
    host: str | None = None,
    api: Api | None = None,
    tokenizer: Tokenizer | None = None,
    keep_tools: Sequence[str] = (),
) -> Fitted:
    """Brings a request within `max_tokens`: old tool results go first, and then the oldest whole turns.

    It raises `DoesNotFitError` where the system prompt, the tools and the last turn have more.
    """
    body = Body(request, api=api, model=model, host=_arguments.known_host(host))
    most = _arguments.whole_number("max_tokens", max_tokens)
    edited, report = engine(tokenizer).fit(body.json, body.reading, most, _arguments.texts("keep_tools", keep_tools))
    fitted, report["dropped_messages"] = body.like_given(edited, report["dropped_messages"])
    return Fitted(body=fitted, **report)
