//! The budgets of a meter, with what other processes have booked against them in its ledger.
//!
//! The ledger is read when a request comes and the last reading is old, on a thread of its own. So a database that
//! hangs delays requests once, and they then go on from the last sum.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tokwise::budget::{Accounts, Budget};
use tokwise_ledger::{Booker, Ledger};

/// A reading is good for this long, or for this many times as long as it took, so that a large ledger is left in peace.
const GOOD_FOR: Duration = Duration::from_millis(250);
const TIMES_ITS_DURATION: u32 = 10;
const PATIENCE: Duration = Duration::from_secs(1);
/// Without the first reading there is no sum to go on from.
const FIRST_PATIENCE: Duration = Duration::from_secs(5);
/// A reading that takes this long is given up, and another begins.
const LONGEST_READING: Duration = Duration::from_secs(60);

/// Some budgets, and what has been spent of them.
pub struct Allowance {
    pub(crate) accounts: Accounts,
    pub(crate) booker: Booker,
    readings: Mutex<Readings>,
    reading_ended: Condvar,
}

#[derive(Default)]
struct Readings {
    under_way_since: Option<Instant>,
    /// `None` before the first has ended.
    next_due: Option<Instant>,
    /// The last one failed or was late, so nobody waits for the next.
    is_away: bool,
    warning: Option<String>,
}

impl Readings {
    fn note_away(&mut self, cause: &str) {
        if !std::mem::replace(&mut self.is_away, true) {
            self.warning = Some(format!("budgets go on from the last sum that is known, since {cause}"));
        }
    }
}

impl Allowance {
    /// `None` without budgets.
    pub fn of(budgets: Vec<Budget>) -> Option<Arc<Self>> {
        (!budgets.is_empty()).then(|| {
            Arc::new(Self {
                accounts: Accounts::new(budgets),
                booker: Booker::random(),
                readings: Mutex::default(),
                reading_ended: Condvar::new(),
            })
        })
    }

    /// Brings the sums of others up to date, as far as that can be done in time.
    pub(crate) fn catch_up(self: &Arc<Self>, ledger: &Ledger, at: Timestamp) {
        if !self.accounts.budgets().iter().any(Budget::is_shared) {
            return;
        }
        let mut readings = self.readings();
        let is_due = match readings.under_way_since {
            Some(since) => since.elapsed() > LONGEST_READING,
            None => readings.next_due.is_none_or(|due| due <= Instant::now()),
        };
        if is_due {
            readings.under_way_since = Some(Instant::now());
            let reader = self.clone();
            let ledger = ledger.clone();
            std::thread::spawn(move || reader.read(&ledger, at));
        }
        let Some(since) = readings.under_way_since.filter(|_| !readings.is_away) else { return };
        let patience = if readings.next_due.is_none() { FIRST_PATIENCE } else { PATIENCE };
        let is_under_way = |readings: &mut Readings| readings.under_way_since == Some(since);
        let waited =
            self.reading_ended.wait_timeout_while(readings, patience.saturating_sub(since.elapsed()), is_under_way);
        let (mut readings, wait) = waited.unwrap_or_else(PoisonError::into_inner);
        if wait.timed_out() {
            readings.note_away("the ledger is slow to answer");
        }
    }

    fn read(&self, ledger: &Ledger, at: Timestamp) {
        let started = Instant::now();
        let mut shared = self.accounts.budgets().iter().enumerate().filter(|(_, budget)| budget.is_shared());
        let read: tokwise_ledger::Result<()> = shared.try_for_each(|(index, budget)| {
            let since = budget.start_of_period(at);
            let sums = ledger.spent_by_others(self.booker, budget.label_key(), since)?;
            self.accounts.note_others(index, since, sums);
            Ok(())
        });

        let mut readings = self.readings();
        let took = started.elapsed();
        readings.under_way_since = None;
        match read {
            Ok(()) => {
                // Requests wait for the ledger again only once it has answered in time.
                if took <= PATIENCE {
                    readings.is_away = false;
                }
                readings.next_due = Some(Instant::now() + GOOD_FOR.max(took.min(PATIENCE) * TIMES_ITS_DURATION));
            }
            Err(error) => {
                readings.note_away(&format!("it cannot be read: {error}"));
                readings.next_due = Some(Instant::now() + PATIENCE);
            }
        }
        self.reading_ended.notify_all();
    }

    /// What the user should be told since the last call.
    pub(crate) fn take_warnings(&self) -> Vec<String> {
        let of_the_ledger = self.readings().warning.take();
        of_the_ledger.into_iter().chain(self.accounts.take_warnings()).collect()
    }

    fn readings(&self) -> MutexGuard<'_, Readings> {
        self.readings.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
