//! A meter's part in its budgets: it asks before a request, and counts after it.

use jiff::Timestamp;
use tokwise::budget::{OverBudget, Spending};
use tokwise_ledger::Labels;

use crate::{Event, Meter};

impl Meter {
    pub(crate) fn has_budgets(&self) -> bool {
        self.allowance.is_some()
    }

    /// Whether a call of a model with these labels may be sent. It can wait for the ledger.
    ///
    /// # Errors
    /// If a budget that covers it is spent.
    pub fn admit(&self, labels: &Labels, at: Timestamp) -> Result<(), OverBudget> {
        self.check_budgets(labels, at).inspect_err(|_| self.tell(&Event::OverBudget))
    }

    pub(crate) fn check_budgets(&self, labels: &Labels, at: Timestamp) -> Result<(), OverBudget> {
        let Some(allowance) = &self.allowance else { return Ok(()) };
        if let Some(books) = &self.books {
            allowance.catch_up(books.ledger(), at);
        }
        let verdict = allowance.accounts.admit(&|key| labels.get(key), at);
        self.tell_of_budgets();
        verdict
    }

    pub(crate) fn spend(&self, labels: &Labels, spending: Spending, at: Timestamp) {
        if let Some(allowance) = &self.allowance {
            allowance.accounts.spend(&|key| labels.get(key), spending, at);
            self.tell_of_budgets();
        }
    }

    fn tell_of_budgets(&self) {
        let warnings = self.allowance.iter().flat_map(|allowance| allowance.take_warnings());
        warnings.for_each(|warning| self.tell(&Event::Budget(&warning)));
    }
}
