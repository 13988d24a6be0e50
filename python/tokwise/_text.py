"""Counts, cuts and splits texts.

`tokenizer` is a built-in one's name, the path of a tokenizer.json, or a function from a text to its tokens.
Without that and without a `model`, it is `o200k_base`.
"""

from __future__ import annotations

from tokwise import _arguments, _native
from tokwise._gauge import gauge
from tokwise._inputs import engine
from tokwise._results import Count

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Literal

    from tokwise._types import Tokenizer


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
            raise _native.InputError(f"text: byte {error.start}: not UTF-8 text") from None
    if isinstance(text, str):
        tokens, name, is_estimate = engine(tokenizer).count(text, _model(model))
    else:
        whole = gauge(text, model=model, tokenizer=tokenizer)
        tokens, name, is_estimate, uncounted = whole.tokens, whole.tokenizer, whole.is_estimate, whole.uncounted
    result = Count(tokens)
    result.tokenizer = name
    result.is_estimate = is_estimate
    result.uncounted = uncounted
    return result


def cut(
    text: str,
    max_tokens: int,
    *,
    keep: Literal["start", "end"] = "start",
    model: str | None = None,
    tokenizer: Tokenizer | None = None,
) -> str:
    """As much of the text's start, or of its end, as has at most `max_tokens`.

    >>> cut("One two three four", 2), cut("One two three four", 2, keep="end")
    ('One two', ' three four')
    """
    most = _arguments.whole_number("max_tokens", max_tokens)
    keeps_end = _arguments.one_of("keep", keep, ("start", "end")) == "end"
    return engine(tokenizer).cut(_arguments.text("text", text), most, keeps_end, _model(model))


def split(
    text: str, max_tokens: int, *, overlap: int = 0, model: str | None = None, tokenizer: Tokenizer | None = None
) -> list[str]:
    """The whole text, in pieces of at most `max_tokens`. Without overlap they join to the text.

    Each begins with up to `overlap` tokens of the one before, which is half a piece at most.

    >>> split("One two three four five", 3, overlap=1)
    ['One two three', ' three four five']
    """
    most = _arguments.whole_number("max_tokens", max_tokens, least=1)
    repeated = _arguments.whole_number("overlap", overlap)
    return engine(tokenizer).split(_arguments.text("text", text), most, repeated, _model(model))


def _model(name: str | None) -> str | None:
    return _arguments.optional("model", name, _arguments.text)
