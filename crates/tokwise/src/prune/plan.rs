//! Runs a policy on a list of items, and keeps its state.

use std::borrow::Cow;
use std::cell::{Ref, RefCell};
use std::collections::HashSet;

use serde::Serialize;

use super::item::Sizes;
use super::state::Memory;
use super::trail::{Ends, Hashes, Layout};
use super::{Item, Kind, Options, Policy, Reason, State, auto, threshold};
use crate::cache::{Lifetime, MOST_ENTRIES, Split, Terms};
use crate::conversation::Content;
use crate::json::Text;
use crate::{Model, Result, Tokwise, grouped};

/// Results of abandoned branches that a state remembers, in case the conversation returns to one.
const MOST_FORGOTTEN: usize = 1024;

/// The results to clear. Their exact sizes are counted only if asked for.
pub struct Plan<'a> {
    pub(crate) sizes: Sizes<'a>,
    layout: Layout,
    hashes: Hashes,
    ends: RefCell<Ends>,
    is_cleared: Vec<bool>,
    /// The cleared items in order, and those of them that the state did not have.
    cleared: Vec<usize>,
    new: Vec<usize>,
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
pub(super) fn usual_marks(items: &[Item]) -> impl Iterator<Item = usize> {
    let preamble = items.first().filter(|item| item.kind == Kind::Preamble && items.len() > 1).map(|_| 0);
    preamble.into_iter().chain(items.len().checked_sub(1))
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
        let caching = Caching::new(&counter.model, options, usual_marks(items).collect(), [options.lifetime; 2]);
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
        let mut plan = Self {
            is_cleared: vec![false; sizes.items.len()],
            layout: Layout::default(),
            hashes: Hashes::default(),
            ends: RefCell::default(),
            cleared: Vec::new(),
            new: Vec::new(),
            reason: Reason::Off,
            notes: Vec::new(),
            hits: [None; 2],
            sizes,
            caching,
        };
        plan.layout.extend(&plan.sizes.items);
        if state.is_none() && options.policy != Policy::Auto {
            plan.clear(plan.candidates(options).map(|all| (all, Reason::Threshold)));
            return plan.sizes.counter.check().map(|()| plan);
        }
        let mut memory = state.as_ref().map(|state| state.0.clone()).unwrap_or_default();
        plan.hashes.extend_keys(&plan.sizes.items);
        plan.recall(&mut memory, options);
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

    /// Plans the next request, in time that grows with what is new. For the audit's replay: `items` must start
    /// with the plan's own, and the model, its prices, the state and the options but for their time be the same.
    #[doc(hidden)]
    pub fn go_on(&mut self, items: &'a [Item<'a>], options: &Options, state: &mut State) {
        self.sizes.extend(Cow::Borrowed(items));
        self.is_cleared.resize(items.len(), false);
        self.layout.extend(items);
        self.hashes.extend_keys(items);
        for marks in
            [&mut self.caching.sent.marks, &mut self.caching.plain.marks].into_iter().filter(|marks| !marks.is_empty())
        {
            marks.clear();
            marks.extend(usual_marks(items));
        }
        self.notes.clear();
        self.decide(&mut state.0, 0, options);
    }

    fn may_edit(&self, options: &Options) -> Result<(), Reason> {
        match options.policy {
            Policy::Off => Err(Reason::Off),
            // Whatever the first attempt's model allowed must hold for the model that takes over.
            _ if options.is_retry => Ok(()),
            _ if self.sizes.counter.model.prefix_bound && !options.unbound => Err(Reason::PrefixBound),
            _ => Ok(()),
        }
    }

    fn candidates(&self, options: &Options) -> Result<Vec<usize>, Reason> {
        self.may_edit(options)?;
        if options.is_retry {
            Err(Reason::Retry)
        } else if options.is_frozen {
            Err(Reason::StateOutOfReach)
        } else {
            threshold::candidates(&self.sizes, &self.layout, &self.is_cleared, options)
        }
    }

    fn decide(&mut self, memory: &mut Memory, framing: u64, options: &Options) {
        let now = options.at.as_second();
        self.hashes.extend_prefixes(&self.sizes.counter.model.name, &self.is_cleared);
        let [sent, plain] = &self.hashes.prefixes;
        let mut reachable = Vec::with_capacity(MOST_ENTRIES);
        reachable.extend(memory.cache.reachable(sent, &self.layout.positions, &self.caching.sent, now));
        reachable.sort_unstable();
        let plain_hit = memory.plain_cache.reachable(plain, &self.layout.positions, &self.caching.plain, now).max();
        self.hits = [reachable.last().copied(), plain_hit];

        let room = options.window.or(self.sizes.counter.model.max_input()).map(|window| window.saturating_sub(framing));
        self.clear(self.candidates(options).and_then(|all| match options.policy {
            Policy::Auto => self.weigh(all, &reachable, room, memory, options),
            _ => Ok((all, Reason::Threshold)),
        }));
        if let Some(&first) = self.new.first() {
            self.hashes.extend_prefixes(&self.sizes.counter.model.name, &self.is_cleared);
            self.hits[0] = reachable.into_iter().rfind(|&entry| entry < first);
            memory.cleared.extend(self.new.iter().map(|&index| self.hashes.keys[index]));
            self.forget_abandoned(&mut memory.cleared);
        }
        memory.cache.send(&self.hashes.prefixes[0], self.hits[0], &self.caching.sent, now);
        memory.plain_cache.send(&self.hashes.prefixes[1], self.hits[1], &self.caching.plain, now);
        if options.policy == Policy::Auto {
            self.book(memory, room);
        }
    }

    fn clear(&mut self, chosen: Result<(Vec<usize>, Reason), Reason>) {
        (self.new, self.reason) = chosen.unwrap_or_else(|reason| (Vec::new(), reason));
        let Some(&first) = self.new.first() else { return };
        self.new.iter().for_each(|&index| self.is_cleared[index] = true);
        self.cleared.extend(&self.new);
        self.cleared.sort_unstable();
        self.hashes.prefixes[0].truncate(first);
        self.ends.get_mut().0[0].truncate(first);
    }

    fn weigh(
        &self,
        mut all: Vec<usize>,
        reachable: &[usize],
        room: Option<u64>,
        memory: &Memory,
        options: &Options,
    ) -> Result<(Vec<usize>, Reason), Reason> {
        let gains: Vec<(usize, u64)> = all.iter().map(|&index| (index, self.sizes.gain(index))).collect();
        let (plain, ends) = (self.expect().plain, &*self.ends());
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

    /// Clears again what was cleared before, where that is allowed, and notes where it is not.
    fn recall(&mut self, memory: &mut Memory, options: &Options) {
        let remembered: HashSet<u64> = memory.cleared.iter().copied().collect();
        let sent_whole: HashSet<u64> = std::mem::take(&mut memory.sent_whole).into_iter().collect();
        let may_edit = self.may_edit(options).is_ok();
        for &index in &self.layout.results {
            let key = self.hashes.keys[index];
            if !remembered.contains(&key) {
                continue;
            }
            let is_clearable = index < self.layout.read_until && self.sizes.items[index].kind == Kind::Result;
            let must_match_whole = options.is_retry && sent_whole.contains(&key);
            if may_edit && is_clearable && !must_match_whole {
                self.cleared.push(index);
                self.is_cleared[index] = true;
            } else {
                memory.sent_whole.push(key);
            }
        }
    }

    fn forget_abandoned(&self, remembered: &mut Vec<u64>) {
        let mut excess = remembered.len().saturating_sub(self.cleared.len() + MOST_FORGOTTEN);
        if excess > 0 {
            let current: HashSet<u64> = self.cleared.iter().map(|&index| self.hashes.keys[index]).collect();
            remembered.retain(|key| {
                let goes = excess > 0 && !current.contains(key);
                excess -= usize::from(goes);
                !goes
            });
        }
    }

    /// The tokens up to the end of each item, as it is sent.
    pub(crate) fn ends(&self) -> Ref<'_, [u64]> {
        if self.ends.borrow().0[0].len() < self.is_cleared.len() {
            self.ends.borrow_mut().extend(&self.sizes, &self.is_cleared);
        }
        Ref::map(self.ends.borrow(), |ends| &ends.0[0][..])
    }

    fn expect(&self) -> Forecast {
        let split = |ends: &[u64], hit: Option<usize>, terms: &Terms| {
            let places = [hit, terms.marks.last().copied(), ends.len().checked_sub(1)];
            let [hit, cached, total] = places.map(|item| item.map_or(0, |item| ends[item]));
            terms.split(hit, cached, total)
        };
        let sent = split(&self.ends(), self.hits[0], &self.caching.sent);
        Forecast { sent, plain: split(&self.ends.borrow().0[1], self.hits[1], &self.caching.plain) }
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

    pub(super) fn note(&mut self, note: String) {
        self.notes.push(note);
    }

    /// What the policy had to assume, and what it could not achieve.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    pub(crate) fn was_cleared_before(&self, index: usize) -> bool {
        self.is_cleared[index] && self.new.binary_search(&index).is_err()
    }

    /// Whether it clears anything that the state had not cleared before.
    pub fn clears_anew(&self) -> bool {
        !self.new.is_empty()
    }

    /// The cleared results with their sizes, which are counted now where planning did not need them.
    ///
    /// # Errors
    /// If the tokenizer fails.
    pub fn cleared(&self) -> Result<Vec<Cleared>> {
        let describe = |&index: &usize| {
            let id = if let Some(Content::Result(result)) = self.sizes.items[index].part() { result.id } else { None };
            Cleared {
                id: id.map(Text::decode).map(Into::into),
                tokens: self.sizes.tokens(index),
                is_new: !self.was_cleared_before(index),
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
        let total = self.cleared.iter().map(|&index| self.sizes.gain(index)).sum();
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
