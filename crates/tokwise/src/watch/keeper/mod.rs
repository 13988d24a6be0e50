//! Places a watcher's bets within the promise, and learns from how they end.
//!
//! `bet.rs` follows one request, and `ping.rs` one ping. The rest is what they share.

mod bet;
mod lessons;
mod ping;
mod purse;
mod shelf;
mod waits;

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use jiff::Timestamp;
use quick_cache::sync::Cache;
use rust_decimal::Decimal;
use rust_decimal::prelude::ToPrimitive;

pub(super) use bet::{Answered, Bet, Cover, Leeway};
use lessons::Lessons;
pub use ping::Ping;
pub(super) use ping::SentPing;
use purse::{Purse, Risk};
use shelf::Shelf;
use waits::Waits;

use super::Store;
use crate::cache::Pair;
use crate::fingerprint::of_all;
use crate::json::Text;
use crate::keep::{Promise, Remedy, Verdict};

/// A remedy is first stopped for this many seconds. A provider that refuses it will hardly change its mind as soon.
const FIRST_STOP_AFTER_A_MISS: i64 = 3_600;
const FIRST_STOP_AFTER_A_REFUSAL: i64 = 86_400;
/// What has been learned of pauses is stored this often, in seconds.
const LESSON_SECONDS: i64 = 30;
/// This many preambles and refusals are remembered, and this many different notices told.
const MOST_REMEMBERED: usize = 2_048;

const CACHE_WAS_GONE: &str = "the provider did not read what it had cached";
const NO_MARGIN: &str = "what is left of the promised margin does not cover every bet, so some are not placed";
const NO_STORE: &str = "the ledger's margin cannot be read or written, so bets stop until it can";

pub(super) struct Keeper {
    keeps_cache: bool,
    purse: Mutex<Purse>,
    waits: Mutex<Waits>,
    lessons: Lessons,
    lessons_told_at: Mutex<i64>,
    /// By a hash of the host, the model and the preamble.
    preambles: Cache<u64, Sighting>,
    /// By conversation: the remedies in a request that was refused. They are at fault if the next passes without them.
    suspects: Cache<u64, Vec<Remedy>>,
    /// The hosts and models at which something caches requests without marks, as some gateways do.
    self_marking: Cache<u64, ()>,
    notices: Mutex<Notices>,
}

/// The last request with some preamble.
#[derive(Clone, Copy)]
struct Sighting {
    second: i64,
    /// A request with it has been answered and cached.
    was_cached: bool,
}

#[derive(Default)]
struct Notices {
    new: Vec<String>,
    told: HashSet<String>,
}

/// A remedy works or fails for one model at one host.
#[derive(Clone, Debug)]
struct Venue {
    host: String,
    model: String,
}

/// What a report shows of a remedy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Finding {
    Worked,
    Refused,
    /// It has not had its effect, in this way.
    Failed(&'static str),
    /// The cache lasts longer than stated, so the remedy earns nothing.
    Needless,
}

/// Money that is at risk until a request or ping has ended. If it is dropped unsettled, its expected loss is booked,
/// as it is in the ledger.
struct Stake {
    keeper: Weak<Keeper>,
    usd: f64,
    bills: Pair<f64>,
}

/// Nothing here is left half changed by a panic in a way that could hurt traffic, so a poisoned lock is used as it is.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Venue {
    fn subject(&self, remedy: Remedy) -> u64 {
        of_all([&self.host, &self.model, remedy.name()].map(|name| Text::Plain(name).fingerprint()))
    }
}

impl Stake {
    /// A saving that is unknown is taken for the loss of the whole stake.
    fn settle(mut self, cost_usd: Option<Decimal>, saved_usd: Option<Decimal>) {
        let float = |amount: Option<Decimal>| amount.and_then(|amount| amount.to_f64());
        let saved = float(saved_usd).unwrap_or(-self.usd);
        let sent = float(cost_usd).unwrap_or(0.0).max(-saved);
        self.bills = Pair { sent, untouched: sent + saved };
    }

    /// For what was never billed.
    fn withdraw(mut self) {
        self.bills = Pair::default();
    }
}

impl Drop for Stake {
    fn drop(&mut self) {
        if let Some(keeper) = self.keeper.upgrade() {
            locked(&keeper.purse).settle(self.usd, self.bills);
        }
    }
}

impl Keeper {
    pub fn new(keeps_cache: bool, promise: Promise, store: Option<Arc<dyn Store>>) -> Self {
        let shelf = Shelf(store);
        Self {
            keeps_cache,
            purse: Mutex::new(Purse::new(promise, shelf.clone())),
            waits: Mutex::default(),
            lessons: Lessons::new(shelf),
            lessons_told_at: Mutex::default(),
            preambles: Cache::new(MOST_REMEMBERED),
            suspects: Cache::new(MOST_REMEMBERED),
            self_marking: Cache::new(MOST_REMEMBERED),
            notices: Mutex::default(),
        }
    }

    pub fn next_ping_at(&self) -> Option<Timestamp> {
        locked(&self.waits).next_ping_at()
    }

    pub fn take_notices(&self) -> Vec<String> {
        std::mem::take(&mut locked(&self.notices).new)
    }

    /// Ends all pings, stores what has been learned, and frees its part of the margin.
    pub fn finish(&self, at: Timestamp) {
        let mut waits = locked(&self.waits);
        waits.finish();
        waits.note_all(at, &self.lessons);
        drop(waits);
        self.lessons.tell_all();
        locked(&self.purse).finish(at.as_second());
    }

    /// Does the store's share of the work. It is called where no request waits for it.
    fn tend(&self, at: Timestamp) {
        let now = at.as_second();
        locked(&self.purse).tell_if_due(now);
        let mut told_at = locked(&self.lessons_told_at);
        if now - *told_at >= LESSON_SECONDS {
            *told_at = now;
            drop(told_at);
            locked(&self.waits).note_all(at, &self.lessons);
            self.lessons.tell_all();
        }
    }

    fn notice(&self, text: &str) {
        self.notice_with_cause(text, None);
    }

    /// Each text is told once, whatever its cause.
    fn notice_with_cause(&self, text: &str, cause: Option<&str>) {
        let mut notices = locked(&self.notices);
        if notices.told.len() < MOST_REMEMBERED && !notices.told.contains(text) {
            notices.told.insert(text.into());
            notices.new.push(cause.map_or(text.into(), |cause| format!("{text}: {cause}")));
        }
    }

    fn note_missing_prices(&self, venue: &Venue) {
        self.notice(&format!("{} has no known prices, so no bet on its cache can be held to the promise", venue.model));
    }

    /// `None` if the margin does not bear the risk. `expected_loss` is booked where no usage is reported.
    fn stake(self: &Arc<Self>, risk: Risk, expected_loss: f64, now: i64) -> Option<Stake> {
        let mut purse = locked(&self.purse);
        if risk.at_once + risk.later > 0.0 && !purse.stake(risk, now) {
            self.notice(if purse.is_store_out_of_reach { NO_STORE } else { NO_MARGIN });
            return None;
        }
        let bills = Pair { sent: expected_loss, untouched: 0.0 };
        Some(Stake { keeper: Arc::downgrade(self), usd: risk.at_once, bills })
    }

    /// Whether a remedy is stopped. If it is, the user is told.
    fn is_stopped(&self, remedy: Remedy, venue: &Venue, now: i64) -> bool {
        self.tell_if_stopped(remedy, venue, "it has failed there", now)
    }

    fn tell_if_stopped(&self, remedy: Remedy, venue: &Venue, fault: &str, now: i64) -> bool {
        let until = locked(&self.purse).account(now).stopped_until(venue.subject(remedy), now);
        let Some(until) = until.and_then(|second| Timestamp::from_second(second).ok()) else { return false };
        let Venue { host, model } = venue;
        let at_host = if host.is_empty() { String::new() } else { format!(" at {host}") };
        let until = until.strftime("%Y-%m-%d %H:%M UTC");
        self.notice_with_cause(&format!("{remedy} is stopped for {model}{at_host} until {until}"), Some(fault));
        true
    }

    fn judge(&self, remedy: Remedy, venue: &Venue, finding: Finding, now: i64) {
        let failure = |first_stop| Verdict::Failed { at: now, first_stop };
        let (verdict, fault) = match finding {
            Finding::Worked => return locked(&self.purse).judge(venue.subject(remedy), Verdict::Worked),
            Finding::Refused => (failure(FIRST_STOP_AFTER_A_REFUSAL), "the provider refused the request"),
            Finding::Needless => {
                locked(&self.purse).judge(venue.subject(remedy), Verdict::Doubted);
                (failure(FIRST_STOP_AFTER_A_MISS), "the provider keeps its cache longer than it says")
            }
            Finding::Failed(fault) => (failure(FIRST_STOP_AFTER_A_MISS), fault),
        };
        locked(&self.purse).judge(venue.subject(remedy), verdict);
        self.tell_if_stopped(remedy, venue, fault, now);
    }
}
