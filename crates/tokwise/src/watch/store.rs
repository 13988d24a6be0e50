//! What a store of conversations is asked, and how it files its records.

use super::Record;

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

    /// Replaces the text that is stored under a name by what `change` makes of it, with no other change in between.
    /// Watchers keep their shared margin here, and what they have learned. By default nothing is stored, so both then
    /// end with the watcher.
    ///
    /// # Errors
    /// If the store is out of reach, or `change` fails. The text must then stay as it was.
    fn revise(&self, name: &str, change: &mut Revision) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        let _ = name;
        change(None).map(drop)
    }
}

/// Takes a stored text, or `None` where there is none yet, and gives the new one.
pub type Revision<'r> = dyn FnMut(Option<&str>) -> Result<String, Box<dyn std::error::Error + Send + Sync>> + Send + 'r;

/// The keys under which an earlier request of the conversation may be stored, best first. Either list may be empty.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Query {
    /// Hashes of each start of the history.
    pub heads: Vec<u64>,
    /// Hashes of each two neighbouring messages, which still match after an early message has changed.
    pub tails: Vec<u64>,
    /// A hash of the history's opening, which still matches after a rewind.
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
    /// The opening ones.
    pub root: u64,
    /// The head of a record that two newer ones have now replaced.
    pub obsolete: Option<u64>,
}

impl Query {
    /// Asks for the record with this head.
    pub(super) fn of_head(head: u64) -> Self {
        Self { heads: vec![head], ..Self::of_root(head) }
    }

    /// Asks for the newest record with this root.
    pub(super) fn of_root(root: u64) -> Self {
        Self { heads: Vec::new(), tails: Vec::new(), root }
    }
}
