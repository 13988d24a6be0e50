//! Budgets, on one proxy and on several. Each answer of the mock costs $0.0055.

use serde_json::{Value, json};

use crate::rig::{Rig, answer, eventually, uncached_conversation};
use crate::wire::{self, Upstream};

fn status(rig: &Rig, headers: &[&str]) -> String {
    rig.post("/v1/messages", headers, uncached_conversation(0).to_string()).second_word().into()
}

#[test]
fn past_a_budget_each_api_is_refused_in_its_own_shape_and_nothing_is_sent() {
    let upstream = Upstream::sending(answer());
    let folder = tempfile::tempdir().unwrap();
    let rig = Rig::with_budgets(folder.path(), &upstream, &["0.012"]);
    assert_eq!([(); 4].map(|()| status(&rig, &[])), ["200", "200", "200", "402"]);

    let cases = [
        ("/v1/messages", "/error/message", "/error/type", json!("billing_error")),
        ("/v1/responses", "/error/message", "/error/code", json!("budget_exceeded")),
        ("/v1/embeddings", "/error/message", "/error/code", json!("budget_exceeded")),
        ("/v1beta/models/m:generateContent", "/error/message", "/error/code", json!(402)),
        ("/model/m/converse", "/message", "/error", Value::Null),
        ("/model/amazon.titan-embed-text-v2:0/invoke", "/message", "/error", Value::Null),
        ("/v1beta/cachedContents", "/error/message", "/error/code", json!(402)),
        ("/api/chat", "/error", "/message", Value::Null),
    ];
    for (path, message, field, want) in cases {
        let refusal = rig.post(path, &[], vec![b' '; 3 << 20]);
        let body: Value = serde_json::from_slice(&refusal.body).unwrap();
        assert_eq!((refusal.second_word(), refusal.header("x-should-retry")), ("402", Some("false")), "{path}");
        assert_eq!(body.pointer(field).unwrap_or(&Value::Null), &want, "{path}");
        assert!(body.pointer(message).unwrap().as_str().unwrap().contains("$0.012 a run is spent ($0.0165)"), "{path}");
    }
    assert_eq!(upstream.seen().len(), 3);
    assert_eq!(rig.post("/v1/messages/count_tokens", &[], "{}").second_word(), "200");
    rig.metrics_with(r#"tokwise_requests_total{outcome="over-budget"} 9"#);
    assert!(rig.stop()[0].ends_with("is nearly spent ($0.011)"));
}

#[test]
fn proxies_on_one_ledger_share_a_labels_budget_and_count_nothing_twice() {
    let upstream = Upstream::sending(answer());
    let folder = tempfile::tempdir().unwrap();
    let start = |budgets: &[&str]| Rig::with_budgets(folder.path(), &upstream, budgets);
    let ada = &["x-tokwise-label: user=ada"];
    let without_budget = start(&[]);
    status(&without_budget, ada);
    without_budget.stop();

    let first = start(&["user=*:0.02"]);
    assert_eq!([status(&first, ada), status(&first, ada)], ["200", "200"]);
    eventually(|| (first.booked_requests() == 3).then_some(()));
    // The next request reads the ledger anew, and finds this proxy's own entries there.
    std::thread::sleep(std::time::Duration::from_millis(600));
    assert_eq!([status(&first, ada), status(&first, ada)], ["200", "402"]);
    first.stop();

    let second = start(&["user=*:0.02"]);
    assert_eq!([status(&second, ada), status(&second, &["x-tokwise-label: user=bob"])], ["402", "200"]);
}

#[test]
fn an_answer_without_a_usage_counts_on_every_proxy() {
    let upstream = Upstream::sending(wire::response(200, &[], b"{}"));
    let folder = tempfile::tempdir().unwrap();
    let first = Rig::with_budgets(folder.path(), &upstream, &["team=a:0.1"]);
    let team = &["x-tokwise-label: team=a"];
    assert_eq!([status(&first, team), status(&first, team)], ["200", "402"]);
    assert_eq!(first.end().books.cost_usd, None);
    assert_eq!(status(&Rig::with_budgets(folder.path(), &upstream, &["team=a:0.1"]), team), "402");
}

#[test]
fn no_more_output_is_assumed_than_a_request_allows() {
    let upstream = Upstream::sending(wire::response(200, &[], b"{}"));
    let folder = tempfile::tempdir().unwrap();
    let rig = Rig::with_budgets(folder.path(), &upstream, &["0.1"]);
    let mut brief = uncached_conversation(0);
    brief["max_tokens"] = 5.into();
    for _ in 0..3 {
        assert_eq!(rig.post("/v1/messages", &[], brief.to_string()).second_word(), "200");
    }
}

#[test]
fn a_budget_goes_on_while_the_ledger_cannot_be_read() {
    let upstream = Upstream::sending(answer());
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("ledger.db"), "This is no database, and it is long enough to show it.").unwrap();
    let rig = Rig::with_budgets(folder.path(), &upstream, &["0.01/month"]);
    assert_eq!([(); 3].map(|()| status(&rig, &[])), ["200", "200", "402"]);
    rig.wait_for_notice("budgets go on from the last sum that is known");
}
