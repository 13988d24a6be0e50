//! A bounded, direct-mapped cache of pieces' counts. An entry is 15 bytes of key and one byte of count.

use std::hint::select_unpredictable;
use std::ops::Range;

use crate::cpu::prefetch;
use crate::pages::Pages;

const KEY_BYTES: usize = 15;
const COUNT_SHIFT: usize = 8 * KEY_BYTES;
/// A short text gets by with a small table, and does not pay for the pages of a large one.
const SIZES: [usize; 3] = [1 << 10, 1 << 14, 1 << 17];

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
#[derive(Clone, Copy, Default)]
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
        (folded.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 47) as usize & (size - 1)
    }
}

/// The memory of one vocabulary's cache.
#[derive(Default)]
pub(crate) struct Storage {
    pages: Option<Pages>,
    inserted: usize,
}

impl Storage {
    /// The cache, grown to suit what it has seen and the bytes still to come.
    #[inline(always)]
    pub fn open(&mut self, bytes_ahead: usize) -> Cache<'_> {
        let wanted = 2 * self.inserted + bytes_ahead / 16;
        let size = SIZES.into_iter().find(|&size| size >= wanted).unwrap_or(SIZES[2]);
        let pages = match self.pages.take() {
            Some(pages) if pages.entries().len() >= size => pages,
            smaller => grown(smaller.as_ref().map_or(&[], Pages::entries), size),
        };
        Cache { entries: self.pages.insert(pages).entries_mut(), inserted: &mut self.inserted }
    }
}

#[cold]
fn grown(old: &[u128], size: usize) -> Pages {
    let mut pages = Pages::zeroed(size);
    let entries = pages.entries_mut();
    for &entry in old.iter().filter(|&&entry| entry != 0) {
        entries[Key(entry << 8 >> 8).slot(size)] = entry;
    }
    pages
}

pub(crate) struct Cache<'a> {
    entries: &'a mut [u128],
    inserted: &'a mut usize,
}

impl Cache<'_> {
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
            *self.inserted = (*self.inserted + 1).min(SIZES[2]);
        }
    }

    /// Starts to fetch the entries of the short pieces between `borders`, and writes down their keys.
    #[inline(always)]
    pub fn prepare(&self, text: &[u8], borders: &[usize], keys: &mut [Key]) {
        assert!(!self.entries.is_empty());
        for (span, key) in borders.windows(2).zip(keys) {
            let window = text.get(span[0]..).and_then(<[u8]>::first_chunk);
            *key = window.map_or(Key(0), |window| Key::short(*window, span[1] - span[0]));
            prefetch(&self.entries[key.slot(self.entries.len())]);
        }
    }

    /// Adds up the known ones among up to 64 keys. Returns the sum, and a bit for each other.
    #[inline(always)]
    pub fn sum(&self, keys: &[Key]) -> (u64, u64) {
        assert!(!self.entries.is_empty());
        let counts = keys.iter().rev().map(|&key| self.get(key));
        counts.fold((0, 0), |(total, missed), tokens| (total + tokens, missed << 1 | u64::from(tokens == 0)))
    }
}
