//! The price of a prompt cache, and why one missed.
//!
//! An entry is written only at a mark. Each mark looks back a few positions for the longest live entry, which
//! is read; from there to the last mark is written; the rest is billed in full. Providers that cache by
//! themselves are taken to mark the end of the preamble and the end of the request.

use std::fmt;

use jiff::civil::Date;
use rust_decimal::Decimal;
use rust_decimal::prelude::ToPrimitive;
use serde::ser::SerializeStruct;
use serde::{Deserialize, Serialize};

pub use crate::request::Lifetime;
use crate::{Model, Rates, Usage};

/// More entries than any lookback reaches.
pub(crate) const MOST_ENTRIES: usize = 32;
/// Anthropic's terms, which are assumed where a model's are unknown.
const USUAL: Terms = Terms { read: 0.1, write: 1.25, lifetime: 300, minimum: 1024, lookback: 20, marks: Vec::new() };

/// How a request's input tokens are billed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Split {
    /// Read from the cache.
    pub read: u64,
    /// Written to it.
    pub written: u64,
    /// Neither.
    pub fresh: u64,
}

impl Split {
    /// All of the input.
    pub fn total(self) -> u64 {
        self.read + self.written + self.fresh
    }

    /// The usage that a provider would report for this input.
    pub(crate) fn usage(self, model: &Model, day: Date, lifetime: Lifetime) -> Usage {
        let charges_writes = model.prices_on(day).is_some_and(|prices| prices.rates.cache_write.is_some());
        let written = if charges_writes { self.written } else { 0 };
        Usage {
            cache_read_tokens: Some(self.read),
            cache_write_tokens: Some(written),
            cache_write_long_tokens: Some(if lifetime == Lifetime::Long { written } else { 0 }),
            ..Usage::new(self.total(), 0)
        }
    }
}

/// The cache's terms for one request. Prices are multiples of an uncached token's.
#[derive(Clone, Debug)]
pub(crate) struct Terms {
    pub read: f64,
    pub write: f64,
    /// In seconds.
    pub lifetime: i64,
    pub minimum: u64,
    lookback: usize,
    /// The items at whose ends the request is marked, in order.
    pub marks: Vec<usize>,
}

impl Terms {
    /// The terms, and whether the prices in them are assumed.
    pub fn of(model: &Model, day: Date, lifetime: Lifetime, mut marks: Vec<usize>) -> (Self, bool) {
        let rates = model.prices_on(day).map(|prices| prices.rates).filter(|rates| rates.input > Some(Decimal::ZERO));
        let multiple = |rate: Option<Decimal>| rate?.checked_div(rates?.input?)?.to_f64();
        let is_long = lifetime == Lifetime::Long;
        let (read, write) = match rates {
            Some(rates) if is_long => (multiple(rates.cache_read), multiple(rates.cache_write_long).unwrap_or(2.0)),
            Some(rates) => (multiple(rates.cache_read), multiple(rates.cache_write).unwrap_or(1.0)),
            None => (Some(USUAL.read), if is_long { 2.0 } else { USUAL.write }),
        };
        // A priced model with no price for a read has no cache.
        marks.retain(|_| read.is_some() && lifetime != Lifetime::None);
        let short = model.cache_lifetime.map_or(USUAL.lifetime, |seconds| seconds.min(1 << 32) as i64);
        let terms = Self {
            read: read.unwrap_or(1.0),
            write,
            lifetime: if !is_long {
                short
            } else if short > 600 {
                12 * 3600
            } else {
                3600
            },
            minimum: model.cache_minimum.unwrap_or(USUAL.minimum),
            lookback: model.cache_lookback.unwrap_or(if rates.is_some() { usize::MAX } else { USUAL.lookback }),
            marks,
        };
        (terms, rates.is_none())
    }

    /// `hit` and `cached` are the tokens up to the entry that is found, and up to the last mark.
    pub fn split(&self, hit: u64, cached: u64, total: u64) -> Split {
        let [read, cached] = [hit, cached].map(|tokens| if tokens >= self.minimum { tokens } else { 0 });
        Split { read, written: cached - read, fresh: total - cached }
    }

    pub fn price(&self, split: Split) -> f64 {
        self.read * split.read as f64 + self.write * split.written as f64 + split.fresh as f64
    }
}

/// The entries that the provider's cache is thought to hold for one conversation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Entries(Vec<Entry>);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredEntry", into = "StoredEntry")]
struct Entry {
    /// The item that it ends with, and the hash of the prompt up to there.
    item: usize,
    prefix: u64,
    /// In seconds since 1970.
    expiry: i64,
}

type StoredEntry = (usize, u64, i64);

impl From<StoredEntry> for Entry {
    fn from((item, prefix, expiry): StoredEntry) -> Self {
        Self { item, prefix, expiry }
    }
}

impl From<Entry> for StoredEntry {
    fn from(entry: Entry) -> Self {
        (entry.item, entry.prefix, entry.expiry)
    }
}

impl Entries {
    /// The items at whose ends this prompt would find an entry, in no order.
    pub fn reachable(
        &self,
        prefixes: &[u64],
        positions: &[usize],
        terms: &Terms,
        now: i64,
    ) -> impl Iterator<Item = usize> {
        let in_reach = move |&item: &usize| {
            let next_mark = terms.marks.iter().find(|&&mark| item <= mark);
            next_mark.is_some_and(|&mark| positions[mark] - positions[item] < terms.lookback)
        };
        let is_live = move |entry: &&Entry| now < entry.expiry && prefixes.get(entry.item) == Some(&entry.prefix);
        self.0.iter().filter(is_live).map(|entry| entry.item).filter(in_reach)
    }

    /// Notes that the prompt was sent. A mark before the hit refreshes its entry, and makes none.
    pub fn send(&mut self, prefixes: &[u64], hit: Option<usize>, terms: &Terms, now: i64) {
        self.0.retain(|entry| now < entry.expiry);
        for item in terms.marks.iter().copied().chain(hit) {
            let place = self.0.iter().rposition(|entry| entry.prefix == prefixes[item] && entry.item == item);
            if place.map(|place| self.0.remove(place)).is_some() || Some(item) > hit {
                self.0.push(Entry { item, prefix: prefixes[item], expiry: now + terms.lifetime });
            }
        }
        self.0.drain(..self.0.len().saturating_sub(MOST_ENTRIES));
    }
}

/// Why a request did not find what the previous one had cached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Cause {
    /// Caches are per model.
    ModelChanged,
    /// The tool definitions changed.
    ToolsChanged,
    /// The system prompt changed.
    SystemChanged,
    /// The tool choice, the response schema or the thinking settings changed.
    SettingsChanged,
    /// The message at this index was edited or removed.
    MessageChanged(usize),
    /// The entry's lifetime ran out.
    Expired,
    /// tokwise cleared old results.
    Pruned,
    /// Nothing that can be seen explains it.
    Unknown,
}

impl Cause {
    /// A short stable name, such as `message-changed`.
    pub fn name(self) -> &'static str {
        match self {
            Self::ModelChanged => "model-changed",
            Self::ToolsChanged => "tools-changed",
            Self::SystemChanged => "system-changed",
            Self::SettingsChanged => "settings-changed",
            Self::MessageChanged(_) => "message-changed",
            Self::Expired => "expired",
            Self::Pruned => "pruned",
            Self::Unknown => "unknown",
        }
    }
}

/// As `cause`, its name, and `message`, the index of a message that changed.
impl Serialize for Cause {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_struct("Cause", 2)?;
        fields.serialize_field("cause", self.name())?;
        fields.serialize_field("message", &if let Self::MessageChanged(index) = self { Some(index) } else { None })?;
        fields.end()
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::ModelChanged => "the model changed",
            Self::ToolsChanged => "the tools changed",
            Self::SystemChanged => "the system prompt changed",
            Self::SettingsChanged => "the tool choice, schema or thinking settings changed",
            Self::MessageChanged(index) => return write!(formatter, "message {index} changed"),
            Self::Expired => "the lifetime ran out",
            Self::Pruned => "old results were cleared",
            Self::Unknown => "no visible cause",
        })
    }
}

/// Input that should have been read from the cache, and was billed anew.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Miss {
    /// Why.
    #[serde(flatten)]
    pub cause: Cause,
    /// How many tokens.
    pub tokens: u64,
    /// What they cost beyond a read, in US dollars, where the prices are known.
    pub cost_usd: Option<Decimal>,
}

impl Miss {
    /// Compares a usage with the `expected` tokens that the previous request left in the cache.
    ///
    /// Providers round what they cache, so a shortfall under a fifth, or under the model's minimum, is no miss.
    #[doc(hidden)]
    pub fn find(expected: u64, usage: &Usage, cause: Cause, model: &Model, day: Date) -> Option<Self> {
        let expected = expected.min(usage.input_tokens);
        let tokens = expected.saturating_sub(usage.cache_read_tokens?);
        if tokens < model.cache_minimum.unwrap_or(USUAL.minimum).max(expected / 5) {
            return None;
        }
        let cost_usd = usage.priced(model, day, |rates| {
            let is_long = usage.cache_write_long_tokens > Some(0);
            let billed = if is_long {
                rates.cache_write_long
            } else {
                rates.cache_write.filter(|_| usage.cache_write_tokens > Some(0))
            };
            Rates::charge(tokens, Some(billed.or(rates.input)? - rates.cache_read?))
        });
        Some(Self { cause, tokens, cost_usd })
    }
}
