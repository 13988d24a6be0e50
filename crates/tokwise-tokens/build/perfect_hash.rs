//! Hash and displace: every pair gets a slot of its own, so a look-up never branches.

use std::cmp::Reverse;

use crate::layout::{CACHE_LINE, EMPTY_SLOT, PAIR_BUCKETS, PAIR_SLOTS, pair_hash, pair_key, slot_entry};
use crate::merges::Merge;

/// The slots, the displacements, and the multiplier.
pub fn tables(merges: &[Merge]) -> Vec<u8> {
    let multipliers = (1..1000u64).map(|n| (2 * n + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15));
    let (multiplier, (displacements, slots)) =
        { multipliers }.find_map(|m| Some((m, place(merges, m)?))).expect("a multiplier without collisions");
    let mut tables: Vec<u8> = slots.into_iter().flat_map(u64::to_le_bytes).collect();
    tables.extend(displacements.into_iter().flat_map(u16::to_le_bytes));
    tables.extend(multiplier.to_le_bytes());
    tables.extend([0; CACHE_LINE - size_of::<u64>()]);
    tables
}

fn place(merges: &[Merge], multiplier: u64) -> Option<(Vec<u16>, Vec<u64>)> {
    let mut buckets: Vec<Vec<(usize, u64)>> = vec![Vec::new(); PAIR_BUCKETS];
    for merge in merges {
        let key = pair_key(merge.left, merge.right);
        let (bucket, slot) = pair_hash(key, multiplier);
        if buckets[bucket].iter().any(|(other, _)| *other == slot) {
            return None;
        }
        buckets[bucket].push((slot, slot_entry(key, merge.id)));
    }
    let mut fullest_first: Vec<usize> = (0..PAIR_BUCKETS).collect();
    fullest_first.sort_by_key(|&bucket| Reverse(buckets[bucket].len()));

    let (mut displacements, mut slots) = (vec![0; PAIR_BUCKETS], vec![EMPTY_SLOT; PAIR_SLOTS]);
    for bucket in fullest_first {
        let moved = |slot: usize, by: u16| (slot + usize::from(by)) % PAIR_SLOTS;
        let by =
            (0..=u16::MAX).find(|&by| buckets[bucket].iter().all(|&(slot, _)| slots[moved(slot, by)] == EMPTY_SLOT))?;
        displacements[bucket] = by;
        for &(slot, entry) in &buckets[bucket] {
            slots[moved(slot, by)] = entry;
        }
    }
    Some((displacements, slots))
}
