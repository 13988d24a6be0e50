"""The official SDKs, through the proxy and through the transport, to a loopback mock."""

import asyncio
import json
import multiprocessing

import anthropic
import httpx
import openai
import pytest
from google import genai
from processes import Proxy, conversation, savings, wait_until

import tokwise

HI = [{"role": "user", "content": "Hi"}]
CLAUDE = {"model": "claude-opus-4-6", "max_tokens": 9, "messages": HI}
GEMINI = {"model": "gemini-2.5-flash", "contents": "Hi"}


def ask_everyone(url, http):
    """Eight requests: four APIs, streaming and not."""
    with anthropic.Anthropic(api_key="key", base_url=url, http_client=http()) as claude:
        yield claude.messages.create(**CLAUDE).content[0].text
        with claude.messages.stream(**CLAUDE) as stream:
            yield stream.get_final_text()
    with openai.OpenAI(api_key="key", base_url=f"{url}/v1", http_client=http()) as gpt:
        yield gpt.chat.completions.create(model="gpt-4o", messages=HI).choices[0].message.content
        chunks = gpt.chat.completions.create(
            model="gpt-4o", messages=HI, stream=True, stream_options={"include_usage": True}
        )
        yield "".join(choice.delta.content for chunk in chunks for choice in chunk.choices)
        yield gpt.responses.create(model="gpt-5", input="Hi").output_text
        yield "".join(
            getattr(event, "delta", "") for event in gpt.responses.create(model="gpt-5", input="Hi", stream=True)
        )
    with genai.Client(api_key="key", http_options={"base_url": url, "httpx_client": http()}) as gemini:
        yield gemini.models.generate_content(**GEMINI).text
        yield "".join(chunk.text or "" for chunk in gemini.models.generate_content_stream(**GEMINI))


def booked(home):
    measured = savings(home)["measured"]
    return measured["requests"], measured["input_tokens"], measured["output_tokens"], measured["unpriced_requests"]


def test_through_the_proxy(home, upstream):
    with Proxy(home, upstream) as proxy:
        assert list(ask_everyone(proxy.url, lambda: None)) == ["Hello"] * 8
    assert booked(home) == (8, 8000, 160, 0)


def test_through_the_transport(home, upstream):
    outcomes, clients = [], []

    def http():
        clients.append(tokwise.http_client(on_outcome=outcomes.append))
        return clients[-1]

    assert list(ask_everyone(upstream.url, http)) == ["Hello"] * 8
    clients[-1].close()
    assert booked(home) == (8, 8000, 160, 0)
    assert (str(outcomes[0].cost_usd), outcomes[0].usage.output_tokens) == ("0.0055", 20)


def test_through_the_async_transport(home, upstream):
    async def ask():
        async with tokwise.async_http_client() as http:
            claude = anthropic.AsyncAnthropic(api_key="key", base_url=upstream.url, http_client=http)
            async with claude.messages.stream(**CLAUDE) as stream:
                streamed = await stream.get_final_text()
            gpt = openai.AsyncOpenAI(api_key="key", base_url=f"{upstream.url}/v1", http_client=http)
            gemini = genai.Client(api_key="key", http_options={"base_url": upstream.url, "httpx_async_client": http})
            chunks = [chunk.text or "" async for chunk in await gemini.aio.models.generate_content_stream(**GEMINI)]
            return streamed, (await gpt.responses.create(model="gpt-5", input="Hi")).output_text, "".join(chunks)

    assert asyncio.run(ask()) == ("Hello",) * 3
    assert booked(home) == (3, 3000, 60, 0)


@pytest.mark.parametrize("used_before", [0, 1])
def test_a_forked_worker_books_its_requests(home, upstream, used_before):
    http = tokwise.http_client()
    claude = anthropic.Anthropic(api_key="key", base_url=upstream.url, http_client=http)

    def work():
        claude.messages.create(**CLAUDE)
        http.close()

    for _ in range(used_before):
        claude.messages.create(**CLAUDE)
    wait_until(lambda: booked(home)[0] == used_before)
    worker = multiprocessing.get_context("fork").Process(target=work)
    worker.start()
    worker.join(60)
    http.close()
    assert (worker.exitcode, booked(home)[0]) == (0, used_before + 1)


def test_prune_leaves_out_what_was_left_out():
    assert tokwise.prune(CLAUDE | {"temperature": anthropic.omit}).body["temperature"] is anthropic.omit


def test_the_transport_leaves_a_stream_streaming(upstream):
    upstream.hold()
    claude = anthropic.Anthropic(
        api_key="key", base_url=upstream.url, http_client=tokwise.http_client(ledger=False), timeout=20
    )
    events = claude.messages.create(**CLAUDE, stream=True)
    assert next(events).type == "message_start"
    upstream.release()
    assert list(events)[-1].type == "message_stop"


@pytest.mark.parametrize(
    ("flags", "settings"),
    [
        ("--protect 1500 --minimum 1", {"protect": 1500, "minimum": 1}),
        ("--provider-clearing", {"provider_clearing": True}),
    ],
)
def test_the_transport_sends_what_the_proxy_sends(home, upstream, flags, settings):
    body, headers = json.dumps(conversation("a", 5)), {"anthropic-beta": "mine"}
    with Proxy(home, upstream, "--policy", "threshold", *flags.split()) as proxy:
        proxy.send(body, headers)
    with httpx.Client(transport=tokwise.Transport("threshold", ledger=False, **settings)) as client:
        client.post(f"{upstream.url}/v1/messages", content=body, headers=headers)
    by_proxy, by_transport = ((headers["anthropic-beta"], sent) for headers, sent in upstream.seen)
    assert by_transport == by_proxy
    assert by_proxy[1] != body.encode()


def test_the_functions_take_the_sdks_objects(upstream):
    message = anthropic.Anthropic(api_key="key", base_url=upstream.url).messages.create(**CLAUDE)
    with genai.Client(api_key="key", http_options={"base_url": upstream.url}) as gemini:
        answer = gemini.models.generate_content(**GEMINI)
    events = list(
        openai.OpenAI(api_key="key", base_url=f"{upstream.url}/v1").responses.create(
            model="gpt-5", input="Hi", stream=True
        )
    )
    assert [tokwise.usage(response).input_tokens for response in (message, answer, events)] == [1000] * 3

    later = tokwise.gauge([*HI, message], model=CLAUDE["model"], previous=(HI, message))
    assert (later.tokens, later.history_is_reported) == (1001, True)
    contents = [answer.candidates[0].content]
    configured = {
        **GEMINI,
        "contents": contents,
        "config": genai.types.GenerateContentConfig(system_instruction="Be brief"),
    }
    assert (tokwise.count(contents, model=GEMINI["model"]), tokwise.count(configured)) == (2, 5)
