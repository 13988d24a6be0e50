//! A model's lifetimes, minimum and lookback, from the catalogue.

use super::{Bill, Lifetime};
use crate::models::CacheStyle;
use crate::{Catalogue, Model};

/// No lifetime is taken to be longer, so that no sum of times overflows.
const MOST_SECONDS: u64 = 1 << 32;

/// The terms on which a provider caches for one model. Times are in seconds.
#[derive(Clone, Copy, Debug)]
pub struct Terms {
    pub(crate) style: CacheStyle,
    /// The shortest prefix that is cached, in tokens.
    pub(crate) minimum: u64,
    /// How many positions a mark looks at, its own included.
    pub(crate) lookback: usize,
    short: i64,
    long: i64,
    /// How long any entry may turn out to last, whatever the request asked for.
    may_last: i64,
}

impl Terms {
    /// The model's own figures, or else those of its family.
    pub fn of(model: &Model, catalogue: &Catalogue) -> Self {
        let rule = catalogue.cache_rule(model);
        let short = model.cache_lifetime.unwrap_or(rule.lifetime).min(MOST_SECONDS) as i64;
        let long = short.max(rule.long_lifetime as i64);
        let is_unknown = rule.may_last_long && model.cache_lifetime.is_none();
        Self {
            style: rule.style,
            minimum: model.cache_minimum.unwrap_or(rule.minimum),
            lookback: model.cache_lookback.or(rule.lookback).unwrap_or(usize::MAX),
            short,
            long,
            may_last: if is_unknown { long } else { short },
        }
    }

    /// How long an unused entry can be counted on. A provider that caches by itself promises no longer lifetime.
    pub fn usual_seconds(&self, lifetime: Lifetime) -> i64 {
        if lifetime == Lifetime::Long && self.style != CacheStyle::Automatic { self.long } else { self.short }
    }

    /// How long an unused entry may still be there, so that an edit could lose it.
    pub(crate) fn most_seconds(&self, lifetime: Lifetime) -> i64 {
        if lifetime == Lifetime::Long { self.long } else { self.may_last }
    }

    /// Takes into account that an entry was seen to outlast its lifetime.
    pub(crate) fn allow_for(&mut self, seconds: i64) {
        self.may_last = seconds.clamp(self.may_last, self.long);
    }

    /// Whether tokwise can give the requests' marks the other lifetime.
    pub fn can_be_retimed(&self) -> bool {
        self.style == CacheStyle::Marks
    }

    /// Whether a write has a price of its own, and is reported.
    pub fn charges_writes(&self) -> bool {
        matches!(self.style, CacheStyle::Marks | CacheStyle::Breakpoints)
    }

    /// The bill as the provider charges it: where writes have no price of their own, they are plain input.
    pub(crate) fn as_charged(&self, bill: Bill) -> Bill {
        if self.charges_writes() { bill } else { bill.without_writes() }
    }
}
