"""Budgets in the transport, in `run`, and across proxies on one PostgreSQL. An answer of Claude costs $0.0055."""

import asyncio
import logging
import sys
import threading
from datetime import datetime, timezone

import anthropic
import openai
import pytest
from google import genai
from processes import POSTGRES, Postgres, Proxy, conversation, savings, wait_until
from processes import tokwise as command

import tokwise

HELLO = [{"role": "user", "content": "Hello"}]


def ask(client, **more):
    return client.messages.create(model="claude-opus-4-6", max_tokens=9, messages=HELLO, **more)


def claude(upstream, **options):
    return anthropic.Anthropic(api_key="made-up", base_url=upstream.url, http_client=tokwise.http_client(**options))


def test_past_a_budget_each_sdk_gets_a_402_with_the_reason_and_does_not_try_again(upstream, caplog):
    client = tokwise.http_client(budget=0.012)
    attempts = []
    client.event_hooks["request"].append(attempts.append)
    of_claude = anthropic.Anthropic(api_key="made-up", base_url=upstream.url, http_client=client)
    gpt = openai.OpenAI(api_key="made-up", base_url=f"{upstream.url}/v1", http_client=client)
    gemini = genai.Client(api_key="made-up", http_options={"base_url": upstream.url, "httpx_client": client})
    with caplog.at_level(logging.WARNING):
        for _ in range(3):
            ask(of_claude)
    assert ["nearly spent" in record.message for record in caplog.records] == [True, False]

    calls = [
        lambda: ask(of_claude),
        lambda: gpt.chat.completions.create(model="gpt-4o", messages=HELLO),
        lambda: gpt.embeddings.create(model="text-embedding-3-small", input="Hello"),
        lambda: gemini.models.generate_content(model="gemini-2.5-flash", contents="Hello"),
    ]
    for call in calls:
        with pytest.raises(Exception, match=r"402.*\$0.012 a run is spent \(\$0.0165\)"):
            call()
    assert (len(attempts), len(upstream.seen)) == (3 + len(calls), 3)


def test_an_async_client_is_refused_alike(upstream):
    client = tokwise.async_http_client(budget=0)
    with pytest.raises(anthropic.APIStatusError, match="is spent"):
        asyncio.run(ask(anthropic.AsyncAnthropic(api_key="made-up", base_url=upstream.url, http_client=client)))
    assert not upstream.seen


def test_the_event_loop_never_waits_for_a_budget(upstream, monkeypatch):
    threads = []
    monkeypatch.setattr("tokwise._live.admit", lambda *_: threads.append(threading.current_thread()))
    asyncio.run(tokwise.async_http_client(budget="1/day").post(f"{upstream.url}/v1/embeddings", json={}))
    assert len(threads) == 1 and threads != [threading.main_thread()]


def test_a_labels_budget_counts_what_earlier_clients_have_booked(upstream):
    with claude(upstream, labels={"team": "a"}) as earlier:
        ask(earlier)
    later = claude(upstream, budget=["team=*:0.005", 100])
    ask(later, extra_headers={"x-tokwise-label": "team=b"})
    with pytest.raises(anthropic.APIStatusError, match="for team=a is spent"):
        ask(later, extra_headers={"x-tokwise-label": "team=a"})


def test_closing_a_transport_does_not_refill_its_budget(upstream):
    transport = tokwise.Transport(budget=0.005, ledger=False)
    client = anthropic.DefaultHttpxClient(transport=transport)
    sdk = anthropic.Anthropic(api_key="made-up", base_url=upstream.url, http_client=client)
    ask(sdk)
    transport.close()
    with pytest.raises(anthropic.APIStatusError, match="is spent"):
        ask(sdk)


def test_a_watcher_raises_and_an_unpriced_model_is_not_free():
    watcher = tokwise.Watcher(budget="0.01/day", ledger=False)
    body = {"model": "made-up", "messages": HELLO}
    at = datetime(2026, 12, 1, 9, tzinfo=timezone.utc)
    watcher.send(body, at=at).settle({"usage": {"prompt_tokens": 1000, "completion_tokens": 0}})
    with pytest.raises(tokwise.BudgetError, match=r"\$0.015 assumed for unpriced requests"):
        watcher.send(body, at=at)
    watcher.send(body, at=at.replace(day=2)).abandon()


def test_run_warns_while_its_command_runs_and_counts_what_it_refused(home, upstream):
    agent = f"""
import anthropic, sys
client = anthropic.Anthropic(api_key="made-up")
while True:
    client.messages.create(model="claude-opus-4-6", max_tokens=9, messages={HELLO})
"""
    done = command(home, "run", "--upstream", upstream.url, "--budget", "0.012", "--", sys.executable, "-c", agent)
    assert (done.returncode, len(upstream.seen)) == (1, 3)
    assert done.stderr.index("is nearly spent") < done.stderr.index("Traceback")
    assert done.stderr.endswith("$0.0165 at list prices; 1 refused over a budget\n")


@pytest.mark.skipif(not POSTGRES, reason="PostgreSQL is not installed")
def test_proxies_share_a_budget_and_go_on_from_their_last_sum_while_the_database_is_away(home, upstream):
    def status(proxy, team="a"):
        with proxy.open("/v1/messages", conversation("a", 1), {"x-tokwise-label": f"team={team}"}) as response:
            response.read()
            return response.status

    with Postgres() as database:
        flags = ("--budget", "team=*:0.025", "--ledger", database.url)
        with Proxy(home / "1", upstream, *flags) as first, Proxy(home / "2", upstream, *flags) as second:
            assert [status(first) for _ in range(3)] == [200] * 3
            wait_until(lambda: savings(home, "--ledger", database.url)["measured"]["requests"] == 3)
            assert status(second) == 200

            database.stop()
            assert [status(second), status(second)] == [200, 402]
            wait_until(lambda: status(second) and "budgets go on from the last sum" in second.log.read_text())

            database.start()
            wait_until(lambda: status(first) == 402)
            assert status(first, team="b") == 200
            assert database.PASSWORD not in second.log.read_text()
