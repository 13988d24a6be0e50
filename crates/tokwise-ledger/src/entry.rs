use std::collections::BTreeMap;

use jiff::Timestamp;
use rust_decimal::Decimal;
use rust_decimal::prelude::ToPrimitive;
use serde::{Deserialize, Serialize};
use tokwise::Api;
use tokwise::savings::{Baseline, Saving};
use tokwise::watch::{Outcome, Pending};

const LONGEST_NAME: usize = 200;
const MOST_LABELS: usize = 16;
/// No real count or amount comes near these, and millions of them add up without overflow.
const MOST_TOKENS: i64 = 1 << 40;
const MOST_NANODOLLARS: i64 = 1 << 50;

/// The columns of each table, in the order of [`Entry::values`].
pub(crate) const CALL_COLUMNS: &[&str] =
    &["id", "at", "labels", "tokenizer", "source", "tool", "baseline", "before_tokens", "after_tokens"];
pub(crate) const REQUEST_COLUMNS: &[&str] = &[
    "id",
    "at",
    "labels",
    "tokenizer",
    "api",
    "model",
    "conversation",
    "miss_cause",
    "input_tokens",
    "cache_read_tokens",
    "cache_write_tokens",
    "output_tokens",
    "reasoning_tokens",
    "cost",
    "cleared_results",
    "saved_tokens",
    "saved",
    "miss_tokens",
    "miss_cost",
];

/// One line of the books. It has an id of its own, so booking it twice books it once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub(crate) table: Table,
    pub(crate) values: Vec<Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Table {
    Calls,
    Requests,
}

impl Table {
    pub const ALL: [Self; 2] = [Self::Calls, Self::Requests];

    pub fn name(self) -> &'static str {
        if self == Self::Calls { "calls" } else { "requests" }
    }

    pub fn columns(self) -> &'static [&'static str] {
        if self == Self::Calls { CALL_COLUMNS } else { REQUEST_COLUMNS }
    }
}

/// Money is in billionths of a dollar, and time in milliseconds. What is unknown is null.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Value {
    Null,
    Number(i64),
    Text(String),
}

fn name(text: &str) -> Value {
    Value::Text(
        text.chars()
            .take(LONGEST_NAME)
            .map(|character| if character == '\0' { '\u{FFFD}' } else { character })
            .collect(),
    )
}

fn tokens(count: Option<impl Into<i128>>) -> Value {
    count.map_or(Value::Null, |count| {
        Value::Number(count.into().clamp((-MOST_TOKENS).into(), MOST_TOKENS.into()) as i64)
    })
}

fn money(dollars: Option<Decimal>) -> Value {
    let billionths = dollars.and_then(|dollars| dollars.checked_mul(1_000_000_000.into())?.round().to_i64());
    billionths.filter(|amount| amount.abs() <= MOST_NANODOLLARS).map_or(Value::Null, Value::Number)
}

impl Entry {
    /// A tool call whose saving is modelled. Debt is kept for each `source`.
    pub fn call(source: &str, tool: &str, tokenizer: &str, baseline: Baseline, saving: Saving) -> Self {
        let baseline = if baseline == Baseline::FullFile { "full-file" } else { "reference" };
        Self::new(
            Table::Calls,
            [tokenizer, source, tool, baseline]
                .map(name)
                .into_iter()
                .chain([saving.before, saving.after].map(|count| tokens(Some(count)))),
        )
    }

    /// A request that the provider answered with its usage.
    pub fn request(api: Api, outcome: &Outcome) -> Self {
        let (usage, miss) = (&outcome.usage, outcome.miss);
        let names = [&outcome.tokenizer, api.name(), &outcome.model, &outcome.conversation].map(name);
        let counts = [
            Some(usage.input_tokens),
            usage.cache_read_tokens,
            usage.cache_write_tokens,
            usage.output_tokens,
            usage.reasoning_tokens,
        ];
        let saved = [
            // Of an answer that was cut short, the input is booked.
            money(outcome.cost_usd.or(outcome.input_cost_usd.filter(|_| usage.output_tokens.is_none()))),
            tokens(Some(outcome.cleared_results)),
            tokens(Some(outcome.saved_tokens)),
            money(outcome.saved_usd),
        ];
        let missed = [tokens(miss.map(|miss| miss.tokens)), money(miss.and_then(|miss| miss.cost_usd))];
        let cause = miss.map_or(Value::Null, |miss| name(miss.cause.name()));
        Self::new(
            Table::Requests,
            names.into_iter().chain([cause]).chain(counts.map(tokens)).chain(saved).chain(missed),
        )
    }

    /// A request that may have been billed, though no usage was reported. Its figures are unknown, not 0.
    /// Of the saving, only an expected loss is booked. `sent` is `None` for a request that passed unread.
    pub fn unreported_request(api: Api, sent: Option<&Pending>) -> Self {
        let conversation = sent.map(Pending::conversation).unwrap_or_default();
        let names = ["", api.name(), sent.map_or("", Pending::model), &conversation].map(name);
        let unknown = REQUEST_COLUMNS
            .iter()
            .skip_while(|column| **column != "miss_cause")
            .take_while(|column| **column != "cleared_results");
        let saved =
            [tokens(sent.map(Pending::cleared_results)), Value::Null, money(sent.and_then(Pending::expected_loss))];
        Self::new(Table::Requests, names.into_iter().chain(unknown.map(|_| Value::Null)).chain(saved))
    }

    fn new(table: Table, fields: impl IntoIterator<Item = Value>) -> Self {
        let now = Timestamp::now();
        // Ids that grow with time keep the index of a large ledger compact.
        let id = format!("{:016x}{:016x}", now.as_nanosecond(), getrandom::u64().unwrap_or(std::process::id().into()));
        let mut values: Vec<Value> =
            [Value::Text(id), Value::Number(now.as_millisecond()), Value::Null].into_iter().chain(fields).collect();
        values.resize(table.columns().len(), Value::Null);
        Self { table, values }
    }

    /// The entry as a spool holds it.
    pub(crate) fn to_json(&self) -> String {
        serde_json::json!([self.table, self.values]).to_string()
    }

    pub(crate) fn from_json(json: &str) -> Option<Self> {
        let (table, values): (Table, Vec<Value>) = serde_json::from_str(json).ok()?;
        (values.len() == table.columns().len()).then_some(Self { table, values })
    }

    /// The same entry, with each character beyond ASCII written as its code point.
    pub(crate) fn in_ascii(&self) -> Self {
        let spelled = |each: char| if each.is_ascii() { each.into() } else { format!("U+{:04X}", u32::from(each)) };
        let respelled = |value: &Value| match value {
            Value::Text(text) => Value::Text(text.chars().map(spelled).collect()),
            figure => figure.clone(),
        };
        Self { table: self.table, values: self.values.iter().map(respelled).collect() }
    }

    /// Dates it, in place of now.
    #[must_use]
    pub fn at(mut self, time: Timestamp) -> Self {
        self.values[1] = Value::Number(time.as_millisecond());
        self
    }

    /// Attributes it to a team, user or project.
    #[must_use]
    pub fn labelled(mut self, labels: &Labels) -> Self {
        self.values[2] =
            if labels.0.is_empty() { Value::Null } else { Value::Text(serde_json::json!(labels.0).to_string()) };
        self
    }
}

/// Up to 16 `KEY=VALUE` pairs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Labels(BTreeMap<String, String>);

impl Labels {
    /// Adds `KEY=VALUE`, in place of any label with that key.
    ///
    /// # Errors
    /// Unless the key is 1 to 64 letters, digits, `_`, `-` or `.`, and the value 1 to 200 printable characters.
    pub fn add(&mut self, label: &str) -> Result<(), &'static str> {
        let (key, value) =
            label.split_once('=').map(|(key, value)| (key.trim(), value.trim())).ok_or("expected KEY=VALUE")?;
        check_key(key)?;
        if !(1..=LONGEST_NAME).contains(&value.chars().count()) || value.contains(char::is_control) {
            return Err("a label's value is 1 to 200 printable characters");
        }
        if self.0.len() >= MOST_LABELS && !self.0.contains_key(key) {
            return Err("there can be 16 labels at most");
        }
        self.0.insert(key.into(), value.into());
        Ok(())
    }
}

pub(crate) fn check_key(key: &str) -> Result<(), &'static str> {
    let is_plain =
        (1..=64).contains(&key.len()) && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte));
    if is_plain { Ok(()) } else { Err("a label's key is 1 to 64 letters, digits, `_`, `-` or `.`") }
}
