use proptest::prelude::*;
use serde_json::{Value, json};
use tokwise::cache::Lifetime;
use tokwise::prune::{Item, Kind, Options, PLACEHOLDER, Reason, State};
use tokwise::{Api, Request};

use crate::bodies::Step::{self, User};
use crate::bodies::{body, chars, read, recording, talk};

fn small() -> Options {
    let mut options = Options::threshold();
    (options.protect, options.minimum) = (400, 200);
    options
}

fn pruned(body: &Value, options: &Options, state: Option<&mut State>) -> (Value, usize, Reason) {
    let bytes = body.to_string();
    let request = Request::parse(bytes.as_bytes()).unwrap();
    let pruned = chars().prune(&request, options, state).unwrap();
    (serde_json::from_slice(&pruned.body).unwrap(), pruned.plan.indices().len(), pruned.plan.reason())
}

#[test]
fn the_limits_are_strict_and_a_result_goes_whole() {
    let cases: [(&[usize], usize); 6] = [
        (&[200, 200], 0),
        (&[201, 200], 1),
        (&[120, 79, 400], 0),
        (&[120, 80, 400], 2),
        (&[9, 300, 150], 2),
        (&[8, 192, 400], 1),
    ];
    for (sizes, want) in cases {
        for &api in Api::ALL {
            let (once, cleared, _) = pruned(&body(api, &talk(sizes)), &small(), None);
            assert_eq!((cleared, once.to_string().matches(PLACEHOLDER).count()), (want, want), "{api} {sizes:?}");
            assert_eq!(pruned(&once, &small(), None).0, once, "pruning twice, {api} {sizes:?}");
        }
    }
}

#[test]
fn every_other_byte_survives() {
    let spelled = |result: &str| {
        format!(
            "\u{feff} {{\"z\" :1.10,\"system\":\"\\ud83d\\/\",\r\n\"model\":\"claude-opus-4-6\",\"messages\":[{{\"role\":\"user\",\"content\":\
             [{{\"type\":\"tool_result\", \"content\": {result} ,\"is_error\":true}},{{\"type\":\"new\",\"n\":12345678901234567890123}}]}},\
             {{\"role\":\"assistant\",\"content\":\"Ok\"}},{{\"role\":\"user\",\"content\":\"Go\"}}]}}\n"
        )
    };
    let long = "x".repeat(4_000);
    let marked =
        |text: &str| format!(r#"[{{"type":"text","text":"{text}","cache_control":{{ "type": "ephemeral" }}}}]"#);
    for (before, after) in [(format!("\"{long}\""), format!("\"{PLACEHOLDER}\"")), (marked(&long), marked(PLACEHOLDER))]
    {
        let body = spelled(&before);
        let request = Request::parse(body.as_bytes()).unwrap();
        assert_eq!(str::from_utf8(&chars().prune(&request, &small(), None).unwrap().body).unwrap(), spelled(&after));
    }
}

#[test]
fn unread_kept_and_tool_loading_results_protect_but_never_go() {
    let big = |tool| Step::Tool(tool, String::new(), "x".repeat(2_000));
    let steps = [User("Look."), read("old", 250), big("mcp__docs"), big("search"), User("More."), read("unread", 900)];
    let mut request = body(Api::Anthropic, &steps);
    request["messages"][6]["content"][0]["content"] =
        json!([{"type": "text", "text": "x".repeat(2_000)}, {"type": "tool_reference"}]);
    let mut options = small();
    options.keep_tools = vec!["mcp__*".into()];
    assert_eq!(pruned(&request, &options, None).1, 1);
    options.minimum = 251;
    assert_eq!(pruned(&request, &options, None).2.to_string(), "the unprotected results hold only 250 tokens");
}

#[test]
fn a_cleared_result_keeps_what_it_says_besides_its_text() {
    let long = "x".repeat(4_000);
    let cleared = |api, pointer: &str, payload: Value| {
        let mut request = body(api, &talk(&[0, 500]));
        *request.pointer_mut(pointer).unwrap() = payload;
        pruned(&request, &small(), None).0.pointer(pointer).unwrap().clone()
    };
    let gemini = |payload| cleared(Api::Gemini, "/contents/2/parts/0/functionResponse/response", payload);
    assert_eq!(gemini(json!({"error": long})), json!({"error": PLACEHOLDER}));
    assert_eq!(gemini(json!({"rows": [long], "more": true})), json!({"output": PLACEHOLDER}));
    let shorter_than_its_replacement = json!({"ok": true, "count": 1234567890, "of": 123});
    assert_eq!(gemini(shorter_than_its_replacement.clone()), shorter_than_its_replacement);

    let marked = |text: &str| json!([{"type": "input_text", "text": text, "prompt_cache_breakpoint": {}}]);
    assert_eq!(cleared(Api::OpenAiResponses, "/input/2/output", marked(&long)), marked(PLACEHOLDER));
    let found = json!([{"type": "search_result", "content": [{"type": "text", "text": long}]}]);
    assert_eq!(cleared(Api::Anthropic, "/messages/2/content/0/content", found), PLACEHOLDER);
}

#[test]
fn a_prefix_bound_model_keeps_its_history_unless_told() {
    for model in ["claude-opus-5-5", "claude-not-yet-listed", "gpt-6.2-sol"] {
        let mut request = body(Api::Anthropic, &talk(&[900]));
        request["model"] = model.into();
        let mut options = small();
        assert_eq!(pruned(&request, &options, None), (request.clone(), 0, Reason::PrefixBound));
        options.unbound = true;
        assert_eq!(pruned(&request, &options, None).1, 1);
    }
}

#[test]
fn with_a_state_the_boundary_moves_only_for_a_new_minimum() {
    let mut state = State::new();
    let mut cleared = |results: usize| {
        let count = pruned(&body(Api::Gemini, &talk(&vec![100; results])), &small(), Some(&mut state)).1;
        state = State::from_json(state.to_json().as_bytes()).unwrap();
        count
    };
    assert_eq!([5, 6, 7, 8, 9].map(&mut cleared), [0, 2, 2, 4, 4]);
    // After a rewind, what is still there stays cleared.
    assert_eq!([3, 9].map(&mut cleared), [3, 4]);
}

#[test]
fn the_provider_is_asked_after_the_clients_own_edits() {
    let mut request = body(Api::Anthropic, &talk(&[900]));
    request["context_management"] = json!({"edits": [{"type": "clear_thinking_20251015"}]});
    request["cache_control"] = json!({"type": "ephemeral"});
    let mut options = small();
    (options.provider_clearing, options.mark_lifetime, options.keep_tools) =
        (true, Some(Lifetime::Long), vec!["r*".into()]);
    let (sent, ..) = pruned(&request, &options, None);

    let ours = json!({"type": "clear_tool_uses_20250919", "clear_at_least": {"type": "input_tokens", "value": 200}, "exclude_tools": ["read"]});
    request["context_management"]["edits"].as_array_mut().unwrap().push(ours);
    request["cache_control"]["ttl"] = "1h".into();
    assert_eq!(sent, request);
    assert_eq!(pruned(&sent, &options, None).0, sent);
}

#[test]
fn planning_counts_little_beyond_the_two_limits_and_nothing_twice() {
    let bytes = body(Api::OpenAiChat, &talk(&[300; 50])).to_string();
    let request = Request::parse(bytes.as_bytes()).unwrap();
    let (tokwise, recorder) = recording();
    let counted = |length: usize| recorder.0.lock().unwrap().iter().filter(|text| text.len() == length).count();

    let plan = tokwise.prune(&request, &small(), None).unwrap().plan;
    assert_eq!((plan.indices().len(), counted(1_200), counted(PLACEHOLDER.len())), (49, 2, 1));
    assert_eq!((plan.reclaimed_tokens().unwrap(), plan.cleared().unwrap().len()), (49 * 292, 49));
    assert_eq!((counted(1_200), counted(PLACEHOLDER.len())), (50, 1));
}

/// The rule as it is stated, with every size known.
fn naive(history: &[(Kind, u64)], options: &Options) -> (Vec<usize>, u64) {
    let is_result = |kind| matches!(kind, Kind::Result | Kind::KeptResult);
    let from = |start: usize| history[start..].iter().filter(|item| is_result(item.0)).map(|item| item.1).sum::<u64>();
    let is_read = |index: usize| history[index..].iter().any(|item| matches!(item.0, Kind::Answer | Kind::Call));
    let mut old: Vec<usize> = (0..history.len())
        .filter(|&n| history[n].0 == Kind::Result && is_read(n) && from(n) > options.protect)
        .collect();
    let is_due = history.iter().filter(|item| item.0 == Kind::UserTurn).count() >= 2
        && old.iter().map(|&n| history[n].1).sum::<u64>() >= options.minimum;
    old.retain(|&n| is_due && history[n].1 > 8);
    let total = old.iter().map(|&n| history[n].1 - 8).sum();
    (old, total)
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn the_lazy_planner_equals_a_naive_one(history in prop::collection::vec((
        prop::sample::select(&[Kind::UserTurn, Kind::Answer, Kind::Call, Kind::Result, Kind::Result, Kind::Result, Kind::KeptResult][..]),
        prop_oneof![0..12u64, 0..300u64],
    ), 0..40)) {
        let texts: Vec<String> = history.iter().map(|item| "é".repeat(4 * item.1 as usize)).collect();
        let items: Vec<Item> = history.iter().zip(&texts).map(|(item, text)| Item::text(item.0, text)).collect();
        let plan = chars().plan("gpt-4o", &items, &small(), None).unwrap();
        prop_assert_eq!((plan.indices().to_vec(), plan.reclaimed_tokens().unwrap()), naive(&history, &small()));
    }
}

#[test]
fn a_request_that_was_changed_after_it_was_read_is_refused() {
    let bytes = body(Api::Anthropic, &talk(&[500, 500])).to_string();
    let other_bytes = body(Api::Anthropic, &talk(&[900, 500])).to_string();
    let read = || Request::parse(bytes.as_bytes()).unwrap();
    let prune = |request: &Request| chars().prune(request, &small(), None).map(|pruned| pruned.body.into_owned());

    let mut longer = read();
    longer.user([tokwise::Part::text("More.")]);
    let mut replaced = read();
    *replaced = (*Request::parse(other_bytes.as_bytes()).unwrap()).clone();
    for changed in [longer, replaced] {
        assert!(prune(&changed).unwrap_err().to_string().contains("changed after it was read"));
    }

    let mut unchanged = read();
    *unchanged = (*read()).clone();
    assert_eq!(prune(&unchanged).unwrap(), prune(&read()).unwrap());
}
