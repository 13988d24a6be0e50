//! The ledger in one SQLite file.

pub(crate) mod file;
mod slot;

use std::ops::AddAssign;
use std::path::PathBuf;
use std::time::Duration;

use rusqlite::types::{ToSqlOutput, ValueRef};
use rusqlite::{Connection, ErrorCode, OptionalExtension, Row, TransactionBehavior, params, params_from_iter};
use rustc_hash::FxHashMap as HashMap;
use serde_json::Value;
use tokwise::cache::BookedMiss;
use tokwise::savings::Balance;
use tokwise::watch::{self, Revision};

use crate::remedies::{SHARES, Shares};
use crate::rest::Rest;
use crate::rows::{AnyRow, Fields, Table};
use crate::savings::{NO_KEY, if_stored};
use crate::spending::{Costs, costs_of_others};
use crate::sums::{CallSums, RequestSums, Selection, Sum, figures};
use crate::{Backend, Booker, Entry, Failure, Query, misses};
use file::Schema;
use slot::Slot;

const SCHEMA: Schema = Schema {
    application_id: i32::from_be_bytes(*b"tokw"),
    migrations: &[
        include_str!("1.sql"),
        include_str!("2.sql"),
        include_str!("3.sql"),
        include_str!("4.sql"),
        include_str!("5.sql"),
    ],
};
/// A conversation keeps two records.
const MOST_RECORDS: i64 = 4_000;
const PAGE: i64 = 5_000;
/// A request waits this long for a lock on the memory of conversations, and then goes without it.
const MEMORY_PATIENCE: Duration = Duration::from_secs(1);

pub(crate) struct Sqlite {
    path: PathBuf,
    books: Slot,
    /// A request waits on this one, so it must not wait behind the books.
    memory: Slot,
    rest: Rest,
}

impl Sqlite {
    pub fn new(path: PathBuf) -> Self {
        Self { path, books: Slot::default(), memory: Slot::default(), rest: Rest::default() }
    }

    fn with_books<T>(
        &self,
        lock_patience: Duration,
        work: impl FnOnce(&mut Connection) -> rusqlite::Result<T>,
    ) -> Result<T, Failure> {
        self.memory.close_if_moved();
        self.books.hold().on(&self.path, lock_patience, work)
    }

    fn with_memory<T>(&self, work: impl FnOnce(&mut Connection) -> rusqlite::Result<T>) -> Result<T, Failure> {
        self.books.close_if_moved();
        // The slot is taken first, so that the requests that queue for it learn of a failure without repeating it.
        let mut held = self.memory.hold();
        self.rest.attempt(|| held.on(&self.path, MEMORY_PATIENCE, work))
    }

    /// All entries in order, some thousands at a time.
    pub fn pages(&self) -> impl Iterator<Item = Result<Vec<Entry>, Failure>> {
        Table::ALL.into_iter().flat_map(move |table| {
            // This stays `None` after an error or an empty page, which ends the table.
            let mut after = Some(0);
            std::iter::from_fn(move || match self.page(table, after.take()?) {
                Ok((_, entries)) if entries.is_empty() => None,
                Ok((last, entries)) => {
                    after = Some(last);
                    Some(Ok(entries))
                }
                Err(failure) => Some(Err(failure)),
            })
        })
    }

    fn page(&self, table: Table, mut after: i64) -> Result<(i64, Vec<Entry>), Failure> {
        self.path.metadata()?;
        let Some(connection) = SCHEMA.open_to_read(&self.path)? else { return Ok((after, Vec::new())) };
        let stored = stored_columns(&connection, table)?;
        let columns: Vec<String> = table.columns().into_iter().filter(|column| stored.contains(column)).collect();
        let mut select = connection.prepare(&format!(
            "SELECT {}, seq FROM {} WHERE seq > ? ORDER BY seq LIMIT {PAGE}",
            columns.join(", "),
            table.name()
        ))?;
        let mut rows = select.query([after])?;
        let mut entries = Vec::new();
        while let Some(row) = rows.next()? {
            let mut fields = Fields::new();
            for (place, column) in columns.iter().enumerate() {
                fields.insert(column.clone(), from_sql(row.get_ref(place)?)?);
            }
            entries.push(Entry { row: AnyRow::from_fields(table, fields)? });
            after = row.get(columns.len())?;
        }
        Ok((after, entries))
    }

    /// Adds up rows by key as they pass, which is several times as fast as SQLite's sort for `GROUP BY`.
    /// `read` gives the sums over one row, or `None` to leave it out.
    fn fold<S: AddAssign + Default>(
        &self,
        table: Table,
        query: &Query,
        mut selection: Selection,
        clauses: &str,
        mut read: impl FnMut(&Row) -> Result<Option<S>, Failure>,
    ) -> Result<Vec<(String, S)>, Failure> {
        let Some(connection) = SCHEMA.open_to_read(&self.path)? else { return Ok(Vec::new()) };
        let stored = stored_columns(&connection, table)?;
        let key = query.key(table, &stored, |key| format!("labels ->> '$.\"{key}\"'")).unwrap_or(NO_KEY.into());
        let key = selection.add(format!("CAST({key} AS TEXT)"));
        let mut select = connection.prepare(&format!("SELECT {} FROM {} {clauses}", selection.sql(), table.name()))?;
        let mut rows = select.query([])?;
        let mut sums_by_key = HashMap::<String, S>::default();
        while let Some(row) = rows.next()? {
            if let Some(sums) = read(row)? {
                *or_default(&mut sums_by_key, row.get_ref(key)?.as_str_or_null()?.unwrap_or_default()) += sums;
            }
        }
        Ok(sums_by_key.into_iter().collect())
    }
}

/// The columns that the table has in this file.
fn stored_columns(connection: &Connection, table: Table) -> rusqlite::Result<Vec<String>> {
    let select = connection.prepare(&format!("SELECT * FROM {}", table.name()))?;
    Ok(select.column_names().map(String::from).collect())
}

/// Like `entry(key).or_default()`, but copies the key only where it is new.
fn or_default<'m, T: Default>(map: &'m mut HashMap<String, T>, key: &str) -> &'m mut T {
    if !map.contains_key(key) {
        map.insert(key.to_owned(), T::default());
    }
    map.get_mut(key).expect("just inserted")
}

impl Backend for Sqlite {
    fn prepare(&self, lock_patience: Duration) -> Result<(), Failure> {
        self.with_books(lock_patience, |_| Ok(()))
    }

    fn is_refusal(&self, failure: &Failure) -> bool {
        let code = failure.downcast_ref().and_then(rusqlite::Error::sqlite_error_code);
        matches!(code, Some(ErrorCode::ConstraintViolation | ErrorCode::TypeMismatch | ErrorCode::TooBig))
    }

    fn close_if_idle(&self) {
        self.books.close_if_idle();
        self.memory.close_if_idle();
    }

    fn append(&self, entries: &[Entry], lock_patience: Duration) -> Result<u64, Failure> {
        self.with_books(lock_patience, |connection| {
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let mut added = 0;
            for table in Table::ALL {
                added += insert(&transaction, table, entries)?;
            }
            transaction.commit().map(|()| added)
        })
    }

    fn sum_requests(&self, query: &Query) -> Result<Vec<(String, RequestSums)>, Failure> {
        let filter = format!("WHERE at >= {} AND at < {}", query.range().start, query.range().end);
        let mut selection = Selection::default();
        let Some(connection) = SCHEMA.open_to_read(&self.path)? else { return Ok(Vec::new()) };
        let places = figures(&stored_columns(&connection, Table::Requests)?).map(|figure| selection.add(figure));
        self.fold(Table::Requests, query, selection, &filter, |row| {
            let figures = places.try_map(|place| Ok::<_, Failure>(Sum::of(row.get_ref(place)?.as_i64_or_null()?)))?;
            Ok(Some(RequestSums { requests: 1, figures }))
        })
    }

    fn sum_costs(&self, query: &Query, but: Booker) -> Result<Vec<(String, Costs<i128>)>, Failure> {
        let Some(connection) = SCHEMA.open_to_read(&self.path)? else { return Ok(Vec::new()) };
        let costs = costs_of_others(but, &stored_columns(&connection, Table::Requests)?);
        let mut selection = Selection::default();
        let known = selection.add(costs.known);
        let assumed = selection.add(costs.assumed);
        self.fold(Table::Requests, query, selection, &format!("WHERE at >= {}", query.range().start), |row| {
            let cost = |place: usize| row.get::<_, Option<i64>>(place).map(|cost| cost.unwrap_or(0).into());
            Ok(Some(Costs { known: cost(known)?, assumed: cost(assumed)? }))
        })
    }

    fn sum_calls(&self, query: &Query) -> Result<Vec<(String, CallSums)>, Failure> {
        let mut selection = Selection::default();
        let source = selection.add("source");
        let at = selection.add("at");
        let before = selection.add("before_tokens");
        let after = selection.add("after_tokens");
        let is_full_file = selection.add("baseline = 'full-file'");

        let range = query.range();
        let mut balances = HashMap::<String, Balance>::default();
        // An entry's credit depends on its source's whole history, so none is filtered out before it is booked.
        self.fold(Table::Calls, query, selection, "ORDER BY at, seq", |row| {
            let number = |place: usize| row.get::<_, i64>(place);
            let before_tokens = i128::from(number(before)?);
            let after_tokens = i128::from(number(after)?);
            let credit = or_default(&mut balances, row.get_ref(source)?.as_str()?).book(before_tokens - after_tokens);
            let sums = CallSums {
                calls: 1,
                full_file_calls: number(is_full_file)?.into(),
                before_tokens,
                after_tokens,
                credited_tokens: credit as i128,
            };
            Ok(range.contains(&number(at)?).then_some(sums))
        })
    }

    fn sum_remedies(&self, query: &Query) -> Result<Vec<(String, Shares)>, Failure> {
        let Some(connection) = SCHEMA.open_to_read(&self.path)? else { return Ok(Vec::new()) };
        let remedies = if_stored("remedies", &stored_columns(&connection, Table::Requests)?);
        let mut select = connection.prepare(&format!(
            "SELECT {SHARES}, key FROM requests, json_each(coalesce({remedies}, json_object('', saved))) \
             WHERE at >= ? AND at < ? AND ({remedies} IS NOT NULL OR saved <> 0) GROUP BY key ORDER BY key"
        ))?;
        let read = |row: &Row| Ok((row.get("key")?, Shares::read(|place| Ok(row.get(place)?))?));
        select.query_and_then([query.range().start, query.range().end], read)?.collect()
    }

    fn misses(&self, query: &Query) -> Result<Vec<BookedMiss>, Failure> {
        let Some(connection) = SCHEMA.open_to_read(&self.path)? else { return Ok(Vec::new()) };
        let mut select = connection.prepare(&misses::sql("requests"))?;
        let read = |row: &Row| misses::read(row.get("cause")?, |place| Ok(row.get(place)?));
        select.query_and_then([query.range().start, query.range().end], read)?.collect()
    }

    fn revise(&self, name: &str, change: &mut Revision) -> Result<Result<(), Failure>, Failure> {
        self.with_memory(|connection| {
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let select = "SELECT memo FROM memos WHERE name = ?";
            let old: Option<String> =
                transaction.prepare_cached(select)?.query_row([name], |row| row.get(0)).optional()?;
            let new = change(old.as_deref());
            if let Ok(memo) = &new {
                transaction.prepare_cached("REPLACE INTO memos (name, memo) VALUES (?, ?)")?.execute([name, memo])?;
                transaction.commit()?;
            }
            Ok(new.map(drop))
        })
    }

    fn recall(&self, query: &watch::Query) -> Result<Option<String>, Failure> {
        self.with_memory(|connection| {
            let connection = connection.transaction()?;
            for (column, keys) in [("head", &query.heads[..]), ("tail", &query.tails), ("root", &[query.root])] {
                let mut select = connection.prepare_cached(&format!(
                    "SELECT record FROM conversations WHERE {column} = ? ORDER BY seq DESC LIMIT 1"
                ))?;
                if let Some(record) =
                    keys.iter().find_map(|&key| select.query_row([key as i64], |row| row.get(0)).optional().transpose())
                {
                    return record.map(Some);
                }
            }
            Ok(None)
        })
    }

    fn remember(&self, keys: watch::Keys, record: &str) -> Result<(), Failure> {
        self.with_memory(|connection| {
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let [head, tail, root] = [keys.head, keys.tail, keys.root].map(|key| key as i64);
            transaction.prepare_cached("DELETE FROM conversations WHERE head = ?")?.execute([keys.obsolete.map(|head| head as i64)])?;
            transaction.prepare_cached("REPLACE INTO conversations (head, tail, root, record) VALUES (?, ?, ?, ?)")?.execute(params![head, tail, root, record])?;
            if transaction.last_insert_rowid() % 256 == 0 {
                transaction.execute("DELETE FROM conversations WHERE seq <= (SELECT seq FROM conversations ORDER BY seq DESC LIMIT 1 OFFSET ?)", [MOST_RECORDS])?;
            }
            transaction.commit()
        })
    }
}

/// Inserts those of the entries that belong in this table, and returns how many were new.
fn insert(connection: &Connection, table: Table, entries: &[Entry]) -> rusqlite::Result<u64> {
    let mut rows = entries.iter().map(|entry| &entry.row).filter(|row| row.table() == table).peekable();
    if rows.peek().is_none() {
        return Ok(0);
    }
    let columns = table.columns();
    let mut statement = connection.prepare_cached(&format!(
        "INSERT INTO {} ({}) VALUES ({}) ON CONFLICT (id) DO NOTHING",
        table.name(),
        columns.join(", "),
        vec!["?"; columns.len()].join(", ")
    ))?;
    let mut added = 0;
    for fields in rows.map(AnyRow::fields) {
        added += statement.execute(params_from_iter(columns.iter().map(|column| to_sql(&fields[column]))))? as u64;
    }
    Ok(added)
}

fn to_sql(field: &Value) -> ToSqlOutput<'_> {
    let value = field.as_i64().map(ValueRef::Integer).or(field.as_str().map(ValueRef::from));
    ToSqlOutput::Borrowed(value.unwrap_or(ValueRef::Null))
}

fn from_sql(value: ValueRef) -> Result<Value, Failure> {
    match value {
        ValueRef::Null => Ok(Value::Null),
        ValueRef::Integer(number) => Ok(number.into()),
        ValueRef::Text(_) | ValueRef::Real(_) | ValueRef::Blob(_) => Ok(value.as_str()?.into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_disk_is_named_and_loses_nothing_that_was_booked() {
        let folder = tempfile::tempdir().unwrap();
        let sqlite = Sqlite::new(folder.path().join("ledger.db"));
        let entries: Vec<Entry> = (0..2_000).map(|_| Entry::unreported_request(tokwise::Api::Gemini, None)).collect();
        sqlite.append(&entries[..1], file::PATIENCE).unwrap();
        sqlite.with_books(file::PATIENCE, |connection| connection.pragma_update(None, "max_page_count", 1)).unwrap();
        assert_eq!(crate::describe(&*sqlite.append(&entries, file::PATIENCE).unwrap_err()), "database or disk is full");
        assert_eq!(sqlite.append(&entries, file::PATIENCE).unwrap(), 1_999);
    }
}
