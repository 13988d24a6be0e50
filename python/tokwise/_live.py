"""What the transport and the watcher share: the meter's settings, its outcomes and its notices."""

from __future__ import annotations

import os

from tokwise import _arguments, _native
from tokwise._inputs import engine
from tokwise._results import Outcome

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

    from tokwise._types import Budget, CacheMode, Tokenizer


def setup(
    policy: bytes,
    *,
    cache: CacheMode,
    risk_usd: float | None,
    budget: Budget | None,
    ledger: str | os.PathLike[str] | bool,
    labels: Mapping[str, str] | None,
    tokenizer: Tokenizer | None,
) -> _native.Setup:
    if labels is not None and not hasattr(labels, "items"):
        raise _arguments.ArgumentError("labels: expected a dict")
    budgets = budget if isinstance(budget, list | tuple) else [budget]
    return _native.Setup(
        engine(tokenizer),
        policy,
        keeps_cache=_arguments.one_of("cache", cache, ("off", "auto")) == "auto",
        risk_usd=_arguments.optional("risk_usd", risk_usd, _arguments.amount),
        ledger=None if ledger is False else ledger_location(ledger),
        labels=[f"{key}={value}" for key, value in (labels or {}).items()],
        budgets=[str(each) for each in budgets if each is not None],
    )


def ledger_location(ledger: str | os.PathLike[str] | bool) -> str:
    """It is empty for the usual one."""
    if ledger is True:
        return os.environ.get("TOKWISE_LEDGER", "")
    if not isinstance(ledger, str | os.PathLike):
        raise _arguments.ArgumentError("ledger: expected a path or a URL")
    return os.fspath(ledger)


def admit(meter: _native.Meter, path: str | None, labels: str = "", at: float | None = None) -> None:
    """Raises `BudgetError` where a call to this path, or with None any call of a model, is past a budget."""
    try:
        meter.admit(path, labels, at)
    finally:
        log_notices(meter)


def book(meter: _native.Meter, exchange: _native.Exchange) -> Outcome | None:
    """None for a request that was refused or never sent, and for one that is settled already."""
    fields = meter.settle(exchange)
    log_notices(meter)
    return None if fields is None else Outcome(**fields)


def log_notices(meter: _native.Meter) -> None:
    for notice in meter.take_notices():
        import logging

        logging.getLogger("tokwise").warning("tokwise: %s", notice)


def finish(meter: _native.Meter, at: float | None = None) -> None:
    meter.finish(at)
    log_notices(meter)
