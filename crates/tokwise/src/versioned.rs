//! The envelope of a stored pruning state or conversation record. Both hold a policy's memory, and share their versions.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::json::Document;
use crate::{Error, Result, hashes_as_text};

/// Hashes are numbers, which is quickest.
const WITH_NUMBERS: u64 = 2;
/// The same, but it passes through JavaScript's `JSON.parse` unharmed.
const WITH_TEXT: u64 = 3;
const SERIALIZES: &str = "hashes and numbers serialize";

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    version: u64,
    state: T,
}

/// For what only tokwise reads.
pub(crate) fn to_json(state: &impl Serialize) -> String {
    serde_json::to_string(&Stored { version: WITH_NUMBERS, state }).expect(SERIALIZES)
}

/// For what a user's program stores.
pub(crate) fn to_portable_json(state: &impl Serialize) -> String {
    let mut state = serde_json::to_value(state).expect(SERIALIZES);
    hashes_as_text::quote(&mut state);
    serde_json::to_string(&Stored { version: WITH_TEXT, state }).expect(SERIALIZES)
}

/// `Released` is the type that version 1 stored.
pub(crate) fn from_json<T, Released>(json: &[u8]) -> Result<T>
where
    T: DeserializeOwned + From<Released>,
    Released: DeserializeOwned,
{
    // A proxy reads records on every request, so the usual case takes one pass.
    if let Ok(Stored { version: WITH_NUMBERS, state }) = serde_json::from_slice(json) {
        return Ok(state);
    }
    let document = Document::parse(json)?;
    let root = document.root();
    match root.get("version").count() {
        Some(1) => read::<Released>(root.raw()).map(T::from),
        Some(WITH_NUMBERS) => read(root.raw()),
        Some(WITH_TEXT) => {
            let mut state: Value = read(root.raw())?;
            hashes_as_text::unquote(&mut state);
            serde_json::from_value(state).map_err(damaged)
        }
        Some(other) => Err(Error::Stored(format!(
            "a pruning state of version {other}; this release reads versions 1 to {WITH_TEXT}"
        ))),
        None => Err(Error::Stored("no pruning state: it has no `version`".into())),
    }
}

fn read<T: DeserializeOwned>(json: &str) -> Result<T> {
    serde_json::from_str::<Stored<T>>(json).map(|stored| stored.state).map_err(damaged)
}

fn damaged(error: serde_json::Error) -> Error {
    Error::Stored(format!("a damaged pruning state: {error}"))
}
