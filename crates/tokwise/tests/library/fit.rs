//! Fitting a history to a budget.

use proptest::prelude::*;
use serde_json::{Value, json};
use tokwise::fit::Options;
use tokwise::{Api, Error, Request};

use crate::bodies::{Step, body, cached, chars, read};

/// The fitted body, and the report.
fn fit_with(body: &Value, options: &Options) -> tokwise::Result<(Value, Value)> {
    let bytes = body.to_string().into_bytes();
    let request = Request::parse(&bytes)?;
    let fitted = chars().fit(&request, options)?;
    Ok((serde_json::from_slice(&fitted.body).unwrap(), json!(fitted)))
}

fn fit(body: &Value, max_tokens: u64) -> (Value, Value) {
    fit_with(body, &Options::new(max_tokens)).unwrap()
}

fn tokens(body: &Value) -> u64 {
    chars().gauge(&Request::parse(body.to_string().as_bytes()).unwrap()).unwrap().tokens
}

fn history(body: &Value) -> &[Value] {
    ["messages", "input", "contents"].iter().find_map(|key| body[key].as_array()).unwrap()
}

fn long(tokens: usize) -> &'static str {
    "word".repeat(tokens).leak()
}

/// A turn for each list of the sizes of its results. The model has not answered the last result yet.
fn turns(results: &[Vec<usize>]) -> Vec<Step> {
    let turn = |sizes: &Vec<usize>| {
        let reads = sizes.iter().map(|&size| read("f", size));
        [Step::User("Look at it again.")]
            .into_iter()
            .chain(reads)
            .chain([Step::Answer("That is all there is.")])
            .collect()
    };
    let mut steps: Vec<Step> = results.iter().flat_map::<Vec<Step>, _>(turn).collect();
    steps.pop();
    steps
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_fitted_request_is_within_its_budget_and_is_whole_turns_of_the_original(
        results in prop::collection::vec(prop::collection::vec(1..300usize, 0..4), 1..7),
        percent in 0..110u64,
        api in prop::sample::select(Api::ALL),
    ) {
        let original = body(api, &turns(&results));
        let budget = tokens(&original) * percent / 100;
        let (fitted, report) = match fit_with(&original, &Options::new(budget)) {
            Err(Error::DoesNotFit { needed, .. }) => {
                prop_assert!(needed > budget);
                let (smallest, _) = fit(&original, needed);
                prop_assert_eq!(tokens(&smallest), needed);
                return Ok(());
            }
            fitted => fitted.unwrap(),
        };
        prop_assert!(tokens(&fitted) <= budget);
        prop_assert_eq!(&report["tokens_after"], tokens(&fitted));
        prop_assert_eq!(fitted == original, tokens(&original) <= budget);

        let dropped = report["dropped_turns"].as_u64().unwrap() as usize;
        let later = body(api, &turns(&results[dropped..]));
        let kept = &history(&original)[history(&original).len() - history(&later).len()..];
        prop_assert_eq!(history(&fitted).len(), kept.len());
        prop_assert_eq!(history(&fitted).last(), kept.last());
        let changed: Vec<_> = history(&fitted).iter().zip(kept).filter(|(now, before)| now != before).collect();
        prop_assert_eq!(changed.len(), report["cleared"].as_array().unwrap().len());
        prop_assert!(changed.iter().all(|(now, _)| now.to_string().contains(tokwise::prune::PLACEHOLDER)));
    }
}

#[test]
fn results_go_first_and_no_more_of_them_than_must() {
    let original = body(Api::Anthropic, &turns(&[vec![1_000, 1_000], vec![1_000], vec![]]));
    let (_, report) = fit(&original, tokens(&original) - 1_500);
    assert_eq!(report["dropped_turns"], 0);
    assert_eq!(
        report["cleared"].as_array().unwrap().iter().map(|each| &each["id"]).collect::<Vec<_>>(),
        ["call_1", "call_2"]
    );
}

#[test]
fn a_result_comes_back_where_a_dropped_turn_has_made_room() {
    let steps =
        [Step::User(long(5_000)), Step::Answer("Yes."), Step::User("Read."), read("a", 900), Step::Answer("Done.")];
    let (fitted, report) = fit(&body(Api::OpenAiChat, &steps), 2_000);
    assert_eq!([&report["dropped_messages"], &report["cleared"]], [&json!([0, 1]), &json!([])]);
    assert_eq!(fitted["messages"][0]["content"], "Read.");
}

#[test]
fn a_kept_tools_results_go_only_with_their_turn() {
    let original = body(Api::OpenAiChat, &turns(&[vec![1_000], vec![1_000], vec![]]));
    let mut options = Options::new(1_500);
    options.keep_tools = vec!["re*".into()];
    let (_, report) = fit_with(&original, &options).unwrap();
    assert_eq!([&report["dropped_turns"], &report["cleared"]], [&json!(1), &json!([])]);
}

#[test]
fn instructions_stay_and_a_call_is_never_parted_from_its_result() {
    let original = json!({"model": "gpt-4o", "input": [
        {"role": "developer", "content": "Be brief."},
        {"role": "user", "content": long(500)},
        {"role": "developer", "content": "Answer in French."},
        {"type": "function_call", "call_id": "a", "name": "wait", "arguments": "{}"},
        {"role": "user", "content": "Hurry."},
        {"type": "function_call_output", "call_id": "a", "output": "ok"},
        {"role": "assistant", "content": "Done."},
        {"role": "user", "content": "Well?"},
    ]});
    let (_, report) = fit(&original, 200);
    assert_eq!(report["dropped_messages"], json!([1, 3, 4, 5, 6]));

    let indented = format!("\u{FEFF}{original:#}\r\n");
    let request = Request::parse(indented.as_bytes()).unwrap();
    let mut want = original.clone();
    want["input"] = [0, 2, 7].map(|kept| original["input"][kept].clone()).into();
    assert_eq!(chars().fit(&request, &Options::new(200)).unwrap().body, format!("\u{FEFF}{want:#}\r\n").as_bytes());
}

#[test]
fn an_attachment_behind_a_result_begins_no_turn() {
    let steps = [Step::User(long(500)), read("a", 10), Step::User("This is the file.")];
    let refusal = fit_with(&body(Api::OpenAiChat, &steps), &Options::new(100)).unwrap_err();
    assert!(refusal.to_string().contains("a last turn of 4 messages"), "{refusal}");
}

#[test]
fn a_summary_or_the_last_cache_mark_goes_only_with_a_note() {
    let steps = [Step::User(long(500)), Step::Answer("Yes."), Step::User("More.")];
    let mut compacted = body(Api::OpenAiResponses, &steps);
    compacted["input"][1] = json!({"type": "compaction", "encrypted_content": "c2ln"});
    let (_, report) = fit(&compacted, 100);
    assert!(report["notes"][0].as_str().unwrap().contains("compaction"));

    let mut marked = body(Api::Anthropic, &steps);
    marked["messages"][1]["content"] =
        json!([{"type": "text", "text": "Yes.", "cache_control": {"type": "ephemeral"}}]);
    let (_, report) = fit(&marked, 100);
    assert!(report["notes"][0].as_str().unwrap().starts_with("the last cache mark went"));
    assert_eq!(report["rewrite_usd"], Value::Null);
}

#[test]
fn only_what_lies_before_a_mark_stays_in_the_cache() {
    let mut original = cached(&[Step::User(long(5_000)), Step::Answer("Yes."), Step::User("More.")]);
    let fixed = json!({"type": "text", "text": long(5_000), "cache_control": {"type": "ephemeral"}});
    original["system"] = json!([fixed, {"type": "text", "text": long(60_000)}]);
    let (_, report) = fit(&original, 66_000);
    let rewritten = report["rewritten_tokens"].as_u64().unwrap();
    assert!(rewritten.abs_diff(60_000) < 30, "{rewritten}");
}

#[test]
fn no_turn_goes_where_the_server_holds_the_start() {
    let mut original = body(Api::OpenAiResponses, &[Step::User(long(500)), Step::Answer("Yes."), Step::User("More.")]);
    original["previous_response_id"] = "resp_1".into();
    assert!(matches!(fit_with(&original, &Options::new(100)), Err(Error::DoesNotFit { needed: 500.., .. })));
}

fn with_thinking(model: &str) -> Value {
    let thinking = json!({"type": "thinking", "thinking": "", "signature": "c2ln"});
    let mut body =
        cached(&[Step::User("Look."), read("a", 3_000), read("b", 3_000), Step::Answer("Done."), Step::User("Go on.")]);
    for message in [1, 3] {
        body["messages"][message]["content"].as_array_mut().unwrap().insert(0, thinking.clone());
    }
    body["messages"][5]["content"] = json!([thinking]);
    body["model"] = model.into();
    body
}

#[test]
fn a_bound_claude_loses_the_thinking_behind_the_edit_since_it_would_refuse_it() {
    let (fitted, report) = fit(&with_thinking("claude-opus-5-6"), 4_000);
    let kinds = |message: &Value| message["content"].as_array().map(|blocks| blocks[0]["type"].clone());
    let kinds: Vec<_> = history(&fitted).iter().filter_map(kinds).collect();
    assert_eq!(kinds, ["thinking", "tool_result", "tool_use", "tool_result"]);
    assert_eq!([&report["lost_reasoning"], &report["dropped_messages"]], [&json!(2), &json!([5])]);
    assert!(report["notes"][0].as_str().unwrap().contains("2 of the answers that stay was taken out"));

    let (fitted, report) = fit(&with_thinking("claude-opus-4-6"), 4_000);
    assert_eq!(fitted.to_string().matches("signature").count(), 3);
    assert_eq!([&report["lost_reasoning"], &report["notes"]], [&json!(0), &json!([])]);
}

#[test]
fn a_bound_gpt_keeps_its_reasoning_items_and_the_report_says_that_they_are_dropped() {
    let mut original = body(Api::OpenAiResponses, &turns(&[vec![3_000], vec![]]));
    original["model"] = "gpt-6.2-sol".into();
    original["input"].as_array_mut().unwrap().insert(3, json!({"type": "reasoning", "encrypted_content": "c2ln"}));
    let (fitted, report) = fit(&original, 500);
    assert_eq!(fitted["input"][3]["type"], "reasoning");
    assert!(
        report["notes"][0].as_str().unwrap().ends_with("the provider will drop that of 1 of the answers that stay")
    );
}

#[test]
fn the_rewrite_of_a_cache_is_priced_as_a_write_in_place_of_a_read() {
    let (_, report) = fit(&with_thinking("claude-opus-4-6"), 6_000);
    assert_eq!(report["rewritten_tokens"], 0, "what is left is below this model's smallest entry");

    let original = cached(&turns(&[vec![9_000, 9_000], vec![]]));
    let (_, report) = fit(&original, 10_000);
    assert_eq!(report["rewritten_tokens"], report["tokens_after"]);
    let dollars: f64 = report["rewrite_usd"].as_str().unwrap().parse().unwrap();
    assert!((dollars - report["tokens_after"].as_f64().unwrap() * (6.25 - 0.5) / 1e6).abs() < 1e-9);
}
