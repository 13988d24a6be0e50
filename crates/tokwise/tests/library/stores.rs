//! A store that keeps its records as JSON, as a real one does, and that can go away.

use std::error::Error;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use tokwise::watch::{Keys, Query, Record, Store};

#[derive(Default)]
pub struct JsonStore {
    /// The newest comes last.
    records: Mutex<Vec<(Keys, String)>>,
    is_away: AtomicBool,
}

impl JsonStore {
    pub fn set_away(&self, is_away: bool) {
        self.is_away.store(is_away, Ordering::Relaxed);
    }

    fn check_is_there(&self) -> Result<(), Box<dyn Error + Send + Sync>> {
        if self.is_away.load(Ordering::Relaxed) { Err("it went away".into()) } else { Ok(()) }
    }
}

impl Store for JsonStore {
    fn recall(&self, query: &Query) -> Result<Option<Record>, Box<dyn Error + Send + Sync>> {
        self.check_is_there()?;
        let records = self.records.lock().unwrap();
        let newest = |matches: &dyn Fn(&Keys) -> bool| records.iter().rfind(|(keys, _)| matches(keys));
        let by_head = query.heads.iter().find_map(|&head| newest(&|keys| keys.head == head));
        let by_tail = || query.tails.iter().find_map(|&tail| newest(&|keys| keys.tail == tail));
        let found = by_head.or_else(by_tail).or_else(|| newest(&|keys| keys.root == query.root));
        Ok(found.map(|(_, json)| Record::from_json(json.as_bytes())).transpose()?)
    }

    fn remember(&self, record: &Record) -> Result<(), Box<dyn Error + Send + Sync>> {
        self.check_is_there()?;
        let new = record.keys();
        let mut records = self.records.lock().unwrap();
        records.retain(|(old, _)| old.head != new.head && Some(old.head) != new.obsolete);
        records.push((new, record.to_json()));
        Ok(())
    }
}
