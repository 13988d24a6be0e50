//! Built-in data that is parsed only when it is asked for, since parsing all of it would slow every start.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

pub(super) const TESTED: &str = "the built-in catalogue is tested";

#[derive(Clone, Debug)]
pub(super) struct Unread<T> {
    json: &'static str,
    value: OnceLock<Box<T>>,
}

impl<T: DeserializeOwned> Unread<T> {
    pub fn new(json: &'static str) -> Self {
        Self { json, value: OnceLock::new() }
    }

    pub fn of(value: T) -> Self {
        Self { json: "", value: Box::new(value).into() }
    }

    /// Each member of a JSON object, by its key.
    pub fn members_of(object: &'static str) -> BTreeMap<String, Self> {
        let members: BTreeMap<String, &'static RawValue> = serde_json::from_str(object).expect(TESTED);
        members.into_iter().map(|(key, raw)| (key, Self::new(raw.get()))).collect()
    }

    pub fn get(&self) -> &T {
        self.value.get_or_init(|| serde_json::from_str(self.json).expect(TESTED))
    }
}
