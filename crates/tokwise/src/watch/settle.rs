//! Settles an answered request: its cost, any cache miss, and the signed difference to leaving it untouched.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use jiff::civil::Date;
use rust_decimal::Decimal;

use super::keeper::{Answered, Bet};
use super::memory::Conversations;
use super::outcome::answering_model;
use super::record::{Cached, Contents, ReportedSizes};
use super::{Outcome, Record};
use crate::cache::{Bill, Cause, Comparison, Hit, Miss, Observation, Receipt, Reported, Settled, service_factor};
use crate::fingerprint::of_all;
use crate::keep::{self, Help, Remedy};
use crate::{Catalogue, Model, Usage};

/// A request that is under way.
pub(super) struct SentRequest {
    /// The watcher's memory, which the answer corrects.
    pub conversations: Weak<Conversations>,
    pub record: Record,
    pub previous: Option<Record>,
    /// The first message that differs from the previous request's.
    pub edited_message: Option<usize>,
    /// The hash of the response that it goes on from.
    pub link: Option<u64>,
    pub forecast: Comparison,
    pub receipt: Receipt,
    /// See [`Reported`] for these two.
    pub settled: Settled,
    pub may_undo_a_clearing: bool,
    /// The output that the agent spent on asking again for cleared results.
    pub repeated_output: u64,
    /// The most output that it asks for.
    pub most_output: Option<u64>,
    pub model: Model,
    pub tokenizer: String,
    pub day: Date,
    pub cleared_results: u64,
    pub asked_provider: bool,
    /// The cleared results are left to the provider's server.
    pub is_steered: bool,
    /// So is any clearing at all, under the present settings.
    pub leaves_clearing_to_provider: bool,
    /// See the policy's `Decision` for these two.
    pub warm_entry: Option<Hit>,
    pub worth_of_cold: f64,
    /// Where we could add marks but are not asked to, the item with which the request before this one ended.
    pub unmarked_since: Option<usize>,
}

impl SentRequest {
    pub fn withdraw(self) {
        let Some(conversations) = self.conversations.upgrade() else { return };
        conversations.amend(&self.record, true, |contents| {
            contents.memory.family.simulator.withdraw(&self.forecast, &self.receipt);
            contents.cached = self.previous.map(|previous| previous.0.cached).unwrap_or_default();
            contents.failed = true;
        });
    }

    pub fn expected_loss(&self) -> Option<Decimal> {
        let bills = self.forecast.bills_to_book();
        Some(self.price(bills.untouched)? - self.price(bills.sent)?).filter(|saving| *saving < Decimal::ZERO)
    }

    fn price(&self, bill: Bill) -> Option<Decimal> {
        self.forecast.terms.as_charged(bill).written_into(&Usage::new(0, 0)).input_cost(&self.model, self.day)
    }

    pub fn settle(mut self, bet: Option<Bet>, whole: Usage, catalogue: &Catalogue) -> Outcome {
        let usage = whole.of_answering_model();
        let is_as_steered = self.is_steered && self.forecast.confirm_steering(&usage, self.warm_entry);
        let cleared_unseen = usage.provider_cleared_tokens.filter(|_| self.asked_provider && !is_as_steered);
        let reported = Reported {
            usage: &usage,
            cleared_by_provider: cleared_unseen.unwrap_or(0),
            settled: self.settled,
            may_undo_a_clearing: self.may_undo_a_clearing,
            has_bet: self.is_steered || bet.as_ref().is_some_and(Bet::has_remedies),
        };
        let observation = Observation::of(&self.forecast, &self.receipt, &reported);
        let comparison = &observation.comparison;
        let record = self.conversations.upgrade().map(|conversations| {
            self.join_its_chain(&conversations);
            let record = self.correct(&conversations, &observation);
            self.leave_link(&conversations, &observation, &usage);
            record
        });

        let model = &*answering_model(&usage, &self.model, catalogue);
        let mut outcome = Outcome {
            conversation: self.record.conversation(),
            cleared_results: if self.is_steered && !is_as_steered { 0 } else { self.cleared_results },
            miss: self.miss(comparison, &reported, model),
            tokenizer: self.tokenizer.clone(),
            marks_would_save_usd: self.saving_of_missing_marks(&observation),
            ..Outcome::of_answer(whole, &self.model, catalogue, self.day)
        };
        if comparison.differs() || reported.cleared_by_provider > 0 {
            let untouched = observation.bills.untouched.written_into(&usage);
            outcome.saved_tokens = untouched.input_tokens as i64 - usage.input_tokens as i64;
            // What is not billed, such as some refusals, would have been free untouched too.
            let is_free = outcome.cost_usd.filter(Decimal::is_zero);
            outcome.saved_usd = is_free.or_else(|| self.saving(usage.clone(), untouched, model));
            outcome.saved_by_remedy =
                self.shares(comparison, outcome.saved_usd, &usage.services, reported.cleared_by_provider);
        }
        if let Some((bet, record)) = bet.zip(record) {
            bet.settle(Answered {
                request: &self,
                observation: &observation,
                outcome: &outcome,
                record,
                is_as_steered,
            });
        }
        outcome
    }

    /// What has kept the conversation's entry for longer than the client's own marks would have.
    pub fn kept_by(&self) -> Option<Remedy> {
        let previous = &self.previous.as_ref()?.0;
        let Comparison { prompts, hits, terms, now, .. } = &self.forecast;
        let idle = now - previous.active_at?.as_second();
        let item = previous.cached.item.unwrap_or(0);
        if idle < terms.usual_seconds(prompts.untouched.lifetime_at(item)) {
            return None;
        }
        let lifetime = hits.sent.map_or(prompts.sent.lifetime_at(item), |hit| hit.lifetime);
        if idle < terms.usual_seconds(lifetime) {
            Some(Remedy::Lifetime)
        } else {
            previous.cached.was_pinged.then_some(Remedy::Pings)
        }
    }

    /// `request` is the forecast, or what the answer has made of it.
    pub fn shares(
        &self,
        request: &Comparison,
        saved_usd: Option<Decimal>,
        services: &[String],
        cleared_unseen: u64,
    ) -> BTreeMap<Remedy, Option<Decimal>> {
        let read_until = request.hit_items().sent;
        let help = Help {
            warm_until: if read_until == self.forecast.hit_items().sent {
                self.warm_entry.map(|hit| hit.item)
            } else {
                read_until
            },
            kept_by: self.kept_by(),
            clearer: if self.leaves_clearing_to_provider { Remedy::ProviderClearing } else { Remedy::Pruning },
            has_cleared: request.is_edited() || cleared_unseen > 0,
        };
        let dollars = |weight: f64| {
            let at_the_usual_price = Decimal::try_from(weight * request.tariff.dollars_a_token()?).ok()?;
            at_the_usual_price.checked_mul(service_factor(&self.model, services)?)
        };
        keep::shares(request, help, saved_usd, dollars)
    }

    /// Marks would be added from a conversation's second request on, and read from its third.
    fn saving_of_missing_marks(&self, observation: &Observation) -> Option<Decimal> {
        let Comparison { prompts, terms, now, .. } = &observation.comparison;
        let real = observation.bills.sent;
        let is_uncached = prompts.sent.marks.is_empty() && real.cached() == 0 && real.total() >= terms.minimum;
        let previous_end = self.unmarked_since.filter(|_| is_uncached)?;
        let previous = &self.previous.as_ref()?.0;
        let is_warm = previous.parent.is_some() && *now < previous.cached.expiry;
        let read = Some(prompts.sent.tokens_until(Some(previous_end))).filter(|&read| is_warm && read >= terms.minimum);
        Some(self.price(real)? - self.price(Bill::cut(read.unwrap_or(0), 0, real.total(), real.total()))?)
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

    fn correct(&self, conversations: &Conversations, observation: &Observation) -> Record {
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
        })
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
