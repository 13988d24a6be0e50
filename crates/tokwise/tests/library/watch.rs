use std::sync::Arc;

use serde_json::{Value, json};
use tokwise::cache::{Cause, Lifetime};
use tokwise::prune::{Options, Reason};
use tokwise::watch::{Outcome, Query, Record, Store, Watcher};
use tokwise::{Api, Usage};

use crate::bodies::Step::{self, Answer, User};
use crate::bodies::{body, cached, chars, read, send, talk};

/// The provider reads `read` tokens from its cache and writes `written`.
fn exchange(watcher: &Watcher, body: &Value, second: i64, [read, written]: [u64; 2]) -> Outcome {
    let mut usage = Usage::new(read + written, 0);
    (usage.cache_read_tokens, usage.cache_write_tokens) = (Some(read), Some(written));
    usage.cache_write_long_tokens = Some(written).filter(|_| body["long"] == true);
    send(watcher, body, second).pending.settle(usage, watcher.tokwise().catalogue())
}

fn threshold() -> Watcher {
    let mut options = Options::threshold();
    (options.protect, options.minimum) = (15_000, 1);
    Watcher::new(chars(), options)
}

fn then(earlier: &[Step], more: &[Step]) -> Vec<Step> {
    [earlier, more].concat()
}

#[test]
fn a_rewrite_is_charged_and_later_savings_are_at_the_price_of_a_read() {
    let watcher = threshold();
    let second = then(&talk(&[5_008, 9_000]), &[read("new", 1_000)]);

    let opening = exchange(&watcher, &cached(&talk(&[5_008, 9_000])), 0, [0, 14_024]);
    assert_eq!((opening.saved_tokens, opening.saved_usd), (0, Some(0.into())));
    let rewrite = exchange(&watcher, &cached(&second), 10, [0, 10_028]);
    assert_eq!((rewrite.saved_tokens, rewrite.miss.unwrap().cause), (5_000, Cause::Pruned));
    // Untouched: 14,024 read and 1,004 written, for $0.0133. As sent: 10,028 written, for $0.0627.
    assert_eq!(rewrite.saved_usd.unwrap().round_dp(3), "-0.049".parse().unwrap());
    let later = exchange(&watcher, &cached(&then(&second, &[Answer("Ok."), User("Go.")])), 20, [10_028, 2]);
    assert_eq!((later.saved_usd, later.miss, later.conversation), ("0.0025".parse().ok(), None, opening.conversation));
}

#[test]
fn asking_again_for_a_cleared_result_is_debited() {
    let (watcher, first) = (threshold(), talk(&[5_008, 10_000]));
    assert_eq!(exchange(&watcher, &cached(&first), 0, [0, 10_024]).saved_tokens, 5_000);
    let again = exchange(&watcher, &cached(&then(&first, &[read(0, 4_000)])), 10, [10_024, 4_004]);
    // Untouched, this request would not have been sent.
    assert_eq!(again.saved_tokens, -14_028);
    assert!(again.saved_usd.unwrap() < -again.cost_usd.unwrap());
    let later = then(&first, &[read(0, 4_000), Answer("Ok."), User("Go.")]);
    assert_eq!(exchange(&watcher, &cached(&later), 20, [14_028, 1]).saved_tokens, 5_000 - 4_004);
}

#[test]
fn a_reminder_that_comes_and_goes_hides_no_loss() {
    let reminded = |steps: &[Step]| {
        let mut body = cached(steps);
        let last = &mut body["messages"].as_array_mut().unwrap().last_mut().unwrap()["content"];
        last.as_array_mut().unwrap().push(json!({"type": "text", "text": "Mind the list."}));
        body
    };
    let (watcher, first) = (threshold(), then(&talk(&[5_008, 10_000]), &[read("new", 10)]));
    let opening = exchange(&watcher, &reminded(&first), 0, [0, 10_040]);
    let again = exchange(&watcher, &reminded(&then(&first, &[read(0, 4_000)])), 10, [0, 14_044]);
    assert_eq!((again.conversation, again.miss.unwrap().cause), (opening.conversation, Cause::MessageChanged(8)));
    assert_eq!(again.saved_tokens, 5_000 - 4_004);
}

#[test]
fn a_users_deployment_keeps_its_own_price_and_window() {
    let file = "[models.mine]\nlike = 'gpt-4o'\nwindow = 64000\nprices.input = 4.5";
    let catalogue = tokwise::Catalogue::built_in().with_overrides(file).unwrap();
    let watcher = Watcher::new(chars().with_catalogue(catalogue.clone()), Options::off());
    let mut usage = Usage::new(60_000, 0);
    usage.model = Some("gpt-4o-2024-08-06".into());
    let outcome = send(&watcher, &json!({"model": "mine", "messages": []}), 0).pending.settle(usage, &catalogue);
    assert_eq!((outcome.window, outcome.cost_usd), (Some(64_000), "0.27".parse().ok()));
}

#[test]
fn a_miss_names_its_cause_and_price() {
    let first = talk(&[10_000]);
    let miss = |second: i64, change: &dyn Fn(&mut Value)| {
        let watcher = Watcher::new(chars(), Options::off());
        exchange(&watcher, &cached(&first), 0, [0, 10_010]);
        let mut later = cached(&then(&first, &[Answer("Ok."), User("Go.")]));
        change(&mut later);
        exchange(&watcher, &later, second, [0, 10_010]).miss.unwrap()
    };
    assert_eq!(miss(300, &|_| ()).cause, Cause::Expired);
    assert_eq!(miss(300, &|_| ()).cost_usd.unwrap().round_dp(3), "0.058".parse().unwrap());
    assert_eq!(miss(9, &|_| ()).cause, Cause::Unknown);
    assert_eq!(miss(9, &|body| body["model"] = "claude-haiku-4-5".into()).cause, Cause::ModelChanged);
    assert_eq!(miss(9, &|body| body["system"] = "Be kind.".into()).cause, Cause::SystemChanged);
    assert_eq!(miss(9, &|body| body["tools"] = json!([{"name": "new"}])).cause, Cause::ToolsChanged);
    assert_eq!(miss(9, &|body| body["messages"][0]["content"] = "See.".into()).cause, Cause::MessageChanged(0));
    assert_eq!(miss(9, &|body| body["messages"][3]["content"] = "Did.".into()).cause, Cause::MessageChanged(3));
}

#[test]
fn the_longer_lifetime_loses_on_writes_and_wins_after_a_pause() {
    let mut options = Options::off();
    options.mark_lifetime = Some(Lifetime::Long);
    let (watcher, first) = (Watcher::new(chars(), options), talk(&[10_000]));
    let long = |steps: &[Step]| {
        let mut body = cached(steps);
        body["long"] = true.into();
        body
    };
    assert_eq!(exchange(&watcher, &long(&first), 0, [0, 10_000]).saved_usd, "-0.0375".parse().ok());
    let paused = exchange(&watcher, &long(&then(&first, &[Answer("Ok."), User("Go.")])), 900, [10_000, 0]);
    assert_eq!(paused.saved_usd, "0.0575".parse().ok());
}

#[test]
fn two_conversations_that_open_alike_are_told_apart() {
    let watcher = Watcher::new(chars(), Options::off());
    let name = |steps: &[Step], second| send(&watcher, &cached(steps), second).pending.conversation();
    let (a, b) = ([User("Hi"), Answer("A"), User("a")], [User("Hi"), Answer("B"), User("b")]);
    let names = [name(&a, 0), name(&b, 1)];
    assert_ne!(names[0], names[1]);
    assert_eq!([name(&then(&a, &b[1..]), 2), name(&then(&b, &a[1..]), 3)], names);
}

struct Away;

impl Store for Away {
    fn recall(&self, _: &Query) -> Result<Option<Record>, Box<dyn std::error::Error + Send + Sync>> {
        Ok(None)
    }

    fn remember(&self, _: &Record) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        Err("it went away".into())
    }
}

#[test]
fn a_clearing_that_cannot_be_shared_is_not_made() {
    let outgoing = send(&threshold().with_store(Arc::new(Away)), &cached(&talk(&[20_000])), 0);
    assert_eq!((outgoing.body, outgoing.reason), (None, Reason::StateOutOfReach));
}

#[test]
fn a_miss_names_the_setting_that_changed() {
    let first = talk(&[10_000]);
    let later = then(&first, &[Answer("Ok."), User("Go.")]);
    let cases = [
        (Api::Anthropic, "output_config", json!({"effort": "low"}), "effort"),
        (Api::Anthropic, "speed", json!("fast"), "speed"),
        (Api::OpenAiChat, "reasoning_effort", json!("low"), "effort"),
        (Api::OpenAiChat, "verbosity", json!("low"), "verbosity"),
        (Api::OpenAiResponses, "text", json!({"verbosity": "low"}), "verbosity"),
        (Api::OpenAiResponses, "prompt_cache_key", json!("other"), "prompt_cache_key"),
        (Api::OpenAiResponses, "service_tier", json!("flex"), "service_tier"),
    ];
    for (api, field, value, setting) in cases {
        let spelled = |steps: &[Step]| if api == Api::Anthropic { cached(steps) } else { body(api, steps) };
        let watcher = Watcher::new(chars(), Options::off());
        exchange(&watcher, &spelled(&first), 0, [0, 10_010]);
        let mut changed = spelled(&later);
        changed[field] = value;
        let miss = exchange(&watcher, &changed, 9, [0, 10_012]).miss.unwrap();
        assert_eq!((miss.cause, miss.setting), (Cause::SettingsChanged, Some(setting)), "{field}");
    }
}

#[test]
fn a_model_switch_that_drops_the_thinking_is_the_same_conversation() {
    let watcher = Watcher::new(chars(), Options::off());
    let first = then(&talk(&[10_000]), &[read("new", 10)]);
    let mut thinking = cached(&first);
    for message in [1, 5] {
        let thought = json!({"type": "thinking", "thinking": "Hm.", "signature": "c2ln"});
        thinking["messages"][message]["content"].as_array_mut().unwrap().insert(0, thought);
    }
    let opening = exchange(&watcher, &thinking, 0, [0, 10_030]);

    let mut switched = cached(&then(&first, &[Answer("Ok."), User("Go.")]));
    switched["model"] = "claude-sonnet-4-6".into();
    let later = exchange(&watcher, &switched, 9, [0, 10_030]);
    assert_eq!((later.conversation, later.miss.unwrap().cause), (opening.conversation, Cause::ModelChanged));
}

#[test]
fn a_chain_of_responses_is_one_conversation() {
    let watcher = Watcher::new(chars(), Options::off());
    let link = |previous: Option<&str>, id: &str, second: i64| {
        let request = json!({"model": "gpt-4o", "previous_response_id": previous, "input": "Go on."});
        let usage = json!({"input_tokens": 9, "output_tokens": 1});
        let response = json!({"id": id, "object": "response", "model": "gpt-4o", "usage": usage});
        let usage = Usage::parse(response.to_string().as_bytes()).unwrap().unwrap();
        send(&watcher, &request, second).pending.settle(usage, watcher.tokwise().catalogue()).conversation
    };
    let name = link(None, "resp_1", 0);
    assert_ne!(link(None, "resp_other", 1), name);
    assert_eq!(link(Some("resp_1"), "resp_2", 2), name);
    assert_eq!(link(Some("resp_2"), "resp_3", 3), name);
}
