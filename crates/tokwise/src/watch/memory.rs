//! Matches a request to its conversation. Only the prefix says that one request continues another.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::cache::Cause;
use crate::fingerprint::{Preamble, of_all};
use crate::json::chain;
use crate::prune::state::{Memory as PruneMemory, from_versioned_json, to_versioned_json};

/// How many of a request's newest messages an earlier request may have ended at.
const SEARCH_DEPTH: usize = 128;

/// A store of [`Record`]s that outlives the process, or is shared between processes.
pub trait Store: Send + Sync {
    /// A stored record that matches the query: one with the first of its `heads` that any has, else the first
    /// of its `tails`, else the newest with its `root`.
    ///
    /// # Errors
    /// If the store is out of reach. No new result is then cleared.
    fn recall(&self, query: &Query) -> Result<Option<Record>, Box<dyn std::error::Error + Send + Sync>>;

    /// Stores a record under its keys, in place of any with the same head, and drops the obsolete one.
    ///
    /// # Errors
    /// If the store is out of reach.
    fn remember(&self, record: &Record) -> Result<(), Box<dyn std::error::Error + Send + Sync>>;
}

/// The keys under which an earlier request of the conversation may be stored, best first.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Query {
    /// Hashes of each start of the history.
    pub heads: Vec<u64>,
    /// Hashes of each two neighbouring messages, which still match after an early message has changed.
    pub tails: Vec<u64>,
    /// The hash of the first message, which still matches after a rewind.
    pub root: u64,
}

/// A record's keys. Each is a hash of messages.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Keys {
    /// All of them.
    pub head: u64,
    /// The last two.
    pub tail: u64,
    /// The first.
    pub root: u64,
    /// The head of a record that two newer ones have now replaced.
    pub obsolete: Option<u64>,
}

/// What is remembered of one request: hashes and numbers, never text.
#[derive(Clone, Debug, Default)]
pub struct Record(pub(super) Arc<Sent>);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Sent {
    pub conversation: u64,
    pub model: u64,
    pub preamble: Preamble,
    /// A hash of each message after the opening system messages.
    pub messages: Vec<u64>,
    /// The heads of the two requests before this one.
    pub ancestors: [Option<u64>; 2],
    pub state: PruneMemory,
    /// The second at which what it cached expires, and how many tokens that is by the local count.
    pub expiry: i64,
    pub cached_tokens: u64,
    /// The items that repeat a call whose result was cleared.
    pub repeats: Vec<usize>,
    /// The provider never answered it.
    pub failed: bool,
}

impl Record {
    /// Where it is stored.
    pub fn keys(&self) -> Keys {
        let messages = &self.0.messages;
        let head = of_all(messages.iter().copied());
        let tail = if let [_, .., before, last] = messages[..] { chain(before, last) } else { head };
        Keys { head, tail, root: messages.first().copied().unwrap_or(0), obsolete: self.0.ancestors[1] }
    }

    /// The record as versioned JSON.
    pub fn to_json(&self) -> String {
        to_versioned_json(&*self.0)
    }

    /// Reads what [`to_json`](Self::to_json) of this or an earlier release wrote.
    ///
    /// # Errors
    /// If it is something else, or is from a newer release.
    pub fn from_json(json: &[u8]) -> crate::Result<Self> {
        from_versioned_json(json).map(|sent| Self(Arc::new(sent)))
    }
}

impl Query {
    pub(super) fn of(messages: &[u64]) -> Self {
        let mut head = 0;
        let mut heads: Vec<u64> = messages.iter().map(|&message| (head = chain(head, message), head).1).collect();
        heads.reverse();
        heads.truncate(SEARCH_DEPTH);
        let tails = messages.windows(2).rev().take(SEARCH_DEPTH).map(|pair| chain(pair[0], pair[1])).collect();
        Self { heads, tails, root: messages.first().copied().unwrap_or(0) }
    }
}

/// How a request stands to an earlier one.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Relation {
    /// It is the same again.
    Repeats,
    Continues,
    /// It goes on from the earlier one's end, but the message at this index has changed.
    Edits(usize),
    /// They share a start at most: a rewind, or another conversation that opens alike.
    Branches,
}

impl Sent {
    pub fn relation_to(&self, earlier: &Self) -> Relation {
        let (new, old) = (&self.messages, &earlier.messages);
        let shared = new.iter().zip(old).take_while(|(new, old)| new == old).count();
        // Of an opening that two conversations share, only the answer tells which one goes on.
        let ending = &old[old.len().saturating_sub(2).max(shared + 1).min(old.len())..];
        let is_same_setup = (self.model, self.preamble) == (earlier.model, earlier.preamble);
        match () {
            () if shared == old.len() && shared < new.len() => Relation::Continues,
            () if shared == old.len() && is_same_setup && (earlier.failed || shared > 1) => Relation::Repeats,
            () if !ending.is_empty()
                && new[shared..].windows(ending.len() + 1).any(|window| window.starts_with(ending)) =>
            {
                Relation::Edits(shared)
            }
            // Agents add a reminder to the last message, and drop it on the next turn.
            () if shared + 1 == old.len() && shared > 1 && new.len() > old.len() => Relation::Edits(shared),
            () => Relation::Branches,
        }
    }

    /// Why this request would not find what `earlier` cached, as far as the two bodies and the clock tell.
    pub fn cause_of_miss(
        &self,
        earlier: &Self,
        relation: Relation,
        opening_messages: usize,
        now: i64,
    ) -> Option<Cause> {
        let (new, old) = (self.preamble, earlier.preamble);
        let edited = if let Relation::Edits(index) = relation {
            Some(Cause::MessageChanged(opening_messages + index))
        } else {
            None
        };
        let causes = [
            (self.model != earlier.model).then_some(Cause::ModelChanged),
            (now >= earlier.expiry).then_some(Cause::Expired),
            (new.tools != old.tools).then_some(Cause::ToolsChanged),
            (new.system != old.system).then_some(Cause::SystemChanged),
            (new.settings != old.settings).then_some(Cause::SettingsChanged),
            edited,
        ];
        causes.into_iter().flatten().next()
    }
}

/// The records of this process, bounded by their size.
pub(super) struct Recent(quick_cache::sync::Cache<(u8, u64), Record, BySize>);

#[derive(Clone)]
pub(super) struct BySize;

impl quick_cache::Weighter<(u8, u64), Record> for BySize {
    fn weight(&self, _: &(u8, u64), record: &Record) -> u64 {
        (1024 + 8 * (record.0.messages.len() + record.0.state.cleared.len() + record.0.state.sent_whole.len())) as u64
    }
}

impl Recent {
    pub fn new() -> Self {
        Self(quick_cache::sync::Cache::with_weighter(4096, 16 << 20, BySize))
    }

    pub fn recall(&self, query: &Query) -> Option<Record> {
        let heads = query.heads.iter().map(|&head| (0, head));
        heads.chain(query.tails.iter().map(|&tail| (1, tail))).chain([(2, query.root)]).find_map(|key| self.0.get(&key))
    }

    pub fn remember(&self, record: &Record) {
        let Keys { head, tail, root, obsolete } = record.keys();
        if let Some((_, old)) = obsolete.and_then(|head| self.0.remove(&(0, head))) {
            self.0.remove(&(1, old.keys().tail));
        }
        for key in [(0, head), (1, tail), (2, root)] {
            self.0.insert(key, record.clone());
        }
    }
}
