//! Settles an answered request: its cost, any cache miss, and the signed difference to leaving it untouched.

use std::sync::Arc;

use jiff::civil::Date;
use rust_decimal::Decimal;
use serde::Serialize;

use super::memory::{Record, Sent};
use super::untouched::Difference;
use crate::cache::{Cause, Lifetime, Miss};
use crate::prune::state::Memory;
use crate::{Catalogue, Model, Rates, Usage};

/// A request that is under way.
pub struct Pending {
    pub(super) record: Record,
    pub(super) previous: Option<Record>,
    pub(super) state_before: Memory,
    pub(super) cause: Option<Cause>,
    pub(super) model: Model,
    pub(super) tokenizer: String,
    pub(super) day: Date,
    pub(super) lifetime: Lifetime,
    pub(super) difference: Difference,
    pub(super) cleared_results: u64,
    pub(super) asked_provider: bool,
}

/// One answered request, for the books.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Outcome {
    /// The same for all requests of a conversation.
    pub conversation: String,
    /// The model that answered.
    pub model: String,
    /// The tokenizer that counted what was cleared.
    pub tokenizer: String,
    /// The most input that the model takes, where known.
    pub window: Option<u64>,
    /// What the provider reported.
    pub usage: Usage,
    /// The list price in US dollars, where known.
    pub cost_usd: Option<Decimal>,
    /// The input's part of it, which is known also where the answer was cut short.
    pub input_cost_usd: Option<Decimal>,
    /// How many results were sent cleared.
    pub cleared_results: u64,
    /// The input that the untouched request would have had, less this one's. Negative for a loss.
    pub saved_tokens: i64,
    /// What the untouched request would have cost, less this one. Negative for a loss; `None` without prices.
    pub saved_usd: Option<Decimal>,
    /// Input that should have come from the cache and did not.
    pub miss: Option<Miss>,
}

impl Pending {
    /// The same for all requests of a conversation.
    pub fn conversation(&self) -> String {
        format!("{:012x}", self.record.0.conversation >> 16)
    }

    /// The model that was asked for.
    pub fn model(&self) -> &str {
        &self.model.name
    }

    /// How many results are sent cleared.
    pub fn cleared_results(&self) -> u64 {
        self.cleared_results
    }

    pub(super) fn into_failed_record(self) -> Record {
        let Memory { cleared, sent_whole, .. } = self.record.0.state.clone();
        let state = Memory { cleared, sent_whole, ..self.state_before };
        let (expiry, cached_tokens) =
            self.previous.map_or((0, 0), |previous| (previous.0.expiry, previous.0.cached_tokens));
        Record(Arc::new(Sent { state, expiry, cached_tokens, failed: true, ..Arc::unwrap_or_clone(self.record.0) }))
    }

    /// For a request that ended with no usage: what our edit is expected to have lost, as a negative amount.
    /// An expected gain is not claimed.
    #[doc(hidden)]
    pub fn expected_loss(&self) -> Option<Decimal> {
        let (forecast, plain_lifetime) = (self.difference.forecast, self.difference.lifetimes[1]);
        let cost = |split: crate::cache::Split, lifetime| {
            split.usage(&self.model, self.day, lifetime).input_cost(&self.model, self.day)
        };
        Some(cost(forecast.plain, plain_lifetime)? - cost(forecast.sent, self.lifetime)?)
            .filter(|saving| *saving < Decimal::ZERO)
    }

    /// Prices the response, and works out the saving and any cache miss.
    pub fn settle(self, usage: Usage, catalogue: &Catalogue) -> Outcome {
        // A user's deployment answers under the name of the model behind it, but has its own prices and window.
        let is_added = catalogue.is_added(&self.model);
        let answering = usage.model.as_deref().and_then(|name| catalogue.find(name));
        let model = answering.filter(|_| !is_added || self.model.prices.is_empty()).unwrap_or(&self.model);
        let (difference, by_provider) =
            (&self.difference, usage.provider_cleared_tokens.filter(|_| self.asked_provider).unwrap_or(0));
        let untouched = difference.untouched(&usage, by_provider);
        // The output is the same on both sides, but a long context reprices it.
        let output = usage.output_tokens.unwrap_or(0);
        let whole = |usage: &Usage, output: u64| {
            let output = usage.priced(model, self.day, |rates| Rates::charge(output, rates.output))?;
            usage.input_cost(model, self.day)?.checked_add(output)
        };
        let saving =
            || Some((whole(&untouched, output)? - whole(&usage, output + difference.repeated_output)?).normalize());

        let cause = self.cause.or((difference.is_rewritten || by_provider > 0).then_some(Cause::Pruned));
        let cached =
            self.previous.as_ref().map_or(0, |previous| previous.0.cached_tokens.min(self.record.0.cached_tokens));
        let expected = (cached as f64 * difference.scale(&usage, by_provider)) as u64;
        Outcome {
            conversation: self.conversation(),
            cleared_results: self.cleared_results,
            miss: Miss::find(expected, &usage, cause.unwrap_or(Cause::Unknown), model, self.day),
            saved_tokens: untouched.input_tokens as i64 - usage.input_tokens as i64,
            saved_usd: if difference.is_none() && by_provider == 0 { Some(Decimal::ZERO) } else { saving() },
            tokenizer: self.tokenizer.clone(),
            window: self.model.max_input().filter(|_| is_added).or(model.max_input()),
            ..Outcome::priced(usage.clone(), model, self.day)
        }
    }
}

impl Outcome {
    /// The outcome of a request that passed unread: it has a cost, but no conversation and no saving.
    #[doc(hidden)]
    pub fn untouched(usage: Usage, catalogue: &Catalogue, at: jiff::Timestamp) -> Self {
        let model = catalogue.resolve(usage.model.as_deref(), None);
        Self::priced(usage, &model, jiff::tz::Offset::UTC.to_datetime(at).date())
    }

    fn priced(usage: Usage, model: &Model, day: Date) -> Self {
        Self {
            conversation: String::new(),
            model: model.name.clone(),
            tokenizer: String::new(),
            window: model.max_input(),
            cost_usd: usage.cost(model, day),
            input_cost_usd: usage.input_cost(model, day),
            cleared_results: 0,
            saved_tokens: 0,
            saved_usd: Some(Decimal::ZERO),
            miss: None,
            usage,
        }
    }
}
