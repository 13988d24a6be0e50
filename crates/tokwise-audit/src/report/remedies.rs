//! Adds up the replays of threads into remedies.

use std::collections::BTreeMap;
use std::fmt;

use rust_decimal::Decimal;
use serde::Serialize;

use super::dollars;
use crate::figures::either;
use crate::habits::Habits;
use crate::prices::float;
use crate::replay::{Remedied, Replayed};

/// A change below this share is rounding.
pub(super) const NOTICEABLE: f64 = 0.000_5;

/// The same requests replayed with one thing changed. The agent does what it did, but repeats a call for each
/// cleared result that it goes on to need.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Remedy {
    /// What is changed.
    pub kind: RemedyKind,
    /// The command that turns it on.
    pub command: &'static str,
    /// The change of the input bill, net of what those repeats cost. Negative is a saving.
    pub change_usd: Decimal,
    /// The same, in percent of these conversations' unchanged replay.
    pub change_percent: f64,
    /// The conversations that it applies to.
    pub conversations: u64,
    /// Those that it makes dearer.
    pub dearer_conversations: u64,
    /// Those on a prefix-bound model, where pruning saves nothing.
    pub prefix_bound_conversations: u64,
    /// The tool calls of these conversations.
    pub calls: u64,
    /// Those that use a name, or quote a line, that only cleared results had held.
    pub needy_calls: u64,
    /// Their share. `None` for a remedy that clears nothing, and where there are no calls.
    pub needy_percent: Option<f64>,
}

/// What a [`Remedy`] changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum RemedyKind {
    /// The pruning policy that weighs the cache.
    Auto,
    /// The threshold policy, with its memory.
    Threshold,
    /// A cache lifetime of an hour, for conversations that had five minutes.
    LongCache,
    /// Five minutes, for those that had an hour.
    ShortCache,
    /// Marks, pings and a chosen lifetime.
    WarmCache,
    /// Those, and the policy `auto`.
    WarmCacheAndAuto,
    /// Those, with Anthropic's server clearing what `auto` chooses.
    WarmCacheAndProviderClearing,
    /// The client compacts at a smaller size. This kind and the following are in [`Advice`](crate::Advice) only.
    Compaction,
    /// The client does not load an MCP server whose tools were never called.
    DropServer,
    /// The client takes a cheaper model of the same vendor.
    CheaperModel,
}

impl RemedyKind {
    /// `None` for one that the proxy has no part in.
    pub(super) fn command(self) -> Option<&'static str> {
        Some(match self {
            Self::Auto => "tokwise run --policy auto -- AGENT",
            Self::Threshold => "tokwise run --policy threshold -- AGENT",
            Self::LongCache => "tokwise run --cache-ttl 1h -- AGENT",
            Self::ShortCache => "tokwise run --cache-ttl 5m -- AGENT",
            Self::WarmCache => "tokwise run --cache auto -- AGENT",
            Self::WarmCacheAndAuto => "tokwise run --cache auto --policy auto -- AGENT",
            Self::WarmCacheAndProviderClearing => "tokwise run --cache auto --policy auto --provider-clearing -- AGENT",
            Self::Compaction | Self::DropServer | Self::CheaperModel => return None,
        })
    }

    /// It is worth its greater risk only where it does better than each of these.
    pub(super) fn simpler_ones(self) -> &'static [Self] {
        match self {
            Self::Threshold => &[Self::Auto],
            Self::WarmCacheAndAuto => &[Self::Auto, Self::WarmCache],
            Self::WarmCacheAndProviderClearing => &[Self::Auto, Self::WarmCache, Self::WarmCacheAndAuto],
            _ => &[],
        }
    }

    pub(super) fn keeps_warm(self) -> bool {
        matches!(self, Self::WarmCache | Self::WarmCacheAndAuto | Self::WarmCacheAndProviderClearing)
    }

    pub(super) fn drops_results(self) -> bool {
        self.edits_the_history() || matches!(self, Self::WarmCacheAndProviderClearing | Self::Compaction)
    }

    fn edits_the_history(self) -> bool {
        matches!(self, Self::Auto | Self::Threshold | Self::WarmCacheAndAuto)
    }
}

impl fmt::Display for RemedyKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Auto => "Pruning with policy auto",
            Self::Threshold => "Pruning with policy threshold",
            Self::LongCache => "A cache of an hour",
            Self::ShortCache => "A cache of five minutes",
            Self::WarmCache => "A warm cache",
            Self::WarmCacheAndAuto => "A warm cache and pruning",
            Self::WarmCacheAndProviderClearing => "A warm cache and clearing by the provider",
            Self::Compaction => "Compacting at a smaller size",
            Self::DropServer => "Dropping an unused MCP server",
            Self::CheaperModel => "A cheaper model",
        })
    }
}

#[derive(Default)]
pub(super) struct Remedies {
    changes: BTreeMap<RemedyKind, Outcome>,
    /// Whether some replayed thread's cache can be kept warm, also on a prefix-bound model, also under a login.
    can_be_kept_warm: bool,
    needs_the_provider_to_clear: bool,
    pub is_subscriber: bool,
    pub reported: Option<Decimal>,
    pub replayed: Option<Decimal>,
}

/// What a remedy does to some conversations.
#[derive(Clone, Copy, Default)]
pub(super) struct Outcome {
    untouched: Decimal,
    changed: Decimal,
    pub conversations: u64,
    pub dearer_conversations: u64,
    pub subscribers_conversations: u64,
    prefix_bound_conversations: u64,
    calls: u64,
    needy_calls: u64,
}

impl Outcome {
    /// For one conversation, with its bill before and after.
    pub fn of(untouched: Decimal, changed: Decimal) -> Self {
        let is_dearer = float(Some(changed)) > float(Some(untouched)) * (1.0 + NOTICEABLE);
        Self { untouched, changed, conversations: 1, dearer_conversations: is_dearer.into(), ..Self::default() }
    }

    pub fn of_each(replayed: &Replayed) -> impl Iterator<Item = (RemedyKind, Self)> {
        replayed.remedies.iter().map(|&Remedied { kind, bill, calls, needy_calls }| {
            let outcome = Self {
                subscribers_conversations: replayed.is_subscriber.into(),
                prefix_bound_conversations: (replayed.is_prefix_bound && kind.edits_the_history()).into(),
                calls,
                needy_calls,
                ..Self::of(dollars(replayed.untouched), dollars(bill))
            };
            (kind, outcome)
        })
    }

    /// A replay can see misses where there were none. So a saving counts only as far as it goes below what was paid.
    pub fn at_most_saving_from(self, paid: Decimal) -> Self {
        Self { untouched: self.untouched.min(paid.max(self.changed)), ..self }
    }

    pub fn add(&mut self, other: Self) {
        self.untouched += other.untouched;
        self.changed += other.changed;
        self.conversations += other.conversations;
        self.dearer_conversations += other.dearer_conversations;
        self.subscribers_conversations += other.subscribers_conversations;
        self.prefix_bound_conversations += other.prefix_bound_conversations;
        self.calls += other.calls;
        self.needy_calls += other.needy_calls;
    }

    pub fn change(&self) -> Decimal {
        self.changed - self.untouched
    }

    pub fn needy_percent(&self, kind: RemedyKind) -> Option<f64> {
        (kind.drops_results() && self.calls > 0).then(|| percent(self.needy_calls.into(), self.calls.into()))
    }
}

/// To two decimal places.
pub(super) fn percent(part: Decimal, whole: Decimal) -> f64 {
    (10_000.0 * float(part.checked_div(whole))).round() / 100.0
}

impl Remedies {
    pub fn add(&mut self, replayed: &Replayed, habits: Option<&Habits>) {
        self.can_be_kept_warm |= habits.is_some();
        self.needs_the_provider_to_clear |= habits.is_some_and(|habits| habits.has_bound_model);
        self.is_subscriber |= replayed.is_subscriber;
        self.reported = either(self.reported, Some(dollars(replayed.reported)));
        self.replayed = either(self.replayed, Some(dollars(replayed.untouched)));
        Outcome::of_each(replayed).for_each(|(kind, outcome)| self.changes.entry(kind).or_default().add(outcome));
    }

    pub fn merge(&mut self, other: Self) {
        other.changes.into_iter().for_each(|(kind, change)| self.changes.entry(kind).or_default().add(change));
        self.can_be_kept_warm |= other.can_be_kept_warm;
        self.needs_the_provider_to_clear |= other.needs_the_provider_to_clear;
        self.is_subscriber |= other.is_subscriber;
        self.reported = either(self.reported, other.reported);
        self.replayed = either(self.replayed, other.replayed);
    }

    /// Among equals the simplest comes first, as the kinds do.
    pub fn best_first(&self) -> Vec<Remedy> {
        let applies = |kind: RemedyKind| match kind {
            RemedyKind::WarmCache | RemedyKind::WarmCacheAndAuto => self.can_be_kept_warm,
            RemedyKind::WarmCacheAndProviderClearing => self.needs_the_provider_to_clear,
            _ => true,
        };
        let changes = self.changes.iter().filter(|(kind, _)| applies(**kind));
        let mut remedies: Vec<Remedy> = changes.filter_map(|(&kind, outcome)| remedy(kind, outcome)).collect();
        remedies.sort_by_key(|remedy| remedy.change_usd);
        remedies
    }
}

fn remedy(kind: RemedyKind, outcome: &Outcome) -> Option<Remedy> {
    Some(Remedy {
        kind,
        command: kind.command()?,
        change_usd: outcome.change(),
        change_percent: percent(outcome.change(), outcome.untouched),
        conversations: outcome.conversations,
        dearer_conversations: outcome.dearer_conversations,
        prefix_bound_conversations: outcome.prefix_bound_conversations,
        calls: outcome.calls,
        needy_calls: outcome.needy_calls,
        needy_percent: outcome.needy_percent(kind),
    })
}
