//! One ping: whether it is sent, and what its answer shows.

use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Weak};

use jiff::{SignedDuration, Timestamp};
use rust_decimal::Decimal;

use super::purse::Risk;
use super::waits::{Due, WaitId};
use super::{CACHE_WAS_GONE, Finding, Keeper, Stake, Venue, locked};
use crate::cache::{Bill, Comparison, day_of_prices};
use crate::keep::{Remedy, Upkeep};
use crate::request::ping_for;
use crate::watch::memory::Conversations;
use crate::watch::pending::Sent;
use crate::watch::{Outcome, Pending, Record, Sender};
use crate::{Catalogue, Model, Usage};

/// A ping that reads less than this share of its entry has not found it.
const LEAST_READ_SHARE: f64 = 0.8;
/// A gateway may take a limit of 0 for none, and answer. So until pings have worked there, each also stakes as much
/// output as the request allowed, up to this.
const MOST_STAKED_OUTPUT: u64 = 32_000;
/// About the bytes that the model of the cache keeps for each item of a request.
const BYTES_AN_ITEM: usize = 160;

/// A request that only keeps a cache entry alive. Send it as the conversation's last request was sent, with the same
/// URL and headers, and settle it as any other.
#[non_exhaustive]
pub struct Ping {
    /// The body to send.
    pub body: Vec<u8>,
    /// Whether [`PROVIDER_CLEARING_BETA`](crate::prune::PROVIDER_CLEARING_BETA) must be in `anthropic-beta`.
    pub needs_beta_header: bool,
    /// The one that came with the conversation's last request.
    pub sender: Sender,
    /// After this moment it could pay for a whole write, so it should be [abandoned](crate::watch::Watcher::abandon).
    pub send_by: Timestamp,
    /// To be settled when the response has ended.
    pub pending: Pending,
}

/// What it takes to send a request again.
pub(super) struct Resend {
    pub body: Arc<Vec<u8>>,
    pub needs_beta_header: bool,
    pub sender: Sender,
    pub most_output: Option<u64>,
}

/// A cache entry that may get pings, with the request that wrote it.
pub(super) struct Warm {
    pub resend: Resend,
    pub upkeep: Upkeep,
    pub record: Record,
    pub request: Comparison,
    pub model: Model,
    pub usage: Usage,
    pub venue: Venue,
    /// When that request, or the last ping, was sent.
    pub used_at: Timestamp,
}

/// A ping that is under way.
pub(in crate::watch) struct SentPing {
    keeper: Weak<Keeper>,
    conversations: Weak<Conversations>,
    wait: WaitId,
    warm: Box<Warm>,
    at: Timestamp,
    stake: Stake,
    /// What it costs if it turns out to be a whole write.
    pub worst_case_usd: Decimal,
}

impl Warm {
    pub fn due(&self) -> Timestamp {
        self.after(self.upkeep.schedule.due)
    }

    pub fn is_too_late(&self, now: Timestamp) -> bool {
        now > self.after(self.upkeep.schedule.latest)
    }

    /// About how many bytes it takes.
    pub fn size(&self) -> usize {
        self.resend.body.capacity() + BYTES_AN_ITEM * self.request.blocks.len()
    }

    fn after(&self, seconds: f64) -> Timestamp {
        self.used_at.checked_add(SignedDuration::from_millis((1e3 * seconds) as i64)).unwrap_or(Timestamp::MAX)
    }
}

impl Keeper {
    /// The pings to send now. Where one is due and not sent, the conversation gets no more, and its body is dropped.
    pub fn pings(self: &Arc<Self>, conversations: &Arc<Conversations>, at: Timestamp) -> Vec<Ping> {
        let due = locked(&self.waits).take_due(at);
        self.tend(at);
        due.into_iter().filter_map(|due| self.ping(due, conversations, at)).collect()
    }

    fn ping(self: &Arc<Self>, due: Due, conversations: &Arc<Conversations>, at: Timestamp) -> Option<Ping> {
        let Due { id, audience, situation, waited, warm } = due;
        let now = at.as_second();
        let is_wanted = !warm.is_too_late(at)
            && !self.is_stopped(Remedy::Pings, &warm.venue, now)
            && warm.upkeep.is_worth_a_ping(&self.lessons.of(audience), situation, waited)
            && conversations.is_still_waiting(&warm.record);
        if !is_wanted {
            return None;
        }
        let is_trusted = locked(&self.purse).account(now).trust(warm.venue.subject(Remedy::Pings)) > 0;
        let output = if is_trusted { 0 } else { warm.resend.most_output.unwrap_or(u64::MAX).min(MOST_STAKED_OUTPUT) };
        let at_worst = Usage { output_tokens: Some(output), ..warm.request.bill_at_worst().written_into(&warm.usage) };
        let day = day_of_prices(at);
        let Some((worst_case_usd, stake)) = at_worst.input_cost(&warm.model, day).zip(at_worst.cost(&warm.model, day))
        else {
            self.note_missing_prices(&warm.venue);
            return None;
        };
        let body = ping_for(&warm.resend.body)?;
        let risk = Risk { at_once: stake.try_into().ok()?, until: now, ..Risk::default() };
        let stake = self.stake(risk, worst_case_usd.try_into().ok()?, now)?;
        Some(Ping {
            body,
            needs_beta_header: warm.resend.needs_beta_header,
            sender: warm.resend.sender.clone(),
            send_by: warm.after(warm.upkeep.schedule.latest),
            pending: Pending(AssertUnwindSafe(Sent::Ping(Box::new(SentPing {
                keeper: Arc::downgrade(self),
                conversations: Arc::downgrade(conversations),
                wait: id,
                warm,
                at,
                stake,
                worst_case_usd,
            })))),
        })
    }
}

impl SentPing {
    pub fn record(&self) -> &Record {
        &self.warm.record
    }

    pub fn model(&self) -> &Model {
        &self.warm.model
    }

    /// For a ping that was not billed. Its conversation gets no more.
    pub fn withdraw(self, was_refused: bool) {
        self.stake.withdraw();
        if let Some(keeper) = self.keeper.upgrade().filter(|_| was_refused) {
            keeper.judge(Remedy::Pings, &self.warm.venue, Finding::Refused, self.at.as_second());
            keeper.tend(self.at);
        }
    }

    /// For a ping that may have been billed, but whose answer does not tell.
    pub fn settle_unreported(self) {
        drop(self.stake);
        if let Some(keeper) = self.keeper.upgrade() {
            let finding = Finding::Failed("the provider reported no usage");
            keeper.judge(Remedy::Pings, &self.warm.venue, finding, self.at.as_second());
            keeper.tend(self.at);
        }
    }

    pub fn settle(self, usage: Usage, catalogue: &Catalogue) -> Outcome {
        let Self { keeper, conversations, wait, mut warm, at, stake, .. } = self;
        let real = Bill::reported(&usage);
        let mut outcome = Outcome::of_answer(usage, &warm.model, catalogue, day_of_prices(at));
        outcome.conversation = warm.record.conversation();
        outcome.is_ping = true;
        outcome.saved_tokens = -(real.total() as i64);
        outcome.saved_usd = outcome.cost_usd.or(outcome.input_cost_usd).map(|cost| -cost);
        outcome.saved_by_remedy.insert(Remedy::Pings, outcome.saved_usd);
        stake.settle(outcome.cost_usd, outcome.saved_usd);

        let (Some(keeper), Some(conversations)) = (keeper.upgrade(), conversations.upgrade()) else { return outcome };
        let now = at.as_second();
        let fault = if (real.read as f64) < LEAST_READ_SHARE * warm.record.0.cached.tokens as f64 {
            Some(CACHE_WAS_GONE)
        } else {
            (outcome.usage.output_tokens > Some(1)).then_some("the provider wrote an answer")
        };
        // Only a request that reads the entry shows that pings work, so a ping earns no trust of its own.
        if let Some(fault) = fault {
            keeper.judge(Remedy::Pings, &warm.venue, Finding::Failed(fault), now);
        }
        // The conversation may have gone on elsewhere meanwhile, and our record must not hide that.
        let is_still_waiting = conversations.is_still_waiting(&warm.record);
        if real.cached() > 0 && is_still_waiting {
            warm.record = conversations.amend(&warm.record, true, |contents| {
                contents.memory.family.simulator.note_ping(&warm.request, now, warm.request.tariff.weight(real));
                contents.cached.expiry = now + warm.upkeep.schedule.expiry as i64;
                contents.cached.was_pinged = true;
            });
        }
        if fault.is_none() && is_still_waiting {
            warm.used_at = at;
            locked(&keeper.waits).keep(wait, warm);
        }
        keeper.tend(at);
        outcome
    }
}
