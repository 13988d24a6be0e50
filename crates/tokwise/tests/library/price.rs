//! The price before sending, with what the previous request left in the cache.

use jiff::{SignedDuration, Timestamp};
use rust_decimal::Decimal;
use serde_json::{Value, json};
use tokwise::{Api, Price, Report, Request, Usage};

use crate::bodies::{Step, body, cached, chars, read};

const SENT: Timestamp = Timestamp::constant(1_798_000_000, 0);

fn first() -> Vec<Step> {
    vec![Step::User("Look."), read("a", 78_000)]
}

fn second() -> Vec<Step> {
    [first(), vec![Step::Answer("Done."), Step::User("Thanks.")]].concat()
}

fn report(body: &Value, usage: Value) -> Report {
    let usage = Usage::parse(json!({"usage": usage}).to_string().as_bytes()).unwrap().unwrap();
    Report::on_sending(&Request::parse(body.to_string().as_bytes()).unwrap()).sent_at(SENT).with_usage(&usage)
}

fn written(body: &Value) -> Report {
    report(body, json!({"input_tokens": 0, "cache_creation_input_tokens": 78_000, "output_tokens": 3}))
}

/// The price after this many seconds, and the request's tokens.
fn price(body: &Value, report: Option<&Report>, seconds: i64) -> (Price, u64) {
    let history = chars().measure(&Request::parse(body.to_string().as_bytes()).unwrap(), report).unwrap();
    let gauge = history.gauge();
    (history.price(&gauge, SENT + SignedDuration::from_secs(seconds)), gauge.tokens)
}

/// Each pair is tokens, and their price in cents for a million.
fn dollars(charges: &[(u64, u64)]) -> Option<Decimal> {
    Some(Decimal::new(charges.iter().map(|(tokens, cents)| (tokens * cents) as i64).sum(), 8))
}

#[test]
fn a_warm_history_is_read_and_only_what_is_new_is_written() {
    let stored = serde_json::to_string(&written(&cached(&first()))).unwrap();
    let report = serde_json::from_str(&stored).unwrap();
    let (warm, tokens) = price(&cached(&second()), Some(&report), 299);
    assert_eq!(warm.expected_usd, dollars(&[(78_000, 50), (tokens - 78_000, 625)]));
    assert_eq!(warm.cold_usd, dollars(&[(tokens, 625)]));
    assert_eq!((warm.cache_read_tokens, warm.warm_seconds), (Some(78_000), Some(300)));

    let (late, _) = price(&cached(&second()), Some(&report), 300);
    assert_eq!((late.expected_usd, late.cache_read_tokens, late.warm_seconds), (warm.cold_usd, Some(0), None));
}

#[test]
fn an_hours_entry_lasts_an_hour_and_costs_more_to_write() {
    let for_an_hour = |steps: &[Step]| {
        let mut body = cached(steps);
        body["cache_control"]["ttl"] = "1h".into();
        body
    };
    let long = json!({"ephemeral_1h_input_tokens": 78_000});
    let usage = json!({"input_tokens": 0, "cache_creation_input_tokens": 78_000, "cache_creation": long});
    let (after_a_write, tokens) = price(&for_an_hour(&second()), Some(&report(&for_an_hour(&first()), usage)), 3_000);
    assert_eq!(after_a_write.expected_usd, dollars(&[(78_000, 50), (tokens - 78_000, 1_000)]));

    let only_read = report(&for_an_hour(&first()), json!({"input_tokens": 0, "cache_read_input_tokens": 78_000}));
    let (after_a_read, _) = price(&for_an_hour(&second()), Some(&only_read), 3_000);
    assert_eq!(after_a_read, after_a_write);
}

#[test]
fn a_mark_inside_a_message_or_the_system_prompt_writes_only_what_lies_before_it() {
    let fixed = json!({"type": "text", "text": "rule".repeat(5_000), "cache_control": {"type": "ephemeral"}});
    let blocks = json!([fixed, {"type": "text", "text": "news".repeat(60_000)}]);
    let mut in_system = body(Api::Anthropic, &[Step::User("Hi.")]);
    let mut in_message = in_system.clone();
    in_system["system"] = blocks.clone();
    in_message["messages"][0]["content"] = blocks;
    for body in [in_system, in_message] {
        let (cold, _) = price(&body, None, 0);
        let written = cold.cache_write_tokens;
        assert!(written.abs_diff(5_000) < 30, "{written}");
    }
}

#[test]
fn nothing_is_read_where_the_request_cannot_find_the_entry() {
    let report = written(&cached(&first()));
    let mut other_effort = cached(&second());
    other_effort["output_config"] = json!({"effort": "low"});
    let far_on = [first(), (0..10).map(|n| read(n, 10)).collect()].concat();
    let cases = [
        ("no mark", body(Api::Anthropic, &second())),
        ("another effort", other_effort),
        ("beyond the lookback", cached(&far_on)),
    ];
    for (name, body) in cases {
        let (price, _) = price(&body, Some(&report), 1);
        assert_eq!((price.cache_read_tokens, price.expected_usd), (Some(0), price.cold_usd), "{name}");
    }
}

#[test]
fn without_cache_figures_the_read_is_unknown_and_the_price_is_the_cold_one() {
    let bare = report(&cached(&first()), json!({"input_tokens": 78_000, "output_tokens": 3}));
    let edited = written(&cached(&[Step::User("Other."), read("a", 78_000)]));
    for report in [None, Some(&bare), Some(&edited)] {
        let (price, tokens) = price(&cached(&second()), report, 1);
        assert_eq!((price.cache_read_tokens, price.expected_usd), (None, dollars(&[(tokens, 625)])));
    }
}

#[test]
fn a_mark_on_the_system_prompt_leaves_the_messages_at_the_full_price() {
    let marked = |steps: &[Step]| {
        let mut body = body(Api::Anthropic, steps);
        body["system"] =
            json!([{"type": "text", "text": "rule".repeat(5_100), "cache_control": {"type": "ephemeral"}}]);
        body
    };
    let report = report(&marked(&first()), json!({"input_tokens": 78_000, "cache_read_input_tokens": 5_000}));
    let (price, tokens) = price(&marked(&second()), Some(&report), 1);
    assert_eq!(price.expected_usd, dollars(&[(5_000, 50), (tokens - 5_000, 500)]));
}

#[test]
fn a_provider_that_caches_by_itself_has_all_of_the_last_prompt() {
    let usage = json!({"prompt_tokens": 78_000, "prompt_tokens_details": {"cached_tokens": 0}});
    let report = report(&body(Api::OpenAiChat, &first()), usage);
    let (price, tokens) = price(&body(Api::OpenAiChat, &second()), Some(&report), 1);
    assert_eq!(price.expected_usd, dollars(&[(78_000, 125), (tokens - 78_000, 250)]));
    assert_eq!(price.cache_write_tokens, 0);
}

#[test]
fn a_bare_history_is_taken_for_marked_if_the_last_request_was_cached() {
    let bare = |steps: &[Step]| json!({"messages": body(Api::Anthropic, steps)["messages"]}).to_string();
    let [earlier, later] = [bare(&first()), bare(&second())];
    let [earlier, later] = [&earlier, &later].map(|body| {
        let mut request = Request::parse(body.as_bytes()).unwrap();
        request.set_model("claude-opus-4-6");
        request
    });
    let mut usage = Usage::new(78_000, 3);
    usage.cache_read_tokens = Some(78_000);
    let history = chars().measure(&later, Some(&Report::on_sending(&earlier).with_usage(&usage))).unwrap();
    let price = history.price(&history.with_draft("And now?", &[]).unwrap(), SENT);
    assert_eq!(price.cache_read_tokens, Some(78_000));
    assert!(price.expected_usd < Some(Decimal::new(4, 2)));
}
