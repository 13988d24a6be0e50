"""The warm cache in the watcher, in the transport and under `run`."""

import json
import sys
import time
from datetime import datetime, timedelta, timezone
from decimal import Decimal

import httpx2
import pytest
from processes import conversation, savings, wait_until
from processes import tokwise as command

import tokwise

START = datetime(2026, 12, 1, microsecond=123_457, tzinfo=timezone.utc)
KEY = {"x-api-key": "made-up"}


def marked(turns):
    return conversation("a", turns, size=40_000) | {"cache_control": {"type": "ephemeral"}}


def answer(read=0, written=0, fresh=0):
    cache = {"cache_read_input_tokens": read, "cache_creation_input_tokens": written}
    return {"type": "message", "usage": {"input_tokens": fresh, "output_tokens": 0} | cache}


def response(body, status=200):
    return httpx2.Response(status, stream=httpx2.ByteStream(json.dumps(body).encode()))


def test_a_watcher_pings_in_the_callers_time_and_books_each_remedy(home):
    with tokwise.Watcher(cache="auto", tokenizer="chars") as watcher:
        watcher.send(marked(1), at=START, url="https://provider.invalid/v1/messages").settle(answer(written=10_000))
        assert watcher.next_ping_at == START + timedelta(seconds=275)
        [ping] = watcher.pings(at=watcher.next_ping_at)
        assert (json.loads(ping.body), ping.betas) == (marked(1) | {"max_tokens": 0}, [])
        assert ping.url == "https://provider.invalid/v1/messages"
        outcome = ping.settle(answer(read=10_000))
        assert (outcome.is_ping, outcome.saved_by_remedy) == (True, {"pings": Decimal("-0.005")})

        body = marked(1)
        body["messages"] += [{"role": "assistant", "content": "Read."}, {"role": "user", "content": "Thanks."}]
        later = watcher.send(body, at=START + timedelta(seconds=400))
        assert later.settle(answer(read=10_000, written=10)).saved_usd == Decimal("0.0575")
    assert watcher.next_ping_at is None
    [pings] = savings(home, "--by", "remedy", "--until", "2026-12-02")["remedy_rows"]
    assert (pings["key"], pings["earned_usd"], pings["cost_usd"]) == ("pings", "0.0575", "0.005")
    table = command(home, "savings", "--by", "remedy").stdout
    assert ["pings", "2", "$0.0575", "$0.005", "$0.0525"] in [line.split() for line in table.splitlines()]


def test_a_watcher_passes_what_it_cannot_read_and_refuses_a_naive_time(home, caplog):
    watcher = tokwise.Watcher(cache="auto", ledger=False)
    sent = watcher.send(b"{no json", at=START)
    assert (sent.body, sent.settle(answer(fresh=1))) == (b"{no json", None)
    assert "passes unchanged" in caplog.text
    with pytest.raises(ValueError, match="time zone"):
        watcher.send(marked(1), at=datetime(2026, 12, 1))
    with pytest.raises(ValueError, match="cache: expected"):
        tokwise.Watcher(cache="on")
    assert list(home.rglob("*.db")) == []


def test_a_ping_that_is_never_settled_is_booked_as_a_whole_write(home):
    with tokwise.Watcher(cache="auto", tokenizer="chars") as watcher:
        watcher.send(marked(1), at=START).settle(answer(written=10_000))
        watcher.pings(at=watcher.next_ping_at)
    books = savings(home)["measured"]
    assert (books["worst_case_requests"], books["net_usd"]) == (1, "-0.0625")


def test_the_transport_pings_from_a_thread_until_it_is_closed(home, monkeypatch):
    (home / "models.toml").write_text("[models.claude-opus-4-6]\ncache_lifetime = 9")
    monkeypatch.setenv("TOKWISE_MODELS", str(home / "models.toml"))
    seen, outcomes = [], []

    def provider(request):
        seen.append(request)
        return response(answer(read=10_000) if len(seen) > 1 else answer(written=10_000))

    inner = httpx2.MockTransport(provider)
    with tokwise.http_client(cache="auto", tokenizer="chars", transport=inner, on_outcome=outcomes.append) as http:
        http.post("http://provider.invalid/v1/messages", json=marked(1), headers=KEY)
        wait_until(lambda: len(outcomes) == 2)
    time.sleep(8)
    assert [outcome.is_ping for outcome in outcomes] == [False, True]
    assert [(json.loads(request.content)["max_tokens"], request.headers["x-api-key"]) for request in seen] == [
        (100, "made-up"),
        (0, "made-up"),
    ]


def test_the_transport_sends_a_request_again_that_was_refused_for_its_marks(home):
    has_marks = []

    def provider(request):
        has_marks.append(b"cache_control" in request.content)
        return response({}, 400) if has_marks[-1] else response(answer(fresh=10_000))

    with tokwise.http_client(cache="auto", transport=httpx2.MockTransport(provider)) as http:
        for turns in (1, 2, 3):
            body = conversation("a", turns, size=40_000)
            assert http.post("http://provider.invalid/v1/messages", json=body).status_code == 200
    assert has_marks == [False, True, False, False]


AGENT = """
import os, sys, urllib.request
for body in sys.stdin:
    urllib.request.urlopen(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", body.encode()).read()
"""


def test_run_says_once_what_marks_would_have_saved(home, upstream):
    (home / "models.toml").write_text("[models.claude-opus-4-6]\ncache_minimum = 100")
    bodies = "".join(json.dumps(conversation("a", turns, size=600)) + "\n" for turns in range(4, 9))
    flags = ["--upstream", upstream.url, "--models", home / "models.toml", "--tokenizer", "chars"]
    said = command(home, "run", *flags, "--", sys.executable, "-c", AGENT, input=bodies).stderr
    assert said.count("Cache marks would have saved about $") == 1
    assert "on 4 requests without any; --cache auto adds them." in said


def test_run_counts_the_worst_case_against_its_remedy_as_the_ledger_does(home, upstream, monkeypatch):
    monkeypatch.setattr("upstream.events_and_whole", lambda path, model: ({}, []))
    bodies = "".join(json.dumps(conversation("a", turns, size=40_000)) + "\n" for turns in (1, 2))
    flags = ["--upstream", upstream.url, "--cache", "auto", "--tokenizer", "chars"]
    said = command(home, "run", *flags, "--", sys.executable, "-c", AGENT, input=bodies).stderr
    [marks] = savings(home, "--by", "remedy")["remedy_rows"]
    loss = round(Decimal(marks["cost_usd"]), 4).normalize()
    assert f"By remedy, with the worst case where no usage was reported: adding cache marks lost ${loss}.\n" in said
