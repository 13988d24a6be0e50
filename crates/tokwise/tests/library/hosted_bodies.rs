//! What is particular to the bodies of Bedrock, Vertex, Ollama and Interactions. The tests that go through every API
//! cover the rest.

use serde_json::{Value, json};
use tokwise::cache::Lifetime;
use tokwise::prune::{Options, PROVIDER_CLEARING_BETA};
use tokwise::watch::Watcher;
use tokwise::{Api, Request, Usage, keep};

use crate::bodies::{Step, body, chars, gauge, read, send, talk};

fn pruned(body: &Value, options: &Options) -> Value {
    let text = body.to_string();
    serde_json::from_slice(&chars().prune(&Request::parse(text.as_bytes()).unwrap(), options, None).unwrap().body)
        .unwrap()
}

#[test]
fn claude_reads_the_same_through_converse_as_through_its_own_api() {
    let schema = json!({"type": "object", "properties": {"path": {"type": "string"}}});
    let mut own = body(Api::Anthropic, &talk(&[50]));
    own["tools"] = json!([{"name": "read", "description": "Reads.", "input_schema": schema}]);
    own["tool_choice"] = json!({"type": "tool", "name": "read"});
    own["output_config"] = json!({"format": {"type": "json_schema", "schema": schema}});

    let mark = json!({"cachePoint": {"type": "default"}});
    let mut converse = body(Api::BedrockConverse, &talk(&[50]));
    converse["system"] = json!([{"text": "Be brief."}, mark]);
    let tool = json!({"toolSpec": {"name": "read", "description": "Reads.", "inputSchema": {"json": schema}}});
    converse["toolConfig"] = json!({"tools": [tool, mark], "toolChoice": {"tool": {"name": "read"}}});
    converse["outputConfig"] = json!({"textFormat": {"structure": {"jsonSchema": {"schema": schema.to_string()}}}});
    let got = gauge(&converse);
    assert_eq!((got.tokens, got.host.as_deref(), got.uncounted.len()), (gauge(&own).tokens, Some("bedrock"), 0));
}

#[test]
fn gemini_reads_the_same_through_interactions_but_that_is_an_estimate() {
    let [own, steps] = [Api::Gemini, Api::GeminiInteractions].map(|api| gauge(&body(api, &talk(&[50]))));
    assert_eq!((steps.tokens, own.is_estimate, steps.is_estimate), (own.tokens, false, true));
    let chained = gauge(&json!({"model": "gemini-2.5-flash", "input": "Hi", "previous_interaction_id": "a"}));
    assert_eq!(chained.uncounted, ["server-state"]);
}

#[test]
fn ollamas_window_is_the_one_that_the_request_sets() {
    let with = |options: Value| gauge(&json!({"model": "qwen3:4b", "prompt": "Hi", "options": options})).window;
    assert_eq!([with(json!({"num_ctx": 8_192})), with(json!({}))], [Some(8_192), None]);
}

#[test]
fn converses_marks_are_retimed_in_their_own_blocks() {
    let mut converse = body(Api::BedrockConverse, &talk(&[5]));
    converse["messages"][0]["content"] = json!([{"text": "Look."}, {"cachePoint": {"type": "default"}}]);
    let mut options = Options::off();
    options.mark_lifetime = Some(Lifetime::Long);
    assert_eq!(
        pruned(&converse, &options)["messages"][0]["content"][1],
        json!({"cachePoint": {"type": "default", "ttl": "1h"}})
    );
}

/// The second request of a conversation without marks, as it is sent by a watcher that keeps the cache warm.
fn second_request(spell: impl Fn(&[Step]) -> Value) -> Value {
    let watcher = Watcher::new(chars(), Options::off()).with_keeping(keep::Options::auto());
    let steps = [Step::User("Look."), read("a", 5_000), Step::Answer("Done."), Step::User("Go on.")];
    send(&watcher, &spell(&steps[..2]), 0).pending.settle(Usage::new(5_020, 9), watcher.tokwise().catalogue());
    serde_json::from_slice(&send(&watcher, &spell(&steps), 10).body.unwrap()).unwrap()
}

#[test]
fn marks_are_added_as_each_cloud_takes_them() {
    let converse = second_request(|steps| body(Api::BedrockConverse, steps));
    assert_eq!(converse["messages"][4]["content"], json!([{"text": "Go on."}, {"cachePoint": {"type": "default"}}]));

    let invoked = second_request(|steps| {
        let mut body = body(Api::Anthropic, steps);
        body["anthropic_version"] = "bedrock-2023-05-31".into();
        body
    });
    assert!(invoked["cache_control"].is_null() && invoked["messages"].to_string().contains("cache_control"));
}

#[test]
fn bedrock_is_told_of_the_providers_clearing_in_the_body() {
    let mut options = Options::threshold();
    options.provider_clearing = true;
    let betas = |version: &str, own: Value| {
        let mut body = body(Api::Anthropic, &talk(&[5]));
        body["anthropic_version"] = version.into();
        body.as_object_mut().unwrap().extend(own.as_object().unwrap().clone());
        pruned(&body, &options)["anthropic_beta"].clone()
    };
    assert_eq!(betas("bedrock-2023-05-31", json!({})), json!([PROVIDER_CLEARING_BETA]));
    assert_eq!(betas("bedrock-2023-05-31", json!({"anthropic_beta": ["own"]})), json!(["own", PROVIDER_CLEARING_BETA]));
    assert_eq!(betas("vertex-2023-10-16", json!({})), Value::Null);
}

#[test]
fn an_answer_keeps_the_premium_of_the_name_that_was_asked_for() {
    let watcher = Watcher::new(chars(), Options::off());
    let mut usage = Usage::new(1_000_000, 0);
    usage.model = Some("claude-opus-4-6".into());
    let outcome = send(&watcher, &body(Api::BedrockConverse, &talk(&[5])), 0)
        .pending
        .settle(usage, watcher.tokwise().catalogue());
    assert_eq!((outcome.cost_usd, outcome.host.as_deref()), ("5.5".parse().ok(), Some("bedrock")));
}

#[test]
fn a_deployment_that_answers_as_a_fine_tuned_model_does_not_cost_what_its_base_does() {
    let watcher = Watcher::new(chars(), Options::off());
    let mut usage = Usage::new(1_000_000, 0);
    usage.model = Some("gpt-5.ft-0e20".into());
    let sent = send(&watcher, &body(Api::OpenAiChat, &talk(&[5])), 0);
    assert_eq!(sent.pending.settle(usage, watcher.tokwise().catalogue()).cost_usd, None);
}

#[test]
fn a_field_that_two_apis_share_does_not_decide_which_it_is() {
    let hi = json!([{"role": "user", "content": "Hi"}]);
    let drawn = json!([{"role": "assistant", "content": "", "images": [{"type": "image_url"}]}]);
    let cases = [
        (json!({"model": "vendor/painter", "messages": drawn}), Api::OpenAiChat),
        (json!({"model": "gpt-4o", "messages": hi, "options": {}}), Api::OpenAiChat),
        (json!({"input": "Hi", "agent": {"type": "agent_reference"}}), Api::OpenAiResponses),
        (json!({"modelId": "m", "anthropic_version": "bedrock-2023-05-31", "messages": hi}), Api::Anthropic),
        (json!({"model": "llama3", "prompt": "Hi", "stream": false}), Api::Ollama),
    ];
    for (body, want) in cases {
        assert_eq!(Request::parse(body.to_string().as_bytes()).unwrap().api(), want, "{body}");
    }
}

#[test]
fn litellms_thinking_blocks_count_as_the_same_reasoning_in_a_field_does() {
    let tokens = |key: &str, value: Value| {
        let answer = json!({"role": "assistant", "content": "So.", key: value});
        gauge(&json!({"model": "claude-sonnet-4-6", "n": 1, "messages": [{"role": "user", "content": "Hi"}, answer]}))
            .tokens
    };
    let thought = "Let me see. ".repeat(50);
    let in_blocks = tokens("thinking_blocks", json!([{"type": "thinking", "thinking": thought}]));
    assert_eq!(in_blocks, tokens("reasoning_content", json!(thought)));
    assert!(in_blocks > tokens("thinking_blocks", json!([])));
}

#[test]
fn a_damaged_body_of_each_names_the_place_and_the_cause() {
    let cases = [
        (
            json!({"modelId": "m", "messages": [{"role": "user", "content": [{}]}]}),
            "/messages/0/content/0: expected a block such as",
        ),
        (
            json!({"messages": [{"role": "user", "content": [{"toolUse": {}}]}]}),
            "/messages/0/content/0/toolUse: `name` is missing",
        ),
        (json!({"options": {}, "messages": [{"role": "user", "images": 1}]}), "/messages/0/images: expected an array"),
        (json!({"system_instruction": "", "input": [{"type": "text"}]}), "/input/0: `text` is missing"),
    ];
    for (body, want) in cases {
        let error = Request::parse(body.to_string().as_bytes()).unwrap_err().to_string();
        assert!(error.starts_with(want), "{error}");
    }
}
