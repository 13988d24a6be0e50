//! The ledger in PostgreSQL, for many proxies at once. Sums are done in SQL.

mod connect;
mod passfile;
mod settings;
mod tls;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use deadpool_postgres::{Client, GenericClient, PoolError};
use tokio::runtime::{Handle, Runtime};
use tokio::time::timeout;
use tokio_postgres::Row;
use tokio_postgres::error::SqlState;
use tokwise::cache::BookedMiss;
use tokwise::watch::{self, Revision};

use crate::remedies::{SHARES, Shares};
use crate::rest::Rest;
use crate::rows::{AnyRow, Table};
use crate::savings::{NO_KEY, if_stored};
use crate::spending::{Costs, costs_of_others};
use crate::sums::{CallSums, RequestSums, Selection, Sum, figures};
use crate::{Backend, Booker, Entry, Failure, Query, describe, misses, newer_release};
use connect::Connections;

/// The database's version is the number of these that it has had. Never edit a released one.
const MIGRATIONS: &[&str] = &[
    include_str!("1.sql"),
    include_str!("2.sql"),
    include_str!("3.sql"),
    include_str!("4.sql"),
    include_str!("5.sql"),
];
const MIGRATION_LOCK: i64 = i64::from_be_bytes(*b"tokwise\0");
const HAS_SCHEMA: &str = "SELECT EXISTS (SELECT FROM pg_tables \
    WHERE tablename = 'tokwise_schema' AND schemaname = ANY (current_schemas(false)))";
const MOST_RECORDS: i64 = 200_000;

/// A request waits this long for the shared memory, and then goes without it.
const MEMORY_PATIENCE: Duration = Duration::from_secs(1);
const BOOKS_PATIENCE: Duration = Duration::from_secs(10);
const SUM_PATIENCE: Duration = Duration::from_secs(3600);

pub(crate) struct Postgres {
    connections: Connections,
    runtime: Option<Runtime>,
    is_migrated: AtomicBool,
    rest: Rest,
    records_written: AtomicU64,
}

impl Drop for Postgres {
    fn drop(&mut self) {
        // A plain drop would block, which panics inside the caller's own runtime.
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

impl Postgres {
    pub fn new(url: &str) -> Result<Self, Failure> {
        let connections = Connections::to(url)?;
        let runtime = Some(tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?);
        Ok(Self { connections, runtime, is_migrated: false.into(), rest: Rest::default(), records_written: 0.into() })
    }

    pub fn name(&self) -> &str {
        &self.connections.name
    }

    /// Does the work on an up-to-date schema.
    fn run<T: Send>(
        &self,
        patience: Duration,
        work: impl AsyncFnOnce(&mut Client) -> Result<T, Failure> + Send,
    ) -> Result<T, Failure> {
        self.connected(patience, async |client| {
            if !self.is_migrated.load(Relaxed) {
                migrate(client).await?;
                self.is_migrated.store(true, Relaxed);
            }
            work(client).await
        })
    }

    fn connected<T: Send>(
        &self,
        patience: Duration,
        work: impl AsyncFnOnce(&mut Client) -> Result<T, Failure> + Send,
    ) -> Result<T, Failure> {
        self.block_on(async || {
            let late = |_| "the database does not answer";
            let client = timeout(patience.min(BOOKS_PATIENCE), self.connections.pool.get()).await.map_err(late)?;
            let mut client = client.map_err(|error| self.explain(error))?;
            let result = timeout(patience, work(&mut client)).await;
            if result.is_err() {
                // The connection may hang for good, so it does not go back to the pool.
                drop(Client::take(client));
            }
            result.map_err(late)?
        })
    }

    fn block_on<T: Send>(&self, work: impl AsyncFnOnce() -> T + Send) -> T {
        let runtime = self.runtime.as_ref().expect("there until dropped");
        if Handle::try_current().is_err() {
            return runtime.block_on(work());
        }
        // Tokio panics where one of its own threads blocks on a runtime, so another thread does that.
        let finished = std::thread::scope(|scope| scope.spawn(|| runtime.block_on(work())).join());
        finished.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    fn explain(&self, error: PoolError) -> Failure {
        let cause = match error {
            PoolError::Backend(cause) => describe(&cause),
            other => describe(&other),
        };
        match &self.connections.passfile_fault {
            Some(fault) if cause.contains("password") => format!("{cause}; {fault}").into(),
            _ => cause.into(),
        }
    }

    fn with_memory<T: Send>(
        &self,
        work: impl AsyncFnOnce(&mut Client) -> Result<T, Failure> + Send,
    ) -> Result<T, Failure> {
        self.rest.attempt(|| self.run(MEMORY_PATIENCE, work))
    }

    /// Runs `SELECT selection, key FROM source GROUP BY key`, within the query's times.
    fn sum<S>(
        &self,
        table: Table,
        query: &Query,
        mut selection: Selection,
        source: &str,
        read: impl Fn(&Row) -> Result<S, Failure>,
    ) -> Result<Vec<(String, S)>, Failure> {
        let Some(stored) = self.columns_to_read(table)? else { return Ok(Vec::new()) };
        let key = query.key(table, &stored, |key| format!("labels ->> '{key}'")).unwrap_or(NO_KEY.into());
        let key_place = selection.add(format!("coalesce(({key})::text, '')"));
        let sql = format!("SELECT {} FROM {source} WHERE at >= $1 AND at < $2 GROUP BY ({key})", selection.sql());
        self.in_period(&sql, query)?.iter().map(|row| Ok((row.try_get(key_place)?, read(row)?))).collect()
    }

    /// `None` where there are no tables. Reading makes none, which would be in the way of a restore. Nor does it migrate
    /// them, which a role that may only read cannot do, and which would shut out the proxies of an older release.
    fn columns_to_read(&self, table: Table) -> Result<Option<Vec<String>>, Failure> {
        if self.connected(BOOKS_PATIENCE, async |client| version(client).await)?.is_none() {
            return Ok(None);
        }
        self.connected(SUM_PATIENCE, async |client| stored_columns(client, table).await).map(Some)
    }

    /// Runs a statement whose two parameters are the query's times.
    fn in_period(&self, sql: &str, query: &Query) -> Result<Vec<Row>, Failure> {
        self.connected(SUM_PATIENCE, async |client| {
            Ok(client.query(sql, &[&query.range().start, &query.range().end]).await?)
        })
    }
}

/// A column of an aggregate. It travels as text, since a sum can be too large for a `bigint`.
#[derive(Clone, Copy)]
struct Aggregate(usize);

impl Aggregate {
    fn select(selection: &mut Selection, sql: &str) -> Self {
        Self(selection.add(format!("coalesce({sql}, 0)::text")))
    }

    fn read(self, row: &Row) -> Result<i128, Failure> {
        Ok(row.try_get::<_, &str>(self.0)?.parse()?)
    }
}

/// How many migrations the database has had; `None` where it has none of our tables.
async fn version(client: &impl GenericClient) -> Result<Option<usize>, Failure> {
    if !client.query_one(HAS_SCHEMA, &[]).await?.try_get::<_, bool>(0)? {
        return Ok(None);
    }
    let version: i64 = client.query_one("SELECT max(version) FROM tokwise_schema", &[]).await?.try_get(0)?;
    let known = usize::try_from(version).ok().filter(|&version| version <= MIGRATIONS.len());
    known.map(Some).ok_or_else(|| newer_release(version, MIGRATIONS.len()))
}

/// The columns that the table has in this database.
async fn stored_columns(client: &Client, table: Table) -> Result<Vec<String>, Failure> {
    let select = client.prepare(&format!("SELECT * FROM tokwise_{}", table.name())).await?;
    Ok(select.columns().iter().map(|column| column.name().into()).collect())
}

async fn migrate(client: &mut Client) -> Result<(), Failure> {
    let transaction = client.transaction().await?;
    transaction.execute("SELECT pg_advisory_xact_lock($1)", &[&MIGRATION_LOCK]).await?;
    // Looking before creating lets a role that may not create tables use the ledger too.
    let version = version(&transaction).await?;
    if version.is_none() {
        transaction
            .batch_execute(
                "CREATE TABLE tokwise_schema (version bigint NOT NULL); INSERT INTO tokwise_schema VALUES (0)",
            )
            .await?;
    }
    for migration in &MIGRATIONS[version.unwrap_or(0)..] {
        // While a migration waits for its lock, say behind a backup, every other use of the table waits behind it.
        // So it gives up soon, and the next write tries again.
        let sql =
            format!("SET LOCAL lock_timeout = '500ms'; {migration} UPDATE tokwise_schema SET version = version + 1");
        transaction.batch_execute(&sql).await.map_err(explain_migration)?;
    }
    Ok(transaction.commit().await?)
}

/// The result is no error of the database's own type, so it is never taken for the refusal of one entry.
fn explain_migration(error: tokio_postgres::Error) -> Failure {
    let remedy = if error.code() == Some(&SqlState::INSUFFICIENT_PRIVILEGE) {
        "; run `tokwise mcp -- true` once on this ledger as the role that owns them"
    } else {
        ""
    };
    format!("its tables cannot be brought up to date: {}{remedy}", describe(&error)).into()
}

/// Takes the rows as one JSON array of objects, in order.
fn insert(table: Table) -> String {
    let columns = table.columns();
    // These arrive as strings that hold JSON, and are stored as that JSON.
    let value = |column: &String| match column.as_str() {
        "labels" | "remedies" => format!("({column} #>> '{{}}')::jsonb"),
        _ => column.clone(),
    };
    let values: Vec<String> = columns.iter().map(value).collect();
    format!(
        "INSERT INTO tokwise_{table} ({}) SELECT {} FROM jsonb_populate_recordset(NULL::tokwise_{table}, $1::text::jsonb) \
         ON CONFLICT (id) DO NOTHING",
        columns.join(", "),
        values.join(", "),
        table = table.name(),
    )
}

impl Backend for Postgres {
    fn prepare(&self, _: Duration) -> Result<(), Failure> {
        self.run(BOOKS_PATIENCE, async |_| Ok(()))
    }

    fn is_refusal(&self, failure: &Failure) -> bool {
        let Some(error) = failure.downcast_ref().and_then(tokio_postgres::Error::as_db_error) else { return false };
        // These classes are a bad value, a broken constraint, a limit on size, and a trigger's exception.
        let is_about_a_value = ["22", "23", "54", "P0"].iter().any(|class| error.code().code().starts_with(class));
        // A policy on rows has the same code as a missing right, which is no fault of one entry.
        is_about_a_value || error.routine() == Some("ExecWithCheckOptions")
    }

    fn append(&self, entries: &[Entry], _: Duration) -> Result<u64, Failure> {
        self.run(BOOKS_PATIENCE, async |client| {
            let transaction = client.transaction().await?;
            let mut added = 0;
            for table in Table::ALL {
                let rows: Vec<&AnyRow> =
                    entries.iter().map(|entry| &entry.row).filter(|row| row.table() == table).collect();
                if !rows.is_empty() {
                    added += transaction
                        .execute(&transaction.prepare_cached(&insert(table)).await?, &[&serde_json::to_string(&rows)?])
                        .await?;
                }
            }
            transaction.commit().await?;
            Ok(added)
        })
    }

    fn sum_requests(&self, query: &Query) -> Result<Vec<(String, RequestSums)>, Failure> {
        let Some(stored) = self.columns_to_read(Table::Requests)? else { return Ok(Vec::new()) };
        let mut selection = Selection::default();
        let mut select = |sql: &str| Aggregate::select(&mut selection, sql);
        let requests = select("count(*)");
        let columns =
            figures(&stored).map(|figure| (select(&format!("sum({figure})")), select(&format!("count({figure})"))));
        self.sum(Table::Requests, query, selection, "tokwise_requests", |row| {
            let figures = columns
                .try_map(|(total, count)| Ok::<_, Failure>(Sum { total: total.read(row)?, count: count.read(row)? }))?;
            Ok(RequestSums { requests: requests.read(row)?, figures })
        })
    }

    fn sum_costs(&self, query: &Query, but: Booker) -> Result<Vec<(String, Costs<i128>)>, Failure> {
        let Some(stored) = self.columns_to_read(Table::Requests)? else { return Ok(Vec::new()) };
        let costs = costs_of_others(but, &stored);
        let mut selection = Selection::default();
        let known = Aggregate::select(&mut selection, &format!("sum({})", costs.known));
        let assumed = Aggregate::select(&mut selection, &format!("sum({})", costs.assumed));
        self.sum(Table::Requests, query, selection, "tokwise_requests", |row| {
            Ok(Costs { known: known.read(row)?, assumed: assumed.read(row)? })
        })
    }

    /// A source's credit is the highest that its running sum has been, so an entry is credited what it adds to that.
    fn sum_calls(&self, query: &Query) -> Result<Vec<(String, CallSums)>, Failure> {
        let history = "PARTITION BY source ORDER BY at, seq ROWS BETWEEN UNBOUNDED PRECEDING AND";
        let running = format!(
            "SELECT *, (sum(before_tokens - after_tokens) OVER ({history} CURRENT ROW))::bigint AS running FROM tokwise_calls"
        );
        let source = format!(
            "(SELECT *, greatest(0, running - greatest(0, max(running) OVER ({history} 1 PRECEDING))) AS credit FROM ({running}) AS summed) AS credited"
        );
        let mut selection = Selection::default();
        let mut select = |sql: &str| Aggregate::select(&mut selection, sql);
        let calls = select("count(*)");
        let full_file_calls = select("count(*) FILTER (WHERE baseline = 'full-file')");
        let before_tokens = select("sum(before_tokens)");
        let after_tokens = select("sum(after_tokens)");
        let credited_tokens = select("sum(credit)");
        self.sum(Table::Calls, query, selection, &source, |row| {
            Ok(CallSums {
                calls: calls.read(row)?,
                full_file_calls: full_file_calls.read(row)?,
                before_tokens: before_tokens.read(row)?,
                after_tokens: after_tokens.read(row)?,
                credited_tokens: credited_tokens.read(row)?,
            })
        })
    }

    fn sum_remedies(&self, query: &Query) -> Result<Vec<(String, Shares)>, Failure> {
        let Some(stored) = self.columns_to_read(Table::Requests)? else { return Ok(Vec::new()) };
        let remedies = if_stored("remedies", &stored);
        let sql = format!(
            "SELECT {SHARES}, key FROM (SELECT key, value::bigint FROM tokwise_requests, \
             jsonb_each_text(coalesce({remedies}::jsonb, jsonb_build_object('', saved))) \
             WHERE at >= $1 AND at < $2 AND ({remedies} IS NOT NULL OR saved <> 0)) AS share \
             GROUP BY key ORDER BY key COLLATE \"C\""
        );
        let read = |row: &Row| Ok((row.try_get("key")?, Shares::read(|place| Ok(row.try_get(place)?))?));
        self.in_period(&sql, query)?.iter().map(read).collect()
    }

    fn misses(&self, query: &Query) -> Result<Vec<BookedMiss>, Failure> {
        if self.columns_to_read(Table::Requests)?.is_none() {
            return Ok(Vec::new());
        }
        let read = |row: &Row| misses::read(row.try_get("cause")?, |place| Ok(row.try_get(place)?));
        self.in_period(&misses::sql("tokwise_requests"), query)?.iter().map(read).collect()
    }

    fn revise(&self, name: &str, change: &mut Revision) -> Result<Result<(), Failure>, Failure> {
        // This locks the row, and makes it where it is missing.
        let take = "INSERT INTO tokwise_memos (name) VALUES ($1) \
                    ON CONFLICT (name) DO UPDATE SET memo = tokwise_memos.memo RETURNING memo";
        self.with_memory(async |client| {
            let transaction = client.transaction().await?;
            let old = transaction.query_one(&transaction.prepare_cached(take).await?, &[&name]).await?;
            let new = change(old.try_get(0)?);
            if let Ok(memo) = &new {
                let update = transaction.prepare_cached("UPDATE tokwise_memos SET memo = $2 WHERE name = $1").await?;
                transaction.execute(&update, &[&name, memo]).await?;
                transaction.commit().await?;
            }
            Ok(new.map(drop))
        })
    }

    fn recall(&self, query: &watch::Query) -> Result<Option<String>, Failure> {
        let first = |column: &str, keys: &str| {
            format!(
                "(SELECT record FROM unnest({keys}::bigint[]) WITH ORDINALITY AS wanted (key, place), LATERAL \
                 (SELECT record FROM tokwise_conversations WHERE {column} = key ORDER BY written DESC LIMIT 1) AS found ORDER BY place LIMIT 1)"
            )
        };
        let sql = format!("SELECT coalesce({}, {}, {})", first("head", "$1"), first("tail", "$2"), first("root", "$3"));
        let [heads, tails, root] = [&query.heads[..], &query.tails, &[query.root]]
            .map(|keys| keys.iter().map(|&key| key as i64).collect::<Vec<_>>());
        self.with_memory(async |client| {
            Ok(client.query_one(&client.prepare_cached(&sql).await?, &[&heads, &tails, &root]).await?.try_get(0)?)
        })
    }

    fn remember(&self, keys: watch::Keys, record: &str) -> Result<(), Failure> {
        let sql = "WITH dropped AS (DELETE FROM tokwise_conversations WHERE head = $5 AND head <> $1) \
                   INSERT INTO tokwise_conversations (head, tail, root, record) VALUES ($1, $2, $3, $4) \
                   ON CONFLICT (head) DO UPDATE SET record = excluded.record, written = excluded.written";
        let trim = "DELETE FROM tokwise_conversations WHERE written <= (SELECT written FROM tokwise_conversations ORDER BY written DESC LIMIT 1 OFFSET $1)";
        let [head, tail, root] = [keys.head, keys.tail, keys.root].map(|key| key as i64);
        let obsolete = keys.obsolete.map(|head| head as i64);
        self.with_memory(async |client| {
            client.execute(&client.prepare_cached(sql).await?, &[&head, &tail, &root, &record, &obsolete]).await?;
            if self.records_written.fetch_add(1, Relaxed).is_multiple_of(4096) {
                client.execute(trim, &[&MOST_RECORDS]).await?;
            }
            Ok(())
        })
    }
}
