"""The proxy's work, for a caller who sends the requests and keeps the time."""

from __future__ import annotations

from tokwise import _arguments, _live, _native
from tokwise._inputs import as_json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping
    from datetime import datetime
    from os import PathLike

    from typing_extensions import Unpack

    from tokwise._results import Outcome
    from tokwise._types import Budget, CacheMode, PolicyName, Settings, Tokenizer


class Sent:
    """A request or a ping. Post `body`, with the values of `betas` added to `anthropic-beta`, and then settle it.

    `url` is the one that was given with the request, or with the one that a ping repeats, but for no stream.
    """

    def __init__(self, meter: _native.Meter, exchange: _native.Exchange | None, body: bytes) -> None:
        self._meter = meter
        self._exchange = exchange
        self.body: bytes = (exchange and exchange.body) or body
        self.betas: list[str] = [exchange.beta] if exchange and exchange.beta else []
        self.url: str | None = exchange.url if exchange else None
        if exchange:
            # One that is dropped unsettled may have been billed, so it is booked as of unknown cost.
            exchange.await_answer()

    def settle(self, response: object, status: int = 200) -> Outcome | None:
        """Books the response, which may be an event stream. None where the request was refused or could not be read."""
        if self._exchange is None:
            return None
        body = as_json("response", response)
        self._exchange.begin(min(_arguments.whole_number("status", status), 999), "")
        self._exchange.feed(body)
        return _live.book(self._meter, self._exchange)

    def abandon(self) -> None:
        """For one that never reached the provider."""
        if self._exchange:
            self._exchange.note_not_sent()
            _live.book(self._meter, self._exchange)

    @property
    def should_be_sent_again(self) -> bool:
        """It was refused, perhaps for something that tokwise added. `Watcher.send` then gives it without that."""
        return bool(self._exchange and self._exchange.should_be_sent_again)

    def __repr__(self) -> str:
        return f"<Sent of {len(self.body):,} bytes>"


class Watcher:
    """Measures and prunes requests, keeps their cache warm, and books them. It has no clock and no socket.

    It takes the options of `Transport`. Moments are aware datetimes. Close it to store what it has learned.
    """

    def __init__(
        self,
        policy: PolicyName = "off",
        *,
        cache: CacheMode = "off",
        risk_usd: float | None = None,
        budget: Budget | None = None,
        ledger: str | PathLike[str] | bool = True,
        labels: Mapping[str, str] | None = None,
        tokenizer: Tokenizer | None = None,
        **settings: Unpack[Settings],
    ) -> None:
        import weakref

        rule = _arguments.policy_json(policy, settings)
        setup = _live.setup(
            rule, cache=cache, risk_usd=risk_usd, budget=budget, ledger=ledger, labels=labels, tokenizer=tokenizer
        )
        self._meter = _native.Meter(setup)
        self._clock = _Clock()
        self._sent: weakref.WeakSet[Sent] = weakref.WeakSet()
        self._finish = weakref.finalize(self, _finish, self._meter, self._clock, self._sent)

    def send(
        self, body: object, *, at: datetime, url: str = "", model: str | None = None, has_api_key: bool = True
    ) -> Sent:
        """The request to send at this moment. One that cannot be read is given back as it is, with a warning.

        A remedy that fails is stopped for the host in `url`. `model` is for an API that names it in the URL.
        Pass `has_api_key=False` for a subscription's login, or if you will send no pings.
        It raises `BudgetError` where a budget is spent.
        """
        written = as_json("body", body)
        second = self._clock.read(at)
        _live.admit(self._meter, None, at=second)
        name = _arguments.optional("model", model, _arguments.text)
        exchange = self._meter.prepare_body(
            written, model=name, url=_arguments.text("url", url), has_api_key=bool(has_api_key), at=second
        )
        _live.log_notices(self._meter)
        sent = Sent(self._meter, exchange, written)
        self._sent.add(sent)
        return sent

    @property
    def next_ping_at(self) -> datetime | None:
        """When to call `pings`. It changes whenever a request or a ping is sent or settled."""
        from datetime import datetime, timedelta, timezone

        microseconds = self._meter.next_ping_at()
        epoch = datetime.fromtimestamp(0, timezone.utc)
        return None if microseconds is None else epoch + timedelta(microseconds=microseconds)

    def pings(self, *, at: datetime) -> list[Sent]:
        """The pings to send at once, each with the headers of its conversation's last request. There may be none."""
        pings = [Sent(self._meter, ping, b"") for ping in self._meter.pings(self._clock.read(at))]
        _live.log_notices(self._meter)
        self._sent.update(pings)
        return pings

    def close(self) -> None:
        """Ends the pings, and books what is queued or unsettled. The end of the process does so too."""
        self._finish()

    def __enter__(self) -> Watcher:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class _Clock:
    """The caller's time, as far as it has been told."""

    latest = 0.0

    def read(self, moment: datetime) -> float:
        if not hasattr(moment, "utcoffset") or moment.utcoffset() is None:
            raise _arguments.ArgumentError(
                "at: expected a datetime with a time zone, such as datetime.now(timezone.utc)"
            )
        self.latest = max(self.latest, moment.timestamp())
        return moment.timestamp()


def _finish(meter: _native.Meter, clock: _Clock, under_way: Iterable[Sent]) -> None:
    for sent in list(under_way):
        if sent._exchange:
            _live.book(meter, sent._exchange)
    _live.finish(meter, clock.latest)
