//! What stands for a piece in the cache.

use std::hint::select_unpredictable;
use std::ops::Range;

/// The longest piece that is its own key. The sixteenth byte of an entry is its count.
const SHORT: usize = 15;
const COUNT_SHIFT: u32 = 56;

/// A short piece's own bytes, inverted so that none is zero (UTF-8 has no byte FF); or 112 bits of a long one's hash.
///
/// It is two words, and not one of 128 bits, so that the compiler can work on many keys at once.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Key {
    pub low: u64,
    pub high: u64,
}

/// A key with its count.
pub(crate) type Entry = [u64; 2];

impl Key {
    #[inline(always)]
    pub fn of(text: &[u8], span: Range<usize>) -> Self {
        if span.len() > SHORT {
            let hash = xxhash_rust::xxh3::xxh3_128(&text[span]);
            // Its first byte is zero, unlike that of any short piece, and its last is left free for the count.
            return Self { low: (hash as u64) << 8, high: (hash >> 72) as u64 };
        }
        let bytes = text[span.start..].first_chunk().copied().unwrap_or_else(|| {
            let mut padded = [0; 16];
            padded[..span.len()].copy_from_slice(&text[span.clone()]);
            padded
        });
        Self::short(bytemuck::cast(bytes), span.len() as u32)
    }

    /// The key of the piece that these 16 bytes start with. For a long one it is zero, and matches nothing.
    #[inline(always)]
    pub fn short([low, high]: [u64; 2], length: u32) -> Self {
        let bits = select_unpredictable(length > SHORT as u32, 0, length.wrapping_mul(8));
        Self {
            low: !(u64::from_le(low) | u64::MAX.unbounded_shl(bits)),
            high: !(u64::from_le(high) | u64::MAX.unbounded_shl(bits.saturating_sub(64))),
        }
    }

    /// The bytes of a short piece, if they are all ASCII. Bytes FF follow them.
    #[inline(always)]
    pub fn ascii(self, length: usize) -> Option<[u32; 4]> {
        // A byte of the key has its highest bit set if it stands for one of ASCII.
        const HIGH_BITS: u64 = u64::from_le_bytes([0x80; 8]);
        let is_ascii = ((self.low & HIGH_BITS) >> 1 | self.high & HIGH_BITS).count_ones() as usize == length;
        let low = !self.low;
        let high = !self.high;
        (length <= SHORT && is_ascii).then_some([low as u32, (low >> 32) as u32, high as u32, (high >> 32) as u32])
    }

    /// Its place in a table of up to 2^17 entries, whose size is a power of two.
    #[inline(always)]
    pub fn slot(self, size: usize) -> u32 {
        let folded = self.low ^ self.high.rotate_left(29);
        let hash =
            (folded as u32).wrapping_mul(0x9E37_79B1).wrapping_add(((folded >> 32) as u32).wrapping_mul(0x85EB_CA77));
        hash >> 15 & (size as u32 - 1)
    }

    #[inline(always)]
    pub fn with_count(self, count: u8) -> Entry {
        [self.low, self.high | u64::from(count) << COUNT_SHIFT]
    }

    /// The count in an entry if it is this key's, and else 0.
    #[inline(always)]
    pub fn count_in(self, [low, high]: Entry) -> u8 {
        let difference = low ^ self.low | (high ^ self.high) << 8;
        select_unpredictable(difference == 0, (high >> COUNT_SHIFT) as u8, 0)
    }
}
