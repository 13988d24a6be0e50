"""Regenerates crates/tokwise/data from LiteLLM's price list, genai-prices and the TOML files beside this one.

    pip install genai-prices && pip download --no-deps litellm
    python scripts/catalogue litellm-*.whl

LiteLLM gives today's figures. genai-prices checks them, and adds retired models and the dates of price changes.
"""

import json
import sys
import tomllib
import zipfile
from datetime import date
from decimal import Decimal
from importlib.metadata import version
from pathlib import Path

from offers import offers
from prices import Json
from vendors import models

HERE = Path(__file__).resolve().parent
GENERATORS_KEYS = ("litellm", "genai_prices", "takes_only_history")


def inherited(table: dict[str, Json]) -> Json:
    def whole(name: str) -> Json:
        own = dict(table[name])
        return (whole(own.pop("like")) if "like" in own else {}) | own

    return {name: whole(name) for name in sorted(table)}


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


def row(names: list[str], value: Json) -> str:
    """The names stand before the JSON, so that a look-up need not parse any of it."""
    return "\t".join([*names, encode(value)]) + "\n"


def main() -> None:
    wheel = Path(sys.argv[1])
    text = zipfile.ZipFile(wheel).read("litellm/model_prices_and_context_window_backup.json")
    price_list = json.loads(text, parse_float=Decimal)
    table = own_tables()
    head = {
        "date": str(date.today()),
        "sources": [f"LiteLLM {wheel.name.split('-')[1]}", f"genai-prices {version('genai-prices')}"],
        "families": table["families"],
        "accuracy": table["accuracy"],
        "kept_tools": table["kept_tools"],
        "cheaper_models": table["cheaper_models"],
        "refusals": table["refusals"],
        "assumed_costs": table["assumed_costs"],
        "cache_rules": inherited(table["cache_rules"]),
        "image_rules": inherited(table["image_rules"]),
    }
    hosts = [
        {"name": name} | {key: value for key, value in host.items() if key not in GENERATORS_KEYS}
        for name, host in table["hosts"].items()
    ]
    files = {
        "catalogue.json": one_member_a_line(head),
        "framings.json": one_member_a_line(inherited(table["framings"])),
        "hosts.json": "[" + ",\n".join(map(encode, hosts)) + "]\n",
        "models.tsv": "".join(
            row([each["name"], *each.get("aliases", [])], each) for each in models(price_list, table)
        ),
        "offers.tsv": "".join(row([each.place, *each.names], each.terms) for each in offers(price_list, table)),
    }
    for name, content in files.items():
        (HERE.parents[1] / "crates/tokwise/data" / name).write_text(content, encoding="utf-8")


if __name__ == "__main__":
    main()
