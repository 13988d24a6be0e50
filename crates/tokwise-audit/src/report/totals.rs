//! Sums over requests, and what those sums lack.

use rust_decimal::Decimal;
use serde::Serialize;

use crate::figures::{Figures, either};

/// Sums over requests. Each is the sum of what was recorded, and [`gaps`](Self::gaps) says what was not.
///
/// In JSON, a sum is null where no request states any of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(into = "Shown")]
#[non_exhaustive]
pub struct Totals {
    /// Each counted once, however many files hold it. A sum over an unknown number of requests counts as one.
    pub requests: u64,
    /// Everything that the models read.
    pub input_tokens: u64,
    /// The part of it that was read from a cache.
    pub cache_read_tokens: u64,
    /// The part that was written to one; `None` where no agent reports it.
    pub cache_write_tokens: Option<u64>,
    /// Everything that the models wrote.
    pub output_tokens: u64,
    /// The cost of the requests that have a price; `None` where none has.
    pub cost_usd: Option<Decimal>,
    /// The requests that have no price.
    pub unpriced_requests: u64,
    /// Their input and output.
    pub unpriced_tokens: u64,
    /// The requests for which the agent recorded only some of the figures.
    pub incomplete_requests: u64,
    /// What those lack.
    pub gaps: Gaps,
}

/// How many requests lack each thing. One request can lack several.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Gaps {
    /// Those without their input, and so without the cache's part of it. They have no price.
    pub no_input: u64,
    /// Those with their input, but not the cache's part. They are priced as if nothing was cached.
    pub no_cache_figures: u64,
    /// Those without their output. They have no price.
    pub no_output: u64,
    /// Those whose output is only the stub from the start of the stream, and so too low.
    pub stub_output: u64,
    /// Those of which only a sum was recorded.
    pub only_in_sums: u64,
}

/// What a client says that it spent on requests that it does not write down, such as those for titles.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct NotInTranscript {
    /// Their input, where the client states it.
    pub input_tokens: Option<u64>,
    /// Their output, likewise.
    pub output_tokens: Option<u64>,
    /// The list price of those tokens, or the client's own figure where it states only that.
    pub cost_usd: Option<Decimal>,
    /// The tokens that have no price.
    pub unpriced_tokens: u64,
}

impl NotInTranscript {
    pub(super) fn plus(self, other: Self) -> Self {
        Self {
            input_tokens: either(self.input_tokens, other.input_tokens),
            output_tokens: either(self.output_tokens, other.output_tokens),
            cost_usd: either(self.cost_usd, other.cost_usd).map(|cost| cost.normalize()),
            unpriced_tokens: self.unpriced_tokens + other.unpriced_tokens,
        }
    }
}

impl Totals {
    /// The input; `None` where no request states any.
    pub fn known_input_tokens(&self) -> Option<u64> {
        known(self.input_tokens, self.gaps.no_input)
    }

    /// The same for the cache's reads.
    pub fn known_cache_read_tokens(&self) -> Option<u64> {
        known(self.cache_read_tokens, self.gaps.no_input + self.gaps.no_cache_figures)
    }

    /// The same for the output.
    pub fn known_output_tokens(&self) -> Option<u64> {
        known(self.output_tokens, self.gaps.no_output)
    }

    /// The totals of so many requests with these figures together.
    pub(super) fn of(figures: &Figures, cost_usd: Option<Decimal>, requests: u64, is_sum: bool) -> Self {
        let requests_if = |holds: bool| if holds { requests } else { 0 };
        let gaps = Gaps {
            no_input: requests_if(figures.input.is_none()),
            no_cache_figures: requests_if(figures.input.is_some() && figures.read.is_none()),
            no_output: requests_if(figures.output.is_none()),
            stub_output: requests_if(figures.is_output_a_stub),
            only_in_sums: requests_if(is_sum),
        };
        Self {
            requests,
            input_tokens: figures.input.unwrap_or(0),
            cache_read_tokens: figures.read.unwrap_or(0),
            cache_write_tokens: figures.written,
            output_tokens: figures.output.unwrap_or(0),
            cost_usd,
            // An unpriced pass is no request of its own, but it leaves its request without a full price.
            unpriced_requests: if cost_usd.is_none() { requests.max(1) } else { 0 },
            unpriced_tokens: if cost_usd.is_none() { figures.tokens() } else { 0 },
            incomplete_requests: requests_if(gaps != Gaps::default()),
            gaps,
        }
    }

    #[doc(hidden)]
    pub fn add(&mut self, other: &Self) {
        self.requests += other.requests;
        self.input_tokens += other.input_tokens;
        self.cache_read_tokens += other.cache_read_tokens;
        self.cache_write_tokens = either(self.cache_write_tokens, other.cache_write_tokens);
        self.output_tokens += other.output_tokens;
        self.cost_usd = either(self.cost_usd, other.cost_usd);
        self.unpriced_requests += other.unpriced_requests;
        self.unpriced_tokens += other.unpriced_tokens;
        self.incomplete_requests += other.incomplete_requests;
        self.gaps.no_input += other.gaps.no_input;
        self.gaps.no_cache_figures += other.gaps.no_cache_figures;
        self.gaps.no_output += other.gaps.no_output;
        self.gaps.stub_output += other.gaps.stub_output;
        self.gaps.only_in_sums += other.gaps.only_in_sums;
    }
}

/// A sum of 0 is no fact while some request lacks the figure.
fn known(sum: u64, lacking: u64) -> Option<u64> {
    (sum > 0 || lacking == 0).then_some(sum)
}

/// The totals as JSON has them.
#[derive(Serialize)]
struct Shown {
    requests: u64,
    input_tokens: Option<u64>,
    cache_read_tokens: Option<u64>,
    cache_write_tokens: Option<u64>,
    output_tokens: Option<u64>,
    cost_usd: Option<Decimal>,
    unpriced_requests: u64,
    unpriced_tokens: u64,
    incomplete_requests: u64,
    gaps: Gaps,
}

impl From<Totals> for Shown {
    fn from(totals: Totals) -> Self {
        Self {
            requests: totals.requests,
            input_tokens: totals.known_input_tokens(),
            cache_read_tokens: totals.known_cache_read_tokens(),
            cache_write_tokens: totals.cache_write_tokens,
            output_tokens: totals.known_output_tokens(),
            cost_usd: totals.cost_usd,
            unpriced_requests: totals.unpriced_requests,
            unpriced_tokens: totals.unpriced_tokens,
            incomplete_requests: totals.incomplete_requests,
            gaps: totals.gaps,
        }
    }
}
