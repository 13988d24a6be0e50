//! Which old tool results can go, without breaking the request or raising the bill.
//!
//! Policies know no JSON: they see a list of [`Item`]s. [`Tokwise::prune`](crate::Tokwise::prune) makes that list
//! from a body and splices the answer back in; [`Tokwise::plan`](crate::Tokwise::plan) takes a list of your own.
//!
//! ```
//! use tokwise::Tokwise;
//! use tokwise::prune::{Item, Kind, Options};
//!
//! let history = [
//!     Item::sized(Kind::UserTurn, 20),
//!     Item::sized(Kind::Call, 15),
//!     Item::sized(Kind::Result, 45_000),
//!     Item::sized(Kind::Answer, 300),
//!     Item::sized(Kind::UserTurn, 20),
//! ];
//! let plan = Tokwise::new().plan("gpt-4o", &history, &Options::threshold(), None)?;
//! assert_eq!(plan.indices(), [2]);
//! assert_eq!(plan.reclaimed_tokens()?, 45_000 - 7);
//! # Ok::<(), tokwise::Error>(())
//! ```

mod auto;
mod body;
mod clearable;
mod clearings;
mod decide;
mod draft;
mod item;
mod layout;
mod marks;
mod names;
mod notes;
mod outline;
mod plan;
mod reading;
mod reason;
mod repeats;
mod replay;
mod state;
mod steering;
mod threshold;
mod window;

use jiff::Timestamp;

pub use body::{PROVIDER_CLEARING_BETA, Pruned};
pub(crate) use clearable::{Clearable, clearable};
pub(crate) use decide::Traffic;
pub use item::{Item, Kind};
pub(crate) use marks::MOST_MARKS;
#[doc(hidden)]
pub use names::{Name, after_line_number, lines_of, names_in, unwrapped};
#[doc(hidden)]
pub use notes::{Digest, Notes};
pub(crate) use outline::Outline;
pub use plan::{Cleared, Forecast, Plan};
pub(crate) use reading::Digests;
pub use reason::Reason;
#[doc(hidden)]
pub use replay::{Keeping, Need, Recorded, Replay, Replayed};
pub use state::State;
pub(crate) use state::{Memory, ReleasedMemory};

use crate::cache::Lifetime;
pub use crate::request::PLACEHOLDER;

/// A rule for when to clear.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Policy {
    /// Clears nothing.
    Off,
    /// Clears all unprotected results once they reach the minimum. It ignores the prompt cache.
    Threshold,
    /// Clears what the agent is done with, where that pays for rewriting the prompt cache. It needs a [`State`] to keep its promise.
    Auto,
}

/// A policy and its settings. Start from a policy's defaults, then set the fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The rule.
    pub policy: Policy,
    /// The newest results that together hold at most this many tokens stay. To fit the window, `Auto` overrides
    /// this and the next three.
    pub protect: u64,
    /// The results of this many of the newest requests stay, whatever their size. In a body, `Auto` keeps a result
    /// that looks like source code three times as long.
    pub keep_requests: usize,
    /// Nothing is cleared unless the unprotected results hold this many tokens. `Auto` must gain as many.
    pub minimum: u64,
    /// Nothing is cleared before this many user turns.
    pub min_turns: usize,
    /// Names of tools whose results stay; `*` and `?` are wildcards.
    pub keep_tools: Vec<String>,
    /// `Auto`: a conversation never costs over this many percent more than unpruned.
    pub risk_percent: f64,
    /// When the request is sent. `Auto` needs it to tell whether the cache is warm.
    pub at: Timestamp,
    /// `Auto`: the window to fit into, in place of the catalogue's.
    pub window: Option<u64>,
    /// How a list of items is cached. A body says this itself, but `None` holds for it too: its history is then not
    /// presumed to be in the cache, and it has no marks but those that it shows.
    pub lifetime: Lifetime,
    /// Treats a prefix-bound model as not bound. The provider may then answer 400.
    pub unbound: bool,
    /// Gives the body's own cache marks the short or the long lifetime (Anthropic).
    pub mark_lifetime: Option<Lifetime>,
    /// Has the provider's server clear, and leaves the history as it is (Anthropic). With `Auto` the policy chooses
    /// what goes, and a `protect` of 0 means 10,000. With any other, the server's own rule does.
    pub provider_clearing: bool,
    pub(crate) restraint: Restraint,
    /// A watcher holds the provider's clearing to the promise on the whole ledger, and not on each conversation.
    pub(crate) has_ledgers_promise: bool,
    /// Clears exactly what the last request had cleared, whatever the model.
    pub(crate) is_retry: bool,
}

/// What a watcher of live traffic forbids for one request, and why.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Restraint {
    None,
    /// What the state holds is cleared again, and nothing new.
    NothingNew(Reason),
    /// The provider is not asked to clear at all. Our own edits are still repeated, as for `NothingNew`.
    NothingByProvider(Reason),
}

impl Options {
    /// Protects the newest 40,000 tokens, and clears 20,000 or more at once, from the second user turn on.
    pub fn threshold() -> Self {
        Self {
            policy: Policy::Threshold,
            protect: 40_000,
            keep_requests: 0,
            minimum: 20_000,
            min_turns: 2,
            keep_tools: Vec::new(),
            risk_percent: 2.0,
            at: Timestamp::UNIX_EPOCH,
            window: None,
            lifetime: Lifetime::Short,
            unbound: false,
            mark_lifetime: None,
            provider_clearing: false,
            restraint: Restraint::None,
            has_ledgers_promise: false,
            is_retry: false,
        }
    }

    /// Keeps the results of the last 7 requests, and clears 3,000 tokens or more at once, with a risk of 2 %, for a
    /// request that is sent at this time.
    pub fn auto(at: Timestamp) -> Self {
        Self {
            policy: Policy::Auto,
            protect: 0,
            keep_requests: 7,
            minimum: 3_000,
            min_turns: 0,
            at,
            ..Self::threshold()
        }
    }

    /// Clears nothing.
    pub fn off() -> Self {
        Self { policy: Policy::Off, ..Self::threshold() }
    }

    /// Whether a body may be changed.
    pub(crate) fn edits(&self) -> bool {
        self.policy != Policy::Off || self.mark_lifetime.is_some() || self.provider_clearing
    }

    /// Whether `auto` chooses what the provider's server clears.
    pub(crate) fn steers_provider(&self) -> bool {
        self.policy == Policy::Auto && self.provider_clearing
    }

    pub(crate) fn day(&self) -> jiff::civil::Date {
        crate::cache::day_of_prices(self.at)
    }
}
