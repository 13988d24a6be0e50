//! A request while a policy works on it: its items, which of them are cleared, and its two prompts.
//!
//! Each step costs time only from the first item that it changes, so a replay can keep one draft for a whole history.

mod fit;

use super::auto::{self, Repeated, Situation};
use super::item::Sizes;
use super::layout::Layout;
use super::threshold::{Candidates, merge};
use super::{Item, Kind, Options, Policy, Reason, Restraint};
use crate::cache::{Basis, Block, Comparison, KnownSizes, Simulator, Tariff, Terms};
use crate::request::CacheSettings;

pub(super) struct Draft<'a> {
    pub sizes: Sizes<'a>,
    pub layout: Layout,
    /// It has no blocks until [`measure`](Self::measure), since that counts every item.
    pub comparison: Comparison,
    is_cleared: Vec<bool>,
    /// The lists below are in order.
    cleared: Vec<usize>,
    /// The results that other requests had cleared, and that this one still has whole.
    held_back: Vec<usize>,
    of_unknown_size: Vec<usize>,
    candidates: Candidates,
    repeated: Repeated,
}

impl<'a> Draft<'a> {
    /// It has no marks yet.
    pub fn new(sizes: Sizes<'a>, settings: CacheSettings, options: &Options) -> Self {
        let model = &sizes.counter.model;
        let catalogue = &sizes.counter.catalogue;
        let terms = Terms::of(model, catalogue);
        let tariff = Tariff::of(model, catalogue, &terms, options.day());
        let name = model.cache_fingerprint();
        let mut layout = Layout::default();
        layout.extend(&sizes.items);
        Self {
            comparison: Comparison::new(name, settings, terms, tariff, options.at.as_second()),
            is_cleared: vec![false; sizes.items.len()],
            cleared: Vec::new(),
            held_back: Vec::new(),
            of_unknown_size: Vec::new(),
            candidates: Candidates::default(),
            repeated: Repeated::default(),
            layout,
            sizes,
        }
    }

    pub fn extend(&mut self, more: &[Item<'a>]) {
        self.sizes.extend(more);
        self.layout.extend(&self.sizes.items);
        self.is_cleared.resize(self.sizes.items.len(), false);
    }

    /// Whenever these results are cleared, it is to the plain placeholder.
    pub fn leave_no_note_for(&mut self, results: &[usize]) {
        for &item in results {
            if self.sizes.items[item].traits.note.is_none() {
                continue;
            }
            self.sizes.items.to_mut()[item].traits.note = None;
            if let Some(block) = self.comparison.blocks.get_mut(item) {
                block.cleared_payload = Block::CLEARED;
            }
            self.set_cleared(item, self.is_cleared[item]);
        }
        self.comparison.rebuild_from(0);
    }

    /// Keeps the results that the agent has asked for again, which the provider's server cannot be told to do.
    /// It must come before a policy sees them.
    pub fn keep_repeats(&mut self, repeats: &[usize]) {
        if !self.sizes.is_steered {
            repeats.iter().for_each(|&item| self.sizes.items.to_mut()[item].traits.note_repeat());
        }
    }

    pub fn is_cleared(&self, item: usize) -> bool {
        self.is_cleared.get(item) == Some(&true)
    }

    pub fn cleared(&self) -> &[usize] {
        &self.cleared
    }

    /// Counts the items that the comparison lacks. `repeats` is in order.
    pub fn measure(&mut self, known: KnownSizes, repeats: &[usize]) {
        let first = self.comparison.blocks.len();
        let density = self.density(known);
        for item in first..self.sizes.items.len() {
            let mut block = match known.get(item) {
                Some(tokens) => {
                    let block = self.block(item, tokens);
                    Block { basis: block.basis.min(Basis::Guessed), ..block }
                }
                None => self.block(item, (self.sizes.tokens(item) as f64 * density).round() as u64),
            };
            block.is_repeat = repeats.binary_search(&item).is_ok();
            if block.is_repeat {
                self.repeated.results += u64::from(block.is_result);
                self.repeated.tokens += block.tokens;
            }
            if block.basis == Basis::Unknown {
                self.of_unknown_size.push(item);
            }
            self.comparison.blocks.push(block);
        }
        self.comparison.rebuild_from(first);
    }

    /// Notes whether the items from `first_new` on do nothing but ask again for cleared results. They are measured.
    pub fn note_if_needless(&mut self, first_new: usize) {
        let added = (first_new..self.sizes.items.len()).filter(|&item| self.sizes.items[item].kind != Kind::Answer);
        let mut are_repeats = added.map(|item| self.comparison.blocks[item].is_repeat).peekable();
        self.comparison.is_needless = are_repeats.peek().is_some() && are_repeats.all(|is_repeat| is_repeat);
    }

    /// The provider's tokens for each one that we count, by the results whose sizes it has reported.
    fn density(&self, known: KnownSizes) -> f64 {
        let mut reported = 0;
        let mut counted = 0;
        for (item, tokens) in self.layout.results.iter().map_while(|&item| Some((item, known.get(item)?))) {
            if self.sizes.items[item].basis(&self.sizes.counter) == Basis::Counted {
                reported += tokens;
                counted += self.sizes.tokens(item);
            }
        }
        if counted == 0 { 1.0 } else { reported as f64 / counted as f64 }
    }

    /// The comparison of a draft that need not have been measured.
    pub fn measured_comparison(&self) -> Comparison {
        let mut comparison = self.comparison.clone();
        let first = comparison.blocks.len();
        comparison.blocks.extend((first..self.sizes.items.len()).map(|item| self.block(item, self.sizes.tokens(item))));
        comparison.rebuild_from(first);
        comparison
    }

    fn block(&self, index: usize, tokens: u64) -> Block {
        let item = &self.sizes.items[index];
        let identity = item.identity();
        let placeholder = if self.sizes.is_steered { Block::CLEARED_BY_PROVIDER } else { Block::CLEARED };
        Block {
            slot: identity.slot,
            payload: if item.is_placeholder() { Block::CLEARED } else { identity.payload },
            position: self.layout.positions[index],
            tokens,
            basis: item.basis(&self.sizes.counter),
            is_result: item.kind.is_result(),
            cleared_tokens: self.is_cleared[index].then(|| self.sizes.cleared_tokens_by(index, tokens)),
            cleared_payload: item.traits.note.map_or(placeholder, |note| note.payload),
            is_repeat: false,
        }
    }

    /// Clears these results too. They are in order.
    pub fn clear(&mut self, items: &[usize]) {
        let Some(&first) = items.first() else { return };
        self.add_to_cleared(items);
        self.comparison.rebuild_from(first.min(self.comparison.blocks.len()));
    }

    /// Clears these results and no others. It must come before a policy chooses.
    pub fn clear_only(&mut self, items: &[usize]) {
        if items == self.cleared {
            return;
        }
        for item in std::mem::take(&mut self.cleared) {
            self.set_cleared(item, false);
        }
        self.add_to_cleared(items);
        self.comparison.rebuild_from(0);
    }

    /// The comparison's prompts must be rebuilt afterwards.
    fn add_to_cleared(&mut self, items: &[usize]) {
        let Some(&first) = items.first() else { return };
        for &item in items {
            self.set_cleared(item, true);
            self.candidates.note_cleared(item, &self.sizes, &self.layout);
        }
        merge(&mut self.cleared, items);
        let later = self.held_back.split_off(self.held_back.partition_point(|&item| item < first));
        self.held_back.extend(later.into_iter().filter(|&item| !self.is_cleared[item]));
        self.candidates.drop_cleared(first, &self.is_cleared);
    }

    fn set_cleared(&mut self, item: usize, is_cleared: bool) {
        self.is_cleared[item] = is_cleared;
        if let Some(block) = self.comparison.blocks.get_mut(item) {
            block.cleared_tokens = is_cleared.then(|| self.sizes.cleared_tokens_by(item, block.tokens));
        }
    }

    /// Notes results that other requests had cleared.
    pub fn hold_back(&mut self, items: &[usize]) {
        let mut whole: Vec<usize> = items.iter().copied().filter(|&item| !self.is_cleared[item]).collect();
        whole.sort_unstable();
        whole.dedup();
        whole.retain(|item| self.held_back.binary_search(item).is_err());
        merge(&mut self.held_back, &whole);
    }

    /// Clears the results that are held back, as far as that loses no entry.
    pub fn clear_held_back(&mut self) {
        let hit = self.comparison.hit_items().sent;
        if self.sizes.is_steered && self.held_back.first().is_some_and(|&oldest| Some(oldest) <= hit) {
            return;
        }
        let free = self.held_back[self.held_back.partition_point(|&item| Some(item) <= hit)..].to_vec();
        let gain_until = |last: usize| {
            let until = free.iter().take_while(|&&item| item <= last);
            until.map(|&item| gain(&self.sizes, &self.comparison, item)).sum()
        };
        if !free.is_empty() && !auto::leaves_the_cache(&self.comparison, gain_until) {
            self.clear(&free);
        }
    }

    /// The results that the threshold rule clears, or why there are none.
    pub fn choose_by_threshold(&mut self, options: &Options) -> Result<(Vec<usize>, Reason), Reason> {
        self.candidates.update(&self.sizes, &self.layout, &self.is_cleared, options)?;
        Ok((self.candidates.behind(None).to_vec(), Reason::Threshold))
    }

    /// The same for the policy of `options`. The draft is measured, and its hits are looked up.
    pub fn choose(
        &mut self,
        simulator: &Simulator,
        room: Option<u64>,
        options: &Options,
    ) -> Result<(Vec<usize>, Reason), Reason> {
        if options.policy != Policy::Auto {
            return self.choose_by_threshold(options);
        }
        let too_little_room = room.filter(|&room| self.comparison.prompts.sent.total() > room);
        if let Some(chosen) = too_little_room.and_then(|room| self.choose_to_fit(room, options)) {
            return Ok((chosen, Reason::Window));
        }
        self.candidates.update(&self.sizes, &self.layout, &self.is_cleared, options)?;
        self.candidates.count_gains(|item| gain(&self.sizes, &self.comparison, item));

        let hit = self.comparison.hit_items().sent;
        let candidates = self.candidates.behind(None);
        let stays = |item: &usize| !self.is_cleared[*item] && candidates.binary_search(item).is_err();
        let last_of_unknown_size = self.of_unknown_size.iter().copied().filter(|&item| Some(item) <= hit).rfind(stays);
        let situation = Situation {
            comparison: &self.comparison,
            candidates: &self.candidates,
            simulator,
            last_of_unknown_size,
            repeated: self.repeated,
            is_steered: self.sizes.is_steered,
        };
        let choice = auto::choose(&situation, options)?;
        Ok((self.candidates.behind(choice.behind).to_vec(), choice.reason))
    }

    /// What clearing the candidates that are left would bring if the cache were cold, in uncached tokens.
    pub fn worth_of_cold(&mut self, options: &Options) -> f64 {
        self.candidates.count_gains(|item| gain(&self.sizes, &self.comparison, item));
        let gain = self.candidates.gain_until(Some(usize::MAX));
        let would_clear = options.policy == Policy::Auto && gain >= options.minimum;
        if would_clear { auto::worth_of_clearing_when_cold(&self.comparison, gain) } else { 0.0 }
    }

    /// Why the history must stay as it is, if it must.
    pub fn check_may_edit(&self, options: &Options) -> Result<(), Reason> {
        if options.policy == Policy::Off {
            return Err(Reason::Off);
        }
        if self.sizes.is_steered {
            return match options.restraint {
                Restraint::NothingByProvider(reason) => Err(reason),
                Restraint::None | Restraint::NothingNew(_) => Ok(()),
            };
        }
        // For a retry, whatever the first attempt's model allowed must hold for the model that takes over.
        let is_bound = self.sizes.counter.model.prefix_bound && !options.unbound && !options.is_retry;
        if is_bound { Err(Reason::PrefixBound) } else { Ok(()) }
    }
}

/// What clearing an item gives back, by its block's size, which the provider may have corrected.
fn gain(sizes: &Sizes, comparison: &Comparison, item: usize) -> u64 {
    let tokens = comparison.blocks[item].tokens;
    tokens - sizes.cleared_tokens_by(item, tokens)
}
