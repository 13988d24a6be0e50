//! The records of all conversations: in this process, and in a store where there is one.
//!
//! Each record carries its family's model of the cache as it stood then. A request takes its lineage from the record
//! that it goes on from, and that model from the family's latest record, which may be a fork's.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::history::{History, Match, Relation};
use super::recent::Recent;
use super::record::Contents;
use super::{Keys, Query, Record, Store};
use crate::cache::SharedEntries;

/// Families share this many locks, so two of them seldom wait for each other.
const LOCKS: usize = 256;

pub(super) struct Conversations {
    recent: Recent,
    store: Option<Arc<dyn Store>>,
    pub shared_entries: SharedEntries,
    /// Requests may be edited, so a family's margin must be right.
    keeps_margins: bool,
    locks: Vec<Mutex<()>>,
}

/// What is known of a request's past.
#[derive(Default)]
pub(super) struct Past {
    /// The record that has the most of its history.
    pub closest: Option<(Record, Match)>,
    pub latest_of_family: Option<Record>,
    pub is_store_out_of_reach: bool,
}

impl Conversations {
    pub fn new(store: Option<Arc<dyn Store>>, keeps_margins: bool) -> Self {
        let locks = std::iter::repeat_with(Mutex::default).take(LOCKS).collect();
        Self { recent: Recent::new(), store, shared_entries: SharedEntries::new(), keeps_margins, locks }
    }

    /// Holds back the family's other requests, so that forks which are sent at once cannot each spend its margin.
    pub fn lock(&self, family: u64) -> Option<MutexGuard<'_, ()>> {
        let lock = &self.locks[family as usize % LOCKS];
        self.keeps_margins.then(|| lock.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// `own` is the request's record so far, with its model and preamble.
    pub fn recall(&self, history: &History, own: &Contents) -> Past {
        let compare = |earlier: &Contents| {
            history.compare(earlier, earlier.model == own.model && earlier.preamble == own.preamble)
        };
        let queries = [history.query(), Query::of_root(history.family)];
        let mut past = Past::default();
        let mut found = Vec::new();
        for query in &queries {
            // Without a margin to keep, the record that a request goes on from has all that it needs.
            let suffices = |record: &Record| record.0.family == Some(history.family) && !self.keeps_margins;
            if found.iter().any(suffices) || past.is_store_out_of_reach {
                break;
            }
            match self.store.as_ref().map(|store| store.recall(query)) {
                Some(Ok(record)) => found.extend(record),
                Some(Err(_)) => past.is_store_out_of_reach = true,
                None => {}
            }
        }
        // Among equals the last one wins. Our own records come last, since they have every correction.
        found.extend(queries.iter().filter_map(|query| self.recent.recall(query)));

        let of_family = found.iter().filter(|record| record.0.family == Some(history.family));
        past.latest_of_family = of_family.max_by_key(|record| record.0.revision).cloned();
        let matches = found.into_iter().map(|record| {
            let matched = compare(&record.0);
            (record, matched)
        });
        past.closest = matches.max_by_key(|(record, matched)| {
            let is_same_conversation = matched.relation != Relation::Branches;
            let overlap = if is_same_conversation { record.0.messages.len() } else { matched.shared };
            (overlap, is_same_conversation, record.0.revision)
        });
        past
    }

    /// The record with this head, if it is known here or in the store.
    pub fn find(&self, head: u64) -> Option<Record> {
        let query = Query::of_head(head);
        self.recent.recall(&query).or_else(|| self.ask_store(&query))
    }

    fn ask_store(&self, query: &Query) -> Option<Record> {
        self.store.as_ref()?.recall(query).ok()?
    }

    /// Whether the store shows that no other watcher has sent a later request of this record's conversation.
    pub fn is_still_waiting(&self, record: &Record) -> bool {
        let Some(store) = &self.store else { return true };
        let Keys { head, root, .. } = record.keys();
        let is_later =
            |other: &Record| other.0.conversation == record.0.conversation && other.0.active_at > record.0.active_at;
        // A record is dropped once two later ones have replaced it.
        let own = self.ask_store(&Query::of_head(head));
        own.is_some_and(|own| !is_later(&own))
            && store.recall(&Query::of_root(root)).is_ok_and(|latest| !latest.as_ref().is_some_and(is_later))
    }

    /// Tells the watcher that sent the previous request to end its pings, if that is another one. It must come before
    /// the next record is stored, which has to be its family's newest.
    pub fn note_takeover(&self, previous: &Record, next: &Contents) {
        let is_ours = || {
            let own = self.recent.recall(&Query::of_head(previous.0.head()));
            own.is_some_and(|own| own.0.active_at == previous.0.active_at)
        };
        if previous.0.may_get_pings && !is_ours() {
            let taken = Contents { active_at: next.active_at, may_get_pings: false, ..Contents::clone(&previous.0) };
            self.share(&Record(Arc::new(taken)));
        }
    }

    /// Writes a record to the store. Returns false if other processes cannot know of it.
    pub fn share(&self, record: &Record) -> bool {
        self.store.as_ref().is_none_or(|store| store.remember(record).is_ok())
    }

    /// Keeps a record in this process.
    pub fn keep(&self, record: &Record) {
        self.recent.remember(record);
    }

    /// Changes a record once its request has ended. Other requests of its family may have been sent since, so the
    /// change is made to the family's latest memory. Only a change that `matters` to a decision is worth a write.
    pub fn amend(&self, record: &Record, matters: bool, change: impl FnOnce(&mut Contents)) -> Record {
        let family = record.keys().root;
        let _turn = self.lock(family);
        let is_shared = matters && self.keeps_margins;
        let query = Query::of_root(family);
        let stored = if is_shared { self.ask_store(&query) } else { None };
        let known = [Some(record.clone()), stored, self.recent.recall(&query)];
        let latest = known.iter().flatten().max_by_key(|record| record.0.revision).unwrap_or(record);

        let mut contents = Contents::clone(&record.0);
        contents.memory.family.clone_from(&latest.0.memory.family);
        contents.revision = latest.0.revision.saturating_add(is_shared.into());
        change(&mut contents);
        let amended = Record(Arc::new(contents));
        if is_shared {
            // A store that misses this keeps the forecast, which the next request of this process replaces.
            self.share(&amended);
        }
        self.keep(&amended);
        amended
    }
}
