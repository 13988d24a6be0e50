//! A clearing belongs to the prefix that it was made on.
//!
//! Each model and each branch has entries of its own, which were written with some results cleared. A request finds
//! them again only if it clears the same ones.

use serde::{Deserialize, Serialize};

use crate::cache::{Comparison, take_most_crowded};

const MOST_CLEARINGS: usize = 12;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Clearings {
    /// The one that was used longest ago comes first.
    kept: Vec<Clearing>,
    /// Some were dropped for lack of room, or were made under version 1 of the state, which kept none.
    is_incomplete: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Clearing {
    /// See `Prompt::scope`.
    scope: u32,
    /// It holds for the histories whose untouched prompt has this hash up to this item.
    item: usize,
    prefix: u64,
    /// The items that are sent cleared.
    cleared: Vec<usize>,
}

impl Clearing {
    fn has_place_of(&self, other: &Self) -> bool {
        self.scope == other.scope && self.prefix == other.prefix
    }
}

impl Clearings {
    pub fn from_release() -> Self {
        Self { kept: Vec::new(), is_incomplete: true }
    }

    /// The cleared items of each clearing, whatever it was made on.
    pub fn all(&self) -> impl Iterator<Item = &[usize]> {
        self.kept.iter().map(|clearing| &clearing.cleared[..])
    }

    /// The cleared items of the last clearing that was made on this request's history. `None` if that is not known.
    pub fn of(&self, comparison: &Comparison) -> Option<&[usize]> {
        match self.place_of(comparison) {
            Some(place) => Some(&self.kept[place].cleared),
            None if self.is_incomplete => None,
            None => Some(&[]),
        }
    }

    /// Takes over the last one that another memory used, in case other branches have since pushed it out of this one.
    pub fn adopt_last(&mut self, other: &Self) {
        let is_new = |last: &&Clearing| !self.kept.iter().any(|own| own.has_place_of(last));
        self.kept.extend(other.kept.last().filter(is_new).cloned());
    }

    /// Notes that the request is sent with these items cleared. `item` is its last that later requests will share.
    pub fn note(&mut self, comparison: &Comparison, item: usize, cleared: &[usize]) {
        let place = self.place_of(comparison);
        if self.of(comparison) == Some(cleared) {
            let used = place.map(|place| self.kept.remove(place));
            self.kept.extend(used);
            return;
        }
        let prompt = &comparison.prompts.untouched;
        let clearing =
            Clearing { scope: prompt.scope(), item, prefix: prompt.prefixes[item].hash, cleared: cleared.to_vec() };
        self.kept.retain(|old| !old.has_place_of(&clearing));
        self.kept.push(clearing);
        while self.kept.len() > MOST_CLEARINGS {
            take_most_crowded(&mut self.kept, |clearing| clearing.scope);
            self.is_incomplete = true;
        }
    }

    /// About how many bytes it takes.
    pub fn size(&self) -> usize {
        self.all().map(size_of_val).sum()
    }

    fn place_of(&self, comparison: &Comparison) -> Option<usize> {
        let prompt = &comparison.prompts.untouched;
        let holds = |clearing: &Clearing| {
            let has_prefix = prompt.prefixes.get(clearing.item).is_some_and(|prefix| prefix.hash == clearing.prefix);
            has_prefix && clearing.scope == prompt.scope()
        };
        (0..self.kept.len()).filter(|&place| holds(&self.kept[place])).max_by_key(|&place| self.kept[place].item)
    }
}
