//! What each remedy has earned and cost.

use rust_decimal::Decimal;
use serde::Serialize;

use crate::savings::dollars;
use crate::sums::Sum;

/// One remedy's part of the measured saving. The parts add up to it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct RemedySums {
    /// The requests and pings that it bore on.
    pub requests: i128,
    /// Those of them whose saving has no known price. They are not in the dollars.
    pub unpriced_requests: i128,
    /// What it saved on the requests that it made cheaper; `None` where none has a price.
    pub earned_usd: Option<Decimal>,
    /// What it lost on those that it made dearer, and on pings, likewise.
    pub cost_usd: Option<Decimal>,
    /// The difference. Negative for a loss.
    pub net_usd: Option<Decimal>,
}

/// What a database adds up for one remedy, in billionths of a dollar.
pub(crate) struct Shares {
    pub requests: i128,
    pub priced_requests: i128,
    pub gains: i128,
    pub net: i128,
}

/// The columns of [`Shares`], over the rows of `share (key, value)`. Both databases take them.
pub(crate) const SHARES: &str = "CAST(count(*) AS TEXT), CAST(count(value) AS TEXT), \
    CAST(coalesce(sum(CASE WHEN value > 0 THEN value END), 0) AS TEXT), CAST(coalesce(sum(value), 0) AS TEXT)";

impl Shares {
    /// `column` gives the text of each of [`SHARES`] by its place.
    pub fn read(column: impl Fn(usize) -> Result<String, crate::Failure>) -> Result<Self, crate::Failure> {
        let number = |place: usize| Ok::<i128, crate::Failure>(column(place)?.parse()?);
        Ok(Self { requests: number(0)?, priced_requests: number(1)?, gains: number(2)?, net: number(3)? })
    }

    pub fn into_sums(self) -> RemedySums {
        let amount = |total| dollars(Sum { total, count: self.priced_requests }).filter(|_| self.priced_requests > 0);
        RemedySums {
            requests: self.requests,
            unpriced_requests: self.requests - self.priced_requests,
            earned_usd: amount(self.gains),
            cost_usd: amount(self.gains - self.net),
            net_usd: amount(self.net),
        }
    }
}
