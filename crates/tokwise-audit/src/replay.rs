//! Sends a thread's requests again through the library's own policies and cache model.
//!
//! The agent's behaviour is held fixed: no cleared result is read again, and no compaction is put off.

use jiff::Timestamp;
use tokwise::Tokwise;
use tokwise::cache::{Lifetime, Pair, Terms};
use tokwise::prune::{Options, Recorded, Replay};

use crate::RemedyKind;
use crate::explain::{Priced, lifetime};
use crate::history::History;
use crate::thread::{Request, Thread};

/// Input bills in dollars, over the requests that count and have a price.
pub(crate) struct Replayed {
    pub reported: f64,
    pub untouched: f64,
    /// A remedy that needs a price which is missing is left out.
    pub remedies: Vec<(RemedyKind, f64)>,
    pub is_prefix_bound: bool,
}

/// A thread, with all that was worked out about it.
pub(crate) struct Recording<'a> {
    pub thread: &'a Thread,
    pub history: &'a History,
    pub priced: &'a [Priced<'a>],
    pub tokwise: &'a Tokwise,
}

impl Recording<'_> {
    /// `None` if no request has a price, or if the thread as it was needs a price that is missing.
    pub fn replay(&self) -> Option<Replayed> {
        let requests = self.thread.requests.iter().zip(self.priced);
        let billed: Vec<&Priced> =
            requests.filter(|(request, priced)| is_billed(request, priced)).map(|(_, priced)| priced).collect();
        if billed.is_empty() {
            return None;
        }
        let models = || billed.iter().filter_map(|priced| priced.model);

        let own = lifetime(self.thread);
        let auto = self.bills(Options::auto(Timestamp::UNIX_EPOCH), own)?;
        let mut remedies =
            vec![(RemedyKind::Auto, auto.sent), (RemedyKind::Threshold, self.bills(Options::threshold(), own)?.sent)];
        if models().all(|model| Terms::of(model, self.tokwise.catalogue()).can_be_retimed()) {
            remedies.push(if own == Lifetime::Long {
                (RemedyKind::ShortCache, self.bills(Options::off(), Lifetime::Short)?.sent)
            } else {
                (RemedyKind::LongCache, self.bills(Options::off(), Lifetime::Long)?.sent)
            });
        }
        Some(Replayed {
            reported: billed.iter().map(|priced| priced.input_cost).sum(),
            untouched: auto.untouched?,
            remedies: remedies.into_iter().filter_map(|(kind, bill)| Some((kind, bill?))).collect(),
            is_prefix_bound: models().all(|model| model.prefix_bound),
        })
    }

    /// The thread's input bills under one policy and lifetime. One unknown price makes a sum unknown.
    fn bills(&self, mut options: Options, lifetime: Lifetime) -> Option<Pair<Option<f64>>> {
        options.lifetime = lifetime;
        let mut replay = Replay::new(self.tokwise, options);
        let mut sums = Pair { sent: Some(0.0), untouched: Some(0.0) };
        let mut at = Timestamp::UNIX_EPOCH;
        for ((request, priced), span) in self.thread.requests.iter().zip(self.priced).zip(&self.history.spans) {
            // A request without a time is taken to follow the previous one at once.
            at = request.sent.at.and_then(|second| Timestamp::from_second(second).ok()).unwrap_or(at);
            if priced.is_compacted {
                replay.start_over();
            }
            let Some(model) = priced.model else { continue };
            let items = &self.history.items[span.clone()];
            let services = &request.figures.usage().services;
            let bills = replay.send(&Recorded { model, items, at, day: priced.day, services }).ok()?;
            if is_billed(request, priced) {
                sums.sent = known_sum(sums.sent, bills.sent);
                sums.untouched = known_sum(sums.untouched, bills.untouched);
            }
        }
        Some(sums)
    }
}

fn is_billed(request: &Request, priced: &Priced) -> bool {
    request.counts && priced.cost.is_some()
}

fn known_sum(sum: Option<f64>, more: Option<f64>) -> Option<f64> {
    Some(sum? + more?)
}
