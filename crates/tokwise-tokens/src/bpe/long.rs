//! Merges a piece of any length in linear time, one window after another.
//!
//! A row of tokens is a text's encoding exactly when each two neighbours are the encoding of their own text.
//! So a window starts with the last token kept from the one before: if that token comes out again, the two fit.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::Rules;
use crate::layout::{FREE_BITS, NO_MERGE, Pair};

const WINDOW: usize = 4096;

pub(super) fn count(rules: &Rules, symbols: &[u32]) -> u64 {
    // A window that is too narrow is found out, and is rare enough to start again.
    std::iter::successors(Some(WINDOW), |window| Some(4 * window))
        .find_map(|window| count_in_windows(rules, symbols, window))
        .expect("one window holds everything in the end")
}

fn count_in_windows(rules: &Rules, symbols: &[u32], width: usize) -> Option<u64> {
    let (mut start, mut tokens, mut shared) = (0, 0, None);
    let (mut encoded, mut ends): (&[u32], Vec<usize>) = (&[], Vec::new());
    loop {
        let window = &symbols[start..symbols.len().min(start + width)];
        if window != encoded {
            (encoded, ends) = (window, token_ends(rules, window));
        }
        if shared.is_some_and(|length| length != ends[0]) {
            return None;
        }
        if start + window.len() == symbols.len() {
            return Some(tokens + ends.len() as u64);
        }
        // The tokens near the window's end may change once more text follows.
        let last_kept = ends.partition_point(|&end| end <= width - width / 8).checked_sub(1)?;
        let its_start = ends[last_kept.checked_sub(1)?];
        (start, tokens, shared) = (start + its_start, tokens + last_kept as u64, Some(ends[last_kept] - its_start));
    }
}

/// Plain BPE with a heap. Returns where each token ends.
fn token_ends(rules: &Rules, symbols: &[u32]) -> Vec<usize> {
    let length = symbols.len();
    let rank_of = |left: u32, right: u32| rules.merge_of(Pair { left, right });
    let mut ids = symbols.to_vec();
    let mut next: Vec<usize> = (1..=length).collect();
    let mut previous: Vec<Option<usize>> = (0..length).map(|at| at.checked_sub(1)).collect();
    let mut ranks: Vec<u32> = ids.windows(2).map(|pair| rank_of(pair[0], pair[1])).chain([NO_MERGE]).collect();
    let entry = |rank: u32, at: usize| (rank != NO_MERGE).then_some(Reverse(u64::from(rank) << 40 | at as u64));
    let mut queue: BinaryHeap<_> = ranks.iter().enumerate().filter_map(|(at, &rank)| entry(rank, at)).collect();

    while let Some(Reverse(first)) = queue.pop() {
        let (rank, at) = ((first >> 40) as u32, (first << 24 >> 24) as usize);
        if ranks[at] != rank {
            continue;
        }
        ranks[next[at]] = NO_MERGE;
        (ids[at], next[at]) = (rank >> FREE_BITS, next[next[at]]);
        if let Some(link) = previous.get_mut(next[at]) {
            *link = Some(at);
        }
        for left in previous[at].into_iter().chain([at]) {
            ranks[left] = ids.get(next[left]).map_or(NO_MERGE, |&right| rank_of(ids[left], right));
            queue.extend(entry(ranks[left], left));
        }
    }
    std::iter::successors(Some(next[0]), |&end| next.get(end).copied()).collect()
}
