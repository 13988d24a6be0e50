"""One model's prices, as the catalogue holds them, from an entry of LiteLLM and a model of genai-prices."""

from datetime import date
from decimal import Decimal
from typing import Any

Json = dict[str, Any]

LITELLM_RATES = {
    "input": ["input_cost_per_token"],
    "output": ["output_cost_per_token"],
    "cache_read": ["cache_read_input_token_cost"],
    "cache_write": ["cache_creation_input_token_cost"],
    "cache_write_long": [f"cache_creation_input_token_cost_above_{life}" for life in ("1hr", "12hr")],
}
GENAI_RATES = {
    "input": ["input_mtok"],
    "output": ["output_mtok"],
    "cache_read": ["cache_read_mtok"],
    "cache_write": ["cache_write_mtok"],
    "cache_write_long": ["cache_write_1h_mtok", "cache_write_12h_mtok"],
}
LITELLM_SERVICES = {"batch": "_batches", "priority": "_priority", "flex": "_flex", "ultrafast": "_ultrafast"}
LITELLM_REGIONAL = ["regional_endpoint_uplift_multiplier", "regional_processing_uplift_multiplier_eu"]
ANSWER_RESERVE = 128_000
# A factor has four decimals, so it may miss the price that it was taken from by this share.
TOLERANCE = Decimal("0.0001")


def spelled(amount: Decimal) -> str:
    return format(amount.normalize(), "f")


def litellm_rates(entry: Json, suffix: str = "") -> Json:
    found = {rate: entry[key + suffix] for rate, keys in LITELLM_RATES.items() for key in keys if key + suffix in entry}
    # LiteLLM has 0 where it knows no price.
    return {rate: spelled(round(Decimal(price) * 1_000_000, 8)) for rate, price in found.items() if price}


def litellm_tiers(entry: Json, suffix: str = "") -> Json:
    """The usual rates, and those of a long context."""
    prices = litellm_rates(entry, suffix)
    for thousands in (32, 100, 128, 200, 256, 272, 512):
        if "input" in (tier := litellm_rates(entry, f"_above_{thousands}k_tokens{suffix}")):
            prices |= {"long_context_above": thousands * 1000, "long_context": tier}
    return prices


def litellm_period(entry: Json) -> Json | None:
    steps = entry.get("tiered_pricing", [])
    prices = litellm_tiers(steps[0] if steps else entry)
    if len(steps) > 1:
        # The catalogue has two steps. Above a third, a price is unknown.
        prices |= {"long_context_above": int(steps[1]["range"][0]), "long_context": litellm_rates(steps[1])}
        prices["long_context"] = prices["long_context"] if len(steps) == 2 else {}
    services = {service: litellm_tiers(entry, suffix) for service, suffix in LITELLM_SERVICES.items()}
    prices["services"] = {service: rates for service, rates in services.items() if "input" in rates}
    return prices if "input" in prices and "output" in prices else None


def litellm_limits(entry: Json) -> Json:
    limit, minimum = entry.get("max_input_tokens"), entry.get("prompt_cache_min_tokens")
    limits = {"window": limit and int(limit), "cache_minimum": minimum and int(minimum)}
    # For OpenAI's models, LiteLLM states either the whole window or the input's share of it.
    if limit in (272_000, 922_000):
        return limits | {"window": int(limit) + ANSWER_RESERVE, "input_limit": int(limit)}
    if limit == 400_000 and entry.get("max_output_tokens") in (ANSWER_RESERVE, 272_000):
        return limits | {"input_limit": int(limit) - ANSWER_RESERVE}
    return limits


def litellm_factors(entry: Json) -> Json:
    factors = dict(entry.get("provider_specific_entry", {}))
    if premium := next((entry[key] for key in LITELLM_REGIONAL if key in entry), None):
        factors["regional"] = premium
    if (cheap := entry.get("off_peak_pricing")) and "input_cost_per_token" in entry:
        factors["off-peak"] = round(cheap["input_cost_per_token"] / entry["input_cost_per_token"], 4)
    return {name: spelled(Decimal(factor)) for name, factor in factors.items()}


def off_peak_minutes(entry: Json) -> list[tuple[int, int]]:
    """The cheap times, as ranges of minutes from the start of Monday in UTC."""
    cheap = entry.get("off_peak_pricing")
    ranges = []
    for window in cheap.get("windows", [cheap]) if cheap else []:
        spans = window["hours_utc"]
        for span in [spans] if isinstance(spans, str) else spans:
            start, end = (int(time[:2]) * 60 + int(time[3:]) for time in span.split("-"))
            parts = [(start, end)] if start < end else [(start, 1440), (0, end)]
            days = [1440 * (int(day) - 1) for day in window.get("weekdays", range(1, 8))]
            ranges += [(day + first, day + last) for day in days for first, last in parts if first < last]
    return sorted(ranges)


def genai_tiers(price: Any) -> Json:
    prices: Json = {}
    for rate, keys in GENAI_RATES.items():
        amount = next((found for key in keys if (found := getattr(price, key, None))), None)
        if tiers := getattr(amount, "tiers", None):
            prices["long_context_above"] = round(tiers[0].start, -3)
            prices.setdefault("long_context", {})[rate] = spelled(tiers[0].price)
        if amount:
            prices[rate] = spelled(getattr(amount, "base", amount))
    return prices


def genai_periods(listed: Any) -> list[Json]:
    """A period starts wherever the usual prices or those of a service change. Prices by the hour give none."""
    dated = listed.prices if isinstance(listed.prices, list) else [listed]
    variants = [variant for variant in listed.price_variants or [] if len(variant.when) == 1]
    constraints = [getattr(each, "constraint", None) for each in [*dated, *variants]]
    if any(constraint and not hasattr(constraint, "start_date") for constraint in constraints):
        return []

    def start(each: Any) -> date:
        constraint = getattr(each, "constraint", None)
        return date(*constraint.start_date.timetuple()[:3]) if constraint else date.min

    periods: list[Json] = []
    for day in sorted({start(each) for each in [*dated, *variants]}):
        usual = genai_tiers([each for each in dated if start(each) <= day][-1].prices)
        services = {
            str(next(iter(variant.when.values()))): genai_tiers(variant.prices)
            for variant in sorted(variants, key=start)
            if start(variant) <= day
        }
        services = {name: rates for name, rates in services.items() if "input" in rates}
        periods.append(({"from": str(day)} if day > date.min else {}) | usual | {"services": services})
    return periods if all("input" in period and "output" in period for period in periods) else []


def with_history(today: Json, history: list[Json]) -> list[Json]:
    """LiteLLM's fuller figures complete each period that they agree with. Where there is none, they stand alone."""

    def agrees(period: Json) -> bool:
        rates = ("input", "output", "cache_read")
        return all(period[rate] == today[rate] for rate in rates if rate in period and rate in today)

    def completed(period: Json) -> Json:
        return period | today | {"services": period["services"] | today["services"]}

    return [completed(each) if agrees(each) else each for each in history] if any(map(agrees, history)) else [today]


def factored(periods: list[Json], factors: Json) -> Json:
    """Each service becomes a factor. Only where that is not its price does a period keep the service's own rates."""
    current = [period for period in periods if period.get("from", "") <= str(date.today())][-1:]
    factors = dict(factors)
    for period in [*periods, *current]:
        for service, rates in period["services"].items():
            factors[service] = spelled(round(Decimal(rates["input"]) / Decimal(period["input"]), 4))

    def whole(usual: Json, own: Json, factor: Decimal) -> Json:
        """Stated rates stand, and the others follow the input's factor."""
        return {rate: own.get(rate, spelled(Decimal(usual[rate]) * factor)) for rate in GENAI_RATES if rate in usual}

    def own_prices(period: Json, rates: Json) -> Json:
        factor = Decimal(rates["input"]) / Decimal(period["input"])
        prices = whole(period, rates, round(factor, 8))
        if "long_context" in period:
            long = whole(period["long_context"], rates.get("long_context", {}), round(factor, 8))
            prices |= {"long_context_above": period["long_context_above"], "long_context": long}
        return prices

    def follows(usual: Json, own: Json, factor: Decimal) -> bool:
        errors = (Decimal(usual[rate]) * factor / Decimal(own[rate]) - 1 for rate in GENAI_RATES if rate in usual)
        is_long_alike = "long_context" not in usual or follows(usual["long_context"], own["long_context"], factor)
        return is_long_alike and all(abs(error) <= TOLERANCE for error in errors)

    prices: list[Json] = []
    for period in periods:
        services = {service: own_prices(period, rates) for service, rates in period["services"].items()}
        odd = {service: own for service, own in services.items() if not follows(period, own, Decimal(factors[service]))}
        kept = {key: value for key, value in (period | {"services": odd}).items() if key != "services" or odd}
        if not prices or prices[-1] | {"from": None} != kept | {"from": None}:
            prices.append(kept)
    return {"prices": prices, "price_factors": factors}


def terms(entry: Json | None, listed: Any) -> Json:
    """A model's prices and limits from either list, or from both."""
    entry = entry or {}
    history = genai_periods(listed) if listed else []
    today = litellm_period(entry)
    periods = with_history(today, history) if today else history
    for change in entry.get("scheduled_pricing", []) if len(periods) == 1 else []:
        periods.append({"from": change["effective_at"][:10], **litellm_rates(change), "services": {}})
    found = litellm_limits(entry) | factored(periods, litellm_factors(entry)) | {"off_peak": off_peak_minutes(entry)}
    found["window"] = found["window"] or (listed and listed.context_window)
    return {key: value for key, value in found.items() if value}
