//! Merges one short piece, for which a block would be mostly empty.

use super::Rules;
use super::block::MOST_ROWS;
use crate::layout::{FREE_BITS, INERT, NO_MERGE, Pair};

/// There are at most [`MOST_ROWS`] symbols.
#[inline(always)]
pub(super) fn count(rules: &Rules, symbols: impl Iterator<Item = u32>) -> u64 {
    let mut ids = [INERT; MOST_ROWS + 1];
    let length = ids.iter_mut().zip(symbols).map(|(id, symbol)| *id = symbol).count();
    // A merge has the position of its left symbol in its free bits.
    let merge_at = |at: usize, left: u32, right: u32| rules.merge_of(Pair { left, right }) | at as u32;
    let mut merges = [NO_MERGE; MOST_ROWS];
    for at in 1..length {
        merges[at - 1] = merge_at(at - 1, ids[at - 1], ids[at]);
    }
    // Symbols stay where they are, and this has a bit for each that is left.
    let mut alive = u64::MAX.unbounded_shr((MOST_ROWS - length) as u32);
    loop {
        let least = merges.into_iter().fold(NO_MERGE, u32::min);
        let token = least >> FREE_BITS;
        let at = least as usize % MOST_ROWS;
        if token >= INERT {
            return alive.count_ones().into();
        }
        let after = |alive: u64| (alive & !1 << at).trailing_zeros() as usize;
        let absorbed = after(alive) % MOST_ROWS;
        alive &= !(1 << absorbed);
        ids[at] = token;
        merges[absorbed] = NO_MERGE;
        merges[at] = merge_at(at, token, ids[after(alive)]);
        if let Some(before) = (alive & !(u64::MAX << at)).checked_ilog2() {
            merges[before as usize] = merge_at(before as usize, ids[before as usize], token);
        }
    }
}
