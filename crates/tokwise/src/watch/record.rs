//! What is remembered of one request, and how version 1 of that is read.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Keys;
use crate::cache::{Cause, Comparison};
use crate::fingerprint::{Preamble, of_all};
use crate::json::chain;
use crate::prune::{Memory, ReleasedMemory};
use crate::request::CacheSettings;
use crate::versioned;

/// About the bytes of a record whose lists are empty, but whose model of the cache is full.
const FIXED_SIZE: usize = 4096;

/// What is remembered of one request: hashes and numbers, never text.
#[derive(Clone, Debug, Default)]
pub struct Record(pub(super) Arc<Contents>);

/// The optional fields are those that a record of version 1 lacks.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Contents {
    pub conversation: u64,
    pub model: u64,
    pub preamble: Preamble,
    pub settings: Option<CacheSettings>,
    /// See `History` for these three.
    pub messages: Vec<u64>,
    pub gist: Option<u64>,
    pub family: Option<u64>,
    /// The heads of the request before this one, and of the one before that.
    pub parent: Option<u64>,
    pub grandparent: Option<u64>,
    pub memory: Memory,
    /// It grows with each change to the family's part of the memory, so the highest is the latest.
    pub revision: u64,
    pub cached: Cached,
    pub sizes: ReportedSizes,
    /// The items that version 1 knew to be repeats. Later versions have them in the memory.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub released_repeats: Vec<usize>,
    /// The provider never answered it.
    pub failed: bool,
    /// When it was sent, or when another watcher went on from it.
    pub active_at: Option<Timestamp>,
    #[serde(default)]
    pub may_get_pings: bool,
}

/// What a request left in the cache, by which a miss of the next one is found.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Cached {
    pub tokens: u64,
    /// The item that they end with.
    pub item: Option<usize>,
    /// The second at which they expire.
    pub expiry: i64,
    /// A ping has put that off.
    #[serde(default)]
    pub was_pinged: bool,
}

impl Cached {
    pub fn by(request: &Comparison) -> Self {
        let prompt = &request.prompts.sent;
        Self {
            tokens: request.bills().sent.cached(),
            item: prompt.last_marked_item(),
            expiry: request.now + request.terms.usual_seconds(prompt.last_lifetime()),
            was_pinged: false,
        }
    }
}

/// The sizes of a request's first items, by what the provider reported.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct ReportedSizes {
    /// Hashes of the model and the preamble of the request whose report settled them.
    pub model: u64,
    pub preamble: u64,
    pub tokens: Vec<u64>,
    /// How many results that request had cleared. `None` where it had more items than these.
    pub cleared_results: Option<u64>,
}

impl Contents {
    pub fn head(&self) -> u64 {
        of_all(self.messages.iter().copied())
    }

    /// Why this request would not find what `earlier` cached, as far as their setups and the clock tell.
    /// For changed settings, it also names the one where it can.
    pub fn cause_of_miss(&self, earlier: &Self, now: i64) -> Option<(Cause, Option<&'static str>)> {
        let setting = self.settings.zip(earlier.settings).and_then(|(new, old)| new.first_difference(old));
        let causes = [
            (self.model != earlier.model, Cause::ModelChanged),
            (now >= earlier.cached.expiry, Cause::Expired),
            (self.preamble.tools != earlier.preamble.tools, Cause::ToolsChanged),
            (self.preamble.system != earlier.preamble.system, Cause::SystemChanged),
            (self.preamble.settings != earlier.preamble.settings || setting.is_some(), Cause::SettingsChanged),
        ];
        let (_, cause) = causes.into_iter().find(|&(holds, _)| holds)?;
        Some((cause, setting.filter(|_| cause == Cause::SettingsChanged)))
    }
}

impl Record {
    /// Where it is stored.
    pub fn keys(&self) -> Keys {
        let contents = &self.0;
        let head = contents.head();
        Keys {
            head,
            tail: if let [_, .., before, last] = contents.messages[..] { chain(before, last) } else { head },
            root: contents.family.or(contents.messages.first().copied()).unwrap_or(0),
            obsolete: contents.grandparent,
        }
    }

    /// The record as versioned JSON.
    pub fn to_json(&self) -> String {
        versioned::to_json(&*self.0)
    }

    /// Reads what [`to_json`](Self::to_json) of this or an earlier release wrote.
    ///
    /// # Errors
    /// If it is something else, or is from a newer release.
    pub fn from_json(json: &[u8]) -> crate::Result<Self> {
        versioned::from_json::<Contents, ReleasedContents>(json).map(|contents| Self(Arc::new(contents)))
    }

    pub(super) fn conversation(&self) -> String {
        format!("{:012x}", self.0.conversation >> 16)
    }

    /// About how many bytes it takes.
    pub(super) fn size(&self) -> usize {
        let Contents { messages, sizes, memory, .. } = &*self.0;
        FIXED_SIZE + size_of_val(&messages[..]) + size_of_val(&sizes.tokens[..]) + memory.size()
    }
}

/// Version 1 of a record.
#[derive(Deserialize)]
struct ReleasedContents {
    conversation: u64,
    model: u64,
    preamble: Preamble,
    messages: Vec<u64>,
    ancestors: [Option<u64>; 2],
    state: ReleasedMemory,
    expiry: i64,
    cached_tokens: u64,
    repeats: Vec<usize>,
    failed: bool,
}

impl From<ReleasedContents> for Contents {
    fn from(old: ReleasedContents) -> Self {
        let [parent, grandparent] = old.ancestors;
        Self {
            conversation: old.conversation,
            model: old.model,
            preamble: old.preamble,
            messages: old.messages,
            parent,
            grandparent,
            memory: old.state.into(),
            cached: Cached { tokens: old.cached_tokens, expiry: old.expiry, ..Cached::default() },
            released_repeats: old.repeats,
            failed: old.failed,
            ..Self::default()
        }
    }
}
