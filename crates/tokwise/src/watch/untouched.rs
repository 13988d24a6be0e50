//! What a request would have cost had its conversation been left untouched.
//!
//! The real bill is the provider's, and the untouched one starts from it. Each cleared token goes back at the
//! price of its place in the prompt. Where our edit changed what the cache held, the cache model says what the
//! untouched request would have read.

use crate::cache::Lifetime;
use crate::prune::{Forecast, Kind, Plan};
use crate::{Result, Usage};

/// A reported length of the cached prefix is taken for one of our marks where it is within this share of it.
const NEAR: f64 = 0.1;

/// How the untouched request differs from the one that is sent. All tokens are by the local count.
pub(super) struct Difference {
    pub forecast: Forecast,
    /// Where the untouched request has more or fewer tokens: the place in the sent one, and how many.
    changes: Vec<(u64, i64)>,
    /// The output that the agent spent on asking again for cleared results.
    pub repeated_output: u64,
    /// It adds nothing but such repeats, so the untouched conversation would not have sent it.
    pub is_needless: bool,
    /// The cache is expected to be hit earlier than it would be untouched.
    pub is_rewritten: bool,
    /// The marks were given another lifetime.
    is_retimed: bool,
    /// The untouched lifetimes of the preamble and of the history.
    pub lifetimes: [Lifetime; 2],
    preamble_tokens: u64,
    /// Some conversation has used the preamble within its untouched lifetime.
    pub is_preamble_warm: bool,
}

impl Difference {
    /// `repeats` are the items that ask again for a cleared result or answer that; those from `first_new` on are new.
    pub fn of(plan: &Plan, repeats: &[usize], first_new: usize) -> Result<Self> {
        let (ends, sizes, caching) = (plan.ends(), &plan.sizes, &plan.caching);
        let cleared = plan.indices().iter().map(|&item| (ends[item], sizes.gain(item) as i64));
        let new_repeats = &repeats[repeats.partition_point(|&item| item < first_new)..];
        let new_inputs = sizes.items.iter().skip(first_new).filter(|item| item.kind != Kind::Answer).count();
        let repeated_calls = new_repeats.iter().filter(|&&item| sizes.items[item].kind == Kind::Call);
        Ok(Self {
            forecast: plan.forecast()?,
            changes: cleared.chain(repeats.iter().map(|&item| (ends[item], -(sizes.tokens(item) as i64)))).collect(),
            repeated_output: repeated_calls.map(|&item| sizes.tokens(item)).sum(),
            is_needless: !new_repeats.is_empty() && new_repeats.len() == new_inputs,
            is_rewritten: plan.hits[0] < plan.hits[1],
            is_retimed: caching.sent.lifetime != caching.plain.lifetime,
            lifetimes: [caching.preamble_lifetime, caching.lifetimes[1]],
            preamble_tokens: ends[0],
            is_preamble_warm: false,
        })
    }

    pub fn is_none(&self) -> bool {
        self.changes.is_empty() && !self.is_retimed && !self.is_rewritten
    }

    /// The provider's tokens for each of ours.
    pub fn scale(&self, usage: &Usage, by_provider: u64) -> f64 {
        (usage.prompt_tokens.unwrap_or(usage.input_tokens) + by_provider) as f64
            / self.forecast.sent.total().max(1) as f64
    }

    /// The change within a prefix of the sent request that has this many of the provider's tokens.
    fn within(&self, reported: u64, scale: f64) -> i64 {
        let (sent, place) = (self.forecast.sent, reported as f64 / scale);
        let distance = |mark: u64| (mark as f64 - place).abs();
        let marks = [self.preamble_tokens, sent.read, sent.read + sent.written].into_iter();
        let nearest =
            marks.filter(|&mark| distance(mark) <= NEAR * place).min_by(|a, b| distance(*a).total_cmp(&distance(*b)));
        let end = nearest.unwrap_or(place as u64);
        self.changes.iter().filter(|(at, _)| *at <= end).map(|(_, tokens)| tokens).sum()
    }

    /// The usage of the untouched request. `by_provider` is what the provider cleared at our asking.
    pub fn untouched(&self, usage: &Usage, by_provider: u64) -> Usage {
        if self.is_needless {
            return Usage { services: usage.services.clone(), ..Usage::new(0, 0) };
        }
        let (read, written) = (usage.cache_read_tokens.unwrap_or(0), usage.cache_write_tokens.unwrap_or(0));
        let (scale, plain) = (self.scale(usage, by_provider), self.forecast.plain);
        let scaled = |tokens: u64| (tokens as f64 * scale) as u64;
        let more = self.changes.iter().map(|change| change.1).sum::<i64>() + by_provider as i64;
        let input = usage.input_tokens.saturating_add_signed(more);

        let as_observed = read.saturating_add_signed(self.within(read, scale));
        let modelled = if plain.read > 0 { input.saturating_sub(scaled(plain.total() - plain.read)) } else { 0 };
        let preamble = if self.is_preamble_warm { scaled(self.preamble_tokens) } else { 0 };
        let plain_read = match self.lifetimes[1] {
            Lifetime::Short if self.is_retimed && plain.read <= self.preamble_tokens => as_observed.min(preamble),
            Lifetime::Long if self.is_retimed && !self.is_rewritten => as_observed.max(preamble.min(read + written)),
            _ if self.is_rewritten || by_provider > 0 => as_observed.max(modelled),
            _ => as_observed,
        };
        let plain_read = plain_read.min(input);
        let cached =
            (read + written + by_provider).saturating_add_signed(self.within(read + written, scale)).min(input);
        // Providers that charge nothing extra for a write report none.
        let plain_written = if written > 0 || self.is_retimed { cached.saturating_sub(plain_read) } else { 0 };
        let long = match self.lifetimes {
            [_, Lifetime::Long] => plain_written,
            _ if !self.is_retimed && usage.cache_write_long_tokens == Some(written) => plain_written,
            [Lifetime::Long, _] => scaled(self.preamble_tokens).saturating_sub(plain_read).min(plain_written),
            _ => 0,
        };
        Usage {
            input_tokens: input,
            prompt_tokens: usage.prompt_tokens.map(|tokens| tokens.saturating_add_signed(more)),
            cache_read_tokens: Some(plain_read),
            cache_write_tokens: Some(plain_written),
            cache_write_long_tokens: Some(long),
            ..usage.clone()
        }
    }
}
