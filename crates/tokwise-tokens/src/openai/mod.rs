//! `o200k_base` and `cl100k_base`: a pattern splits the text, and each piece is merged from its bytes.

pub(crate) mod masks;
pub(crate) mod pattern;

use crate::bpe::{Alphabet, Rules};
use crate::cpu::Cpu;
use crate::engine::{Ends, NewPiece, Scheme, Scratch};
use crate::layout::openai_class::*;
use crate::tables::{Tables, entries};

/// `CASED` is the pattern of o200k, which splits words where their case changes.
pub(crate) struct OpenAi<const CASED: bool> {
    rules: Rules,
    character_index: &'static [[u8; 2]; 0x1_0000],
    /// A character's id, and the bytes before and after it that may keep it from forming.
    characters: &'static [[[u8; 8]; 3]],
}

impl<const CASED: bool> OpenAi<CASED> {
    const fn new(mut tables: Tables) -> Self {
        let rules = Rules::new(&mut tables);
        Self { rules, character_index: tables.take(), characters: tables.rest().as_chunks().0.as_chunks().0 }
    }
}

vocabulary!(O200K: OpenAi<true> = "o200k_base", OpenAi::new);
vocabulary!(CL100K: OpenAi<false> = "cl100k_base", OpenAi::new);
static CLASSES: &[[u8; 1]; 0x11_0000] = entries(table!("openai.classes"));

const LETTER: u8 = UPPER | LOWER | CASELESS;
const WHITESPACE: u8 = BLANK | NEWLINE;

#[inline(always)]
fn class_of(character: char) -> u8 {
    CLASSES[character as usize][0]
}

/// Whether a piece ends at `at` under both patterns, judged by the two characters there.
pub(crate) fn is_cut(text: &str, at: usize) -> bool {
    let (Some(left), Some(right)) = (text[..at].chars().next_back(), text[at..].chars().next()) else { return false };
    match (class_of(left), class_of(right)) {
        (NEWLINE, next) => next & WHITESPACE == 0 && right != '/',
        (BLANK, _) => false,
        (NUMBER, next) => next != NUMBER,
        (UPPER | LOWER | CASELESS, next) => next & (LETTER | MARK) == 0 && right != '\'',
        (_, next) => next & (BLANK | NUMBER) != 0,
    }
}

impl<const CASED: bool> Scheme for OpenAi<CASED> {
    fn cache_index(&self) -> usize {
        usize::from(CASED)
    }

    #[inline(always)]
    fn split(&self, cpu: impl Cpu, text: &str, ends: &mut Ends) {
        let mut at = ends.last();
        while at < text.len() && !ends.is_full() {
            match masks::piece_starts::<CASED>(cpu, &text.as_bytes()[at..]) {
                0 => {
                    at = pattern::piece_end::<CASED>(text, at);
                    ends.push(at);
                }
                starts => {
                    ends.push_bits(at, starts);
                    at += starts.ilog2() as usize;
                }
            }
        }
    }

    #[inline(always)]
    fn count_new(&self, text: &str, pieces: &mut [NewPiece], scratch: &mut Scratch) {
        scratch.merger.count(self, text, pieces);
    }
}

impl<const CASED: bool> Alphabet for OpenAi<CASED> {
    #[inline(always)]
    fn rules(&self) -> &Rules {
        &self.rules
    }

    #[inline(always)]
    fn is_plain(&self, piece: &str) -> bool {
        piece.is_ascii()
    }

    /// Starts from whole characters wherever their bytes are sure to merge first.
    #[inline(always)]
    fn spell(&self, piece: &str, symbols: &mut Vec<u32>) {
        let bytes = piece.as_bytes();
        let bit = |neighbour: Option<&u8>| neighbour.map_or(0, |byte| 1u64 << (byte % 64));
        for (start, character) in piece.char_indices() {
            if character.is_ascii() {
                symbols.push(self.rules.byte_id(character as u8));
                continue;
            }
            let end = start + character.len_utf8();
            let index = self.character_index.get(character as usize).map_or(0, |index| u16::from_le_bytes(*index));
            let [id, before, after] = self.characters[usize::from(index)].map(u64::from_le_bytes);
            if index != 0 && before & bit(bytes[..start].last()) | after & bit(bytes.get(end)) == 0 {
                symbols.push(id as u32);
            } else {
                symbols.extend(bytes[start..end].iter().map(|&byte| self.rules.byte_id(byte)));
            }
        }
    }
}
