//! Each vendor's rendering, seen through the texts that reach the tokenizer.

use base64::Engine;
use serde_json::{Value, json};
use tokwise::Request;

use crate::bodies::{gauge, recording};

const SCHEMA: &str = r##"{"type": "object", "required": ["city"], "$defs": {"Unit": {"type": "string", "enum": ["C", "F"]}}, "properties": {
    "city": {"type": "string", "description": "Where"},
    "days": {"type": "integer", "default": 1, "minimum": 1},
    "units": {"type": "array", "items": {"$ref": "#/$defs/Unit"}}}}"##;

fn with_tool(model: &str, schema: &str) -> String {
    let function = format!(r#"{{"name": "forecast", "description": "The weather.", "parameters": {schema}}}"#);
    format!(r#"{{"model": "{model}", "tools": [{{"function": {function}}}], "messages": []}}"#)
}

fn rendered(body: &str) -> String {
    let (tokwise, recorder) = recording();
    tokwise.gauge(&Request::parse(body.as_bytes()).unwrap()).unwrap();
    recorder.0.lock().unwrap().join("§")
}

#[test]
fn openai_reads_typescript() {
    let want = "# Tools\n\n## functions\n\nnamespace functions {\n\n// The weather.\ntype forecast = (_: {\n// Where\ncity: string,\n\
                days?: number, // default: 1, minimum: 1\nunits?: Array<\"C\" | \"F\">,\n}) => any;\n\n} // namespace functions";
    assert_eq!(rendered(&with_tool("gpt-4o", SCHEMA)), want);
}

#[test]
fn claude_reads_the_schema_whole_with_sorted_keys() {
    let want = r#"<function>{"description": "The weather.", "name": "forecast", "parameters": {"required": ["é"], "type": "object"}}</function>"#;
    assert_eq!(rendered(&with_tool("claude-haiku-4-5", r#"{"type":"object","required":["\u00e9"]}"#)), want);
}

#[test]
fn gemini_2_5_reads_python() {
    let want = "def forecast(\n    city: str,\n    days: int | None = 1,\n    units: list[Literal['C', 'F']] | None = None,\n) -> dict:\n  \
                \"\"\"The weather.\n\n  Args:\n    city: Where\n    days: \n    units: \n  \"\"\"\n\n";
    assert_eq!(rendered(&with_tool("gemini-2.5-flash", SCHEMA)), want);
}

#[test]
fn gemini_3_reads_braces() {
    let schema =
        r#"{"type": "object", "title": "Dropped", "properties": {"b": {"type": "integer"}, "a": {"type": "string"}}}"#;
    let want = "declaration:forecast{description:§The weather.§,parameters:{properties:{a:{type:§STRING§},b:{type:§INTEGER§}},type:§OBJECT§}}";
    assert_eq!(rendered(&with_tool("gemini-3.5-flash", schema)), want);
}

#[test]
fn references_that_multiply_or_recur_are_counted_within_a_bound() {
    let level = |n: usize| {
        let next = json!({"$ref": format!("#/$defs/d{}", (n + 1) % 60)});
        (
            format!("d{n}"),
            json!({"type": ["object", "array", "object"], "items": next, "properties": {"a": next, "b": next, "c": {"$ref": "#"}}}),
        )
    };
    let doubling = json!({"$ref": "#/$defs/d0", "$defs": (0..60).map(level).collect::<Value>()});
    let nested =
        (0..100).fold(json!({}), |inner, _| json!({"type": ["object", "", "array"], "properties": {"a": inner}}));
    for schema in [doubling, nested] {
        for model in ["gpt-4o", "gpt-5", "gemini-2.0-flash", "gemini-2.5-flash", "gemini-3.5-flash", "claude-opus-4-6"]
        {
            assert!(rendered(&with_tool(model, &schema.to_string())).len() < 8 << 20, "{model}");
        }
    }
}

#[test]
fn an_inline_image_is_sized_from_its_header() {
    let mut png = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\x03\xe8\0\0\x03\xe8".to_vec();
    png.resize(300_000, 0xFF);
    let data = base64::prelude::BASE64_STANDARD.encode(png);
    let with = |content: Value| json!({"model": "claude-opus-4-6", "system": "", "messages": [{"role": "user", "content": content}]});
    let text = json!({"type": "text", "text": "Look"});
    let got = gauge(&with(json!([text, {"type": "image", "source": {"type": "base64", "data": data}}])));
    assert_eq!((got.tokens - gauge(&with(json!([text]))).tokens, got.images, got.uncounted_images), (1_296 + 3, 1, 0));
}

#[test]
fn openai_joins_the_text_parts_of_a_message() {
    let parts = [json!({"type": "text", "text": "Look left."}), json!({"type": "text", "text": "Then right."})];
    let body = json!({"model": "gpt-4o", "messages": [{"role": "user", "content": parts}]});
    assert_eq!(rendered(&body.to_string()), "Look left.Then right.");
}

#[test]
fn a_speaker_is_named_after_a_colon_also_above_a_call() {
    let call = json!({"id": "a", "function": {"name": "tide", "arguments": "{}"}});
    let with = |name: Option<&str>, mut message: Value| {
        message["name"] = json!(name);
        gauge(&json!({"model": "gpt-4o", "messages": [message]})).tokens
    };
    for message in [json!({"role": "user", "content": "Hi"}), json!({"role": "assistant", "tool_calls": [call]})] {
        let cost = |name| with(Some(name), message.clone()) - with(None, message.clone());
        // The vocabulary has `:id` as one token.
        assert_eq!((cost("id"), cost("pilot")), (1, 2), "{message}");
    }
}

#[test]
fn chat_writes_the_results_of_parallel_calls_as_one_array() {
    let call = json!({"id": "a", "function": {"name": "tide", "arguments": "{}"}});
    let result = |content: &str| json!({"role": "tool", "tool_call_id": "a", "content": content});
    let messages =
        json!([{"role": "assistant", "tool_calls": [call, call]}, result(r#"{"port":"Århus"}"#), result("low")]);
    for (model, want) in
        [("gpt-4o", r#"[{"port": "Århus"}, "low"]"#), ("gpt-4o-mini", r#"[{"port": "\u00c5rhus"}, "low"]"#)]
    {
        let got = rendered(&json!({"model": model, "messages": messages}).to_string());
        assert!(got.ends_with(want), "{got}");
    }
}
