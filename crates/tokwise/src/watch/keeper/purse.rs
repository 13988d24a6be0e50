//! One watcher's part of the promise. Money is in US dollars, and times are seconds since 1970.
//!
//! Before each bet, the most that it could lose is staked. Stakes come out of a claim on the shared account, which is
//! renewed only when it runs short. So most requests wait for no store, and no two watchers stake the same dollar.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use super::shelf::Shelf;
use crate::cache::Pair;
use crate::keep::{Account, Claim, Promise, Verdict};

const NAME: &str = "account";
/// A claim outlasts the request or ping that needed it by this long.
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
            claim: Claim::default(),
            at_once: 0.0,
            later: HashMap::new(),
        }
    }

    /// The account, which is read from the store the first time.
    pub fn account(&mut self, now: i64) -> &Account {
        if self.told_at.is_none() {
            self.tell(now, Claim::default());
        }
        &self.account
    }

    /// Stakes a risk if the margin bears it. Its `at_once` must then be [settled](Self::settle).
    pub fn stake(&mut self, risk: Risk, now: i64) -> bool {
        self.later.retain(|_, stake| now < stake.until);
        let replaced =
            risk.conversation.and_then(|conversation| self.later.get(&conversation)).map_or(0.0, |stake| stake.usd);
        let stakes = self.stakes() + risk.at_once + risk.later - replaced;
        let is_covered = |purse: &Self| {
            stakes - purse.promise.earned_by(purse.untold_bills) <= purse.claim.usd && risk.until <= purse.claim.until
        };
        if !is_covered(self) {
            self.tell(now, Claim { usd: stakes, until: self.claim.until.max(risk.until + CLAIM_SECONDS) });
        }
        if !is_covered(self) {
            return false;
        }
        self.at_once += risk.at_once;
        self.later
            .extend(risk.conversation.map(|conversation| (conversation, Claim { usd: risk.later, until: risk.until })));
        true
    }

    /// Frees a stake, and books what its request or ping came to.
    pub fn settle(&mut self, at_once: f64, bills: Pair<f64>) {
        self.at_once = (self.at_once - at_once).max(0.0);
        self.account.book(bills);
        self.untold_bills.sent += bills.sent;
        self.untold_bills.untouched += bills.untouched;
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
        if has_failure || is_stale || self.promise.earned_by(self.untold_bills) < -NOTABLE_LOSS {
            self.tell(now, Claim { usd: self.stakes().max(self.claim.usd / 2.0), ..self.claim });
        }
    }

    /// Tells it all, and gives up the claim.
    pub fn finish(&mut self, now: i64) {
        if self.told_at.is_some() || self.untold_bills != Pair::default() {
            self.tell(now, Claim::default());
        }
    }

    fn stakes(&self) -> f64 {
        self.at_once + self.later.values().map(|stake| stake.usd).sum::<f64>()
    }

    /// Brings the shared account up to date, and claims what is needed, as far as the margin goes.
    fn tell(&mut self, now: i64, needed: Claim) {
        let mut claim = needed;
        let revised = self.shelf.revise(NAME, |stored: Option<Account>| {
            let mut account = stored.map_or_else(
                || self.account.clone(),
                |mut account| {
                    account.book(self.untold_bills);
                    self.untold_verdicts.iter().for_each(|&(subject, verdict)| account.judge(subject, verdict));
                    account
                },
            );
            let free = account.release(self.id, self.promise, now);
            let spare = needed.usd.min(MOST_SPARE_SHARE * (free - needed.usd));
            claim.usd = if spare >= 0.0 { needed.usd + spare } else { free.min(self.stakes()) };
            account.claim(self.id, claim);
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
