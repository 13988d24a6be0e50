//! The policy that weighs the prompt cache.
//!
//! Clearing a result rewrites the cache from the last live entry before it. For each such entry, and for none,
//! price clearing every candidate behind it. Take the choice whose smaller reads over the next requests most
//! exceed the rewrite, provided the bill so far stays within the promised margin of the unpruned one.

use super::state::Memory;
use super::{Options, Reason};
use crate::cache::{Split, Terms};

/// A clearing must pay for itself within this many requests. Fitted on real conversations; 10 to 25 do as well.
const HORIZON: f64 = 15.0;

/// The request as it is sent if nothing new is cleared.
pub(super) struct Situation<'s> {
    pub terms: &'s Terms,
    /// The tokens up to the end of each item.
    pub ends: &'s [u64],
    /// The items at whose ends a live entry is in reach.
    pub reachable: &'s [usize],
    /// The candidates, each with what clearing it gives back.
    pub gains: &'s [(usize, u64)],
    /// What this request costs untouched.
    pub plain: Split,
    /// The tokens that the items may take of the window.
    pub room: Option<u64>,
}

/// How many of the oldest candidates stay while the rest are cleared, and why.
pub(super) fn choose(situation: &Situation, memory: &Memory, options: &Options) -> Result<(usize, Reason), Reason> {
    let &Situation { terms, ends, reachable, gains, plain, room } = situation;
    let total = ends.last().copied().unwrap_or(0);
    if room.is_some_and(|room| total > room) {
        return Ok((0, Reason::Window));
    }
    let end = |item: Option<usize>| item.map_or(0, |item| ends[item]);
    let (hit, last_mark) = (reachable.last().copied(), terms.marks.last().copied());
    let keep = terms.price(terms.split(end(hit), end(last_mark), total));
    let allowed = (1.0 + options.risk_percent / 100.0) * (memory.plain_bill + terms.price(plain)) - memory.bill;

    let mut best: Option<(f64, usize, bool)> = None;
    for entry in reachable.iter().copied().map(Some).chain([None]) {
        let staying = gains.partition_point(|&(item, _)| Some(item) <= entry);
        let gain_until = |limit: Option<usize>| {
            gains[staying..].iter().filter(|gain| Some(gain.0) <= limit).map(|gain| gain.1).sum::<u64>()
        };
        let (gain, cached) = (gain_until(Some(usize::MAX)), end(last_mark) - gain_until(last_mark));
        let clear = terms.price(terms.split(end(entry), cached, total - gain));
        // A prompt that falls under the cache's minimum is billed in full on every later request.
        let leaves_cache = cached < terms.minimum
            && end(last_mark) >= terms.minimum
            && cached as f64 > terms.read * plain.total() as f64;
        let worth = HORIZON * terms.read * gain as f64 - (clear - keep);
        let is_allowed = gain > 0 && gain >= options.minimum && (clear <= allowed || clear <= keep) && !leaves_cache;
        if is_allowed && worth > best.map_or(0.0, |best| best.0) {
            best = Some((worth, staying, entry == hit));
        }
    }
    let (_, staying, loses_nothing) = best.ok_or(Reason::CacheIsWarm)?;
    Ok((staying, if loses_nothing { Reason::NoCacheToLose } else { Reason::PaysBack }))
}
