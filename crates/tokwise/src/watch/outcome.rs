//! What one request came to.

use std::borrow::Cow;
use std::collections::BTreeMap;

use jiff::civil::Date;
use rust_decimal::Decimal;
use serde::Serialize;

use crate::cache::{Miss, day_of_prices};
use crate::keep::Remedy;
use crate::models::AssumedRates;
use crate::{Catalogue, CostBasis, Model, Usage};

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
    /// Who served it, where known.
    pub host: Option<String>,
    /// In US dollars, where known: what the host says that it charged, or else the list price.
    pub cost_usd: Option<Decimal>,
    /// What that figure rests on.
    pub cost_basis: Option<CostBasis>,
    /// Why there is none.
    pub cost_unknown_because: Option<String>,
    /// The input's list price, which is known also where the answer was cut short.
    pub input_cost_usd: Option<Decimal>,
    /// How many results were sent cleared.
    pub cleared_results: u64,
    /// The input that the untouched request would have had, less this one's. Negative for a loss.
    pub saved_tokens: i64,
    /// What the untouched request would have cost, less this one. Negative for a loss; `None` without prices.
    pub saved_usd: Option<Decimal>,
    /// Input that should have come from the cache and did not.
    pub miss: Option<Miss>,
    /// It is a [`Ping`](super::Ping), so all of its cost is a loss.
    pub is_ping: bool,
    /// The part of `saved_usd` that each remedy accounts for. The parts add up to it.
    pub saved_by_remedy: BTreeMap<Remedy, Option<Decimal>>,
    /// What cache marks would have saved on it, where it had none and nobody adds them.
    #[doc(hidden)]
    #[serde(skip)]
    pub marks_would_save_usd: Option<Decimal>,
    /// What a budget counts for the part of its cost that is unknown.
    #[doc(hidden)]
    #[serde(skip)]
    pub assumed_usd: Option<Decimal>,
}

impl Outcome {
    /// Its cost, or that of its input where the answer was cut short.
    #[doc(hidden)]
    pub fn known_usd(&self) -> Option<Decimal> {
        self.cost_usd.or(self.input_cost_usd.filter(|_| self.usage.output_tokens.is_none()))
    }

    /// The outcome of a request that passed unread: it has a cost, but no conversation and no saving.
    #[doc(hidden)]
    pub fn untouched(usage: Usage, asked: &Model, catalogue: &Catalogue, at: jiff::Timestamp) -> Self {
        Self::of_answer(usage, asked, catalogue, day_of_prices(at))
    }

    /// For the answer to a request that asked for this model. It has no conversation and no saving yet.
    pub(super) fn of_answer(mut usage: Usage, asked: &Model, catalogue: &Catalogue, day: Date) -> Self {
        let model = &*answering_model(&usage, asked, catalogue);
        let cost = catalogue.cost(&usage, model, day);
        usage.cost_leaves_out = cost.leaves_out;
        let mut outcome = Self {
            conversation: String::new(),
            model: model.name.clone(),
            tokenizer: String::new(),
            window: asked.max_input().filter(|_| catalogue.is_added(asked)).or(model.max_input()),
            host: model.host.clone(),
            cost_usd: cost.usd,
            cost_basis: cost.basis,
            cost_unknown_because: cost.unknown_because,
            input_cost_usd: usage.input_cost(model, day),
            cleared_results: 0,
            saved_tokens: 0,
            saved_usd: Some(Decimal::ZERO),
            miss: None,
            is_ping: false,
            saved_by_remedy: BTreeMap::new(),
            marks_would_save_usd: None,
            assumed_usd: None,
            usage,
        };
        if outcome.cost_usd.is_none() {
            let Usage { input_tokens, output_tokens, .. } = outcome.usage;
            let unpriced_input = if outcome.known_usd().is_some() { 0 } else { input_tokens };
            let rates = AssumedRates::of_model(model, input_tokens, day);
            outcome.assumed_usd = Some(rates.cost(Some(unpriced_input), output_tokens));
        }
        outcome
    }
}

/// The model that an answer names, on the host that was asked.
pub(super) fn answering_model<'m>(usage: &Usage, asked: &'m Model, catalogue: &'m Catalogue) -> Cow<'m, Model> {
    // A user's deployment answers under the name of the model behind it, but has its own prices and window.
    if catalogue.is_added(asked) && !asked.prices.is_empty() {
        return Cow::Borrowed(asked);
    }
    let place = asked.place().or_else(|| usage.host.clone());
    let name = usage.model.as_deref().unwrap_or(&asked.name);
    match catalogue.find_on(place.as_deref(), name) {
        // Only the name that was asked for tells a regional premium, or a router's variant.
        Some(answering) if asked.host.is_some() && answering.is_same_as(asked) => Cow::Borrowed(asked),
        Some(answering) => answering,
        None if asked.name.is_empty() || Catalogue::is_fine_tuned(name) => {
            catalogue.resolve_on(place.as_deref(), Some(name), None)
        }
        None => Cow::Borrowed(asked),
    }
}
