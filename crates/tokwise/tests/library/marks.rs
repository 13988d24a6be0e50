//! Every way in which a request can ask for caching is seen.

use serde_json::{Value, json};
use tokwise::cache::{Lifetime, Split};
use tokwise::prune::{Options, Reason, State};
use tokwise::{Api, Request};

use crate::bodies::{Step, at, body, chars, talk};

const MINUTE: i64 = 60;
const HOUR: i64 = 3_600;

fn of_model(api: Api, model: &str) -> Value {
    let mut body = body(api, &talk(&[8_000]));
    body["model"] = model.into();
    body
}

/// What `later` is expected to read and write, this long after `first`.
fn forecast(first: &Value, later: &Value, seconds: i64) -> Split {
    let mut state = State::new();
    let mut send = |body: &Value, second: i64| {
        let body = body.to_string();
        let request = Request::parse(body.as_bytes()).unwrap();
        chars().prune(&request, &at(second), Some(&mut state)).unwrap().plan.forecast().unwrap().sent
    };
    send(first, 0);
    send(later, seconds)
}

fn is_warm_after(body: &Value, seconds: i64) -> bool {
    forecast(body, body, seconds).read > 8_000
}

fn with_last_part(mut body: Value, list: &str, part: Value) -> Value {
    body[list].as_array_mut().unwrap().last_mut().unwrap()["content"] = json!([part]);
    body
}

#[test]
fn a_top_level_mark_on_a_chat_body() {
    let mut body = of_model(Api::OpenAiChat, "anthropic/claude-opus-4.6");
    assert!(!is_warm_after(&body, MINUTE));
    body["cache_control"] = json!({"type": "ephemeral", "ttl": "1h"});
    assert!(is_warm_after(&body, 59 * MINUTE));
    assert!(!is_warm_after(&body, HOUR));
}

#[test]
fn a_mark_inside_a_document() {
    let inner = json!({"type": "text", "text": "A page.", "cache_control": {"type": "ephemeral"}});
    let document = json!({"type": "document", "source": {"type": "content", "content": [inner]}});
    let body = with_last_part(of_model(Api::Anthropic, "claude-opus-4-6"), "messages", document);
    assert!(is_warm_after(&body, MINUTE));

    let mut options = Options::off();
    options.mark_lifetime = Some(Lifetime::Long);
    let body = body.to_string();
    let request = Request::parse(body.as_bytes()).unwrap();
    let retimed: Value = serde_json::from_slice(&chars().prune(&request, &options, None).unwrap().body).unwrap();
    assert_eq!(retimed["messages"][4]["content"][0]["source"]["content"][0]["cache_control"]["ttl"], "1h");
}

#[test]
fn a_breakpoint_with_its_own_lifetime() {
    let plain = of_model(Api::OpenAiResponses, "gpt-6.1-sol");
    assert!(is_warm_after(&plain, 29 * MINUTE));
    assert!(!is_warm_after(&plain, HOUR));

    let breakpoint = json!({"mode": "explicit", "ttl": "12h"});
    let part = json!({"type": "input_text", "text": "Thanks.", "prompt_cache_breakpoint": breakpoint});
    assert!(is_warm_after(&with_last_part(plain, "input", part), 11 * HOUR));
}

#[test]
fn the_explicit_mode_caches_nothing_unmarked() {
    let mut body = of_model(Api::OpenAiResponses, "gpt-6.1-sol");
    body["prompt_cache_options"] = json!({"mode": "explicit"});
    let split = forecast(&body, &body, MINUTE);
    assert_eq!(split.fresh, split.total());
}

#[test]
fn only_older_openai_models_have_an_entry_behind_an_unmarked_preamble() {
    let read_by_another_history = |model: &str| {
        let opening = |text: &'static str| {
            let mut body = body(Api::OpenAiResponses, &[Step::User(text)]);
            body["model"] = model.into();
            body["instructions"] = "Mind".repeat(5_000).into();
            body
        };
        forecast(&opening("One."), &opening("Two."), MINUTE).read
    };
    assert!(read_by_another_history("gpt-4o") >= 5_000);
    assert_eq!(read_by_another_history("gpt-6.1-sol"), 0);
}

#[test]
fn an_unknown_lifetime_is_the_long_one() {
    assert!(is_warm_after(&of_model(Api::Gemini, "gemini-2.5-flash"), 20 * HOUR));
}

#[test]
fn a_list_of_messages_is_warm_unless_the_caller_says_that_it_is_not() {
    let list = json!({"messages": body(Api::Anthropic, &talk(&[5_000, 5_000, 9_000]))["messages"]}).to_string();
    let mut request = Request::parse(list.as_bytes()).unwrap();
    request.set_model("claude-opus-4-6");
    let reason = |options: &Options| chars().prune(&request, options, Some(&mut State::new())).unwrap().plan.reason();

    let mut options = at(0);
    assert_eq!(reason(&options), Reason::CacheIsWarm);
    options.lifetime = Lifetime::None;
    assert_eq!(reason(&options), Reason::NoCacheToLose);
}
