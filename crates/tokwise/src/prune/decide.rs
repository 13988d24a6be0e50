//! Runs a policy on one request, with the memory of earlier ones.
//!
//! 1. Clear what the provider's entries for this history were written with.
//! 2. Presume the entries of requests that we may not have seen.
//! 3. Where the cache is kept warm, choose the marks and their lifetime.
//! 4. Clear again what other requests had cleared, where that loses no entry.
//! 5. Let the policy choose more, and note the request as sent.

use std::ops::Range;

use super::draft::Draft;
use super::state::{self, Family, Memory, Remembered};
use super::window::Window;
use super::{Kind, Options, Policy, Reason, Restraint, steering};
use crate::cache::{Answers, Hit, KnownSizes, Lifetime, Receipt, SharedEntries};
use crate::fingerprint::of_all;
use crate::grouped;
use crate::keep::Marker;
use crate::request::Place;

/// An answer is known by itself and the ones before it, since a short one such as "Done." comes again and again.
const ANSWERS_A_HASH: usize = 3;

/// What a watcher of live traffic knows of a request, beyond the policy's memory.
#[derive(Clone, Copy, Default)]
pub(crate) struct Traffic<'t> {
    pub known_sizes: KnownSizes<'t>,
    /// The items that a record of version 1 knew to be repeats.
    pub released_repeats: &'t [usize],
    pub shared_entries: Option<&'t SharedEntries>,
    /// It is there if the cache is kept warm.
    pub marker: Option<Marker<'t>>,
    /// Each item that the marker may choose, with its place in the body.
    pub places_for_marks: &'t [(usize, Place)],
}

/// What a policy has done to a draft.
pub(crate) struct Decision {
    /// The results that it chose, as against those that it cleared again.
    pub chosen: Vec<usize>,
    pub reason: Reason,
    pub notes: Vec<String>,
    pub receipt: Receipt,
    /// The tokens of the new calls that ask again for cleared results.
    pub repeated_output: u64,
    /// The entry that would have been read, had the policy chosen nothing.
    pub warm_entry: Option<Hit>,
    /// What the policy would gain if the next request found the cache cold, in uncached tokens.
    pub worth_of_cold: f64,
}

impl Decision {
    fn carry_out(draft: &mut Draft, choice: Result<(Vec<usize>, Reason), Reason>) -> Self {
        let (chosen, reason) = choice.unwrap_or_else(|reason| (Vec::new(), reason));
        draft.clear(&chosen);
        Self {
            chosen,
            reason,
            notes: Vec::new(),
            receipt: Receipt::default(),
            repeated_output: 0,
            warm_entry: None,
            worth_of_cold: 0.0,
        }
    }
}

/// For a policy that ignores the cache. It counts only what the rule needs.
pub(super) fn without_memory(draft: &mut Draft, options: &Options) -> Decision {
    let choice = check_may_choose(draft, options).and_then(|()| draft.choose_by_threshold(options));
    Decision::carry_out(draft, choice)
}

pub(super) fn with_memory(
    draft: &mut Draft,
    memory: &mut Memory,
    traffic: Traffic,
    window: Option<Window>,
    options: &Options,
) -> Decision {
    let Memory { lineage, family } = memory;
    let keys = state::keys(&draft.sizes.items);
    let remembered = lineage.find(&draft.layout.results, &keys);
    draft.leave_no_note_for(&remembered.without_note);

    let repeats =
        lineage.repeats.find(&draft.sizes.items, &draft.layout, &remembered.last_time, traffic.released_repeats);
    if options.policy == Policy::Auto {
        draft.keep_repeats(&repeats.items);
    }
    draft.measure(traffic.known_sizes, &repeats.items);
    draft.note_if_needless(repeats.first_new);

    let answers = answers(draft);
    family.simulator.meet(&mut draft.comparison, answers, traffic.shared_entries);
    let has_placeholder = draft.sizes.items.iter().any(|item| item.is_placeholder() || item.is_note());
    if has_placeholder && !draft.comparison.is_retimed() && traffic.marker.is_none() {
        family.simulator.take_sent_for_untouched(&draft.comparison);
    }
    clear_as_before(draft, family, &remembered, traffic.marker.is_some(), options);
    if let Some(first) = draft.sizes.items.first().filter(|_| family.simulator.has_released_entries()) {
        family.simulator.migrate_released_entries(&draft.comparison, first.released_slot());
    }
    if options.lifetime != Lifetime::None {
        family.simulator.presume_unseen(&draft.comparison, answers);
    }
    family.simulator.look_up(&mut draft.comparison);
    if let Some(marker) = traffic.marker {
        marker.add_marks(&mut draft.comparison, &family.simulator);
        family.simulator.meet(&mut draft.comparison, answers, traffic.shared_entries);
        family.simulator.look_up(&mut draft.comparison);
        marker.choose_lifetime(&mut draft.comparison);
    }
    let warm_entry = draft.comparison.hits.sent;

    if draft.check_may_edit(options).is_ok() && !options.is_retry {
        draft.hold_back(&clearable(draft, &remembered.ever));
        draft.clear_held_back();
    }

    let room = window.map(|window| window.room(draft.comparison.blocks.iter().map(|block| block.tokens).sum()));
    let choice = check_may_choose(draft, options).and_then(|()| draft.choose(&family.simulator, room, options));
    let mut decision = Decision::carry_out(draft, choice);
    decision.warm_entry = warm_entry;
    if traffic.marker.is_some() {
        decision.worth_of_cold = draft.worth_of_cold(options);
    }

    family.simulator.look_up(&mut draft.comparison);
    decision.receipt = family.simulator.send(&draft.comparison, answers);
    let new_repeats = draft.comparison.blocks[repeats.first_new..].iter().filter(|block| block.is_repeat);
    decision.repeated_output = new_repeats.filter(|block| !block.is_result).map(|block| block.tokens).sum();
    lineage.note(draft.cleared(), &draft.sizes.items, &remembered, &keys);
    let is_cached = !draft.comparison.prompts.sent.marks.is_empty();
    if let Some(last) = draft.layout.last_of_model().filter(|_| is_cached) {
        family.clearings.note(&draft.comparison, last, draft.cleared());
    }
    if options.policy == Policy::Auto {
        decision.notes = notes(draft, room);
    }
    decision
}

fn check_may_choose(draft: &Draft, options: &Options) -> Result<(), Reason> {
    draft.check_may_edit(options)?;
    if options.is_retry {
        return Err(Reason::Retry);
    }
    match options.restraint {
        Restraint::None => Ok(()),
        Restraint::NothingNew(reason) | Restraint::NothingByProvider(reason) => Err(reason),
    }
}

/// Those of the items that are results which this request may send cleared.
fn clearable(draft: &Draft, items: &[usize]) -> Vec<usize> {
    let is_result = |item: usize| draft.sizes.items.get(item).is_some_and(|item| item.kind == Kind::Result);
    let read: Vec<usize> =
        items.iter().copied().filter(|&item| is_result(item) && draft.layout.is_read(item)).collect();
    if draft.sizes.is_steered { steering::with_all_older(&draft.sizes.items, &read) } else { read }
}

fn clear_as_before(draft: &mut Draft, family: &Family, remembered: &Remembered, is_kept_warm: bool, options: &Options) {
    if draft.check_may_edit(options).is_err() {
        return;
    }
    let weighs_cache = options.policy == Policy::Auto && !options.is_retry;
    let items = if options.is_retry {
        remembered.last_time.clone()
    } else if weighs_cache {
        family.clearings.of(&draft.comparison).unwrap_or_else(|| remembered.ever.clone())
    } else {
        remembered.ever.clone()
    };
    draft.clear_only(&clearable(draft, &items));
    family.simulator.look_up(&mut draft.comparison);
    let is_in_doubt = draft.comparison.hits.sent.is_some_and(|hit| !hit.is_sure);
    // An entry that we keep warm outlives its untouched twin, so no twin shows that it would be lost.
    let seems_cold = is_kept_warm && draft.comparison.hit_items().sent <= Some(0);
    if weighs_cache && (draft.comparison.is_rewritten() || is_in_doubt || seems_cold) {
        find_warmer_clearing(draft, family, &remembered.ever);
    }
}

/// The untouched request would read further than this one, or this one's entry is in doubt. Entries that were written
/// with other results cleared may still be there, as after a side question that found the cache cold.
fn find_warmer_clearing(draft: &mut Draft, family: &Family, ever_cleared: &[usize]) {
    let price = |draft: &Draft| draft.comparison.tariff.weight(draft.comparison.bills().sent);
    let warmth = |draft: &Draft| draft.comparison.hits.sent.map(|hit| (hit.item, hit.is_sure));
    let first_warmth = warmth(draft);
    let mut best = draft.cleared().to_vec();
    let mut best_price = price(draft);
    for items in [Vec::new(), ever_cleared.to_vec()].into_iter().chain(family.clearings.newest()) {
        let mut items = clearable(draft, &items);
        draft.clear_only(&items);
        family.simulator.look_up(&mut draft.comparison);
        let hit = draft.comparison.hit_items().sent;
        // Only the entry shows that these results were cleared in this history, so none behind it is taken over.
        items.retain(|&item| Some(item) <= hit);
        draft.clear_only(&items);
        if warmth(draft) > first_warmth && price(draft) < best_price {
            best_price = price(draft);
            best = items;
        }
    }
    draft.clear_only(&best);
}

fn answers(draft: &Draft) -> Answers {
    let all = &draft.layout.answers;
    // Clients drop old reasoning, so it is no part of what an answer is known by.
    let slots = |answer: &Range<usize>| {
        let said = answer.clone().filter(|&item| !draft.sizes.items[item].is_reasoning());
        said.map(|item| draft.comparison.blocks[item].slot)
    };
    let hash_until = |end: usize| of_all(all[end.saturating_sub(ANSWERS_A_HASH)..end].iter().flat_map(slots)) as u32;
    Answers {
        opening: all.first().map_or(draft.sizes.items.len(), |first| first.start),
        previous_end: all.last().and_then(|last| last.start.checked_sub(1)),
        last: (!all.is_empty()).then(|| hash_until(all.len())),
        before_last: (all.len() > 1).then(|| hash_until(all.len() - 1)),
    }
}

fn notes(draft: &Draft, room: Option<u64>) -> Vec<String> {
    let bill = draft.comparison.bills().sent;
    let is_cached = !draft.comparison.prompts.sent.marks.is_empty();
    let assumption = draft.comparison.tariff.assumption(bill).filter(|_| is_cached);
    let excess = room.filter(|&room| bill.total() > room).map(|room| {
        format!("the request still does not fit the window, by about {} tokens", grouped(bill.total() - room))
    });
    assumption.into_iter().chain(excess).collect()
}
