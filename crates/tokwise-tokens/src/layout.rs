//! What the build script and the library must agree on.

/// A token's id is its rank, and fits in this many bits.
pub const ID_BITS: u32 = 18;
/// The id of a symbol that merges with nothing.
pub const INERT: u32 = (1 << ID_BITS) - 1;
pub const PAIR_SLOTS: usize = 1 << 18;
pub const PAIR_BUCKETS: usize = 1 << 16;
/// Each table starts at a multiple of this many bytes.
pub const CACHE_LINE: usize = 64;
pub const EMPTY_SLOT: u64 = u64::MAX;
pub const LONGEST_CLAUDE_PIECE: usize = 400;

#[inline(always)]
pub fn pair_key(left: u32, right: u32) -> u64 {
    u64::from(left) << ID_BITS | u64::from(right)
}

/// What the slot of a pair holds: the id of the token that it merges to, above its key.
#[inline(always)]
pub fn slot_entry(key: u64, id: u32) -> u64 {
    u64::from(id) << (2 * ID_BITS) | key
}

/// A key's bucket, and its slot before the bucket's displacement is added.
#[inline(always)]
pub fn pair_hash(key: u64, multiplier: u64) -> (usize, usize) {
    let hash = key.wrapping_mul(multiplier);
    ((hash >> 48) as usize, (hash >> 30) as usize % PAIR_SLOTS)
}

/// The character classes of OpenAI's patterns, one bit each.
pub mod openai_class {
    pub const UPPER: u8 = 1;
    pub const LOWER: u8 = 2;
    pub const CASELESS: u8 = 4;
    pub const OTHER: u8 = 8;
    pub const MARK: u8 = 16;
    pub const NUMBER: u8 = 32;
    pub const BLANK: u8 = 64;
    pub const NEWLINE: u8 = 128;
}

/// The character classes of Claude's tokenizer.
pub mod claude_class {
    pub const LETTER: u8 = 0;
    /// Part of a word after a letter; anywhere else it opens one.
    pub const ACCENT: u8 = 1;
    #[allow(dead_code, reason = "the library needs only that it differs from the others")]
    pub const SPACE: u8 = 2;
    pub const DIGIT: u8 = 3;
    pub const PUNCTUATION: u8 = 4;
    /// Punctuation that forms runs of its own.
    pub const SYMBOL: u8 = 5;
    pub const NUMERAL: u8 = 6;
    /// Han, Hangul, emoji: never wrapped in word markers.
    pub const UNMARKED: u8 = 7;
    pub const VARIATION_SELECTOR: u8 = 8;
}
