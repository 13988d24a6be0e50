"""Anthropic's clients for Bedrock and Vertex, and answers in the background, through the transport to a mock."""

import base64
import json
import struct
import zlib

import anthropic
import httpx2
import openai
import pytest
from processes import conversation, savings
from upstream import events_and_whole

import tokwise

CLEARS = {"protect": 1000, "minimum": 0}


def frame(event):
    """One chunk of InvokeModel's stream."""
    fields = {":event-type": "chunk", ":content-type": "application/json", ":message-type": "event"}
    headers = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for name, value in fields.items()
    )
    payload = json.dumps({"bytes": base64.b64encode(json.dumps(event).encode()).decode()}).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    message = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + payload
    return message + struct.pack(">I", zlib.crc32(message))


def client(seen, outcomes):
    def cloud(request):
        seen.append(request)
        whole, events = events_and_whole("/messages", "claude-opus-4-6")
        if request.url.path.endswith("-stream"):
            return httpx2.Response(200, content=iter(map(frame, events)))
        if ":stream" in request.url.path:
            lines = (f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode() for event in events)
            return httpx2.Response(200, headers={"content-type": "text/event-stream"}, content=lines)
        return httpx2.Response(200, json=whole)

    return tokwise.http_client("threshold", transport=httpx2.MockTransport(cloud), on_outcome=outcomes.append, **CLEARS)


def ask_twice(claude, model):
    request = conversation("cloud", 4) | {"model": model}
    with claude:
        assert claude.messages.create(**request).content[0].text == "Hello"
        with claude.messages.stream(**request) as stream:
            assert stream.get_final_text() == "Hello"


def test_bedrock_with_a_key_is_pruned_and_priced_by_its_profile(home):
    seen, outcomes = [], []
    claude = anthropic.AnthropicBedrock(api_key="made-up", aws_region="us-east-1", http_client=client(seen, outcomes))
    ask_twice(claude, "us.anthropic.claude-opus-4-6-v1")
    assert [(each.host, str(each.cost_usd), each.cleared_results > 0) for each in outcomes] == [
        ("bedrock", "0.00605", True)
    ] * 2
    assert all(b"content cleared" in request.content for request in seen)
    assert [row["key"] for row in savings(home, "--by", "host")["measured_rows"]] == ["bedrock"]


def test_bedrock_with_a_signature_is_measured_and_left_as_it_is():
    seen, outcomes = [], []
    keys = {"aws_access_key": "made-up", "aws_secret_key": "made-up", "aws_region": "us-east-1"}
    ask_twice(
        anthropic.AnthropicBedrock(**keys, http_client=client(seen, outcomes)), "global.anthropic.claude-opus-4-6-v1"
    )
    assert [(each.reason_code, str(each.cost_usd)) for each in outcomes] == [("signed", "0.0055")] * 2
    assert not any(b"content cleared" in request.content for request in seen)


@pytest.mark.parametrize(("region", "cost"), [("global", "0.0055"), ("us-east5", "0.00605")])
def test_vertex_is_pruned_and_priced_by_its_region(region, cost):
    seen, outcomes = [], []
    claude = anthropic.AnthropicVertex(
        region=region, project_id="made-up", access_token="made-up", http_client=client(seen, outcomes)
    )
    ask_twice(claude, "claude-opus-4-6")
    assert [(each.host, str(each.cost_usd), each.cleared_results > 0) for each in outcomes] == [
        ("vertex", cost, True)
    ] * 2


def test_a_background_answer_is_booked_when_it_is_fetched():
    def server(request):
        whole, _ = events_and_whole("/responses", "gpt-4o")
        queued = {"status": "queued", "background": True, "usage": None}
        return httpx2.Response(200, json=whole | (queued if request.method == "POST" else {"status": "completed"}))

    outcomes = []
    http = tokwise.http_client(transport=httpx2.MockTransport(server), on_outcome=outcomes.append)
    with openai.OpenAI(api_key="made-up", base_url="http://mock.invalid/v1", http_client=http) as gpt:
        begun = gpt.responses.create(model="gpt-4o", input="Hi", background=True)
        assert outcomes == []
        gpt.responses.retrieve(begun.id)
        gpt.responses.retrieve(begun.id)
    assert [str(outcome.cost_usd) for outcome in outcomes] == ["0.0027"]


def test_the_functions_take_a_host():
    answer = {"model": "gemini-2.5-pro", "usage": {"prompt_tokens": 100_000, "completion_tokens": 0}}
    priced = tokwise.usage(answer, host="vertex")
    assert (str(priced.cost_usd), priced.cost_basis, priced.host) == ("0.125", "list", "vertex")
    hello = [{"role": "user", "content": "Hi"}]
    assert tokwise.gauge(hello, model="llama-3.3-70b-versatile", host="groq").input_cost_usd > 0
    with pytest.warns(UserWarning, match="no host 'nobody'"):
        tokwise.gauge(hello, model="gpt-4o", host="nobody")
