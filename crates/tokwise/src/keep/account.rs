//! What all watchers on one ledger share for the promise: the two bills, what each may still lose, and which
//! remedies have failed. Money is in US dollars, and times are seconds since 1970.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::cache::Pair;

/// The share of the promised margin that may be staked. The rest covers the error in the sizes of new content.
const STAKEABLE: f64 = 0.9;
/// Providers lose an entry now and then. So a remedy gains a point of trust each time that it works, up to the most,
/// and is stopped only by a failure that its trust cannot pay for.
const MOST_TRUST: u32 = 20;
const TRUST_A_FAILURE: u32 = 5;
/// The standing of this many remedies, hosts and models is kept.
const MOST_STANDINGS: usize = 256;
const LONGEST_STOP: i64 = 365 * 86_400;

/// How far the bill may be above the untouched one.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Promise {
    pub percent: f64,
    pub usd: f64,
}

impl Promise {
    /// What these bills add to the margin. It is negative where they take from it.
    pub fn earned_by(self, bills: Pair<f64>) -> f64 {
        (1.0 + STAKEABLE * self.percent / 100.0) * bills.untouched - bills.sent
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Account {
    bills: Pair<f64>,
    /// By the watcher that holds it, or by the conversation for which a watcher has left it behind.
    claims: BTreeMap<u64, Claim>,
    /// By a hash of the remedy, the host and the model.
    standings: BTreeMap<u64, Standing>,
}

/// A part of the margin that one watcher may stake without asking again. It lapses, in case that watcher is killed.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Claim {
    pub usd: f64,
    pub until: i64,
    /// The part that was staked on something under way. If the claim lapses, that is taken for lost.
    pub under_way: f64,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Standing {
    trust: u32,
    /// How often it has been stopped since it was last fully trusted.
    stops: u32,
    stopped_until: i64,
}

/// What a report has shown of one remedy at one host and model.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Verdict {
    Worked,
    /// Its credits so far may have been unearned, so the next failure stops it.
    Doubted,
    /// `first_stop` is the seconds for which it is stopped the first time.
    Failed {
        at: i64,
        first_stop: i64,
    },
}

impl Account {
    pub fn book(&mut self, bills: Pair<f64>) {
        self.bills.add(bills);
    }

    /// Gives up the claims that `is_own` picks by their holder, and returns the margin that nobody else has claimed.
    pub fn release(&mut self, is_own: impl Fn(u64) -> bool, promise: Promise, now: i64) -> f64 {
        self.claims.retain(|&holder, _| !is_own(holder));
        for (_, lapsed) in self.claims.extract_if(.., |_, claim| now >= claim.until) {
            self.bills.sent += lapsed.under_way;
        }
        let claimed: f64 = self.claims.values().map(|claim| claim.usd).sum();
        STAKEABLE * promise.usd + promise.earned_by(self.bills) - claimed
    }

    pub fn claim(&mut self, holder: u64, claim: Claim) {
        if claim.usd > 0.0 {
            self.claims.insert(holder, claim);
        }
    }

    pub fn judge(&mut self, subject: u64, verdict: Verdict) {
        if self.standings.len() >= MOST_STANDINGS && !self.standings.contains_key(&subject) {
            let least_missed = self.standings.iter().min_by_key(|(_, standing)| standing.stopped_until);
            if let Some((&dropped, _)) = least_missed {
                self.standings.remove(&dropped);
            }
        }
        let standing = self.standings.entry(subject).or_default();
        match verdict {
            Verdict::Worked if standing.trust + 1 >= MOST_TRUST => {
                standing.trust = MOST_TRUST;
                standing.stops = 0;
            }
            Verdict::Worked => standing.trust += 1,
            Verdict::Doubted => standing.trust = 0,
            // A request that was under way when the remedy was stopped shows nothing new.
            Verdict::Failed { at, .. } if at < standing.stopped_until => {}
            Verdict::Failed { .. } if standing.trust >= TRUST_A_FAILURE => standing.trust -= TRUST_A_FAILURE,
            Verdict::Failed { at, first_stop } => {
                let stop = first_stop.saturating_mul(2i64.saturating_pow(standing.stops)).min(LONGEST_STOP);
                *standing = Standing { trust: 0, stops: standing.stops.saturating_add(1), stopped_until: at + stop };
            }
        }
    }

    pub fn trust(&self, subject: u64) -> u32 {
        self.standings.get(&subject).map_or(0, |standing| standing.trust)
    }

    /// The second until which a remedy is stopped, if it is.
    pub fn stopped_until(&self, subject: u64, now: i64) -> Option<i64> {
        self.standings.get(&subject).map(|standing| standing.stopped_until).filter(|&until| now < until)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_new_failure_doubles_the_stop_and_a_trusted_remedy_is_forgiven_a_few() {
        let mut account = Account::default();
        let fail = |account: &mut Account, at: i64| {
            account.judge(7, Verdict::Failed { at, first_stop: 100 });
            account.stopped_until(7, at)
        };
        assert_eq!(fail(&mut account, 0), Some(100));
        assert_eq!(fail(&mut account, 50), Some(100));
        assert_eq!(fail(&mut account, 100), Some(300));
        assert_eq!(fail(&mut account, 1_000), Some(1_400));
        assert_eq!(account.stopped_until(8, 1_000), None);

        (0..MOST_TRUST).for_each(|_| account.judge(7, Verdict::Worked));
        let stops: Vec<_> = (0..5).map(|_| fail(&mut account, 2_000)).collect();
        assert_eq!(stops, [None, None, None, None, Some(2_100)]);
    }
}
