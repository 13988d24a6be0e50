//! Keeps the prompt cache warm: adds marks, pings through a pause, and chooses a lifetime. The model reads the same
//! prompt as without it.
//!
//! Each of these is a bet. A [`Watcher`](crate::watch::Watcher) places one only if the bill would stay within the
//! promise even where the bet is lost, and stops a remedy that the provider's reports show not to work.

mod account;
mod marker;
mod pauses;
mod shares;
mod upkeep;

use std::fmt;

use serde::Serialize;

pub(crate) use account::{Account, Claim, Promise, Verdict};
pub(crate) use marker::{Marker, Reuse};
#[doc(hidden)]
pub use pauses::{Pauses, Situation};
pub(crate) use shares::{Help, shares};
pub(crate) use upkeep::{Schedule, Upkeep};

/// Whether the cache is kept warm, and what may be risked. Start from [`off`](Self::off) or [`auto`](Self::auto).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// Whether marks are added, pings sent and lifetimes chosen (Anthropic).
    pub is_on: bool,
    /// The bill never exceeds the untouched one by more than these dollars plus the policy's
    /// [`risk_percent`](crate::prune::Options::risk_percent). This also holds for the clearing that `auto` steers.
    pub risk_usd: f64,
}

impl Options {
    /// Leaves the cache to the client.
    pub fn off() -> Self {
        Self { is_on: false, risk_usd: 2.0 }
    }

    /// Keeps it warm, with a risk of $2.
    pub fn auto() -> Self {
        Self { is_on: true, ..Self::off() }
    }
}

/// One way in which tokwise changes a bill.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Remedy {
    /// Cache marks that the client did not set.
    Marks,
    /// Another lifetime than the client asked for.
    Lifetime,
    /// Requests that only keep the cache alive.
    Pings,
    /// Results that tokwise replaces in the body.
    Pruning,
    /// Results that the provider's server is asked to clear.
    ProviderClearing,
}

impl Remedy {
    /// A short stable name, such as `provider-clearing`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Marks => "marks",
            Self::Lifetime => "lifetime",
            Self::Pings => "pings",
            Self::Pruning => "pruning",
            Self::ProviderClearing => "provider-clearing",
        }
    }
}

impl fmt::Display for Remedy {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Marks => "adding cache marks",
            Self::Lifetime => "changing the cache's lifetime",
            Self::Pings => "pinging the cache",
            Self::Pruning => "pruning",
            Self::ProviderClearing => "clearing by the provider",
        })
    }
}
