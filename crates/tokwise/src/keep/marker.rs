//! Chooses the marks that a request is sent with, and their lifetime.

use super::pauses::{Pauses, Situation};
use super::upkeep::Upkeep;
use crate::cache::{Comparison, Hit, Lifetime, Mark, Simulator};

/// The part of a prompt that has been seen before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reuse {
    /// It goes on from the whole of an earlier request, which ended with this item.
    Continues(usize),
    /// It starts like an earlier request up to this item, and then differs.
    Until(usize),
}

/// What is known and allowed for one request.
#[derive(Clone, Copy)]
pub(crate) struct Marker<'m> {
    pub pauses: &'m Pauses,
    pub can_ping: bool,
    /// With `None`, no mark is added.
    pub reuse: Option<Reuse>,
    /// The items whose ends can take a mark, in order.
    pub markable: &'m [usize],
    /// How many more marks the provider allows.
    pub free_marks: usize,
    /// The lifetime of an added mark, unless a longer one follows it.
    pub lifetime: Lifetime,
    /// Whether the long lifetime may be chosen for a cold cache, and kept where it was chosen before.
    pub may_begin_long: bool,
    pub may_stay_long: bool,
}

impl Marker<'_> {
    /// Changes the marks of the sent prompt alone. Its hits must then be looked up again.
    pub fn add_marks(&self, request: &mut Comparison, simulator: &Simulator) {
        let mut free_marks = self.free_marks;
        let is_unmarked = request.prompts.sent.marks.is_empty();
        let last_mark = request.prompts.sent.last_marked_item();
        match self.reuse {
            Some(Reuse::Until(last_shared)) if is_unmarked => {
                let item = self.markable.iter().rfind(|&&item| item <= last_shared);
                self.add(request, item.copied(), &mut free_marks);
            }
            Some(Reuse::Continues(previous_end)) => {
                if last_mark < Some(previous_end) && self.pays_to_write(request) {
                    self.add(request, self.markable.last().copied(), &mut free_marks);
                }
                // An entry is found only from a mark that is near enough behind it.
                if let Some(entry) = simulator.out_of_reach(request) {
                    let item = self.markable.iter().find(|&&item| item >= entry);
                    let reaching =
                        item.filter(|&&item| request.prompts.sent.is_in_lookback(entry, item, &request.terms));
                    self.add(request, reaching.copied(), &mut free_marks);
                }
                // The preamble's entry outlives a change to the history, and serves other conversations.
                if is_unmarked && free_marks < self.free_marks {
                    self.add(request, self.markable.first().copied().filter(|&item| item == 0), &mut free_marks);
                }
            }
            Some(Reuse::Until(_)) | None => {}
        }
    }

    fn add(&self, request: &mut Comparison, item: Option<usize>, free_marks: &mut usize) {
        let prompt = &mut request.prompts.sent;
        let is_useful = |&item: &usize| prompt.may_reach_minimum(item, &request.terms) && !prompt.has_mark_at(item);
        let Some(item) = item.filter(is_useful).filter(|_| *free_marks > 0) else { return };
        let place = prompt.marks.partition_point(|mark| mark.item < item);
        // The provider refuses a short mark before a long one.
        let lifetime = prompt.marks.get(place).map_or(self.lifetime, |next| next.lifetime);
        prompt.marks.insert(place, Mark::at(item, lifetime));
        *free_marks -= 1;
    }

    /// A write costs more than plain input, which is lost on a user whose conversations end at their second request.
    fn pays_to_write(&self, request: &Comparison) -> bool {
        let bill = request.bills().sent;
        let write = request.tariff.write_weight(bill, self.lifetime);
        let read = request.tariff.read_weight(bill);
        self.pauses.chance_of_reuse() * (write - read) > write - request.tariff.fresh_weight(bill)
    }

    /// Gives all marks the long lifetime where that is cheaper. The hits are looked up.
    ///
    /// A long mark may be refused a short entry, so the choice is made only when no more than the preamble is cached.
    pub fn choose_lifetime(&self, request: &mut Comparison) {
        let is_long = |hit: Option<Hit>| hit.is_some_and(|hit| hit.lifetime == Lifetime::Long);
        let is_cold = request.hit_items().sent.is_none_or(|item| item == 0);
        let has_short_mark = request.prompts.sent.marks.iter().any(|mark| mark.lifetime == Lifetime::Short);
        let goes_long = if is_cold {
            self.may_begin_long && has_short_mark && self.is_long_cheaper(request)
        } else {
            self.may_stay_long && is_long(request.hits.sent) && !is_long(request.hits.untouched)
        };
        if goes_long {
            request.prompts.sent.marks.iter_mut().for_each(|mark| mark.lifetime = Lifetime::Long);
        }
    }

    /// Whether this user's past pauses would have been cheaper by more than their writes would have been dearer.
    fn is_long_cheaper(&self, request: &Comparison) -> bool {
        let bill = request.bills().sent;
        let cost = |lifetime: Lifetime| {
            let upkeep = Upkeep::of_a_token(request, lifetime);
            let outlooks = Situation::all().map(|situation| self.pauses.outlook(situation));
            let of_pauses: f64 =
                outlooks.map(|outlook| outlook.tokens * upkeep.cost_of_a_pause(&outlook, self.can_ping)).sum();
            of_pauses + self.pauses.written_tokens() * request.tariff.write_weight(bill, lifetime)
        };
        cost(Lifetime::Long) < cost(Lifetime::Short)
    }
}
