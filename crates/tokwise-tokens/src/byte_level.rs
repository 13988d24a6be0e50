//! Byte-level BPE, such as OpenAI's: a pattern splits the text, and each piece is merged from its bytes.

use crate::Encoding;
use crate::borders::Borders;
use crate::bpe::{Alphabet, Rules};
use crate::cpu::Processor;
use crate::engine::{Scheme, Scratch};
use crate::new_pieces::NewPiece;
use crate::pattern::Pattern;
use crate::tables::Tables;

#[derive(Clone, Copy)]
pub(crate) struct ByteLevel<'a> {
    vocabulary_id: u64,
    pattern: Pattern,
    rules: Rules<'a>,
    character_index: &'a [[u8; 2]; 0x1_0000],
    /// A character's id, and the bytes before and after it that may keep it from forming.
    characters: &'a [[[u8; 8]; 3]],
}

vocabulary!(O200K: ByteLevel = "o200k_base", ByteLevel::o200k);
vocabulary!(CL100K: ByteLevel = "cl100k_base", ByteLevel::cl100k);

impl<'a> ByteLevel<'a> {
    /// What [`Self::new`] takes from its tables at the least.
    pub const LEAST_BYTES: usize = Rules::BYTES + size_of::<[u16; 0x1_0000]>();

    pub const fn new(vocabulary_id: u64, pattern: Pattern, mut tables: Tables<'a>) -> Self {
        let rules = Rules::new(&mut tables);
        let character_index = tables.take();
        Self { vocabulary_id, pattern, rules, character_index, characters: tables.rest().as_chunks().0.as_chunks().0 }
    }

    const fn o200k(tables: Tables<'a>) -> Self {
        Self::new(Encoding::O200kBase as u64, Pattern::O200k, tables)
    }

    const fn cl100k(tables: Tables<'a>) -> Self {
        Self::new(Encoding::Cl100kBase as u64, Pattern::Cl100k, tables)
    }
}

impl Scheme for ByteLevel<'_> {
    fn vocabulary_id(&self) -> u64 {
        self.vocabulary_id
    }

    fn split(&self, processor: Processor, text: &str, borders: &mut Borders) {
        self.pattern.split(processor, text, borders);
    }

    fn count_new(&self, processor: Processor, text: &str, pieces: &mut [NewPiece], scratch: &mut Scratch) {
        scratch.merger.count(processor, self, text, pieces);
    }
}

impl Alphabet for ByteLevel<'_> {
    fn rules(&self) -> &Rules<'_> {
        &self.rules
    }

    fn is_plain(&self, _: &[u8]) -> bool {
        true
    }

    /// Starts from whole characters wherever their bytes are sure to merge first.
    #[inline(always)]
    fn spell(&self, piece: &str, symbols: &mut Vec<u32>) {
        let bytes = piece.as_bytes();
        let bit = |neighbour: Option<&u8>| neighbour.map_or(0, |byte| 1u64 << (byte % 64));
        for (start, character) in piece.char_indices() {
            if character.is_ascii() {
                symbols.push(character.into());
                continue;
            }
            let end = start + character.len_utf8();
            let index = self.character_index.get(character as usize).map_or(0, |index| u16::from_le_bytes(*index));
            let entry = self.characters.get(usize::from(index)).copied().unwrap_or_default();
            let [id, before, after] = entry.map(u64::from_le_bytes);
            if id != 0 && before & bit(bytes[..start].last()) | after & bit(bytes.get(end)) == 0 {
                symbols.push(id as u32);
            } else {
                symbols.extend(bytes[start..end].iter().map(|&byte| u32::from(byte)));
            }
        }
    }
}
