"""A request is a dict, JSON text or bytes, or a list of messages with `model=`; the SDKs' objects may be in it.

`tokenizer` is a built-in one's name, the path of a tokenizer.json, or a function from a text to its tokens.
`host` is who serves the model, such as "bedrock" or "vertex/us-east5".
"""

from __future__ import annotations

from tokwise import _native
from tokwise._inputs import Body, as_json, checked_host, engine
from tokwise._results import Count, Gauge, Pruned, Usage

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from datetime import datetime

    from typing_extensions import Unpack

    from tokwise._types import Api, Image, PolicyName, Settings, Tokenizer


def count(text: object, *, model: str | None = None, tokenizer: Tokenizer | None = None) -> Count:
    """The tokens of a text (str or UTF-8 bytes), or of a whole request (a dict or a list of messages).

    >>> count("hello world")
    Count(2, tokenizer='o200k_base', is_estimate=False)
    """
    uncounted: list[str] = []
    if isinstance(text, bytes | bytearray):
        try:
            text = text.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            raise _native.InputError(f"byte {error.start}: not UTF-8 text") from None
    if isinstance(text, str):
        tokens, name, is_estimate = engine(tokenizer).count(text, model)
    else:
        whole = gauge(text, model=model, tokenizer=tokenizer)
        tokens, name, is_estimate, uncounted = whole.tokens, whole.tokenizer, whole.is_estimate, whole.uncounted
    result = Count(tokens)
    result.tokenizer, result.is_estimate, result.uncounted = name, is_estimate, uncounted
    return result


class Report:
    """What the provider reported for a request, to be kept on its answer. It anchors the next gauge.

    Make it when the request is sent, and complete it with `with_response`. It holds no text.
    """

    def __init__(self, request: object, *, model: str | None = None, api: Api | None = None) -> None:
        self._json = _native.Engine.report_on_sending(Body(request, api).json, api, model)

    @classmethod
    def from_json(cls, text: str) -> Report:
        """Reads what `to_json` of this or an earlier release wrote."""
        report = cls.__new__(cls)
        report._json = _native.Engine.complete_report(text.removeprefix("\ufeff"), None)
        return report

    def with_response(self, response: object) -> Report:
        """This report, with the usage of the response or of its stream."""
        return self.from_json(_native.Engine.complete_report(self._json, as_json(response)))

    def to_json(self) -> str:
        """Versioned JSON, to store."""
        return self._json

    def __repr__(self) -> str:
        return f"Report.from_json({self._json!r})"


class History:
    """A conversation that is measured once, so that a draft on each keystroke costs only its own counting.

    >>> History([{"role": "assistant", "content": "Hi!"}], model="gpt-4o").gauge("How are").label
    '9 + ~6 / 128,000 tokens (0%)'
    """

    def __init__(
        self,
        request: object,
        *,
        model: str | None = None,
        host: str | None = None,
        api: Api | None = None,
        tokenizer: Tokenizer | None = None,
        previous: Report | tuple[object, object] | None = None,
        window: int | None = None,
        image_limit: int | None = None,
    ) -> None:
        if isinstance(previous, tuple):
            previous = Report(previous[0], model=model, api=api).with_response(previous[1])
        report = previous.to_json() if previous else None
        body = Body(request, api).json
        self._measured = engine(tokenizer).measure(body, api, model, checked_host(host), report, window, image_limit)

    def gauge(self, draft: str = "", images: Sequence[Image] = ()) -> Gauge:
        """The history and the user's next message. An image is a file's bytes, or its width and height."""
        return Gauge(**self._measured.with_draft(draft, images))

    def __repr__(self) -> str:
        return f"<History of {self.gauge()}>"


def gauge(
    request: object,
    *,
    model: str | None = None,
    host: str | None = None,
    api: Api | None = None,
    tokenizer: Tokenizer | None = None,
    draft: str = "",
    draft_images: Sequence[Image] = (),
    previous: Report | tuple[object, object] | None = None,
    window: int | None = None,
    image_limit: int | None = None,
) -> Gauge:
    """What a request costs. `previous` is a report, or an earlier request and the response to it."""
    history = History(
        request,
        model=model,
        host=host,
        api=api,
        tokenizer=tokenizer,
        previous=previous,
        window=window,
        image_limit=image_limit,
    )
    return history.gauge(draft, draft_images)


def usage(response: object, *, model: str | None = None, host: str | None = None) -> Usage:
    """Reads and prices a response: an SDK's object, a dict, JSON, an event stream's text, or a list of its events."""
    return Usage(**engine(None).usage(as_json(response), model, checked_host(host)))


class Pruner:
    """Prunes one conversation, request by request. Pass it unpruned: what was cleared once is cleared again.

    `state` is versioned JSON without text. Store it, and give it to a new pruner to go on after a restart.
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
        self._name, self._policy, self._engine = policy, _native.Policy(policy, **settings), engine(tokenizer)
        self._model, self._host, self._api = model, checked_host(host), api
        self.state = state

    def prune(self, request: object, *, at: datetime | None = None) -> Pruned:
        """The request to send at this time, by default now. The argument is never changed."""
        pruned, self.state = self._run(request, self.state or "", at)
        return pruned

    def _run(self, request: object, state: str | None, at: datetime | None) -> tuple[Pruned, str | None]:
        body, second = Body(request, self._api), at.timestamp() if at else None
        pruned, report, state = self._engine.prune(
            body.json, self._api, self._model, self._host, self._policy, state, second
        )
        return Pruned(body=body.like_given(pruned), **report), state

    def __repr__(self) -> str:
        return f"Pruner({self._name!r}, model={self._model!r})"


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
    """Clears old tool results, for a caller who keeps the pruned history. The argument is never changed."""
    return Pruner(policy, model=model, host=host, api=api, tokenizer=tokenizer, **settings)._run(request, None, None)[0]
