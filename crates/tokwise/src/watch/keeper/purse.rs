//! One watcher's part of the promise. Money is in US dollars, and times are seconds since 1970.
//!
//! Before each bet, the most that it could lose is staked. Stakes come out of a claim on the shared account, which is
//! renewed only when it runs short. So most requests wait for no store, and no two watchers stake the same dollar.
//!
//! On a new ledger, $1.80 of the promised $2 can be staked. A request that could lose $0.50 claims that and a quarter
//! of the rest, $0.825 in all. A second one of $0.30 fits into this claim, and another watcher can claim $0.975.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use super::shelf::Shelf;
use crate::cache::Pair;
use crate::keep::{Account, Claim, Promise, Verdict};

const NAME: &str = "account";
/// A new claim outlasts the risk that needed it by this long. It serves later risks while half of that is left.
const CLAIM_SECONDS: i64 = 900;
/// A claim is for up to twice what is needed, but takes no more than this share of what other watchers could claim.
const MOST_SPARE_SHARE: f64 = 0.25;
/// The shared account is told at once of a loss this large, and of anything else within this long.
const NOTABLE_LOSS: f64 = 0.01;
const UNTOLD_SECONDS: i64 = 10;
/// While the store is away, verdicts beyond these are known to this watcher alone.
const MOST_UNTOLD_VERDICTS: usize = 1_024;

/// What one request or ping could lose against the untouched traffic.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Risk {
    /// On itself.
    pub at_once: f64,
    /// On the next request of this conversation, which may have to retreat from a remedy and so find the cache cold.
    pub conversation: Option<u64>,
    pub later: f64,
    /// From this second on, the untouched request would find it cold too.
    pub until: i64,
}

pub(super) struct Purse {
    id: u64,
    promise: Promise,
    shelf: Shelf,
    /// The shared one as it last stood, with all that has happened here since.
    account: Account,
    untold_bills: Pair<f64>,
    untold_verdicts: Vec<(u64, Verdict)>,
    told_at: Option<i64>,
    pub is_store_out_of_reach: bool,
    is_finished: bool,
    claim: Claim,
    /// The stakes of what is under way.
    at_once: f64,
    later: HashMap<u64, Claim>,
}

impl Purse {
    pub fn new(promise: Promise, shelf: Shelf) -> Self {
        Self {
            id: RandomState::new().hash_one(NAME),
            promise,
            shelf,
            account: Account::default(),
            untold_bills: Pair::default(),
            untold_verdicts: Vec::new(),
            told_at: None,
            is_store_out_of_reach: false,
            is_finished: false,
            claim: Claim::default(),
            at_once: 0.0,
            later: HashMap::new(),
        }
    }

    /// The account, which is read from the store the first time.
    pub fn account(&mut self, now: i64) -> &Account {
        if self.told_at.is_none() {
            self.tell(now, 0.0, now);
        }
        &self.account
    }

    /// Stakes a risk if the margin bears it. Its `at_once` must then be [settled](Self::settle).
    pub fn stake(&mut self, risk: Risk, now: i64) -> bool {
        self.later.retain(|_, stake| now < stake.until);
        // It is placed first, so that the shared account learns of it in the same step, and is taken back if need be.
        let later = Claim { usd: risk.later, until: risk.until, under_way: 0.0 };
        let replaced = risk.conversation.and_then(|conversation| self.later.insert(conversation, later));
        self.at_once += risk.at_once;

        // No client would tell of a ping that a killed process had sent, so each is told before it leaves.
        let is_ping = risk.conversation.is_none();
        if is_ping || !self.is_covered(risk.until) {
            self.tell(now, self.stakes(), self.claim.until.max(risk.until + CLAIM_SECONDS));
        }
        if self.is_covered(risk.until) {
            return true;
        }
        self.at_once -= risk.at_once;
        if let Some(conversation) = risk.conversation {
            self.later.insert(conversation, replaced.unwrap_or_default());
        }
        if self.claim.under_way > self.at_once {
            self.tell(now, self.stakes(), self.claim.until);
        }
        false
    }

    fn is_covered(&self, until: i64) -> bool {
        let needed = self.stakes() - self.promise.earned_by(self.untold_bills);
        needed <= self.claim.usd && until + CLAIM_SECONDS / 2 <= self.claim.until
    }

    /// Frees a stake, and books what its request or ping came to.
    pub fn settle(&mut self, at_once: f64, bills: Pair<f64>) {
        self.at_once = (self.at_once - at_once).max(0.0);
        self.account.book(bills);
        self.untold_bills.add(bills);
    }

    pub fn judge(&mut self, subject: u64, verdict: Verdict) {
        self.account.judge(subject, verdict);
        if self.untold_verdicts.len() < MOST_UNTOLD_VERDICTS {
            self.untold_verdicts.push((subject, verdict));
        }
    }

    /// Tells the shared account what other watchers should not wait to learn.
    pub fn tell_if_due(&mut self, now: i64) {
        let has_failure = self.untold_verdicts.iter().any(|(_, verdict)| matches!(verdict, Verdict::Failed { .. }));
        let is_stale = self.told_at.is_none_or(|told_at| now - told_at >= UNTOLD_SECONDS);
        let has_loss = self.promise.earned_by(self.untold_bills) < -NOTABLE_LOSS;
        if has_failure || is_stale || has_loss || self.claim.under_way > self.at_once {
            self.tell(now, self.stakes().max(self.claim.usd / 2.0), self.claim.until);
        }
    }

    /// Tells it all, and gives up the claim. What is still under way is taken for lost. Each stake on a retreat stays
    /// behind, for the watcher that goes on with its conversation.
    pub fn finish(&mut self, now: i64) {
        if self.told_at.is_none() && self.untold_bills == Pair::default() {
            return;
        }
        self.settle(self.at_once, Pair { sent: self.at_once, untouched: 0.0 });
        self.is_finished = true;
        self.tell(now, 0.0, now);
    }

    fn stakes(&self) -> f64 {
        self.at_once + self.later.values().map(|stake| stake.usd).sum::<f64>()
    }

    /// Brings the shared account up to date, and claims what is needed, as far as the margin goes.
    fn tell(&mut self, now: i64, needed: f64, until: i64) {
        let mut claim = Claim { usd: 0.0, until, under_way: self.at_once };
        let revised = self.shelf.revise(NAME, |stored: Option<Account>| {
            let mut account = stored.map_or_else(
                || self.account.clone(),
                |mut account| {
                    account.book(self.untold_bills);
                    self.untold_verdicts.iter().for_each(|&(subject, verdict)| account.judge(subject, verdict));
                    account
                },
            );
            let free =
                account.release(|holder| holder == self.id || self.later.contains_key(&holder), self.promise, now);
            if self.is_finished {
                self.later.iter().for_each(|(&conversation, &stake)| account.claim(conversation, stake));
            } else {
                let spare = needed.min(MOST_SPARE_SHARE * (free - needed));
                claim.usd = if spare >= 0.0 { needed + spare } else { free.min(self.stakes()) };
                account.claim(self.id, claim);
            }
            account
        });
        self.told_at = Some(now);
        self.is_store_out_of_reach = revised.is_none();
        if let Some(account) = revised {
            self.account = account;
            self.claim = claim;
            self.untold_bills = Pair::default();
            self.untold_verdicts.clear();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Mutex};

    use super::*;
    use crate::watch::{Query, Record, Revision, Store};

    type Failure = Box<dyn std::error::Error + Send + Sync>;

    /// It holds the account alone.
    #[derive(Default)]
    struct Memo(Mutex<Option<String>>);

    impl Store for Memo {
        fn recall(&self, _: &Query) -> Result<Option<Record>, Failure> {
            Ok(None)
        }

        fn remember(&self, _: &Record) -> Result<(), Failure> {
            Ok(())
        }

        fn revise(&self, _: &str, change: &mut Revision) -> Result<(), Failure> {
            let mut memo = self.0.lock().unwrap();
            *memo = Some(change(memo.as_deref())?);
            Ok(())
        }
    }

    fn on_one_ledger() -> [Purse; 2] {
        let shelf = Shelf(Some(Arc::new(Memo::default())));
        [(); 2].map(|()| Purse::new(Promise { percent: 2.0, usd: 2.0 }, shelf.clone()))
    }

    fn request(conversation: u64, at_once: f64, later: f64) -> Risk {
        Risk { at_once, conversation: Some(conversation), later, until: 300 }
    }

    #[test]
    fn no_two_watchers_stake_the_same_dollar() {
        let [mut first, mut second] = on_one_ledger();
        assert!(first.stake(request(1, 0.5, 0.0), 0) && first.stake(request(2, 0.3, 0.0), 0));
        assert!(!second.stake(request(3, 0.98, 0.0), 0));
        assert!(second.stake(request(3, 0.97, 0.0), 0));
    }

    #[test]
    fn a_stake_on_a_retreat_outlives_its_watcher_and_passes_to_the_one_that_goes_on() {
        let [mut first, mut second] = on_one_ledger();
        assert!(first.stake(request(1, 0.0, 1.5), 0));
        first.finish(1);
        assert!(!second.stake(request(2, 0.0, 1.5), 2));
        assert!(second.stake(request(1, 0.0, 1.5), 2));
    }

    #[test]
    fn the_ping_of_a_killed_watcher_is_taken_for_lost() {
        let [mut killed, mut later] = on_one_ledger();
        let ping = |at_once, until| Risk { at_once, until, ..Risk::default() };
        assert!(killed.stake(ping(1.0, 0), 0));
        assert!(!later.stake(ping(1.0, 9_000), 9_000));
        assert!(later.stake(ping(0.7, 9_000), 9_000));
    }
}
