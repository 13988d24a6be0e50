//! What a provider reported for a request, and what that costs.

mod fields;
mod reader;

use jiff::civil::Date;
use rust_decimal::Decimal;
use serde::Serialize;

pub use reader::UsageReader;

use crate::{Model, Rates, Result};

/// The token counts of one response. A figure that the provider did not give is `None`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Usage {
    /// The model that answered.
    pub model: Option<String>,
    /// Everything that the model read, cached or not.
    pub input_tokens: u64,
    /// The part of the input that was read from the cache.
    pub cache_read_tokens: Option<u64>,
    /// The part of the input that was written to the cache.
    pub cache_write_tokens: Option<u64>,
    /// The part of that write that has the longer lifetime.
    pub cache_write_long_tokens: Option<u64>,
    /// Everything that the model wrote. `None` where a stream was cut short.
    pub output_tokens: Option<u64>,
    /// The part of the output that is reasoning.
    pub reasoning_tokens: Option<u64>,
    /// How full the window was. It is below the input where the provider ran the model several times.
    pub prompt_tokens: Option<u64>,
    /// What the provider says it cleared from the prompt itself.
    pub provider_cleared_tokens: Option<u64>,
    /// Kinds of service with prices of their own, such as `priority`.
    pub services: Vec<String>,
    /// What is billed but is not in [`cost`](Self::cost), such as the fee of a `server-tool`.
    pub cost_leaves_out: Vec<String>,
    #[serde(skip)]
    pub(crate) was_streamed: bool,
    /// The bytes of text in an answer of Claude, by which an edit to it is noticed.
    #[serde(skip)]
    pub(crate) answer_bytes: Option<u64>,
    /// Responses: a hash of the id by which a later request may go on from this answer.
    #[serde(skip)]
    pub(crate) response: Option<u64>,
}

impl Usage {
    /// A usage with these totals and no other figure.
    pub fn new(input_tokens: u64, output_tokens: u64) -> Self {
        Self { input_tokens, output_tokens: Some(output_tokens), prompt_tokens: Some(input_tokens), ..Self::default() }
    }

    /// Reads a response of any of the four APIs, whole or as an event stream. `None` if it reports no usage.
    ///
    /// ```
    /// let response = br#"{"model": "gpt-4o", "usage": {"prompt_tokens": 2000, "completion_tokens": 100}}"#;
    /// let usage = tokwise::Usage::parse(response)?.unwrap();
    /// let catalogue = tokwise::Catalogue::built_in();
    /// let cost = usage.cost(catalogue.find("gpt-4o").unwrap(), catalogue.date());
    /// assert_eq!(cost.unwrap().to_string(), "0.006");
    /// # Ok::<(), tokwise::Error>(())
    /// ```
    ///
    /// # Errors
    /// If it is neither JSON nor an event stream, or is a request.
    pub fn parse(response: &[u8]) -> Result<Option<Self>> {
        let mut reader = UsageReader::new();
        reader.feed(response);
        reader.finish()
    }

    /// The list price in US dollars on that day. `None` where a price or the output is unknown.
    pub fn cost(&self, model: &Model, day: Date) -> Option<Decimal> {
        let output = self.priced(model, day, |rates| Rates::charge(self.output_tokens?, rates.output))?;
        Some(self.input_cost(model, day)?.checked_add(output)?.normalize())
    }

    /// The input's part of [`cost`](Self::cost).
    pub fn input_cost(&self, model: &Model, day: Date) -> Option<Decimal> {
        let (read, written) = (self.cache_read_tokens.unwrap_or(0), self.cache_write_tokens.unwrap_or(0));
        let long = self.cache_write_long_tokens.unwrap_or(0).min(written);
        self.priced(model, day, |rates| {
            let charges = [
                (self.input_tokens.checked_sub(read)?.checked_sub(written)?, Some(rates.input?)),
                (read, rates.cache_read),
                (written - long, rates.cache_write),
                (long, rates.cache_write_long),
            ];
            charges
                .into_iter()
                .try_fold(Decimal::ZERO, |sum, (tokens, rate)| sum.checked_add(Rates::charge(tokens, rate)?))
        })
    }

    /// Applies the request's tier and kinds of service to a charge.
    pub(crate) fn priced(
        &self,
        model: &Model,
        day: Date,
        charge: impl FnOnce(Rates) -> Option<Decimal>,
    ) -> Option<Decimal> {
        let base = charge(model.prices_on(day)?.rates_for(self.prompt_tokens.unwrap_or(self.input_tokens)))?;
        let served =
            self.services.iter().try_fold(base, |cost, service| cost.checked_mul(*model.price_factors.get(service)?));
        served.map(|cost| cost.normalize())
    }
}
