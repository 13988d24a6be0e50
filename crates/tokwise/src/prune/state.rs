use serde::{Deserialize, Serialize};

use crate::cache::Entries;
use crate::json::Document;
use crate::{Error, Result};

const VERSION: u64 = 1;

/// A policy's memory between the requests of one conversation. It holds hashes and numbers, never text.
///
/// With it the caller passes the conversation unpruned, and what was cleared once is cleared again.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct State(pub(crate) Memory);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Memory {
    /// For each cleared result, a hash of it and of its place in the history. Oldest first.
    pub cleared: Vec<u64>,
    /// Those of them that the last request sent whole all the same, as it must to a prefix-bound model.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sent_whole: Vec<u64>,
    /// The provider's cache as it is, and as it would be with the conversation untouched.
    pub cache: Entries,
    pub plain_cache: Entries,
    /// The two input bills so far, in uncached tokens.
    pub bill: f64,
    pub plain_bill: f64,
}

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    version: u64,
    state: T,
}

impl State {
    /// The state before a conversation's first request.
    pub fn new() -> Self {
        Self::default()
    }

    /// The state as versioned JSON.
    pub fn to_json(&self) -> String {
        to_versioned_json(&self.0)
    }

    /// Reads what [`to_json`](Self::to_json) of this or an earlier release wrote.
    ///
    /// # Errors
    /// If it is something else, or is from a newer release.
    pub fn from_json(json: &[u8]) -> Result<Self> {
        from_versioned_json(json).map(Self)
    }
}

pub(crate) fn to_versioned_json(state: &impl Serialize) -> String {
    serde_json::to_string(&Stored { version: VERSION, state }).expect("hashes and numbers serialize")
}

pub(crate) fn from_versioned_json<T: serde::de::DeserializeOwned>(json: &[u8]) -> Result<T> {
    let document = Document::parse(json)?;
    match document.root().get("version").count() {
        Some(VERSION) => match serde_json::from_str::<Stored<T>>(document.root().raw()) {
            Ok(stored) => Ok(stored.state),
            Err(error) => Err(Error::Stored(format!("a damaged pruning state: {error}"))),
        },
        Some(newer) => {
            Err(Error::Stored(format!("a pruning state of version {newer}; this release reads version {VERSION}")))
        }
        None => Err(Error::Stored("no pruning state: it has no `version`".into())),
    }
}
