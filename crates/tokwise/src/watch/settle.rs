//! Settles an answered request: its cost, any cache miss, and the signed difference to leaving it untouched.

use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Weak};

use jiff::civil::Date;
use rust_decimal::Decimal;
use serde::Serialize;

use super::Record;
use super::memory::Conversations;
use super::record::{Cached, Contents, ReportedSizes};
use crate::cache::{Bill, Cause, Comparison, Miss, Observation, Receipt, Reported, Settled};
use crate::fingerprint::of_all;
use crate::{Catalogue, Model, Usage};

/// A request that is under way.
pub struct Pending {
    /// The watcher's memory, which the answer corrects. A panic cannot leave it half changed, since each change
    /// replaces a whole record.
    pub(super) conversations: AssertUnwindSafe<Weak<Conversations>>,
    pub(super) record: Record,
    pub(super) previous: Option<Record>,
    /// The first message that differs from the previous request's.
    pub(super) edited_message: Option<usize>,
    /// The hash of the response that it goes on from.
    pub(super) link: Option<u64>,
    pub(super) forecast: Comparison,
    pub(super) receipt: Receipt,
    /// See [`Reported`] for these two.
    pub(super) settled: Settled,
    pub(super) may_undo_a_clearing: bool,
    /// The output that the agent spent on asking again for cleared results.
    pub(super) repeated_output: u64,
    pub(super) model: Model,
    pub(super) tokenizer: String,
    pub(super) day: Date,
    pub(super) cleared_results: u64,
    pub(super) asked_provider: bool,
    /// The cleared results are left to the provider's server.
    pub(super) is_steered: bool,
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

    pub(super) fn withdraw(self, conversations: &Conversations) {
        conversations.amend(&self.record, true, |contents| {
            contents.memory.family.simulator.withdraw(&self.forecast, &self.receipt);
            contents.cached = self.previous.map(|previous| previous.0.cached).unwrap_or_default();
            contents.failed = true;
        });
    }

    /// For a request that ended with no usage: what our edit is expected to have lost, as a negative amount.
    /// An expected gain is not claimed.
    #[doc(hidden)]
    pub fn expected_loss(&self) -> Option<Decimal> {
        let cost = |bill: Bill| {
            let bill = if self.forecast.terms.charges_writes() { bill } else { bill.without_writes() };
            bill.written_into(&Usage::new(0, 0)).input_cost(&self.model, self.day)
        };
        let bills = self.forecast.bills_to_book();
        Some(cost(bills.untouched)? - cost(bills.sent)?).filter(|saving| *saving < Decimal::ZERO)
    }

    /// Prices the response, and works out the saving and any cache miss. The usage also corrects the watcher's
    /// model of the cache, which may take a write to its store.
    pub fn settle(mut self, usage: Usage, catalogue: &Catalogue) -> Outcome {
        let is_as_steered = self.is_steered && self.forecast.confirm_steering(&usage);
        let cleared_unseen = usage.provider_cleared_tokens.filter(|_| self.asked_provider && !is_as_steered);
        let reported = Reported {
            usage: &usage,
            cleared_by_provider: cleared_unseen.unwrap_or(0),
            settled: self.settled,
            may_undo_a_clearing: self.may_undo_a_clearing,
        };
        let observation = Observation::of(&self.forecast, &self.receipt, &reported);
        if let Some(conversations) = self.conversations.upgrade() {
            self.join_its_chain(&conversations);
            self.correct(&conversations, &observation);
            self.leave_link(&conversations, &observation, &usage);
        }

        // A user's deployment answers under the name of the model behind it, but has its own prices and window.
        let is_added = catalogue.is_added(&self.model);
        let answering = usage.model.as_deref().and_then(|name| catalogue.find(name));
        let model = answering.filter(|_| !is_added || self.model.prices.is_empty()).unwrap_or(&self.model);
        let mut outcome = Outcome {
            conversation: self.conversation(),
            cleared_results: self.cleared_results,
            miss: self.miss(&observation.comparison, &reported, model),
            tokenizer: self.tokenizer.clone(),
            window: self.model.max_input().filter(|_| is_added).or(model.max_input()),
            ..Outcome::priced(usage.clone(), model, self.day)
        };
        if observation.comparison.differs() || reported.cleared_by_provider > 0 {
            let untouched = observation.bills.untouched.written_into(&usage);
            outcome.saved_tokens = untouched.input_tokens as i64 - usage.input_tokens as i64;
            outcome.saved_usd = self.saving(usage, untouched, model);
        }
        outcome
    }

    /// The output is the same on both sides but for repeated calls. It is priced, since a long context reprices it.
    fn saving(&self, mut sent: Usage, mut untouched: Usage, model: &Model) -> Option<Decimal> {
        let output = sent.output_tokens.unwrap_or(0);
        untouched.output_tokens = Some(output);
        sent.output_tokens = Some(output.saturating_add(self.repeated_output));
        Some((untouched.cost(model, self.day)? - sent.cost(model, self.day)?).normalize())
    }

    fn miss(&self, request: &Comparison, reported: &Reported, model: &Model) -> Option<Miss> {
        let previous = &self.previous.as_ref()?.0;
        // Only what this request sent again, and asked the cache for, can have been missed.
        let last_mark = self.forecast.prompts.sent.marks.last().or(request.prompts.sent.marks.last())?.item;
        let sent_again =
            request.prompts.sent.tokens_until(Some(previous.cached.item.unwrap_or(last_mark).min(last_mark)));
        let expected = previous.cached.tokens.min(sent_again.saturating_sub(reported.cleared_by_provider));

        let is_our_doing = self.forecast.is_rewritten() || reported.cleared_by_provider > 0;
        let in_history = self.edited_message.map(Cause::MessageChanged).or(is_our_doing.then_some(Cause::Pruned));
        let in_setup = self.record.0.cause_of_miss(previous, request.now);
        let (cause, setting) = in_setup.unwrap_or((in_history.unwrap_or(Cause::Unknown), None));
        let miss = Miss::find(expected, reported.usage, cause, &request.terms, model, self.day)?;
        Some(Miss { setting, ..miss })
    }

    fn correct(&self, conversations: &Conversations, observation: &Observation) {
        let request = &observation.comparison;
        conversations.amend(&self.record, observation.is_surprise, |contents| {
            contents.memory.family.simulator.correct(observation, &self.receipt);
            contents.cached = Cached::by(request);
            if observation.has_settled_sizes {
                let tokens = request.blocks.iter().map(|block| block.tokens).collect();
                contents.sizes = ReportedSizes {
                    model: contents.model,
                    preamble: request.blocks[0].slot,
                    tokens,
                    cleared_results: Some(self.cleared_results),
                };
            }
        });
    }

    /// A client may go on from a response before that is settled, so a link that was unknown is looked up again.
    fn join_its_chain(&mut self, conversations: &Conversations) {
        let unknown_link = self.link.filter(|_| self.previous.is_none());
        if let Some(previous) = unknown_link.and_then(|link| conversations.find(of_all([link]))) {
            Arc::make_mut(&mut self.record.0).conversation = previous.0.conversation;
            self.previous = Some(previous);
        }
    }

    /// Leaves a record whose one message is the response, for the request that names it as its previous one.
    fn leave_link(&self, conversations: &Conversations, observation: &Observation, usage: &Usage) {
        let Some(response) = usage.response else { return };
        let own = &self.record.0;
        let record = Record(Arc::new(Contents {
            conversation: own.conversation,
            model: own.model,
            preamble: own.preamble,
            settings: own.settings,
            messages: vec![response],
            family: Some(response),
            // Nothing goes on from the messages of a request that is itself linked.
            grandparent: self.link.map(|_| own.head()),
            cached: Cached { item: None, ..Cached::by(&observation.comparison) },
            ..Contents::default()
        }));
        conversations.keep(&record);
        // A client that sends whole histories will hardly use its links, which would only crowd the store.
        if self.link.is_some() || self.previous.is_none() {
            conversations.share(&record);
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
