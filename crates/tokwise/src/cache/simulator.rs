//! What is remembered of the cache between requests: two sets of entries, and the margin between the two bills.
//!
//! One simulator serves a conversation and all its forks, rewinds and detours.

use serde::{Deserialize, Serialize};

use super::entries::Entries;
use super::observe::Habits;
use super::unseen::Sightings;
use super::{Answers, Comparison, Hit, Observation, Pair, ReleasedEntry, SharedEntries};

/// The margins of this many models are kept. A dropped one starts again from nothing.
const MOST_MARGINS: usize = 16;
/// The share of the margin that may be spent. The rest covers the error in the size of a request's new content.
const SPENDABLE: f64 = 0.9;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Simulator {
    entries: Pair<Entries>,
    sightings: Sightings,
    habits: Habits,
    margins: Vec<Margin>,
    /// The second of the last request.
    last_sent_at: Option<i64>,
}

/// The two input bills so far for one model, in its uncached tokens.
///
/// Each model keeps the promise by itself. Their sum then keeps it too, whatever their prices are.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Margin {
    /// Version 1 of the state named no model, so its margin goes to the next request's.
    account: Option<u32>,
    bills: Pair<f64>,
}

/// What sending a request changed, so that its answer can correct it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Receipt {
    written: Pair<Vec<u64>>,
    /// In uncached tokens.
    pub booked: Pair<f64>,
    /// The seconds since the request before.
    pub(super) idle: Option<i64>,
    pub(super) habits: Habits,
    /// See [`Answers`].
    opening: usize,
}

impl Simulator {
    /// From what version 1 of the state held.
    pub fn from_release(entries: Pair<Vec<ReleasedEntry>>, bills: Pair<f64>) -> Self {
        Self {
            entries: entries.map(Entries::from_release),
            margins: vec![Margin { account: None, bills }],
            ..Self::default()
        }
    }

    pub fn has_released_entries(&self) -> bool {
        self.entries.each().any(Entries::has_released)
    }

    /// Finds this request's entries among those of version 1, which knew its first block by `released_slot`.
    pub fn migrate_released_entries(&mut self, comparison: &Comparison, released_slot: u64) {
        let mut released = comparison.clone();
        released.blocks[0].slot = released_slot;
        released.rebuild_from(0);
        self.entries.sent.rename_released(&released.prompts.sent, &comparison.prompts.sent);
        self.entries.untouched.rename_released(&released.prompts.untouched, &comparison.prompts.untouched);
    }

    /// For another family, which shares the provider's cache but has earned no margin yet.
    pub fn forget_margins(&mut self) {
        self.margins.clear();
    }

    /// Prepares for a request: applies what is known of the provider, and of other conversations that open alike.
    pub fn meet(&mut self, comparison: &mut Comparison, answers: Answers, shared: Option<&SharedEntries>) {
        self.habits.apply(comparison);
        if let Some(shared) = shared {
            shared.lend(&mut self.entries, &comparison.prompts, answers.opening);
        }
    }

    /// For a caller who keeps the pruned history. What we sent last time is now what the client writes.
    pub fn take_sent_for_untouched(&mut self, comparison: &Comparison) {
        self.entries.untouched.adopt(&self.entries.sent, &comparison.prompts.untouched);
    }

    /// Presumes the entries of requests that we may not have seen.
    pub fn presume_unseen(&mut self, comparison: &Comparison, answers: Answers) {
        self.sightings.presume(answers, &mut self.entries, comparison);
    }

    /// Finds the entry that each of the two prompts reads.
    pub fn look_up(&self, comparison: &mut Comparison) {
        let Comparison { prompts, terms, now, .. } = &*comparison;
        comparison.hits = Pair {
            sent: self.entries.sent.hit(&prompts.sent, terms, *now),
            untouched: self.entries.untouched.hit(&prompts.untouched, terms, *now),
        };
    }

    /// The same, where only the entries that are surely there turn out to be.
    pub fn look_up_sure(&self, comparison: &mut Comparison) {
        let Comparison { prompts, terms, now, hits, .. } = comparison;
        for ((hit, entries), prompt) in hits.each_mut().zip(self.entries.each()).zip(prompts.each()) {
            *hit = entries.sure_hit(prompt, terms, *now);
        }
    }

    /// Every entry that the sent prompt could read, in no order.
    pub fn reachable<'s>(&'s self, comparison: &'s Comparison) -> impl Iterator<Item = Hit> + 's {
        self.entries.sent.reachable(&comparison.prompts.sent, &comparison.terms, comparison.now)
    }

    /// The item of an entry that the sent prompt would read if a mark reached it, and that is longer than any it does.
    pub fn out_of_reach(&self, comparison: &Comparison) -> Option<usize> {
        let Comparison { prompts, terms, now, .. } = comparison;
        let longest = self.entries.sent.longest_sure(&prompts.sent, *now);
        longest.filter(|&item| prompts.sent.mark_that_reaches(item, terms).is_none())
    }

    /// Notes that a request was sent again at this second as a ping, which cost `weight` uncached tokens.
    pub fn note_ping(&mut self, request: &Comparison, now: i64, weight: f64) {
        self.book(request.account, Pair { sent: weight, untouched: 0.0 });
        let Comparison { prompts, terms, .. } = request;
        let Some(last) = prompts.sent.marks.last() else { return };
        let entry = Hit { item: last.item, is_sure: !last.is_inside, lifetime: last.lifetime };
        self.entries.sent.add(&prompts.sent, entry, terms, now);
        self.entries.sent.send(&prompts.sent, Some(last.item), terms, now);
    }

    /// The most that this request may cost, in uncached tokens, for the bill to stay within `risk_percent`.
    pub fn allowance(&self, comparison: &Comparison, risk_percent: f64) -> f64 {
        let so_far = self.place_of_margin(comparison.account).map_or(Pair::default(), |at| self.margins[at].bills);
        let untouched = so_far.untouched + comparison.tariff.weight(comparison.bills_to_book().untouched);
        (1.0 + SPENDABLE * risk_percent / 100.0) * untouched - so_far.sent
    }

    /// Notes that the request is sent, and books its forecast. Forks that are sent before its answer see that too.
    pub fn send(&mut self, comparison: &Comparison, answers: Answers) -> Receipt {
        let booked = comparison.bills_to_book().map(|bill| comparison.tariff.weight(bill));
        self.book(comparison.account, booked);
        let written = self.store(comparison);
        let idle = self.last_sent_at.replace(comparison.now).map(|before| comparison.now.saturating_sub(before));
        Receipt { written, booked, idle, habits: self.habits, opening: answers.opening }
    }

    /// Lets other conversations know of the entries on a request's opening, once it is certain to be sent.
    pub fn share_opening(&self, comparison: &Comparison, receipt: &Receipt, shared: &SharedEntries) {
        shared.keep(&self.entries, &comparison.prompts, receipt.opening);
    }

    /// Takes back a request that the provider did not answer. Entries that it would have read stay refreshed,
    /// since taking them for warm is the safe mistake.
    pub fn withdraw(&mut self, comparison: &Comparison, receipt: &Receipt) {
        self.book(comparison.account, receipt.booked.map(|booked| -booked));
        let sides = self.entries.each_mut().zip(comparison.prompts.each());
        for ((entries, prompt), written) in sides.zip(receipt.written.each()) {
            entries.drop_written(prompt, written);
        }
    }

    /// Replaces a request's forecast by what its answer showed.
    pub fn correct(&mut self, observation: &Observation, receipt: &Receipt) {
        let comparison = &observation.comparison;
        self.withdraw(comparison, receipt);
        self.book(comparison.account, observation.weights());
        self.habits.merge(observation.habits);
        if observation.has_lost_an_entry {
            self.entries.sent.doubt_all();
        }

        let Comparison { prompts, hits, terms, now, .. } = comparison;
        for ((entries, prompt), hit) in self.entries.each_mut().zip(prompts.each()).zip(hits.each()) {
            entries.drop_beyond(prompt, hit.map(|hit| hit.item), terms);
            hit.iter().for_each(|&hit| entries.add(prompt, hit, terms, *now));
        }
        self.store(comparison);
    }

    fn store(&mut self, comparison: &Comparison) -> Pair<Vec<u64>> {
        let Comparison { prompts, terms, now, .. } = comparison;
        let hits = comparison.hit_items();
        Pair {
            sent: self.entries.sent.send(&prompts.sent, hits.sent, terms, *now),
            untouched: self.entries.untouched.send(&prompts.untouched, hits.untouched, terms, *now),
        }
    }

    fn place_of_margin(&self, account: u32) -> Option<usize> {
        self.margins.iter().position(|margin| margin.account.is_none_or(|own| own == account))
    }

    fn book(&mut self, account: u32, bills: Pair<f64>) {
        let mut so_far = self.place_of_margin(account).map_or(Pair::default(), |at| self.margins.remove(at).bills);
        so_far.add(bills);
        self.margins.push(Margin { account: Some(account), bills: so_far });
        self.margins.drain(..self.margins.len().saturating_sub(MOST_MARGINS));
    }
}
