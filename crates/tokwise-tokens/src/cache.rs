//! A bounded, direct-mapped cache of pieces' counts. An entry is 15 bytes of key and one byte of count.

use std::hint::select_unpredictable;
use std::ops::Range;

const KEY_BYTES: usize = 15;
const COUNT_SHIFT: usize = 8 * KEY_BYTES;
/// A short text gets by with a small table, and does not pay for the pages of a large one.
const SIZES: [usize; 3] = [1 << 10, 1 << 14, 1 << 16];

/// By length, the bits that a short piece fills. A longer piece fills none, and so matches nothing.
static MASKS: [u128; KEY_BYTES + 2] = {
    let mut masks = [0; KEY_BYTES + 2];
    let mut length = 0;
    while length <= KEY_BYTES {
        masks[length] = (1 << (8 * length)) - 1;
        length += 1;
    }
    masks
};

/// A short piece's own bytes, inverted so that none is zero (UTF-8 has no byte FF); or 112 bits of a long one's hash.
#[derive(Clone, Copy)]
pub(crate) struct Key(u128);

impl Key {
    #[inline(always)]
    pub fn of(text: &[u8], span: Range<usize>) -> Self {
        if span.len() > KEY_BYTES {
            return Self(xxhash_rust::xxh3::xxh3_128(&text[span]) << 16 >> 8);
        }
        let window = text[span.start..].first_chunk().copied().unwrap_or_else(|| {
            let mut padded = [0; 16];
            padded[..span.len()].copy_from_slice(&text[span.clone()]);
            padded
        });
        Self::short(window, span.len())
    }

    #[inline(always)]
    fn short(window: [u8; 16], length: usize) -> Self {
        Self(!u128::from_le_bytes(window) & MASKS[length.min(KEY_BYTES + 1)])
    }

    #[inline(always)]
    fn slot(self, size: usize) -> usize {
        let folded = (self.0 as u64) ^ ((self.0 >> 64) as u64).rotate_left(29);
        (folded.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 48) as usize & (size - 1)
    }
}

#[derive(Default)]
pub(crate) struct Cache {
    entries: Vec<u128>,
    inserted: usize,
}

impl Cache {
    /// Grows the table to suit what it has seen and the bytes still to come.
    #[inline(always)]
    pub fn make_room(&mut self, bytes_ahead: usize) {
        let wanted = 2 * self.inserted + bytes_ahead / 32;
        let size = SIZES.into_iter().find(|&size| size >= wanted).unwrap_or(SIZES[2]);
        if size > self.entries.len() {
            self.grow(size);
        }
    }

    #[cold]
    fn grow(&mut self, size: usize) {
        // Filled by writing: a page that is first read and then written faults twice.
        let fresh = std::iter::repeat_n(std::hint::black_box(0), size).collect();
        for entry in std::mem::replace(&mut self.entries, fresh).into_iter().filter(|&entry| entry != 0) {
            self.entries[Key(entry << 8 >> 8).slot(size)] = entry;
        }
    }

    /// The piece's count, or 0 where it is not known.
    #[inline(always)]
    pub fn get(&self, key: Key) -> u64 {
        let entry = self.entries[key.slot(self.entries.len())];
        let (low, high) = (entry as u64 ^ key.0 as u64, (entry >> 64) as u64 ^ (key.0 >> 64) as u64);
        select_unpredictable(low | high << 8 == 0, high >> 56, 0)
    }

    #[inline(always)]
    pub fn insert(&mut self, key: Key, tokens: u64) {
        if let Ok(tokens) = u8::try_from(tokens) {
            let slot = key.slot(self.entries.len());
            self.entries[slot] = key.0 | u128::from(tokens) << COUNT_SHIFT;
            self.inserted = (self.inserted + 1).min(SIZES[2]);
        }
    }

    /// Adds up the known short pieces between `borders`, and lists the others in `missed`. Returns sum and misses.
    #[inline(always)]
    pub fn sum_short(&self, text: &[u8], borders: &[usize], missed: &mut [u16]) -> (u64, usize) {
        let (mut total, mut misses) = (0, 0);
        assert!(!self.entries.is_empty());
        for (piece, span) in borders.windows(2).enumerate() {
            let tokens = match text.get(span[0]..).and_then(<[u8]>::first_chunk) {
                Some(window) => self.get(Key::short(*window, span[1] - span[0])),
                None => 0,
            };
            total += tokens;
            missed[misses] = piece as u16;
            misses += usize::from(tokens == 0);
        }
        (total, misses)
    }
}
