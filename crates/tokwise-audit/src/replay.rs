//! Sends a thread's requests again through the library's own policies and cache model.

use jiff::Timestamp;
use tokwise::Tokwise;
use tokwise::cache::{Lifetime, Pair, Terms};
use tokwise::prune::{Keeping, Options, Policy, Recorded, Replay};

use crate::RemedyKind;
use crate::habits::{Habits, situation};
use crate::history::History;
use crate::misses::lifetime;
use crate::prices::Priced;
use crate::report::moment;
use crate::thread::{Request, Thread};

/// Input bills in dollars, over the requests that count and have a price.
pub(crate) struct Replayed {
    pub reported: f64,
    pub untouched: f64,
    /// A remedy that needs a price which is missing is left out.
    pub remedies: Vec<Remedied>,
    pub is_prefix_bound: bool,
    pub is_subscriber: bool,
}

pub(crate) struct Remedied {
    pub kind: RemedyKind,
    pub bill: f64,
    pub calls: u64,
    pub needy_calls: u64,
}

/// The sums of one replay. One unknown price makes a bill unknown.
#[derive(Clone, Copy)]
struct Sums {
    bills: Pair<Option<f64>>,
    calls: u64,
    needy_calls: u64,
}

impl Sums {
    /// The same requests with nothing changed.
    fn untouched(self) -> Self {
        Self { bills: Pair { sent: self.bills.untouched, ..self.bills }, needy_calls: 0, ..self }
    }
}

/// A thread, with all that was worked out about it.
pub(crate) struct Recording<'a> {
    pub thread: &'a Thread,
    pub history: &'a History,
    pub priced: &'a [Priced<'a>],
    pub habits: Option<&'a Habits>,
    pub tokwise: &'a Tokwise,
}

impl Recording<'_> {
    /// `None` if no request has a price, if the thread as it was needs a price that is missing, or if a request lacks
    /// the cache's figures, without which its bill cannot be compared with anything.
    pub fn replay(&self) -> Option<Replayed> {
        let requests = self.thread.requests.iter().zip(self.priced);
        let billed: Vec<&Priced> =
            requests.filter(|(request, priced)| is_billed(request, priced)).map(|(_, priced)| priced).collect();
        if billed.is_empty() || self.thread.requests.iter().any(|request| request.figures.read.is_none()) {
            return None;
        }
        let models = || billed.iter().filter_map(|priced| priced.model());

        let can_be_retimed = models().all(|model| Terms::of(model, self.tokwise.catalogue()).can_be_retimed());
        let is_prefix_bound = models().all(|model| model.prefix_bound);
        let is_unmarked = |request: &Request| request.figures.written == Some(0) && request.figures.read == Some(0);
        let has_no_marks = can_be_retimed && self.thread.requests.iter().all(is_unmarked);
        let own = if has_no_marks { Lifetime::None } else { lifetime(self.thread) };

        let auto = || Options::auto(Timestamp::UNIX_EPOCH);
        let warm = if self.habits.is_some() { Some(self.sums(Options::off(), own, self.habits)?) } else { None };
        // Where a remedy cannot apply, the replay without it stands for it.
        let pruned = match warm.filter(|_| is_prefix_bound) {
            Some(warm) => warm.untouched(),
            None => self.sums(auto(), own, None)?,
        };
        let warm = warm.unwrap_or(pruned.untouched());
        let untouched = pruned.bills.untouched?;
        let threshold = if is_prefix_bound { pruned } else { self.sums(Options::threshold(), own, None)? };
        let mut remedies = vec![(RemedyKind::Auto, pruned), (RemedyKind::Threshold, threshold)];
        if can_be_retimed && own == Lifetime::Long {
            remedies.push((RemedyKind::ShortCache, self.sums(Options::off(), Lifetime::Short, None)?));
        } else if can_be_retimed && own == Lifetime::Short {
            remedies.push((RemedyKind::LongCache, self.sums(Options::off(), Lifetime::Long, None)?));
        }
        let mut warm_and_pruned = pruned;
        let mut warm_and_steered = pruned;
        if let Some(habits) = self.habits {
            let mut steered = auto();
            steered.provider_clearing = can_be_retimed;
            warm_and_pruned = if is_prefix_bound { warm } else { self.sums(auto(), own, self.habits)? };
            warm_and_steered =
                if habits.has_bound_model { self.sums(steered, own, self.habits)? } else { warm_and_pruned };
        }
        remedies.extend([
            (RemedyKind::WarmCache, warm),
            (RemedyKind::WarmCacheAndAuto, warm_and_pruned),
            (RemedyKind::WarmCacheAndProviderClearing, warm_and_steered),
        ]);
        let remedied = |(kind, sums): (RemedyKind, Sums)| {
            Some(Remedied { kind, bill: sums.bills.sent?, calls: sums.calls, needy_calls: sums.needy_calls })
        };
        Some(Replayed {
            reported: billed.iter().map(|priced| priced.input_cost).sum(),
            untouched,
            remedies: remedies.into_iter().filter_map(remedied).chain(self.compacted(own)).collect(),
            is_prefix_bound,
            is_subscriber: self.habits.is_some_and(|habits| habits.is_subscriber),
        })
    }

    /// Replays the thread under one policy and lifetime. With `habits`, the cache is kept warm.
    fn sums(&self, mut options: Options, lifetime: Lifetime, habits: Option<&Habits>) -> Option<Sums> {
        let mut habits = habits.cloned();
        options.lifetime = lifetime;
        let is_weighed = options.policy == Policy::Auto || habits.is_some();
        let replay = Replay::new(self.tokwise, options);
        let mut replay = if is_weighed { replay } else { replay.without_untouched_bill() };
        let mut sums = Sums { bills: Pair { sent: Some(0.0), untouched: Some(0.0) }, calls: 0, needy_calls: 0 };
        let mut at = Timestamp::UNIX_EPOCH;
        for (index, (request, priced)) in self.thread.requests.iter().zip(self.priced).enumerate() {
            // A request without a time is taken to follow the previous one at once.
            at = self.sent_at(index).unwrap_or(at);
            if self.history.starts_over(index) {
                replay.start_over();
            }
            let Some(model) = priced.model() else { continue };
            let items = &self.history.items[self.history.spans[index].clone()];
            let calls = &self.history.calls[index];
            let services = request.figures.services();
            let keeping =
                habits.as_ref().map(|habits| Keeping { pauses: &habits.pauses, can_ping: !habits.is_subscriber });
            let recorded = Recorded { model, items, needs: &calls.needs, at, day: priced.day, services, keeping };
            let replayed = replay.send(&recorded).ok()?;
            let pings = match keeping.filter(|keeping| keeping.can_ping) {
                Some(keeping) => {
                    replay.ping(self.end_of_pause(index, at), keeping.pauses, situation(self.thread, index), services)
                }
                None => Some(0.0),
            };
            habits.iter_mut().for_each(|habits| habits.learn(self.thread, index));
            if is_billed(request, priced) {
                sums.bills.sent = known_sum(sums.bills.sent, known_sum(replayed.bills.sent, pings));
                sums.bills.untouched = known_sum(sums.bills.untouched, replayed.bills.untouched);
                sums.calls += calls.count;
                sums.needy_calls += replayed.needy_calls;
            }
        }
        Some(sums)
    }

    /// A watcher cannot know that a history has ended, so it pings as if that might still go on.
    fn end_of_pause(&self, request: usize, at: Timestamp) -> Timestamp {
        let next = request + 1;
        let goes_on = next < self.thread.requests.len() && !self.history.starts_over(next);
        if goes_on { self.sent_at(next).unwrap_or(at) } else { Timestamp::MAX }
    }

    pub fn sent_at(&self, request: usize) -> Option<Timestamp> {
        moment(self.thread.requests[request].sent.at)
    }
}

pub(crate) fn is_billed(request: &Request, priced: &Priced) -> bool {
    request.counts && priced.cost.is_some()
}

fn known_sum(sum: Option<f64>, more: Option<f64>) -> Option<f64> {
    Some(sum? + more?)
}
