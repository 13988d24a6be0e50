"""The sums of a ledger, as `tokwise savings --json` has them."""

from __future__ import annotations

from tokwise import _arguments, _live, _native
from tokwise._results import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from datetime import datetime
    from decimal import Decimal
    from os import PathLike


class Measured(Record):
    """The requests that the proxy or a transport saw. `key` is that of a row, and None for the total."""

    key: str | None
    requests: int
    unreported_requests: int
    worst_case_requests: int
    cut_short_requests: int
    unpriced_requests: int
    input_tokens: int | None
    cache_read_tokens: int | None
    cache_write_tokens: int | None
    output_tokens: int | None
    cost_usd: Decimal | None
    billed_requests: int
    billed_usd: Decimal | None
    net_tokens: int
    net_usd: Decimal | None
    cache_misses: int | None
    cache_miss_usd: Decimal | None

    _shown = ("key", "requests", "unpriced_requests", "cost_usd", "net_usd")


class Modelled(Record):
    """Calls of MCP tools, against the files that they stood in for."""

    key: str | None
    calls: int
    full_file_calls: int
    before_tokens: int
    after_tokens: int
    net_tokens: int
    credited_tokens: int
    debt_tokens: int

    _shown = ("key", "calls", "net_tokens")


class Remedy(Record):
    """What one remedy earned and cost."""

    key: str | None
    requests: int
    unpriced_requests: int
    earned_usd: Decimal | None
    cost_usd: Decimal | None
    net_usd: Decimal | None


class Sums(Record):
    """Measured and modelled savings are never added up. Each `net_` figure is negative for a loss."""

    measured: Measured
    modelled: Modelled
    measured_rows: list[Measured]
    modelled_rows: list[Modelled]
    remedy_rows: list[Remedy]

    _shown = ("measured", "modelled")
    _nested = {
        "measured": Measured,
        "modelled": Modelled,
        "measured_rows": Measured,
        "modelled_rows": Modelled,
        "remedy_rows": Remedy,
    }


def sums(
    ledger: str | PathLike[str] | None = None,
    *,
    by: str | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    timezone: str | None = None,
) -> Sums:
    """Sums a ledger, by default the command's. `by` gives rows, such as "model", "day", "remedy" or "label:team".

    A transport books in the background, so close it first to see its last requests.
    """
    fields = _native.ledger_sums(
        _live.ledger_location(True if ledger is None else ledger),
        _arguments.optional("by", by, _arguments.text),
        _arguments.seconds("since", since),
        _arguments.seconds("until", until),
        _arguments.optional("timezone", timezone, _arguments.text),
    )
    fields["measured"]["key"] = None
    fields["modelled"]["key"] = None
    return Sums(**{"remedy_rows": [], **fields})
