//! A connection that is kept between uses, and that follows the path when the file is moved or replaced.
//!
//! SQLite first writes to a log beside the file, and `mv` takes only the file along. So the log is folded into the
//! file whenever a connection closes, and a connection closes as soon as it is idle or finds its file gone.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rusqlite::Connection;

use super::SCHEMA;
use super::file::{INDEX, LOG, beside, lock_folder_of};
use crate::Failure;

const IDLE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Slot(Mutex<Option<Open>>);

/// A slot that one thread has to itself.
pub(super) struct Held<'s>(MutexGuard<'s, Option<Open>>);

struct Open {
    connection: Connection,
    file: Known,
    /// The log and its index.
    companions: Vec<Known>,
    last_used: Instant,
}

/// A file, and the path at which it was found.
struct Known {
    path: PathBuf,
    identity: u64,
}

impl Known {
    fn at(path: PathBuf) -> std::io::Result<Self> {
        Ok(Self { identity: identity(&path)?, path })
    }

    fn is_in_place(&self) -> bool {
        identity(&self.path).is_ok_and(|now| now == self.identity)
    }
}

impl Open {
    fn at(path: &Path, lock_patience: Duration) -> Result<Self, Failure> {
        let connection = SCHEMA.open_to_write(path, lock_patience)?;
        let companions = [LOG, INDEX].into_iter().filter_map(|ending| Known::at(beside(path, ending)).ok()).collect();
        Ok(Self { connection, file: Known::at(path.into())?, companions, last_used: Instant::now() })
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        // SQLite does this itself only for the last connection, and not at all once the file has been moved.
        let _ = self.connection.busy_timeout(Duration::ZERO);
        let _ = self.connection.execute_batch("PRAGMA wal_checkpoint(PASSIVE)");

        // The next file at this path would take the old log for its own, and be overwritten from it.
        if !self.file.is_in_place() {
            let _lock = lock_folder_of(&self.file.path);
            let left_behind = self.companions.iter().filter(|companion| companion.is_in_place());
            left_behind.for_each(|companion| drop(std::fs::remove_file(&companion.path)));
        }
    }
}

impl Slot {
    pub fn hold(&self) -> Held<'_> {
        Held(self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub fn close_if_idle(&self) {
        self.close_if(|open| open.last_used.elapsed() >= IDLE || !open.file.is_in_place());
    }

    pub fn close_if_moved(&self) {
        self.close_if(|open| !open.file.is_in_place());
    }

    /// A slot that is in use is left to its user, who looks after the file too.
    fn close_if(&self, is_due: impl FnOnce(&mut Open) -> bool) {
        let due = self.0.try_lock().ok().and_then(|mut slot| slot.take_if(is_due));
        // Closing waits for the disk, so the slot is free again by now.
        drop(due);
    }
}

impl Held<'_> {
    /// Does the work on the file that is at the path now. After a failure the file is opened anew.
    pub fn on<T>(
        &mut self,
        path: &Path,
        lock_patience: Duration,
        work: impl FnOnce(&mut Connection) -> rusqlite::Result<T>,
    ) -> Result<T, Failure> {
        let kept = self.0.take().filter(|open| open.file.is_in_place());
        let mut open = kept.map_or_else(|| Open::at(path, lock_patience), Ok)?;
        open.connection.busy_timeout(lock_patience)?;
        let result = work(&mut open.connection)?;
        open.last_used = Instant::now();
        *self.0 = Some(open);
        Ok(result)
    }
}

/// Changes when another file takes the path. Elsewhere than on Unix, an open file cannot be replaced.
fn identity(path: &Path) -> std::io::Result<u64> {
    #[cfg(unix)]
    return path.metadata().map(|file| std::os::unix::fs::MetadataExt::ino(&file));
    #[cfg(not(unix))]
    path.metadata().map(|_| 0)
}
