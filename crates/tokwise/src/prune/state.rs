//! What a policy remembers between requests.
//!
//! - A *lineage* is one line of history. It knows every result that was cleared on the way.
//! - A *family* is a conversation with its forks, rewinds and detours. It has one model of the cache.
//! - A *scope* is a model with one preamble and one set of settings. Requests of two scopes share no cache entry.
//! - A *clearing* is the set of results with which one scope's entries for a history were written.
//! - A result is *held back* if its lineage has cleared it, but clearing it in this scope would lose an entry.

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::clearings::Clearings;
use super::repeats::Repeats;
use super::{Item, Kind};
use crate::cache::{Pair, ReleasedEntry, Simulator};
use crate::json::chain;
use crate::{Result, versioned};

/// Results of abandoned branches that a state remembers, in case the conversation returns to one.
const MOST_ABANDONED: usize = 1024;

/// A policy's memory between the requests of one conversation. It holds hashes and numbers, never text.
///
/// With it the caller passes the conversation unpruned, and what was cleared once is cleared again, unless `auto`
/// finds that this would lose a cache entry. Forks and rewinds of a conversation should use its one state, so that
/// they share its margin.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct State(pub(crate) Memory);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Memory {
    pub lineage: Lineage,
    pub family: Family,
}

/// What has been cleared on the way to one request. A result is known by its key; see [`keys`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Lineage {
    /// The results that were cleared to the plain placeholder, which they then keep. Oldest first.
    cleared: Vec<u64>,
    /// Those that were cleared with a note, likewise.
    #[serde(default)]
    noted: Vec<u64>,
    /// Those of either list that the request sent whole all the same, as it must to a prefix-bound model.
    sent_whole: Vec<u64>,
    #[serde(default)]
    pub(super) repeats: Repeats,
}

/// What a conversation shares with its forks, rewinds and detours.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Family {
    pub clearings: Clearings,
    pub simulator: Simulator,
}

/// A hash of each item and its place. Other results' payloads are left out, since the caller may clear them.
pub(super) fn keys(items: &[Item]) -> Vec<u64> {
    let mut place = 0;
    let key = |item: &Item| {
        let identity = item.identity();
        if item.kind != Kind::Preamble {
            place = chain(place, identity.slot);
        }
        chain(place, identity.payload)
    };
    items.iter().map(key).collect()
}

/// The results of a request that its lineage knows, oldest first.
pub(super) struct Remembered {
    /// Those that any earlier request had cleared.
    pub ever: Vec<usize>,
    /// Those that the last one had.
    pub last_time: Vec<usize>,
    /// Those that were cleared to the plain placeholder.
    pub without_note: Vec<usize>,
}

impl Lineage {
    pub(super) fn find(&self, results: &[usize], keys: &[u64]) -> Remembered {
        let among = |items: &[usize], known: &[u64]| -> Vec<usize> {
            let known: FxHashSet<&u64> = known.iter().collect();
            items.iter().copied().filter(|&item| known.contains(&keys[item])).collect()
        };
        let ever = among(results, &[&self.cleared[..], &self.noted].concat());
        let sent_whole = among(&ever, &self.sent_whole);
        let last_time = ever.iter().copied().filter(|item| sent_whole.binary_search(item).is_err()).collect();
        Remembered { without_note: among(&ever, &self.cleared), ever, last_time }
    }

    /// Notes that a request is sent with these of its items cleared.
    pub(super) fn note(&mut self, cleared: &[usize], items: &[Item], remembered: &Remembered, keys: &[u64]) {
        let mut newly_plain = FxHashSet::default();
        for &item in cleared {
            let has_note = items[item].traits.note.is_some();
            if has_note && remembered.ever.binary_search(&item).is_err() {
                self.noted.push(keys[item]);
            } else if !has_note && remembered.without_note.binary_search(&item).is_err() {
                self.cleared.push(keys[item]);
                newly_plain.insert(keys[item]);
            }
        }
        self.noted.retain(|key| !newly_plain.contains(key));
        let is_whole = |item: &&usize| cleared.binary_search(item).is_err();
        self.sent_whole = remembered.ever.iter().filter(is_whole).map(|&item| keys[item]).collect();

        let known = self.cleared.len() + self.noted.len();
        let mut excess = known.saturating_sub(cleared.len() + self.sent_whole.len() + MOST_ABANDONED);
        if excess > 0 {
            let present: FxHashSet<&u64> = keys.iter().collect();
            let mut stays = |key: &u64| {
                let goes = excess > 0 && !present.contains(key);
                excess -= usize::from(goes);
                !goes
            };
            self.cleared.retain(&mut stays);
            self.noted.retain(stays);
        }
    }
}

impl Memory {
    /// About how many bytes it takes beyond a fixed amount.
    pub fn size(&self) -> usize {
        let Lineage { cleared, noted, sent_whole, repeats } = &self.lineage;
        size_of::<u64>() * (cleared.len() + noted.len() + sent_whole.len())
            + repeats.size()
            + self.family.clearings.size()
    }
}

/// Version 1 of the stored memory.
#[derive(Deserialize)]
pub(crate) struct ReleasedMemory {
    cleared: Vec<u64>,
    #[serde(default)]
    sent_whole: Vec<u64>,
    cache: Vec<ReleasedEntry>,
    plain_cache: Vec<ReleasedEntry>,
    bill: f64,
    plain_bill: f64,
}

impl From<ReleasedMemory> for Memory {
    fn from(old: ReleasedMemory) -> Self {
        let entries = Pair { sent: old.cache, untouched: old.plain_cache };
        let simulator = Simulator::from_release(entries, Pair { sent: old.bill, untouched: old.plain_bill });
        Self {
            lineage: Lineage { cleared: old.cleared, sent_whole: old.sent_whole, ..Lineage::default() },
            family: Family { clearings: Clearings::from_release(), simulator },
        }
    }
}

impl State {
    /// The state before a conversation's first request.
    pub fn new() -> Self {
        Self::default()
    }

    /// The state as versioned JSON, in which no number is too large for JavaScript.
    pub fn to_json(&self) -> String {
        versioned::to_portable_json(&self.0)
    }

    /// Reads what [`to_json`](Self::to_json) of this or an earlier release wrote.
    ///
    /// # Errors
    /// If it is something else, or is from a newer release.
    pub fn from_json(json: &[u8]) -> Result<Self> {
        versioned::from_json::<Memory, ReleasedMemory>(json).map(Self)
    }
}
