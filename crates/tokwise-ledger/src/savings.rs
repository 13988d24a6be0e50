//! The sums of the books. Measured and modelled savings are never added up.

use std::collections::BTreeMap;
use std::ops::AddAssign;
use std::str::FromStr;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use rust_decimal::Decimal;
use serde::Serialize;
use tokwise::budget::check_label_key;

use crate::RemedySums;
use crate::rows::Table;
use crate::sums::{CallSums, RequestSums, Sum};

/// Every time zone's days start on a quarter of an hour, so the database sums by those.
pub(crate) const QUARTER_HOUR: i64 = 15 * 60 * 1000;
/// The SQL for the key of an entry that has none. PostgreSQL does not group by a null without a type.
pub(crate) const NO_KEY: &str = "CAST(NULL AS TEXT)";

/// What the rows of a report are.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum By {
    /// Tool calls, by their MCP server.
    Source,
    /// Tool calls, by server and tool.
    Tool,
    /// Requests, by model.
    Model,
    /// Requests, by conversation.
    Conversation,
    /// Requests, by the cause of their cache miss.
    Miss,
    /// Both, by day.
    Day,
    /// Both, by the value of the label with this key.
    Label(String),
    /// Requests, by the client's own id for their conversation.
    Session,
    /// The measured saving, by remedy. These rows are in [`Savings::remedy_rows`].
    Remedy,
    /// Requests, by who served them.
    Host,
}

impl FromStr for By {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, &'static str> {
        match (text.split_once(':'), &*text.to_lowercase()) {
            (Some(("label", key)), _) => check_label_key(key).map(|()| Self::Label(key.into())),
            (_, "source") => Ok(Self::Source),
            (_, "tool") => Ok(Self::Tool),
            (_, "host") => Ok(Self::Host),
            (_, "model") => Ok(Self::Model),
            (_, "conversation") => Ok(Self::Conversation),
            (_, "session") => Ok(Self::Session),
            (_, "remedy") => Ok(Self::Remedy),
            (_, "miss") => Ok(Self::Miss),
            (_, "day") => Ok(Self::Day),
            _ => Err("expected source, tool, model, host, conversation, session, remedy, miss, day or label:KEY"),
        }
    }
}

/// Which entries to sum, and how. Start from the default, then set the fields.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Query {
    /// The rows; `None` for totals alone.
    pub by: Option<By>,
    /// The first moment.
    pub since: Option<Timestamp>,
    /// The first moment that is left out.
    pub until: Option<Timestamp>,
    /// The zone of the days; `None` is UTC.
    pub zone: Option<TimeZone>,
}

impl Query {
    /// The bounds in milliseconds.
    pub(crate) fn range(&self) -> std::ops::Range<i64> {
        self.since.map_or(i64::MIN, Timestamp::as_millisecond)..self.until.map_or(i64::MAX, Timestamp::as_millisecond)
    }

    /// The SQL for a row's key, given the table's stored columns and the SQL for a label's value.
    /// `None` where this table has no such rows.
    pub(crate) fn key(&self, table: Table, stored: &[String], label: impl FnOnce(&str) -> String) -> Option<String> {
        match (self.by.as_ref()?, table) {
            (By::Source, Table::Calls) => Some("source".into()),
            (By::Tool, Table::Calls) => Some("source || '/' || tool".into()),
            (By::Model, Table::Requests) => Some("model".into()),
            (By::Conversation, Table::Requests) => Some("conversation".into()),
            (By::Session, Table::Requests) => Some(if_stored("session", stored).into()),
            (By::Host, Table::Requests) => Some(if_stored("host", stored).into()),
            (By::Miss, Table::Requests) => Some("miss_cause".into()),
            (By::Day, _) => Some(format!("at / {QUARTER_HOUR}")),
            // Only a plain key is ever written into SQL.
            (By::Label(key), _) => Some(check_label_key(key).map_or(NO_KEY.into(), |()| label(key))),
            _ => None,
        }
    }

    /// The total, and the rows. `read` turns what a database has summed into what a report shows.
    fn gather<S: AddAssign + Copy + Default, T>(
        &self,
        table: Table,
        sums_by_key: Vec<(String, S)>,
        read: fn(S) -> T,
    ) -> (T, Vec<Row<T>>) {
        let zone = self.zone.clone().unwrap_or(TimeZone::UTC);
        let mut total = S::default();
        let mut rows = BTreeMap::<String, S>::new();
        for (key, sums) in sums_by_key {
            let key = if self.by == Some(By::Day) { day_of(&key, &zone).unwrap_or(key) } else { key };
            total += sums;
            *rows.entry(key).or_default() += sums;
        }
        if self.key(table, &[], str::to_owned).is_none() {
            return (read(total), Vec::new());
        }
        let row = |(key, sums): (String, S)| Row { key: Some(key).filter(|key| !key.is_empty()), sums: read(sums) };
        (read(total), rows.into_iter().map(row).collect())
    }
}

/// The SQL for a column of text. Reading does not migrate a ledger, so an older one lacks the columns that came later.
pub(crate) fn if_stored<'c>(column: &'c str, stored: &[String]) -> &'c str {
    if stored.iter().any(|name| name == column) { column } else { NO_KEY }
}

/// The date of a quarter of an hour, which is given by its number since 1970.
fn day_of(quarter_hour: &str, zone: &TimeZone) -> Option<String> {
    let start = Timestamp::from_millisecond(quarter_hour.parse::<i64>().ok()? * QUARTER_HOUR).ok()?;
    Some(zone.to_datetime(start).date().to_string())
}

/// The books, summed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Savings {
    /// What the proxy saw and cleared.
    pub measured: Measured,
    /// Tools, against the files that they stood in for.
    pub modelled: Modelled,
    /// The rows of `measured`, in the order of their keys.
    pub measured_rows: Vec<Row<Measured>>,
    /// The rows of `modelled`, in the order of their keys.
    pub modelled_rows: Vec<Row<Modelled>>,
    /// With [`By::Remedy`], the remedies by name. An entry of an earlier release names none.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub remedy_rows: Vec<Row<RemedySums>>,
}

/// The sums of the entries that share a key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Row<T> {
    /// `None` for the entries that have no such label, miss, host, conversation, session or remedy.
    pub key: Option<String>,
    /// Their sums.
    #[serde(flatten)]
    pub sums: T,
}

/// Requests. Dollars are list prices or what a host billed, summed over the requests for which they are known.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Measured {
    /// All of them.
    pub requests: i128,
    /// Those with no reported usage, of which only an expected loss is in the sums.
    pub unreported_requests: i128,
    /// The unreported ones that we had changed. Where there are any, `net_usd` is the worst case and not a
    /// measurement: it holds what they are expected to have lost, and nothing of what they saved.
    pub worst_case_requests: i128,
    /// Those whose answer was cut short. Only their input is in the sums.
    pub cut_short_requests: i128,
    /// Those that are not in `cost_usd`, the unreported ones included.
    pub unpriced_requests: i128,
    /// Everything that the models read; `None` where no request reported it.
    pub input_tokens: Option<i128>,
    /// The part of it that was read from a cache; `None` where no request reported that.
    pub cache_read_tokens: Option<i128>,
    /// The part that was written to one, likewise.
    pub cache_write_tokens: Option<i128>,
    /// Everything that the models wrote; `None` where no request reported it.
    pub output_tokens: Option<i128>,
    /// `None` where no request has a price.
    pub cost_usd: Option<Decimal>,
    /// The requests whose host stated what it charged.
    pub billed_requests: i128,
    /// Their part of `cost_usd`; `None` where there are none.
    pub billed_usd: Option<Decimal>,
    /// The input saved against the same conversations untouched. Negative for a loss.
    pub net_tokens: i128,
    /// The money saved, after our own cache rewrites. Negative for a loss.
    pub net_usd: Option<Decimal>,
    /// The requests that should have hit the cache and did not; `None` where none reported usage.
    pub cache_misses: Option<i128>,
    /// What that cost beyond reads.
    pub cache_miss_usd: Option<Decimal>,
}

/// Tool calls, in tokens.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Modelled {
    /// All of them.
    pub calls: i128,
    /// Those on the uncapped baseline.
    pub full_file_calls: i128,
    /// What they stood in for.
    pub before_tokens: i128,
    /// What they cost, with every overhead.
    pub after_tokens: i128,
    /// The difference. Negative for a loss.
    pub net_tokens: i128,
    /// What these calls were credited, after paying off their source's debt.
    pub credited_tokens: i128,
    /// How these calls changed the debt. Over a whole history that is the debt.
    pub debt_tokens: i128,
}

impl Savings {
    pub(crate) fn of(requests: Vec<(String, RequestSums)>, calls: Vec<(String, CallSums)>, query: &Query) -> Self {
        let (measured, measured_rows) = query.gather(Table::Requests, requests, measured);
        let (modelled, modelled_rows) = query.gather(Table::Calls, calls, modelled);
        Self { measured, modelled, measured_rows, modelled_rows, remedy_rows: Vec::new() }
    }
}

fn measured(RequestSums { requests, figures }: RequestSums) -> Measured {
    // Over no requests, a sum of tokens is 0. Over requests of which none states the figure, it is unknown.
    let tokens = |sum: Sum| (sum.count > 0 || requests == 0).then_some(sum.total);
    let reported_requests = figures.input_tokens.count;
    let misses = figures.miss_tokens.count;
    // If every edited request is unpriced, the saving is unknown, not $0.
    let is_saving_known = figures.saved.count > 0 && (figures.saved.total != 0 || figures.saved_tokens.total == 0);
    let is_miss_cost_known = figures.miss_cost.count > 0 || (misses == 0 && reported_requests > 0);
    Measured {
        requests,
        unreported_requests: requests - reported_requests,
        worst_case_requests: figures.worst_case.total,
        unpriced_requests: requests - figures.cost.count,
        cut_short_requests: reported_requests - figures.output_tokens.count,
        input_tokens: tokens(figures.input_tokens),
        cache_read_tokens: tokens(figures.cache_read_tokens),
        cache_write_tokens: tokens(figures.cache_write_tokens),
        output_tokens: tokens(figures.output_tokens),
        cost_usd: dollars(figures.cost).filter(|_| figures.cost.count > 0),
        billed_requests: figures.billed.count,
        billed_usd: dollars(figures.billed).filter(|_| figures.billed.count > 0),
        net_tokens: figures.saved_tokens.total,
        net_usd: dollars(figures.saved).filter(|_| is_saving_known),
        cache_misses: tokens(Sum { total: misses, count: reported_requests }),
        cache_miss_usd: dollars(figures.miss_cost).filter(|_| is_miss_cost_known),
    }
}

pub(crate) fn dollars(billionths: Sum) -> Option<Decimal> {
    Decimal::try_from_i128_with_scale(billionths.total, 9).ok().map(|dollars| dollars.normalize())
}

fn modelled(sums: CallSums) -> Modelled {
    let net_tokens = sums.before_tokens - sums.after_tokens;
    Modelled {
        calls: sums.calls,
        full_file_calls: sums.full_file_calls,
        before_tokens: sums.before_tokens,
        after_tokens: sums.after_tokens,
        net_tokens,
        credited_tokens: sums.credited_tokens,
        debt_tokens: sums.credited_tokens - net_tokens,
    }
}
