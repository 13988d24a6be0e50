//! A request's input tokens, by the price that each pays.

use super::Split;
use crate::Usage;

/// The four parts lie in the prompt in this order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Bill {
    pub read: u64,
    pub written_long: u64,
    pub written_short: u64,
    pub fresh: u64,
}

impl Bill {
    /// Cuts `total` tokens after those that are `read`, and after the `cached` ones, which include those.
    /// Of the ones between, the first `long` have the longer lifetime. A cut that lies outside its range is moved in.
    pub fn cut(read: u64, long: u64, cached: u64, total: u64) -> Self {
        let read = read.min(total);
        let cached = cached.clamp(read, total);
        let written_long = long.min(cached - read);
        Self { read, written_long, written_short: cached - read - written_long, fresh: total - cached }
    }

    /// What the provider charged for. It charges in full for what it does not report as cached.
    pub fn reported(usage: &Usage) -> Self {
        let read = usage.cache_read_tokens.unwrap_or(0);
        let cached = read.saturating_add(usage.cache_write_tokens.unwrap_or(0));
        Self::cut(read, usage.cache_write_long_tokens.unwrap_or(0), cached, usage.input_tokens)
    }

    pub fn written(self) -> u64 {
        self.written_long + self.written_short
    }

    pub fn cached(self) -> u64 {
        self.read + self.written()
    }

    pub fn total(self) -> u64 {
        self.cached() + self.fresh
    }

    /// The same request, had it found this many of its tokens in the cache.
    pub fn reading(self, read: u64) -> Self {
        Self::cut(read, (self.read + self.written_long).saturating_sub(read), self.cached(), self.total())
    }

    /// The same request at a provider that charges for a write as for any input, and so reports none.
    pub fn without_writes(self) -> Self {
        Self::cut(self.read, 0, self.read, self.total())
    }

    /// A usage like this one, with this bill as its input.
    pub fn written_into(self, usage: &Usage) -> Usage {
        let growth = self.total() as i64 - usage.input_tokens as i64;
        Usage {
            input_tokens: self.total(),
            prompt_tokens: usage.prompt_tokens.map(|tokens| tokens.saturating_add_signed(growth)),
            cache_read_tokens: Some(self.read),
            cache_write_tokens: Some(self.written()),
            cache_write_long_tokens: Some(self.written_long),
            billed_usd: None,
            passes: Vec::new(),
            ..usage.clone()
        }
    }

    pub fn split(self) -> Split {
        Split { read: self.read, written: self.written(), fresh: self.fresh }
    }
}
