//! The books of tokwise. Entries are append-only and idempotent, and hold numbers and names: no prompt,
//! argument, result or key. Totals and debt are derived from them.
//!
//! ```
//! use tokwise::savings::{Baseline, Run, ToolCall};
//! use tokwise_ledger::{Entry, Ledger, Query};
//!
//! let folder = tempfile::tempdir()?;
//! let ledger = Ledger::at(folder.path().join("ledger.db"))?;
//! let saving = Run::new(0).saving(ToolCall::new(900, 100, 12), Baseline::Reference);
//! ledger.append(&[Entry::call("my-server", "outline", "o200k_base", Baseline::Reference, saving)])?;
//! assert_eq!(ledger.savings(&Query::default())?.modelled.net_tokens, 280);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod entry;
mod misses;
mod postgres;
mod remedies;
mod rest;
mod rows;
mod savings;
mod spending;
mod spool;
mod sqlite;
mod store;
mod sums;
mod writer;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use etcetera::BaseStrategy;
use tokwise::cache::BookedMiss;
use tokwise::watch::{self, Revision};

pub use entry::{Entry, Labels};
pub use remedies::RemedySums;
pub use savings::{By, Measured, Modelled, Query, Row, Savings};
#[doc(hidden)]
pub use {spending::Booker, writer::Writer};

use remedies::Shares;
use spending::Costs;
use store::LastRecord;
use sums::{CallSums, RequestSums};

/// Why a ledger could not be used. The message names it, and never holds a password.
#[derive(Debug, thiserror::Error)]
#[error("ledger {ledger}: {cause}")]
pub struct Error {
    ledger: String,
    cause: String,
}

/// What [`Ledger::import`] did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Imported {
    /// The entries that were new.
    pub added: u64,
    /// Those that had been booked before.
    pub already_there: u64,
}

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

type Failure = Box<dyn std::error::Error + Send + Sync>;

/// What each kind of database does.
trait Backend: Send + Sync {
    /// Makes the tables where they are missing. `lock_patience` is how long to wait for a file that is locked.
    fn prepare(&self, lock_patience: Duration) -> Result<(), Failure>;
    /// Returns how many of the entries were new.
    fn append(&self, entries: &[Entry], lock_patience: Duration) -> Result<u64, Failure>;
    /// Whether `append` failed for what an entry holds, so that other entries could still be booked.
    fn is_refusal(&self, failure: &Failure) -> bool;
    /// Lets go of a file that has not been used for a while.
    fn close_if_idle(&self) {}
    fn sum_requests(&self, query: &Query) -> Result<Vec<(String, RequestSums)>, Failure>;
    fn sum_costs(&self, query: &Query, but: Booker) -> Result<Vec<(String, Costs<i128>)>, Failure>;
    fn sum_calls(&self, query: &Query) -> Result<Vec<(String, CallSums)>, Failure>;
    /// In the order of the remedies' names. An entry that names none has the empty name.
    fn sum_remedies(&self, query: &Query) -> Result<Vec<(String, Shares)>, Failure>;
    fn misses(&self, query: &Query) -> Result<Vec<BookedMiss>, Failure>;
    fn recall(&self, query: &watch::Query) -> Result<Option<String>, Failure>;
    fn remember(&self, keys: watch::Keys, record: &str) -> Result<(), Failure>;
    /// The inner error is that of `change`, which is no fault of the database.
    fn revise(&self, name: &str, change: &mut Revision) -> Result<Result<(), Failure>, Failure>;
}

/// A ledger in SQLite or PostgreSQL. Its calls block, also inside an async task, and it may be used from many threads.
#[derive(Clone)]
pub struct Ledger {
    name: String,
    backend: Arc<dyn Backend>,
    is_remote: bool,
    last_record: Arc<LastRecord>,
}

impl Ledger {
    /// The ledger at a path, or at a `postgres://` URL. The ledger is not opened or created until it is used.
    ///
    /// What a URL leaves out comes from the `PG…` variables and `~/.pgpass`, as it does for `psql`.
    ///
    /// # Errors
    /// If the URL cannot be read.
    pub fn at(location: impl AsRef<OsStr>) -> Result<Self> {
        let location = location.as_ref();
        let last_record = Arc::default();
        match location.to_str().filter(|text| is_meant_as_database(text)) {
            Some(url) => {
                let unreadable = |cause: Failure| Error { ledger: "URL".into(), cause: describe(&*cause) };
                let database = postgres::Postgres::new(url).map_err(unreadable)?;
                Ok(Self { name: database.name().to_owned(), backend: Arc::new(database), is_remote: true, last_record })
            }
            None => {
                // An MCP client starts its servers without a shell that would expand `~`.
                let at_home = Path::new(location).strip_prefix("~").ok().zip(std::env::home_dir());
                let path = at_home.map_or(location.into(), |(rest, home)| home.join(rest));
                let name = path.to_string_lossy().into();
                Ok(Self { name, backend: Arc::new(sqlite::Sqlite::new(path)), is_remote: false, last_record })
            }
        }
    }

    /// The SQLite ledger in the user's data folder.
    ///
    /// # Errors
    /// If the user has no home folder.
    pub fn usual() -> Result<Self> {
        Self::at(data_folder()?.join("ledger.db"))
    }

    /// Its path, or its URL without the password.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Books the entries, all or none, and returns how many were not there before.
    ///
    /// # Errors
    /// If the ledger cannot be written, or is from a newer release.
    pub fn append(&self, entries: &[Entry]) -> Result<u64> {
        self.named(self.backend.append(entries, sqlite::file::PATIENCE))
    }

    /// Sums the books. A ledger that does not exist yet is empty.
    ///
    /// # Errors
    /// If the ledger cannot be read, or is from a newer release.
    pub fn savings(&self, query: &Query) -> Result<Savings> {
        let requests = self.named(self.backend.sum_requests(query))?;
        let calls = self.named(self.backend.sum_calls(query))?;
        let remedies =
            if query.by == Some(By::Remedy) { self.named(self.backend.sum_remedies(query))? } else { Vec::new() };
        let row = |(key, shares): (String, Shares)| Row {
            key: Some(key).filter(|key| !key.is_empty()),
            sums: shares.into_sums(),
        };
        Ok(Savings { remedy_rows: remedies.into_iter().map(row).collect(), ..Savings::of(requests, calls, query) })
    }

    /// The cache misses with a known cause, and the requests that cleared anew, in the query's period.
    #[doc(hidden)]
    pub fn misses(&self, query: &Query) -> Result<Vec<BookedMiss>> {
        self.named(self.backend.misses(query))
    }

    /// Copies the entries of a SQLite ledger in.
    ///
    /// # Errors
    /// If either ledger cannot be used. What was copied by then stays, and a second run adds the rest.
    pub fn import(&self, path: impl Into<PathBuf>) -> Result<Imported> {
        let path = path.into();
        let mut imported = Imported { added: 0, already_there: 0 };
        if is_meant_as_database(&path.to_string_lossy()) {
            return Err(Error { ledger: "URL".into(), cause: "only a SQLite file can be imported from".into() });
        }
        let unreadable = |cause: Failure| Error { ledger: path.display().to_string(), cause: describe(&*cause) };
        let source = sqlite::Sqlite::new(path.clone());
        for page in source.pages() {
            let page = page.map_err(unreadable)?;
            let added = self.append(&page)?;
            imported.added += added;
            imported.already_there += page.len() as u64 - added;
        }
        Ok(imported)
    }

    fn named<T>(&self, result: Result<T, Failure>) -> Result<T> {
        result.map_err(|cause| Error { ledger: self.name.clone(), cause: describe(&*cause) })
    }
}

/// Also where it is misspelled, since it may hold a password, which must not become a file's name.
fn is_meant_as_database(location: &str) -> bool {
    let text = location.to_ascii_lowercase().replace(' ', "");
    ["://", "postgres:", "postgresql:", "password="].iter().any(|sign| text.contains(sign))
}

fn data_folder() -> Result<PathBuf> {
    let strategy = etcetera::choose_base_strategy();
    let homeless =
        |_| Error { ledger: "in the data folder".into(), cause: "there is no home folder; name a ledger".into() };
    Ok(strategy.map_err(homeless)?.data_dir().join("tokwise"))
}

/// An error and those of its causes that add something.
fn describe(error: &(dyn std::error::Error + 'static)) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string) {
        if !text.contains(&cause) && !cause.starts_with("Error code") {
            text = format!("{text}: {cause}");
        }
    }
    text
}

fn newer_release(version: i64, known: usize) -> Failure {
    format!(
        "it has schema version {version}, from a newer release; this one knows version {known}, and leaves it untouched"
    )
    .into()
}
