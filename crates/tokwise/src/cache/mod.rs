//! One model of the providers' prompt caches, and why one missed.
//!
//! An entry is written only at a mark. Each mark looks back a few positions for the longest live entry, which
//! is read; from there to the last mark is written; the rest is billed in full. Entries go by model and prefix,
//! so whatever request reads one refreshes it.
//!
//! The model is run twice, for the request as sent and as the client wrote it. It is a forecast: what the provider
//! reports corrects it, and where nothing is known it assumes what makes an edit dearest.

mod bill;
mod compare;
pub(crate) mod cost;
mod entries;
mod miss;
mod observe;
mod prompt;
mod simulator;
mod sizes;
mod steered;
mod tariff;
mod terms;
mod unseen;

use serde::Serialize;

pub(crate) use bill::Bill;
pub(crate) use compare::Comparison;
#[doc(hidden)]
pub use compare::Pair;
pub(crate) use entries::{Hit, ReleasedEntry, SharedEntries, most_crowded};
#[doc(hidden)]
pub use miss::BookedMiss;
pub use miss::{Cause, Miss};
pub(crate) use observe::{Observation, Reported};
pub(crate) use prompt::{Block, Mark};
pub(crate) use simulator::{Receipt, Simulator};
pub(crate) use sizes::{Basis, KnownSizes, Settled, TOKENIZERS_DIFFER_BY};
#[doc(hidden)]
pub use tariff::day_of_prices;
pub(crate) use tariff::{Tariff, service_factor};
#[doc(hidden)]
pub use terms::Terms;
pub(crate) use unseen::Answers;

pub use crate::request::Lifetime;

/// How a request's input tokens are billed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Split {
    /// Read from the cache.
    pub read: u64,
    /// Written to it.
    pub written: u64,
    /// Neither.
    pub fresh: u64,
}

impl Split {
    /// All of the input.
    pub fn total(self) -> u64 {
        self.read + self.written + self.fresh
    }
}
