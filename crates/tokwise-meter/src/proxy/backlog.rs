//! The answers that have ended, and are not booked yet.
//!
//! A proxy that only measures makes no request wait, so a quick client can get ahead of the books. Its next request
//! must still be read after the last one, or it would be taken for another conversation's.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio_util::sync::CancellationToken;

/// Bodies stay in memory while they wait, so a store that hangs holds none up for longer than this.
const PATIENCE: Duration = Duration::from_secs(5);

/// Each token is cancelled once its answer has been booked.
#[derive(Default)]
pub(super) struct Backlog(Mutex<Vec<CancellationToken>>);

impl Backlog {
    pub fn add(&self, booked: CancellationToken) {
        self.unbooked().push(booked);
    }

    /// Ends once the answers that have ended by now are booked. Later ones do not hold it up.
    pub fn worked_off(&self) -> impl Future<Output = ()> + use<> {
        let earlier = self.unbooked().clone();
        let all_booked = async move {
            for booked in earlier {
                booked.cancelled().await;
            }
        };
        async move { _ = tokio::time::timeout(PATIENCE, all_booked).await }
    }

    fn unbooked(&self) -> MutexGuard<'_, Vec<CancellationToken>> {
        let mut answers = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        answers.retain(|booked| !booked.is_cancelled());
        answers
    }
}
