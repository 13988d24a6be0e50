//! What stands for a piece in the cache.

use std::hint::select_unpredictable;
use std::ops::Range;

/// The longest piece that is its own key. The sixteenth byte of an entry is its count.
const SHORT: usize = 15;
const COUNT_SHIFT: u32 = 56;

/// By a piece's length, the bits of a key that its bytes fill. The last stands for every long piece, and has none.
static MASKS: [[u64; 2]; SHORT + 2] = {
    let mut masks = [[0; 2]; SHORT + 2];
    let mut length = 0;
    while length <= SHORT {
        let mask = (1u128 << (8 * length)) - 1;
        masks[length] = [mask as u64, (mask >> 64) as u64];
        length += 1;
    }
    masks
};

/// A short piece's own bytes, inverted so that none is zero (UTF-8 has no byte FF); or 112 bits of a long one's hash.
///
/// It is two words, and not one of 128 bits, so that the compiler can put it in a vector.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Key {
    pub low: u64,
    pub high: u64,
}

/// A key with its count.
pub(crate) type Entry = [u64; 2];

impl Key {
    /// It matches no piece.
    pub const NONE: Self = Self { low: 0, high: 0 };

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

    /// The key of the piece that these 16 bytes start with. For a long one it is [`Self::NONE`].
    #[inline(always)]
    pub fn short([low, high]: [u64; 2], length: u32) -> Self {
        let [low_mask, high_mask] = MASKS[(length as usize).min(SHORT + 1)];
        Self { low: !u64::from_le(low) & low_mask, high: !u64::from_le(high) & high_mask }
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

    /// Its place in a table whose size is a power of two. That is the top of a product, which every bit bears on.
    #[inline(always)]
    pub fn slot(self, size: usize) -> u32 {
        let folded = self.low.wrapping_add(self.high.wrapping_mul(0x6C8E_9CF5));
        (folded.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (u64::BITS - size.ilog2())) as u32
    }

    #[inline(always)]
    pub fn with_count(self, count: u8) -> Entry {
        [self.low, self.high | u64::from(count) << COUNT_SHIFT]
    }

    /// Unlike `==`, it has no branch.
    #[inline(always)]
    pub fn is(self, other: Self) -> bool {
        ((self.low ^ other.low) | (self.high ^ other.high)) == 0
    }

    #[inline(always)]
    pub fn difference_from(self, [low, high]: Entry) -> Difference {
        Difference { low: low ^ self.low, high: high ^ self.high }
    }
}

/// The bits in which an entry differs from a key. If the entry is that key's, they are its count and no more.
#[derive(Clone, Copy, Default)]
pub(crate) struct Difference {
    low: u64,
    high: u64,
}

impl Difference {
    /// The entry's count if it is the key's, and else 0.
    #[inline(always)]
    pub fn count(self) -> u8 {
        let without_count = self.low | (self.high << 8);
        select_unpredictable(without_count == 0, (self.high >> COUNT_SHIFT) as u8, 0)
    }
}
