//! Why a policy did what it did.

use std::fmt;

use crate::grouped;

/// Why a policy cleared something new, or why it did not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reason {
    /// Cleared: the unprotected results reached the minimum.
    Threshold,
    /// Cleared: the request has no cached history to lose.
    NoCacheToLose,
    /// Cleared: the smaller reads will soon pay for rewriting the cache.
    PaysBack,
    /// Cleared: the request would have filled the window.
    Window,
    /// No policy is on.
    Off,
    /// The provider's server is asked to clear instead.
    ProviderClears,
    /// The model binds its reasoning to the history.
    PrefixBound,
    /// There are too few user turns.
    #[non_exhaustive]
    TooFewTurns {
        /// How many there are.
        turns: usize,
    },
    /// There are no tool results.
    NoResults,
    /// Every result is protected, unread, kept, or no larger than the placeholder.
    NothingToClear,
    /// The unprotected results hold less than the minimum.
    #[non_exhaustive]
    BelowMinimum {
        /// How much they hold.
        tokens: u64,
    },
    /// Rewriting the warm cache would cost more than it saves.
    CacheIsWarm,
    /// The shared state is out of reach.
    StateOutOfReach,
    /// The request redeems a token of an earlier attempt, whose history it must match.
    Retry,
    /// A clearing would rewrite something whose size is unknown, such as a PDF, so its price is unknown too.
    UnknownSize,
    /// The agent has asked again for so many cleared results that another clearing would not pay.
    RepeatsEatSaving,
    /// The request goes on from a history that the provider's server holds. Only live traffic gets this reason.
    ServerHoldsHistory,
    /// The request is signed, so its body must stay as it is. Only live traffic gets this reason.
    Signed,
    /// The history has calls of the provider's own tools, so it is not known what its server would clear.
    ServerCalls,
    /// What is left of the promised margin would not bear a clearing that fails. Only live traffic gets this reason.
    NoMargin,
    /// The provider's clearing has failed, and is stopped for a time. Only live traffic gets this reason.
    Stopped,
}

impl Reason {
    /// A short stable name, such as `cache-is-warm`.
    pub fn code(self) -> &'static str {
        match self {
            Self::Threshold => "threshold",
            Self::NoCacheToLose => "no-cache-to-lose",
            Self::PaysBack => "pays-back",
            Self::Window => "window",
            Self::Off => "off",
            Self::ProviderClears => "provider-clears",
            Self::PrefixBound => "prefix-bound",
            Self::TooFewTurns { .. } => "too-few-turns",
            Self::NoResults => "no-results",
            Self::NothingToClear => "nothing-to-clear",
            Self::BelowMinimum { .. } => "below-minimum",
            Self::CacheIsWarm => "cache-is-warm",
            Self::StateOutOfReach => "state-out-of-reach",
            Self::Retry => "retry",
            Self::UnknownSize => "unknown-size",
            Self::RepeatsEatSaving => "repeats-eat-saving",
            Self::ServerHoldsHistory => "server-holds-history",
            Self::Signed => "signed",
            Self::ServerCalls => "server-calls",
            Self::NoMargin => "no-margin",
            Self::Stopped => "stopped",
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match *self {
            Self::Threshold => "the results beyond the protected newest ones reached the minimum",
            Self::NoCacheToLose => "the history is not in the prompt cache, so clearing loses nothing",
            Self::PaysBack => "smaller reads will soon pay for rewriting the prompt cache",
            Self::Window => "the request would have filled the window; this is outside the promise on cost",
            Self::Off => "no policy is on",
            Self::ProviderClears => "the provider's server is asked to clear",
            Self::PrefixBound => "this model binds its reasoning to the history, so that is not edited",
            Self::TooFewTurns { turns } => return write!(formatter, "too few user turns ({turns})"),
            Self::NoResults => "the request has no tool results",
            Self::NothingToClear => "every result is among the protected newest ones, unread, kept or tiny",
            Self::BelowMinimum { tokens } => {
                return write!(formatter, "the unprotected results hold only {} tokens", grouped(tokens));
            }
            Self::CacheIsWarm => "rewriting the warm prompt cache would not pay within the promise",
            Self::UnknownSize => {
                "the warm prompt cache holds something of unknown size, so a rewrite has no known price"
            }
            Self::RepeatsEatSaving => "the agent asks again for cleared results so often that clearing would not pay",
            Self::ServerHoldsHistory => "the provider's server holds the history, so no old result is in the request",
            Self::Signed => {
                "a signed request is only measured, since an edit would void the signature; a Bearer key allows edits"
            }
            Self::ServerCalls => "the history has calls of the provider's own tools, so its clearing cannot be steered",
            Self::NoMargin => "what is left of the promised margin would not bear a clearing that fails",
            Self::Stopped => "the provider's clearing has failed, and is stopped for a time",
            Self::StateOutOfReach => "the shared state is out of reach, so nothing new is cleared",
            Self::Retry => "the request goes on from an earlier attempt and must match it, so nothing new is cleared",
        })
    }
}
