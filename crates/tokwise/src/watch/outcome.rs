//! What one request came to.

use std::collections::BTreeMap;

use jiff::civil::Date;
use rust_decimal::Decimal;
use serde::Serialize;

use crate::cache::{Miss, day_of_prices};
use crate::keep::Remedy;
use crate::{Catalogue, Model, Usage};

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
    /// It is a [`Ping`](super::Ping), so all of its cost is a loss.
    pub is_ping: bool,
    /// The part of `saved_usd` that each remedy accounts for. The parts add up to it.
    pub saved_by_remedy: BTreeMap<Remedy, Option<Decimal>>,
    /// What cache marks would have saved on it, where it had none and nobody adds them.
    #[doc(hidden)]
    #[serde(skip)]
    pub marks_would_save_usd: Option<Decimal>,
}

impl Outcome {
    /// The outcome of a request that passed unread: it has a cost, but no conversation and no saving.
    #[doc(hidden)]
    pub fn untouched(usage: Usage, catalogue: &Catalogue, at: jiff::Timestamp) -> Self {
        let model = catalogue.resolve(usage.model.as_deref(), None);
        Self::priced(usage, &model, day_of_prices(at))
    }

    /// For the answer to a request that asked for this model. It has no conversation and no saving yet.
    pub(super) fn of_answer(usage: Usage, asked: &Model, catalogue: &Catalogue, day: Date) -> Self {
        let model = answering_model(&usage, asked, catalogue);
        let window = asked.max_input().filter(|_| catalogue.is_added(asked)).or(model.max_input());
        Self { window, ..Self::priced(usage, model, day) }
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
            is_ping: false,
            saved_by_remedy: BTreeMap::new(),
            marks_would_save_usd: None,
            usage,
        }
    }
}

/// A user's deployment answers under the name of the model behind it, but has its own prices and window.
pub(super) fn answering_model<'m>(usage: &Usage, asked: &'m Model, catalogue: &'m Catalogue) -> &'m Model {
    let answering = usage.model.as_deref().and_then(|name| catalogue.find(name));
    answering.filter(|_| !catalogue.is_added(asked) || asked.prices.is_empty()).unwrap_or(asked)
}
