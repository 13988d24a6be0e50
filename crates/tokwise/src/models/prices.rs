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
}

impl Prices {
    /// The rates for a request with this many input tokens.
    pub fn rates_for(&self, input_tokens: u64) -> Rates {
        let is_long = self.long_context_above.is_some_and(|line| input_tokens > line);
        self.long_context.filter(|_| is_long).unwrap_or(self.rates)
    }
}

impl Rates {
    /// What `tokens` cost at `rate`. No tokens cost nothing, even at an unknown rate.
    pub(crate) fn charge(tokens: u64, rate: Option<Decimal>) -> Option<Decimal> {
        if tokens == 0 {
            Some(Decimal::ZERO)
        } else {
            rate?.checked_mul(Decimal::from_i128_with_scale(tokens.into(), 6))
        }
    }
}
