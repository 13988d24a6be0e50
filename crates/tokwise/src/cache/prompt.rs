//! A prompt as the cache sees it: prefixes, sizes and marks.

use super::{Basis, Bill, Lifetime, Terms};
use crate::json::chain;

/// One item of a request.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Block {
    /// A hash of what stays when it is cleared.
    pub slot: u64,
    /// A hash of what goes.
    pub payload: u64,
    /// Its place in a lookback, where a run of calls or of results is one position.
    pub position: usize,
    /// Its whole size, as well as that is known.
    pub tokens: u64,
    pub basis: Basis,
    pub is_result: bool,
    /// Its size where it is sent cleared.
    pub cleared_tokens: Option<u64>,
    /// A hash of what then stands in place of its payload.
    pub cleared_payload: u64,
    /// The agent would not have added it, had nothing been cleared.
    pub is_repeat: bool,
}

impl Block {
    /// Stands for the plain placeholder in the hash of a prefix.
    pub const CLEARED: u64 = u64::MAX;
    /// The same for the placeholder of the provider's server, which is another text.
    pub const CLEARED_BY_PROVIDER: u64 = u64::MAX - 1;

    pub fn sent_tokens(&self) -> u64 {
        self.cleared_tokens.unwrap_or(self.tokens)
    }
}

/// A request to cache the prompt up to the end of an item.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Mark {
    pub item: usize,
    pub lifetime: Lifetime,
    /// It lies somewhere inside the item, so its entry is smaller than we take it to be.
    pub is_inside: bool,
}

impl Mark {
    pub fn at(item: usize, lifetime: Lifetime) -> Self {
        Self { item, lifetime, is_inside: false }
    }
}

/// The prompt up to the end of one item.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Prefix {
    /// Of the model and all items so far. Stored entries hold it, so its making never changes.
    pub hash: u64,
    pub tokens: u64,
    position: usize,
    /// It holds something that may be of any size.
    may_be_larger: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Prompt {
    model: u64,
    /// A hash of the settings that keep entries apart.
    settings: u64,
    /// One for each item.
    pub prefixes: Vec<Prefix>,
    /// In order, and at most one an item.
    pub marks: Vec<Mark>,
}

impl Prompt {
    pub fn new(model: u64, settings: u64) -> Self {
        Self { model, settings, prefixes: Vec::new(), marks: Vec::new() }
    }

    pub fn push(&mut self, block: &Block, payload: u64, tokens: u64) {
        let before = self.prefixes.last();
        self.prefixes.push(Prefix {
            hash: chain(before.map_or(self.model, |before| before.hash), chain(block.slot, payload)),
            tokens: before.map_or(0, |before| before.tokens) + tokens,
            position: block.position,
            may_be_larger: block.basis == Basis::Unknown || before.is_some_and(|before| before.may_be_larger),
        });
    }

    /// A short hash of the model, the preamble and the settings. Prompts of two scopes share no entry.
    pub fn scope(&self) -> u32 {
        chain(self.prefixes.first().map_or(self.model, |first| first.hash), self.settings) as u32
    }

    /// The tokens up to the end of an item, or 0 for none.
    pub fn tokens_until(&self, item: Option<usize>) -> u64 {
        item.map_or(0, |item| self.prefixes[item].tokens)
    }

    pub fn total(&self) -> u64 {
        self.prefixes.last().map_or(0, |last| last.tokens)
    }

    /// Whether the prompt up to the end of this item may be large enough to be cached.
    pub fn may_reach_minimum(&self, item: usize, terms: &Terms) -> bool {
        self.prefixes[item].tokens >= terms.minimum || self.prefixes[item].may_be_larger
    }

    pub fn has_mark_at(&self, item: usize) -> bool {
        self.marks.iter().any(|mark| mark.item == item)
    }

    pub fn last_marked_item(&self) -> Option<usize> {
        self.marks.last().map(|mark| mark.item)
    }

    /// The lifetime of the last mark, and the short one where there is none.
    pub fn last_lifetime(&self) -> Lifetime {
        self.marks.last().map(|mark| mark.lifetime).unwrap_or_default()
    }

    /// The lifetime with which this item is written, or would be behind the last mark.
    pub fn lifetime_at(&self, item: usize) -> Lifetime {
        self.marks.iter().find(|mark| mark.item >= item).map_or(Lifetime::Short, |mark| mark.lifetime)
    }

    /// The mark from which an entry at the end of this item would be found, if any.
    pub fn mark_that_reaches(&self, item: usize, terms: &Terms) -> Option<Mark> {
        let mark = *self.marks.get(self.marks.partition_point(|mark| mark.item < item))?;
        self.is_in_lookback(item, mark.item, terms).then_some(mark)
    }

    /// Whether a mark on the item `marked` would find an entry that ends with this earlier one.
    pub fn is_in_lookback(&self, item: usize, marked: usize, terms: &Terms) -> bool {
        self.prefixes[marked].position - self.prefixes[item].position < terms.lookback
    }

    /// Marks the end, unless a mark is there.
    pub fn mark_end(&mut self, lifetime: Lifetime) {
        let last = self.prefixes.len().checked_sub(1);
        if self.last_marked_item() != last {
            self.marks.extend(last.map(|item| Mark::at(item, lifetime)));
        }
    }

    /// The bill where all that is marked is read, as it is by a ping.
    pub fn warm_bill(&self, terms: &Terms) -> Bill {
        self.bill(self.last_marked_item(), terms)
    }

    /// The bill where the entry at the end of `hit` is read.
    pub fn bill(&self, hit: Option<usize>, terms: &Terms) -> Bill {
        self.bill_if_smaller(hit, terms, |_| 0)
    }

    /// The same, if the prompt up to the end of each item were `removed(item)` tokens smaller.
    pub fn bill_if_smaller(&self, hit: Option<usize>, terms: &Terms, removed: impl Fn(usize) -> u64) -> Bill {
        let until = |item: Option<usize>| item.map_or(0, |item| self.prefixes[item].tokens - removed(item));
        let cached_until = |mark: Option<&Mark>| {
            let tokens = until(mark.map(|mark| mark.item));
            if tokens >= terms.minimum { tokens } else { 0 }
        };
        let read = until(hit);
        // Each token is written once, at the longest lifetime that covers it.
        let long = cached_until(self.marks.iter().rfind(|mark| mark.lifetime == Lifetime::Long)).saturating_sub(read);
        Bill::cut(read, long, cached_until(self.marks.last()), until(self.prefixes.len().checked_sub(1)))
    }
}
