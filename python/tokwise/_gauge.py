"""What a request costs, how sure that is, and what could not be counted.

A request is a dict, JSON text or bytes, or a list of messages with `model=`. The SDKs' objects may be in it, and
LangChain's or pydantic-ai's messages. `host` is who serves the model, such as "bedrock" or "vertex/us-east5".
"""

from __future__ import annotations

from tokwise import _arguments, _native
from tokwise._inputs import Body, as_json, engine
from tokwise._results import Gauge, Unavailable
from tokwise._usage import Report

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from datetime import datetime

    from typing_extensions import Unpack

    from tokwise._types import Api, GaugeOptions, Image, Previous, Tokenizer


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
        previous: Previous | None = None,
        window: int | None = None,
        image_limit: int | None = None,
    ) -> None:
        body = Body(request, api=api, model=model, host=_arguments.known_host(host))
        self._measured = engine(tokenizer).measure(
            body.json,
            body.reading,
            _stored_report(previous, model, api),
            _arguments.optional("window", window, _arguments.whole_number),
            _arguments.optional("image_limit", image_limit, _arguments.whole_number),
        )

    def gauge(self, draft: str = "", images: Sequence[Image] = (), *, at: datetime | None = None) -> Gauge:
        """The history and the user's next message. An image is a file's bytes, or its width and height.

        `at` is when it is sent, by default now. That decides whether the cache is still warm.
        """
        if isinstance(images, bytes | str) or not hasattr(images, "__iter__"):
            raise _arguments.ArgumentError("images: expected a list")
        draft = _arguments.text("draft", draft)
        return Gauge(**self._measured.with_draft(draft, list(images), _arguments.seconds("at", at)))

    def try_gauge(
        self, draft: str = "", images: Sequence[Image] = (), *, at: datetime | None = None
    ) -> Gauge | Unavailable:
        """The same, but where nobody could count it returns why."""
        try:
            return self.gauge(draft, images, at=at)
        except _native.TokwiseError as error:
            return Unavailable._because(error)

    def __repr__(self) -> str:
        return f"<History of {self.gauge()}>"


def _stored_report(previous: Previous | None, model: str | None, api: Api | None) -> str | None:
    if not previous:
        return None
    if isinstance(previous, Report):
        return previous.to_json()
    if isinstance(previous, dict | str):
        return as_json("previous", previous).decode()
    if isinstance(previous, tuple) and len(previous) >= 2:
        return Report(previous[0], model=model, api=api).with_response(previous[1]).to_json()
    raise _arguments.ArgumentError("previous: expected a Report, its dict or JSON, or a request and its response")


def gauge(
    request: object,
    *,
    model: str | None = None,
    host: str | None = None,
    api: Api | None = None,
    tokenizer: Tokenizer | None = None,
    draft: str = "",
    draft_images: Sequence[Image] = (),
    previous: Previous | None = None,
    window: int | None = None,
    image_limit: int | None = None,
    at: datetime | None = None,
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
    return history.gauge(draft, draft_images, at=at)


def try_gauge(request: object, **options: Unpack[GaugeOptions]) -> Gauge | Unavailable:
    """As `gauge`, but where nobody could count it returns why, and raises nothing.

    >>> try_gauge("{").error
    'request: line 1, column 2: the JSON is cut off'
    """
    try:
        return gauge(request, **options)
    except _native.TokwiseError as error:
        return Unavailable._because(error)
