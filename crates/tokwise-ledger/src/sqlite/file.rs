//! Opens one of our SQLite files: private to its owner, migrated, and safe for many processes.

use std::fs::{DirBuilder, File, OpenOptions, TryLockError};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};

use crate::{Failure, newer_release};

/// How long a caller who is not in live traffic waits for another process's lock.
pub(crate) const PATIENCE: Duration = Duration::from_secs(20);

/// What SQLite appends to a file's name for its log, and for the log's index.
pub(super) const LOG: &str = "-wal";
pub(super) const INDEX: &str = "-shm";

pub(crate) struct Schema {
    /// Tells our files from other programs'.
    pub application_id: i32,
    /// The file's version is the number of these that it has had. Never edit a released one.
    pub migrations: &'static [&'static str],
}

impl Schema {
    pub fn open_to_write(&self, path: &Path, patience: Duration) -> Result<Connection, Failure> {
        create_private(path)?;
        let mut connection = connect(path, patience)?;
        let version = self.version(&connection)?;
        // Switching to the write-ahead log does not wait for other processes by itself.
        let started = Instant::now();
        while let Err(error) = connection.pragma_update(None, "journal_mode", "WAL") {
            if error.sqlite_error_code() != Some(ErrorCode::DatabaseBusy) || started.elapsed() > patience {
                return Err(error.into());
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        connection.pragma_update(None, "synchronous", "NORMAL")?;
        if version < self.migrations.len() {
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            self.migrations[self.version(&transaction)?..]
                .iter()
                .try_for_each(|migration| transaction.execute_batch(migration))?;
            transaction.pragma_update(None, "application_id", self.application_id)?;
            transaction.pragma_update(None, "user_version", self.migrations.len() as i64)?;
            transaction.commit()?;
        }
        Ok(connection)
    }

    /// `None` where nothing has been written yet. An older file is not migrated, since it may be read-only or in use
    /// by an older release, so it can lack what later migrations add.
    pub fn open_to_read(&self, path: &Path) -> Result<Option<Connection>, Failure> {
        if !path.try_exists()? {
            return Ok(None);
        }
        let connection = connect(path, PATIENCE)?;
        Ok((self.version(&connection)? > 0).then_some(connection))
    }

    fn version(&self, connection: &Connection) -> Result<usize, Failure> {
        let facts = "SELECT *, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id, pragma_user_version";
        match connection.query_row(facts, [], |row| <(i32, i64, i64)>::try_from(row))? {
            (id, version, _) if id == self.application_id && version > self.migrations.len() as i64 => {
                Err(newer_release(version, self.migrations.len()))
            }
            (0, 0, 0) => Ok(0),
            (id, version @ 0.., _) if id == self.application_id => Ok(version as usize),
            _ => Err("it is another program's database".into()),
        }
    }
}

fn connect(path: &Path, patience: Duration) -> Result<Connection, Failure> {
    if path.is_dir() {
        return Err("it is a folder, not a file".into());
    }
    // An absolute path is never taken for `:memory:` or a URI.
    let connection = Connection::open_with_flags(
        std::path::absolute(path)?,
        OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX,
    )?;
    connection.busy_timeout(patience)?;
    Ok(connection)
}

fn create_private(path: &Path) -> std::io::Result<()> {
    let mut folders = DirBuilder::new();
    let mut file = OpenOptions::new();
    #[cfg(unix)]
    {
        std::os::unix::fs::DirBuilderExt::mode(&mut folders, 0o700);
        std::os::unix::fs::OpenOptionsExt::mode(&mut file, 0o600);
    }
    // Closing a file drops this process's locks on it, so none is opened while another thread creates it,
    // and one that exists is never opened here.
    static CREATING: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _one_thread_at_a_time = CREATING.lock();
    if path.exists() {
        return Ok(());
    }
    let path = std::path::absolute(path)?;
    folders.recursive(true).create(path.parent().unwrap_or(&path))?;

    // A file that was moved away leaves the index of its log behind. A process that still has that file open goes
    // on using the index, so the new file must get one of its own.
    let lock = lock_folder_of(&path);
    if lock.is_some() && !path.exists() {
        drop(std::fs::remove_file(beside(&path, INDEX)));
    }
    match file.write(true).create_new(true).open(&path) {
        Err(error) if error.kind() != std::io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}

/// The path of the log or the index that belongs to a file.
pub(super) fn beside(path: &Path, ending: &str) -> PathBuf {
    // SQLite keeps them beside the file that a link leads to.
    let mut name = path.canonicalize().unwrap_or_else(|_| path.into()).into_os_string();
    name.push(ending);
    name.into()
}

/// Keeps our other processes from making a new log or index while this one removes an old one.
/// They hold the lock for an instant. Another program may hold it for good, so the wait is short.
pub(super) fn lock_folder_of(path: &Path) -> Option<File> {
    let folder = File::open(std::path::absolute(path).ok()?.parent()?).ok()?;
    let started = Instant::now();
    loop {
        match folder.try_lock() {
            Err(TryLockError::WouldBlock) if started.elapsed() < Duration::from_millis(500) => {
                std::thread::sleep(Duration::from_millis(1));
            }
            tried => return tried.ok().map(|()| folder),
        }
    }
}
