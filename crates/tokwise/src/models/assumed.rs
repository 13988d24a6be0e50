//! What a budget counts for a cost that nobody knows. It is meant to be too high, and is never shown as a cost.

use jiff::civil::Date;
use rust_decimal::Decimal;
use serde::Deserialize;

use crate::{Catalogue, Model, Rates};

/// The prices of a model that has none, in dollars for a million tokens, and the sizes of what was not reported.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
#[allow(missing_docs, reason = "the catalogue's source explains each")]
pub struct AssumedRates {
    pub input: Decimal,
    pub output: Decimal,
    pub unread_input_tokens: u64,
    pub unreported_output_tokens: u64,
    pub unmetered_input_tokens: u64,
}

impl AssumedRates {
    /// Those of the catalogue.
    pub fn get() -> Self {
        Catalogue::built_in().assumed_rates()
    }

    /// With the model's own prices for a prompt of this size, as far as it has any.
    pub(crate) fn of_model(model: &Model, input_tokens: u64, day: Date) -> Self {
        let assumed = Self::get();
        let own = model.prices_on(day).map(|prices| prices.rates_for(input_tokens)).unwrap_or_default();
        Self { input: own.input.unwrap_or(assumed.input), output: own.output.unwrap_or(assumed.output), ..assumed }
    }

    /// For a request with these tokens. `None` is a figure that nobody knows.
    pub fn cost(self, input_tokens: Option<u64>, output_tokens: Option<u64>) -> Decimal {
        let charge = |tokens: u64, rate: Decimal| Rates::charge(tokens, Some(rate)).unwrap_or(Decimal::MAX);
        let input = charge(input_tokens.unwrap_or(self.unread_input_tokens), self.input);
        input.saturating_add(charge(output_tokens.unwrap_or(self.unreported_output_tokens), self.output))
    }
}
