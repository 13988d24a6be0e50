"""Regenerates crates/tokwise/data from LiteLLM's price list, genai-prices and the TOML files beside this one.

    pip install genai-prices && pip download --no-deps litellm
    python scripts/catalogue litellm-*.whl

LiteLLM gives today's figures. genai-prices checks them, and adds retired models and the dates of price changes.
"""

import json
import re
import sys
import tomllib
import zipfile
from datetime import date
from decimal import Decimal
from importlib.metadata import version
from pathlib import Path
from typing import Any

from genai_prices.data import providers

Json = dict[str, Any]

HERE = Path(__file__).resolve().parent
VENDORS = {"anthropic": "anthropic", "openai": "openai", "gemini": "google"}
TEXT_MODEL = re.compile(r"(claude|gpt-(\d|audio)|o\d|computer-use|gemini-(\d|(flash|pro).*latest))(?!.*tts)")
DATED = re.compile(r"-(\d{8}|\d{4}-\d\d-\d\d|0613|0125)$")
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
SERVICES = {"batch": "batches", "priority": "priority", "flex": "flex", "ultrafast": "ultrafast"}
ANSWER_RESERVE = 128_000


def spelled(amount: Decimal) -> str:
    return format(amount.normalize(), "f")


def litellm_prices(entry: Json) -> list[Json]:
    def rates(suffix: str) -> Json:
        found = {
            rate: entry.get(key + suffix)
            for rate, keys in LITELLM_RATES.items()
            for key in keys
            if key + suffix in entry
        }
        return {rate: spelled(Decimal(price) * 1_000_000) for rate, price in found.items() if price}

    prices = rates("")
    for thousands in (100, 128, 200, 272):
        if "input" in (tier := rates(f"_above_{thousands}k_tokens")):
            prices |= {"long_context_above": thousands * 1000, "long_context": tier}
    return [prices] if "input" in prices and "output" in prices else []


def litellm_model(entry: Json) -> Json:
    vendor, limit = VENDORS[entry["litellm_provider"]], entry.get("max_input_tokens")
    model: Json = {"vendor": vendor, "prices": litellm_prices(entry), "window": limit and int(limit)}
    # For these, LiteLLM states either the whole window or the input's share of it.
    if vendor == "openai" and limit in (272_000, 922_000):
        model |= {"window": limit + ANSWER_RESERVE, "input_limit": limit}
    elif vendor == "openai" and limit == 400_000:
        model |= {"input_limit": limit - ANSWER_RESERVE}
    factors = {name: spelled(Decimal(factor)) for name, factor in entry.get("provider_specific_entry", {}).items()}
    for service, suffix in SERVICES.items():
        if price := entry.get(f"input_cost_per_token_{suffix}"):
            factors[service] = spelled(round(price / entry["input_cost_per_token"], 4))
    minimum = entry.get("prompt_cache_min_tokens")
    return model | {"price_factors": factors, "cache_minimum": minimum and int(minimum)}


def genai_prices(listed: Any) -> list[Json]:
    def period(price: Any, constraint: Any) -> Json:
        prices: Json = {"from": str(constraint.start_date)} if constraint else {}
        for rate, keys in GENAI_RATES.items():
            amount = next((found for key in keys if (found := getattr(price, key, None))), None)
            if tiers := getattr(amount, "tiers", None):
                prices["long_context_above"] = round(tiers[0].start, -3)
                prices.setdefault("long_context", {})[rate] = spelled(tiers[0].price)
            if amount:
                prices[rate] = spelled(getattr(amount, "base", amount))
        return prices

    if isinstance(listed.prices, list):
        return [period(each.prices, each.constraint) for each in listed.prices]
    return [period(listed.prices, None)]


def with_history(name: str, today: Json, history: list[Json]) -> list[Json]:
    """LiteLLM's fuller figures replace the period of genai-prices that they agree with."""
    same = [
        all(period.get(rate) == today.get(rate) for rate in ("input", "output", "cache_read")) for period in history
    ]
    if not any(same):
        print(f"{name}: the lists disagree; LiteLLM's price is kept", file=sys.stderr)
        return [today]
    newest = len(same) - 1 - same[::-1].index(True)
    start = {key: value for key, value in history[newest].items() if key == "from"}
    return [*history[:newest], start | today, *history[newest + 1 :]]


def inherited(table: dict[str, Json]) -> Json:
    def whole(name: str) -> Json:
        own = dict(table[name])
        return (whole(own.pop("like")) if "like" in own else {}) | own

    return {name: whole(name) for name in sorted(table)}


def models(price_list: Json, table: Json) -> list[Json]:
    listed = {
        model.id: (provider.id, model)
        for provider in sorted(providers, key=lambda provider: provider.id == "anthropic")
        for model in provider.models
        if provider.id in VENDORS.values()
    }
    found: dict[str, Json] = {}
    for key, entry in sorted(price_list.items()):
        name = key.removeprefix("gemini/")
        if (
            entry.get("litellm_provider") in VENDORS
            and entry.get("mode") in ("chat", "responses")
            and TEXT_MODEL.match(name)
        ):
            model, undated = litellm_model(entry), found.get(DATED.sub("", name))
            if DATED.search(name) and undated and undated["prices"] == model["prices"]:
                undated.setdefault("aliases", []).append(name)
            else:
                found[name] = model
    for name, model in found.items():
        if name in listed and model["prices"]:
            model["prices"] = with_history(name, model["prices"][0], genai_prices(listed[name][1]))
    for name, (source, *aliases) in table["from_genai_prices"].items():
        vendor, retired = listed[source]
        aliases += [source] if source == f"{name}-latest" else []
        found[name] = {
            "vendor": vendor,
            "aliases": aliases,
            "prices": genai_prices(retired),
            "window": retired.context_window,
        }
        found[name]["price_factors"] = {"batch": "0.5"}
    found |= {name: dict(found[source]) for name, source in table["copies"].items() if name not in found}
    found |= {
        name: {"vendor": vendor} for vendor, names in table["unpriced"].items() for name in names if name not in found
    }

    for name, model in found.items():
        for pattern, fields in table["rules"].items():
            model |= fields if re.match(pattern, name) else {}
    return [
        {"name": name} | {k: v for k, v in found[name].items() if v not in (None, [], {})} for name in sorted(found)
    ]


def encode(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def one_member_a_line(members: Json) -> str:
    return "{" + ",\n".join(f"{encode(key)}:{encode(value)}" for key, value in members.items()) + "}\n"


def own_tables() -> Json:
    """The TOML files of this folder as one. A table may have entries in several."""
    tables: Json = {}
    for path in sorted(HERE.glob("*.toml")):
        for key, value in tomllib.loads(path.read_text(encoding="utf-8")).items():
            tables[key] = tables[key] | value if key in tables else value
    return tables


def main() -> None:
    wheel = Path(sys.argv[1])
    text = zipfile.ZipFile(wheel).read("litellm/model_prices_and_context_window_backup.json")
    table = own_tables()
    head = {
        "date": str(date.today()),
        "sources": [f"LiteLLM {wheel.name.split('-')[1]}", f"genai-prices {version('genai-prices')}"],
        "families": table["families"],
        "hosts": table["hosts"],
        "accuracy": table["accuracy"],
        "kept_tools": table["kept_tools"],
        "cache_rules": inherited(table["cache_rules"]),
        "image_rules": inherited(table["image_rules"]),
    }
    folder = HERE.parents[1] / "crates/tokwise/data"
    lines = "".join(encode(model) + "\n" for model in models(json.loads(text, parse_float=Decimal), table))
    (folder / "catalogue.json").write_text(one_member_a_line(head), encoding="utf-8")
    (folder / "framings.json").write_text(one_member_a_line(inherited(table["framings"])), encoding="utf-8")
    (folder / "models.jsonl").write_text(lines, encoding="utf-8")


if __name__ == "__main__":
    main()
