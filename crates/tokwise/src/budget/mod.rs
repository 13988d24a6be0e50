//! Dollars that live traffic may spend. The proxy and the transports of each language keep these same accounts.

mod accounts;
mod refusal;

use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;
use jiff::tz::Offset;
use rust_decimal::Decimal;

pub use accounts::{Accounts, Spending};
pub use refusal::OverBudget;

pub use crate::models::AssumedRates;
use crate::number::dollars;

const EXPECTED: &str = "expected dollars, as in 5 for a run, 20/day, 300/month, team=search:100 or user=*:5/day";

/// Written as `[KEY=VALUE:]DOLLARS[/run|/day|/month]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Budget {
    usd: Decimal,
    period: Period,
    label: Option<Label>,
}

/// Days and months are those of UTC, so that proxies in different zones agree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Period {
    Run,
    Day,
    Month,
    Ever,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Label {
    key: String,
    /// `None` gives each value a budget of its own.
    value: Option<String>,
}

impl Budget {
    /// Whether what others have booked counts against it.
    pub fn is_shared(&self) -> bool {
        self.period != Period::Run
    }

    /// The key of the label that it goes by.
    pub fn label_key(&self) -> Option<&str> {
        self.label.as_ref().map(|label| &*label.key)
    }

    /// The start of the period that holds this moment; `None` where it has only one.
    pub fn start_of_period(&self, at: Timestamp) -> Option<Timestamp> {
        let today = Offset::UTC.to_datetime(at).date();
        let first_day = match self.period {
            Period::Day => today,
            Period::Month => today.first_of_month(),
            Period::Run | Period::Ever => return None,
        };
        Offset::UTC.to_timestamp(first_day.into()).ok()
    }

    /// Under which name it counts a request with these labels: the label's value, or empty for a budget without one.
    /// `None` where it does not cover the request.
    fn spender<'l>(&self, labels: &dyn Fn(&str) -> Option<&'l str>) -> Option<&'l str> {
        let Some(label) = &self.label else { return Some("") };
        labels(&label.key).filter(|value| label.value.as_deref().is_none_or(|wanted| wanted == *value))
    }

    /// Such as `$5.00 a day for user=ada`.
    fn words_for(&self, spender: &str) -> String {
        let period = match self.period {
            Period::Run => " a run",
            Period::Day => " a day",
            Period::Month => " a month",
            Period::Ever => "",
        };
        let label = self.label.as_ref().map(|label| format!(" for {}={spender}", label.key));
        format!("{}{period}{}", dollars(self.usd), label.unwrap_or_default())
    }
}

impl fmt::Display for Budget {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(&self.words_for(self.label.as_ref().and_then(|label| label.value.as_deref()).unwrap_or("*")))
    }
}

impl FromStr for Budget {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, &'static str> {
        let (label, limit) = match text.rsplit_once(':') {
            Some((label, limit)) => (Some(label.parse()?), limit),
            None => (None, text),
        };
        let (amount, period) = limit.split_once('/').map_or((limit, None), |(amount, period)| (amount, Some(period)));
        let period = match period.map(|period| period.trim().to_ascii_lowercase()).as_deref() {
            None if label.is_some() => Period::Ever,
            None | Some("run") => Period::Run,
            Some("day") => Period::Day,
            Some("month") => Period::Month,
            Some(_) => return Err(EXPECTED),
        };
        let usd: Decimal = amount.trim().trim_start_matches('$').parse().map_err(|_| EXPECTED)?;
        if usd < Decimal::ZERO { Err(EXPECTED) } else { Ok(Self { usd, period, label }) }
    }
}

impl FromStr for Label {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, &'static str> {
        let (key, value) = text.split_once('=').ok_or(EXPECTED)?;
        check_label_key(key.trim())?;
        match value.trim() {
            "" => Err(EXPECTED),
            value => Ok(Self { key: key.trim().into(), value: (value != "*").then(|| value.into()) }),
        }
    }
}

/// # Errors
/// Unless the key is so plain that it may be written into SQL.
pub fn check_label_key(key: &str) -> Result<(), &'static str> {
    let is_plain =
        (1..=64).contains(&key.len()) && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte));
    if is_plain { Ok(()) } else { Err("a label's key is 1 to 64 letters, digits, `_`, `-` or `.`") }
}
