//! The gauge of a request that continues a stored response by `previous_response_id`.

use serde_json::{Value, json};
use tokwise::{Gauge, Report, Request, Stale, Tokwise, Usage};

use crate::bodies::gauge;

const PROMPT: u64 = 50_000;

fn first(model: &str) -> Value {
    let tools = json!([{"type": "function", "name": "read", "parameters": {"type": "object"}}]);
    let input = json!([{"role": "developer", "content": "Use metres."}, user("Hi")]);
    json!({"model": model, "instructions": "Be brief.", "tools": tools, "input": input})
}

/// The same request, with only these items after the response `resp_1`.
fn next(earlier: &Value, items: &[Value]) -> Value {
    let mut next = earlier.clone();
    next["previous_response_id"] = "resp_1".into();
    next["input"] = items.into();
    next
}

fn user(text: &str) -> Value {
    json!({"role": "user", "content": text})
}

fn call(id: usize) -> Value {
    json!({"type": "function_call", "id": format!("fc_{id}"), "call_id": id.to_string(), "name": "read", "arguments": "{}"})
}

fn result(id: usize) -> Value {
    json!({"type": "function_call_output", "call_id": id.to_string(), "output": "Buy milk."})
}

/// The stored form of a report on `request`, which the response `resp_1` answered.
fn report(request: &Value, output: u64, reasoning: u64) -> Value {
    let details = json!({"reasoning_tokens": reasoning});
    let usage = json!({"input_tokens": PROMPT, "output_tokens": output, "output_tokens_details": details});
    let response = json!({"object": "response", "id": "resp_1", "usage": usage});
    let usage = Usage::parse(response.to_string().as_bytes()).unwrap().unwrap();
    let report = Report::on_sending(&Request::parse(request.to_string().as_bytes()).unwrap());
    serde_json::to_value(report.with_usage(&usage)).unwrap()
}

fn anchored(request: &Value, report: &Value) -> Gauge {
    let report: Report = serde_json::from_value(report.clone()).unwrap();
    Tokwise::new().measure(&Request::parse(request.to_string().as_bytes()).unwrap(), Some(&report)).unwrap().gauge()
}

#[test]
fn a_chain_costs_what_the_same_history_does_in_full() {
    let said = vec![json!({"role": "assistant", "content": "Hello there"})];
    let three_calls: Vec<Value> = (0..3).map(call).collect();
    let three_results: Vec<Value> = (0..3).map(result).collect();
    // Each case has an answer, its output tokens, and the items that follow it.
    let cases = [
        ("gpt-4o", &said, 3, vec![user("Bye")]),
        ("gpt-4o", &vec![call(0)], 10, vec![result(0)]),
        ("gpt-4o", &three_calls, 44, three_results.clone()),
        ("gpt-5.2", &said, 6, vec![user("Bye")]),
        ("gpt-5.2", &vec![call(0)], 13, vec![result(0)]),
        ("gpt-5.2", &three_calls, 47, three_results),
    ];
    for (model, answer, output, items) in cases {
        let first = first(model);
        let mut full = first.clone();
        full["input"].as_array_mut().unwrap().extend(answer.iter().chain(&items).cloned());
        let got = anchored(&next(&first, &items), &report(&first, output, 0));
        assert_eq!(got.tokens, PROMPT + gauge(&full).tokens - gauge(&first).tokens, "{model} {answer:?}");
        assert!(got.history_is_reported && got.is_estimate && got.uncounted.is_empty(), "{got:?}");
    }
}

#[test]
fn stored_reasoning_is_read_until_the_turn_ends_unless_the_model_keeps_it() {
    let read = |model: &str, item: Value| {
        let first = first(model);
        let next = next(&first, &[item]);
        anchored(&next, &report(&first, 722, 700)).tokens - anchored(&next, &report(&first, 20, 0)).tokens
    };
    assert_eq!(read("gpt-5.2", result(0)), 702);
    assert_eq!(read("gpt-5.2", user("Bye")), 0);
    assert_eq!(read("gpt-5.6", user("Bye")), 702);
}

#[test]
fn a_report_from_the_middle_of_a_chain_anchors_the_next_link() {
    let first = first("gpt-4o");
    let mut middle = next(&first, &[user("Go on"), user("Please")]);
    middle["previous_response_id"] = "resp_0".into();
    let last = next(&first, &[user("Bye")]);
    let report_of_middle = report(&middle, 9, 0);
    assert_eq!(anchored(&last, &report_of_middle), anchored(&last, &report(&first, 9, 0)));
    assert_eq!(anchored(&middle, &report_of_middle).tokens, PROMPT);
}

#[test]
fn a_report_that_does_not_fit_the_link_says_why_and_leaves_the_history_uncounted() {
    let first = first("gpt-4o");
    let cases = [
        ("previous_response_id", json!("resp_2"), Stale::OtherResponse),
        ("instructions", json!("Be thorough."), Stale::HistoryChanged),
        ("instructions", json!(null), Stale::HistoryChanged),
        ("tools", json!([]), Stale::HistoryChanged),
        ("model", json!("gpt-5.2"), Stale::ModelChanged),
    ];
    for (key, value, why) in cases {
        let mut next = next(&first, &[user("Bye")]);
        next[key] = value;
        let got = anchored(&next, &report(&first, 9, 0));
        assert_eq!((got.stale, got.tokens), (Some(why), gauge(&next).tokens), "{key}");
        assert_eq!(got.uncounted, ["server-state"], "{key}");
    }
}

#[test]
fn a_report_needs_the_id_and_the_size_of_the_answer() {
    let first = first("gpt-4o");
    for (field, why) in [("response", Stale::OtherResponse), ("output_tokens", Stale::NoUsage)] {
        let mut report = report(&first, 9, 0);
        report.as_object_mut().unwrap().remove(field);
        assert_eq!(anchored(&next(&first, &[user("Bye")]), &report).stale, Some(why));
    }
}

#[test]
fn a_stored_item_among_the_new_ones_stays_uncounted() {
    for model in ["gpt-4o", "claude-haiku-4-5", "gemini-3.5-flash"] {
        let first = first(model);
        let next = next(&first, &[json!({"type": "item_reference", "id": "msg_1"}), user("Bye")]);
        let got = anchored(&next, &report(&first, 9, 0));
        assert!(got.tokens > PROMPT + 9, "{model}");
        assert_eq!(got.uncounted, ["server-state"], "{model}");
    }
}
