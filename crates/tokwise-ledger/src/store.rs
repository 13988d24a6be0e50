//! The memory of conversations lives beside the books, so that it survives a restart and can be shared.

use std::sync::{Mutex, PoisonError};

use tokwise::watch::{Query, Record, Revision, Store};

use crate::{Failure, Ledger};

/// The record that was last written or read, with its text. The database mostly answers with that same text, and
/// comparing it takes far less time than parsing it.
#[derive(Default)]
pub(crate) struct LastRecord(Mutex<Option<(String, Record)>>);

impl LastRecord {
    fn with_text(&self, json: &str) -> Option<Record> {
        let last = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        last.as_ref().filter(|(text, _)| text == json).map(|(_, record)| record.clone())
    }

    fn set(&self, json: String, record: &Record) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some((json, record.clone()));
    }
}

impl Store for Ledger {
    fn recall(&self, query: &Query) -> Result<Option<Record>, Failure> {
        let Some(json) = self.backend.recall(query)? else { return Ok(None) };
        let record = self.last_record.with_text(&json).map_or_else(|| Record::from_json(json.as_bytes()), Ok)?;
        self.last_record.set(json, &record);
        Ok(Some(record))
    }

    fn remember(&self, record: &Record) -> Result<(), Failure> {
        let json = record.to_json();
        self.backend.remember(record.keys(), &json)?;
        self.last_record.set(json, record);
        Ok(())
    }

    fn revise(&self, name: &str, change: &mut Revision) -> Result<(), Failure> {
        self.backend.revise(name, change)?
    }
}
