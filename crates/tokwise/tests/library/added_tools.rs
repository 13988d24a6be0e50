//! Tools that are defined elsewhere than in a flat `tools`.

use serde_json::{Value, json};
use tokwise::{Gauge, Report, Request, ShareKind};

use crate::bodies::gauge;

const DESCRIPTION_TOKENS: u64 = 1_000;

fn description() -> String {
    "word ".repeat(DESCRIPTION_TOKENS as usize)
}

fn function(is_deferred: bool) -> Value {
    json!({"type": "function", "name": "tide", "description": description(), "defer_loading": is_deferred})
}

fn namespace(tools: Value) -> Value {
    json!({"type": "namespace", "name": "sea", "description": "The sea.", "tools": tools})
}

fn ask() -> Value {
    json!({"role": "user", "content": "Hi"})
}

fn responses(tools: Value, input: Value) -> Gauge {
    gauge(&json!({"model": "gpt-6.2-sol", "tools": tools, "input": input}))
}

/// How many of the long descriptions were counted as definitions.
fn descriptions(gauge: &Gauge) -> u64 {
    let definitions = gauge.shares.iter().find(|share| share.kind == ShareKind::ToolDefinitions);
    definitions.map_or(0, |share| share.tokens / DESCRIPTION_TOKENS)
}

#[test]
fn an_item_that_opens_the_input_counts_as_the_tools_that_it_stands_for() {
    let tools = json!([function(false), {"type": "custom", "name": "exec"}, namespace(json!([function(false)]))]);
    let item = json!({"type": "additional_tools", "role": "developer", "tools": tools});
    let got = responses(json!([]), json!([item, ask()]));
    assert_eq!(got.tokens, responses(tools, json!([ask()])).tokens);
    assert_eq!((descriptions(&got), got.uncounted.len()), (2, 0));
}

#[test]
fn a_namespace_shows_its_tools_unless_they_are_deferred() {
    for model in ["gpt-4.1", "gpt-5.4", "claude-opus-4-6", "gemini-2.5-flash"] {
        let tools = [namespace(json!([function(false), function(true)]))];
        let got = gauge(&json!({"model": model, "tools": tools, "input": "Hi"}));
        assert_eq!((descriptions(&got), got.uncounted.len()), (1, 0), "{model}");
    }
    assert!(gauge(&json!({"model": "gpt-5.4", "tools": [namespace(json!([]))], "input": "Hi"})).is_estimate);
}

#[test]
fn later_items_count_what_they_define() {
    let update = |key: &str, value: Value| json!({"type": "configuration_update", key: value});
    let entries = json!([{"definition": function(false)}, {"reference": {"type": "function", "name": "old"}}]);
    let schema = json!({"type": "json_schema", "name": "hour", "schema": {"description": description()}});
    let cases = [
        (json!({"type": "additional_tools", "tools": [function(false), function(true)]}), 1),
        (json!({"type": "tool_search_output", "tools": [namespace(json!([function(true)]))]}), 1),
        (update("tools", json!({"add": entries})), 1),
        (update("tools", json!({"replace": entries})), 1),
        (update("tools", json!({"remove": [{"type": "function", "name": "old"}]})), 0),
        (update("text", json!({"format": schema})), 1),
        (update("reasoning", json!({"effort": "high"})), 0),
    ];
    for (index, (item, want)) in cases.into_iter().enumerate() {
        let got = gauge(&json!({"model": "gpt-5.6", "input": [ask(), item]}));
        assert_eq!((descriptions(&got), got.uncounted.len(), got.is_estimate), (want, 0, true), "case {index}");
    }
}

#[test]
fn a_tool_that_cannot_be_read_is_named_and_its_neighbours_are_counted() {
    for odd in [json!({"type": "web_search"}), json!({"type": "function"}), json!(7), namespace(json!([]))] {
        let tools = json!([namespace(json!([odd, function(false)]))]);
        let item = json!({"type": "additional_tools", "tools": tools});
        for got in [responses(json!([]), json!([item])), responses(tools, json!([]))] {
            assert_eq!((descriptions(&got), got.uncounted), (1, vec!["server-tool".to_owned()]), "{odd}");
        }
    }
}

#[test]
fn claude_reads_a_tool_from_where_it_is_added() {
    let tool = |name: &str| json!({"name": name, "description": description(), "defer_loading": true});
    let reference = json!({"type": "tool_reference", "name": "tide"});
    for added in [reference, json!({"type": "tool_definition", "definition": tool("wind")})] {
        let addition = json!({"role": "system", "content": [{"type": "tool_addition", "tool": added}]});
        let got = gauge(
            &json!({"model": "claude-opus-4-8", "system": "", "tools": [tool("tide")], "messages": [ask(), addition]}),
        );
        assert_eq!((descriptions(&got), got.uncounted), (1, vec!["deferred-tool".to_owned()]));
    }
}

/// Stored reports hold this hash from a release that read none of these items.
#[test]
fn reading_these_items_changes_no_stored_hash() {
    let tool = json!({"type": "function", "name": "tide"});
    let body = json!({"model": "gpt-5.6", "tools": [{"type": "namespace", "name": "sea", "tools": [tool]}], "input": [
        {"type": "additional_tools", "tools": [tool]},
        {"type": "configuration_update", "reasoning": {"effort": "low"}},
    ]});
    let report = Report::on_sending(&Request::parse(body.to_string().as_bytes()).unwrap());
    assert_eq!(serde_json::to_value(report).unwrap()["fingerprint"], "a60075fda1720811");
}
