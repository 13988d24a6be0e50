//! The proxy's timers in real time, with a cache that lasts seconds.

use std::sync::Mutex;
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::rig::{Rig, conversation, uncached_conversation};
use crate::wire::{self, Message, Upstream};

/// A ping is due after 4 seconds, and too late after 5.2.
const LIFETIME: Duration = Duration::from_secs(6);
const KEY: &str = "x-api-key: made-up";

fn is_ping(request: &Message) -> bool {
    request.text().contains(r#""max_tokens":0"#)
}

/// It reads all of a marked request if the one before came within the lifetime, and otherwise writes all of it.
fn provider(refuses: fn(&Message) -> bool) -> Upstream {
    let last_used: Mutex<Option<Instant>> = Mutex::default();
    Upstream::answering(move |request| {
        if refuses(request) {
            return wire::response(400, &[], b"{}");
        }
        let is_warm = last_used.lock().unwrap().replace(Instant::now()).is_some_and(|last| last.elapsed() < LIFETIME);
        let kind = if is_warm { "cache_read_input_tokens" } else { "cache_creation_input_tokens" };
        let mut usage = json!({"input_tokens": 0, "output_tokens": 0, "cache_read_input_tokens": 0, "cache_creation_input_tokens": 0});
        usage[if request.text().contains("cache_control") { kind } else { "input_tokens" }] = 16_000.into();
        wire::response(200, &[], json!({"type": "message", "usage": usage}).to_string().as_bytes())
    })
}

fn streamed() -> Value {
    let mut body = conversation(2);
    body["max_tokens"] = 100.into();
    body["stream"] = true.into();
    body
}

fn going_on(mut body: Value) -> Value {
    let more = [json!({"role": "assistant", "content": "Yes?"}), json!({"role": "user", "content": "More."})];
    body["messages"].as_array_mut().unwrap().extend(more);
    body
}

#[test]
fn pings_bridge_a_pause_with_the_requests_own_headers_and_are_booked_under_its_session() {
    let upstream = provider(|_| false);
    let rig = Rig::keeping(&upstream, LIFETIME.as_secs());
    let headers = [KEY, "anthropic-beta: one,two", "idempotency-key: 1", "x-claude-code-session-id: s"];
    rig.post("/v1/messages?beta=true", &headers, streamed().to_string());
    rig.metrics_with(r#"tokwise_remedy_cost_usd_total{remedy="pings"} 0.016"#);
    rig.post("/v1/messages?beta=true", &headers, going_on(streamed()).to_string());

    let seen = upstream.seen();
    assert_eq!(Vec::from_iter(seen.iter().map(is_ping)), [false, true, true, false]);
    let mut want = streamed();
    want["max_tokens"] = 0.into();
    want["stream"] = false.into();
    assert_eq!(serde_json::from_slice::<Value>(&seen[1].body).unwrap(), want);
    assert_eq!(seen[1].second_word(), "/v1/messages?beta=true");
    let kept = ["x-api-key", "anthropic-beta", "idempotency-key"].map(|name| seen[1].header(name));
    assert_eq!(kept, [Some("made-up"), Some("one,two"), None]);

    // Two reads at $0.008 have spared the last request a write at $0.10 in place of a third.
    let ended = rig.end();
    assert_eq!(ended.books.net_usd.unwrap().to_string(), "0.076");
    assert_eq!(
        Vec::from_iter(ended.sessions.iter().map(|row| (row.key.as_deref(), row.sums.requests))),
        [(Some("s"), 4)]
    );
}

#[test]
fn no_ping_follows_a_login_a_request_that_came_in_time_or_the_proxys_end() {
    let upstreams = [(); 3].map(|()| provider(|_| false));
    let [with_login, busy, ending] = upstreams.each_ref().map(|upstream| Rig::keeping(upstream, LIFETIME.as_secs()));
    with_login.post("/v1/messages", &["authorization: Bearer sk-ant-oat01-made-up"], streamed().to_string());
    ending.post("/v1/messages", &[KEY], streamed().to_string());
    ending.stop();
    let mut body = streamed();
    for _ in 0..6 {
        body = going_on(body);
        busy.post("/v1/messages", &[KEY], body.to_string());
        sleep(Duration::from_secs(1));
    }
    assert!(!upstreams.iter().flat_map(Upstream::seen).any(|request| is_ping(&request)));
    assert!(busy.stop().is_empty());
}

#[test]
fn a_refused_ping_is_the_last_and_the_user_is_told() {
    let upstream = provider(is_ping);
    let rig = Rig::keeping(&upstream, LIFETIME.as_secs());
    rig.post("/v1/messages", &[KEY], streamed().to_string());
    rig.wait_for_notice("pinging the cache is stopped for claude-opus-4-6 at 127.0.0.1:");
    rig.post("/v1/messages", &[KEY], going_on(streamed()).to_string());
    sleep(LIFETIME);
    assert_eq!(Vec::from_iter(upstream.seen().iter().map(is_ping)), [false, true, false]);
    rig.stop();
}

#[test]
fn a_request_that_is_refused_for_our_marks_goes_again_without_them_and_the_client_sees_no_error() {
    let has_marks = |request: &Message| request.text().contains("cache_control");
    let upstream = provider(has_marks);
    let rig = Rig::keeping(&upstream, 300);
    for turns in 1..=3 {
        assert_eq!(rig.ask(&uncached_conversation(turns)).second_word(), "200");
        rig.metrics_with(&format!(r#"outcome="answered"}} {turns}"#));
    }
    assert_eq!(Vec::from_iter(upstream.seen().iter().map(has_marks)), [false, true, false, false]);
    assert_eq!(rig.end().books.requests, 3);
}

#[test]
fn a_ping_to_a_cloud_goes_to_the_path_without_a_stream() {
    let vertex = "/v1/projects/p/locations/global/publishers/anthropic/models/claude-opus-4-6";
    let bedrock = "/model/global.anthropic.claude-opus-4-6-v1";
    let paths = [
        (format!("{vertex}:streamRawPredict"), format!("{vertex}:rawPredict")),
        (format!("{bedrock}/invoke-with-response-stream"), format!("{bedrock}/invoke")),
    ];
    let ping_once = |(streaming, whole): (String, String)| {
        let upstream = provider(|_| false);
        let rig = Rig::keeping(&upstream, LIFETIME.as_secs());
        let mut body = streamed();
        body.as_object_mut().unwrap().remove("model");
        rig.post(&streaming, &["authorization: Bearer made-up"], body.to_string());
        let ping = crate::rig::eventually(|| upstream.seen().into_iter().find(is_ping));
        assert_eq!(ping.second_word(), whole);
        rig.end();
    };
    std::thread::scope(|scope| paths.into_iter().for_each(|paths| _ = scope.spawn(|| ping_once(paths))));
}

#[test]
fn no_ping_is_sent_past_a_budget() {
    let upstream = provider(|_| false);
    // The request costs $0.10, and a ping $0.008.
    let rig = Rig::keeping_within(&upstream, LIFETIME.as_secs(), &["0.105"]);
    rig.post("/v1/messages", &[KEY], streamed().to_string());
    rig.wait_for_notice("is spent");
    sleep(LIFETIME);
    assert_eq!(Vec::from_iter(upstream.seen().iter().map(is_ping)), [false, true]);
}
