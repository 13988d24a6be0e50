//! What a meter tells its listeners.

use rust_decimal::Decimal;
use tokwise::Api;
use tokwise::traffic::Unreported;
use tokwise::watch::Outcome;

use crate::Unpruned;

/// Something for the user to see. It never holds a key, a query string or a prompt's text.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// A request was answered and booked.
    Answered(Api, &'a Outcome),
    /// A request reported no usage, and was booked as unknown.
    Unreported(&'a Unreported),
    /// A call of a model passed that cannot be metered. A notice says which kind.
    Unmetered,
    /// The provider refused a request with this status.
    Refused(Api, u16),
    /// The provider could not be reached, for this reason.
    Unreachable(&'a str),
    /// Told once, however often it applies.
    Notice(&'a str),
    /// A request had nothing cleared, for a reason that has not been told yet.
    Unpruned(&'a Unpruned),
    /// The meter is finishing, and no request has had anything cleared.
    NeverPruned(&'a Unpruned),
    /// Requests go without cache marks. This comes once that has cost a notable amount, and when the meter is finishing.
    MissingMarks(MissingMarks),
    /// A warning about a budget, such as that it is nearly spent.
    Budget(&'a str),
    /// A request was not sent, since a budget is spent.
    OverBudget,
}

/// What cache marks would have saved so far.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct MissingMarks {
    /// On how many requests.
    pub requests: u64,
    /// In US dollars, by our model of the cache.
    pub saving_usd: Decimal,
    /// An earlier event has told of it.
    pub was_told: bool,
}
