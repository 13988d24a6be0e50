//! Hash and displace: every pair gets a slot of its own, so a look-up never branches.

use std::cmp::Reverse;

use crate::layout::{CACHE_LINE, EMPTY_SLOT, Hash, PAIR_BUCKETS, PAIR_SLOTS, Pair};

/// With the most merges that fit, about one try in eight succeeds.
const TRIES: u64 = 200;

/// The slots, the buckets, and the multipliers, for tokens that are given by their ids and parts.
pub fn tables(merges: &[(u32, Pair)]) -> Option<Vec<u8>> {
    (0..TRIES).find_map(|attempt| {
        let multipliers = [1, 2, 3, 4].map(|nth| multiplier(4 * attempt + nth));
        let (buckets, slots) = place(merges, multipliers)?;
        let mut tables: Vec<u8> = slots.into_iter().flat_map(u64::to_le_bytes).collect();
        tables.extend(buckets.into_iter().flat_map(u32::to_le_bytes));
        tables.extend(multipliers.into_iter().flat_map(u32::to_le_bytes));
        tables.resize(tables.len().next_multiple_of(CACHE_LINE), 0);
        Some(tables)
    })
}

/// An odd number that looks random.
fn multiplier(seed: u64) -> u32 {
    const GOLDEN: u64 = 0x9E37_79B9_7F4A_7C15;
    let mixed = seed.wrapping_mul(GOLDEN);
    ((mixed ^ mixed >> 29).wrapping_mul(GOLDEN) >> 32) as u32 | 1
}

struct Key {
    hash: Hash,
    entry: u64,
}

fn place(merges: &[(u32, Pair)], multipliers: [u32; 4]) -> Option<(Vec<u32>, Vec<u64>)> {
    let key = |&(id, parts): &(u32, Pair)| Key { hash: parts.hash(multipliers), entry: parts.entry(id) };
    let mut keys: Vec<Key> = merges.iter().map(key).collect();
    let place = |key: &Key| (key.hash.bucket, key.hash.slot);
    keys.sort_unstable_by_key(place);
    if keys.windows(2).any(|two| place(&two[0]) == place(&two[1])) {
        return None;
    }
    let mut fullest_first: Vec<&[Key]> = keys.chunk_by(|one, other| one.hash.bucket == other.hash.bucket).collect();
    fullest_first.sort_by_key(|keys| Reverse(keys.len()));

    let (mut buckets, mut slots) = (vec![0; PAIR_BUCKETS], vec![EMPTY_SLOT; PAIR_SLOTS]);
    for keys in fullest_first {
        let moved = |key: &Key, by: u32| (key.hash.slot + by) as usize % PAIR_SLOTS;
        let by = (0..=0xFFFF).find(|&by| keys.iter().all(|key| slots[moved(key, by)] == EMPTY_SLOT))?;
        for key in keys {
            buckets[key.hash.bucket as usize] |= key.hash.flags | by;
            slots[moved(key, by)] = key.entry;
        }
    }
    Some((buckets, slots))
}
