//! How a family of models caches prompts. A model's own figures, where it has them, come first.

use serde::Deserialize;

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct CacheRule {
    pub style: CacheStyle,
    /// The seconds that an unused entry usually lives.
    pub lifetime: u64,
    /// The seconds that it lives where the request asks for longer, or at the most.
    pub long_lifetime: u64,
    /// Nobody has stated when an entry goes, so it may last the long lifetime without being asked to.
    pub may_last_long: bool,
    pub minimum: u64,
    pub lookback: Option<usize>,
    /// What a policy assumes in place of a missing price, as multiples of the input price.
    pub assumed_read: f64,
    pub assumed_write: f64,
    pub assumed_long_write: f64,
}

/// Where a provider makes entries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum CacheStyle {
    /// Nowhere.
    None,
    /// Only at the request's `cache_control` marks.
    Marks,
    /// At the request's breakpoints, and at its end unless it says otherwise.
    Breakpoints,
    /// Anywhere: a request reads the longest start that it shares with an earlier one. Writing is free.
    Automatic,
}
