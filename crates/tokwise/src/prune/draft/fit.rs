//! What goes when a request does not fit its window. That comes before the price and every threshold.

use super::{Draft, gain};
use crate::prune::item::Standing;
use crate::prune::{Kind, Options};

/// Once recent results must go, they go until this share of the room is free, so that the next request need not
/// rewrite the cache again.
const FREED_SHARE: f64 = 0.25;
/// Where notes would take this share of the room, the old ones go before recent results do.
const MOST_SHARE_OF_NOTES: f64 = 0.5;

impl Draft<'_> {
    /// The results to clear for the request to fit into `room` tokens. It may also take the notes off those that are
    /// cleared. `None` if it changes nothing.
    pub(super) fn choose_to_fit(&mut self, room: u64, options: &Options) -> Option<Vec<usize>> {
        // The cache is rewritten anyway, so all old results go now. That puts off the next rewrite.
        self.candidates.catch_up(&self.sizes, &self.layout, &self.is_cleared, options);
        self.candidates.admit_all_code();
        let mut chosen = self.candidates.behind(None).to_vec();
        let others = self.others_in_order(&chosen);

        let after_old = self.size_without(&chosen);
        let after_all = after_old.saturating_sub(self.gain_of(&others));
        let all_notes = self.tokens_of_notes(&[&self.cleared[..], &chosen, &others].concat());
        // If the request is refused whatever goes, the agent should not lose what it is working with.
        if after_old <= room || after_all.saturating_sub(all_notes) > room {
            return Some(chosen).filter(|chosen| !chosen.is_empty());
        }
        if after_all > room {
            self.leave_no_note_for(&others);
        }
        if after_all > room || all_notes as f64 > MOST_SHARE_OF_NOTES * room as f64 {
            self.leave_no_note_for(&[&self.cleared[..], &chosen].concat());
        }

        let mut size = self.size_without(&chosen);
        let roomy = if size > room { ((1.0 - FREED_SHARE) * room as f64) as u64 } else { room };
        for item in others {
            let is_ordinary = self.sizes.items[item].traits.standing == Standing::Ordinary;
            if size <= if is_ordinary { roomy } else { room } {
                break;
            }
            size = size.saturating_sub(self.gain_of(&[item]));
            chosen.push(item);
        }
        chosen.sort_unstable();
        Some(chosen)
    }

    /// The results that could go besides the `old` ones, the one to go first coming first.
    fn others_in_order(&self, old: &[usize]) -> Vec<usize> {
        let can_go = |&item: &usize| {
            let is_whole = !self.is_cleared[item] && old.binary_search(&item).is_err();
            let may_be_cleared = self.sizes.items[item].kind == Kind::Result && self.layout.is_read(item);
            is_whole && may_be_cleared && self.sizes.can_be_cleared(item)
        };
        let mut others: Vec<usize> = self.layout.results.iter().copied().filter(can_go).collect();
        others.sort_by_key(|&item| self.sizes.items[item].traits.standing);
        others
    }

    fn gain_of(&self, results: &[usize]) -> u64 {
        results.iter().map(|&item| gain(&self.sizes, &self.comparison, item)).sum()
    }

    fn size_without(&self, results: &[usize]) -> u64 {
        self.comparison.prompts.sent.total().saturating_sub(self.gain_of(results))
    }

    /// What their notes take beyond the plain placeholder.
    fn tokens_of_notes(&self, results: &[usize]) -> u64 {
        let cleared = |&item: &usize| self.sizes.cleared_tokens_by(item, self.comparison.blocks[item].tokens);
        results.iter().map(|item| cleared(item).saturating_sub(self.sizes.placeholder())).sum()
    }
}
