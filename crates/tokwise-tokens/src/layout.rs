//! What the build script and the library must agree on.

/// A token's id fits in this many bits. Single bytes are their own ids, and the other tokens follow in order of rank.
pub const ID_BITS: u32 = 18;
/// The id of a symbol that merges with nothing.
pub const INERT: u32 = (1 << ID_BITS) - 1;
/// A merge is the id of its token, above this many free bits. So the least merge is the one to make first.
pub const FREE_BITS: u32 = 6;
/// The merge of two symbols that do not merge.
pub const NO_MERGE: u32 = u32::MAX;
pub const PAIR_SLOTS: usize = 1 << 18;
pub const PAIR_BUCKETS: usize = 1 << 16;
/// Each table starts at a multiple of this many bytes.
pub const CACHE_LINE: usize = 64;
pub const EMPTY_SLOT: u64 = u64::MAX;
pub const LONGEST_CLAUDE_PIECE: usize = 400;

/// The sizes of the two tables of `wide::WideClasses`.
pub const WIDE_PREFIXES: usize = 1 << 14;
pub const WIDE_BLOCKS: usize = 512;

/// A number below [`WIDE_PREFIXES`] for the first two bytes of a character.
#[inline(always)]
pub fn wide_prefix(first: u8, second: u8) -> usize {
    usize::from(u16::from_le_bytes([first, second]) & 0x3F3F)
}

/// Two neighbouring symbols. All sums on them stay within 32 bits, so that a vector holds many.
#[derive(Clone, Copy)]
pub struct Pair {
    pub left: u32,
    pub right: u32,
}

/// Where a pair would be in the table.
///
/// A bucket's low half is a displacement, which is added to the slots of its pairs. Its high half has the flags of all
/// those pairs. Most pairs do not merge, and a missing flag says so without a read of the far larger table of slots.
#[derive(Clone, Copy)]
pub struct Hash {
    pub bucket: u32,
    pub slot: u32,
    pub flags: u32,
}

impl Pair {
    #[inline(always)]
    pub fn hash(self, multipliers: [u32; 4]) -> Hash {
        let mix = |left: u32, right: u32| self.left.wrapping_mul(left).wrapping_add(self.right.wrapping_mul(right));
        let first = mix(multipliers[0], multipliers[1]);
        let second = mix(multipliers[2], multipliers[3]);
        Hash {
            bucket: first >> (32 - PAIR_BUCKETS.ilog2()),
            slot: second >> (32 - PAIR_SLOTS.ilog2()),
            flags: 0x1_0000 << (first >> 12 & 15) | 0x1_0000 << (second >> 10 & 15),
        }
    }

    /// What the slot of this pair holds: its merge in the high half, and its two ids in the other bits.
    pub fn entry(self, id: u32) -> u64 {
        u64::from(id << FREE_BITS | self.high_bits()) << 32 | u64::from(self.low_bits())
    }

    /// The merge in a slot, if the slot is this pair's.
    #[inline(always)]
    #[allow(dead_code, reason = "the build script only writes slots")]
    pub fn merge_in(self, entry: u64) -> u32 {
        let merge = (entry >> 32) as u32 ^ self.high_bits();
        let difference = entry as u32 ^ self.low_bits() | merge << (32 - FREE_BITS);
        std::hint::select_unpredictable(difference == 0, merge, NO_MERGE)
    }

    #[inline(always)]
    fn low_bits(self) -> u32 {
        self.left | self.right << ID_BITS
    }

    #[inline(always)]
    fn high_bits(self) -> u32 {
        self.right >> (32 - ID_BITS)
    }
}

/// The character classes of the splitting patterns.
#[derive(Clone, Copy)]
pub enum Class {
    Upper,
    Lower,
    Caseless,
    Mark,
    Number,
    /// Whitespace that ends no line.
    Blank,
    Newline,
    /// Punctuation too.
    Symbol,
    /// Controls, format characters, and code points that are private or unassigned.
    Unprinted,
}

/// What a character outside ASCII means for cutting a text for Claude's tokenizer.
#[derive(Clone, Copy)]
pub enum Kind {
    /// Normalising may change it, drop it, or join it to the one before.
    Unsure,
    /// Normalising leaves it, but no cut is made beside it.
    #[allow(dead_code, reason = "the library needs only that it differs from the others")]
    Uncut,
    Capital,
    /// Also a letter that has no case.
    SmallLetter,
    Punctuation,
    /// Han or Hangul.
    Ideograph,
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
