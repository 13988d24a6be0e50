use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::Failure;

const REST: Duration = Duration::from_secs(2);

/// Leaves a store alone for a moment after it has failed, so that not every request waits for it to fail again.
#[derive(Default)]
pub(crate) struct Rest(Mutex<Option<Instant>>);

impl Rest {
    pub fn attempt<T>(&self, work: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
        let until = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if until().is_some_and(|until| Instant::now() < until) {
            return Err("it has just failed".into());
        }
        work().inspect_err(|_| *until() = Some(Instant::now() + REST))
    }
}
