//! Books entries in the background, so that live traffic never waits for a ledger or fails with it.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crate::spool::Spool;
use crate::{Entry, Failure, Ledger, data_folder};

/// The most entries that wait in memory.
const QUEUE: usize = 20_000;
const RETRY: Duration = Duration::from_millis(500);
/// How long a process that is ending goes on emptying the spool.
const LAST_EFFORT: Duration = Duration::from_secs(3);

/// A thread that books entries. For PostgreSQL they first go to a spool on disk, where they wait while the
/// database is away. Dropping it books what is queued.
pub struct Writer {
    queue: Mutex<Option<(SyncSender<Entry>, JoinHandle<()>)>>,
    shared: Arc<Shared>,
}

struct Shared {
    ledger: Ledger,
    warn: Box<dyn Fn(&str) + Send + Sync>,
    /// A failure has been told, and nothing has worked since.
    is_failing: AtomicBool,
    waiting: AtomicU64,
    lost: AtomicU64,
}

impl Writer {
    /// `warn` is told once when the ledger starts to fail, and of entries that are lost. `spool_folder` defaults
    /// to the user's data folder.
    pub fn start(ledger: Ledger, spool_folder: Option<PathBuf>, warn: impl Fn(&str) + Send + Sync + 'static) -> Self {
        let shared = Arc::new(Shared {
            ledger,
            warn: Box::new(warn),
            is_failing: false.into(),
            waiting: 0.into(),
            lost: 0.into(),
        });
        let ((sender, entries), worker) = (sync_channel(QUEUE), shared.clone());
        let thread =
            std::thread::spawn(move || match worker.ledger.is_remote.then(|| worker.open_spool(spool_folder)) {
                Some(Ok(spools)) => worker.write_through_spool(&entries, spools),
                Some(Err(cause)) => {
                    (worker.warn)(&format!(
                        "no spool can be kept, so entries wait only in memory while the database is away: {cause}"
                    ));
                    worker.write_directly(&entries);
                }
                None => worker.write_directly(&entries),
            });
        Self { queue: Mutex::new(Some((sender, thread))), shared }
    }

    /// Queues an entry, without waiting.
    pub fn book(&self, entry: Entry) {
        if self
            .queue
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .as_ref()
            .is_none_or(|(sender, _)| sender.try_send(entry).is_err())
        {
            self.shared.lose(1);
        }
    }

    /// The entries that wait for the ledger to come back.
    pub fn waiting(&self) -> u64 {
        self.shared.waiting.load(Relaxed)
    }

    /// The entries that could not be kept anywhere.
    pub fn lost(&self) -> u64 {
        self.shared.lost.load(Relaxed)
    }

    /// Books what is queued, and stops.
    pub fn finish(&self) {
        if let Some((sender, thread)) = self.queue.lock().unwrap_or_else(PoisonError::into_inner).take() {
            drop(sender);
            drop(thread.join());
        }
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.finish();
    }
}

impl Shared {
    fn lose(&self, entries: u64) {
        if entries > 0 && self.lost.fetch_add(entries, Relaxed) == 0 {
            (self.warn)("there is no more room for entries that wait for the ledger, so new ones are lost");
        }
    }

    /// Returns whether it worked.
    fn note<T>(&self, result: Result<T, impl std::fmt::Display>, consequence: &str) -> bool {
        if let (Err(error), false) = (&result, self.is_failing.swap(result.is_err(), Relaxed)) {
            (self.warn)(&format!("{error}; traffic goes on, {consequence}"));
        }
        result.is_ok()
    }

    fn write_directly(&self, entries: &Receiver<Entry>) {
        const CONSEQUENCE: &str = "and is not booked unless that is mended before tokwise ends";
        self.note(self.ledger.named(self.ledger.backend.prepare()), CONSEQUENCE);
        let mut batch = Vec::new();
        loop {
            let next = if batch.is_empty() { entries.recv().map_err(Into::into) } else { entries.recv_timeout(RETRY) };
            let is_last = matches!(next, Err(RecvTimeoutError::Disconnected));
            batch.extend(next.into_iter().chain(entries.try_iter().take(QUEUE)));
            if batch.is_empty() || self.note(self.ledger.append(&batch), CONSEQUENCE) {
                batch.clear();
            }
            self.lose(batch.drain(batch.len().min(QUEUE)..).len() as u64);
            self.waiting.store(batch.len() as u64, Relaxed);
            if is_last {
                return;
            }
        }
    }

    /// One connection fills the spool and another drains it, so a database that hangs delays no entry.
    fn open_spool(&self, folder: Option<PathBuf>) -> Result<[Spool; 2], Failure> {
        let path = Spool::path(&self.ledger, folder.map_or_else(data_folder, Ok)?);
        Ok([Spool::open(&path)?, Spool::open(&path)?])
    }

    fn write_through_spool(self: &Arc<Self>, entries: &Receiver<Entry>, [mut inlet, outlet]: [Spool; 2]) {
        let ((wake, woken), (draining, drained)) = (sync_channel::<()>(1), sync_channel::<()>(0));
        let drainer = self.clone();
        std::thread::spawn(move || {
            drainer.drain(&outlet, &woken);
            drop(draining);
        });
        while let Ok(first) = entries.recv() {
            let batch: Vec<Entry> = [first].into_iter().chain(entries.try_iter().take(QUEUE)).collect();
            // Where the disk fails, the database may still be there.
            let unspooled = inlet.push(&batch).or_else(|_| self.ledger.append(&batch).map(|_| 0));
            self.lose(unspooled.unwrap_or(batch.len() as u64));
            self.waiting.store(inlet.depth().unwrap_or(0), Relaxed);
            let _ = wake.try_send(());
        }
        drop(wake);
        // The entries are safe on disk, so a database that hangs does not hold up the process's end.
        let is_late = drained.recv_timeout(LAST_EFFORT) == Err(RecvTimeoutError::Timeout);
        if let Some(left) = inlet.depth().ok().filter(|&left| left > 0 && (is_late || self.is_failing.load(Relaxed))) {
            (self.warn)(&format!(
                "{left} entries stay in the spool, and are booked when tokwise next runs with this ledger"
            ));
        }
    }

    fn drain(&self, spool: &Spool, woken: &Receiver<()>) {
        const CONSEQUENCE: &str = "and its entries wait in the spool";
        self.note(self.ledger.named(self.ledger.backend.prepare()), CONSEQUENCE);
        loop {
            let is_last = woken.recv_timeout(RETRY) == Err(RecvTimeoutError::Disconnected);
            let started = Instant::now();
            let has_worked = loop {
                match spool.forward(&self.ledger) {
                    Ok(false) => break true,
                    forwarded => {
                        if !self.note(forwarded, CONSEQUENCE) || started.elapsed() > LAST_EFFORT {
                            break false;
                        }
                    }
                }
            };
            self.waiting.store(spool.depth().unwrap_or(0), Relaxed);
            if is_last {
                return;
            }
            // A pause gathers entries into batches, and spares a database that is away.
            std::thread::sleep(if has_worked { RETRY / 25 } else { RETRY });
        }
    }
}
