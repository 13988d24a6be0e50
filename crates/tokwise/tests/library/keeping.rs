//! Marks, pings and lifetimes, and the promise on them.

use proptest::prelude::*;
use serde_json::{Value, json};
use tokwise::keep::{self, Remedy};
use tokwise::prune::Options;
use tokwise::watch::Ping;
use tokwise::{Request, Usage};

use crate::provider::{Dense, Provider, Quirk};
use crate::user::{DAY, Talk, User, keeping, marks, steered, watcher};

fn user() -> User {
    User::new(keeping(), Quirk::None)
}

fn due_pings(user: &mut User) -> Vec<Ping> {
    user.now = user.watcher.next_ping_at().map_or(user.now, |due| due.as_second());
    user.watcher.pings(user.time())
}

#[test]
fn an_unmarked_conversation_is_marked_from_its_second_request_on() {
    let mut user = user();
    let mut talk = Talk::unmarked(0);
    user.send(&talk);
    assert_eq!(user.sent, talk.written());
    assert!(user.send(talk.call("read", 1_000)).saved_usd.unwrap().is_sign_negative());
    assert_eq!(marks(&user.sent), ["5m", "5m"]);

    (0..8).for_each(|_| _ = user.send(talk.call("read", 1_000)));
    assert!(user.provider.bill_usd < 0.35 * user.twin.bill_usd);
    assert_eq!(Vec::from_iter(user.claimed.keys()), [&Remedy::Marks]);
    user.assert_books_are_true();
}

#[test]
fn without_the_option_the_outcomes_tell_what_marks_would_have_saved() {
    let mut idle = User::new(watcher(Options::off(), keep::Options::off()), Quirk::None);
    let mut talk = Talk::unmarked(0);
    let told = (0..10).filter_map(|_| idle.send(talk.call("read", 1_000)).marks_would_save_usd).sum();

    let mut user = user();
    user.work(Talk::unmarked(0).call("read", 1_000).clone(), 10, 1_000, |_| 0);
    assert!((f64::try_from(tokwise::rust_decimal::Decimal::normalize(&told)).unwrap() - user.saving()).abs() < 1e-4);
}

#[test]
fn requests_that_share_only_a_system_prompt_get_a_mark_there_even_on_a_plain_string() {
    let watcher = keeping();
    let sent = |question: &str| {
        let body = json!({"model": "claude-opus-4-6", "system": Dense::text(9_000), "messages": [{"role": "user", "content": question}]});
        crate::bodies::send(&watcher, &body, 0).body.map(|body| serde_json::from_slice::<Value>(&body).unwrap())
    };
    assert_eq!(sent("One?"), None);
    let second = sent("Two?").unwrap();
    assert_eq!(
        second["system"],
        json!([{"type": "text", "text": Dense::text(9_000), "cache_control": {"type": "ephemeral"}}])
    );
    assert_eq!(marks(&second), ["5m"]);
}

#[test]
fn a_mark_bridges_a_turn_that_is_longer_than_the_lookback_but_is_never_the_fifth_or_a_short_one_before_a_long_one() {
    for (ttl, more_marks, want) in [("5m", 0, vec!["5m"; 3]), ("1h", 0, vec!["1h"; 3]), ("5m", 2, vec!["5m"; 4])] {
        let mut user = user();
        let mut talk = Talk { mark: Some(json!({"type": "ephemeral", "ttl": ttl})), ..Talk::new(0) };
        for holder in ["/system/0", "/tools/0"].into_iter().take(more_marks) {
            talk.body.pointer_mut(holder).unwrap()["cache_control"] = json!({"type": "ephemeral"});
        }
        user.send(talk.call("read", 30_000));
        let answer = talk.call("read", 100).body["messages"][3]["content"].as_array_mut().unwrap();
        answer.splice(0..0, vec![json!({"type": "text", "text": "Hm."}); 25]);
        let outcome = user.send(&talk);
        assert_eq!(marks(&user.sent), want);
        assert_eq!(outcome.usage.cache_read_tokens > Some(50_000), more_marks == 0);
        user.assert_books_are_true();
    }
}

#[test]
fn marks_end_for_a_user_whose_conversations_end_at_their_second_request() {
    let mut user = user();
    (0..60).for_each(|job| _ = user.work(Talk::unmarked(job), 2, 1_000, |_| 1));
    assert_eq!(marks(&user.sent), [""; 0]);
    assert!(user.worst_excess < 1.0);
}

#[test]
fn a_ping_is_the_last_request_with_no_output_and_no_stream_and_spares_the_next_one_its_write() {
    let mut user = user();
    let mut talk = Talk::new(0);
    user.send(talk.call("read", 30_000));
    let mut ping = user.sent.clone();
    ping["max_tokens"] = 0.into();
    ping["stream"] = false.into();
    user.wait(700);
    assert_eq!(user.pings, [ping.clone(), ping]);

    let outcome = user.send(talk.call("read", 1_000));
    assert_eq!((outcome.miss, outcome.usage.cache_write_tokens < Some(1_100)), (None, true));
    assert_eq!(Vec::from_iter(user.claimed.keys()), [&Remedy::Pings]);
    assert!(user.saving() > 0.2);
    user.assert_books_are_true();
}

#[test]
fn no_ping_is_sent_where_it_is_refused_has_side_effects_or_is_not_ours_to_send() {
    let cases = [
        ("thinking", json!({"type": "adaptive"}), true),
        ("tools", json!([{"type": "bash_20250124", "name": "bash"}]), true),
        ("thinking", json!({"type": "enabled", "budget_tokens": 1_024}), false),
        ("tool_choice", json!({"type": "any"}), false),
        ("output_config", json!({"format": {"type": "json_schema"}}), false),
        ("compaction", json!({}), false),
        ("thread", json!({"type": "create"}), false),
        ("tools", json!([{"type": "web_search_20250305", "name": "web_search"}]), false),
        ("mcp_servers", json!([{"name": "remote"}]), false),
        // This is the client's own ping.
        ("max_tokens", json!(0), false),
    ];
    for (field, value, is_pinged) in cases {
        let mut user = user();
        let mut talk = Talk::new(0);
        talk.body[field] = value.clone();
        user.send(&talk);
        assert_eq!(user.watcher.next_ping_at().is_some(), is_pinged, "{field}: {value}");
    }

    let mut subscriber = user();
    subscriber.sender.has_api_key = false;
    subscriber.send(&Talk::new(0));
    assert_eq!(subscriber.watcher.next_ping_at(), None);
}

#[test]
fn a_client_that_has_pinged_once_gets_no_ping_of_ours_in_that_conversation() {
    let mut user = user();
    let mut talk = Talk::new(0);
    let mut own_ping = talk.call("read", 1_000).written();
    user.send_body(&own_ping);
    own_ping["max_tokens"] = 0.into();
    user.wait(200);
    user.send_body(&own_ping);
    user.send(talk.call("read", 1_000));
    assert_eq!(user.watcher.next_ping_at(), None);
}

#[test]
fn the_envelope_goes_when_a_ping_would_come_late_and_when_the_watcher_finishes() {
    let endings: [fn(&mut User); 2] = [
        |user| {
            user.now += 295;
            assert!(user.watcher.pings(user.time()).is_empty());
        },
        |user| user.watcher.finish(user.time()),
    ];
    for end in endings {
        let mut user = user();
        let key = std::sync::Arc::new("a key");
        user.sender.envelope = Some(key.clone());
        user.send(&Talk::new(0));
        user.sender.envelope = None;
        assert_eq!(std::sync::Arc::strong_count(&key), 2);
        end(&mut user);
        assert_eq!((std::sync::Arc::strong_count(&key), user.watcher.next_ping_at()), (1, None));
    }
}

#[test]
fn pings_end_for_a_user_who_never_comes_back() {
    let mut user = user();
    let pings_after_a_job = |job: usize| {
        let before = user.pings.len();
        user.work(Talk::new(job), 3, 1_000, |_| 5);
        user.wait(DAY);
        user.pings.len() - before
    };
    let pings: Vec<usize> = (0..12).map(pings_after_a_job).collect();
    assert!(pings[0] >= 2 && pings[11] == 0, "{pings:?}");
}

#[test]
fn the_hour_is_chosen_on_a_cold_cache_for_a_user_who_pauses_often_and_cannot_ping() {
    for (pause, want) in [(1_200, "1h"), (5, "5m")] {
        let mut user = user();
        user.sender.has_api_key = false;
        for talk in 0..3 {
            user.work(Talk::new(talk), 20, 500, |request| if request % 4 == 0 { pause } else { 5 });
        }
        assert_eq!(marks(&user.sent), [want; 2]);
        assert_eq!(user.claimed.get(&Remedy::Lifetime).is_some_and(|&saved| saved > 0.3), want == "1h");
        user.assert_books_are_true();
    }
}

#[test]
fn pings_that_fail_are_stopped_for_that_host_for_a_time_that_doubles() {
    let mut user = user();
    user.sender.host = "gateway.invalid".into();
    let is_pinged = |user: &mut User, talk: usize| {
        user.send(&Talk::new(talk));
        due_pings(user).pop().map(|ping| user.watcher.refuse(ping.pending, 400)).is_some()
    };
    let mut days = Vec::new();
    for day in 0..5 {
        days.push(is_pinged(&mut user, day));
        user.now += DAY;
    }
    assert_eq!(days, [true, true, false, true, false]);
    let notices = user.watcher.take_notices().join("\n");
    assert!(
        notices.contains("claude-opus-4-6 at gateway.invalid until 2027-01-16 08:04 UTC: the provider refused"),
        "{notices}"
    );
    user.sender.host = "other.invalid".into();
    user.sender.user = "another".into();
    assert!(is_pinged(&mut user, 5));
}

#[test]
fn a_ping_that_is_busy_is_no_failure_but_one_that_writes_or_answers_is() {
    let answer = |read: u64, output: u64| {
        let mut usage = Usage::new(20_000, output);
        usage.cache_read_tokens = Some(read);
        usage.cache_write_tokens = Some(20_000 - read);
        Some(usage)
    };
    for (usage, is_stopped) in
        [(None, false), (answer(20_000, 0), false), (answer(0, 0), true), (answer(20_000, 900), true)]
    {
        let mut user = user();
        user.send(&Talk::new(0));
        let ping = due_pings(&mut user).pop().unwrap().pending;
        match usage.clone() {
            Some(usage) => drop(ping.settle(usage, user.watcher.tokwise().catalogue())),
            None => user.watcher.refuse(ping, 429),
        }
        user.send(&Talk::new(1));
        assert_eq!(user.watcher.next_ping_at().is_none(), is_stopped, "{usage:?}");
    }
}

#[test]
fn a_refused_request_goes_again_without_our_marks_which_are_blamed_only_if_it_then_passes() {
    for passes in [true, false] {
        let mut user = user();
        let mut talk = Talk::unmarked(0);
        user.send(&talk);
        let bytes = talk.call("read", 1_000).written().to_string();
        for has_marks in [true, false].into_iter().take(if passes { 1 } else { 2 }) {
            let refused = user.watcher.send(&Request::parse(bytes.as_bytes()).unwrap(), user.time()).unwrap();
            assert_eq!((refused.body.is_some(), refused.pending.may_have_caused(400)), (has_marks, has_marks));
            user.watcher.refuse(refused.pending, 400);
        }
        user.send(&talk);
        user.send(talk.call("read", 1_000));
        assert_eq!(marks(&user.sent).is_empty(), passes);
    }
}

#[test]
fn pings_at_once_are_staked_as_whole_writes() {
    let mut user = user();
    (0..10).for_each(|talk| _ = user.send(Talk::new(talk).call("read", 60_000)));
    // Each could cost 50 cents and, at a host that is not trusted yet, 20 for an answer.
    assert_eq!(due_pings(&mut user).len(), 2);
}

#[test]
fn pings_that_read_their_entry_are_still_stopped_if_no_request_does() {
    let mut user = user();
    let mut talk = user.work(Talk::new(0), 2, 1_000, |_| 5);
    user.wait(700);
    user.provider.evict();
    user.send(talk.call("read", 1_000));
    assert_eq!((user.pings.len(), user.watcher.next_ping_at().is_some()), (2, true));
    assert!(due_pings(&mut user).is_empty());
}

#[test]
fn pings_are_stopped_where_an_entry_is_seen_to_outlast_them() {
    let mut user = user();
    let mut talk = user.work(Talk::new(0), 2, 1_000, |_| 5);
    let bytes = talk.call("read", 1_000).written().to_string();
    // The provider and its twin see no time pass, as if entries never expired.
    let later = user.time() + jiff::SignedDuration::from_secs(2_000);
    let outgoing = user.watcher.send(&Request::parse(bytes.as_bytes()).unwrap(), later).unwrap();
    let outcome =
        outgoing.pending.settle(user.provider.answer(&talk.written(), user.now), user.watcher.tokwise().catalogue());
    assert!(outcome.saved_usd.unwrap().is_zero());
    assert!(user.watcher.take_notices().concat().contains("keeps its cache longer than it says"));
    assert!(due_pings(&mut user).is_empty());
}

#[test]
fn a_gateway_that_adds_marks_of_its_own_gets_none_and_keeps_the_credit() {
    let watcher = keeping();
    let mut provider = Provider::new(100);
    for question in 0..3 {
        let mut talk = Talk::unmarked(0);
        talk.body["messages"][0]["content"][0]["text"] = format!("Question {question}?").into();
        for _ in 0..3 {
            let outgoing = crate::bodies::send(&watcher, &talk.call("read", 2_000).written(), 0);
            assert_eq!(outgoing.body, None);
            let usage = provider.answer(&Talk { mark: Talk::new(0).mark, ..talk.clone() }.written(), 0);
            assert!(outgoing.pending.settle(usage, watcher.tokwise().catalogue()).saved_usd.unwrap().is_zero());
        }
    }
}

#[test]
fn no_ping_is_planned_for_an_hour_that_was_not_granted_or_for_a_tiny_tail_behind_one() {
    let mut talk = Talk::new(0);
    let granted = Provider::new(100).answer(&talk.written(), 0);
    talk.mark = Some(json!({"type": "ephemeral", "ttl": "1h"}));
    let watcher = keeping();
    crate::bodies::send(&watcher, &talk.written(), 0).pending.settle(granted, watcher.tokwise().catalogue());
    assert_eq!(watcher.next_ping_at(), None);

    let mut user = user();
    let mut body = talk.written();
    body["messages"][0]["content"][0]["cache_control"] = json!({"type": "ephemeral"});
    user.send_body(&body);
    assert!(due_pings(&mut user).is_empty());
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 20, ..crate::seeded() })]

    #[test]
    fn the_promise_and_the_books_hold_whatever_the_provider_does(
        quirk in prop::sample::select(vec![Quirk::None, Quirk::Deaf, Quirk::Restless, Quirk::NeverClears, Quirk::Forgetful]),
        risk_usd in prop::sample::select(vec![0.5, 2.0]),
        is_marked: bool,
        steps in prop::collection::vec((0..3usize, prop::sample::select(vec![5, 5, 5, 5, 400, 1_500, 9_000]), 1..20usize), 40..70),
    ) {
        let mut keeping = keep::Options::auto();
        keeping.risk_usd = risk_usd;
        let mut user = User::new(watcher(steered(), keeping), quirk);
        let mut talks: Vec<Talk> = (0..3).map(if is_marked { Talk::new } else { Talk::unmarked }).collect();
        if quirk == Quirk::Forgetful {
            user.twin.quirk = quirk;
        }
        for (talk, pause, size) in steps {
            user.wait(pause);
            user.send(talks[talk].call("read", 500 * size));
        }
        prop_assert!(user.worst_excess <= risk_usd, "{}", user.worst_excess);
        if quirk != Quirk::Forgetful {
            user.assert_books_are_true();
        }
    }
}
