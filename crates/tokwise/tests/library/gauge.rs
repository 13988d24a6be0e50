use serde_json::{Value, json};
use tokwise::{Api, Conversation, Gauge, Image, Part, Report, Request, Stale, Tokwise, Usage};

use crate::bodies::Step::{Answer, User};
use crate::bodies::{body, gauge, read, recording, talk};

const REPORTED: u64 = 50_000;

fn anchored(earlier: &Value, response: Value, later: &Value) -> Gauge {
    let usage = Usage::parse(response.to_string().as_bytes()).unwrap().unwrap();
    let report = Report::on_sending(&Request::parse(earlier.to_string().as_bytes()).unwrap()).with_usage(&usage);
    Tokwise::new().measure(&Request::parse(later.to_string().as_bytes()).unwrap(), Some(&report)).unwrap().gauge()
}

fn usage() -> Value {
    json!({"usage": {"input_tokens": REPORTED, "output_tokens": 9}})
}

#[test]
fn a_report_stands_for_what_was_sent_and_the_rest_is_counted() {
    for &api in Api::ALL {
        let (earlier, later) = (body(api, &[User("Hi")]), body(api, &[User("Hi"), Answer("Hello there"), User("Bye")]));
        let got = anchored(&earlier, usage(), &later);
        assert_eq!(got.tokens, REPORTED + gauge(&later).tokens - gauge(&earlier).tokens, "{api}");
        assert!(got.history_is_reported && got.label().starts_with("50,"), "{api}");
    }
}

#[test]
fn only_a_change_before_the_answer_makes_a_report_stale() {
    let sent = [User("One"), Answer("Two"), User("Three")];
    let earlier = body(Api::Anthropic, &sent);
    let with = |change: &dyn Fn(&mut Value)| {
        let mut later = body(Api::Anthropic, &[&sent[..], &[Answer("Four")]].concat());
        change(&mut later);
        anchored(&earlier, usage(), &later).stale
    };
    assert_eq!(with(&|body| body["messages"][3]["content"] = "Edited".into()), None);
    assert_eq!(with(&|body| drop(body["messages"].as_array_mut().unwrap().pop())), None);
    assert_eq!(
        with(&|body| body["messages"][0]["content"] = json!([{"type": "text", "text": "One", "cache_control": {}}])),
        None
    );
    assert_eq!(with(&|body| body["model"] = "claude-opus-4-6-20260205".into()), None);
    assert_eq!(with(&|body| body["model"] = "claude-haiku-4-5".into()), Some(Stale::ModelChanged));
    assert_eq!(with(&|body| body["messages"][1]["content"] = "2".into()), Some(Stale::HistoryChanged));
    assert_eq!(with(&|body| body["tools"] = json!([{"name": "new", "input_schema": {}}])), Some(Stale::HistoryChanged));
}

#[test]
fn an_answer_under_another_name_is_used_as_far_as_the_two_models_count_alike() {
    let cases = [
        ("a snapshot", "gpt-4o", "gpt-4o-2024-05-13", None, false),
        ("a redirected alias", "gemini-3-pro-preview", "gemini-3.1-pro-preview", None, false),
        ("a name that is not listed", "gpt-4o", "our-deployment", None, false),
        ("another framing", "gpt-5", "gpt-4.1", None, true),
        ("another tokenizer", "gpt-4", "gpt-4o", Some(Stale::ModelChanged), false),
    ];
    for (name, asked, answered, stale, is_estimate) in cases {
        let history = if asked.starts_with("gemini") { "contents" } else { "input" };
        let request = json!({"model": asked, history: "Hi"});
        let got = anchored(&request, json!({"model": answered, "usage": {"input_tokens": REPORTED}}), &request);
        assert_eq!(
            (got.stale, got.tokens == REPORTED, got.is_estimate),
            (stale, stale.is_none(), is_estimate),
            "{name}"
        );
    }
}

#[test]
fn a_member_that_answers_for_its_family_is_no_change() {
    let request = json!({"model": "gpt-5.6", "input": "Hi"});
    let response = json!({"model": "gpt-5.6-sol", "usage": {"input_tokens": REPORTED}});
    assert_eq!(anchored(&request, response, &request).stale, None);
}

#[test]
fn a_report_edited_to_zero_or_less_states_nothing() {
    let mut chat = Conversation::new("gpt-4o");
    chat.user([Part::text("Hi")]);
    for edited in [json!(0), json!(-5), json!(null), json!(i64::MAX)] {
        let mut stored = serde_json::to_value(Report::on_sending(&chat).with_usage(&Usage::new(100, 1))).unwrap();
        stored["prompt_tokens"] = edited;
        let gauge = Tokwise::new().measure(&chat, Some(&serde_json::from_value(stored).unwrap())).unwrap().gauge();
        assert_eq!((gauge.stale, gauge.tokens), (Some(Stale::NoUsage), 8));
    }
}

#[test]
fn sealed_reasoning_takes_its_size_from_the_response_and_is_otherwise_an_estimate() {
    let mut earlier = body(Api::OpenAiResponses, &[User("Hi")]);
    earlier["model"] = "gpt-5.2".into();
    let mut plain = body(Api::OpenAiResponses, &[User("Hi"), read("a", 5)]);
    plain["model"] = "gpt-5.2".into();
    let mut later = plain.clone();
    later["input"]
        .as_array_mut()
        .unwrap()
        .insert(1, json!({"type": "reasoning", "encrypted_content": "x".repeat(7_350)}));
    let response = json!({"usage": {"input_tokens": REPORTED, "output_tokens": 720, "output_tokens_details": {"reasoning_tokens": 700}}});

    let known = anchored(&earlier, response.clone(), &later);
    assert_eq!((known.tokens - anchored(&earlier, response, &plain).tokens, known.is_estimate), (702, false));
    assert_eq!((gauge(&later).tokens - gauge(&plain).tokens, gauge(&later).is_estimate), (1_000, true));
}

#[test]
fn an_edited_answer_of_claude_is_counted_as_it_is_carried() {
    let earlier = body(Api::Anthropic, &[User("Hi")]);
    let later = |text: &str| {
        let mut later = earlier.clone();
        let content =
            json!([{"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}, {"type": "text", "text": text}]);
        later["messages"].as_array_mut().unwrap().push(json!({"role": "assistant", "content": content}));
        later
    };
    let response = json!({"type": "message", "content": [{"type": "text", "text": "Yes."}], "usage": {"input_tokens": REPORTED, "output_tokens": 400}});
    assert_eq!(anchored(&earlier, response.clone(), &later("Yes.")).tokens, REPORTED + 400 - 3);
    assert!(
        (REPORTED + 100..REPORTED + 130).contains(&anchored(&earlier, response, &later(&"no ".repeat(100))).tokens)
    );
}

#[test]
fn tool_traffic_since_the_last_user_turn_is_told_apart() {
    for &api in Api::ALL {
        let closed = gauge(&body(api, &talk(&[100])));
        let open = gauge(&body(api, &[talk(&[100]), vec![read("b", 100)]].concat()));
        assert_eq!(
            (closed.turn_tool_tokens, open.turn_tool_tokens),
            (0, open.tool_tokens - closed.tool_tokens),
            "{api}"
        );
        assert!(open.shares.iter().any(|share| share.tool.as_deref() == Some("read")), "{api}");
    }
}

#[test]
fn what_the_body_does_not_tell_is_named() {
    let content =
        json!([{"type": "hologram"}, {"type": "document"}, {"type": "image", "source": {"type": "url", "url": "x"}}]);
    let got = gauge(
        &json!({"model": "claude-nonesuch", "tools": [{"type": "web_search_20250305"}], "messages": [{"role": "user", "content": content}]}),
    );
    assert_eq!(got.uncounted, ["document", "hologram", "image", "server-tool"]);
    assert_eq!((got.window, got.fill(), got.image_limit, got.uncounted_images), (None, None, None, 1));
    assert_eq!(gauge(&json!({"previous_response_id": "resp_1", "input": "Hi"})).uncounted, ["server-state"]);
}

#[test]
fn what_precedes_a_compaction_is_not_read() {
    let mut request = body(Api::Anthropic, &talk(&[5_000]));
    request["messages"][3]["content"] = json!([{"type": "compaction", "content": "It was long."}]);
    let got = gauge(&request);
    assert_eq!((got.tool_tokens, got.uncounted), (0, vec!["server-state".to_owned()]));
}

#[test]
fn a_draft_costs_what_it_will_once_sent_and_only_it_is_counted() {
    for model in ["gpt-4o", "claude-haiku-4-5", "claude-opus-5-5", "gemini-3.5-flash"] {
        let mut chat = Conversation::new(model);
        chat.user([Part::text("Hi")]).assistant([Part::text("Hello")]);
        let drafted =
            Tokwise::new().measure(&chat, None).unwrap().with_draft("1 more", &[Image::sized(600, 400)]).unwrap();
        chat.user([Part::text("1 more"), Part::image(Image::sized(600, 400))]);
        assert_eq!(drafted.tokens, Tokwise::new().gauge(&chat).unwrap().tokens, "{model}");
    }
    let (tokwise, recorder) = recording();
    let history = tokwise
        .measure(Conversation::new("own").user([Part::text("A long history")]), None)
        .unwrap()
        .with_image_limit(1);
    recorder.0.lock().unwrap().clear();
    let gauge = history.with_draft("Typing", &[Image::unknown(); 2]).unwrap();
    assert_eq!(*recorder.0.lock().unwrap(), ["Typing"]);
    assert_eq!((gauge.label().as_str(), gauge.too_many_images), ("~10 + ~5 tokens, image not counted", true));
}

#[test]
fn reasoning_that_no_request_carries_adds_nothing() {
    let tokens = |answer: Option<&str>| {
        let mut chat = Conversation::new("gpt-4o");
        chat.user([Part::text("Hi")]);
        answer.map(|text| chat.assistant([Part::text(text)]));
        Tokwise::new().gauge(&chat).unwrap().tokens
    };
    assert_eq!(tokens(Some("<think>Long thoughts</think>\nYes")), tokens(Some("Yes")));
    assert_eq!(tokens(Some("<think>Only thoughts")), tokens(None));
}

#[test]
fn a_broken_tokenizer_gives_no_number_and_spoils_no_later_one() {
    let (tokwise, _) = recording();
    let error = tokwise.gauge(Conversation::new("own").user([Part::text("poison")])).unwrap_err();
    assert_eq!(error.to_string(), "tokenizer recorder: it broke");
    assert!(tokwise.gauge(Conversation::new("own").user([Part::text("poison")])).is_err());
    let history = tokwise.measure(&Conversation::new("own"), None).unwrap();
    assert!(history.with_draft("poison", &[]).is_err() && history.with_draft("fine", &[]).is_ok());
}

#[test]
fn a_turn_later_only_what_is_new_is_counted() {
    for &api in Api::ALL {
        let (tokwise, recorder) = recording();
        for steps in [talk(&[500]), [talk(&[500]), vec![Answer("Welcome.")]].concat()] {
            recorder.0.lock().unwrap().clear();
            tokwise.gauge(&Request::parse(body(api, &steps).to_string().as_bytes()).unwrap()).unwrap();
        }
        assert_eq!(*recorder.0.lock().unwrap(), ["Welcome."], "{api}");
    }
}

#[test]
fn the_reported_output_tells_whether_a_stored_call_has_a_header_of_its_own() {
    let ask = json!({"role": "user", "content": "Hi"});
    let call = json!({"type": "function_call", "id": "fc_1", "call_id": "a", "name": "read", "arguments": "{}"});
    let result = json!({"type": "function_call_output", "call_id": "a", "output": "Done"});
    let with = |input: Value| json!({"model": "gpt-4.1", "input": input});
    let after = |output_tokens: u64| {
        let response = json!({"usage": {"input_tokens": REPORTED, "output_tokens": output_tokens}});
        anchored(&with(json!([ask])), response, &with(json!([ask, call, result]))).tokens
    };
    let (plain, forced, wrapped) = (after(10), after(1), after(26));
    assert_eq!((plain - forced, plain - wrapped), (3, 3));
}

#[test]
fn a_system_message_for_one_turn_is_read_until_the_user_speaks_again() {
    let say = |role: &str| json!({"role": role, "content": "Hi"});
    let (ask, answer) = (say("user"), say("assistant"));
    let note = |until: &str| json!({"role": "system", "content": "Mind the gap. ".repeat(50), "clear_at": until});
    let passing = note("next_user_message");
    let with = |messages: Value| json!({"model": "claude-opus-5-5", "system": "Be brief.", "messages": messages});
    let tokens = |messages: Value| gauge(&with(messages)).tokens;

    assert_eq!(tokens(json!([ask, passing, answer])), tokens(json!([ask, note("never"), answer])));
    assert_eq!(tokens(json!([ask, passing, ask])), tokens(json!([ask, ask])));
    let without = tokens(json!([ask, answer, ask]));
    assert_eq!(tokens(json!([ask, passing, answer, ask])), without);
    assert_eq!(tokens(json!([passing, ask, answer, ask])), without);
    assert!(tokens(json!([ask, note("never"), answer, ask])) > without + 100);

    let open = with(json!([ask, passing, answer])).to_string();
    let history = Tokwise::new().measure(&Request::parse(open.as_bytes()).unwrap(), None).unwrap();
    assert_eq!(history.with_draft("Hi", &[]).unwrap().tokens, without);

    // The report still holds, though the message was inside its figure.
    let earlier = with(json!([ask, passing]));
    let got = anchored(&earlier, usage(), &with(json!([ask, passing, answer, ask])));
    assert_eq!(got.tokens, REPORTED + without - gauge(&earlier).tokens);
}

#[test]
fn the_output_takes_room_only_where_the_provider_insists_that_it_fits() {
    let cases = [
        ("claude-sonnet-4-0", "max_tokens", 64_000, 64_000, 136_000),
        ("claude-haiku-4-5", "max_tokens", 64_000, 0, 200_000),
        ("gpt-4o", "max_completion_tokens", 16_000, 16_000, 112_000),
        ("gpt-4o", "max_tokens", 200_000, 200_000, 0),
        // Its input has a limit of its own, which leaves the rest of the window to the output.
        ("gpt-5", "max_completion_tokens", 128_000, 128_000, 272_000),
        ("gpt-5", "max_completion_tokens", 130_000, 130_000, 270_000),
    ];
    for (model, key, asked, reserved, room) in cases {
        let got = gauge(&json!({"model": model, key: asked, "messages": [{"role": "user", "content": "Hi"}]}));
        assert_eq!((got.reserved_output_tokens, got.room), (reserved, Some(room)), "{model}, {asked}");
    }
}
