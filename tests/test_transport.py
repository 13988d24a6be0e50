"""The transport breaks no request, passes on nothing of ours, and loses no entry."""

import asyncio
import gc
import json
import socket

import anthropic
import httpx
import httpx2
import openai
import pytest
from google import genai
from processes import conversation, savings

import tokwise

HI = {"model": "claude-opus-4-6", "max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}]}
PRUNING = {"policy": "threshold", "protect": 1500, "minimum": 1, "tokenizer": "chars"}


def claude(upstream, http, **options):
    return anthropic.Anthropic(api_key="key", base_url=upstream.url, http_client=http, **options)


def test_the_label_header_is_booked_and_goes_no_further(home, upstream):
    with tokwise.http_client(labels={"team": "core", "app": "a"}) as http:
        for path in ("/v1/messages", "/v1/messages/count_tokens"):
            http.post(upstream.url + path, json=HI, headers={"X-Tokwise-Label": "team=web, user=ada"})
    assert [(json.loads(body), "x-tokwise-label" in headers) for headers, body in upstream.seen] == [(HI, False)] * 2
    keys = [savings(home, "--by", f"label:{key}")["measured_rows"][0]["key"] for key in ("team", "user", "app")]
    assert keys == ["web", "ada", "a"]


@pytest.mark.parametrize("library", [httpx, httpx2])
def test_the_clients_session_is_booked_with_or_without_usage_and_goes_on(home, library):
    arrived = []

    def answer(request):
        arrived.append(request.headers)
        usage = {} if "thread-id" in request.headers else {"usage": {"input_tokens": 9, "output_tokens": 1}}
        body = json.dumps({"type": "message", "model": HI["model"], **usage}).encode()
        return library.Response(200, stream=library.ByteStream(body))

    sent = [{}, {"X-Claude-Code-Session-Id": "s", "X-Claude-Code-Agent-Id": "a"}, {"session-id": "s", "thread-id": "t"}]
    with library.Client(transport=tokwise.Transport(transport=library.MockTransport(answer))) as http:
        for headers in sent:
            http.post("http://provider.invalid/v1/messages", json=HI, headers=headers)
    assert [{name: got[name] for name in headers} for headers, got in zip(sent, arrived, strict=True)] == sent
    rows = savings(home, "--by", "session")["measured_rows"]
    assert [(row["key"], row["unreported_requests"]) for row in rows] == [(None, 0), ("s/a", 0), ("t", 1)]


@pytest.mark.parametrize(
    "signature",
    [
        {"authorization": "AWS4-HMAC-SHA256 Credential=made-up, SignedHeaders=host;x-tokwise-label, Signature=0"},
        {"authorization": 'Signature keyId="made-up",headers="x-content-sha256 x-tokwise-label"'},
        {"signature-input": 'sig=("content-digest" "x-tokwise-label")'},
    ],
)
def test_a_signed_request_is_booked_and_goes_as_it_was_signed(home, upstream, caplog, signature):
    body = json.dumps(conversation("a", 5)).encode()
    with tokwise.http_client(provider_clearing=True, **PRUNING) as http:
        http.post(f"{upstream.url}/v1/messages", content=body, headers=signature | {"x-tokwise-label": "a=b"})
    ((headers, sent),) = upstream.seen
    assert (sent, headers["x-tokwise-label"], "anthropic-beta" in headers) == (body, "a=b", False)
    assert (savings(home)["measured"]["requests"], "Bearer key" in caplog.text) == (1, True)


def test_why_nothing_is_cleared_is_told_in_pythons_own_terms(upstream, caplog):
    outcomes = []
    with tokwise.http_client("auto", ledger=False, on_outcome=outcomes.append) as http:
        http.post(f"{upstream.url}/v1/messages", json=HI | {"model": "claude-opus-5-5"})
        assert "claude-opus-5-5 binds its reasoning" in caplog.text and "provider_clearing=True" in caplog.text
        http.post(f"{upstream.url}/v1/messages", json=conversation("a", 2))
        assert "keep_requests" in outcomes[-1].reason and "keep_requests" not in caplog.text
    assert [outcome.reason_code for outcome in outcomes] == ["prefix-bound", "nothing-to-clear"]
    assert "nothing was cleared" in caplog.text and "keep_requests" in caplog.text and "--" not in caplog.text


def test_each_sdk_waits_for_a_slow_model(upstream):
    timeouts = []

    def answer(request):
        timeouts.append(request.extensions["timeout"]["read"])
        return httpx2.Response(200, json={"id": "i", "status": "completed"})

    http = tokwise.http_client(ledger=False, transport=httpx2.MockTransport(answer))
    gemini = genai.Client(api_key="key", http_options={"base_url": upstream.url, "httpx_client": http})
    gemini.interactions.create(model="gemini-2.5-flash", input="Hi")
    assert timeouts == [600]
    assert claude(upstream, http).timeout == anthropic.DEFAULT_TIMEOUT


def keeps_alive(response):
    connection = response.extensions["network_stream"].get_extra_info("socket")
    return connection.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE) != 0


@pytest.mark.parametrize("library", [httpx, httpx2])
def test_connections_are_kept_alive_and_the_environments_proxy_is_used(upstream, library, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", upstream.url)
    url, transport, events = "http://provider.invalid/v1/messages", tokwise.Transport(ledger=False), []

    async def ask():
        async with library.AsyncClient(transport=transport) as http:
            return keeps_alive(await http.post(url, json=HI))

    with library.Client(transport=transport) as http:
        assert keeps_alive(http.post(url, json=HI, extensions={"trace": lambda event, _: events.append(event)}))
    assert asyncio.run(ask())
    assert [headers["host"] for headers, _ in upstream.seen] == ["provider.invalid"] * 2
    assert "connection.connect_tcp.complete" in events


def fail(_):
    raise KeyError("mine")


async def fail_later(outcome):
    await asyncio.sleep(0)
    fail(outcome)


@pytest.mark.parametrize("callback", [fail, fail_later])
def test_a_failing_callback_is_run_and_logged_and_the_request_is_sent_once(upstream, caplog, callback):
    async def ask():
        async with tokwise.async_http_client(ledger=False, on_outcome=callback) as http:
            await anthropic.AsyncAnthropic(api_key="key", base_url=upstream.url, http_client=http).messages.create(**HI)
        # A sync client inside a running loop leaves the callback to that loop.
        ask_sync()
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})

    def ask_sync():
        claude(upstream, tokwise.http_client(ledger=False, on_outcome=callback)).messages.create(**HI)

    ask_sync()
    asyncio.run(ask())
    assert (len(upstream.seen), [record.exc_info[0] for record in caplog.records]) == (3, [KeyError] * 3)


def test_a_request_that_times_out_is_booked_and_one_that_was_never_sent_is_not(home, upstream):
    outcomes = []
    upstream.fall_silent()

    async def cancel():
        async with tokwise.async_http_client(on_outcome=outcomes.append) as http:
            request = asyncio.create_task(http.post(f"{upstream.url}/v1/messages", json=HI))
            while len(upstream.seen) < 2:
                await asyncio.sleep(0.01)
            request.cancel()
            await asyncio.wait([request])

    with tokwise.http_client(on_outcome=outcomes.append) as http, socket.socket() as dead:
        with pytest.raises(anthropic.APITimeoutError):
            claude(upstream, http, max_retries=0, timeout=anthropic.Timeout(60, read=0.2)).messages.create(**HI)
        dead.bind(("127.0.0.1", 0))
        with pytest.raises(httpx2.ConnectError):
            http.post(f"http://127.0.0.1:{dead.getsockname()[1]}/v1/messages", json=HI)
    asyncio.run(cancel())
    assert [outcome.usage.known for outcome in outcomes] == [False, False]
    assert savings(home)["measured"]["unreported_requests"] == 2


def test_a_response_that_is_never_closed_is_booked(home, upstream):
    upstream.hold()
    with tokwise.http_client() as http:
        http.send(http.build_request("POST", f"{upstream.url}/v1/messages", json=HI | {"stream": True}), stream=True)
        gc.collect()
        gc.collect()
    assert savings(home)["measured"]["requests"] == 1


def test_a_stream_without_usage_has_an_outcome_that_says_so(upstream):
    outcomes = []
    call = {"id": "c", "type": "function", "function": {"name": "read", "arguments": "{}"}}
    history = [
        *HI["messages"],
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": "word " * 4000},
        {"role": "assistant", "content": "Done."},
        *HI["messages"],
    ]
    http = tokwise.http_client(ledger=False, on_outcome=outcomes.append, **PRUNING)
    gpt = openai.OpenAI(api_key="key", base_url=f"{upstream.url}/v1", http_client=http)
    for messages in (HI["messages"], history):
        list(gpt.chat.completions.create(model="gpt-4o", messages=messages, stream=True))

    untouched, pruned = outcomes
    assert (untouched.model, untouched.usage.known, untouched.cost_usd) == ("gpt-4o", False, None)
    assert (untouched.is_worst_case, untouched.saved_tokens, untouched.saved_usd) == (False, 0, 0)
    assert (pruned.is_worst_case, pruned.cleared_results, pruned.saved_tokens, pruned.saved_usd) == (
        True,
        1,
        None,
        None,
    )


def test_a_model_call_that_passes_unmetered_gets_one_warning(upstream, caplog):
    with tokwise.http_client(ledger=False) as http:
        for path in ("/v1/audio/speech", "/v1/audio/translations", "/v1/files"):
            http.post(upstream.url + path, json=HI)
    assert [("unmetered" in record.message) for record in caplog.records] == [True]
