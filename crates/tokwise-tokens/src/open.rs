//! A byte-level BPE vocabulary that is given at run time, as Hugging Face's `tokenizer.json` holds one.
//!
//! Its tables start with a flag for each byte that it lacks, the number of its whole words, and their keys. Those of
//! a built-in vocabulary follow.

use std::sync::atomic::{AtomicU64, Ordering};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::borders::Borders;
use crate::bpe::{Alphabet, Rules};
use crate::byte_level::ByteLevel;
use crate::compile::Vocabulary;
use crate::cpu::Processor;
use crate::engine::{self, Scheme, Scratch};
use crate::key::Key;
use crate::new_pieces::NewPiece;
pub use crate::pattern::Pattern;
use crate::tables::Tables;

/// Finding a token's last merge takes the square of its length.
const LONGEST_TOKEN: usize = 2048;

/// A rule that joins two tokens.
pub struct Merge<'a> {
    /// The token that it makes.
    pub token: &'a [u8],
    /// The length of its left part.
    pub left: usize,
}

/// Makes the tables, from merges in order of rank. With `keeps_whole_words`, a piece that is a token is never merged.
/// `None` for a vocabulary that is too large for them.
pub fn compile(tokens: &[&[u8]], merges: &[Merge], keeps_whole_words: bool) -> Option<Vec<u8>> {
    if tokens.iter().any(|token| token.len() > LONGEST_TOKEN) {
        return None;
    }
    let ranks: FxHashMap<_, u32> = merges.iter().map(|merge| (merge.token, merge.left)).zip(0..).collect();
    let vocabulary = Vocabulary::of_bytes(tokens.iter().copied(), |token, left| ranks.get(&(token, left)).copied())?;

    let mut tables = vec![1; 256];
    for token in tokens {
        if let [byte] = token {
            tables[usize::from(*byte)] = 0;
        }
    }
    // Merging makes one token of any other such piece anyway. A piece is always text, and its key relies on that.
    let unmerged = vocabulary.tokens.iter().zip(&vocabulary.parts).filter(|(_, parts)| parts.is_none());
    let words = unmerged.filter(|(token, _)| keeps_whole_words && token.len() > 1 && str::from_utf8(token).is_ok());
    let keys: Vec<Key> = words.map(|(word, _)| Key::of(word, 0..word.len())).collect();
    tables.extend((keys.len() as u64).to_le_bytes());
    tables.extend(keys.iter().flat_map(|key| [key.low, key.high]).flat_map(u64::to_le_bytes));
    tables.extend(vocabulary.byte_level_tables()?);
    Some(tables)
}

/// Counts with such a vocabulary.
pub struct Counter {
    vocabulary_id: u64,
    pattern: Pattern,
    tables: Vec<u8>,
    /// Where in `tables` those of a built-in vocabulary start.
    byte_level_start: usize,
    /// Hugging Face leaves out a byte that is no token, and merges its neighbours.
    is_lacking: [bool; 256],
    lacks_ascii: bool,
    whole_words: FxHashSet<Key>,
}

impl Counter {
    /// `tables` are what [`compile`] made. `None` if they are too short for that.
    pub fn new(pattern: Pattern, tables: Vec<u8>) -> Option<Self> {
        // The built-in vocabularies have the lowest numbers.
        static NEXT_ID: AtomicU64 = AtomicU64::new(1 << 8);
        let (flags, rest) = tables.split_first_chunk::<256>()?;
        let (words, rest) = rest.split_first_chunk()?;
        let key_bytes = usize::try_from(u64::from_le_bytes(*words)).ok()?.checked_mul(size_of::<Key>())?;
        let (keys, rest) = rest.split_at_checked(key_bytes).filter(|(_, rest)| rest.len() >= ByteLevel::LEAST_BYTES)?;
        let key = |&[low, high]: &[[u8; 8]; 2]| Key { low: u64::from_le_bytes(low), high: u64::from_le_bytes(high) };
        Some(Self {
            vocabulary_id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            pattern,
            byte_level_start: tables.len() - rest.len(),
            is_lacking: flags.map(|flag| flag != 0),
            lacks_ascii: flags[..128].contains(&1),
            whole_words: keys.as_chunks().0.as_chunks().0.iter().map(key).collect(),
            tables,
        })
    }

    /// The number of tokens in `text`, in time linear in its length.
    pub fn count(&self, text: &str) -> u64 {
        let tables = Tables(&self.tables[self.byte_level_start..]);
        let byte_level = ByteLevel::new(self.vocabulary_id, self.pattern, tables);
        engine::count(Processor::best(), &Open { counter: self, byte_level }, text)
    }
}

struct Open<'a> {
    counter: &'a Counter,
    byte_level: ByteLevel<'a>,
}

impl Scheme for Open<'_> {
    fn vocabulary_id(&self) -> u64 {
        self.byte_level.vocabulary_id()
    }

    fn split(&self, processor: Processor, text: &str, borders: &mut Borders) {
        self.byte_level.split(processor, text, borders);
    }

    fn count_new(&self, processor: Processor, text: &str, pieces: &mut [NewPiece], scratch: &mut Scratch) {
        scratch.merger.count(processor, self, text, pieces);
        for piece in pieces.iter_mut().filter(|piece| self.counter.whole_words.contains(&piece.key)) {
            piece.tokens = 1;
        }
    }
}

impl Open<'_> {
    fn is_lacking(&self, byte: u8) -> bool {
        self.counter.is_lacking[usize::from(byte)]
    }
}

impl Alphabet for Open<'_> {
    fn rules(&self) -> &Rules<'_> {
        self.byte_level.rules()
    }

    fn is_plain(&self, piece: &[u8]) -> bool {
        !self.counter.lacks_ascii || !piece.iter().any(|&byte| self.is_lacking(byte))
    }

    fn spell(&self, piece: &str, symbols: &mut Vec<u32>) {
        if piece.bytes().any(|byte| self.is_lacking(byte)) {
            symbols.extend(piece.bytes().filter(|&byte| !self.is_lacking(byte)).map(u32::from));
        } else {
            self.byte_level.spell(piece, symbols);
        }
    }
}
