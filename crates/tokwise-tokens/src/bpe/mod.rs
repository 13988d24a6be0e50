//! Byte-pair encoding, for counts only: merge the neighbours of lowest rank until none merge.

mod lanes;
mod long;

use std::hint::select_unpredictable;

use crate::engine::NewPiece;
use crate::layout::{CACHE_LINE, ID_BITS, PAIR_BUCKETS, PAIR_SLOTS, pair_hash, pair_key};
use crate::tables::Tables;
use lanes::Lanes;

/// The rank of two symbols that do not merge.
const NO_MERGE: u32 = u32::MAX;

/// A vocabulary's merge rules, in a perfect hash table. A merged token's id is its rank.
pub(crate) struct Rules {
    multiplier: u64,
    displacements: &'static [[u8; 2]; PAIR_BUCKETS],
    slots: &'static [[u8; 8]; PAIR_SLOTS],
    byte_ids: &'static [[u8; 4]; 256],
    ascii_pairs: &'static [[u8; 4]; 128 * 128],
}

impl Rules {
    /// Takes its tables from the start of a vocabulary's.
    pub const fn new(tables: &mut Tables) -> Self {
        Self {
            slots: tables.take(),
            displacements: tables.take(),
            multiplier: u64::from_le_bytes(tables.take::<8, { CACHE_LINE / 8 }>()[0]),
            byte_ids: tables.take(),
            ascii_pairs: tables.take(),
        }
    }

    #[inline(always)]
    pub fn byte_id(&self, byte: u8) -> u32 {
        u32::from_le_bytes(self.byte_ids[usize::from(byte)])
    }

    #[inline(always)]
    fn ascii_rank(&self, left: u8, right: u8) -> u32 {
        u32::from_le_bytes(self.ascii_pairs[usize::from(left & 127) << 7 | usize::from(right & 127)])
    }

    /// The one slot that can hold this key.
    #[inline(always)]
    fn slot_of(&self, key: u64) -> u32 {
        let (bucket, slot) = pair_hash(key, self.multiplier);
        slot as u32 + u32::from(u16::from_le_bytes(self.displacements[bucket]))
    }

    #[inline(always)]
    fn slot(&self, index: u32) -> &[u8; 8] {
        &self.slots[index as usize % PAIR_SLOTS]
    }

    #[inline(always)]
    fn rank(&self, left: u32, right: u32) -> u32 {
        let key = pair_key(left, right);
        rank_in(self.slot(self.slot_of(key)), key)
    }
}

#[inline(always)]
fn rank_in(slot: &[u8; 8], key: u64) -> u32 {
    let entry = u64::from_le_bytes(*slot);
    let is_match = (entry ^ key) << (64 - 2 * ID_BITS) == 0;
    select_unpredictable(is_match, (entry as i64 >> (2 * ID_BITS)) as u32, NO_MERGE)
}

/// How a vocabulary spells a piece before any merge.
pub(crate) trait Alphabet {
    fn rules(&self) -> &Rules;

    /// Whether the piece is ASCII with one symbol a byte.
    fn is_plain(&self, piece: &str) -> bool;

    fn spell(&self, piece: &str, symbols: &mut Vec<u32>);
}

#[derive(Default)]
pub(crate) struct Merger {
    narrow: Box<Lanes<16>>,
    wide: Box<Lanes<64>>,
    symbols: Vec<u32>,
}

impl Merger {
    #[inline(always)]
    pub fn count(&mut self, alphabet: &impl Alphabet, text: &str, pieces: &mut [NewPiece]) {
        let rules = alphabet.rules();
        for index in 0..pieces.len() {
            let piece = &text[pieces[index].span.clone()];
            if piece.len() <= Lanes::<16>::SYMBOLS && alphabet.is_plain(piece) {
                self.narrow.add_ascii(rules, index, piece.as_bytes());
            } else {
                self.symbols.clear();
                alphabet.spell(piece, &mut self.symbols);
                match self.symbols.len() {
                    length if length <= Lanes::<16>::SYMBOLS => self.narrow.add(index, &self.symbols),
                    length if length <= Lanes::<64>::SYMBOLS => self.wide.add(index, &self.symbols),
                    _ => pieces[index].tokens = long::count(rules, &std::mem::take(&mut self.symbols)),
                }
            }
            let is_last = index + 1 == pieces.len();
            if is_last || self.narrow.is_full() {
                self.narrow.finish(rules, pieces);
            }
            if is_last || self.wide.is_full() {
                self.wide.finish(rules, pieces);
            }
        }
    }
}
