//! Where entries wait on disk for a ledger. Every process of a user that writes to that ledger shares the file and
//! drains it, so what a killed one left behind is booked by the next. Ids make that exactly once.

use std::path::{Path, PathBuf};

use rusqlite::{Connection, Transaction, TransactionBehavior};
use serde_json::Value;

use crate::rows::{AnyRow, Fields, Table};
use crate::sqlite::file::{PATIENCE, Schema};
use crate::{Entry, Failure, Ledger, data_folder};

const SCHEMA: Schema = Schema {
    application_id: i32::from_be_bytes(*b"toks"),
    migrations: &[
        "CREATE TABLE waiting (seq INTEGER PRIMARY KEY AUTOINCREMENT, entry TEXT NOT NULL) STRICT",
        "CREATE TABLE waiting_by_name (seq INTEGER PRIMARY KEY AUTOINCREMENT, entry TEXT NOT NULL) STRICT",
    ],
};
/// The tables in the order in which they are drained. A process that opened the file at version 1 goes on filling
/// and draining the first. It cannot read an entry with named fields, so those wait in the second, out of its sight.
const QUEUES: [&str; 2] = ["waiting", "waiting_by_name"];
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

/// An entry as a spool holds it: `["requests", {"id": …}]`.
pub(crate) fn to_json(entry: &Entry) -> String {
    serde_json::to_string(&(entry.row.table(), &entry.row)).expect("numbers and text are JSON")
}

/// Also reads version 1, which has an array of values in the object's place.
pub(crate) fn from_json(json: &str) -> Option<Entry> {
    let (table, row): (Table, Value) = serde_json::from_str(json).ok()?;
    let fields = match row {
        Value::Object(fields) => fields,
        Value::Array(values) => name_values_of_version_1(table, values)?,
        Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => return None,
    };
    Some(Entry { row: AnyRow::from_fields(table, fields).ok()? })
}

fn name_values_of_version_1(table: Table, values: Vec<Value>) -> Option<Fields> {
    let columns = match table {
        Table::Calls => "id at labels tokenizer source tool baseline before_tokens after_tokens",
        Table::Requests => {
            "id at labels tokenizer api model conversation miss_cause input_tokens cache_read_tokens cache_write_tokens \
             output_tokens reasoning_tokens cost cleared_results saved_tokens saved miss_tokens miss_cost"
        }
    };
    let columns: Vec<String> = columns.split(' ').map(String::from).collect();
    (columns.len() == values.len()).then(|| columns.into_iter().zip(values).collect())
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
        QUEUES.into_iter().map(|queue| length(&self.connection, queue)).sum()
    }

    /// The depth of a spool that is left as it is, whatever its version.
    pub fn depth_at(path: &Path) -> Result<u64, Failure> {
        let Some(connection) = SCHEMA.open_to_read(path)? else { return Ok(0) };
        let mut depth = 0;
        for queue in QUEUES {
            if connection.table_exists(None, queue)? {
                depth += length(&connection, queue)?;
            }
        }
        Ok(depth)
    }

    /// Returns how many did not fit.
    pub fn push(&mut self, entries: &[String]) -> Result<u64, Failure> {
        self.insert("INSERT INTO waiting_by_name (entry) VALUES (?)", entries)
    }

    /// As `push`, but without what is there already, since several processes can be refused the same entry.
    pub fn push_new(&mut self, entries: &[String]) -> Result<u64, Failure> {
        self.connection
            .execute_batch("CREATE INDEX IF NOT EXISTS waiting_by_name_by_entry ON waiting_by_name (entry)")?;
        let insert = "INSERT INTO waiting_by_name (entry) \
                      SELECT ?1 WHERE NOT EXISTS (SELECT 1 FROM waiting_by_name WHERE entry = ?1)";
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
        for queue in QUEUES {
            let mut select =
                self.connection.prepare_cached(&format!("SELECT seq, entry FROM {queue} ORDER BY seq LIMIT ?"))?;
            let rows: Vec<(i64, String)> =
                select.query_map([BATCH], |row| row.try_into())?.collect::<Result<_, _>>()?;
            let Some(&(last, _)) = rows.last() else { continue };
            take(rows.into_iter().map(|(_, entry)| entry).collect())?;
            self.connection.execute(&format!("DELETE FROM {queue} WHERE seq <= ?"), [last])?;
            return Ok(true);
        }
        Ok(false)
    }
}

/// Entries leave only from the front, so the ends tell their number without a scan.
fn length(connection: &Connection, queue: &str) -> Result<u64, Failure> {
    let span = format!("SELECT coalesce((SELECT max(seq) FROM {queue}) - (SELECT min(seq) FROM {queue}) + 1, 0)");
    Ok(connection.prepare_cached(&span)?.query_row([], |row| row.get::<_, i64>(0))? as u64)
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

    #[test]
    fn a_process_of_version_1_sees_no_newer_entry_and_its_own_are_still_drained() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("spool.db");
        let version_1 = Schema { migrations: &SCHEMA.migrations[..1], ..SCHEMA };
        let older = version_1.open_to_write(&path, PATIENCE).unwrap();

        let mut spool = Spool::open(&path).unwrap();
        spool.push(&["newer".into()]).unwrap();
        older.execute("INSERT INTO waiting (entry) VALUES ('older')", []).unwrap();
        let seen: String = older.query_row("SELECT group_concat(entry) FROM waiting", [], |row| row.get(0)).unwrap();
        assert_eq!(seen, "older");
        assert!(version_1.open_to_write(&path, PATIENCE).unwrap_err().to_string().contains("newer release"));
        assert_eq!(spool.depth().unwrap(), 2);

        let mut drained = Vec::new();
        let mut take = |entries| {
            drained.extend(entries);
            Ok(())
        };
        while spool.hand_over(&mut take).unwrap() {}
        assert_eq!(drained, ["older", "newer"]);
    }

    #[test]
    fn measuring_a_spool_of_version_1_does_not_migrate_it() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("spool.db");
        let version_1 = Schema { migrations: &SCHEMA.migrations[..1], ..SCHEMA };
        let older = version_1.open_to_write(&path, PATIENCE).unwrap();
        older.execute("INSERT INTO waiting (entry) VALUES ('older')", []).unwrap();
        assert_eq!(Spool::depth_at(&path).unwrap(), 1);
        assert!(version_1.open_to_write(&path, PATIENCE).is_ok());
    }

    #[test]
    fn each_value_of_version_1_reaches_its_field() {
        let positional =
            r#"["requests", ["i", 1, "{}", "t", "a", "m", "c", "why", 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12]]"#;
        let named = r#"["requests", {
            "id": "i", "at": 1, "labels": "{}", "tokenizer": "t", "api": "a", "model": "m", "conversation": "c",
            "miss_cause": "why", "input_tokens": 2, "cache_read_tokens": 3, "cache_write_tokens": 4,
            "output_tokens": 5, "reasoning_tokens": 6, "cost": 7, "cleared_results": 8, "saved_tokens": 9, "saved": 10,
            "miss_tokens": 11, "miss_cost": 12
        }]"#;
        let entry = from_json(positional).unwrap();
        assert_eq!(from_json(named).unwrap(), entry);
        let entry = entry.in_session("main");
        assert_eq!(from_json(&to_json(&entry)).unwrap(), entry);
    }

    #[test]
    fn an_entry_with_a_field_from_a_later_release_is_not_read_without_it() {
        let json = to_json(&Entry::unreported_request(tokwise::Api::Gemini, None));
        assert!(from_json(&json).is_some());
        assert_eq!(from_json(&json.replace(r#""api":"#, r#""later":1,"api":"#)), None);
    }
}
