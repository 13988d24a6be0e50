//! The envelope of a stored pruning state or conversation record, which change their version together.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::json::Document;
use crate::{Error, Result};

const VERSION: u64 = 2;

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    version: u64,
    state: T,
}

pub(crate) fn to_json(state: &impl Serialize) -> String {
    serde_json::to_string(&Stored { version: VERSION, state }).expect("hashes and numbers serialize")
}

/// `Released` is the type that version 1 stored.
pub(crate) fn from_json<T, Released>(json: &[u8]) -> Result<T>
where
    T: DeserializeOwned + From<Released>,
    Released: DeserializeOwned,
{
    // A proxy reads records on every request, so the usual case takes one pass.
    if let Ok(Stored { version: VERSION, state }) = serde_json::from_slice(json) {
        return Ok(state);
    }
    let document = Document::parse(json)?;
    let root = document.root();
    match root.get("version").count() {
        Some(1) => read::<Released>(root.raw()).map(T::from),
        Some(VERSION) => read(root.raw()),
        Some(other) => Err(Error::Stored(format!(
            "a pruning state of version {other}; this release reads versions 1 to {VERSION}"
        ))),
        None => Err(Error::Stored("no pruning state: it has no `version`".into())),
    }
}

fn read<T: DeserializeOwned>(json: &str) -> Result<T> {
    let stored = serde_json::from_str::<Stored<T>>(json);
    stored.map(|stored| stored.state).map_err(|error| Error::Stored(format!("a damaged pruning state: {error}")))
}
