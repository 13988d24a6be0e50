//! Gemma 3's SentencePiece vocabulary: BPE from whole characters, with bytes for the unknown ones.
//!
//! It has no splitting pattern. The text is cut wherever no token holds the two neighbouring bytes.

use crate::Encoding;
use crate::borders::Borders;
use crate::bpe::{Alphabet, Rules};
use crate::cpu::{Cpu, Processor, with_cpu};
use crate::engine::{Scheme, Scratch};
use crate::layout::INERT;
use crate::new_pieces::NewPiece;
use crate::tables::{Tables, entries};

vocabulary!(GEMMA: Gemma = "gemini", Gemma::new);
static CUTS: &[[u8; 1]; 0x1_0000] = entries(table!("gemma3.cuts"));
static RARE_CHARACTERS: &[[[u8; 4]; 2]] = table!("gemma3.rare_characters").as_chunks().0.as_chunks().0;
/// HTML tags that are one token and never merge, one a line.
static TAGS: &[u8] = table!("gemma3.tags");

/// Up to this many spaces, tabs or line feeds are one token that never merges.
const LONGEST_RUN: usize = 31;

pub(crate) struct Gemma {
    rules: Rules<'static>,
    /// The id of each character of the first two planes.
    characters: &'static [[u8; 4]],
}

impl Gemma {
    const fn new(mut tables: Tables<'static>) -> Self {
        Self { rules: Rules::new(&mut tables), characters: tables.rest().as_chunks().0 }
    }

    fn id_of(&self, character: char) -> u32 {
        let rare = || {
            let found =
                RARE_CHARACTERS.binary_search_by_key(&character.into(), |[point, _]| u32::from_le_bytes(*point));
            found.ok().map(|index| &RARE_CHARACTERS[index][1])
        };
        self.characters.get(character as usize).or_else(rare).map_or(INERT, |id| u32::from_le_bytes(*id))
    }
}

#[inline(always)]
pub(crate) fn is_cut(text: &[u8], at: usize) -> bool {
    CUTS[usize::from(text[at - 1]) << 8 | usize::from(text[at])][0] != 0
}

impl Scheme for Gemma {
    fn vocabulary_id(&self) -> u64 {
        Encoding::Gemini as u64
    }

    fn split(&self, processor: Processor, text: &str, borders: &mut Borders) {
        with_cpu!(processor, |cpu| borders.push_where(cpu, text.len(), |at| is_cut(text.as_bytes(), at)));
    }

    fn count_new(&self, processor: Processor, text: &str, pieces: &mut [NewPiece], scratch: &mut Scratch) {
        scratch.merger.count(processor, self, text, pieces);
    }
}

impl Alphabet for Gemma {
    fn rules(&self) -> &Rules<'_> {
        &self.rules
    }

    fn is_plain(&self, piece: &[u8]) -> bool {
        piece.strip_prefix(b" ").unwrap_or(piece).iter().all(|&byte| byte.is_ascii_graphic() && byte != b'<')
    }

    fn spell(&self, piece: &str, symbols: &mut Vec<u32>) {
        let mut rest = piece;
        while let Some(character) = rest.chars().next() {
            if let Some(length) = whole_token(rest, as_spelled(character)) {
                symbols.push(INERT);
                rest = &rest[length..];
                continue;
            }
            match self.id_of(as_spelled(character)) {
                INERT => symbols.extend(std::iter::repeat_n(INERT, character.len_utf8())),
                id => symbols.push(id),
            }
            rest = &rest[character.len_utf8()..];
        }
    }
}

/// SentencePiece writes a space as U+2581, and so cannot tell the two apart.
fn as_spelled(character: char) -> char {
    if character == '▁' { ' ' } else { character }
}

/// The length of the run or tag that `text` starts with.
fn whole_token(text: &str, first: char) -> Option<usize> {
    match first {
        ' ' | '\n' | '\t' => {
            let run = text.chars().take(LONGEST_RUN).take_while(|&next| as_spelled(next) == first);
            let (count, length) = run.fold((0, 0), |(count, length), next| (count + 1, length + next.len_utf8()));
            (first != ' ' || count > 1).then_some(length)
        }
        '<' => {
            let end = text.bytes().take(16).position(|byte| !byte.is_ascii_alphanumeric() && !b"</".contains(&byte))?;
            let candidate = &text.as_bytes()[..=end];
            (candidate[end] == b'>' && TAGS.split(|&byte| byte == b'\n').any(|tag| tag == candidate)).then_some(end + 1)
        }
        _ => None,
    }
}
