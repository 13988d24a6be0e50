//! What both stores must do. Each case gets the location of a ledger that does not exist yet.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use jiff::Timestamp;
use tokwise::budget::Spending;
use tokwise::cache::{BookedMiss, Cause, Lifetime, Miss, Terms};
use tokwise::prune::Options;
use tokwise::watch::{Outcome, Watcher};
use tokwise::{Api, Catalogue, Encoding, Request, Tokwise, Usage};
use tokwise_ledger::{Booker, Entry, Labels, Ledger, Query, Savings};

use crate::{call, keeping};

type Case = fn(&str);

pub const CASES: [(&str, Case); 14] = [
    ("idempotent", an_entry_is_booked_once),
    ("debt", debt_is_kept_for_each_source_over_its_whole_history),
    ("measured", unknown_figures_stay_unknown),
    ("sessions", requests_are_summed_by_the_clients_own_id),
    ("misses", the_misses_with_a_cause_are_listed),
    ("imported", an_import_run_twice_adds_nothing),
    ("memory", a_conversation_is_known_to_another_process),
    ("spending", a_budget_is_held_against_what_others_have_spent),
    ("remedies", keeping::the_saving_is_summed_by_remedy),
    ("margin", keeping::watchers_share_one_margin_and_what_they_have_learned),
    ("elsewhere", keeping::a_conversation_that_has_gone_on_elsewhere_gets_no_ping),
    ("race", keeping::a_ping_that_is_under_way_hides_no_takeover),
    ("crowd", eight_processes_that_start_at_once_lose_nothing),
    ("killed", a_killed_writer_leaves_every_committed_entry),
];

fn by(ledger: &Ledger, rows: &str, since: Option<&str>) -> Savings {
    let mut query = Query::default();
    query.by = rows.parse().ok();
    query.since = since.map(|time| time.parse().unwrap());
    query.zone = Some(jiff::tz::Offset::from_seconds(5 * 3600 + 2700).unwrap().to_time_zone());
    ledger.savings(&query).unwrap()
}

fn calls(location: &str) -> i128 {
    by(&Ledger::at(location).unwrap(), "", None).modelled.calls
}

fn a_budget_is_held_against_what_others_have_spent(location: &str) {
    let ledger = Ledger::at(location).unwrap();
    let booker = Booker::random();
    let entry = |model: &str, label: &str, day: &str| {
        let catalogue = Catalogue::built_in();
        let at: Timestamp = format!("2026-12-{day}T12:00:00Z").parse().unwrap();
        let outcome =
            Outcome::untouched(Usage::new(1_000_000, 0), &catalogue.resolve(Some(model), None), catalogue, at);
        let mut labels = Labels::default();
        labels.add(label).unwrap();
        Entry::request(Api::OpenAiChat, &outcome).at(at).labelled(&labels)
    };
    let spent = |key: Option<&str>, since: Option<&str>| {
        let sums = ledger.spent_by_others(booker, key, since.map(|time| time.parse().unwrap())).unwrap();
        let line =
            |(name, sum): (String, Spending)| format!("{name} {} {}", sum.known.normalize(), sum.assumed.normalize());
        sums.into_iter().map(line).collect::<BTreeSet<_>>().into_iter().collect::<Vec<_>>()
    };
    assert!(spent(None, None).is_empty());
    let entries = [
        entry("gpt-4o", "team=a", "01"),
        entry("gpt-4o", "team=a", "02").booked_by(Booker::random()),
        entry("gpt-4o", "team=a", "02").booked_by(booker),
        entry("made-up", "team=b", "02"),
    ];
    ledger.append(&entries).unwrap();
    assert_eq!(spent(None, None), [" 5 15"]);
    assert_eq!(spent(Some("team"), Some("2026-12-02T00:00:00Z")), ["a 2.5 0", "b 0 15"]);
}

fn an_entry_is_booked_once(location: &str) {
    let ledger = Ledger::at(location).unwrap();
    let entries = [call("a", "'; DROP TABLE calls\0", 5), call("a", "t", 5)];
    assert_eq!((calls(location), by(&ledger, "", None).measured.net_usd), (0, None));
    assert_eq!([&entries[..1], &entries, &entries].map(|entries| ledger.append(entries).unwrap()), [1, 1, 0]);
    assert_eq!(by(&ledger, "tool", None).modelled_rows[0].key.as_deref(), Some("a/'; DROP TABLE calls\u{fffd}"));
}

fn debt_is_kept_for_each_source_over_its_whole_history(location: &str) {
    let ledger = Ledger::at(location).unwrap();
    let at = |time: &str| format!("2026-12-01T{time}:00Z").parse::<Timestamp>().unwrap();
    let entries =
        [("b", 50, "11:00"), ("a", 900, "18:14"), ("a", 900, "18:15"), ("b", -20, "19:00"), ("a", -1_700, "10:00")];
    // The oldest arrives last, as from an import or a spool.
    ledger.append(&entries.map(|(source, net, time)| call(source, "t", net).at(at(time)))).unwrap();
    let rows = |savings: Savings| {
        let each = savings.modelled_rows.into_iter().map(|row| {
            format!(
                "{} {} {} {}",
                row.key.unwrap(),
                row.sums.net_tokens,
                row.sums.credited_tokens,
                row.sums.debt_tokens
            )
        });
        each.collect::<Vec<_>>()
    };
    assert_eq!(rows(by(&ledger, "source", None)), ["a 100 100 0", "b 30 50 20"]);
    assert_eq!(rows(by(&ledger, "day", None)), ["2026-12-01 -750 50 800", "2026-12-02 880 100 -780"]);
    assert_eq!(rows(by(&ledger, "source", Some("2026-12-01T18:15:00Z"))), ["a 900 100 -800", "b -20 0 20"]);
}

fn request(model: &str, team: &str, saved: &str) -> Entry {
    let mut usage = Usage::new(2_000, 100);
    let mut labels = Labels::default();
    usage.model = Some(model.into());
    labels.add(&format!("team.name={team}")).unwrap();
    let mut outcome = Outcome::untouched(usage, &Default::default(), Catalogue::built_in(), Timestamp::UNIX_EPOCH);
    outcome.saved_tokens = 7;
    outcome.saved_usd = saved.parse().ok();
    Entry::request(Api::OpenAiChat, &outcome).labelled(&labels)
}

fn unknown_figures_stay_unknown(location: &str) {
    let ledger = Ledger::at(location).unwrap();
    // Writing 40,000 tokens for an hour costs $0.15 more than for five minutes.
    let mut options = Options::off();
    let chars = Tokwise::new().with_tokenizer(Arc::new(Encoding::Chars));
    options.mark_lifetime = Some(Lifetime::Long);
    let messages = [serde_json::json!({"role": "user", "content": "x".repeat(160_000)})];
    let body = serde_json::json!({"model": "claude-opus-4-6", "cache_control": {}, "messages": messages}).to_string();
    let sent = Watcher::new(chars, options).send(&Request::parse(body.as_bytes()).unwrap(), Timestamp::now()).unwrap();
    let unreported = Entry::unreported_request(Api::Anthropic, Some(&sent.pending));
    ledger
        .append(&[
            request("gpt-4o", "web", "0.25"),
            request("gpt-4o", "web", "-1"),
            request("acme", "core", "?"),
            unreported,
        ])
        .unwrap();
    let savings = by(&ledger, "label:team.name", None);
    let rows: Vec<_> = savings
        .measured_rows
        .iter()
        .map(|row| format!("{:?} {:?} {:?} {:?}", row.key, row.sums.input_tokens, row.sums.cost_usd, row.sums.net_usd))
        .collect();
    assert_eq!(
        rows,
        [
            "None None None Some(-0.15)",
            "Some(\"core\") Some(2000) None None",
            "Some(\"web\") Some(4000) Some(0.012) Some(-0.75)"
        ]
    );
    let unknown = &savings.measured_rows[0].sums;
    assert_eq!((unknown.cache_read_tokens, unknown.cache_misses, unknown.cache_miss_usd), (None, None, None));
    let total = savings.measured;
    assert_eq!((total.requests, total.unpriced_requests, total.unreported_requests, total.net_tokens), (4, 2, 1, 21));
}

fn the_misses_with_a_cause_are_listed(location: &str) {
    let ledger = Ledger::at(location).unwrap();
    assert_eq!(ledger.misses(&Query::default()).unwrap(), []);
    let catalogue = Catalogue::built_in();
    let model = catalogue.find("gpt-4o").unwrap();
    let at = Timestamp::from_second(1_796_000_000).unwrap();
    let second = |number: u64| at.as_second() + number as i64;
    let entry = |(number, (cause, cleared_results)): (u64, (Option<Cause>, u64))| {
        let mut usage = Usage::new(9_000, 100);
        usage.cache_read_tokens = Some(2_000);
        let terms = Terms::of(model, catalogue);
        let miss = cause.and_then(|cause| Miss::find(8_000, &usage, cause, &terms, model, catalogue.date()));
        let mut outcome = Outcome::untouched(usage, model, catalogue, at);
        outcome.miss = miss;
        outcome.cleared_results = cleared_results;
        Entry::request(Api::OpenAiChat, &outcome).at(Timestamp::from_second(second(number)).unwrap())
    };
    let requests = [(Some(Cause::Unknown), 0), (None, 2), (None, 2), (Some(Cause::Expired), 3), (None, 3), (None, 4)];
    ledger.append(&(0..).zip(requests).map(entry).collect::<Vec<_>>()).unwrap();
    let booked = |number, cause: &str| BookedMiss {
        second: second(number),
        input_tokens: 9_000,
        cache_read_tokens: 2_000,
        output_tokens: Some(100),
        cause: cause.into(),
    };
    let want = [booked(1, "pruned"), booked(3, "expired"), booked(5, "pruned")];
    assert_eq!(ledger.misses(&Query::default()).unwrap(), want);
}

fn requests_are_summed_by_the_clients_own_id(location: &str) {
    let ledger = Ledger::at(location).unwrap();
    let answered = |session: &str| request("gpt-4o", "web", "1").in_session(session);
    let entries = [
        answered("main"),
        Entry::unreported_request(Api::Anthropic, None).in_session("main"),
        answered("main/helper"),
        answered("007"),
        answered("'; --\0"),
        answered(&"é".repeat(5_000)),
        answered(""),
        request("gpt-4o", "web", "1"),
        call("a", "t", 1).in_session("main"),
    ];
    ledger.append(&entries).unwrap();
    let savings = by(&ledger, "session", None);
    let rows: Vec<_> = savings.measured_rows.iter().map(|row| (row.key.as_deref(), row.sums.requests)).collect();
    let longest = "é".repeat(200);
    let want = [
        (None, 2),
        (Some("'; --\u{fffd}"), 1),
        (Some("007"), 1),
        (Some("main"), 2),
        (Some("main/helper"), 1),
        (Some(&*longest), 1),
    ];
    assert_eq!(rows, want);
    assert_eq!((savings.modelled.calls, savings.modelled_rows.len()), (1, 0));
}

fn an_import_run_twice_adds_nothing(location: &str) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("old.db");
    let ledger = Ledger::at(location).unwrap();
    assert!(ledger.import(&path).unwrap_err().to_string().contains("old.db"));
    let old = Ledger::at(&path).unwrap();
    old.append(&(0..6_000).map(|n| call("a", "t", n % 7 - 3)).collect::<Vec<_>>()).unwrap();
    old.append(&[request("gpt-4o", "web", "1").in_session("main")]).unwrap();
    let twice = [(); 2].map(|()| ledger.import(&path).unwrap());
    assert_eq!(twice.map(|imported| (imported.added, imported.already_there)), [(6_001, 0), (0, 6_001)]);
    for rows in ["label:team.name", "session"] {
        assert_eq!(by(&ledger, rows, None), by(&old, rows, None));
    }
}

fn a_conversation_is_known_to_another_process(location: &str) {
    let conversation = |texts: &[&str], second: i64| {
        let messages: Vec<_> = texts
            .iter()
            .zip(["user", "assistant"].iter().cycle())
            .map(|(text, role)| serde_json::json!({"role": role, "content": text}))
            .collect();
        let watcher = Watcher::new(Tokwise::new(), Options::off()).with_store(Arc::new(Ledger::at(location).unwrap()));
        let body = serde_json::json!({"messages": messages}).to_string();
        watcher
            .send(&Request::parse(body.as_bytes()).unwrap(), Timestamp::from_second(second).unwrap())
            .unwrap()
            .pending
            .conversation()
    };
    let first = conversation(&["a"], 0);
    assert_eq!(conversation(&["a", "b", "c"], 1), first);
    assert_eq!(conversation(&["edited", "b", "c", "d", "e"], 2), first);
    assert_ne!(conversation(&["other"], 3), first);
}

/// Runs [`writer`] in a process of its own.
fn spawn_writer(location: &str, entries: usize) -> Child {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command
        .args(["--exact", "suite::writer", "--ignored", "--nocapture"])
        .env("LEDGER", location)
        .env("ENTRIES", entries.to_string());
    command.stdout(Stdio::piped()).spawn().unwrap()
}

#[test]
#[ignore = "the other tests run it as a child process"]
fn writer() {
    let (Ok(location), Ok(entries)) = (std::env::var("LEDGER"), std::env::var("ENTRIES")) else { return };
    let ledger = Ledger::at(location).unwrap();
    for _ in 0..entries.parse().unwrap() {
        assert_eq!(ledger.append(&[call("a", "t", 1)]).unwrap(), 1);
        println!("committed");
    }
}

fn eight_processes_that_start_at_once_lose_nothing(location: &str) {
    for writer in [(); 8].map(|()| spawn_writer(location, 50)) {
        assert!(writer.wait_with_output().unwrap().status.success());
    }
    assert_eq!(calls(location), 400);
}

fn a_killed_writer_leaves_every_committed_entry(location: &str) {
    let mut writer = spawn_writer(location, 1_000_000);
    let mut commits = BufReader::new(writer.stdout.take().unwrap())
        .lines()
        .filter(|line| line.as_ref().unwrap().ends_with("committed"));
    assert!(commits.nth(99).is_some());
    writer.kill().unwrap();
    let committed = 100 + commits.count() as i128;
    writer.wait().unwrap();
    assert!((committed..=committed + 1).contains(&calls(location)));
}
