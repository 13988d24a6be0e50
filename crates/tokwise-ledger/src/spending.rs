//! The sums that a budget is held against.

use std::ops::AddAssign;

use rust_decimal::Decimal;
use rust_decimal::prelude::ToPrimitive;
use tokwise::budget::{AssumedRates, Spending};

use crate::{By, Ledger, Query, Result};

/// Names the entries of one process, which counts them itself, so that it can sum all others.
#[derive(Clone, Copy, Debug)]
pub struct Booker(u64);

impl Booker {
    /// One that no other process has.
    pub fn random() -> Self {
        Self(getrandom::u64().unwrap_or(std::process::id().into()))
    }

    pub(crate) fn name(self) -> String {
        format!("{:016x}", self.0)
    }
}

/// The known and the assumed cost: their SQL, or their sums in billionths of a dollar.
#[derive(Clone, Copy, Default)]
pub(crate) struct Costs<T> {
    pub known: T,
    pub assumed: T,
}

impl AddAssign for Costs<i128> {
    fn add_assign(&mut self, other: Self) {
        self.known += other.known;
        self.assumed += other.assumed;
    }
}

/// The SQL is the same in both databases. An entry of an older release states no assumed cost, so it gets one here.
pub(crate) fn costs_of_others(booker: Booker, stored: &[String]) -> Costs<String> {
    let rates = AssumedRates::get();
    let billionths_a_token = |rate: Decimal| (rate * Decimal::ONE_THOUSAND).to_i64().unwrap_or_default();
    let by_tokens = format!(
        "CASE WHEN cost IS NULL THEN coalesce(input_tokens, {}) * {} + coalesce(output_tokens, {}) * {} END",
        rates.unread_input_tokens,
        billionths_a_token(rates.input),
        rates.unreported_output_tokens,
        billionths_a_token(rates.output),
    );
    if !stored.iter().any(|column| column == "booked_by") {
        return Costs { known: "cost".into(), assumed: by_tokens };
    }
    let unless_ours = |cost: &str| format!("CASE WHEN booked_by = '{}' THEN 0 ELSE {cost} END", booker.name());
    Costs { known: unless_ours("cost"), assumed: unless_ours(&format!("coalesce(assumed_cost, {by_tokens})")) }
}

impl Ledger {
    /// What all but `booker` have spent since then, by the value of the label with this key, or else under the empty name.
    #[doc(hidden)]
    pub fn spent_by_others(
        &self,
        booker: Booker,
        label_key: Option<&str>,
        since: Option<jiff::Timestamp>,
    ) -> Result<Vec<(String, Spending)>> {
        let query = Query { by: label_key.map(|key| By::Label(key.into())), since, ..Query::default() };
        let dollars = |billionths: i128| Decimal::try_from_i128_with_scale(billionths, 9).unwrap_or(Decimal::MAX);
        let spending = |costs: Costs<i128>| Spending { known: dollars(costs.known), assumed: dollars(costs.assumed) };
        let sums = self.named(self.backend.sum_costs(&query, booker))?;
        Ok(sums.into_iter().map(|(spender, costs)| (spender, spending(costs))).collect())
    }
}
