//! Claude's tokenizers, after the reconstruction by ctok. They are not BPE: [`marking`] rewrites the text with
//! markers for word borders and case, and [`tiling`] covers that with the fewest pieces of the vocabulary.
//!
//! To let counts be cached, the text is first cut between words and the gaps between them. Each cut is one
//! where both sides are marked as if a word lay beyond.

mod marking;
mod tiling;

use crate::cpu::Cpu;
use crate::encoding::Edges;
use crate::engine::{self, Ends, NewPiece, Scheme, Scratch};
use crate::tables::Tables;
pub(crate) use tiling::Tiler;

pub(crate) struct Claude {
    trie: &'static [u8],
    cache_index: usize,
    /// The older vocabulary folds curly quotes, and has a marker for words in capitals.
    is_older: bool,
    /// Whether a message's frame ends in a word marker, which stands for one leading space.
    frame_opens_word: bool,
}

vocabulary!(V3: Claude = "claude-3", Claude::older);
vocabulary!(V4_7: Claude = "claude-4.7", Claude::newer);

const INSIDE: Edges = Edges { first: false, last: false };

impl Claude {
    const fn older(tables: Tables) -> Self {
        Self { trie: tables.rest(), cache_index: 3, is_older: true, frame_opens_word: true }
    }

    const fn newer(tables: Tables) -> Self {
        Self { trie: tables.rest(), cache_index: 4, is_older: false, frame_opens_word: true }
    }

    pub fn inline(&self) -> Self {
        Self { frame_opens_word: false, ..*self }
    }

    pub fn count(&self, text: &str, edges: Edges) -> u64 {
        let is_cut = |at: &usize| is_cut(text.as_bytes(), *at);
        let Some(head) = (1..text.len()).find(is_cut) else { return self.count_uncut(text, edges) };
        let tail = (head..text.len()).rfind(is_cut).unwrap_or(head);
        self.count_uncut(&text[..head], Edges { last: false, ..edges })
            + engine::count(self, &text[head..tail])
            + self.count_uncut(&text[tail..], Edges { first: false, ..edges })
    }

    pub(crate) fn count_uncut(&self, text: &str, edges: Edges) -> u64 {
        if text.is_empty() { 0 } else { engine::with_scratch(|scratch| scratch.tiler.count(self, text, edges)) }
    }
}

impl Scheme for Claude {
    fn cache_index(&self) -> usize {
        self.cache_index
    }

    #[inline(always)]
    fn split(&self, _: impl Cpu, text: &str, ends: &mut Ends) {
        let bytes = text.as_bytes();
        // A piece that starts with a space follows a letter.
        let mut kinds = LETTER << 3 | kind_at(bytes, ends.last());
        ends.push_where(text.len(), |at| {
            kinds = (kinds << 3 | kind_at(bytes, at)) % CUTS.len();
            CUTS[kinds]
        });
    }

    fn count_new(&self, text: &str, pieces: &mut [NewPiece], scratch: &mut Scratch) {
        for piece in pieces {
            piece.tokens = scratch.tiler.count(self, &text[piece.span.clone()], INSIDE);
        }
    }
}

pub(crate) fn is_cut(text: &[u8], at: usize) -> bool {
    let earlier = if at < 2 { LETTER } else { kind_at(text, at - 2) };
    CUTS[earlier << 6 | kind_at(text, at - 1) << 3 | kind_at(text, at)]
}

const UNSURE: usize = 0;
const LETTER: usize = 1;
const DIGIT: usize = 2;
const SPACE: usize = 3;
const LINE_OR_TAB: usize = 4;
const APOSTROPHE: usize = 5;
const PUNCTUATION: usize = 6;
/// The first byte of a character that is neither dropped nor a space: Cyrillic, Han or Hangul.
const SOLID: usize = 7;

#[inline(always)]
fn kind_at(text: &[u8], at: usize) -> usize {
    static KINDS: [u8; 256] = {
        let mut kinds = [0; 256];
        let mut byte = 0;
        while byte < 256 {
            kinds[byte] = match byte as u8 {
                b'a'..=b'z' | b'A'..=b'Z' => LETTER,
                b'0'..=b'9' => DIGIT,
                b' ' => SPACE,
                b'\n' | b'\t' => LINE_OR_TAB,
                b'\'' => APOSTROPHE,
                other if other.is_ascii_punctuation() => PUNCTUATION,
                0xD0 | 0xD1 | 0xE4..=0xED => SOLID,
                _ => UNSURE,
            } as u8;
            byte += 1;
        }
        kinds
    };
    KINDS[usize::from(text[at])].into()
}

/// By the kinds of three bytes, whether to cut before the last.
static CUTS: [bool; 512] = {
    let mut cuts = [false; 512];
    let mut kinds = 0;
    while kinds < 512 {
        cuts[kinds] = match (kinds >> 6, kinds >> 3 & 7, kinds & 7) {
            // One space between two words stays with the second, which saves a look-up.
            (earlier, SPACE, LETTER) => earlier != LETTER,
            (_, LETTER, DIGIT | SPACE | LINE_OR_TAB | APOSTROPHE | PUNCTUATION) => true,
            (_, DIGIT, LETTER | LINE_OR_TAB | PUNCTUATION) => true,
            (_, PUNCTUATION, LETTER | DIGIT) => true,
            (_, LINE_OR_TAB, LETTER | DIGIT | PUNCTUATION | SOLID) => true,
            _ => false,
        };
        kinds += 1;
    }
    cuts
};
