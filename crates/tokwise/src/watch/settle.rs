//! What a request saved: the signed difference to the same conversation untouched.
//!
//! The real bill is the provider's. The untouched one starts from it: each cleared token goes back at the price
//! of its place in the prompt, and where a clearing broke the cache, the untouched request would have read it.

use std::sync::Arc;

use jiff::civil::Date;
use rust_decimal::Decimal;
use serde::Serialize;

use super::memory::{Record, Sent};
use crate::cache::{Cause, Lifetime, Miss};
use crate::prune::state::Memory;
use crate::prune::{Forecast, Kind, Options, Plan};
use crate::{Catalogue, Model, Rates, Result, Usage};

/// A request that is under way.
pub struct Pending {
    pub(super) record: Record,
    previous: Option<Record>,
    state_before: Memory,
    cause: Option<Cause>,
    model: Model,
    tokenizer: String,
    day: Date,
    forecast: Forecast,
    /// Where the untouched request has more or fewer tokens: the place in the sent one, and how many.
    differences: Vec<(u64, i64)>,
    cleared_results: u64,
    /// The output that the agent spent on asking again for cleared results.
    repeated_output: u64,
    /// The cache is expected to be hit earlier than it would be untouched.
    is_rewritten: bool,
    /// The untouched request's lifetime, where ours differs.
    plain_lifetime: Option<Lifetime>,
    /// The local size of the preamble, which other conversations may keep in the cache.
    preamble_tokens: u64,
    asked_provider: bool,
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
    pub(super) fn new(
        record: Record,
        previous: Option<Record>,
        state_before: Memory,
        cause: Option<Cause>,
        plan: &Plan,
        new_repeats: &[usize],
        options: &Options,
    ) -> Result<Self> {
        let (ends, sizes, caching) = (plan.ends(plan.indices()), &plan.sizes, &plan.caching);
        let cleared = plan.indices().iter().map(|&item| (ends[item], plan.gain(item) as i64));
        let repeats = record.0.repeats.iter().map(|&item| (ends[item], -(sizes.tokens(item) as i64)));
        Ok(Self {
            differences: cleared.chain(repeats).collect(),
            cleared_results: plan.indices().len() as u64,
            repeated_output: new_repeats
                .iter()
                .filter(|&&item| sizes.items[item].kind == Kind::Call)
                .map(|&item| sizes.tokens(item))
                .sum(),
            is_rewritten: plan.hits[0] < plan.hits[1],
            plain_lifetime: (caching.sent.lifetime != caching.plain.lifetime).then_some(caching.plain_lifetime),
            preamble_tokens: ends[0],
            asked_provider: options.provider_clearing,
            forecast: plan.forecast()?,
            model: sizes.counter.model.clone(),
            tokenizer: sizes.counter.tokenizer.name().into(),
            day: options.day(),
            record,
            previous,
            state_before,
            cause,
        })
    }

    /// The same for all requests of a conversation.
    pub fn conversation(&self) -> String {
        format!("{:012x}", self.record.0.conversation >> 16)
    }

    /// The model that was asked for.
    pub fn model(&self) -> &str {
        &self.model.name
    }

    pub(super) fn into_failed_record(self) -> Record {
        let state = Memory { cleared: self.record.0.state.cleared.clone(), ..self.state_before };
        let (expiry, cached_tokens) =
            self.previous.map_or((0, 0), |previous| (previous.0.expiry, previous.0.cached_tokens));
        Record(Arc::new(Sent { state, expiry, cached_tokens, failed: true, ..Arc::unwrap_or_clone(self.record.0) }))
    }

    /// Prices the response, and works out the saving and any cache miss.
    pub fn settle(self, usage: Usage, catalogue: &Catalogue) -> Outcome {
        let model = usage.model.as_deref().and_then(|name| catalogue.find(name)).unwrap_or(&self.model);
        let by_provider = usage.provider_cleared_tokens.filter(|_| self.asked_provider).unwrap_or(0);
        // Provider's tokens for each of ours.
        let scale = (usage.prompt_tokens.unwrap_or(usage.input_tokens) + by_provider) as f64
            / self.forecast.sent.total().max(1) as f64;
        let saved_tokens = self.differences.iter().map(|difference| difference.1).sum::<i64>() + by_provider as i64;

        let is_untouched =
            self.differences.is_empty() && by_provider == 0 && self.plain_lifetime.is_none() && !self.is_rewritten;
        let saved_usd = if is_untouched {
            Some(Decimal::ZERO)
        } else {
            self.saving(&usage, model, saved_tokens, by_provider, scale)
        };
        let cause =
            self.cause.or((self.is_rewritten || by_provider > 0).then_some(Cause::Pruned)).unwrap_or(Cause::Unknown);
        let expected =
            self.previous.as_ref().map_or(0, |previous| previous.0.cached_tokens.min(self.record.0.cached_tokens));
        Outcome {
            conversation: self.conversation(),
            model: model.name.clone(),
            window: model.max_input(),
            cost_usd: usage.cost(model, self.day),
            cleared_results: self.cleared_results,
            miss: Miss::find((expected as f64 * scale) as u64, &usage, cause, model, self.day),
            saved_tokens,
            saved_usd,
            usage,
            tokenizer: self.tokenizer,
        }
    }

    fn saving(&self, usage: &Usage, model: &Model, saved_tokens: i64, by_provider: u64, scale: f64) -> Option<Decimal> {
        let (read, written) = (usage.cache_read_tokens.unwrap_or(0), usage.cache_write_tokens.unwrap_or(0));
        let scaled = |tokens: u64| (tokens as f64 * scale) as u64;
        // A provider's count of a prefix differs a little from ours.
        let before = |place: u64| {
            self.differences
                .iter()
                .filter(|(at, _)| scaled(*at) <= place + place / 50)
                .map(|(_, tokens)| tokens)
                .sum::<i64>()
        };
        let input = usage.input_tokens.saturating_add_signed(saved_tokens);
        let Forecast { sent, plain } = self.forecast;

        let mut plain_read = read.saturating_add_signed(before(read));
        if self.is_rewritten || by_provider > 0 {
            let unread = scaled(plain.total() - plain.read);
            plain_read = plain_read.max(if plain.read > 0 { input.saturating_sub(unread) } else { 0 });
        } else if self.plain_lifetime.is_some() && plain.read == 0 && sent.read > 0 {
            plain_read = plain_read.min(scaled(self.preamble_tokens));
        }
        let plain_read = plain_read.min(input);
        let cached = (read + written + by_provider).saturating_add_signed(before(read + written)).min(input);
        // Providers that charge nothing extra for a write report none.
        let plain_written =
            if written > 0 || self.plain_lifetime.is_some() { cached.saturating_sub(plain_read) } else { 0 };
        let is_long =
            self.plain_lifetime.map_or(usage.cache_write_long_tokens > Some(0), |lifetime| lifetime == Lifetime::Long);
        let untouched = Usage {
            input_tokens: input,
            prompt_tokens: usage.prompt_tokens.map(|tokens| tokens.saturating_add_signed(saved_tokens)),
            cache_read_tokens: Some(plain_read),
            cache_write_tokens: Some(plain_written),
            cache_write_long_tokens: Some(if is_long { plain_written } else { 0 }),
            ..usage.clone()
        };
        // The output is the same on both sides, but a long context reprices it.
        let output = usage.output_tokens.unwrap_or(0);
        let whole = |usage: &Usage, output: u64| {
            usage
                .input_cost(model, self.day)?
                .checked_add(usage.priced(model, self.day, |rates| Rates::charge(output, rates.output))?)
        };
        Some((whole(&untouched, output)? - whole(usage, output + self.repeated_output)?).normalize())
    }
}

impl Outcome {
    /// The outcome of a request that passed unread: it has a cost, but no conversation and no saving.
    pub fn untouched(usage: Usage, catalogue: &Catalogue, at: jiff::Timestamp) -> Self {
        let model = catalogue.resolve(usage.model.as_deref(), None);
        Self {
            conversation: String::new(),
            model: model.name.clone(),
            tokenizer: String::new(),
            window: model.max_input(),
            cost_usd: usage.cost(&model, jiff::tz::Offset::UTC.to_datetime(at).date()),
            cleared_results: 0,
            saved_tokens: 0,
            saved_usd: Some(Decimal::ZERO),
            miss: None,
            usage,
        }
    }
}
