use std::fmt;

use crate::grouped;

/// Why a policy cleared something new, or why it did not. As text it names the option that would change that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reason {
    /// Cleared: the unprotected results reached the minimum.
    Threshold,
    /// Cleared: the request has no cached history to lose.
    NoCacheToLose,
    /// Cleared: the smaller reads will soon pay for rewriting the cache.
    PaysBack,
    /// Cleared: the request would not have fitted the window.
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
}

impl fmt::Display for Reason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match *self {
            Self::Threshold => "the results beyond the protected newest ones reached the minimum",
            Self::NoCacheToLose => "the history is not in the prompt cache, so clearing loses nothing",
            Self::PaysBack => "smaller reads will soon pay for rewriting the prompt cache",
            Self::Window => "the request would not have fitted the window; this is outside the promise on cost",
            Self::Off => "no policy is on; --policy chooses one",
            Self::ProviderClears => "the provider's server is asked to clear",
            Self::PrefixBound => {
                "this model binds its reasoning to the history, so that is not edited; --provider-clearing (Anthropic) or --unbound changes that"
            }
            Self::TooFewTurns { turns } => return write!(formatter, "too few user turns ({turns}); --min-turns changes that"),
            Self::NoResults => "the request has no tool results",
            Self::NothingToClear => {
                "every result is among the protected newest ones, unread, kept or tiny; --protect and --keep-tool change that"
            }
            Self::BelowMinimum { tokens } => {
                return write!(formatter, "the unprotected results hold only {} tokens; --minimum changes that", grouped(tokens));
            }
            Self::CacheIsWarm => "rewriting the warm prompt cache would not pay within the promise; --risk widens that",
            Self::StateOutOfReach => "the shared state is out of reach, so nothing new is cleared",
            Self::Retry => "the request goes on from an earlier attempt and must match it, so nothing new is cleared",
        })
    }
}
