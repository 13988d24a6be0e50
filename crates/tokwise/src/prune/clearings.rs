//! A clearing belongs to the prefix that it was made on.
//!
//! Each model and each branch has entries of its own, which were written with some results cleared. A request finds
//! them again only if it clears the same ones.

use serde::{Deserialize, Serialize};

use crate::cache::{Comparison, most_crowded};

/// A rewind to before this many clearings falls back on all that its lineage has cleared.
const MOST_CLEARINGS: usize = 64;
/// This many of the newest are tried where the right one is not known.
const MOST_TRIED: usize = 12;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Clearings {
    /// The one that was used longest ago comes first.
    kept: Vec<Clearing>,
    /// Some were dropped for lack of room, or were made under version 1 of the state, which kept none.
    is_incomplete: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Clearing {
    place: Place,
    /// The items that either this one or the next clears, but not both. So only the last list is a long one.
    changes: Vec<usize>,
}

/// The histories of one scope whose untouched prompt has this hash up to this item.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Place {
    scope: u32,
    item: usize,
    prefix: u64,
}

impl Clearings {
    pub fn from_release() -> Self {
        Self { kept: Vec::new(), is_incomplete: true }
    }

    /// The cleared items of the newest ones, whatever they were made on.
    pub fn newest(&self) -> Vec<Vec<usize>> {
        self.newest_first().take(MOST_TRIED).collect()
    }

    /// The cleared items of the last one that was made on this request's history. `None` if that is not known.
    pub fn of(&self, comparison: &Comparison) -> Option<Vec<usize>> {
        match self.index_of(comparison) {
            Some(index) => self.newest_first().nth(self.kept.len() - 1 - index),
            None if self.is_incomplete => None,
            None => Some(Vec::new()),
        }
    }

    /// Takes over the last one that another memory used, in case other branches have since pushed it out of this one.
    pub fn adopt_last(&mut self, other: &Self) {
        let is_new = |last: &&Clearing| self.kept.iter().all(|own| own.place != last.place);
        if let Some(last) = other.kept.last().filter(is_new) {
            self.push(last.place, last.changes.clone());
        }
    }

    /// Notes that the request is sent with these items cleared. `item` is its last that later requests will share.
    pub fn note(&mut self, comparison: &Comparison, item: usize, cleared: &[usize]) {
        let before = self.of(comparison);
        let is_new = before.as_deref() != Some(cleared);
        // The one that it started from counts as used even where it clears more, since other forks start there too.
        if let Some((index, items)) = self.index_of(comparison).zip(before) {
            self.push(self.kept[index].place, items);
        }
        if is_new {
            let prompt = &comparison.prompts.untouched;
            self.push(Place { scope: prompt.scope(), item, prefix: prompt.prefixes[item].hash }, cleared.to_vec());
        }
    }

    /// About how many bytes it takes.
    pub fn size(&self) -> usize {
        self.kept.iter().map(|clearing| size_of_val(clearing) + size_of_val(&clearing.changes[..])).sum()
    }

    fn index_of(&self, comparison: &Comparison) -> Option<usize> {
        let prompt = &comparison.prompts.untouched;
        let holds = |place: Place| {
            let has_prefix = prompt.prefixes.get(place.item).is_some_and(|prefix| prefix.hash == place.prefix);
            has_prefix && place.scope == prompt.scope()
        };
        let holding = (0..self.kept.len()).filter(|&index| holds(self.kept[index].place));
        holding.max_by_key(|&index| self.kept[index].place.item)
    }

    fn newest_first(&self) -> impl Iterator<Item = Vec<usize>> {
        self.kept.iter().rev().scan(Vec::new(), |items, clearing| {
            *items = in_only_one(items, &clearing.changes);
            Some(items.clone())
        })
    }

    /// Makes it the newest, in place of any other for the same histories.
    fn push(&mut self, place: Place, cleared: Vec<usize>) {
        if let Some(index) = self.kept.iter().position(|own| own.place == place) {
            self.remove(index);
        }
        if let Some(last) = self.kept.last_mut() {
            last.changes = in_only_one(&last.changes, &cleared);
        }
        self.kept.push(Clearing { place, changes: cleared });
        if self.kept.len() > MOST_CLEARINGS {
            self.remove(most_crowded(&self.kept, |clearing| clearing.place.scope));
            self.is_incomplete = true;
        }
    }

    fn remove(&mut self, index: usize) {
        let removed = self.kept.remove(index);
        if let Some(before) = index.checked_sub(1).map(|before| &mut self.kept[before]) {
            before.changes = in_only_one(&before.changes, &removed.changes);
        }
    }
}

/// The items that are in one of two sorted lists but not in the other, in order.
fn in_only_one(first: &[usize], second: &[usize]) -> Vec<usize> {
    let mut both = [first, second].concat();
    both.sort();
    both.chunk_by(|one, next| one == next).filter(|alike| alike.len() == 1).map(|alike| alike[0]).collect()
}
