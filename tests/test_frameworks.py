"""LangChain's and pydantic-ai's own messages, held against what those frameworks really send."""

import base64
import json
import struct
from decimal import Decimal

import pytest
from langchain_core import messages as lc
from langchain_core.load import dumpd
from langchain_openai import ChatOpenAI
from pydantic_ai import Agent
from pydantic_ai import messages as pai
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.usage import RequestUsage

import tokwise

FILE = "a line of the file\n" * 200
PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", 512, 512) + b"\x08\x06\0\0\0"
SMALL = {"model": "gpt-4o", "protect": 1500, "minimum": 1}


def of_langchain(thinks=False):
    messages = [lc.SystemMessage("Be brief.")]
    thought = [{"type": "thinking", "thinking": "", "signature": "c2ln"}] if thinks else []
    for n in range(3):
        messages += [
            lc.HumanMessage(f"Look at file {n}."),
            lc.AIMessage("", tool_calls=[{"id": f"c{n}", "name": "read", "args": {"path": f"é{n}"}}]),
            lc.ToolMessage(FILE, tool_call_id=f"c{n}", id=f"m{n}", artifact=object),
            lc.AIMessage([*thought, {"type": "text", "text": "It is long."}]),
        ]
    picture = {"type": "image", "base64": base64.b64encode(PNG).decode(), "mime_type": "image/png"}
    return [*messages, lc.HumanMessage([{"type": "text", "text": "And this?"}, picture])]


def of_pydantic_ai(thinks=False):
    messages = []
    thought = [pai.ThinkingPart("", signature="c2ln")] if thinks else []
    for n in range(3):
        system = [] if n else [pai.SystemPromptPart("Be brief.")]
        messages += [
            pai.ModelRequest([*system, pai.UserPromptPart(f"Look at file {n}.")]),
            pai.ModelResponse([pai.ToolCallPart("read", {"path": f"é{n}"}, f"c{n}")]),
            pai.ModelRequest([pai.ToolReturnPart("read", FILE, f"c{n}")]),
            pai.ModelResponse([*thought, pai.TextPart("It is long.")]),
        ]
    picture = pai.BinaryContent(PNG, media_type="image/png")
    return [*messages, pai.ModelRequest([pai.UserPromptPart(["And this?", picture])])]


def send_by_langchain(messages, upstream):
    return ChatOpenAI(model="gpt-4o", base_url=f"{upstream.url}/v1", api_key="made-up").invoke(messages)


def send_by_pydantic_ai(messages, upstream):
    provider = OpenAIProvider(base_url=f"{upstream.url}/v1", api_key="made-up")
    return Agent(OpenAIChatModel("gpt-4o", provider=provider)).run_sync(message_history=messages).response


# pydantic-ai adds a remark that the tool of these calls is gone, since the agent here has none.
ADDED_BY = {of_langchain: 0, of_pydantic_ai: 17}
both = pytest.mark.parametrize(
    ("history", "send"), [(of_langchain, send_by_langchain), (of_pydantic_ai, send_by_pydantic_ai)]
)


@both
def test_a_history_counts_as_the_request_that_the_framework_sends(history, send, upstream):
    answer = send(history(), upstream)
    counted = tokwise.count(history(), model="gpt-4o")
    assert (counted.is_estimate, counted.uncounted) == (True, [])
    assert tokwise.gauge(upstream.seen[0][1]).tokens - counted == ADDED_BY[history]

    assert tokwise.usage(answer).cost_usd == Decimal("0.0027")
    report = tokwise.Report(history(), model="gpt-4o").with_response(answer)
    assert tokwise.gauge([*history(), answer], model="gpt-4o", previous=report).tokens == 1005


@both
def test_prune_and_fit_give_back_its_own_objects_which_it_then_sends(history, send, upstream):
    messages = history()
    before = repr(messages)
    pruned = tokwise.prune(messages, **SMALL)
    assert [type(each) for each in pruned.body] == [type(each) for each in messages]
    assert sum(new is not old for new, old in zip(pruned.body, messages, strict=True)) == len(pruned.cleared) == 2
    fitted = tokwise.fit(messages, 330, model="gpt-4o")
    assert fitted.dropped_turns == 2 and repr(messages) == before

    for edited in (pruned, fitted):
        send(edited.body, upstream)
        sent = upstream.seen[-1][1]
        assert tokwise.gauge(sent).tokens - edited.tokens_after == ADDED_BY[history]
        assert sent.count(tokwise.PLACEHOLDER.encode()) == len(edited.cleared)
        assert json.loads(sent)["messages"][0]["content"] == "Be brief."


@pytest.mark.parametrize("history", [of_langchain, of_pydantic_ai])
def test_on_a_bound_claude_fit_takes_their_thinking_out(history):
    fitted = tokwise.fit(history(thinks=True), 4000, model="claude-opus-5-6")
    assert (fitted.lost_reasoning, "c2ln" in repr(fitted.body)) == (3, False)
    assert "c2ln" in repr(tokwise.fit(history(thinks=True), 3500, model="claude-opus-4-6").body)


def test_dumps_states_and_shorthands_are_read_alike():
    messages = of_langchain()
    shorthand = [("system", "Be brief."), {"role": "user", "content": "Look at file 0."}, *messages[2:]]
    dumps = [[each.model_dump() for each in messages], lc.messages_to_dict(messages), shorthand, dumpd(messages)]
    dumps.append(pai.ModelMessagesTypeAdapter.dump_python(of_pydantic_ai(), mode="json"))
    want = tokwise.prune(messages, **SMALL)
    for dump in dumps:
        pruned = tokwise.prune(dump, **SMALL)
        assert pruned.tokens_before == pytest.approx(want.tokens_before, abs=3)
        assert repr(pruned.body).count(tokwise.PLACEHOLDER) == 2
    assert lc.messages_from_dict(tokwise.prune(dumps[1], **SMALL).body) == want.body

    state = tokwise.prune({"messages": messages, "store": object}, **SMALL).body
    assert (state["messages"], state["store"]) == (want.body, object)


def test_what_is_no_message_is_an_error_and_never_a_small_number():
    with pytest.raises(tokwise.InputError, match=r"request\[1\]: a int is no message"):
        tokwise.count([lc.HumanMessage("Hi"), 5])
    with pytest.raises(tokwise.InputError, match="neither this nor any other message"):
        tokwise.count([{"type": "utterance", "said": FILE}])


def test_their_usage_includes_the_cache():
    details = {"cache_read": 900, "cache_creation": 0, "ephemeral_1h_input_tokens": 90}
    figures = {"input_tokens": 1000, "output_tokens": 20, "total_tokens": 1020, "input_token_details": details}
    usage = RequestUsage(
        input_tokens=1000, cache_read_tokens=900, cache_write_tokens=90, cache_write_1h_tokens=90, output_tokens=20
    )
    answers = [
        lc.AIMessage("", usage_metadata=figures, response_metadata={"model_name": "claude-opus-4-6"}),
        pai.ModelResponse([], usage=usage, model_name="claude-opus-4-6"),
    ]
    assert [tokwise.usage(answer).cost_usd for answer in answers] == [Decimal("0.0019")] * 2
    assert not any(tokwise.usage(answer).known for answer in (lc.AIMessage("Hi"), pai.ModelResponse([])))


def test_langchains_usage_on_another_service_tier_keeps_its_cache_and_its_rates():
    figures = {"input_tokens": 100_000, "output_tokens": 0, "total_tokens": 100_000}
    figures["input_token_details"] = {"flex_cache_read": 90_000, "flex": 10_000}
    answer = lc.AIMessage("", usage_metadata=figures, response_metadata={"model_name": "gpt-5", "service_tier": "flex"})
    assert tokwise.usage(answer).cost_usd == Decimal("0.011875")


@pytest.mark.parametrize("wrap", [dict, lambda message: lc.ChatMessage(**message)])
def test_anthropics_blocks_among_langchains_messages_are_calls_and_results(wrap):
    plain = [
        {"role": "user", "content": "Look."},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "read", "input": {}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": FILE}]},
    ]
    messages = [lc.SystemMessage("Be brief."), *map(wrap, plain)]
    with pytest.raises(tokwise.DoesNotFitError):
        tokwise.fit(messages, 100)
    later = [*messages, lc.AIMessage("It is long."), lc.HumanMessage("Thanks.")]
    assert dict(tokwise.fit(later, 100).body[3])["content"][0]["content"] == tokwise.PLACEHOLDER
    assert tokwise.fit(later, 20).body == [later[0], later[-1]]


def test_nothing_large_beside_or_inside_langchains_messages_is_passed_over():
    question = lc.HumanMessage("Hi")
    legacy = lc.AIMessage("", additional_kwargs={"function_call": {"name": "write", "arguments": FILE}})
    large = [{"system": FILE, "messages": [question]}, {"instructions": FILE, "messages": [question]}, [legacy]]
    assert all(tokwise.count(request) > 1000 for request in large)
    assert "request[0]: its content cannot be read" in tokwise.try_gauge([("human", [1])]).error


def test_a_result_that_pydantic_ai_reads_again_goes_with_its_turn():
    turn = [
        pai.ModelRequest([pai.UserPromptPart("Look.")]),
        pai.ModelResponse([pai.ToolCallPart("read", {}, "a")]),
        pai.ModelRequest([pai.ToolReturnPart("read", FILE, "a", tool_kind="app.notes")]),
        pai.ModelResponse([pai.TextPart("It failed.")]),
    ]
    fitted = tokwise.fit([*turn * 3, turn[0]], 2000)
    assert (fitted.body, fitted.dropped_turns) == ([*turn, turn[0]], 2)
    assert tokwise.count(fitted.body) == fitted.tokens_after


@pytest.mark.parametrize("mode", ["json", "python"])
def test_a_tools_image_in_a_dump_is_an_image(mode):
    picture = pai.BinaryContent(PNG + b"\xff" * 50_000, media_type="image/png")
    messages = [pai.ModelRequest([pai.ToolReturnPart("look", ["A cat.", picture], "a")])]
    dump = pai.ModelMessagesTypeAdapter.dump_python(messages, mode=mode)
    assert tokwise.count(dump, model="gpt-4o") == tokwise.count(messages, model="gpt-4o") < 300
