//! `auto` with the provider's clearing.

use serde_json::{Value, json};
use tokwise::Request;
use tokwise::keep::{self, Remedy};
use tokwise::prune::{Reason, State};

use crate::provider::{Quirk, with_results_cleared};
use crate::user::{DAY, Talk, User, steered, watcher};

fn user(quirk: Quirk) -> User {
    User::new(watcher(steered(), keep::Options::off()), quirk)
}

/// Whether the server would clear each result.
fn cleared(sent: &Value) -> Vec<bool> {
    let seen = sent["context_management"]["edits"].get(0).map_or(sent.clone(), |edit| with_results_cleared(sent, edit));
    let results =
        seen["messages"].as_array().unwrap().iter().filter_map(|message| message["content"][0].get("content"));
    results.map(|content| content.as_str().unwrap().starts_with('[')).collect()
}

#[test]
fn the_cleared_set_stays_put_while_keep_grows_and_recent_or_irreplaceable_results_stay() {
    let mut user = user(Quirk::None);
    let mut talk = Talk::new(0);
    for tool in ["read", "Agent"].into_iter().chain(["read"; 18]) {
        talk.call(tool, 1_000);
    }
    user.send(&talk);
    user.wait(DAY);
    let outcome = user.send(talk.call("read", 1_000));
    // The last seven requests hold less than the 10,000 tokens that always stay.
    let oldest = [vec![true, false], vec![true; 9]].concat();
    assert_eq!(cleared(&user.sent), [oldest.clone(), vec![false; 10]].concat());
    assert_eq!((outcome.cleared_results, outcome.saved_tokens), (10, 9_930));

    for request in 1..=3 {
        let outcome = user.send(talk.call("read", 1_000));
        assert_eq!(cleared(&user.sent), [oldest.clone(), vec![false; 10 + request]].concat());
        assert_eq!(outcome.miss, None);
    }
    assert_eq!(Vec::from_iter(user.claimed.keys()), [&Remedy::ProviderClearing]);
    assert!(user.saving() > 0.07);
    user.assert_books_are_true();
}

#[test]
fn a_provider_that_clears_otherwise_than_asked_is_left_alone_and_the_books_show_the_loss() {
    for (quirk, fault) in [(Quirk::Restless, "did not read what it had cached"), (Quirk::NeverClears, "did not clear")]
    {
        let mut user = user(quirk);
        let mut talk = user.work(Talk::new(0), 14, 4_000, |request| if request == 12 { 600 } else { 5 });
        user.send(talk.call("read", 4_000));
        assert_eq!(user.sent["context_management"], Value::Null, "{quirk:?}");
        assert!(user.watcher.take_notices().concat().contains(fault), "{quirk:?}");
        assert!(user.saving() <= 0.0, "{quirk:?}");
        user.assert_books_are_true();
    }
}

#[test]
fn a_prefix_bound_body_gets_our_edit_behind_the_clients_own_and_no_other_change() {
    let mut talk = Talk::unmarked(0);
    talk.body["model"] = "claude-opus-5-6".into();
    talk.body["context_management"] = json!({"edits": [{"type": "clear_thinking_20251015"}]});
    (0..12).for_each(|_| _ = talk.call("read", 5_000));
    let prune = |body: &Value| {
        let bytes = body.to_string();
        let request = Request::parse(bytes.as_bytes()).unwrap();
        let tokwise = watcher(steered(), keep::Options::off()).tokwise().clone();
        let pruned = tokwise.prune(&request, &steered(), Some(&mut State::new())).unwrap();
        (serde_json::from_slice::<Value>(&pruned.body).unwrap(), pruned.plan.reason())
    };

    let mut want = talk.body.clone();
    want["context_management"]["edits"].as_array_mut().unwrap().push(json!({
        "type": "clear_tool_uses_20250919",
        "trigger": {"type": "input_tokens", "value": 1},
        "keep": {"type": "tool_uses", "value": 7},
    }));
    assert_eq!(prune(&talk.body), (want.clone(), Reason::NoCacheToLose));
    assert_eq!(prune(&want), (want, Reason::ProviderClears));

    let search = json!({"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}});
    talk.body["messages"][1]["content"].as_array_mut().unwrap().insert(0, search);
    assert_eq!(prune(&talk.body), (talk.body, Reason::ServerCalls));
}
