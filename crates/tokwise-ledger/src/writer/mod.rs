//! Books entries in the background, so that live traffic never waits for a ledger or fails with it.
//!
//! Entries for a file go straight to it, and to a spool only while it cannot be written. Entries for PostgreSQL
//! always pass through the spool, since a database can hang for a long time before it fails.

mod courier;

use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::JoinHandle;
use std::time::Duration;

use crate::spool::{Spool, SpoolPaths};
use crate::{Entry, Failure, Ledger};
use courier::Courier;

/// The most entries that wait in memory.
const QUEUE: usize = 20_000;
const RETRY: Duration = Duration::from_millis(500);
/// How long a process that is ending goes on emptying the spool.
const LAST_EFFORT: Duration = Duration::from_secs(3);

/// A thread that books entries. Dropping it books what is queued.
pub struct Writer {
    running: Mutex<Option<Running>>,
    courier: Arc<Courier>,
}

struct Running {
    queue: SyncSender<Entry>,
    thread: JoinHandle<()>,
}

impl Writer {
    /// `warn` is told once when the ledger starts to fail, and at the end how many entries are not in it.
    /// `spool_folder` defaults to the user's data folder.
    pub fn start(ledger: Ledger, spool_folder: Option<PathBuf>, warn: impl Fn(&str) + Send + Sync + 'static) -> Self {
        let courier = Arc::new(Courier::new(ledger, spool_folder, Box::new(warn)));
        let (queue, entries) = sync_channel(QUEUE);
        let worker = courier.clone();
        let thread = std::thread::spawn(move || write(&worker, &entries));
        Self { running: Mutex::new(Some(Running { queue, thread })), courier }
    }

    /// The ledger that it writes to.
    pub fn ledger(&self) -> &Ledger {
        &self.courier.ledger
    }

    /// Queues an entry, without waiting.
    pub fn book(&self, entry: Entry) {
        let running = self.running.lock().unwrap_or_else(PoisonError::into_inner);
        if running.as_ref().is_none_or(|running| running.queue.try_send(entry).is_err()) {
            self.courier.lose(1);
        }
    }

    /// The entries that wait for the ledger to come back.
    pub fn waiting(&self) -> u64 {
        self.courier.waiting.load(Relaxed)
    }

    /// The entries that the ledger has refused, and that are kept beside the spool.
    pub fn refused(&self) -> u64 {
        self.courier.refused.load(Relaxed)
    }

    /// The entries that could not be kept anywhere.
    pub fn lost(&self) -> u64 {
        self.courier.lost.load(Relaxed)
    }

    /// Books what is queued, and stops.
    pub fn finish(&self) {
        let running = self.running.lock().unwrap_or_else(PoisonError::into_inner).take();
        if let Some(Running { queue, thread }) = running {
            drop(queue);
            drop(thread.join());
        }
    }

    /// How many entries for this ledger are in its spools, and so not in its sums.
    pub fn left_in_spools(ledger: &Ledger, spool_folder: Option<PathBuf>) -> u64 {
        let depth = |path: &PathBuf| Spool::depth_at(path).ok();
        let paths = SpoolPaths::of(ledger, spool_folder);
        paths.iter().flat_map(|paths| [&paths.waiting, &paths.refused]).filter_map(depth).sum()
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.finish();
    }
}

fn write(courier: &Arc<Courier>, entries: &Receiver<Entry>) {
    courier.requeue_refused();
    if !courier.ledger.is_remote {
        write_directly(courier, entries);
    } else if let Err(cause) = write_through_spool(courier, entries) {
        courier
            .warn(&format!("no spool can be kept, so entries wait only in memory while the database is away: {cause}"));
        write_directly(courier, entries);
    }
    courier.tell_what_is_missing();
}

fn write_directly(courier: &Courier, entries: &Receiver<Entry>) {
    courier.prepare();
    let mut spool = None;
    let mut in_memory = Vec::new();
    loop {
        let next = entries.recv_timeout(RETRY);
        let is_last = next == Err(RecvTimeoutError::Disconnected);
        in_memory.extend(next.into_iter().chain(entries.try_iter().take(QUEUE)));

        if in_memory.is_empty() || courier.note(courier.deliver(&in_memory)) {
            in_memory.clear();
            // Another process may have left entries behind.
            spool = spool.or_else(|| Spool::open_existing(&courier.paths().ok()?.waiting).ok()?);
            spool.iter().for_each(|spool| _ = courier.drain(spool));
        } else {
            spool = spool.or_else(|| courier.open_spool().ok());
            if spool.as_mut().is_some_and(|spool| courier.keep(spool, &in_memory).is_ok()) {
                in_memory.clear();
            }
        }
        let room = if is_last { 0 } else { QUEUE };
        courier.lose(in_memory.drain(room.min(in_memory.len())..).len() as u64);
        let spooled = spool.as_ref().and_then(|spool| spool.depth().ok()).unwrap_or(0);
        courier.waiting.store(spooled + in_memory.len() as u64, Relaxed);
        if is_last {
            return;
        }
        courier.ledger.backend.close_if_idle();
    }
}

/// This thread fills the spool and another drains it, so a database that hangs delays no entry.
fn write_through_spool(courier: &Arc<Courier>, entries: &Receiver<Entry>) -> Result<(), Failure> {
    let mut inlet = courier.open_spool()?;
    let outlet = courier.open_spool()?;
    let (wake, woken) = sync_channel::<()>(1);
    let (draining, drained) = sync_channel::<()>(0);
    let drainer = courier.clone();
    std::thread::spawn(move || {
        keep_draining(&drainer, &outlet, &woken);
        drop(draining);
    });
    while let Ok(first) = entries.recv() {
        let batch: Vec<Entry> = [first].into_iter().chain(entries.try_iter().take(QUEUE)).collect();
        // Where the disk fails, the database may still be there.
        if courier.keep(&mut inlet, &batch).or_else(|_| courier.deliver(&batch)).is_err() {
            courier.lose(batch.len() as u64);
        }
        courier.waiting.store(inlet.depth().unwrap_or(0), Relaxed);
        let _ = wake.try_send(());
    }
    drop(wake);
    // The entries are safe on disk, so a database that hangs does not hold up the process's end.
    let _ = drained.recv_timeout(LAST_EFFORT);
    Ok(())
}

fn keep_draining(courier: &Courier, spool: &Spool, woken: &Receiver<()>) {
    courier.prepare();
    loop {
        let is_last = woken.recv_timeout(RETRY) == Err(RecvTimeoutError::Disconnected);
        let has_worked = courier.drain(spool);
        courier.waiting.store(spool.depth().unwrap_or(0), Relaxed);
        if is_last {
            return;
        }
        // A pause gathers entries into batches, and spares a database that is away.
        std::thread::sleep(if has_worked { RETRY / 25 } else { RETRY });
    }
}
