use std::collections::BTreeMap;

use jiff::Timestamp;
use rust_decimal::Decimal;
use rust_decimal::prelude::ToPrimitive;
use serde_json::Value;
use tokwise::budget::{Spending, check_label_key};
use tokwise::keep::Remedy;
use tokwise::savings::{Baseline, Saving};
use tokwise::watch::{Outcome, Pending};
use tokwise::{Api, CostBasis};

use crate::Booker;
use crate::rows::{AnyRow, CallRow, RequestRow};

const LONGEST_NAME: usize = 200;
const MOST_LABELS: usize = 16;
/// No real count or amount comes near these, and millions of them add up without overflow.
const MOST_TOKENS: i64 = 1 << 40;
const MOST_NANODOLLARS: i64 = 1 << 50;

/// One line of the books. It has an id of its own, so booking it twice books it once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub(crate) row: AnyRow,
}

impl Entry {
    /// A tool call whose saving is modelled. Debt is kept for each `source`.
    pub fn call(source: &str, tool: &str, tokenizer: &str, baseline: Baseline, saving: Saving) -> Self {
        let baseline = baseline.name();
        let now = Timestamp::now();
        let call = CallRow {
            id: new_id(now),
            at: now.as_millisecond(),
            labels: None,
            tokenizer: name(tokenizer),
            source: name(source),
            tool: name(tool),
            baseline: baseline.into(),
            before_tokens: bounded(saving.before),
            after_tokens: bounded(saving.after),
        };
        Self { row: AnyRow::Call(call.into()) }
    }

    /// A request that the provider answered with its usage.
    pub fn request(api: Api, outcome: &Outcome) -> Self {
        let usage = &outcome.usage;
        let request = RequestRow {
            tokenizer: name(&outcome.tokenizer),
            model: name(&outcome.model),
            conversation: name(&outcome.conversation),
            input_tokens: Some(bounded(usage.input_tokens)),
            cache_read_tokens: usage.cache_read_tokens.map(bounded),
            cache_write_tokens: usage.cache_write_tokens.map(bounded),
            output_tokens: usage.output_tokens.map(bounded),
            reasoning_tokens: usage.reasoning_tokens.map(bounded),
            cost: outcome.known_usd().and_then(billionths),
            assumed_cost: outcome.assumed_usd.and_then(billionths),
            cleared_results: Some(bounded(outcome.cleared_results)),
            saved_tokens: Some(bounded(outcome.saved_tokens)),
            saved: outcome.saved_usd.and_then(billionths),
            miss_cause: outcome.miss.map(|miss| name(miss.cause.name())),
            miss_tokens: outcome.miss.map(|miss| bounded(miss.tokens)),
            miss_cost: outcome.miss.and_then(|miss| miss.cost_usd).and_then(billionths),
            is_ping: outcome.is_ping.then_some(1),
            remedies: remedies(&outcome.saved_by_remedy),
            host: outcome.host.as_deref().map(name),
            is_billed: (outcome.cost_basis == Some(CostBasis::Billed)).then_some(1),
            ..unknown_request(api)
        };
        Self { row: AnyRow::Request(request.into()) }
    }

    /// A request that may have been billed, though no usage was reported. Its figures are unknown, not 0.
    /// Of the saving, only an expected loss is booked. `sent` is `None` for a request that passed unread.
    pub fn unreported_request(api: Api, sent: Option<&Pending>) -> Self {
        let mut request = unknown_request(api);
        request.assumed_cost = billionths(Spending::of_unreported(sent).assumed);
        if let Some(sent) = sent {
            request.model = name(sent.model());
            request.host = sent.host().map(name);
            request.conversation = name(&sent.conversation());
            request.cleared_results = Some(bounded(sent.cleared_results()));
            request.saved = sent.expected_loss().and_then(billionths);
            request.is_ping = sent.is_ping().then_some(1);
            request.remedies = remedies(&sent.expected_loss_by_remedy());
        }
        Self { row: AnyRow::Request(request.into()) }
    }

    /// The same entry, with each character beyond ASCII written as its code point.
    pub(crate) fn in_ascii(&self) -> Self {
        let spelled = |each: char| if each.is_ascii() { each.into() } else { format!("U+{:04X}", u32::from(each)) };
        let mut fields = self.row.fields();
        for value in fields.values_mut() {
            if let Value::String(text) = value {
                *text = text.chars().map(spelled).collect();
            }
        }
        Self { row: AnyRow::from_fields(self.row.table(), fields).expect("each field has kept its type") }
    }

    /// Dates it, in place of now.
    #[must_use]
    pub fn at(mut self, time: Timestamp) -> Self {
        match &mut self.row {
            AnyRow::Call(call) => call.at = time.as_millisecond(),
            AnyRow::Request(request) => request.at = time.as_millisecond(),
        }
        self
    }

    /// Attributes it to a team, user or project.
    #[must_use]
    pub fn labelled(mut self, labels: &Labels) -> Self {
        let json = (!labels.0.is_empty()).then(|| serde_json::json!(labels.0).to_string());
        match &mut self.row {
            AnyRow::Call(call) => call.labels = json,
            AnyRow::Request(request) => request.labels = json,
        }
        self
    }

    /// States which process books a request.
    #[doc(hidden)]
    #[must_use]
    pub fn booked_by(mut self, booker: Booker) -> Self {
        if let AnyRow::Request(request) = &mut self.row {
            request.booked_by = Some(booker.name());
        }
        self
    }

    /// States who served a request. An empty name is none, and a tool call stays as it is.
    #[must_use]
    pub fn on_host(mut self, host: &str) -> Self {
        if let AnyRow::Request(request) = &mut self.row {
            request.host = (!host.is_empty()).then(|| name(host));
        }
        self
    }

    /// Files a request under the client's own id for its conversation, of which 200 characters are kept.
    /// An empty id is none, and a tool call stays as it is.
    #[must_use]
    pub fn in_session(mut self, id: &str) -> Self {
        if let AnyRow::Request(request) = &mut self.row {
            request.session = (!id.is_empty()).then(|| name(id));
        }
        self
    }
}

/// A request of this moment, of which only the API is known.
fn unknown_request(api: Api) -> RequestRow {
    let now = Timestamp::now();
    RequestRow { id: new_id(now), at: now.as_millisecond(), api: name(api.name()), ..RequestRow::default() }
}

fn remedies(shares: &BTreeMap<Remedy, Option<Decimal>>) -> Option<String> {
    let shares = shares.iter().map(|(remedy, share)| (remedy.name(), share.and_then(billionths)));
    (shares.len() > 0).then(|| Value::from_iter(shares).to_string())
}

/// Ids that grow with time keep the index of a large ledger compact.
fn new_id(now: Timestamp) -> String {
    format!("{:016x}{:016x}", now.as_nanosecond(), getrandom::u64().unwrap_or(std::process::id().into()))
}

/// The start of the text, without the one character that PostgreSQL cannot store.
fn name(text: &str) -> String {
    text.chars().take(LONGEST_NAME).map(|character| if character == '\0' { '\u{FFFD}' } else { character }).collect()
}

fn bounded(count: impl Into<i128>) -> i64 {
    count.into().clamp((-MOST_TOKENS).into(), MOST_TOKENS.into()) as i64
}

/// An amount beyond the bound is unknown.
fn billionths(dollars: Decimal) -> Option<i64> {
    let amount = dollars.checked_mul(1_000_000_000.into())?.round().to_i64()?;
    (-MOST_NANODOLLARS..=MOST_NANODOLLARS).contains(&amount).then_some(amount)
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
        check_label_key(key)?;
        if !(1..=LONGEST_NAME).contains(&value.chars().count()) || value.contains(char::is_control) {
            return Err("a label's value is 1 to 200 printable characters");
        }
        if self.0.len() >= MOST_LABELS && !self.0.contains_key(key) {
            return Err("there can be 16 labels at most");
        }
        self.0.insert(key.into(), value.into());
        Ok(())
    }

    /// The value of the label with this key.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }
}
