import copy
import doctest
import json
import pickle
import random
import subprocess
import sys
from datetime import datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path

import pytest
from processes import conversation

import tokwise

SMALL = {"protect": 1500, "minimum": 1, "tokenizer": "chars"}
MODULES = ["_catalogue", "_edits", "_gauge", "_text", "_usage"]


@pytest.mark.parametrize("module", [tokwise, tokwise.savings, *map(vars(tokwise).get, MODULES)])
def test_the_examples_run(module):
    failed, attempted = doctest.testmod(module)
    assert attempted and not failed


def test_the_manuals_examples_run(monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[1])
    failed, attempted = doctest.testfile("docs/python.md", module_relative=False)
    assert attempted and not failed


def test_prune_returns_the_kind_it_was_given_and_changes_nothing():
    body = conversation("a", 4)
    before, pruned = copy.deepcopy(body), tokwise.prune(body, **SMALL)
    assert body == before
    assert ([cleared.id for cleared in pruned.cleared], pruned.reclaimed_tokens) == (["t0", "t1", "t2"], 3 * 992)
    assert tokwise.prune(body["messages"], model=body["model"], **SMALL).body == pruned.body["messages"]
    assert tokwise.prune(json.dumps(body), **SMALL).body == json.dumps(pruned.body)
    assert tokwise.prune(json.dumps(body).encode(), **SMALL).body == json.dumps(pruned.body).encode()
    assert "secret" not in repr(pruned)


def test_a_pruner_goes_on_from_its_stored_state():
    first = tokwise.Pruner("threshold", **SMALL)
    first.prune(conversation("a", 3))
    again = tokwise.Pruner("threshold", state=first.state, **SMALL).prune(conversation("a", 4))
    assert [cleared.is_new for cleared in again.cleared] == [False, False, True]


def test_auto_takes_a_list_of_messages_for_cached_unless_told_otherwise():
    messages = conversation("a", 12)["messages"]
    options = {"model": "claude-opus-4-6", "protect": 5000, "tokenizer": "chars"}
    warm = tokwise.Pruner("auto", **options).prune(messages)
    assert (warm.reason_code, warm.body) == ("cache-is-warm", messages)
    assert "uncached" in warm.reason
    cold = tokwise.Pruner("auto", uncached=True, **options).prune(messages)
    assert cold.reason_code == "no-cache-to-lose" and cold.cleared


def test_a_stored_report_anchors_drafts():
    sent = [{"role": "user", "content": "Hi"}]
    stored = tokwise.Report(sent, model="gpt-4o").with_response({"usage": {"prompt_tokens": 5000}}).to_json()
    history = tokwise.History(
        [*sent, {"role": "assistant", "content": "Hello"}], model="gpt-4o", previous=tokwise.Report.from_json(stored)
    )
    assert str(history.gauge("Why?", [(512, 512)])) == "5,005 + ~261 / 128,000 tokens (4%)"


def test_unknown_is_none():
    gauge = tokwise.gauge([{"role": "user", "content": "half \ud83d"}], model="acme-1")
    assert (gauge.window, gauge.input_cost_usd, gauge.is_estimate) == (None, None, True)
    assert tokwise.usage({"choices": []}).input_tokens is None
    assert tokwise.usage(
        {"model": "gpt-4o", "usage": {"prompt_tokens": 2000, "completion_tokens": 100}}
    ).cost_usd == Decimal("0.006")


def test_a_callers_own_tokenizer_counts():
    assert tokwise.count("one two three", tokenizer=lambda text: len(text.split())) == 3
    assert tokwise.gauge([{"role": "user", "content": "abc"}], model="own", tokenizer=len).tokens == 3 + 7


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (
            lambda: tokwise.gauge([{"role": "user", "content": 3}]),
            tokwise.InputError,
            "/messages/0/content: expected a string",
        ),
        (lambda: tokwise.prune('{"messages": ['), tokwise.InputError, "line 1, column 15: the JSON is cut off"),
        (lambda: tokwise.gauge({"messages": {1, 2}}), tokwise.InputError, "type set is not JSON"),
        (lambda: tokwise.count("text", tokenizer=lambda _: 1 / 0), tokwise.TokenizerError, "ZeroDivisionError"),
        (lambda: tokwise.count("text", tokenizer="o200"), tokwise.TokenizerError, "there are chars, o200k_base"),
        (lambda: tokwise.Pruner(state='{"version": 9}').prune({"messages": []}), tokwise.StateError, "version 9"),
        (lambda: tokwise.usage("{"), tokwise.InputError, "^response: line 1"),
        (lambda: tokwise.prune([], protect=-1), OverflowError, "^protect: expected a whole number"),
        (lambda: tokwise.prune([], keep_tools="read"), TypeError, "^keep_tools: expected a list"),
        (lambda: tokwise.prune([], keep_tool=[]), TypeError, "^keep_tool: no such argument"),
        (lambda: tokwise.Pruner("all"), ValueError, "^policy: expected one of"),
        (lambda: tokwise.gauge([], api="claude"), ValueError, "^api: expected one of"),
        (lambda: tokwise.gauge([], window="8k"), TypeError, "^window: "),
        (lambda: tokwise.gauge([], model=4), TypeError, "^model: expected a str"),
        (lambda: tokwise.gauge([], previous=5000), TypeError, "^previous: "),
        (lambda: tokwise.gauge([], draft_images=["a.png"]), tokwise.InputError, "^images: "),
        (lambda: tokwise.count("text", tokenizer=5), TypeError, "^tokenizer: "),
        (lambda: tokwise.split("text", 0), ValueError, "^max_tokens: "),
        (lambda: tokwise.plan([("result", None)], model="gpt-4o"), TypeError, r"^items\[0\]: "),
        (lambda: tokwise.fit(conversation("a", 1), 9), tokwise.DoesNotFitError, "the most allowed is 9"),
        (lambda: tokwise.Transport(budget="5/week"), tokwise.InputError, "^budget: expected dollars"),
        (lambda: tokwise.Transport(labels={"a b": "c"}), tokwise.InputError, "^labels: "),
        (lambda: tokwise.savings.sums(by="week"), tokwise.InputError, "^by: expected source"),
    ],
)
def test_errors_name_the_place(call, error, message):
    with pytest.raises(error, match=message) as raised:
        call()
    assert isinstance(raised.value, tokwise.TokwiseError)


def test_results_have_the_fields_that_their_types_declare_and_can_be_stored():
    body = conversation("a", 1)
    sums = tokwise.savings.sums()
    results = [tokwise.gauge(body), tokwise.gauge(body).price, tokwise.try_gauge("{"), tokwise.usage({})]
    results += [tokwise.prune(body), tokwise.fit(body, 9999), tokwise.plan([], model="gpt-4o")]
    results += [tokwise.catalogue(), tokwise.find_model("gpt-4o"), sums, sums.measured, sums.modelled]
    for result in results:
        assert set(vars(result)) == {name for name in type(result).__annotations__ if not name.startswith("_")}
        assert set(json.loads(json.dumps(result.to_dict()))) == set(vars(result))
        assert pickle.loads(pickle.dumps(result)) == result
    assert tokwise.count("Hi").to_dict() == {
        "tokens": 1,
        "tokenizer": "o200k_base",
        "is_estimate": False,
        "uncounted": [],
    }


def test_a_gauges_dict_is_the_commands_json():
    body = json.dumps(conversation("a", 2))
    printed = subprocess.check_output([sys.executable, "-m", "tokwise", "gauge", "-", "--json"], input=body, text=True)
    assert tokwise.gauge(body).to_dict() == json.loads(printed)


def test_a_pickled_pruner_goes_on():
    first = tokwise.Pruner("threshold", **SMALL)
    first.prune(conversation("a", 3))
    again = pickle.loads(pickle.dumps(first)).prune(conversation("a", 4))
    assert [cleared.is_new for cleared in again.cleared] == [False, False, True]


def test_a_pruner_plans_for_messages_of_any_type_and_remembers():
    def items(turns):
        return [("user", "Go on."), ("call", 9), ("result", "word" * 1000), ("answer", "Done.")] * turns

    pruner = tokwise.Pruner("threshold", model="gpt-4o", **SMALL | {"minimum": 1500})
    assert [pruner.plan(items(turns)).indices for turns in (2, 3, 4)] == [[], [2, 6], [2, 6]]


def test_a_report_from_a_usage_knows_the_cache_until_that_runs_out():
    at = datetime(2026, 12, 1, 9, tzinfo=timezone.utc)
    body = conversation("a", 1) | {"cache_control": {"type": "ephemeral"}}
    usage = tokwise.usage({"usage": {"input_tokens": 0, "cache_creation_input_tokens": 78_000, "output_tokens": 7}})
    report = tokwise.Report(body, usage=usage, at=at)
    assert (report.prompt_tokens, report.output_tokens, report.model) == (78_000, 7, "claude-opus-4-6")

    def price(previous, minutes):
        return str(tokwise.gauge(body, previous=previous, at=at + timedelta(minutes=minutes)).price.expected_usd)

    assert [price(report, 1), price(report.to_dict(), 1), price(report, 6)] == ["0.039", "0.039", "0.4875"]
    assert price(tokwise.Report(body, usage=78_000, at=at), 1) == "0.4875"


def test_the_first_report_of_a_turn_outlives_the_turns_tool_traffic():
    asked = conversation("a", 1)["messages"][:1]
    with_traffic = conversation("a", 1)["messages"]
    kept = [*asked, {"role": "assistant", "content": "The file is long."}]
    model = "claude-opus-4-6"
    first, last = (tokwise.Report(sent, model=model, usage=5000) for sent in (asked, with_traffic))
    assert tokwise.gauge(kept, model=model, previous=first).history_is_reported
    assert tokwise.gauge(kept, model=model, previous=last).stale == "history-changed"


def test_a_failing_tokenizer_makes_the_gauge_unavailable():
    def fails_on_drafts(text):
        return len(text) // (text != "draft")

    history = tokwise.History([{"role": "user", "content": "Hi"}], tokenizer=fails_on_drafts)
    gauge = history.try_gauge("draft")
    assert (gauge.known, gauge.tokens, "ZeroDivisionError" in gauge.error) == (False, None, True)
    assert history.try_gauge("other").known


@pytest.mark.parametrize("tokenizer", ["o200k_base", "claude-3", lambda text: len(text.split())])
def test_no_piece_and_no_fitted_request_is_over_its_budget(tokenizer):
    chance = random.Random(1)
    for _ in range(50):
        text = "".join(chance.choices(["word", " ", " longer", "\n", "😀", "中", "12345"], k=chance.randrange(200)))
        most = chance.randrange(8, 60)
        pieces = tokwise.split(text, most, tokenizer=tokenizer)
        assert "".join(pieces) == text
        pieces.append(tokwise.cut(text, most, keep="end", tokenizer=tokenizer))
        assert max(tokwise.count(piece, tokenizer=tokenizer) for piece in pieces) <= most

        budget = chance.randrange(400, 2000)
        fitted = tokwise.fit(conversation("a", chance.randrange(1, 9), size=400), budget, tokenizer=tokenizer)
        assert tokwise.count(fitted.body, tokenizer=tokenizer) == fitted.tokens_after <= budget


def test_the_package_holds_the_command():
    printed = subprocess.check_output([sys.executable, "-m", "tokwise", "--version"], text=True)
    assert printed == f"tokwise {tokwise.__version__}\n"
