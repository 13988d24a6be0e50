"""What each other host asks for the models that it serves."""

import re
from collections import defaultdict
from collections.abc import Iterator
from fnmatch import fnmatch
from typing import Any, NamedTuple

from genai_prices.data import providers
from prices import Json, terms

# LiteLLM puts one of these before the name of a model whose price is that of one region.
REGION = re.compile(r"(?P<region>us|eu|apac|us-gov|[a-z]{2}(-gov)?-[a-z]+-\d)/(?P<name>.+)")
# These are prices by the hour, or the same prices under another route.
NOT_A_MODEL = re.compile(r"(.*-commitment|global(-standard)?|invoke|mantle|claude_platform|preset)/|.*\*")
# Only an id with its vendor tells which price holds. genai-prices lacks the higher premium of the government's cloud.
PRICED_ON_BEDROCK = re.compile(r"(?!regional\.|us-gov\.)[a-z-]+\.\D")
DATE = re.compile(r"-\d{4}-\d\d-\d\d$")
FREE = {"prices": [{"input": "0", "output": "0", "cache_read": "0", "cache_write": "0"}]}
# genai-prices dates the changes of the Gemini API, and says so where one does not hold on Vertex.
NOT_ON_VERTEX = "Vertex AI pricing is separate"


class Offer(NamedTuple):
    place: str
    """The host, and perhaps a region behind a slash."""
    names: list[str]
    terms: Json


def names_in(clause: Any) -> Iterator[str]:
    """The names that a rule of genai-prices matches in full, as far as it spells them out."""
    for inner in getattr(clause, "or_", []):
        yield from names_in(inner)
    for field in ("equals", "starts_with", "contains"):
        if name := getattr(clause, field, None):
            yield name.lower().rstrip("-")


def is_free(listed: Any) -> bool:
    """genai-prices lists no rate for a model that costs nothing."""
    is_said_to_be = listed.id.endswith(":free") or "Included in the subscription" in (listed.price_comments or "")
    return is_said_to_be and not isinstance(listed.prices, list) and not listed.prices.input_mtok


def both(entry: Json | None, listed: Any) -> Json:
    if listed and NOT_ON_VERTEX in (listed.price_comments or ""):
        listed = None
    return (FREE if listed and is_free(listed) else {}) | terms(entry, listed)


def from_litellm(host: str, sources: Json, price_list: Json) -> Iterator[Offer]:
    dating = next((provider for provider in providers if provider.id == sources.get("genai_prices")), None)
    for pattern in sources.get("litellm", []):
        for key, entry in sorted(price_list.items()):
            provider = entry.get("litellm_provider", "")
            if not fnmatch(provider, pattern) or entry.get("mode") not in ("chat", "responses"):
                continue
            first, _, rest = key.lower().partition("/")
            name = rest if rest and provider.startswith(first) else key.lower()
            if regional := REGION.fullmatch(name):
                if not NOT_A_MODEL.match(regional["name"]):
                    yield Offer(f"{host}/{regional['region']}", [regional["name"]], terms(entry, None))
            elif not NOT_A_MODEL.match(name):
                yield Offer(host, [name], both(entry, dating and dating.find_model(name)))


def from_genai_prices(host: str, sources: Json) -> Iterator[Offer]:
    for provider in providers:
        if fnmatch(provider.id, sources.get("genai_prices", "")) and not sources.get("takes_only_history"):
            region = provider.id.partition("_")[2]
            for listed in provider.models:
                names = [listed.id.lower(), *names_in(listed.match)]
                names = [name for name in names if host != "bedrock" or PRICED_ON_BEDROCK.match(name)]
                yield Offer(f"{host}/{region}" if region else host, list(dict.fromkeys(names)), both(None, listed))


def with_snapshots(stated: list[Offer]) -> Iterator[Offer]:
    """A region's price for a model also holds for each snapshot that costs the same as that model elsewhere."""
    prices = {(offer.place, name): offer.terms.get("prices") for offer in stated for name in offer.names}
    snapshots = defaultdict(list)
    for (place, name), price in prices.items():
        model = DATE.sub("", name)
        if model != name and prices.get((place, model)) == price:
            snapshots[place, model].append(name)
    for offer in stated:
        host, _, region = offer.place.partition("/")
        dated = snapshots[host, offer.names[0]] if region else []
        yield offer._replace(names=offer.names + [name for name in dated if (offer.place, name) not in prices])


def offers(price_list: Json, table: Json) -> list[Offer]:
    """Each name is listed once for a place, by the first source that has a price for it."""
    stated = [
        offer
        for host, sources in table["hosts"].items()
        for offer in [*from_litellm(host, sources, price_list), *from_genai_prices(host, sources)]
        if offer.terms
    ]
    for copy, source in table["copies"].items():
        stated += [
            offer._replace(names=[offer.names[0].replace(source, copy)])
            for offer in stated
            if offer.names and offer.names[0].endswith(source)
        ]
    taken: dict[tuple[str, str], Json] = {}
    kept = []
    for offer in sorted(stated, key=lambda offer: ("/" in offer.place, "prices" not in offer.terms)):
        names = [name for name in offer.names if (offer.place, name) not in taken]
        host = offer.place.partition("/")[0]
        if names and (
            host == offer.place or taken.get((host, names[0]), {}).get("prices") != offer.terms.get("prices")
        ):
            taken |= {(offer.place, name): offer.terms for name in names}
            kept.append(offer._replace(names=names))
    return sorted(with_snapshots(kept), key=lambda offer: (offer.place, offer.names))
