//! Runs a policy on a list of items, and keeps its state.

use std::collections::HashSet;

use serde::Serialize;

use super::item::{Identity, Sizes};
use super::state::Memory;
use super::{Item, Kind, Options, Policy, Reason, State, auto, threshold};
use crate::cache::{Lifetime, Split, Terms};
use crate::conversation::Content;
use crate::json::{Text, chain};
use crate::{Model, Result, Tokwise, grouped};

/// Stands for the placeholder in the hash of a prompt.
const CLEARED: u64 = u64::MAX;
/// Results of abandoned branches that a state remembers, in case the conversation returns to one.
const MOST_FORGOTTEN: usize = 1024;

/// The results to clear. Their exact sizes are counted only if asked for.
pub struct Plan<'a> {
    pub(crate) sizes: Sizes<'a>,
    cleared: Vec<usize>,
    /// For each item, whether the state had it cleared before.
    already: Vec<bool>,
    reason: Reason,
    notes: Vec<String>,
    pub(crate) caching: Caching,
    /// The items at whose ends the cache is hit, as sent and untouched.
    pub(crate) hits: [Option<usize>; 2],
}

/// One cleared result.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Cleared {
    /// The tool call's id, where the API has one.
    pub id: Option<String>,
    /// The tokens that it held.
    pub tokens: u64,
    /// False where the state had it cleared before.
    pub is_new: bool,
}

/// How the model of the prompt cache expects a request to be billed, by the local count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Forecast {
    /// As it is sent.
    pub sent: Split,
    /// Had the conversation been left untouched.
    pub plain: Split,
}

/// The cache's terms as the request is sent, and as the caller wrote it.
pub(crate) struct Caching {
    pub sent: Terms,
    pub plain: Terms,
    pub lifetimes: [Lifetime; 2],
    /// As the caller wrote it, the preamble may be cached for longer than the history.
    pub preamble_lifetime: Lifetime,
    is_assumed: bool,
}

impl Caching {
    pub fn new(model: &Model, options: &Options, marks: Vec<usize>, lifetimes @ [sent, plain]: [Lifetime; 2]) -> Self {
        let (sent, is_assumed) = Terms::of(model, options.day(), sent, marks.clone());
        Self {
            sent,
            plain: Terms::of(model, options.day(), plain, marks).0,
            lifetimes,
            preamble_lifetime: plain,
            is_assumed,
        }
    }
}

/// Where a provider that caches by itself is taken to mark.
pub(super) fn usual_marks(items: &[Item]) -> Vec<usize> {
    let preamble = items.first().filter(|item| item.kind == Kind::Preamble && items.len() > 1).map(|_| 0);
    preamble.into_iter().chain(items.len().checked_sub(1)).collect()
}

impl Tokwise {
    /// Plans for a caller with message types of its own, who then replaces each result at [`Plan::indices`]
    /// with [`PLACEHOLDER`](super::PLACEHOLDER). `state` is updated as if the request is then sent.
    ///
    /// # Errors
    /// If the tokenizer fails. The state is then unchanged.
    pub fn plan<'a>(
        &self,
        model: &str,
        items: &'a [Item<'a>],
        options: &Options,
        state: Option<&mut State>,
    ) -> Result<Plan<'a>> {
        let counter = self.counter(Some(model), None)?;
        let caching = Caching::new(&counter.model, options, usual_marks(items), [options.lifetime; 2]);
        Plan::make(Sizes::new(items.into(), counter), caching, 0, options, state)
    }
}

impl<'a> Plan<'a> {
    /// `framing` is what the request takes of the window beside its items.
    pub(super) fn make(
        sizes: Sizes<'a>,
        caching: Caching,
        framing: u64,
        options: &Options,
        state: Option<&mut State>,
    ) -> Result<Self> {
        let already = vec![false; sizes.items.len()];
        let mut plan = Self {
            sizes,
            cleared: Vec::new(),
            already,
            reason: Reason::Off,
            notes: Vec::new(),
            caching,
            hits: [None; 2],
        };
        if state.is_none() && options.policy != Policy::Auto {
            (plan.cleared, plan.reason) =
                plan.candidates(options).map_or_else(|reason| (Vec::new(), reason), |all| (all, Reason::Threshold));
            return plan.sizes.counter.check().map(|()| plan);
        }
        let mut memory = state.as_ref().map(|state| state.0.clone()).unwrap_or_default();
        plan.decide(&mut memory, framing, options);
        plan.sizes.counter.check()?;
        match state {
            Some(state) => state.0 = memory,
            None => plan
                .notes
                .push("with no state, the prompt cache is taken to be cold; --state lets it keep its promise".into()),
        }
        Ok(plan)
    }

    fn may_edit(&self, options: &Options) -> Result<(), Reason> {
        match options.policy {
            Policy::Off => Err(Reason::Off),
            _ if self.sizes.counter.model.prefix_bound && !options.unbound => Err(Reason::PrefixBound),
            _ => Ok(()),
        }
    }

    fn candidates(&self, options: &Options) -> Result<Vec<usize>, Reason> {
        self.may_edit(options)?;
        if options.is_frozen {
            Err(Reason::StateOutOfReach)
        } else {
            threshold::candidates(&self.sizes, &self.already, options)
        }
    }

    fn decide(&mut self, memory: &mut Memory, framing: u64, options: &Options) {
        let identities: Vec<Identity> = self.sizes.items.iter().map(Item::identity).collect();
        let keys = self.keys(&identities);
        if self.may_edit(options).is_ok() {
            self.recall(&memory.cleared, &keys);
        }
        let (now, positions) = (options.at.as_second(), positions(&self.sizes.items));
        let plain_prefixes = self.prefixes(&identities, &[]);
        let mut prefixes = self.prefixes(&identities, &self.cleared);
        let reachable = memory.cache.reachable(&prefixes, &positions, &self.caching.sent, now);
        let plain_hit = memory.plain_cache.reachable(&plain_prefixes, &positions, &self.caching.plain, now).pop();
        self.hits = [reachable.last().copied(), plain_hit];

        let room = options.window.or(self.sizes.counter.model.max_input()).map(|window| window.saturating_sub(framing));
        let chosen = self.candidates(options).and_then(|all| match options.policy {
            Policy::Auto => self.weigh(all, &reachable, room, memory, options),
            _ => Ok((all, Reason::Threshold)),
        });
        let (new, reason) = chosen.unwrap_or_else(|reason| (Vec::new(), reason));
        self.reason = reason;
        if !new.is_empty() {
            self.cleared.extend(&new);
            self.cleared.sort_unstable();
            prefixes = self.prefixes(&identities, &self.cleared);
            self.hits[0] = memory.cache.reachable(&prefixes, &positions, &self.caching.sent, now).pop();
            memory.cleared.extend(new.iter().map(|&index| keys[index]));
            self.forget_abandoned(&mut memory.cleared, &keys);
        }
        memory.cache.send(&prefixes, self.hits[0], &self.caching.sent, now);
        memory.plain_cache.send(&plain_prefixes, self.hits[1], &self.caching.plain, now);
        if options.policy == Policy::Auto {
            self.book(memory, room);
        }
    }

    fn weigh(
        &self,
        mut all: Vec<usize>,
        reachable: &[usize],
        room: Option<u64>,
        memory: &Memory,
        options: &Options,
    ) -> Result<(Vec<usize>, Reason), Reason> {
        let gains: Vec<(usize, u64)> = all.iter().map(|&index| (index, self.gain(index))).collect();
        let (ends, plain) = (&self.ends(&self.cleared), self.split(&[], self.hits[1], &self.caching.plain));
        let situation = auto::Situation { terms: &self.caching.sent, ends, reachable, gains: &gains, plain, room };
        let (staying, reason) = auto::choose(&situation, memory, options)?;
        Ok((all.split_off(staying), reason))
    }

    fn book(&mut self, memory: &mut Memory, room: Option<u64>) {
        let (Forecast { sent, plain }, terms) = (self.expect(), &self.caching.sent);
        memory.bill += terms.price(sent);
        memory.plain_bill += self.caching.plain.price(plain);
        if self.caching.is_assumed && !terms.marks.is_empty() {
            let Terms { read, write, lifetime, .. } = terms;
            self.notes.push(format!("the model's prices are unknown; assumed a cache of {lifetime} s, read at {read} and written at {write} times the input price"));
        }
        if let Some(excess) = room.and_then(|room| sent.total().checked_sub(room)).filter(|&excess| excess > 0) {
            self.notes.push(format!("the request still does not fit the window, by about {} tokens", grouped(excess)));
        }
    }

    /// For each item, a hash of it and its place. Other results' payloads are left out, since the caller may clear them.
    fn keys(&self, identities: &[Identity]) -> Vec<u64> {
        let mut place = 0;
        let key = |(item, identity): (&Item, &Identity)| {
            place = if item.kind == Kind::Preamble { place } else { chain(place, identity.slot) };
            chain(place, identity.payload)
        };
        self.sizes.items.iter().zip(identities).map(key).collect()
    }

    fn recall(&mut self, remembered: &[u64], keys: &[u64]) {
        let items = &self.sizes.items;
        let read_until = items.iter().rposition(|item| matches!(item.kind, Kind::Answer | Kind::Call)).unwrap_or(0);
        let mut sorted = remembered.to_vec();
        sorted.sort_unstable();
        self.cleared = (0..read_until)
            .filter(|&index| items[index].kind == Kind::Result && sorted.binary_search(&keys[index]).is_ok())
            .collect();
        self.cleared.iter().for_each(|&index| self.already[index] = true);
    }

    fn forget_abandoned(&self, remembered: &mut Vec<u64>, keys: &[u64]) {
        let mut excess = remembered.len().saturating_sub(self.cleared.len() + MOST_FORGOTTEN);
        if excess > 0 {
            let current: HashSet<u64> = self.cleared.iter().map(|&index| keys[index]).collect();
            remembered.retain(|key| {
                let goes = excess > 0 && !current.contains(key);
                excess -= usize::from(goes);
                !goes
            });
        }
    }

    /// For each item, a hash of the prompt up to its end.
    fn prefixes(&self, identities: &[Identity], cleared: &[usize]) -> Vec<u64> {
        let (mut hash, mut cleared) =
            (Text::Plain(&self.sizes.counter.model.name).fingerprint(), cleared.iter().peekable());
        let extend = |(index, identity): (usize, &Identity)| {
            hash = chain(hash, chain(identity.slot, cleared.next_if_eq(&&index).map_or(identity.payload, |_| CLEARED)));
            hash
        };
        identities.iter().enumerate().map(extend).collect()
    }

    pub(crate) fn gain(&self, index: usize) -> u64 {
        self.sizes.tokens(index).saturating_sub(self.sizes.placeholder())
    }

    /// The tokens up to the end of each item, with these results cleared.
    pub(crate) fn ends(&self, cleared: &[usize]) -> Vec<u64> {
        let (mut end, mut cleared) = (0, cleared.iter().peekable());
        let extend = |index: usize| {
            end += self.sizes.tokens(index) - cleared.next_if_eq(&&index).map_or(0, |_| self.gain(index));
            end
        };
        (0..self.sizes.items.len()).map(extend).collect()
    }

    fn split(&self, cleared: &[usize], hit: Option<usize>, terms: &Terms) -> Split {
        let ends = self.ends(cleared);
        let [hit, cached, total] =
            [hit, terms.marks.last().copied(), ends.len().checked_sub(1)].map(|item| item.map_or(0, |item| ends[item]));
        terms.split(hit, cached, total)
    }

    fn expect(&self) -> Forecast {
        let sent = self.split(&self.cleared, self.hits[0], &self.caching.sent);
        Forecast { sent, plain: self.split(&[], self.hits[1], &self.caching.plain) }
    }

    /// The positions of the results to clear, oldest first.
    pub fn indices(&self) -> &[usize] {
        &self.cleared
    }

    /// Why something new is cleared, or why not.
    pub fn reason(&self) -> Reason {
        self.reason
    }

    pub(super) fn set_reason(&mut self, reason: Reason) {
        self.reason = reason;
    }

    /// What the policy had to assume, and what it could not achieve.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    pub(crate) fn was_cleared_before(&self, index: usize) -> bool {
        self.already[index]
    }

    /// Whether it clears anything that the state had not cleared before.
    pub fn clears_anew(&self) -> bool {
        self.cleared.iter().any(|&index| !self.already[index])
    }

    /// The cleared results with their sizes, which are counted now where planning did not need them.
    ///
    /// # Errors
    /// If the tokenizer fails.
    pub fn cleared(&self) -> Result<Vec<Cleared>> {
        let describe = |&index: &usize| {
            let id = if let Some(Content::Result(result)) = self.sizes.items[index].part() { result.id } else { None };
            Cleared {
                id: id.map(|id| id.decode().into()),
                tokens: self.sizes.tokens(index),
                is_new: !self.already[index],
            }
        };
        let cleared = self.cleared.iter().map(describe).collect();
        self.sizes.counter.check().map(|()| cleared)
    }

    /// The tokens of the cleared results, less their placeholders.
    ///
    /// # Errors
    /// If the tokenizer fails.
    pub fn reclaimed_tokens(&self) -> Result<u64> {
        let total = self.cleared.iter().map(|&index| self.gain(index)).sum();
        self.sizes.counter.check().map(|()| total)
    }

    /// How the request is expected to be billed. Without a state, the cache is taken to be cold.
    ///
    /// # Errors
    /// If the tokenizer fails.
    pub fn forecast(&self) -> Result<Forecast> {
        let forecast = self.expect();
        self.sizes.counter.check().map(|()| forecast)
    }
}

/// Each item's place in a cache's lookback, where a run of calls or of results is one position.
fn positions(items: &[Item]) -> Vec<usize> {
    let (mut position, mut previous) = (0, Kind::Preamble);
    let place = |item: &Item| {
        let continues_run =
            (item.kind == Kind::Call && previous == Kind::Call) || (item.kind.is_result() && previous.is_result());
        (position, previous) = (position + usize::from(!continues_run), item.kind);
        position
    };
    items.iter().map(place).collect()
}
