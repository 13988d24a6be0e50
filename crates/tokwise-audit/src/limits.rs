//! A subscription's limits, as a client was told them. Nothing here is worked out from tokens.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

use crate::thread::Thread;

/// How much of one limit was used at one moment.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Limit {
    /// The agent that recorded it.
    pub agent: &'static str,
    /// Its name, where it is a separate allowance beside the plan's usual one.
    pub allowance: Option<String>,
    /// The time over which use is added up, such as 300 for five hours.
    pub window_minutes: u64,
    /// The share that was used.
    pub used_percent: f64,
    /// When it starts from nothing again. After that, `used_percent` says nothing of the present.
    pub resets_at: Option<Timestamp>,
    /// When the client was told this.
    pub seen_at: Timestamp,
}

impl Limit {
    /// `None` for figures that cannot be a limit's. `resets_at` is in seconds since 1970.
    #[doc(hidden)]
    pub fn new(
        agent: &'static str,
        window_minutes: u64,
        used_percent: f64,
        resets_at: Option<i64>,
        seen_at: Timestamp,
    ) -> Option<Self> {
        let resets_at = resets_at.and_then(|second| Timestamp::from_second(second).ok());
        let is_sound = (1..=u32::MAX.into()).contains(&window_minutes) && (0.0..1e6).contains(&used_percent);
        is_sound.then_some(Self { agent, allowance: None, window_minutes, used_percent, resets_at, seen_at })
    }

    /// Whether it has started anew by then. Without a stated time, that is sure only after its whole window.
    pub fn has_reset_by(&self, now: Timestamp) -> bool {
        let latest = || self.seen_at.as_second() + 60 * self.window_minutes as i64;
        self.resets_at.map_or_else(latest, Timestamp::as_second) <= now.as_second()
    }
}

/// The newest statement of each allowance. It holds whole, since a change of plan can end one of its limits.
pub(crate) fn newest(threads: &[Thread]) -> Vec<Limit> {
    let all = || threads.iter().flat_map(|thread| &thread.limits);
    let mut last_seen: BTreeMap<(&str, &Option<String>), Timestamp> = BTreeMap::new();
    for limit in all() {
        let seen_at = last_seen.entry((limit.agent, &limit.allowance)).or_insert(limit.seen_at);
        *seen_at = limit.seen_at.max(*seen_at);
    }
    let mut newest: Vec<Limit> =
        all().filter(|limit| last_seen[&(limit.agent, &limit.allowance)] == limit.seen_at).cloned().collect();
    let identity = |limit: &Limit| (limit.agent, limit.allowance.clone(), limit.window_minutes);
    newest.sort_by_key(identity);
    newest.dedup_by_key(|limit| identity(limit));
    newest
}
