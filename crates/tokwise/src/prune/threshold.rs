//! The threshold rule, which also says what `auto` may choose from.
//!
//! Sum the results from the newest back. The one that takes the sum above the protected amount, and all older
//! ones, are cleared if together they hold the minimum. A result goes whole: the model would take half a file
//! for all of it.
//!
//! Under `auto` a result must also have aged, and be an ordinary one. To fit the window, `auto` goes beyond these.

use super::item::{Sizes, Standing};
use super::layout::Layout;
use super::{Item, Kind, Options, Reason, steering};

/// Code stays for this many times as many requests as other results. Fitted on real conversations, where nearly
/// every edit that quoted a cleared line quoted it from a file that had been read. Some come later still, but
/// keeping code for those costs more than their repeats.
const CODE_STAYS_LONGER: usize = 3;

/// The results that may be cleared. It counts no more than it must, and a longer list costs only its new items.
#[derive(Default)]
pub(super) struct Candidates {
    /// Oldest first.
    items: Vec<usize>,
    /// The code that will be among them once it has aged, oldest first.
    young_code: Vec<usize>,
    /// What clearing each of them and all older ones gives back. Only `auto` has it filled.
    gain_sums: Vec<u64>,
    /// The tokens of the results that would be candidates if they were larger than the placeholder.
    tiny_tokens: u64,
    /// Counts of the oldest results: those that have been summed, are unprotected, and have been examined.
    summed: usize,
    unprotected: usize,
    examined: usize,
    /// The tokens of the results that are summed and still protected.
    protected_tokens: u64,
}

impl Candidates {
    /// Catches up with the list. Says why nothing may be cleared now, if that is so.
    pub fn update(
        &mut self,
        sizes: &Sizes,
        layout: &Layout,
        is_cleared: &[bool],
        options: &Options,
    ) -> Result<(), Reason> {
        if layout.results.is_empty() {
            return Err(Reason::NoResults);
        }
        if layout.user_turns < options.min_turns {
            return Err(Reason::TooFewTurns { turns: layout.user_turns });
        }
        self.catch_up(sizes, layout, is_cleared, options);
        self.check_minimum(sizes, options.minimum)
    }

    /// The same, whatever the turns and the minimum are.
    pub fn catch_up(&mut self, sizes: &Sizes, layout: &Layout, is_cleared: &[bool], options: &Options) {
        let sent_tokens = |item: usize| if is_cleared[item] { sizes.cleared_tokens(item) } else { sizes.tokens(item) };
        let protect = if sizes.is_steered { steering::protected_tokens(options) } else { options.protect };
        self.protect_the_newest(&layout.results, sent_tokens, protect);
        self.forget_the_protected(sizes, &layout.results, is_cleared);

        let unexamined = &layout.results[self.examined..self.unprotected];
        for &item in unexamined.iter().take_while(|&&item| layout.has_aged(item, options.keep_requests)) {
            self.examined += 1;
            if is_cleared[item] || stays(&sizes.items[item]) {
                continue;
            }
            if !sizes.can_be_cleared(item) {
                self.tiny_tokens += sizes.tokens(item);
            } else if sizes.items[item].traits.is_code {
                self.young_code.push(item);
            } else {
                self.items.push(item);
            }
        }
        let answers = options.keep_requests.saturating_mul(CODE_STAYS_LONGER);
        self.admit_code(self.young_code.partition_point(|&item| layout.has_aged(item, answers)));
    }

    /// Makes candidates of all code that has aged as far as other results must.
    pub fn admit_all_code(&mut self) {
        self.admit_code(self.young_code.len());
    }

    fn admit_code(&mut self, count: usize) {
        let aged: Vec<usize> = self.young_code.drain(..count).collect();
        if let Some(&first) = aged.first() {
            self.gain_sums.truncate(self.count_until(Some(first)));
            merge(&mut self.items, &aged);
        }
    }

    fn protect_the_newest(&mut self, results: &[usize], tokens: impl Fn(usize) -> u64, protect: u64) {
        let first_new = std::mem::replace(&mut self.summed, results.len());
        let mut new_tokens = 0;
        for place in (first_new..results.len()).rev() {
            if new_tokens + tokens(results[place]) > protect {
                self.unprotected = place + 1;
                self.protected_tokens = new_tokens;
                return;
            }
            new_tokens += tokens(results[place]);
        }
        self.protected_tokens += new_tokens;
        while self.protected_tokens > protect {
            self.protected_tokens -= tokens(results[self.unprotected]);
            self.unprotected += 1;
        }
        // A result that has been cleared since leaves room, so older ones may be protected again.
        while self.unprotected > 0 && self.protected_tokens + tokens(results[self.unprotected - 1]) <= protect {
            self.unprotected -= 1;
            self.protected_tokens += tokens(results[self.unprotected]);
        }
    }

    /// Takes back what was noted of results that are protected again.
    fn forget_the_protected(&mut self, sizes: &Sizes, results: &[usize], is_cleared: &[bool]) {
        while self.examined > self.unprotected {
            self.examined -= 1;
            let item = results[self.examined];
            if self.items.last() == Some(&item) {
                self.items.pop();
            } else if self.young_code.last() == Some(&item) {
                self.young_code.pop();
            } else if !is_cleared[item] && !stays(&sizes.items[item]) {
                self.tiny_tokens -= sizes.tokens(item);
            }
        }
        self.gain_sums.truncate(self.items.len());
    }

    fn check_minimum(&self, sizes: &Sizes, minimum: u64) -> Result<(), Reason> {
        if self.items.is_empty() {
            return Err(Reason::NothingToClear);
        }
        let mut tokens = self.tiny_tokens;
        for &item in self.items.iter().rev() {
            if tokens >= minimum {
                break;
            }
            tokens += sizes.tokens(item);
        }
        if tokens < minimum { Err(Reason::BelowMinimum { tokens }) } else { Ok(()) }
    }

    /// Those that lie behind an item, or all of them.
    pub fn behind(&self, item: Option<usize>) -> &[usize] {
        &self.items[self.count_until(item)..]
    }

    /// Prepares for [`gain_until`](Self::gain_until). `gain` is what clearing an item gives back.
    pub fn count_gains(&mut self, gain: impl Fn(usize) -> u64) {
        for &item in &self.items[self.gain_sums.len()..] {
            self.gain_sums.push(self.gain_sums.last().unwrap_or(&0) + gain(item));
        }
    }

    /// What clearing all of them up to this item gives back.
    pub fn gain_until(&self, item: Option<usize>) -> u64 {
        self.count_until(item).checked_sub(1).map_or(0, |last| self.gain_sums[last])
    }

    /// A result that is protected here may be cleared by a request to another model. It then protects less.
    pub fn note_cleared(&mut self, item: usize, sizes: &Sizes, layout: &Layout) {
        if layout.results[self.unprotected..self.summed].binary_search(&item).is_ok() {
            self.protected_tokens = self.protected_tokens + sizes.cleared_tokens(item) - sizes.tokens(item);
        }
    }

    /// Drops those that have been cleared, none of which lies before item `first`.
    pub fn drop_cleared(&mut self, first: usize, is_cleared: &[bool]) {
        let staying = self.count_until(first.checked_sub(1));
        let later = self.items.split_off(staying);
        self.items.extend(later.into_iter().filter(|&item| !is_cleared[item]));
        self.gain_sums.truncate(staying);
        self.young_code.retain(|&item| !is_cleared[item]);
    }

    pub fn count_until(&self, item: Option<usize>) -> usize {
        self.items.partition_point(|&candidate| Some(candidate) <= item)
    }
}

fn stays(result: &Item) -> bool {
    result.kind == Kind::KeptResult || result.traits.standing != Standing::Ordinary
}

/// Adds sorted items to a sorted list.
pub(super) fn merge(list: &mut Vec<usize>, items: &[usize]) {
    let Some(first) = items.first() else { return };
    let unmoved = list.partition_point(|item| item < first);
    list.extend(items);
    list[unmoved..].sort();
}
