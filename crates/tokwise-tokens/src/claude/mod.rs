//! Claude's tokenizers, after the reconstruction by ctok. They are not BPE: [`marking`] rewrites the text with
//! markers for word borders and case, and [`tiling`] covers that with the fewest pieces of the vocabulary.
//! To let counts be cached, [`cuts`] first parts the words and the gaps between them.

mod cuts;
mod marking;
mod tiling;

use crate::Encoding;
use crate::borders::Borders;
use crate::cpu::{Cpu, Processor, with_cpu};
use crate::encoding::Edges;
use crate::engine::{self, Scheme, Scratch};
use crate::new_pieces::NewPiece;
use crate::tables::Tables;
pub(crate) use cuts::is_cut;
pub(crate) use tiling::Tiler;

pub(crate) struct Claude {
    trie: &'static [u8],
    encoding: Encoding,
    /// The older vocabulary folds curly quotes, and has a marker for words in capitals.
    is_older: bool,
    /// Whether a message's frame ends in a word marker, which stands for one leading space.
    frame_opens_word: bool,
}

vocabulary!(V3: Claude = "claude-3", Claude::older);
vocabulary!(V4_7: Claude = "claude-4.7", Claude::newer);

const INSIDE: Edges = Edges { first: false, last: false };

impl Claude {
    const fn older(tables: Tables<'static>) -> Self {
        Self { trie: tables.rest(), encoding: Encoding::Claude3, is_older: true, frame_opens_word: true }
    }

    const fn newer(tables: Tables<'static>) -> Self {
        Self { trie: tables.rest(), encoding: Encoding::Claude47, is_older: false, frame_opens_word: true }
    }

    pub fn inline(&self) -> Self {
        Self { frame_opens_word: false, ..*self }
    }

    pub fn count(&self, processor: Processor, text: &str, edges: Edges) -> u64 {
        let is_cut = |at: &usize| text.is_char_boundary(*at) && is_cut(text, *at);
        let Some(head) = (1..text.len()).find(is_cut) else { return self.count_uncut(text, edges) };
        let tail = (head..text.len()).rfind(is_cut).unwrap_or(head);
        self.count_uncut(&text[..head], Edges { last: false, ..edges })
            + engine::count(processor, self, &text[head..tail])
            + self.count_uncut(&text[tail..], Edges { first: false, ..edges })
    }

    pub(crate) fn count_uncut(&self, text: &str, edges: Edges) -> u64 {
        if text.is_empty() { 0 } else { engine::with_scratch(|scratch| scratch.tiler.count(self, text, edges)) }
    }
}

impl Scheme for Claude {
    fn vocabulary_id(&self) -> u64 {
        self.encoding as u64
    }

    fn split(&self, processor: Processor, text: &str, borders: &mut Borders) {
        with_cpu!(processor, |cpu| cuts::split(cpu, text, borders));
    }

    fn count_new(&self, _: Processor, text: &str, pieces: &mut [NewPiece], scratch: &mut Scratch) {
        for piece in pieces {
            piece.tokens = scratch.tiler.count(self, &text[piece.span.clone()], INSIDE);
        }
    }
}
