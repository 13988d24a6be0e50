//! Carries entries to the ledger or to a spool, and keeps count of those that do not arrive.

use std::path::PathBuf;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::LAST_EFFORT;
use crate::spool::{self, Spool, SpoolPaths};
use crate::{Entry, Failure, Ledger, describe};

/// Past this, entries are better off in the spool than waiting for another process's lock.
const LOCK_PATIENCE: Duration = Duration::from_secs(1);

type Warn = Box<dyn Fn(&str) + Send + Sync>;

pub(super) struct Courier {
    pub ledger: Ledger,
    paths: Result<SpoolPaths, String>,
    warn: Warn,
    /// A failure has been told, and nothing has worked since.
    is_failing: AtomicBool,
    told_of_respelling: Once,
    told_of_refusal: Once,
    pub waiting: AtomicU64,
    pub refused: AtomicU64,
    pub lost: AtomicU64,
}

impl Courier {
    pub fn new(ledger: Ledger, spool_folder: Option<PathBuf>, warn: Warn) -> Self {
        Self {
            paths: SpoolPaths::of(&ledger, spool_folder).map_err(|cause| cause.to_string()),
            ledger,
            warn,
            is_failing: false.into(),
            told_of_respelling: Once::new(),
            told_of_refusal: Once::new(),
            waiting: 0.into(),
            refused: 0.into(),
            lost: 0.into(),
        }
    }

    pub fn paths(&self) -> Result<&SpoolPaths, Failure> {
        self.paths.as_ref().map_err(|cause| cause.as_str().into())
    }

    pub fn open_spool(&self) -> Result<Spool, Failure> {
        Spool::open(&self.paths()?.waiting)
    }

    /// Makes the ledger's tables, so that a fault shows at the start and not with the first entry.
    pub fn prepare(&self) {
        self.note(self.ledger.backend.prepare(LOCK_PATIENCE));
    }

    /// Books the entries, and sets aside any that the ledger refuses for what they hold.
    pub fn deliver(&self, entries: &[Entry]) -> Result<(), Failure> {
        if self.refusal_of(entries)?.is_none() {
            return Ok(());
        }
        let mut refused = Vec::new();
        for entry in entries {
            let Some(cause) = self.refusal_of(std::slice::from_ref(entry))? else { continue };
            // A database in another encoding than UTF-8 cannot hold every name, but it can hold the figures.
            let (told, remedy) = if self.refusal_of(&[entry.in_ascii()])?.is_none() {
                (&self.told_of_respelling, "such names are booked in ASCII, as in U+0141")
            } else {
                refused.push(spool::to_json(entry));
                (&self.told_of_refusal, "such entries are set aside, and the others go on")
            };
            told.call_once(|| self.warn(&format!("ledger {} refuses an entry: {cause}; {remedy}", self.ledger.name)));
        }
        self.set_aside(&refused);
        Ok(())
    }

    /// Books the entries, or returns why the ledger will not take one of them. An error is the ledger's own fault.
    fn refusal_of(&self, entries: &[Entry]) -> Result<Option<String>, Failure> {
        match self.ledger.backend.append(entries, LOCK_PATIENCE) {
            Ok(_) => Ok(None),
            Err(failure) if self.ledger.backend.is_refusal(&failure) => Ok(Some(describe(&*failure))),
            Err(failure) => Err(failure),
        }
    }

    fn set_aside(&self, entries: &[String]) {
        if entries.is_empty() {
            return;
        }
        let all = entries.len() as u64;
        let lost = self.paths().and_then(|paths| Spool::open(&paths.refused)?.push_new(entries)).unwrap_or(all);
        self.refused.fetch_add(all - lost, Relaxed);
        self.lose(lost);
    }

    /// Gives what was set aside another try, since whatever refused it may have been mended.
    pub fn requeue_refused(&self) {
        let requeue = || -> Result<(), Failure> {
            let Some(refused) = Spool::open_existing(&self.paths()?.refused)? else { return Ok(()) };
            refused.move_to(&mut self.open_spool()?)
        };
        // After a failure they stay where they are.
        drop(requeue());
    }

    /// Puts the entries in the spool. Those for which it has no room are lost.
    pub fn keep(&self, spool: &mut Spool, entries: &[Entry]) -> Result<(), Failure> {
        let rows: Vec<String> = entries.iter().map(spool::to_json).collect();
        spool.push(&rows).map(|without_room| self.lose(without_room))
    }

    /// Books what waits in the spool, for a few seconds at most. Returns whether it is then empty.
    pub fn drain(&self, spool: &Spool) -> bool {
        let book = |rows: Vec<String>| {
            let mut entries = Vec::new();
            let mut unreadable = Vec::new();
            for row in rows {
                match spool::from_json(&row) {
                    Some(entry) => entries.push(entry),
                    None => unreadable.push(row),
                }
            }
            self.deliver(&entries).map(|()| self.set_aside(&unreadable))
        };
        let started = Instant::now();
        loop {
            match spool.hand_over(book) {
                Ok(false) => return true,
                handed => {
                    if !self.note(handed) || started.elapsed() > LAST_EFFORT {
                        return false;
                    }
                }
            }
        }
    }

    pub fn warn(&self, text: &str) {
        (self.warn)(text);
    }

    /// Tells the first failure of a row of them. Returns whether it worked.
    pub fn note<T>(&self, result: Result<T, Failure>) -> bool {
        let was_failing = self.is_failing.swap(result.is_err(), Relaxed);
        let Err(error) = self.ledger.named(result) else { return true };
        if !was_failing {
            self.warn(&format!("{error}; traffic goes on, and its entries wait"));
        }
        false
    }

    pub fn lose(&self, entries: u64) {
        if entries > 0 && self.lost.fetch_add(entries, Relaxed) == 0 {
            self.warn("neither the ledger nor the spool can take more entries, so new ones are lost");
        }
    }

    /// Says at the end how many entries are not in the ledger, and where they are.
    pub fn tell_what_is_missing(&self) {
        let missing = [
            (&self.waiting, "left in the spool, to be booked when tokwise next writes to this ledger"),
            (&self.refused, "refused by the ledger and set aside, to be tried again when tokwise next starts"),
            (&self.lost, "lost"),
        ];
        for (count, fate) in missing {
            match count.load(Relaxed) {
                0 => {}
                1 => self.warn(&format!("1 entry is {fate}")),
                count => self.warn(&format!("{} entries are {fate}", tokwise::grouped(count))),
            }
        }
    }
}
