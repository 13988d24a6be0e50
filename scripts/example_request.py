"""Writes examples/request.json: a made-up coding agent, three user turns into fixing a flaky test."""

import json
import random
from pathlib import Path
from typing import Any

Json = dict[str, Any]

RANDOM = random.Random(7)
NOUNS = ["order", "invoice", "refund", "basket", "coupon", "parcel", "customer", "stock", "receipt", "tariff"]
VERBS = ["load", "price", "reserve", "cancel", "merge", "export", "validate", "archive"]
SYSTEM = (
    "You are a careful coding agent in the repository of a small web shop. Read before you edit, and run the tests."
)
TOOLS = {
    "read_file": ("Returns a file with line numbers.", "path"),
    "search": ("Finds a pattern in the repository.", "pattern"),
    "run": ("Runs a shell command, and returns its output.", "command"),
}


def source(functions: int) -> str:
    lines = []
    for _ in range(functions):
        verb, noun, other = RANDOM.choice(VERBS), *RANDOM.sample(NOUNS, 2)
        lines += [
            f"def {verb}_{noun}(session: Session, {other}_id: int) -> {noun.title()}:",
            f"    {other} = session.get({other.title()}, {other}_id)",
            f"    if {other} is None or {other}.expires_at < now():",
            f'        raise LookupError(f"no open {other} {{{other}_id}}")',
            f"    return {noun.title()}.of({other}, retries={RANDOM.randrange(5)})",
            "",
        ]
    return "\n".join(f"{number:4} {line}" for number, line in enumerate(lines, 1))


def test_log(tests: int, ending: str) -> str:
    names = (f"tests/test_{RANDOM.choice(NOUNS)}.py::test_{RANDOM.choice(VERBS)}_{n}" for n in range(tests))
    return "\n".join([*(f"{name} PASSED [{RANDOM.random():.2f}s]" for name in names), ending])


def matches(count: int) -> str:
    places = (f"shop/{RANDOM.choice(NOUNS)}.py:{RANDOM.randrange(900)}" for _ in range(count))
    return "\n".join(f"{place}:    if {RANDOM.choice(NOUNS)}.expires_at < now():" for place in places)


def main() -> None:
    messages: list[Json] = []

    def say(role: str, text: str) -> None:
        messages.append({"role": role, "content": text})

    def use(tool: str, argument: str, result: str) -> None:
        call = f"toolu_{len(messages):02}"
        block = {"type": "tool_use", "id": call, "name": tool, "input": {TOOLS[tool][1]: argument}}
        messages.append({"role": "assistant", "content": [block]})
        messages.append({"role": "user", "content": [{"type": "tool_result", "tool_use_id": call, "content": result}]})

    say("user", "test_refund_at_midnight fails about once a week. Find out why.")
    use("run", "pytest -v", test_log(700, "tests/test_refund.py::test_refund_at_midnight FAILED"))
    use("search", r"now\(\)", matches(240))
    use("read_file", "shop/refund.py", source(150))
    say("assistant", "The refund reads the clock twice, and the day can change in between.")
    say("user", "Does the invoice code do the same?")
    use("read_file", "shop/invoice.py", source(170))
    use("read_file", "shop/order.py", source(130))
    say("assistant", "Yes, in two places. I would read the clock once and pass the time down.")
    say("user", "Do that, and run the tests.")
    use("run", "pytest -v", test_log(450, "451 passed"))

    tools = [
        {"name": name, "description": text, "input_schema": {"type": "object", "properties": {key: {"type": "string"}}}}
        for name, (text, key) in TOOLS.items()
    ]
    body = {"model": "claude-opus-4-5", "max_tokens": 4096, "system": SYSTEM, "tools": tools, "messages": messages}
    (Path(__file__).resolve().parents[1] / "examples/request.json").write_text(json.dumps(body, indent=1) + "\n")


if __name__ == "__main__":
    main()
