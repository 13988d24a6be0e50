//! The meter's work on requests whose answers the clients have already got.
//!
//! A proxy that only measures makes no request wait, so a quick client can get ahead of the books. Its next request
//! must still be read after the last one, or it would be taken for another conversation's.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio_util::sync::{CancellationToken, DropGuard};

/// Bodies stay in memory while they wait. So a proxy that is behind by more than this time, or by more than this
/// many jobs, gives up their order.
const PATIENCE: Duration = Duration::from_secs(5);
const MOST_JOBS: usize = 256;

/// Reading or booking one request, as something that others can wait for.
#[derive(Clone)]
pub(super) struct Job(CancellationToken);

#[derive(Default)]
pub(super) struct Backlog(Mutex<VecDeque<Job>>);

impl Job {
    /// It is done once the guard is dropped, so also after a panic.
    pub fn begin() -> (Self, DropGuard) {
        let token = CancellationToken::new();
        (Self(token.clone()), token.drop_guard())
    }

    pub async fn done(&self) {
        self.0.cancelled().await;
    }

    fn is_done(&self) -> bool {
        self.0.is_cancelled()
    }
}

impl Backlog {
    pub fn add(&self, job: Job) {
        let mut jobs = self.open_jobs();
        if jobs.len() == MOST_JOBS {
            jobs.pop_front();
        }
        jobs.push_back(job);
    }

    /// Ends once the jobs that are here by now are done. Later ones do not hold it up.
    pub fn worked_off(&self) -> impl Future<Output = ()> + use<> {
        let earlier = self.open_jobs().clone();
        let all_done = async move {
            for job in earlier {
                job.done().await;
            }
        };
        async move { _ = tokio::time::timeout(PATIENCE, all_done).await }
    }

    fn open_jobs(&self) -> MutexGuard<'_, VecDeque<Job>> {
        let mut jobs = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        jobs.retain(|job| !job.is_done());
        jobs
    }
}
