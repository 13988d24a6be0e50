"""What the transport and the watcher share: the meter's settings, its outcomes and its notices."""

from __future__ import annotations

import os

from tokwise import _native
from tokwise._inputs import engine
from tokwise._results import Outcome

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

    from tokwise._types import CacheMode, Tokenizer


def setup(
    policy: _native.Policy,
    *,
    cache: CacheMode,
    risk_usd: float | None,
    ledger: str | os.PathLike[str] | bool,
    labels: Mapping[str, str] | None,
    tokenizer: Tokenizer | None,
) -> _native.Setup:
    usual = os.environ.get("TOKWISE_LEDGER", "") if ledger else None
    location = usual if isinstance(ledger, bool) else os.fspath(ledger)
    pairs = [f"{key}={value}" for key, value in (labels or {}).items()]
    return _native.Setup(engine(tokenizer), policy, cache=cache, risk_usd=risk_usd, ledger=location, labels=pairs)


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
