//! A clearing belongs to the prefix that it was made on.
//!
//! Each model and each branch has entries of its own, which were written with some results cleared. A request finds
//! them again only if it clears the same ones.

use serde::{Deserialize, Serialize};

use crate::cache::Comparison;

/// Once a version is dropped, its branch falls back on clearing all that it remembers, or nothing.
const MOST_VERSIONS: usize = 12;

/// The one that was used longest ago comes first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Versions(Vec<Version>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Version {
    /// See `Prompt::scope`.
    scope: u32,
    /// It holds for the histories whose untouched prompt has this hash up to this item.
    item: usize,
    prefix: u64,
    /// The items that are sent cleared.
    cleared: Vec<usize>,
}

impl Versions {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The cleared items of each version, whatever it was made on.
    pub fn all(&self) -> impl Iterator<Item = &[usize]> {
        self.0.iter().map(|version| &version.cleared[..])
    }

    /// The cleared items of the last version that was made on this request's history.
    pub fn of(&self, comparison: &Comparison) -> Option<&[usize]> {
        self.place_of(comparison).map(|place| &self.0[place].cleared[..])
    }

    /// Notes that the request is sent with these items cleared. `item` is its last that later requests will share.
    pub fn note(&mut self, comparison: &Comparison, item: usize, cleared: &[usize]) {
        let place = self.place_of(comparison);
        if place.map_or(&[][..], |place| &self.0[place].cleared) == cleared {
            let used = place.map(|place| self.0.remove(place));
            self.0.extend(used);
            return;
        }
        let prompt = &comparison.prompts.untouched;
        let version =
            Version { scope: prompt.scope(), item, prefix: prompt.prefixes[item].hash, cleared: cleared.to_vec() };
        self.0.retain(|old| old.scope != version.scope || old.prefix != version.prefix);
        self.0.push(version);
        self.0.drain(..self.0.len().saturating_sub(MOST_VERSIONS));
    }

    /// About how many bytes it takes.
    pub fn size(&self) -> usize {
        self.all().map(size_of_val).sum()
    }

    fn place_of(&self, comparison: &Comparison) -> Option<usize> {
        let prompt = &comparison.prompts.untouched;
        let holds = |version: &Version| {
            let has_prefix = prompt.prefixes.get(version.item).is_some_and(|prefix| prefix.hash == version.prefix);
            has_prefix && version.scope == prompt.scope()
        };
        (0..self.0.len()).filter(|&place| holds(&self.0[place])).max_by_key(|&place| self.0[place].item)
    }
}
