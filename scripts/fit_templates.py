"""Fits the numbers in catalogue/templates.toml to recorded requests, and measures their error.

    pip install scipy
    python scripts/fit_templates.py target/debug/tokwise recordings.jsonl.gz

Each line of the recordings has `host`, `model`, `request`, the reported `input_tokens`, and the `source` that it is
from. The binary must have been built from the present catalogue.

A gauge is the tokens of the request's text, plus each constant times how often it applies. So the text's tokens follow
from one gauge, and the constants from a linear program. The script prints the constants that should change, and the
table of docs/families.md.
"""

import gzip
import json
import statistics
import subprocess
import sys
import tomllib
import zlib
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scipy.optimize import linprog

Json = dict[str, Any]

CATALOGUE = Path(__file__).resolve().parent / "catalogue"
FOLDS = 10
# Moving a constant one token from the inherited value costs as much as this many tokens of error in one record.
PULL = 0.05
# A constant that applies many times is held harder, since a long request multiplies its error.
REPEATED_PULL = 1.5
REPEATED = {"message", "answer", "each_tool", "calls", "call", "each_argument", "result"}
# The one constant that may be negative, since it corrects the text that stands in for a tool's definition.
SIGNED = "each_tool"


@dataclass
class Record:
    vendor: str
    framing: str
    fold: int
    reported: int
    gauged: int
    uses: Counter[str]
    """How often each constant applies."""

    def framed(self, constants: Json) -> int:
        return sum(int(constants[name]) * times for name, times in self.uses.items())


def read_table(file: str, key: str) -> Any:
    return tomllib.loads((CATALOGUE / file).read_text(encoding="utf-8"))[key]


FAMILIES: list[Json] = read_table("families.toml", "families")
ENTRIES: dict[str, Json] = read_table("templates.toml", "framings")


def stated(framing: str) -> Json:
    entry = ENTRIES[framing]
    return (stated(entry["like"]) if "like" in entry else {}) | entry


def count_arguments(arguments: object) -> int:
    try:
        parsed = json.loads(arguments) if isinstance(arguments, str) else arguments
    except ValueError:
        return 0
    return len(parsed) if isinstance(parsed, dict) else 0


def uses_in_history(messages: list[Json]) -> Counter[str]:
    """Reads the messages of Chat Completions, Responses, Converse and Ollama."""
    uses: Counter[str] = Counter()
    previous_role = None
    answer_has_calls = False
    for message in messages:
        blocks = message["content"] if isinstance(message.get("content"), list) else []
        is_result = message.get("role") == "tool" or message.get("type") == "function_call_output"
        results = is_result + sum("toolResult" in block for block in blocks)
        calls = [call["function"].get("arguments") for call in message.get("tool_calls") or []]
        calls += [block["toolUse"]["input"] for block in blocks if "toolUse" in block]
        calls += [message["arguments"]] if "arguments" in message else []
        uses.update(result=results, call=len(calls), each_argument=sum(map(count_arguments, calls)))

        role = "tool" if results else message.get("role", "assistant")
        uses["calls"] += bool(calls) and not answer_has_calls
        answer_has_calls = role == "assistant" and (answer_has_calls or bool(calls))
        if role == "assistant":
            uses["answer"] += previous_role != "assistant"
        elif role in ("system", "developer") and previous_role is None:
            uses["system"] += 1
        elif role != "tool":
            uses["message"] += 1
        previous_role = role
    return uses


def count_shown_tools(request: Json, rule: str) -> int:
    choice = request.get("tool_choice")
    if choice == "none" and rule != "all":
        return 0
    if isinstance(choice, dict) and rule == "callable":
        return 1
    tools = request.get("tools") or request.get("toolConfig", {}).get("tools") or []
    return sum("function" in tool or "name" in tool or "toolSpec" in tool for tool in tools)


def uses_in(request: Json, constants: Json) -> Counter[str]:
    history = request.get("messages") or request["input"]
    opening = [{"role": "system"}] if request.get("system") or request.get("instructions") else []
    uses = uses_in_history(opening + ([{"role": "user"}] if isinstance(history, str) else history))
    tools = count_shown_tools(request, constants["shown_tools"])
    if tools and constants["tools_are_system"]:
        uses["system"] = 1
    response_format = request.get("response_format") or request.get("text", {}).get("format") or {}
    uses.update(
        request=1,
        on_responses=int("input" in request),
        default_system=1 - uses["system"],
        tools=min(tools, 1),
        each_tool=tools,
        schema=int(constants["shows_schema"] and response_format.get("type") == "json_schema"),
    )
    return uses


def read_record(binary: str, line: Json) -> Record | None:
    """None for a model that has no template."""
    name = line["model"].lower()
    family = next((each for each in FAMILIES if any(mark in name for mark in each["marks"])), FAMILIES[-1])
    if family["framing"] not in ENTRIES:
        return None
    on_host = f"{family['framing']}@{line['host']}"
    framing = on_host if on_host in ENTRIES else family["framing"]
    command = [binary, "gauge", "-", "--json", "--model", line["model"], "--host", line["host"]]
    gauge = json.loads(subprocess.run(command, input=json.dumps(line["request"]).encode(), capture_output=True).stdout)
    # The requests of one source are much alike, so they are held out together.
    fold = zlib.crc32(line["source"].encode()) % FOLDS
    uses = uses_in(line["request"], stated(framing))
    return Record(family["vendor"], framing, fold, line["input_tokens"], gauge["tokens"], uses)


def estimate(record: Record, constants: Json) -> int:
    return record.gauged - record.framed(stated(record.framing)) + record.framed(constants)


def fit(framing: str, records: list[Record]) -> Json:
    """The constants with the least sum of errors, which outliers hardly move. The rest is inherited."""
    entry = ENTRIES[framing]
    if "like" not in entry:
        return entry
    free = [name for name, value in entry.items() if type(value) is int]
    inherited = fit(entry["like"], records)
    start = inherited | {name: value for name, value in entry.items() if name not in free}
    own = [record for record in records if record.framing == framing]
    if not own or not free:
        return start

    # The unknowns are each constant's change and each record's error, once upwards and once downwards.
    rows = [[record.uses[name] for name in free] + [int(other is record) for other in own] for record in own]
    costs = [REPEATED_PULL if name in REPEATED else PULL for name in free] + [1.0] * len(own)
    most_down = [None if name == SIGNED else start[name] for name in free] + [None] * len(own)
    solution = linprog(
        costs * 2,
        A_eq=[row + [-times for times in row] for row in rows],
        b_eq=[record.reported - estimate(record, start) for record in own],
        bounds=[(0, None)] * len(costs) + [(0, most) for most in most_down],
    ).x
    return start | {name: start[name] + round(solution[n] - solution[len(costs) + n]) for n, name in enumerate(free)}


def held_out_estimates(records: list[Record]) -> list[int]:
    """Each record's estimate by constants that were fitted without its fold."""
    fitted = {
        (framing, fold): fit(framing, [record for record in records if record.fold != fold])
        for framing, fold in {(record.framing, record.fold) for record in records}
    }
    return [estimate(record, fitted[record.framing, record.fold]) for record in records]


def summary(errors: list[float]) -> str:
    """The median and the 90th percentile."""
    return f"{statistics.median(errors):.1f} | {sorted(errors)[len(errors) * 9 // 10]:.1f}"


def print_errors(records: list[Record]) -> None:
    groups: dict[str, list[tuple[float, float]]] = {}
    for record, held_out in zip(records, held_out_estimates(records), strict=True):
        built_in, unseen = (100 * abs(tokens / record.reported - 1) for tokens in (record.gauged, held_out))
        for group in ("all", record.vendor):
            groups.setdefault(group, []).append((built_in, unseen))
    print("| Vendor | Requests | Fitted: median % | 90th | Held out: median % | 90th |")
    for group, errors in sorted(groups.items(), key=lambda item: -len(item[1])):
        columns = " | ".join(summary(list(column)) for column in zip(*errors, strict=True))
        print(f"| {group} | {len(errors)} | {columns} |")


def main() -> None:
    binary, recordings = sys.argv[1:]
    with gzip.open(recordings) as lines:
        records = [record for line in lines if (record := read_record(binary, json.loads(line)))]
    for framing in sorted({record.framing for record in records}):
        fitted = fit(framing, records)
        changes = [f"{name} = {fitted[name]}" for name, value in ENTRIES[framing].items() if fitted[name] != value]
        if changes:
            print(f"{framing}: {', '.join(changes)}")
    print_errors(records)


if __name__ == "__main__":
    main()
