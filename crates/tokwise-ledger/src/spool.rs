//! Where entries wait on disk for a remote ledger. Every process of a user that writes to that ledger shares
//! the file and drains it, so what a killed one left behind is booked by the next. Ids make that exactly once.

use std::path::PathBuf;

use rusqlite::{Connection, TransactionBehavior};

use crate::entry::{Table, Value};
use crate::sqlite::file::Schema;
use crate::{Entry, Failure, Ledger};

const SCHEMA: Schema = Schema {
    application_id: i32::from_be_bytes(*b"toks"),
    migrations: &["CREATE TABLE waiting (seq INTEGER PRIMARY KEY AUTOINCREMENT, entry TEXT NOT NULL) STRICT"],
};
const BATCH: i64 = 2_000;

pub(crate) struct Spool {
    connection: Connection,
    pub capacity: u64,
}

impl Spool {
    pub fn path(ledger: &Ledger, folder: PathBuf) -> PathBuf {
        folder.join(format!("spool-{:016x}.db", xxhash_rust::xxh3::xxh3_64(ledger.name.as_bytes())))
    }

    pub fn open(path: &std::path::Path) -> Result<Self, Failure> {
        Ok(Self { connection: SCHEMA.open_to_write(path)?, capacity: 1_000_000 })
    }

    pub fn depth(&self) -> Result<u64, Failure> {
        // Entries leave only from the front, so the ends tell the number without a scan.
        let span = "SELECT coalesce((SELECT max(seq) FROM waiting) - (SELECT min(seq) FROM waiting) + 1, 0)";
        Ok(self.connection.query_row(span, [], |row| row.get::<_, i64>(0))? as u64)
    }

    /// Returns how many did not fit.
    pub fn push(&mut self, entries: &[Entry]) -> Result<u64, Failure> {
        let room = self.capacity.saturating_sub(self.depth()?).min(entries.len() as u64);
        let transaction = self.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        for entry in &entries[..room as usize] {
            transaction
                .prepare_cached("INSERT INTO waiting (entry) VALUES (?)")?
                .execute([serde_json::to_string(&(entry.table, &entry.values))?])?;
        }
        transaction.commit()?;
        Ok(entries.len() as u64 - room)
    }

    /// Books the oldest entries, and only then forgets them. Returns whether there were any.
    pub fn forward(&self, ledger: &Ledger) -> Result<bool, Failure> {
        let mut select = self.connection.prepare_cached("SELECT seq, entry FROM waiting ORDER BY seq LIMIT ?")?;
        let rows: Vec<(i64, String)> = select.query_map([BATCH], |row| row.try_into())?.collect::<Result<_, _>>()?;
        let Some(&(last, _)) = rows.last() else { return Ok(false) };
        let read = |(_, json): &(i64, String)| {
            serde_json::from_str::<(Table, Vec<Value>)>(json).map(|(table, values)| Entry { table, values })
        };
        ledger.append(&rows.iter().map(read).collect::<Result<Vec<_>, _>>()?)?;
        self.connection.execute("DELETE FROM waiting WHERE seq <= ?", [last])?;
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_bounded_survives_a_restart_and_books_once() {
        let folder = tempfile::tempdir().unwrap();
        let (path, entry) = (folder.path().join("spool.db"), |_| Entry::unreported_request(tokwise::Api::Gemini, None));
        let entries: Vec<Entry> = (0..5).map(entry).collect();
        assert_eq!(Spool { capacity: 3, ..Spool::open(&path).unwrap() }.push(&entries).unwrap(), 2);

        let (spool, ledger) = (Spool::open(&path).unwrap(), Ledger::at(folder.path().join("ledger.db")).unwrap());
        assert!(spool.forward(&Ledger::at(folder.path()).unwrap()).is_err());
        // As after a crash between booking and forgetting.
        ledger.append(&entries[..2]).unwrap();
        assert_eq!((spool.depth().unwrap(), spool.forward(&ledger).unwrap(), spool.depth().unwrap()), (3, true, 0));
        assert_eq!(ledger.savings(&Default::default()).unwrap().measured.requests, 3);
    }
}
