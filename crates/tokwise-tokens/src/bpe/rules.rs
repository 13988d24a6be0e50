//! A vocabulary's merge rules, in a perfect hash table.

use std::hint::select_unpredictable;

use crate::layout::{CACHE_LINE, Hash, PAIR_BUCKETS, PAIR_SLOTS, Pair};
use crate::tables::Tables;

const ASCII_PAIRS: usize = 128 * 128;

#[derive(Clone, Copy)]
pub(crate) struct Rules<'a> {
    multipliers: [u32; 4],
    buckets: &'a [[u8; 4]; PAIR_BUCKETS],
    slots: &'a [[u8; 8]; PAIR_SLOTS],
    ascii_pairs: &'a [[u8; 4]; ASCII_PAIRS],
}

impl<'a> Rules<'a> {
    pub const BYTES: usize = 8 * PAIR_SLOTS + 4 * PAIR_BUCKETS + CACHE_LINE + 4 * ASCII_PAIRS;

    /// Takes its tables from the start of a vocabulary's.
    pub const fn new(tables: &mut Tables<'a>) -> Self {
        let slots = tables.take();
        let buckets = tables.take();
        let [a, b, c, d, ..] = *tables.take::<4, { CACHE_LINE / 4 }>();
        let multipliers = [u32::from_le_bytes(a), u32::from_le_bytes(b), u32::from_le_bytes(c), u32::from_le_bytes(d)];
        Self { multipliers, buckets, slots, ascii_pairs: tables.take() }
    }

    #[inline(always)]
    pub fn hash(&self, pair: Pair) -> Hash {
        pair.hash(self.multipliers)
    }

    #[inline(always)]
    pub fn bucket(&self, index: u32) -> u32 {
        u32::from_le_bytes(self.buckets[index as usize % PAIR_BUCKETS])
    }

    /// The one slot that can hold a pair, given its bucket. All pairs that surely do not merge get slot 0.
    #[inline(always)]
    pub fn slot_of(hash: Hash, bucket: u32) -> u32 {
        let slot = (hash.slot + (bucket & 0xFFFF)) % PAIR_SLOTS as u32;
        select_unpredictable(bucket & hash.flags == hash.flags, slot, 0)
    }

    #[inline(always)]
    pub fn slot(&self, index: u32) -> &[u8; 8] {
        &self.slots[index as usize % PAIR_SLOTS]
    }

    #[inline(always)]
    pub fn merge_of(&self, pair: Pair) -> u32 {
        let hash = self.hash(pair);
        pair.merge_in(u64::from_le_bytes(*self.slot(Self::slot_of(hash, self.bucket(hash.bucket)))))
    }

    /// Two ASCII bytes have their merge in a table of their own, at this index.
    #[inline(always)]
    pub fn ascii_index(pair: Pair) -> u32 {
        (pair.left << 7 | pair.right) % ASCII_PAIRS as u32
    }

    #[inline(always)]
    pub fn ascii_merge(&self, index: u32) -> u32 {
        u32::from_le_bytes(self.ascii_pairs[index as usize % ASCII_PAIRS])
    }
}
