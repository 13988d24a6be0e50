//! Where entries wait on disk for a ledger. Every process of a user that writes to that ledger shares the file and
//! drains it, so what a killed one left behind is booked by the next. Ids make that exactly once.

use std::path::{Path, PathBuf};

use rusqlite::{Connection, Transaction, TransactionBehavior};

use crate::sqlite::file::{PATIENCE, Schema};
use crate::{Failure, Ledger, data_folder};

const SCHEMA: Schema = Schema {
    application_id: i32::from_be_bytes(*b"toks"),
    migrations: &["CREATE TABLE waiting (seq INTEGER PRIMARY KEY AUTOINCREMENT, entry TEXT NOT NULL) STRICT"],
};
const BATCH: i64 = 2_000;

/// The two spools of a ledger.
pub(crate) struct SpoolPaths {
    /// The entries that the ledger has not been given yet.
    pub waiting: PathBuf,
    /// The entries that it has refused. They are kept apart so that they hold up no others.
    pub refused: PathBuf,
}

impl SpoolPaths {
    /// `folder` defaults to the user's data folder.
    pub fn of(ledger: &Ledger, folder: Option<PathBuf>) -> Result<Self, Failure> {
        let folder = folder.map_or_else(data_folder, Ok)?;
        // The same relative path names another ledger in each working folder.
        let location = if ledger.is_remote { ledger.name.clone().into() } else { std::path::absolute(&ledger.name)? };
        let hash = xxhash_rust::xxh3::xxh3_64(location.as_os_str().as_encoded_bytes());
        Ok(Self {
            waiting: folder.join(format!("spool-{hash:016x}.db")),
            refused: folder.join(format!("refused-{hash:016x}.db")),
        })
    }
}

/// A queue of entries, each as JSON.
pub(crate) struct Spool {
    connection: Connection,
    capacity: u64,
}

impl Spool {
    pub fn open(path: &Path) -> Result<Self, Failure> {
        Ok(Self { connection: SCHEMA.open_to_write(path, PATIENCE)?, capacity: 1_000_000 })
    }

    /// `None` where nothing has ever waited there.
    pub fn open_existing(path: &Path) -> Result<Option<Self>, Failure> {
        path.exists().then(|| Self::open(path)).transpose()
    }

    pub fn depth(&self) -> Result<u64, Failure> {
        // Entries leave only from the front, so the ends tell the number without a scan.
        let span = "SELECT coalesce((SELECT max(seq) FROM waiting) - (SELECT min(seq) FROM waiting) + 1, 0)";
        Ok(self.connection.query_row(span, [], |row| row.get::<_, i64>(0))? as u64)
    }

    /// Returns how many did not fit.
    pub fn push(&mut self, entries: &[String]) -> Result<u64, Failure> {
        self.insert("INSERT INTO waiting (entry) VALUES (?)", entries)
    }

    /// As `push`, but without what is there already, since several processes can be refused the same entry.
    pub fn push_new(&mut self, entries: &[String]) -> Result<u64, Failure> {
        self.connection.execute_batch("CREATE INDEX IF NOT EXISTS waiting_by_entry ON waiting (entry)")?;
        let insert = "INSERT INTO waiting (entry) SELECT ?1 WHERE NOT EXISTS (SELECT 1 FROM waiting WHERE entry = ?1)";
        self.insert(insert, entries)
    }

    fn insert(&mut self, statement: &str, entries: &[String]) -> Result<u64, Failure> {
        let room = self.capacity.saturating_sub(self.depth()?).min(entries.len() as u64);
        let transaction = self.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        for entry in &entries[..room as usize] {
            transaction.prepare_cached(statement)?.execute([entry])?;
        }
        transaction.commit()?;
        Ok(entries.len() as u64 - room)
    }

    /// Moves every entry to another spool. No other process can add to this one or move it meanwhile.
    pub fn move_to(&self, other: &mut Self) -> Result<(), Failure> {
        let transaction = Transaction::new_unchecked(&self.connection, TransactionBehavior::Immediate)?;
        let mut take =
            |entries: Vec<String>| if other.push(&entries)? == 0 { Ok(()) } else { Err("it is full".into()) };
        while self.hand_over(&mut take)? {}
        Ok(transaction.commit()?)
    }

    /// Hands over the oldest entries, and forgets them only once that has worked. Returns whether there were any.
    pub fn hand_over(&self, take: impl FnOnce(Vec<String>) -> Result<(), Failure>) -> Result<bool, Failure> {
        let mut select = self.connection.prepare_cached("SELECT seq, entry FROM waiting ORDER BY seq LIMIT ?")?;
        let rows: Vec<(i64, String)> = select.query_map([BATCH], |row| row.try_into())?.collect::<Result<_, _>>()?;
        let Some(&(last, _)) = rows.last() else { return Ok(false) };
        take(rows.into_iter().map(|(_, entry)| entry).collect())?;
        self.connection.execute("DELETE FROM waiting WHERE seq <= ?", [last])?;
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_bounded_survives_a_restart_and_forgets_only_what_was_taken() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("spool.db");
        let entries = ["a", "b", "c", "d", "e"].map(String::from);
        assert_eq!(Spool { capacity: 3, ..Spool::open(&path).unwrap() }.push(&entries).unwrap(), 2);

        let spool = Spool::open(&path).unwrap();
        assert!(spool.hand_over(|_| Err("the ledger is away".into())).is_err());
        assert_eq!(spool.depth().unwrap(), 3);

        let take = |taken: Vec<String>| {
            assert_eq!(taken, entries[..3]);
            Ok(())
        };
        assert!(spool.hand_over(take).unwrap());
        assert!(!spool.hand_over(take).unwrap());
    }
}
