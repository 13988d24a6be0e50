//! What a user is told to do, and what not.

use rust_decimal::Decimal;
use rust_decimal::prelude::ToPrimitive;
use serde_json::json;
use tokwise::Catalogue;
use tokwise_audit::{Advice, Audit, RemedyKind};

use crate::session::{Session, audit, text};
use crate::{audit_of, millisecond};

fn find(audit: &Audit, kind: RemedyKind) -> Option<&Advice> {
    audit.advice.iter().find(|advice| advice.kind == kind)
}

#[track_caller]
fn assert_changes_by(advice: &Advice, dollars: f64) {
    let change = advice.change_usd.to_f64().unwrap();
    assert!((change - dollars).abs() < 0.01 * dollars.abs(), "{change}, and not {dollars}");
}

/// It reads one large result, and then makes so many small calls.
fn large(first_result: &str, later_calls: u64) -> Session {
    let mut session = Session::new("s");
    session.user("Go").call("Read", json!({}), first_result).read("rest", 240_000 - first_result.len() as u64 / 4);
    (0..later_calls).for_each(|_| _ = session.call("Edit", json!({}), ""));
    session
}

#[test]
fn compacting_saves_the_later_reads_and_pays_for_its_summary() {
    let long = audit(&[large("", 100).done()], |_| ());
    let advice = find(&long, RemedyKind::Compaction).unwrap();
    // In millionths: 100 requests read 220,000 fewer at 0.5. The summary is 5,000 at 25, and the request after it
    // reads 10,000 and writes 20,000 at 6.25.
    assert_changes_by(advice, (-100.0 * 220_000.0 * 0.5 + 5_000.0 * 25.0 + 10_000.0 * 0.5 + 20_000.0 * 6.25) / 1e6);
    assert_eq!((advice.needs_proxy, &*advice.setting.text), (false, r#"{"autoCompactWindow":233000}"#));

    let ends_at_once = audit(&[large("", 0).done()], |_| ());
    assert!(find(&ends_at_once, RemedyKind::Compaction).is_none());
    assert!(ends_at_once.no_help.iter().any(|advice| advice.kind == RemedyKind::Compaction));
}

#[test]
fn compacting_pays_for_a_result_that_is_needed_again() {
    let line = "let subtotal = order.lines().map(price_of).sum();";
    let compaction = |quoted: &str| {
        let mut session = large(&format!("{line}\n{}", text(50_000)), 20);
        let audit = audit(&[session.call("Edit", json!({"old_string": quoted}), "").done()], |_| ());
        find(&audit, RemedyKind::Compaction).unwrap().clone()
    };
    let [needy, not_needy] = [line, ""].map(compaction);
    assert!(needy.needy_percent > Some(0.0) && not_needy.needy_percent == Some(0.0));
    // Writing the 50,000 tokens to the cache again costs that much.
    assert!(needy.change_usd - not_needy.change_usd > Decimal::new(31, 2));
}

#[test]
fn only_a_server_that_no_conversation_calls_is_to_be_dropped() {
    let tools = ["Read", "Bash", "mcp__idle__a", "mcp__idle__b", "mcp__busy__a", "mcp__busy__b"];
    let [mut one, mut other] = ["one", "other"].map(Session::new);
    one.define(&tools).user("Go").read("a", 10).done();
    other.define(&tools).user("Go").call("mcp__busy__a", json!({}), "").done();
    let audit = audit(&[&one, &other], |_| ());

    let mut unused: Vec<_> = audit.unused_tools.iter().map(ToString::to_string).collect();
    unused.sort();
    assert_eq!(unused, ["Bash", "mcp__busy__b", "mcp__idle__a", "mcp__idle__b"]);
    let dropped: Vec<_> = audit.advice.iter().filter(|advice| advice.kind == RemedyKind::DropServer).collect();
    assert_eq!(dropped.len(), 1);
    assert_eq!(dropped[0].setting.text, r#"{"permissions":{"deny":["mcp__idle"]}}"#);
    // Two conversations each write 2,000 tokens once and read them once.
    assert_changes_by(dropped[0], -2.0 * 2_000.0 * (6.25 + 0.5) / 1e6);
}

#[test]
fn a_server_counts_from_when_it_connects_and_not_once_it_has_gone() {
    let dropping = |first: &[&str], later: &[&str]| {
        let mut session = Session::new("s");
        session.define(first).user("Go").read("a", 10).done().define(later);
        session.line(json!({"type": "system"}), 1_000 * later.len().saturating_sub(first.len()) as u64);
        find(&audit(&[session.user("On").done().user("On").done()], |_| ()), RemedyKind::DropServer).cloned()
    };
    // Its 1,000 tokens are written once and read once.
    assert_changes_by(&dropping(&["Read"], &["Read", "mcp__idle__a"]).unwrap(), -1_000.0 * (6.25 + 0.5) / 1e6);
    assert!(dropping(&["Read", "mcp__idle__a"], &["Read"]).is_none());
}

#[test]
fn nothing_is_saved_on_misses_that_only_the_replay_has() {
    // The provider kept the cache through each of these pauses.
    let mut session = Session::new("s");
    for _ in 0..20 {
        session.second += 600;
        session.user("Go").done();
    }
    let audit = audit(&[&session], |_| ());
    assert!(audit.replayed_input_usd.unwrap() > Decimal::from(5) * audit.reported_input_usd.unwrap());
    assert_eq!(audit.advice.iter().map(|advice| advice.kind).collect::<Vec<_>>(), [RemedyKind::CheaperModel]);
}

#[test]
fn a_conversation_has_its_own_advice_in_percent_of_its_own_cost() {
    let audit = audit(&[large("", 100).done(), Session::new("short").user("Go").done()], |it| it.with_details = true);
    let [long, short] = [0, 1].map(|place| &audit.conversations[place].detail.as_ref().unwrap().advice);
    assert!(long.iter().any(|advice| advice.kind == RemedyKind::Compaction));
    assert_eq!(short.iter().map(|advice| advice.percent_of_cost).collect::<Vec<_>>(), [-40.0]);
}

#[test]
fn the_other_lifetime_is_the_clients_own_setting_and_help_only_where_it_saves() {
    let with_pauses = |mut session: Session, seconds: u64| {
        (0..10).for_each(|_| _ = session.pause(seconds).user("Go").done());
        session
    };
    let slow =
        audit(&[&with_pauses(Session::new("s"), 600), &with_pauses(Session::of_sub_agent("s", "a"), 10)], |_| ());
    assert_eq!(find(&slow, RemedyKind::LongCache).unwrap().setting.text, r#"{"promptCacheTtl":"1h"}"#);
    let [dearer] = &slow.no_help.iter().filter(|it| it.kind == RemedyKind::LongCache).collect::<Vec<_>>()[..] else {
        panic!()
    };
    assert_eq!((dearer.is_for_sub_agents, &*dearer.setting.text), (true, r#"{"subagentPromptCacheTtl":"1h"}"#));

    let cost = slow.totals.cost_usd.unwrap();
    for advice in &slow.advice {
        assert!(advice.change_usd < Decimal::ZERO && !advice.assumes.is_empty());
        assert!((advice.percent_of_cost - 100.0 * (advice.change_usd / cost).to_f64().unwrap()).abs() < 0.01);
    }
}

#[test]
fn a_cheaper_model_comes_last_and_only_where_the_conversation_fits_it() {
    let mut session = large("", 10);
    let on_opus = audit(&[session.done()], |_| ());
    let last = on_opus.advice.last().unwrap();
    assert_eq!((last.percent_of_cost, &*last.setting.text), (-40.0, r#"{"model":"claude-sonnet-4-6"}"#));

    // The step below Sonnet has a window of 200,000.
    session
        .records
        .iter_mut()
        .filter_map(|line| line.pointer_mut("/message/model"))
        .for_each(|it| *it = json!("claude-sonnet-4-6"));
    assert!(find(&audit(&[&session], |_| ()), RemedyKind::CheaperModel).is_none());
}

#[test]
fn every_cheaper_model_is_cheaper_and_counts_tokens_alike() {
    let catalogue = Catalogue::built_in();
    let rates = |model: &tokwise::Model| model.prices_on(catalogue.date()).map(|it| [it.rates.input, it.rates.output]);
    let pairs: Vec<_> = catalogue.models().filter_map(|model| Some((model, catalogue.cheaper_than(model)?))).collect();
    assert!(pairs.len() > 30);
    for (model, cheaper) in pairs {
        assert_eq!((&model.vendor, &model.tokenizer), (&cheaper.vendor, &cheaper.tokenizer), "{}", model.name);
        let is_cheaper = |own: [_; 2]| own.into_iter().zip(rates(cheaper).unwrap()).all(|(own, other)| other < own);
        assert!(rates(model).is_none_or(is_cheaper), "{}", model.name);
    }
}

#[test]
fn the_proxy_is_advised_only_where_run_reaches_the_traffic() {
    let pi = |provider: &str| {
        let answer = |step: u64| {
            let usage = json!({"input": 0, "cacheRead": 0, "cacheWrite": 50_000 + step, "output": 9});
            let message = json!({"role": "assistant", "provider": provider, "model": "claude-opus-4-6", "usage": usage, "content": [{"type": "text", "text": "Done."}], "timestamp": millisecond(400 * step)});
            json!({"type": "message", "id": step, "timestamp": crate::time(400 * step), "message": message})
        };
        let header = json!({"type": "session", "version": 3, "id": "p", "cwd": "/srv"});
        let audit = audit_of(&[&[header].into_iter().chain((0..30).map(answer)).collect::<Vec<_>>()]);
        assert!(audit.remedies[0].change_usd < Decimal::ZERO);
        audit.advice.into_iter().map(|advice| advice.setting.text).collect::<Vec<_>>()
    };
    assert!(pi("anthropic").contains(&"tokwise run --cache auto -- pi".into()));
    assert_eq!(pi("amazon-bedrock"), ["export PI_CACHE_RETENTION=long"]);
}
