"""What tokwise knows of models, with your own file's additions."""

from __future__ import annotations

from tokwise import _arguments
from tokwise._inputs import engine
from tokwise._results import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from decimal import Decimal
    from typing import Any

_RATES = ("input", "output", "cache_read", "cache_write", "cache_write_long")


class Rates(Record):
    """Dollars for a million tokens."""

    input_usd: Decimal | None
    output_usd: Decimal | None
    cache_read_usd: Decimal | None
    cache_write_usd: Decimal | None
    cache_write_long_usd: Decimal | None


class Prices(Record):
    """A model's list prices from the day `since` on. A request above `long_context_above` pays `long_context`."""

    since: str | None
    rates: Rates
    long_context_above: int | None
    long_context: Rates | None

    _nested = {"rates": Rates, "long_context": Rates}


class Model(Record):
    """One model. Its `prices` are oldest first."""

    name: str
    aliases: list[str]
    vendor: str
    host: str | None
    window: int | None
    input_limit: int | None
    image_limit: int | None
    tokenizer: str
    tokenizer_is_assumed: bool
    prefix_bound: bool
    cache_minimum: int | None
    cache_lifetime: int | None
    prices: list[Prices]

    _shown = ("name", "host", "window", "tokenizer")
    _nested = {"prices": Prices}


class Catalogue(Record):
    """Models, and the day of their prices."""

    date: str
    sources: list[str]
    models: list[Model]

    _shown = ("date", "sources")
    _nested = {"models": Model}


def find_model(name: str, *, host: str | None = None) -> Model | None:
    """The model with this name or alias, as its vendor or the host serves it. None if it is not listed.

    >>> find_model("gpt-4o-2024-08-06")
    Model(name='gpt-4o', host=None, window=128000, tokenizer='o200k_base')
    """
    found = engine(None).find_model(_arguments.text("name", name), _arguments.known_host(host))
    return None if found is None else Model(**_model(found))


def catalogue(*, host: str | None = None) -> Catalogue:
    """The models of Anthropic, OpenAI and Google, or those of a host."""
    listing = engine(None).catalogue(_arguments.known_host(host))
    return Catalogue(**listing | {"models": [_model(model) for model in listing["models"]]})


def _model(listed: dict[str, Any]) -> dict[str, Any]:
    fields = {name: listed.get(name) for name in Model.__annotations__}
    return fields | {"prices": [_prices(prices) for prices in listed["prices"]]}


def _prices(listed: dict[str, Any]) -> dict[str, Any]:
    long_context = listed.get("long_context")
    return {
        "since": listed.get("from"),
        "rates": _rates(listed),
        "long_context_above": listed.get("long_context_above"),
        "long_context": None if long_context is None else _rates(long_context),
    }


def _rates(listed: dict[str, Any]) -> dict[str, Any]:
    return {f"{name}_usd": listed.get(name) for name in _RATES}
