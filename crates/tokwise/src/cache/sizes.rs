//! The true sizes of a prompt's blocks, from the total that the provider reports.
//!
//! Earlier reports have settled the older blocks, so what the total leaves unexplained lies in the new ones.
//! In doubt, a tool's result is taken for smaller, so that clearing it is never credited with too much.

use std::ops::RangeInclusive;

use super::Block;

/// A vendor's framing adds up to about this many tokens to a block. They stay when the block is cleared.
const MOST_FRAMING: i64 = 50;
/// The provider's count is this many times ours at the least and at the most, if only the tokenizers differ.
pub(crate) const TOKENIZERS_DIFFER_BY: RangeInclusive<f64> = 0.5..=2.0;

/// How well a block's size is known from the body alone. The worst comes last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Basis {
    Counted,
    /// It has a part that is small or roughly known, such as sealed reasoning, or a PDF that was reported on.
    Guessed,
    /// It has a part that may be of any size, such as a PDF.
    Unknown,
}

/// The sizes of a request's first items, by what the provider reported for an earlier request.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct KnownSizes<'k> {
    pub tokens: &'k [u64],
    /// They are another model's counts. They serve for a forecast, but the next report settles them anew.
    pub is_of_other_model: bool,
    /// The first of them is another preamble's.
    pub is_of_other_preamble: bool,
}

impl KnownSizes<'_> {
    pub fn get(&self, item: usize) -> Option<u64> {
        self.tokens.get(item).copied().filter(|_| item > 0 || !self.is_of_other_preamble)
    }

    /// The first block whose size the next report decides.
    pub fn first_unsettled(&self) -> usize {
        if self.is_of_other_model || self.is_of_other_preamble { 0 } else { self.tokens.len() }
    }
}

/// What earlier reports have settled of a prompt.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Settled {
    /// The first block whose size the next report decides.
    pub first_new: usize,
    /// The blocks before it are sent just as they were last reported. If not, what is unexplained may be their error.
    pub is_unchanged: bool,
}

/// Makes the sent sizes add up to `reported`. Returns false, and changes nothing, if that cannot be this prompt.
pub(super) fn settle(blocks: &mut [Block], settled: Settled, reported: u64) -> bool {
    let unexplained = |blocks: &[Block]| reported as i64 - sent_size(blocks);
    let missing = unexplained(blocks);
    if (reported as f64) < TOKENIZERS_DIFFER_BY.start() * (reported as i64 - missing) as f64 {
        return false;
    }
    let first_new = settled.first_new.min(blocks.len());
    let has_uncounted =
        blocks[first_new..].iter().any(|block| block.cleared_tokens.is_none() && block.basis != Basis::Counted);
    if missing < 0 || (settled.is_unchanged && !has_uncounted) {
        scale_to_the_providers_tokenizer(&mut blocks[first_new..], missing);
    }
    let rest = unexplained(blocks);
    give_to_the_least_known(&mut blocks[first_new..], rest);
    let rest = unexplained(blocks);
    give_to_the_framing(blocks, rest);
    // If the results alone are larger than the whole prompt, older ones were taken for too large.
    let rest = unexplained(blocks);
    scale_to_the_providers_tokenizer(blocks, rest);
    for block in blocks.iter_mut().filter(|block| block.cleared_tokens.is_none()) {
        block.basis = block.basis.min(Basis::Guessed);
    }
    true
}

/// Makes the sent sizes up to this block add up to `tokens`, and keeps the sum of all.
pub(super) fn settle_prefix(blocks: &mut [Block], last: usize, tokens: u64) {
    let (prefix, rest) = blocks.split_at_mut(last + 1);
    if rest.iter().all(|block| block.is_result) {
        return;
    }
    let before = sent_size(prefix);
    give_to_the_framing(prefix, tokens as i64 - before);
    give_to_the_framing(rest, before - sent_size(prefix));
}

/// Makes what the cleared blocks give back add up to `reported`. Their sent sizes stay.
pub(super) fn settle_cleared(blocks: &mut [Block], reported: u64) {
    let gain = |block: &Block| block.tokens - block.sent_tokens();
    let factor = reported as f64 / blocks.iter().map(gain).sum::<u64>().max(1) as f64;
    blocks.iter_mut().for_each(|block| block.tokens = block.sent_tokens() + (gain(block) as f64 * factor) as u64);
}

fn sent_size(blocks: &[Block]) -> i64 {
    blocks.iter().map(Block::sent_tokens).sum::<u64>() as i64
}

/// Does nothing where every block could be counted.
fn give_to_the_least_known(new: &mut [Block], missing: i64) {
    let sent_whole = || new.iter().filter(|block| block.cleared_tokens.is_none());
    let Some(worst) = sent_whole().map(|block| block.basis).max().filter(|&basis| basis != Basis::Counted) else {
        return;
    };
    let share = missing / sent_whole().filter(|block| block.basis == worst).count() as i64;
    for block in new.iter_mut().filter(|block| block.cleared_tokens.is_none() && block.basis == worst) {
        block.tokens = block.tokens.saturating_add_signed(share);
    }
}

fn scale_to_the_providers_tokenizer(new: &mut [Block], missing: i64) {
    let counted = sent_size(new);
    let factor = (counted + missing) as f64 / counted as f64;
    if missing.abs() > MOST_FRAMING * new.len() as i64 && TOKENIZERS_DIFFER_BY.contains(&factor) {
        new.iter_mut().for_each(|block| block.tokens = (block.tokens as f64 * factor).round() as u64);
    }
}

/// The rest goes to the newest blocks that are never cleared, so that no clearing takes credit for it.
fn give_to_the_framing(blocks: &mut [Block], mut rest: i64) {
    for block in blocks.iter_mut().rev().filter(|block| !block.is_result) {
        let tokens = block.tokens.saturating_add_signed(rest);
        rest -= tokens as i64 - block.tokens as i64;
        block.tokens = tokens;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A settled preamble of 1,000 tokens, then a new block of 20 with this basis and a new result of 5,000.
    fn settled(basis: Basis, reported: u64) -> Option<Vec<u64>> {
        let block = |tokens, basis, is_result| Block {
            slot: 0,
            payload: 0,
            position: 0,
            tokens,
            basis,
            is_result,
            cleared_tokens: None,
            cleared_payload: Block::CLEARED,
            is_repeat: false,
        };
        let mut blocks =
            [block(1_000, Basis::Counted, false), block(20, basis, false), block(5_000, Basis::Counted, true)];
        settle(&mut blocks, Settled { first_new: 1, is_unchanged: true }, reported)
            .then(|| blocks.map(|block| block.tokens).to_vec())
    }

    #[test]
    fn what_a_report_leaves_unexplained_goes_where_it_most_likely_is() {
        let cases = [
            ("framing", Basis::Counted, 6_080, Some([1_000, 80, 5_000])),
            ("a PDF", Basis::Unknown, 9_020, Some([1_000, 3_020, 5_000])),
            ("a denser tokenizer", Basis::Counted, 8_530, Some([1_000, 30, 7_500])),
            ("more than any tokenizer explains", Basis::Counted, 56_020, Some([1_000, 50_020, 5_000])),
            ("reasoning that is no longer read", Basis::Guessed, 5_950, Some([950, 0, 5_000])),
            ("too much of that to be framing", Basis::Guessed, 5_900, Some([1_000, 20, 4_880])),
            ("a sparser tokenizer, beside reasoning", Basis::Guessed, 5_016, Some([1_000, 16, 4_000])),
            ("another prompt", Basis::Counted, 900, None),
        ];
        for (name, basis, reported, want) in cases {
            assert_eq!(settled(basis, reported), want.map(Vec::from), "{name}");
        }
    }
}
