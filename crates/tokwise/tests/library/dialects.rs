//! Usage as each host reports it, and what it costs.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::civil::date;
use serde_json::{Value, json};
use tokwise::{BatchResult, Catalogue, Cost, CostBasis, Usage, UsageReader};

fn usage(response: &Value) -> Usage {
    Usage::parse(response.to_string().as_bytes()).unwrap().unwrap()
}

fn cost_of(usage: &Usage, name: Option<&str>) -> Cost {
    let catalogue = Catalogue::built_in();
    let model = catalogue.resolve_on(usage.host.as_deref(), name.or(usage.model.as_deref()), None);
    catalogue.cost(usage, &model, date(2026, 12, 25))
}

fn cost(response: &Value) -> Cost {
    cost_of(&usage(response), None)
}

fn dollars(response: &Value) -> String {
    let cost = cost(response);
    cost.usd.map_or_else(|| cost.unknown_because.unwrap(), |usd| usd.to_string())
}

#[test]
fn every_dialect_gives_the_same_figures() {
    let chat = |more: Value| {
        let mut usage = json!({"prompt_tokens": 100, "completion_tokens": 9});
        usage.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        usage
    };
    let responses = [
        json!({"usage": chat(json!({"prompt_cache_hit_tokens": 30, "prompt_cache_miss_tokens": 70}))}),
        json!({"usage": chat(json!({"num_cached_tokens": 30}))}),
        json!({"usage": chat(json!({"cached_tokens": 30, "prompt_tokens_details": {"cached_tokens": 0}}))}),
        json!({"usage": chat(json!({"prompt_tokens": 70, "cache_read_input_tokens": 30, "total_tokens": 109}))}),
        json!({"usage": chat(json!({"completion_tokens": 5, "cached_tokens": 30, "total_tokens": 109}))}),
        json!({"x_groq": {"usage": chat(json!({"cached_tokens": 30}))}}),
        json!({"choices": [{"usage": chat(json!({"cached_tokens": 30}))}]}),
        json!({"usage": {"inputTokens": 70, "cacheReadInputTokens": 30, "outputTokens": 9}}),
        json!({"metadata": {"usage": {"inputTokens": 70, "cacheReadInputTokenCount": 30, "outputTokens": 9}}}),
        json!({"amazon-bedrock-invocationMetrics": {"inputTokenCount": 70, "cacheReadInputTokenCount": 30, "outputTokenCount": 9}}),
        json!({"message": {}, "usage": {"tokens": {"input_tokens": 100, "output_tokens": 9}, "cached_tokens": 30}}),
        json!({"interaction": {"usage": {"total_input_tokens": 100, "total_cached_tokens": 30, "total_output_tokens": 5, "total_thought_tokens": 4}}}),
    ];
    for response in responses {
        let got = usage(&response);
        assert_eq!(
            (got.input_tokens, got.cache_read_tokens, got.output_tokens),
            (100, Some(30), Some(9)),
            "{response}"
        );
    }
}

#[test]
fn what_a_host_says_that_it_charged_is_the_cost() {
    let with = |key: &str, value: Value| json!({"usage": {"prompt_tokens": 9, "completion_tokens": 1, key: value}});
    let mut own_key = with("cost", json!(0.05));
    own_key["usage"]["is_byok"] = true.into();
    let fee_alone = own_key.clone();
    own_key["usage"]["cost_details"] = json!({"upstream_inference_cost": 0.2});
    let beside =
        |diem: u64| json!({"cost": {"usd": 0.250_000_000_000_000_06, "diem": diem}, "usage": {"prompt_tokens": 9}});
    let stated = [
        with("cost", json!(2.5e-1)),
        with("cost", json!({"total_cost": 0.25})),
        with("cost_in_usd_ticks", json!(2_500_000_000u64)),
        own_key,
        beside(0),
    ];
    for response in stated {
        assert_eq!(
            (dollars(&response).as_str(), cost(&response).basis),
            ("0.25", Some(CostBasis::Billed)),
            "{response}"
        );
    }
    for response in
        [fee_alone, beside(1), with("cost", json!(-1)), with("cost", json!(1e300)), with("estimated_cost", json!(1))]
    {
        assert_eq!(usage(&response).billed_usd, None, "{response}");
    }
}

#[test]
fn a_gateways_guess_is_not_taken_for_a_bill() {
    let stating = |id: &str, cost: u64| json!({"id": id, "model": "gpt-4o", "usage": {"prompt_tokens": 1000, "completion_tokens": 0, "cost": cost}});
    assert_eq!(dollars(&stating("chat-1", 0)), "0.0025");
    assert_eq!(dollars(&stating("gen-1", 0)), "0");
    assert_eq!(cost_of(&usage(&stating("chat-1", 7)), Some("azure/gpt-4o")).usd, "0.0025".parse().ok());
}

#[test]
fn reasoning_beside_the_output_is_not_taken_for_a_cache_of_the_same_size() {
    let read = usage(&json!({"usage": {
        "prompt_tokens": 1000, "completion_tokens": 10, "total_tokens": 1138,
        "prompt_tokens_details": {"cached_tokens": 128}, "completion_tokens_details": {"reasoning_tokens": 128},
    }}));
    assert_eq!((read.input_tokens, read.output_tokens), (1000, Some(138)));
}

#[test]
fn an_sdks_usage_with_converses_names_is_not_bedrocks() {
    let figures = json!({"inputTokens": 1000, "outputTokens": 5, "cachedInputTokens": 800});
    let read = usage(&json!({"model": "gpt-4o", "usage": figures}));
    assert_eq!((read.input_tokens, read.cache_read_tokens, read.host), (1000, Some(800), None));
}

#[test]
fn perplexitys_fees_are_named_where_it_states_no_charge() {
    let figures = json!({"prompt_tokens": 9, "completion_tokens": 1, "num_search_queries": 3, "reasoning_tokens": 900});
    assert_eq!(cost(&json!({"model": "sonar", "usage": figures})).leaves_out, ["server-tool", "reasoning"]);
}

#[test]
fn a_users_own_price_has_no_cheap_hours() {
    let file = "[models.deepseek-v4-pro]\nprices = { input = 1, output = 2 }";
    let catalogue = Catalogue::built_in().with_overrides(file).unwrap();
    let read = usage(&json!({"created": 1_798_565_000, "usage": {"prompt_tokens": 1_000_000, "completion_tokens": 0}}));
    let model = catalogue.resolve(Some("deepseek-v4-pro"), None);
    assert_eq!(catalogue.cost(&read, &model, date(2026, 12, 29)).usd, Some(1.into()));
}

fn pass(kind: &str, model: Option<&str>, input: u64, output: u64) -> Value {
    json!({"type": kind, "model": model, "input_tokens": input, "output_tokens": output})
}

/// An answer of Opus 4.8, which takes $5 for a million tokens in and $25 out, for 10,000 and 100 of them.
fn with_passes(passes: &[Value], content: Value) -> Value {
    let usage = json!({"input_tokens": 10_000, "output_tokens": 100, "iterations": passes});
    json!({"type": "message", "model": "claude-opus-4-8", "content": content, "usage": usage})
}

#[test]
fn each_pass_is_priced_at_its_own_model_and_lifetime() {
    let own = pass("message", None, 10_000, 100);
    let advised =
        with_passes(&[pass("advisor_message", Some("claude-haiku-4-5"), 20_000, 200), own.clone()], json!([]));
    assert_eq!((dollars(&advised).as_str(), usage(&advised).input_tokens), ("0.0735", 30_000));
    assert_eq!(usage(&advised).prompt_tokens, Some(10_000));

    let mut compaction = pass("compaction", None, 0, 0);
    compaction["cache_creation_input_tokens"] = 20_000.into();
    compaction["cache_creation"] = json!({"ephemeral_1h_input_tokens": 20_000});
    assert_eq!(dollars(&with_passes(&[compaction, own.clone()], json!([]))), "0.2525");

    let unlisted = with_passes(&[pass("advisor_message", Some("claude-new"), 1, 1), own], json!([]));
    assert!(dollars(&unlisted).starts_with("one pass ran on claude-new"));
}

#[test]
fn a_refusal_before_any_output_is_billed_by_its_category() {
    let fallback = |category: Value, output: u64| {
        let passes = [
            pass("message", Some("claude-fable-5"), 10_000, output),
            pass("fallback_message", Some("claude-opus-4-8"), 10_000, 100),
        ];
        dollars(&with_passes(&passes, json!([{"type": "fallback", "trigger": {"category": category}}])))
    };
    assert_eq!(
        [fallback(json!("cyber"), 0), fallback(json!("bio"), 0), fallback(json!("cyber"), 200)],
        ["0.0525", "0.1525", "0.1625"]
    );

    let refusal = |category: Value, output: u64| {
        let usage = json!({"input_tokens": 10_000, "output_tokens": output});
        dollars(
            &json!({"model": "claude-opus-4-8", "stop_reason": "refusal", "stop_details": {"category": category}, "usage": usage}),
        )
    };
    assert_eq!(
        [refusal(json!("cyber"), 0), refusal(Value::Null, 0), refusal(json!("bio"), 0), refusal(json!("cyber"), 100)],
        ["0", "0", "0.05", "0.0525"]
    );
    assert_eq!(refusal(json!("new"), 0), r#"it is not known whether a refusal for "new" is billed"#);
}

#[test]
fn a_tier_is_priced_under_each_of_its_names() {
    let gemini = |key: &str, tier: &str| {
        let figures = json!({"promptTokenCount": 100_000, "candidatesTokenCount": 0, key: tier});
        dollars(&json!({"modelVersion": "gemini-4-argon", "usageMetadata": figures}))
    };
    let tiers = [
        ("serviceTier", "priority"),
        ("serviceTier", "SERVICE_TIER_FLEX"),
        ("trafficType", "ON_DEMAND_PRIORITY"),
        ("trafficType", "ON_DEMAND"),
    ];
    assert_eq!(tiers.map(|(key, tier)| gemini(key, tier)), ["0.72", "0.2", "0.72", "0.4"]);
    assert!(gemini("trafficType", "PROVISIONED_THROUGHPUT").contains("has no list price"));

    let openai = |tier: &str| {
        dollars(
            &json!({"model": "gpt-6.3-astra", "service_tier": tier, "usage": {"prompt_tokens": 100_000, "completion_tokens": 0}}),
        )
    };
    assert_eq!(["default", "priority", "fast"].map(openai), ["0.8", "1.6", "1.6"]);

    let converse =
        usage(&json!({"serviceTier": {"type": "flex"}, "usage": {"inputTokens": 1_000_000, "outputTokens": 0}}));
    assert_eq!(cost_of(&converse, Some("us.amazon.nova-pro-v1:0")).usd, "0.4".parse().ok());
}

#[test]
fn a_service_that_leaves_the_caches_price_alone_is_not_one_factor() {
    let figures = json!({"promptTokenCount": 200_000, "cachedContentTokenCount": 100_000, "serviceTier": "flex"});
    // Half of $0.30 for the uncached tokens, and all of $0.03 for the cached ones.
    assert_eq!(dollars(&json!({"modelVersion": "gemini-2.5-flash", "usageMetadata": figures})), "0.018");
}

#[test]
fn cheap_hours_go_by_the_time_of_the_answer() {
    let at = |time: Option<&str>| {
        let created = time.map(|time| time.parse::<jiff::Timestamp>().unwrap().as_second());
        cost(
            &json!({"model": "deepseek-v4-flash", "created": created, "usage": {"prompt_tokens": 1_000_000, "completion_tokens": 0}}),
        )
    };
    let [tuesday_peak, tuesday_noon, saturday] = ["2026-12-22T02:00Z", "2026-12-22T12:00Z", "2026-12-26T02:00Z"]
        .map(|time| at(Some(time)).usd.unwrap().to_string());
    assert_eq!([tuesday_peak, tuesday_noon, saturday], ["0.3", "0.15", "0.15"]);
    assert_eq!(at(None).leaves_out, ["off-peak-rates"]);
}

#[test]
fn cohere_is_priced_by_the_units_that_it_bills() {
    let figures = json!({"tokens": {"input_tokens": 9_000, "output_tokens": 120}, "cached_tokens": 500, "billed_units": {"input_tokens": 1_000, "output_tokens": 100}});
    let response = json!({"model": "command-a-03-2025", "usage": figures});
    assert_eq!((dollars(&response).as_str(), usage(&response).input_tokens), ("0.0035", 9_000));
}

#[test]
fn figures_that_contradict_each_other_are_not_passed_off_as_facts() {
    let with = |details: &str, key: &str| json!({"model": "gpt-4o", "usage": {"prompt_tokens": 10, "completion_tokens": 10, details: {key: 50}}});
    assert_eq!(dollars(&with("prompt_tokens_details", "cached_tokens")), "the figures contradict each other");
    let reasoned = usage(&with("completion_tokens_details", "reasoning_tokens"));
    assert_eq!((reasoned.reasoning_tokens, reasoned.cost_leaves_out), (None, vec!["reasoning".to_owned()]));
}

fn frame(payload: &Value) -> Vec<u8> {
    let (headers, payload) = (b"\x01a\x07\x00\x01b", payload.to_string());
    let mut frame =
        [16 + headers.len() + payload.len(), headers.len()].map(|length| (length as u32).to_be_bytes()).concat();
    frame.extend(crc32fast::hash(&frame).to_be_bytes());
    frame.extend([headers, payload.as_bytes()].concat());
    frame.extend(crc32fast::hash(&frame).to_be_bytes());
    frame
}

fn read_in_pieces(stream: &[u8], size: usize) -> tokwise::Result<Option<(u64, Option<u64>)>> {
    let mut reader = UsageReader::new();
    stream.chunks(size).for_each(|piece| reader.feed(piece));
    Ok(reader.finish()?.map(|usage| (usage.input_tokens, usage.output_tokens)))
}

#[test]
fn bedrocks_and_ollamas_streams_read_the_same_however_they_are_cut() {
    let wrapped = |event: Value| frame(&json!({"bytes": BASE64_STANDARD.encode(event.to_string())}));
    let invoked = [
        wrapped(json!({"type": "message_start", "message": {"usage": {"input_tokens": 20, "output_tokens": 1}}})),
        wrapped(json!({"type": "message_delta", "usage": {"output_tokens": 7}})),
        wrapped(
            json!({"type": "message_stop", "amazon-bedrock-invocationMetrics": {"inputTokenCount": 20, "outputTokenCount": 5}}),
        ),
    ];
    let converse =
        [frame(&json!({"role": "assistant"})), frame(&json!({"usage": {"inputTokens": 20, "outputTokens": 7}}))]
            .concat();
    let lines = "\u{feff}{\"done\": false}\r\n\r\n{\"done\": true, \"prompt_eval_count\": 20, \"eval_count\": 7}";
    for stream in [&invoked.concat(), &converse, lines.as_bytes()] {
        for size in [1, 5, 13, 4_096] {
            assert_eq!(read_in_pieces(stream, size), Ok(Some((20, Some(7)))));
        }
    }
    assert_eq!(read_in_pieces(&invoked.concat()[..invoked[0].len() + 30], 7), Ok(Some((20, None))));

    let mut damaged = converse.clone();
    damaged[converse.len() - 8] ^= 1;
    assert!(read_in_pieces(&damaged, 9).unwrap_err().to_string().contains("frame 2 of AWS's event stream is damaged"));
    let two_answers = format!("{0}\n{0}\n", json!({"usage": {"prompt_tokens": 1}}));
    assert!(read_in_pieces(two_answers.as_bytes(), 9).is_err());
    let listed = json!(["a", "b"].map(|id| json!({"id": id, "usage": {"prompt_tokens": 1}}))).to_string();
    assert!(read_in_pieces(listed.as_bytes(), 9).unwrap_err().to_string().contains("several answers"));
}

#[test]
fn every_providers_batch_results_are_priced_as_a_batch() {
    let claude = json!({"model": "claude-haiku-4-5", "usage": {"input_tokens": 1_000_000, "output_tokens": 0}});
    let gpt = json!({"model": "gpt-4.1", "usage": {"prompt_tokens": 500_000, "completion_tokens": 0}});
    let gemini = json!({"modelVersion": "gemini-3-flash-preview", "usageMetadata": {"promptTokenCount": 2_000_000}});
    let lines = [
        json!({"custom_id": "a", "result": {"type": "succeeded", "message": claude}}),
        json!({"custom_id": "a", "response": {"status_code": 200, "body": gpt}, "error": null}),
        json!({"key": "a", "response": gemini}),
        json!({"recordId": "a", "modelInput": {}, "modelOutput": claude}),
    ];
    for line in lines.map(|line| line.to_string()) {
        assert!(BatchResult::is_in(line.as_bytes()));
        let BatchResult { id, usage, .. } = BatchResult::parse(line.as_bytes());
        assert_eq!(
            (id.as_deref(), cost_of(&usage.unwrap().unwrap(), None).usd),
            (Some("a"), "0.5".parse().ok()),
            "{line}"
        );
    }
    assert_eq!(BatchResult::parse(br#"{"custom_id": "a", "result": {"type": "expired"}}"#).usage, Ok(None));
    let others = [
        json!({"key": "a", "request": {"contents": []}}),
        json!({"request": {"model": "gpt-4.1"}, "response": gpt, "status": 200}),
        json!({"key": "a", "status": "completed", "usage": {"input_tokens": 9}}),
    ];
    for other in others {
        assert!(!BatchResult::is_in(other.to_string().as_bytes()), "{other}");
    }
}

#[test]
fn a_clouds_batch_costs_half_of_that_clouds_price() {
    let cost = |line: Value, name: Option<&str>| {
        cost_of(&BatchResult::parse(line.to_string().as_bytes()).usage.unwrap().unwrap(), name).usd
    };
    let gemini = json!({"modelVersion": "gemini-2.5-pro", "usageMetadata": {"promptTokenCount": 100_000}});
    assert_eq!(
        cost(json!({"request": {"contents": []}, "response": gemini, "status": ""}), None),
        "0.0625".parse().ok()
    );
    let claude = json!({"recordId": "a", "modelOutput": {"usage": {"input_tokens": 100_000, "output_tokens": 0}}});
    assert_eq!(cost(claude, Some("us.anthropic.claude-sonnet-4-6")), "0.165".parse().ok());
}
