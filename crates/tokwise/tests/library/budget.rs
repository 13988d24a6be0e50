//! The accounts of budgets.

use jiff::Timestamp;
use rust_decimal::Decimal;
use serde_json::json;
use tokwise::budget::{Accounts, Budget, Spending};
use tokwise::prune::Options;
use tokwise::watch::Watcher;
use tokwise::{Api, Usage};

use crate::bodies::{Step, body, chars, send};

fn accounts(budgets: &[&str]) -> Accounts {
    Accounts::new(budgets.iter().map(|budget| budget.parse().unwrap()).collect())
}

fn at(time: &str) -> Timestamp {
    format!("2026-{time}:00Z").parse().unwrap()
}

fn known(dollars: u64) -> Spending {
    Spending { known: dollars.into(), assumed: Decimal::ZERO }
}

fn user(name: &'static str) -> impl Fn(&str) -> Option<&'static str> {
    move |key| (key == "user" && !name.is_empty()).then_some(name)
}

#[test]
fn a_budget_reads_as_people_write_it() {
    let cases = [
        ("5", "$5.00 a run"),
        (" $0.5 / Day", "$0.50 a day"),
        ("team=a:b:1000", "$1,000.00 for team=a:b"),
        ("user=*:5/month", "$5.00 a month for user=*"),
    ];
    for (text, want) in cases {
        assert_eq!(text.parse::<Budget>().unwrap().to_string(), want);
    }
    for wrong in ["", "-1", "NaN", "5/week", "team:5", "team=:5", "a'b=c:5"] {
        assert!(wrong.parse::<Budget>().is_err(), "{wrong}");
    }
}

#[test]
fn it_warns_once_near_the_budget_and_refuses_from_the_budget_on() {
    let accounts = accounts(&["10"]);
    let now = at("12-01T09:00");
    let after = |dollars: u64| {
        accounts.spend(&user(""), known(dollars), now);
        (accounts.admit(&user(""), now).is_ok(), accounts.take_warnings().concat())
    };
    assert_eq!(after(7), (true, "".into()));
    assert_eq!(after(1), (true, "the budget of $10.00 a run is nearly spent ($8.00)".into()));
    assert_eq!(after(1), (true, "".into()));
    assert_eq!(after(1), (false, "the budget of $10.00 a run is spent ($10.00), so requests are refused".into()));
}

#[test]
fn each_user_has_a_day_of_their_own_and_a_new_day_begins_empty() {
    let accounts = accounts(&["user=*:5/day", "user=ada:8"]);
    accounts.spend(&user("ada"), known(5), at("12-01T23:00"));
    let is_admitted = |name, time| accounts.admit(&user(name), at(time)).is_ok();
    assert_eq!(["ada", "bob", ""].map(|name| is_admitted(name, "12-01T23:59")), [false, true, true]);
    assert!(is_admitted("ada", "12-02T00:00"));
    accounts.spend(&user("ada"), known(3), at("12-02T00:01"));
    assert!(!is_admitted("ada", "12-31T00:00"));
}

#[test]
fn what_others_have_spent_counts_and_never_shrinks_within_its_period() {
    let accounts = accounts(&["10/day"]);
    let now = at("12-02T09:00");
    accounts.spend(&user(""), known(4), now);
    accounts.note_others(0, Some(at("12-01T00:00")), vec![("".into(), known(99))]);
    assert!(accounts.admit(&user(""), now).is_ok());
    accounts.note_others(0, Some(at("12-02T00:00")), vec![("".into(), known(6))]);
    accounts.note_others(0, Some(at("12-02T00:00")), vec![("".into(), known(0))]);
    assert!(accounts.admit(&user(""), now).is_err());
}

#[test]
fn no_unknown_cost_is_taken_as_nothing() {
    let watcher = Watcher::new(chars(), Options::off());
    let pending = |model: &str| {
        let mut request = body(Api::OpenAiChat, &[Step::User("word".repeat(100_000).leak())]);
        request["model"] = json!(model);
        send(&watcher, &request, 0).pending
    };
    let answered = |model: &str, output_tokens: Option<u64>| {
        let mut usage = Usage::new(100_000, 0);
        usage.output_tokens = output_tokens;
        Spending::of(&pending(model).settle(usage, watcher.tokwise().catalogue()))
    };
    let cases = [
        ("priced", answered("gpt-4o", Some(1_000)), "0.26", "0"),
        ("cut short", answered("gpt-4o", None), "0.25", "0.04"),
        ("no price", answered("made-up", Some(1_000)), "0", "1.575"),
        ("no usage", Spending::of_unreported(Some(&pending("gpt-4o"))), "0", "0.29"),
        ("unread", Spending::of_unreported(None), "0", "1.05"),
        ("unmetered", Spending::of_unmetered(), "0", "0.015"),
    ];
    for (name, spending, known, assumed) in cases {
        assert_eq!(spending, Spending { known: known.parse().unwrap(), assumed: assumed.parse().unwrap() }, "{name}");
    }

    let accounts = accounts(&["1"]);
    accounts.spend(&user(""), Spending::of_unreported(None), at("12-01T09:00"));
    let refusal = accounts.admit(&user(""), at("12-01T09:00")).unwrap_err().to_string();
    assert!(refusal.contains("(~$1.05, with $1.05 assumed for unpriced requests)"), "{refusal}");
}
