//! What `auto` edits, what it must leave alone, and what reaches the ledger.

use serde_json::json;

use crate::rig::{Rig, all_to, answer, auto, cleared_in, conversation, uncached_conversation};
use crate::wire::{self, Upstream};

#[test]
fn auto_clears_an_uncached_history_and_then_keeps_the_prefix_that_it_sent() {
    let upstream = Upstream::sending(answer());
    let rig = Rig::with_policy(&upstream, auto());
    let mut later = uncached_conversation(4);
    later["messages"]
        .as_array_mut()
        .unwrap()
        .extend([json!({"role": "assistant", "content": "More?"}), json!({"role": "user", "content": "No."})]);
    rig.ask(&uncached_conversation(4));
    rig.ask(&later);

    let [first, second] = &upstream.seen()[..] else { panic!("expected two requests") };
    let messages = |request: &wire::Message| {
        serde_json::from_slice::<serde_json::Value>(&request.body).unwrap()["messages"].as_array().unwrap().clone()
    };
    assert_eq!(cleared_in(first), 3);
    assert!(messages(second).starts_with(&messages(first)));
    let books = rig.end().books;
    assert!(books.requests == 2 && books.net_tokens > 0 && books.worst_case_requests == 0, "{books:?}");
}

#[test]
fn an_edited_request_without_usage_is_booked_as_the_worst_case() {
    let rig = Rig::with_policy(&Upstream::sending(wire::response(200, &[], b"{}")), auto());
    rig.ask(&conversation(0));
    rig.ask(&uncached_conversation(4));
    let books = rig.end().books;
    assert_eq!((books.unreported_requests, books.worst_case_requests, books.net_tokens), (2, 1, 0));
}

#[test]
fn a_request_is_booked_under_its_clients_own_id_and_the_headers_go_on() {
    let long_header = format!("session-id: {}", "x".repeat(5_000));
    let cases: [(&str, &[&str], Option<&str>); 11] = [
        ("an SDK", &[], None),
        ("Claude Code", &["X-Claude-Code-Session-Id: s"], Some("s")),
        ("its sub-agent", &["x-claude-code-session-id: s", "x-claude-code-agent-id: a"], Some("s/a")),
        (
            "a nested one",
            &["x-claude-code-session-id: s", "x-claude-code-agent-id: b", "x-claude-code-parent-agent-id: a"],
            Some("s/b"),
        ),
        ("a sub-agent of no session", &["x-claude-code-agent-id: a"], None),
        ("Codex", &["session-id: shared", "thread-id: t"], Some("t")),
        ("OpenCode", &["x-opencode-session-id: ses_1"], Some("ses_1")),
        ("another version of it", &["x-session-affinity: ses_2", "x-session-id: ses_2"], Some("ses_2")),
        ("pi", &["session-id: p"], Some("p")),
        ("an empty header", &["thread-id: ", "session-id: p"], Some("p")),
        ("a long one", &[&long_header], Some(&"x".repeat(200))),
    ];
    for (client, headers, want) in cases {
        let upstream = Upstream::sending(answer());
        let rig = Rig::measuring(&upstream);
        rig.post("/v1/messages", headers, conversation(0).to_string());

        let [arrived] = &upstream.seen()[..] else { panic!("expected one request") };
        for (name, value) in headers.iter().map(|header| header.split_once(": ").unwrap()) {
            assert_eq!(arrived.header(&name.to_lowercase()), Some(value), "{client}");
        }
        let keys: Vec<_> = rig.end().sessions.into_iter().map(|row| row.key).collect();
        assert_eq!(keys, [want.map(String::from)], "{client}");
    }
}

#[test]
fn a_request_without_usage_has_its_session_also_where_its_body_cannot_be_read() {
    let rig = Rig::measuring(&Upstream::sending(wire::response(200, &[], b"{}")));
    for body in [conversation(0).to_string(), "not JSON".into()] {
        rig.post("/v1/messages", &["x-claude-code-session-id: s"], body);
    }
    let [row] = &rig.end().sessions[..] else { panic!("expected one session") };
    assert_eq!((row.key.as_deref(), row.sums.unreported_requests), (Some("s"), 2));
}

#[test]
fn a_session_is_no_label_of_the_metrics() {
    let rig = Rig::measuring(&Upstream::sending(answer()));
    rig.post("/v1/messages", &["thread-id: private-id"], conversation(0).to_string());
    assert!(!rig.metrics_with(r#"outcome="answered""#).contains("private-id"));
}

#[test]
fn a_signed_request_is_booked_unedited_and_told_to_use_a_bearer_key() {
    let upstream = Upstream::sending(answer());
    let mut options = auto();
    options.mark_lifetime = Some(tokwise::cache::Lifetime::Long);
    let rig = Rig::with_policy(&upstream, options);
    let body = conversation(4).to_string();
    rig.post("/anthropic/v1/messages", &["authorization: AWS4-HMAC-SHA256 Credential=made-up"], &body);
    rig.post("/anthropic/v1/messages?X-Amz-Signature=made-up", &[], &body);

    assert_eq!(upstream.seen().iter().filter(|request| request.text() == body).count(), 2);
    let ended = rig.end();
    assert_eq!((ended.books.requests, ended.books.net_tokens), (2, 0));
    assert!(ended.notices[0].contains("need a Bearer key"), "{:?}", ended.notices);
}

#[test]
fn requests_pass_a_locked_ledger_and_the_next_proxy_books_them_from_the_spool() {
    let folder = tempfile::tempdir().unwrap();
    let upstream = Upstream::sending(answer());
    let start = || Rig::in_folder(folder.path(), all_to(&upstream.url), auto());
    start().stop();
    let lock = rusqlite::Connection::open(folder.path().join("ledger.db")).unwrap();
    lock.execute_batch("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE").unwrap();

    let rig = start();
    for turns in [4, 5] {
        assert_eq!(rig.ask(&conversation(turns)).second_word(), "200");
    }
    let notices = rig.stop();
    assert!(notices.last().unwrap().starts_with("2 entries are left in the spool"), "{notices:?}");
    // A clearing that cannot be remembered would be undone by the next proxy.
    assert_eq!(upstream.seen().iter().map(cleared_in).sum::<usize>(), 0);

    drop(lock);
    assert_eq!(start().end().books.input_tokens, Some(2_000));
}
