//! The audit on made-up records of each agent.

mod advice;
mod breakdown;
mod claude_code;
mod cline;
mod codex;
mod copilot_cli;
mod detail;
mod files;
mod gemini_cli;
mod goose;
mod kimi;
mod limits;
mod misses;
mod opencode;
mod pi;
mod qwen_code;
mod remedies;
mod repeats;
mod roo;
mod session;

use std::path::PathBuf;

use rusqlite::Connection;
use rust_decimal::Decimal;
use serde_json::Value;
use tokwise::Tokwise;
use tokwise_audit::{Audit, Cause, CauseKind, Options, Totals, Transcripts};

const START: u64 = 1_796_000_000;

struct Folder {
    root: tempfile::TempDir,
}

impl Folder {
    fn new() -> Self {
        Self { root: tempfile::tempdir().unwrap() }
    }

    fn path(&self, name: &str) -> PathBuf {
        let path = self.root.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        std::fs::write(self.path(name), content).unwrap();
        self
    }

    fn database(&self, name: &str, sql: &str) -> Connection {
        let connection = Connection::open(self.path(name)).unwrap();
        connection.execute_batch(sql).unwrap();
        connection
    }

    /// Every audit is also held to three rules: the causes add up to the cost, the totals do not depend on them, and
    /// each conversation's details add up to its own figures.
    fn audit_with(&self, options: &Options) -> Audit {
        let transcripts = Transcripts::find(&[self.root.path().into()]).unwrap();
        let audit = transcripts.audit(&Tokwise::new(), options, |_| ()).unwrap();
        let mut only_totals = options.clone();
        only_totals.only_totals = true;
        assert_eq!(transcripts.audit(&Tokwise::new(), &only_totals, |_| ()).unwrap().totals, audit.totals);
        assert_adds_up(&audit.causes, &audit.totals);
        assert_adds_up(&audit.breakdown, &audit.totals);

        let mut with_details = options.clone();
        with_details.with_details = true;
        for conversation in transcripts.audit(&Tokwise::new(), &with_details, |_| ()).unwrap().conversations {
            let detail = conversation.detail.unwrap();
            assert_adds_up(&detail.breakdown, &conversation.totals);
            let mut of_turns = Totals::default();
            detail.turns.iter().for_each(|turn| of_turns.add(&turn.totals));
            assert_eq!(of_turns, conversation.totals);
            let in_window: u64 = detail.in_window.iter().map(|filling| filling.tokens).sum();
            assert_eq!(in_window, conversation.points.last().map_or(0, |last| u64::from(last.input_tokens)));
        }
        audit
    }

    fn audit(&self) -> Audit {
        self.audit_with(&Options::default())
    }
}

fn assert_adds_up(causes: &[Cause], totals: &Totals) {
    let sum: Decimal = causes.iter().filter_map(|cause| cause.cost_usd).sum();
    let cost = totals.cost_usd.unwrap_or_default();
    assert!((cost - sum).abs() < Decimal::new(1, 3), "the causes make {sum} of {cost}");
}

/// The audit of these files of lines.
fn audit_of(files: &[&[Value]]) -> Audit {
    let folder = Folder::new();
    for (number, records) in files.iter().enumerate() {
        folder.write(&format!("{number}.jsonl"), lines(records.to_vec()));
    }
    folder.audit()
}

fn lines(records: impl IntoIterator<Item = Value>) -> String {
    records.into_iter().map(|record| format!("{record}\n")).collect()
}

fn time(second: u64) -> String {
    jiff::Timestamp::from_second((START + second) as i64).unwrap().to_string()
}

fn millisecond(second: u64) -> u64 {
    (START + second) * 1_000
}

/// `base` with the members of `more` laid over it, at any depth.
fn with(mut base: Value, more: Value) -> Value {
    let (Value::Object(members), Value::Object(more)) = (&mut base, &more) else { return more };
    for (key, value) in more {
        let known = members.remove(key).unwrap_or_default();
        members.insert(key.clone(), with(known, value.clone()));
    }
    base
}

/// The totals in a few words, such as `2 requests, 300 in, 100 read, 20 out`.
fn totals(audit: &Audit) -> String {
    let totals = &audit.totals;
    let shown = |tokens: Option<u64>| tokens.map_or("?".into(), |tokens| tokens.to_string());
    let mut words = format!(
        "{} requests, {} in, {} read, {} out",
        totals.requests,
        shown(totals.known_input_tokens()),
        shown(totals.known_cache_read_tokens()),
        shown(totals.known_output_tokens())
    );
    for (count, what) in [(totals.incomplete_requests, "incomplete"), (audit.skipped_lines, "damaged")] {
        if count > 0 {
            words += &format!(", {count} {what}");
        }
    }
    words
}

fn cost(audit: &Audit) -> String {
    audit.totals.cost_usd.map_or("unpriced".into(), |cost| cost.to_string())
}

/// The causes of one kind, each as its name and how many there were, in the order of the names.
fn causes(audit: &Audit, kind: CauseKind) -> Vec<String> {
    let of_kind = audit.causes.iter().filter(|cause| cause.kind == kind);
    let mut causes: Vec<_> =
        of_kind.map(|cause| format!("{} x{}", cause.name.as_deref().unwrap_or_default(), cause.count)).collect();
    causes.sort();
    causes
}

/// Each conversation as its agent and id, in their order.
fn conversations(audit: &Audit) -> Vec<String> {
    let mut names: Vec<_> = audit.conversations.iter().map(|each| format!("{} {}", each.agent, each.id)).collect();
    names.sort();
    names
}
