//! Why requests pass with nothing cleared. Each front end adds what its user can do about that.

use std::collections::HashSet;

use tokwise::prune::Reason;
use tokwise::results::with_hint;

/// Past this many different reasons and models, no more are told.
const MOST_TOLD: usize = 64;

/// A request of which nothing was cleared.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Unpruned {
    /// Why.
    pub reason: Reason,
    /// The model that it asked for.
    pub model: String,
}

impl Unpruned {
    /// Whether the reason will hold for the conversation's later requests too.
    pub fn is_lasting(&self) -> bool {
        matches!(self.reason, Reason::PrefixBound | Reason::ServerHoldsHistory)
    }

    /// Whether the reason was a warning when it first came up, so that a log need not end with it again.
    pub fn was_warned_of(&self) -> bool {
        self.is_lasting() || calls_for_a_notice(self.reason)
    }

    /// The reason in words, and then the front end's hint.
    pub fn explain(&self, hint: Option<&str>) -> String {
        let reason = if self.reason == Reason::PrefixBound {
            format!("{} binds its reasoning to the history, so that is not edited", self.model)
        } else {
            self.reason.to_string()
        };
        with_hint(reason, hint)
    }
}

/// Whether a user should hear of this reason even while other results are being cleared.
pub(crate) fn calls_for_a_notice(reason: Reason) -> bool {
    matches!(
        reason,
        Reason::Window | Reason::StateOutOfReach | Reason::UnknownSize | Reason::Signed | Reason::ServerCalls
    )
}

/// What a meter has seen of that.
#[derive(Default)]
pub(crate) struct Reasons {
    has_cleared: bool,
    told: HashSet<(&'static str, String)>,
    /// Agents also send small requests on the side, so the largest one speaks for a run.
    largest: Option<Unpruned>,
    largest_bytes: usize,
}

impl Reasons {
    pub fn note_clearing(&mut self) {
        self.has_cleared = true;
    }

    /// Notes a request of this many bytes. Returns whether its reason is news to the user.
    pub fn note(&mut self, request: &Unpruned, bytes: usize) -> bool {
        if bytes >= self.largest_bytes {
            self.largest_bytes = bytes;
            self.largest = Some(request.clone());
        }
        // Nobody expects a clearing where there are no results.
        let goes_without_saying = request.reason == Reason::NoResults || calls_for_a_notice(request.reason);
        let model = if request.is_lasting() { request.model.clone() } else { String::new() };
        (request.is_lasting() || !(self.has_cleared || goes_without_saying))
            && self.told.len() < MOST_TOLD
            && self.told.insert((request.reason.code(), model))
    }

    /// Why no request at all has had anything cleared, if that is so. It is given once.
    pub fn take_verdict(&mut self) -> Option<Unpruned> {
        self.largest.take().filter(|_| !self.has_cleared)
    }
}
