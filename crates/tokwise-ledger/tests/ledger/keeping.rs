//! The cases of the suite in which watchers keep the cache warm.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::json;
use tokwise::watch::{Outcome, Ping, Watcher};
use tokwise::{Api, Encoding, Request, Tokwise, Usage, keep, prune};
use tokwise_ledger::{By, Entry, Ledger, Query};

/// A whole write of a request of this size costs 50 cents, and a read 4.
const TOKENS: u64 = 80_000;

fn watcher(location: &str) -> Watcher {
    let chars = Tokwise::new().with_tokenizer(Arc::new(Encoding::Chars));
    let watcher = Watcher::new(chars, prune::Options::off()).with_keeping(keep::Options::auto());
    watcher.with_store(Arc::new(Ledger::at(location).unwrap()))
}

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(1_800_000_000 + second).unwrap()
}

fn usage(is_read: bool) -> Usage {
    let mut usage = Usage::new(TOKENS, 0);
    usage.cache_read_tokens = Some(if is_read { TOKENS } else { 0 });
    usage.cache_write_tokens = Some(if is_read { 0 } else { TOKENS });
    usage
}

/// Sends a conversation with this many answers. All but its first request read the cache.
fn send(watcher: &Watcher, name: usize, answers: usize, second: i64) -> Outcome {
    let opening = json!({"role": "user", "content": name.to_string().repeat(4 * TOKENS as usize)});
    let turn = |n| [json!({"role": "assistant", "content": format!("{n}")}), json!({"role": "user", "content": "On."})];
    let messages: Vec<_> = [opening].into_iter().chain((0..answers).flat_map(turn)).collect();
    let body =
        json!({"model": "claude-opus-4-6", "max_tokens": 9, "cache_control": {}, "messages": messages}).to_string();
    let outgoing = watcher.send(&Request::parse(body.as_bytes()).unwrap(), at(second)).unwrap();
    outgoing.pending.settle(usage(answers > 0), watcher.tokwise().catalogue())
}

fn due_pings(watcher: &Watcher) -> Vec<Ping> {
    watcher.next_ping_at().map(|due| watcher.pings(due)).unwrap_or_default()
}

pub fn the_saving_is_summed_by_remedy(location: &str) {
    let watcher = watcher(location);
    let first = send(&watcher, 0, 0, 0);
    let ping = due_pings(&watcher).remove(0).pending.settle(usage(true), watcher.tokwise().catalogue());
    let second = send(&watcher, 0, 1, 400);
    let mut unpriced = second.clone();
    unpriced.saved_usd = None;
    unpriced.saved_by_remedy = [(keep::Remedy::Pruning, None)].into();
    let mut of_earlier_release = second.clone();
    of_earlier_release.saved_by_remedy.clear();

    let ledger = Ledger::at(location).unwrap();
    let outcomes = [first, ping, second, unpriced, of_earlier_release];
    ledger.append(&outcomes.map(|outcome| Entry::request(Api::Anthropic, &outcome))).unwrap();
    let mut query = Query::default();
    query.by = Some(By::Remedy);
    let savings = ledger.savings(&query).unwrap();
    let want = json!([
        {"key": null, "requests": 1, "unpriced_requests": 0, "earned_usd": "0.46", "cost_usd": "0", "net_usd": "0.46"},
        {"key": "pings", "requests": 2, "unpriced_requests": 0, "earned_usd": "0.46", "cost_usd": "0.04", "net_usd": "0.42"},
        {"key": "pruning", "requests": 1, "unpriced_requests": 1, "earned_usd": null, "cost_usd": null, "net_usd": null},
    ]);
    assert_eq!(json!(savings.remedy_rows), want);
    assert_eq!(savings.measured.net_usd.unwrap().to_string(), "0.88");
}

pub fn watchers_share_one_margin_and_what_they_have_learned(location: &str) {
    // Three pings that are under way take all of the margin, whichever watcher has sent them.
    let watchers = [watcher(location), watcher(location)];
    (0..6).for_each(|name| _ = send(&watchers[name % 2], name, 0, 0));
    let pings: Vec<Ping> = watchers.iter().flat_map(due_pings).collect();
    assert_eq!(pings.len(), 3);

    // Each turns out to be a whole write, which stops the pings for an hour, and leaves too little for one more.
    for ping in pings {
        ping.pending.settle(usage(false), watchers[0].tokwise().catalogue());
    }
    watchers.iter().for_each(|watcher| watcher.finish(at(300)));
    for (name, second, notice) in [(6, 400, "is stopped for"), (7, 9_000, "promised margin")] {
        let restarted = watcher(location);
        send(&restarted, name, 0, second);
        assert!(due_pings(&restarted).is_empty());
        assert!(restarted.take_notices().concat().contains(notice), "{notice}");
    }
}

pub fn a_conversation_that_has_gone_on_elsewhere_gets_no_ping(location: &str) {
    for (name, (answers, answers_elsewhere)) in [(0, 0), (0, 1), (1, 1), (1, 3)].into_iter().enumerate() {
        let here = watcher(location);
        let elsewhere = watcher(location);
        let start = 10_000 * name as i64;
        (0..=answers).for_each(|answers| _ = send(&here, name, answers, start));
        (1..=answers_elsewhere).for_each(|more| _ = send(&elsewhere, name, answers + more, start + 10));
        let pings = due_pings(&here);
        assert_eq!(pings.len(), usize::from(answers_elsewhere == 0), "{answers} and {answers_elsewhere}");
        pings.into_iter().for_each(|ping| here.abandon(ping.pending));
    }
}

pub fn a_ping_that_is_under_way_hides_no_takeover(location: &str) {
    let here = watcher(location);
    (0..=1).for_each(|answers| _ = send(&here, 0, answers, 0));
    let ping = due_pings(&here).remove(0);
    send(&watcher(location), 0, 2, 276);
    ping.pending.settle(usage(true), here.tokwise().catalogue());
    assert_eq!(here.next_ping_at(), None);
}
