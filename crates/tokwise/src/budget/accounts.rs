//! What has been spent of each budget.
//!
//! Our own spending and that of others are kept apart. Ours counts at once, and theirs as often as the ledger is read.
//! So nothing counts twice, and a ledger that is away takes nothing off the sum.

use std::collections::HashMap;
use std::ops::Add;
use std::sync::{Mutex, MutexGuard, PoisonError};

use jiff::Timestamp;
use rust_decimal::Decimal;

use super::{AssumedRates, Budget, OverBudget, Period};
use crate::number::dollars;
use crate::watch::{Outcome, Pending};

/// The share of a budget at which a warning comes.
const NEAR: Decimal = Decimal::from_parts(8, 0, 0, false, 1);
const UNPRICED: &str = "a request has no known cost, so budgets count an assumed one for it";

/// In US dollars.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Spending {
    /// What is billed or listed.
    pub known: Decimal,
    /// What stands in for costs that nobody knows.
    pub assumed: Decimal,
}

impl Spending {
    /// That of an answered request. Of one that was cut short, the input is known.
    pub fn of(outcome: &Outcome) -> Self {
        Self { known: outcome.known_usd().unwrap_or_default(), assumed: outcome.assumed_usd.unwrap_or_default() }
    }

    /// That of a request which reported no usage. `sent` is `None` for one that passed unread.
    pub fn of_unreported(sent: Option<&Pending>) -> Self {
        let assumed = sent.map_or_else(|| AssumedRates::get().cost(None, None), Pending::assumed_usd);
        Self { known: Decimal::ZERO, assumed }
    }

    /// That of a call which is not metered, such as one for embeddings.
    pub fn of_unmetered() -> Self {
        let rates = AssumedRates::get();
        Self { known: Decimal::ZERO, assumed: rates.cost(Some(rates.unmetered_input_tokens), Some(0)) }
    }

    fn total(self) -> Decimal {
        self.known.saturating_add(self.assumed)
    }

    fn words(self) -> String {
        if self.assumed.is_zero() {
            return dollars(self.known);
        }
        format!("~{}, with {} assumed for unpriced requests", dollars(self.total()), dollars(self.assumed))
    }
}

impl Add for Spending {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { known: self.known.saturating_add(other.known), assumed: self.assumed.saturating_add(other.assumed) }
    }
}

/// The accounts of some budgets. It may be used from many threads.
#[derive(Default)]
pub struct Accounts {
    budgets: Vec<Budget>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// One for each budget.
    accounts: Vec<Account>,
    warnings: Vec<String>,
    has_told_of_unpriced: bool,
}

/// One budget in its present period.
#[derive(Default)]
struct Account {
    since: Option<Timestamp>,
    by_spender: HashMap<String, Spent>,
}

#[derive(Default)]
struct Spent {
    own: Spending,
    others: Spending,
    told: Level,
}

#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
enum Level {
    #[default]
    Far,
    Near,
    Past,
}

impl Account {
    /// Begins a new period where one has begun. A clock that is set back opens no old one.
    fn spent_by(&mut self, spender: &str, since: Option<Timestamp>) -> &mut Spent {
        if since > self.since {
            *self = Self { since, by_spender: HashMap::new() };
        }
        self.by_spender.entry(spender.into()).or_default()
    }
}

impl Accounts {
    /// With nothing spent yet.
    pub fn new(budgets: Vec<Budget>) -> Self {
        let accounts = budgets.iter().map(|_| Account::default()).collect();
        Self { budgets, state: Mutex::new(State { accounts, ..State::default() }) }
    }

    /// The budgets, in the order that they were given.
    pub fn budgets(&self) -> &[Budget] {
        &self.budgets
    }

    /// Whether a request may be sent. `labels` gives the value of each of its labels.
    ///
    /// # Errors
    /// If a budget that covers it is spent.
    pub fn admit<'l>(&self, labels: &dyn Fn(&str) -> Option<&'l str>, at: Timestamp) -> Result<(), OverBudget> {
        self.book(labels, Spending::default(), at).map_or(Ok(()), Err)
    }

    /// Counts a request of our own that has ended.
    pub fn spend<'l>(&self, labels: &dyn Fn(&str) -> Option<&'l str>, spending: Spending, at: Timestamp) {
        self.book(labels, spending, at);
    }

    /// Returns the first of the request's budgets that is spent, if any.
    fn book<'l>(
        &self,
        labels: &dyn Fn(&str) -> Option<&'l str>,
        spending: Spending,
        at: Timestamp,
    ) -> Option<OverBudget> {
        let State { accounts, warnings, has_told_of_unpriced } = &mut *self.lock();
        let mut first_spent = None;
        for (budget, account) in self.budgets.iter().zip(accounts) {
            let Some(spender) = budget.spender(labels) else { continue };
            if !spending.assumed.is_zero() && !std::mem::replace(has_told_of_unpriced, true) {
                warnings.push(format!("{UNPRICED}: {}", dollars(spending.assumed)));
            }
            let spent = account.spent_by(spender, budget.start_of_period(at));
            spent.own = spent.own + spending;
            let all = spent.own + spent.others;
            let level = budget.level_at(all);
            if level > spent.told {
                spent.told = level;
                warnings.push(budget.verdict(spender, all));
            }
            if level == Level::Past && first_spent.is_none() {
                first_spent = Some(OverBudget(budget.verdict(spender, all)));
            }
        }
        first_spent
    }

    /// Takes what others have spent of the budget at this index since then, by the value of its label or else under
    /// the empty name.
    pub fn note_others(&self, index: usize, since: Option<Timestamp>, sums: Vec<(String, Spending)>) {
        let account = &mut self.lock().accounts[index];
        if since < account.since {
            return;
        }
        for (spender, sum) in sums {
            let spent = account.spent_by(&spender, since);
            // Books only grow. A smaller sum is that of a ledger which was moved away, or of a replica that lags.
            if sum.total() > spent.others.total() {
                spent.others = sum;
            }
        }
    }

    /// What the user should be told since the last call: that a budget is nearly spent, or is spent.
    pub fn take_warnings(&self) -> Vec<String> {
        std::mem::take(&mut self.lock().warnings)
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Budget {
    fn level_at(&self, spent: Spending) -> Level {
        if spent.total() >= self.usd {
            Level::Past
        } else if spent.total() >= self.usd * NEAR {
            Level::Near
        } else {
            Level::Far
        }
    }

    fn verdict(&self, spender: &str, spent: Spending) -> String {
        let budget = self.words_for(spender);
        if self.level_at(spent) < Level::Past {
            return format!("the budget of {budget} is nearly spent ({})", spent.words());
        }
        let until = match self.period {
            Period::Day => " until midnight UTC",
            Period::Month => " until the month ends in UTC",
            Period::Run | Period::Ever => "",
        };
        format!("the budget of {budget} is spent ({}), so requests are refused{until}", spent.words())
    }
}
