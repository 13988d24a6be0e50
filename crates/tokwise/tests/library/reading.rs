use proptest::prelude::*;
use serde_json::{Value, json};
use tokwise::json::{Document, Style, Text};
use tokwise::{Api, BatchLine, Request, is_batch};

use crate::bodies::{body, gauge, talk};

#[test]
fn the_shape_decides_the_api() {
    for &api in Api::ALL {
        assert_eq!(Request::parse(body(api, &talk(&[5])).to_string().as_bytes()).unwrap().api(), api);
    }
    let plain = |model| json!({"model": model, "messages": [{"role": "user", "content": "Hi"}]});
    assert_eq!(gauge(&plain("claude-haiku-4-5")).api, Some(Api::Anthropic));
    assert_eq!(gauge(&plain("llama-3")).api, Some(Api::OpenAiChat));
}

#[test]
fn bad_input_names_the_place_and_the_cause() {
    let deep = format!("{}1{}", "[".repeat(300), "]".repeat(300));
    let cases: [(&[u8], &str); 12] = [
        (b"", "line 1, column 1: empty; expected JSON"),
        (br#"{"contents": [{"text": "Hi"}]}"#, "/contents/0: `parts` is missing"),
        (br#"{"messages": [{"role": "user", "text": "Hi"}]}"#, "/messages/0: `content` is missing"),
        (b"hello", "line 1, column 1: not JSON: expected a value"),
        (b"{\n \"messages\": [{\"role\": \"us", "line 2, column 27: the JSON is cut off"),
        (b"{} {}", "line 1, column 4: more text follows the JSON value"),
        (b"\xff\xfe{\0", "line 1, column 1: not UTF-8 text; save the file as UTF-8"),
        (deep.as_bytes(), "line 1, column 257: nested deeper than the limit of 256 levels"),
        (br#"{"choices": [], "usage": {}}"#, "top level: this is a response, not a request; `usage` reads responses"),
        (br#"{"messages": [{"role": 3}]}"#, "/messages/0/role: expected a string, found a number"),
        (
            br#"{"messages": [{"role": "user", "content": [{"type": "text"}]}]}"#,
            "/messages/0/content/0: `text` is missing",
        ),
        (
            br#"{"contents": [{"parts": [{"text": []}]}]}"#,
            "/contents/0/parts/0/text: expected a string, found an array",
        ),
    ];
    for (input, want) in cases {
        assert_eq!(Request::parse(input).unwrap_err().to_string(), want);
    }
}

#[test]
fn gemini_is_read_in_snake_case_and_with_lone_objects() {
    let camel = json!({"systemInstruction": {"parts": [{"text": "Hi"}]}, "contents": [{"parts": [{"functionCall": {"name": "f"}}]}]});
    let snake = json!({"system_instruction": {"parts": {"text": "Hi"}}, "contents": {"parts": {"function_call": {"name": "f"}}}});
    assert!(gauge(&camel).tool_tokens > 0);
    assert_eq!(gauge(&snake), gauge(&camel));
}

#[test]
fn a_batch_line_keeps_its_id_when_its_body_is_bad() {
    let line = br#"{"custom_id": "a", "params": {"messages": 1}}"#;
    assert!(is_batch(&[b"cut off\n", &line[..]].concat()));
    let read = BatchLine::parse(line, None);
    assert_eq!(read.id.as_deref(), Some("a"));
    assert_eq!(read.request.unwrap_err().to_string(), "/params/messages: expected an array, found a number");
}

#[test]
fn only_paths_that_generate_belong_to_an_api() {
    assert_eq!(Api::at_path("/v1beta/models/gemini-x:streamGenerateContent"), Some((Api::Gemini, Some("gemini-x"))));
    assert_eq!(Api::at_path("/backend-api/codex/responses"), Some((Api::OpenAiResponses, None)));
    for path in ["/v1/messages/count_tokens", "/v1/responses/compact", "/v1beta/models/gemini-x:countTokens"] {
        assert_eq!(Api::at_path(path), None);
    }
}

#[test]
fn a_key_is_found_however_it_is_spelled_and_the_last_one_holds() {
    for json in [r#"{"ab": 1, "ab": 2}"#, r#"{"ab": 1, "a\u0062": 2}"#] {
        assert_eq!(Document::of(json).unwrap().root().get("ab").count(), Some(2));
    }
    let long = json!({"a\n": 1, "b": "x".repeat(40)}).to_string();
    assert_eq!(Document::of(&long).unwrap().root().get("a\n").count(), Some(1));
}

#[test]
fn half_a_surrogate_pair_is_a_replacement_character() {
    assert_eq!(Text::Escaped(r"\ud83d\ude00 \ud83d\u0041 \ude00").decode(), "😀 \u{fffd}A \u{fffd}");
}

fn any_json() -> impl Strategy<Value = Value> {
    let text = "[a-c\"\\\\/\n\u{1}é😀 !#]{0,20}|[ant\"\\\\\n\t]{0,80}";
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        text.prop_map(Value::from)
    ];
    leaf.prop_recursive(4, 32, 5, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..5).prop_map(Value::from),
            prop::collection::vec((text, inner), 0..5).prop_map(Value::from_iter)
        ]
    })
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn the_reader_agrees_with_serde_json(value in any_json(), at in any::<prop::sample::Index>(), byte in 0x20..0x7Fu8) {
        let pretty = serde_json::to_string_pretty(&value).unwrap();
        prop_assert_eq!(Style::COMPACT.write(Document::of(&pretty).unwrap().root()), value.to_string());

        let mut damaged = pretty.into_bytes();
        *at.get_mut(&mut damaged) = byte;
        let is_valid = str::from_utf8(&damaged).is_ok_and(|text| serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok());
        prop_assert_eq!(Document::parse(&damaged).is_ok(), is_valid);
    }

    #[test]
    fn a_long_string_is_decoded_as_serde_json_does(
        spelling in r#"(a{1,40}|é|😀|\\[nrt"/\\]|\\u00e9|\\ud83d\\ude00){0,600}"#,
    ) {
        let json = format!("\"{spelling}\"");
        prop_assert_eq!(Document::of(&json).unwrap().root().word(), serde_json::from_str::<String>(&json).unwrap());
    }

    #[test]
    fn a_member_is_found_under_any_spelling_and_the_last_of_two_holds(
        keys in prop::collection::vec(r"([ab]|\\u0061){0,3}|a{30,34}", 0..12),
        wanted in "[ab]{0,3}|a{30,34}",
    ) {
        let members: Vec<String> = keys.iter().zip(0..).map(|(key, place)| format!("\"{key}\":{place}")).collect();
        let json = format!("{{{}}}", members.join(","));
        let want = serde_json::from_str::<Value>(&json).unwrap()[&wanted].as_u64();
        let document = Document::of(&json).unwrap();
        let [picked] = document.root().pick([&wanted]);
        prop_assert_eq!([document.root().get(&wanted).count(), picked.count()], [want; 2]);
    }
}

#[test]
fn the_text_of_shell_and_patch_items_is_counted_and_kept() {
    let text = "word ".repeat(1_000);
    let body = json!({"model": "gpt-5", "input": [
        {"type": "shell_call", "call_id": "1", "action": {"commands": [text]}},
        {"type": "shell_call_output", "call_id": "1", "output": [{"stdout": text, "stderr": text}]},
        {"type": "apply_patch_call", "call_id": "2", "operation": {"diff": text}},
        {"type": "apply_patch_call_output", "call_id": "2", "output": text},
        {"role": "assistant", "content": "Done."},
    ]});
    let gauged = crate::bodies::gauge(&body);
    assert_eq!((gauged.tool_tokens / 100, gauged.uncounted), (50, vec!["tool-framing".to_owned()]));

    let (body, mut options) = (body.to_string(), tokwise::prune::Options::threshold());
    (options.protect, options.minimum, options.min_turns) = (0, 0, 0);
    let request = Request::parse(body.as_bytes()).unwrap();
    assert_eq!(tokwise::Tokwise::new().prune(&request, &options, None).unwrap().body, body.as_bytes());
}

#[test]
fn the_config_of_googles_sdk_is_read() {
    let options = json!({"system_instruction": "Be brief.", "tools": [{"function_declarations": [{"name": "f"}]}]});
    let (mut flat, mut nested) = (options.clone(), json!({"config": options}));
    (flat["contents"], nested["contents"]) = ("Hi".into(), "Hi".into());
    assert_eq!(crate::bodies::gauge(&nested), crate::bodies::gauge(&flat));
}

#[test]
fn a_batch_line_for_another_endpoint_is_refused() {
    let line = br#"{"custom_id": "1", "url": "/v1/embeddings", "body": {"input": "hello world"}}"#;
    assert!(tokwise::BatchLine::parse(line, None).request.unwrap_err().to_string().starts_with("/url: only Chat"));
}

#[test]
fn a_history_in_which_no_message_is_recognised_is_an_error() {
    let of_a_framework = [
        r#"{"input": [{"type": "human", "content": "Hello"}, {"type": "ai", "content": "Hi"}]}"#,
        r#"{"contents": [{"kind": "request", "parts": [{"content": "Hello", "part_kind": "user-prompt"}]}]}"#,
        r#"{"contents": [{"role": "user", "content": "Hello"}]}"#,
        r#"{"system": "Be brief.", "messages": [{"role": "user", "parts": [{"type": "text", "text": "Hello"}]}]}"#,
    ];
    for body in of_a_framework {
        let error = Request::parse(body.as_bytes()).unwrap_err().to_string();
        assert!(error.contains("/0: neither this nor any other message is one of the API"), "{error}");
    }
    let approval = r#"{"previous_response_id": "r", "input": [{"type": "mcp_approval_response", "approve": true}]}"#;
    assert!(Request::parse(approval.as_bytes()).is_ok());
}
