use std::collections::BTreeMap;

use jiff::civil::Date;
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

/// US dollars per million tokens. A price that nobody has stated is `None`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Rates {
    /// Input that is not cached.
    pub input: Option<Decimal>,
    /// Output, reasoning included.
    pub output: Option<Decimal>,
    /// Input that is read from the cache.
    pub cache_read: Option<Decimal>,
    /// Input that is written to the cache.
    pub cache_write: Option<Decimal>,
    /// The same, for the longer lifetime.
    pub cache_write_long: Option<Decimal>,
}

/// A model's list prices from some day on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Prices {
    /// The first day; `None` for the oldest known prices.
    pub from: Option<Date>,
    /// The usual rates.
    #[serde(flatten)]
    pub rates: Rates,
    /// A request with more input tokens than this is billed wholly at `long_context`.
    pub long_context_above: Option<u64>,
    /// The rates of such a request.
    pub long_context: Option<Rates>,
    /// The prices of each kind of service for which no one factor gives them all.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub services: BTreeMap<String, Prices>,
}

impl Prices {
    /// The rates for a request with this many input tokens.
    pub fn rates_for(&self, input_tokens: u64) -> Rates {
        let is_long = self.long_context_above.is_some_and(|line| input_tokens > line);
        self.long_context.filter(|_| is_long).unwrap_or(self.rates)
    }

    /// Changes every rate, those of long contexts and of services too.
    pub(crate) fn change_rates(&mut self, change: &impl Fn(Rates) -> Rates) {
        self.rates = change(self.rates);
        self.long_context = self.long_context.map(change);
        self.services.values_mut().for_each(|prices| prices.change_rates(change));
    }
}

impl Rates {
    pub(crate) fn times(self, factor: Decimal) -> Self {
        let scaled = |rate: Option<Decimal>| Some(rate?.checked_mul(factor)?.normalize());
        Self {
            input: scaled(self.input),
            output: scaled(self.output),
            cache_read: scaled(self.cache_read),
            cache_write: scaled(self.cache_write),
            cache_write_long: scaled(self.cache_write_long),
        }
    }

    /// These rates, and `others` where one is missing.
    pub(crate) fn or(self, others: Self) -> Self {
        Self {
            input: self.input.or(others.input),
            output: self.output.or(others.output),
            cache_read: self.cache_read.or(others.cache_read),
            cache_write: self.cache_write.or(others.cache_write),
            cache_write_long: self.cache_write_long.or(others.cache_write_long),
        }
    }

    /// What `tokens` cost at `rate`. No tokens cost nothing, even at an unknown rate.
    pub(crate) fn charge(tokens: u64, rate: Option<Decimal>) -> Option<Decimal> {
        if tokens == 0 {
            Some(Decimal::ZERO)
        } else {
            rate?.checked_mul(Decimal::from_i128_with_scale(tokens.into(), 6))
        }
    }
}
