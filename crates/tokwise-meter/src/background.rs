//! Answers that run in the background. The request that begins one waits here until a later one fetches its usage.

use std::collections::VecDeque;

use jiff::{SignedDuration, Timestamp};
use tokwise::Usage;

use crate::Prepared;

/// Past this many, or this long, a request is booked as having reported no usage.
const MOST_WAITING: usize = 4096;
const LONGEST_WAIT: SignedDuration = SignedDuration::from_hours(24);
/// Requests are settled on several threads, so a usage can come just before its request. This many are kept for that.
const MOST_EARLY: usize = 64;

/// Both lists are oldest first.
#[derive(Default)]
pub(crate) struct Background {
    waiting: VecDeque<Waiting>,
    early: VecDeque<(String, Usage)>,
}

struct Waiting {
    id: String,
    since: Timestamp,
    request: Prepared,
}

impl Background {
    /// Returns the request at once if its usage is here already.
    pub fn wait(&mut self, id: String, request: Prepared, since: Timestamp) -> Option<(Prepared, Usage)> {
        if let Some(index) = self.early.iter().position(|(other, _)| *other == id) {
            return self.early.remove(index).map(|(_, usage)| (request, usage));
        }
        self.waiting.push_back(Waiting { id, since, request });
        None
    }

    /// Returns the request that began this answer, only the first time that its usage comes.
    pub fn deliver(&mut self, id: &str, usage: Usage) -> Option<(Prepared, Usage)> {
        if let Some(index) = self.waiting.iter().position(|waiting| waiting.id == id) {
            return self.waiting.remove(index).map(|waiting| (waiting.request, usage));
        }
        self.early.drain(..(self.early.len() + 1).saturating_sub(MOST_EARLY));
        self.early.push_back((id.into(), usage));
        None
    }

    /// Those that have waited too long, and as many as make room for one more.
    pub fn take_overdue(&mut self, now: Timestamp) -> Vec<Prepared> {
        let too_old =
            self.waiting.iter().take_while(|waiting| now.duration_since(waiting.since) > LONGEST_WAIT).count();
        let too_many = (self.waiting.len() + 1).saturating_sub(MOST_WAITING);
        self.waiting.drain(..too_old.max(too_many)).map(|waiting| waiting.request).collect()
    }

    pub fn take_all(&mut self) -> Vec<Prepared> {
        self.waiting.drain(..).map(|waiting| waiting.request).collect()
    }
}
