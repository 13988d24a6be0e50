//! The policy that weighs the prompt cache.
//!
//! Clearing a result rewrites the cache from the last live entry before it. For each such entry, and for none,
//! price clearing every candidate behind it. Take the choice whose smaller reads over the next requests most
//! exceed the rewrite and the repeats that it will cause, provided the bill so far stays within the promised margin
//! of the untouched one.

use super::threshold::Candidates;
use super::{Options, Reason};
use crate::cache::{Comparison, Pair, Simulator};

/// A clearing must pay for itself within this many requests. Fitted on real conversations; 10 to 25 do as well.
const HORIZON: f64 = 15.0;
/// A conversation is judged as if this many more tokens had been cleared with no repeat, so that one early repeat
/// does not end its pruning.
const BENEFIT_OF_THE_DOUBT: u64 = 10_000;

/// The request as it is sent if nothing new is cleared.
pub(super) struct Situation<'s> {
    pub comparison: &'s Comparison,
    pub simulator: &'s Simulator,
    pub candidates: &'s Candidates,
    /// The last item that is read from the cache, would stay, and has a size that nobody knows.
    pub last_of_unknown_size: Option<usize>,
    pub repeated: Repeated,
    /// The provider's server clears, so no candidate can stay while a newer one goes.
    pub is_steered: bool,
}

/// What the agent has added to the history by asking again for cleared results.
#[derive(Clone, Copy, Default)]
pub(super) struct Repeated {
    pub results: u64,
    /// Of those results and their calls.
    pub tokens: u64,
}

/// To clear every candidate behind an item, or all of them.
#[derive(Clone, Copy)]
pub(super) struct Choice {
    pub behind: Option<usize>,
    pub reason: Reason,
}

pub(super) fn choose(situation: &Situation, options: &Options) -> Result<Choice, Reason> {
    let &Situation { comparison, simulator, candidates, last_of_unknown_size, repeated, is_steered } = situation;
    let Comparison { prompts, terms, tariff, .. } = comparison;
    let most_gain = candidates.gain_until(Some(usize::MAX));
    if most_gain < options.minimum {
        return Err(Reason::BelowMinimum { tokens: most_gain });
    }
    let hit = comparison.hit_items().sent;
    let price_of_keeping = tariff.weight(comparison.bills().sent);
    let allowance = if is_steered && options.has_ledgers_promise {
        f64::INFINITY
    } else {
        simulator.allowance(comparison, options.risk_percent).max(price_of_keeping)
    };
    let price_of_repeats = price_of_repeats(comparison, repeated);

    // An entry that is only presumed may be lost by an edit, but a rewrite cannot count on starting from it.
    let sure = simulator.reachable(comparison).filter(|entry| entry.is_sure && Some(entry.item) < hit);
    let mut entries: Vec<Option<usize>> = sure.map(|entry| Some(entry.item)).chain([hit, None]).collect();
    entries.retain(|&entry| !is_steered || candidates.count_until(entry) == 0);
    entries.sort_unstable();

    let mut best = None;
    let mut best_worth = 0.0;
    let mut refusal = Reason::CacheIsWarm;
    for entry in entries {
        let staying = candidates.gain_until(entry);
        let removed_until = |item: usize| candidates.gain_until(Some(item)).saturating_sub(staying);
        let gain = removed_until(usize::MAX);
        if gain == 0 || gain < options.minimum || leaves_the_cache(comparison, removed_until) {
            continue;
        }
        let bill = prompts.sent.bill_if_smaller(entry, terms, removed_until);
        let price = tariff.weight(bill);
        let worth = HORIZON * tariff.read_weight(bill) * gain as f64 - (price - price_of_keeping);
        if price > allowance || worth < 0.0 {
            continue;
        }
        let worth = worth - price_of_repeats * gain as f64;
        if worth < best_worth {
            refusal = Reason::RepeatsEatSaving;
            continue;
        }
        if last_of_unknown_size > entry {
            refusal = Reason::UnknownSize;
            continue;
        }
        let reason = if entry == hit { Reason::NoCacheToLose } else { Reason::PaysBack };
        best = Some(Choice { behind: entry, reason });
        best_worth = worth;
    }
    best.ok_or(refusal)
}

/// These tokens are then not written again, nor read by the next requests.
pub(super) fn worth_of_clearing_when_cold(comparison: &Comparison, gain: u64) -> f64 {
    let bill = comparison.bills().sent;
    let write = comparison.tariff.write_weight(bill, comparison.prompts.sent.lifetime_at(0));
    gain as f64 * (write + HORIZON * comparison.tariff.read_weight(bill))
}

/// What each cleared token has cost this conversation in repeats, in uncached tokens. A repeat takes one more request,
/// and its result is then sent once in full and read as long as a cleared one would have been.
fn price_of_repeats(comparison: &Comparison, repeated: Repeated) -> f64 {
    let Pair { sent, untouched } = &comparison.prompts;
    let read = comparison.tariff.read_weight(comparison.bills().sent);
    let requests = repeated.results as f64 * sent.total() as f64 * read;
    let results = repeated.tokens as f64 * (1.0 + HORIZON * read);
    let cleared = (untouched.total() + repeated.tokens).saturating_sub(sent.total());
    (requests + results) / (cleared + BENEFIT_OF_THE_DOUBT) as f64
}

/// Whether a clearing takes the prompt under the cache's minimum at a loss. Such a prompt is billed in full until
/// it has grown back, which may cost more than reading all of the untouched one.
pub(super) fn leaves_the_cache(comparison: &Comparison, gain_until: impl Fn(usize) -> u64) -> bool {
    let Comparison { prompts, terms, tariff, .. } = comparison;
    let Some(last_mark) = prompts.sent.marks.last() else { return false };
    let gain = gain_until(last_mark.item);
    let is_under_minimum = prompts.sent.tokens_until(Some(last_mark.item)) - gain < terms.minimum;
    let price_of_reading_all = || {
        let untouched = comparison.bills().untouched;
        tariff.read_weight(untouched) * untouched.total() as f64
    };
    gain > 0 && is_under_minimum && terms.minimum as f64 > price_of_reading_all()
}
