//! A connection that is kept between uses, and that follows the path when the file is moved or replaced.
//!
//! SQLite first writes to a log beside the file, and `mv` takes only the file along. So the log is folded into the
//! file whenever a connection closes, and a connection closes as soon as it is idle or finds its file gone.

use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rusqlite::Connection;

use super::SCHEMA;
use crate::Failure;

const IDLE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Slot(Mutex<Option<Open>>);

/// A slot that one thread has to itself.
pub(super) struct Held<'s>(MutexGuard<'s, Option<Open>>);

struct Open {
    connection: Connection,
    identity: u64,
    last_used: Instant,
}

impl Drop for Open {
    fn drop(&mut self) {
        // SQLite does this itself only for the last connection, and not at all once the file has been moved.
        let _ = self.connection.busy_timeout(Duration::ZERO);
        let _ = self.connection.execute_batch("PRAGMA wal_checkpoint(PASSIVE)");
    }
}

impl Slot {
    pub fn hold(&self) -> Held<'_> {
        Held(self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub fn close_if_idle(&self) {
        let idle = self.0.try_lock().ok().and_then(|mut slot| slot.take_if(|open| open.last_used.elapsed() >= IDLE));
        // Closing waits for the disk, so the slot is free again by now.
        drop(idle);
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
        let mut open = match self.0.take().filter(|open| identity(path).is_ok_and(|now| now == open.identity)) {
            Some(open) => open,
            None => Open {
                connection: SCHEMA.open_to_write(path, lock_patience)?,
                identity: identity(path)?,
                last_used: Instant::now(),
            },
        };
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
