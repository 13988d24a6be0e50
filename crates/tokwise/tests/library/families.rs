//! Other families of models: how a name finds its family, and what becomes of reasoning that is sent back.

use serde_json::{Value, json};
use tokwise::{Api, Catalogue, Gauge, Report, Request, ShareKind, Tokwise, Usage};

/// Eight tokens in each of OpenAI's vocabularies.
const THOUGHT: &str = "The tables for the port will tell.";
const THOUGHT_TOKENS: u64 = 8;

fn gauge(body: &Value) -> Gauge {
    Tokwise::new().gauge(&Request::parse(body.to_string().as_bytes()).unwrap()).unwrap()
}

fn reasoning_tokens(gauge: &Gauge) -> u64 {
    gauge.shares.iter().filter(|share| share.kind == ShareKind::Reasoning).map(|share| share.tokens).sum()
}

fn merged(mut object: Value, more: Value) -> Value {
    object.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    object
}

/// A question, an answer that has these fields and makes a call, and the call's result.
fn open_turn(model: &str, fields: Value) -> Value {
    let call = json!({"id": "a", "type": "function", "function": {"name": "tide", "arguments": "{}"}});
    json!({"model": model, "messages": [
        {"role": "user", "content": "When is high tide?"},
        merged(json!({"role": "assistant", "tool_calls": [call]}), fields),
        {"role": "tool", "tool_call_id": "a", "content": "At six."},
    ]})
}

/// The same, after which the user speaks again.
fn closed_turn(model: &str, fields: Value) -> Value {
    let mut body = open_turn(model, fields);
    body["messages"].as_array_mut().unwrap().push(json!({"role": "user", "content": "Thanks."}));
    body
}

#[test]
fn a_name_finds_its_family_as_each_host_spells_it() {
    let cases = [
        ("Qwen/Qwen3.5-9B", "qwen-3.5"),
        ("qwen3-5-9b", "qwen-3.5"),
        ("qwen.qwen3-32b-v1:0", "qwen"),
        ("ollama/qwen2.5-coder:7b", "qwen-2.5"),
        ("deepseek-r1-distill-llama-70b", "deepseek-r1"),
        ("deepseek-ai/DeepSeek-R1-Distill-Qwen-32B", "deepseek-r1"),
        ("sambanova/DeepSeek-V3.2", "deepseek"),
        ("nvidia/llama-3.3-nemotron-super-49b", "nemotron"),
        ("llama-3.1-sonar-small-128k-online", "sonar"),
        ("accounts/fireworks/models/llama-v3p1-8b-instruct", "llama-3.1"),
        ("us.meta.llama4-scout-17b-instruct-v1:0", "llama-4"),
        ("devstral-medium-latest", "mistral"),
        ("us.amazon.nova-pro-v1:0", "nova"),
        ("us.amazon.nova-2-lite-v1:0", "nova-2"),
        ("gpt-oss:20b", "gpt-oss"),
        ("ollama/my-own-model", "gpt-4o"),
        ("sambanova/my-own-model", "gpt-4o"),
    ];
    for (name, framing) in cases {
        assert_eq!(Catalogue::built_in().resolve(Some(name), Some(Api::OpenAiChat)).framing, framing, "{name}");
    }
}

#[test]
fn a_family_is_an_estimate() {
    for model in ["qwen3", "gpt-oss-20b", "gemma-3-27b-it"] {
        assert!(gauge(&json!({"model": model, "messages": [{"role": "user", "content": "Hello."}]})).is_estimate);
    }
}

#[test]
fn reasoning_is_counted_once_wherever_an_answer_holds_it() {
    let detail = json!([{"type": "reasoning.text", "text": THOUGHT}]);
    let chunks = json!([{"type": "text", "text": "The tables for"}, {"type": "text", "text": " the port will tell."}]);
    let spellings = [
        json!({"reasoning_content": THOUGHT}),
        json!({"reasoning_content": "", "reasoning": THOUGHT}),
        json!({"reasoning": THOUGHT, "reasoning_details": detail}),
        json!({"reasoning_details": detail}),
        json!({"tool_plan": THOUGHT}),
        json!({"content": [{"type": "thinking", "thinking": THOUGHT}]}),
        json!({"content": [{"type": "thinking", "thinking": chunks}]}),
    ];
    for model in ["deepseek-reasoner", "my-own-model", "openai/gpt-5"] {
        for fields in &spellings {
            let gauge = gauge(&merged(open_turn(model, fields.clone()), json!({"n": 1})));
            assert_eq!(reasoning_tokens(&gauge), THOUGHT_TOKENS, "{model}: {fields}");
            assert!(gauge.is_estimate && gauge.uncounted.is_empty(), "{model}: {fields}");
        }
    }
}

#[test]
fn a_field_of_another_shape_is_passed_over() {
    let fields = json!({"reasoning": {"effort": 1}, "reasoning_content": 7, "reasoning_details": [null, {"text": []}]});
    assert_eq!(gauge(&open_turn("qwen3", fields)).tokens, gauge(&open_turn("qwen3", json!({}))).tokens);
}

#[test]
fn earlier_reasoning_is_read_as_the_template_and_the_request_say() {
    let tools = json!({"tools": [{"type": "function", "function": {"name": "tide"}}]});
    let cases = [
        ("qwen3", json!({}), 0),
        ("magistral-medium", json!({}), THOUGHT_TOKENS),
        ("deepseek-reasoner", json!({}), 0),
        ("deepseek-reasoner", tools, THOUGHT_TOKENS),
        ("glm-4.7", json!({}), 0),
        ("glm-4.7", json!({"thinking": {"type": "enabled", "clear_thinking": false}}), THOUGHT_TOKENS),
    ];
    for (model, options, want) in cases {
        for fields in [json!({"reasoning_content": THOUGHT}), json!({"content": format!("<think>{THOUGHT}</think>")})] {
            let [without, with] = [json!({}), fields].map(|fields| merged(closed_turn(model, fields), options.clone()));
            assert_eq!(gauge(&with).tokens - gauge(&without).tokens, want, "{with}");
        }
    }
}

#[test]
fn reasoning_that_may_be_read_is_named_until_a_report_covers_it() {
    let sealed = json!({"reasoning_details": [{"type": "reasoning.encrypted", "data": "AAAA"}]});
    let usage = Usage::parse(br#"{"usage": {"prompt_tokens": 90, "completion_tokens": 2}}"#).unwrap().unwrap();
    for body in [closed_turn("my-own-model", json!({"reasoning": THOUGHT})), open_turn("openai/gpt-5", sealed)] {
        assert_eq!(gauge(&body).uncounted, ["reasoning"], "{body}");

        let bytes = body.to_string().into_bytes();
        let request = Request::parse(&bytes).unwrap();
        let report = Report::on_sending(&request).with_usage(&usage);
        let anchored = Tokwise::new().measure(&request, Some(&report)).unwrap().gauge();
        assert_eq!((anchored.tokens, anchored.uncounted.len()), (90, 0), "{body}");
    }
}

#[test]
fn a_reasoning_item_is_counted_by_its_text_and_named_if_it_has_only_a_summary() {
    let after = |item: Value| gauge(&json!({"model": "grok-4", "input": [{"role": "user", "content": "When?"}, item]}));

    let whole = after(json!({"type": "reasoning", "content": [{"type": "reasoning_text", "text": THOUGHT}]}));
    assert_eq!((reasoning_tokens(&whole), whole.uncounted.len()), (THOUGHT_TOKENS, 0));

    let summary = after(json!({"type": "reasoning", "summary": [{"type": "summary_text", "text": THOUGHT}]}));
    assert_eq!(reasoning_tokens(&summary), 0);
    assert_eq!(summary.uncounted, ["reasoning"]);
}

#[test]
fn mistrals_chunks_of_thinking_tell_the_api() {
    let thinking = json!({"type": "thinking", "thinking": [{"type": "text", "text": THOUGHT}]});
    let body = json!({"model": "magistral-medium", "messages": [{"role": "assistant", "content": [thinking]}]});
    assert_eq!(gauge(&body).api, Some(Api::OpenAiChat));
}

#[test]
fn coheres_documents_are_counted() {
    let body = json!({"model": "command-a", "messages": [{"role": "user", "content": "When?"}]});
    let with_documents = merged(body.clone(), json!({"documents": [THOUGHT]}));
    assert!(gauge(&with_documents).tokens >= gauge(&body).tokens + THOUGHT_TOKENS);
}

#[test]
fn a_gateways_reasoning_option_is_claudes_thinking() {
    let plain = json!({"model": "anthropic/claude-sonnet-4.5", "messages": [{"role": "user", "content": "When?"}]});
    let tokens = |options: Value| gauge(&merged(plain.clone(), options)).tokens;
    let thinking = tokens(json!({"thinking": {"type": "enabled", "budget_tokens": 1024}}));
    assert_eq!(tokens(json!({"reasoning": {"effort": "low"}})), thinking);
    assert_eq!(tokens(json!({"reasoning": {"max_tokens": 1024}, "n": 1})), thinking);
    assert_eq!(tokens(json!({"reasoning": {"effort": "none"}})), gauge(&plain).tokens);
}
