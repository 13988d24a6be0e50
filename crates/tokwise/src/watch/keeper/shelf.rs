//! Values that outlive a watcher, where it has a store. Each is versioned JSON under a name.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::watch::Store;

const VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    version: u64,
    value: T,
}

#[derive(Clone)]
pub(super) struct Shelf(pub Option<Arc<dyn Store>>);

impl Shelf {
    /// Stores what `change` makes of the stored value, and returns that. `None` if the store is out of reach, or its
    /// value is from a newer release and is left untouched.
    pub fn revise<T>(&self, name: &str, mut change: impl FnMut(Option<T>) -> T + Send) -> Option<T>
    where
        T: Serialize + DeserializeOwned + Send,
    {
        let Some(store) = &self.0 else { return Some(change(None)) };
        let mut revised = None;
        let stored = store.revise(name, &mut |json| {
            let old: Option<Stored<T>> = json.map(serde_json::from_str).transpose()?;
            if old.as_ref().is_some_and(|old| old.version != VERSION) {
                return Err("it is from a newer release".into());
            }
            let value = revised.insert(change(old.map(|old| old.value)));
            Ok(serde_json::to_string(&Stored { version: VERSION, value: &*value })?)
        });
        stored.ok().and(revised)
    }
}
