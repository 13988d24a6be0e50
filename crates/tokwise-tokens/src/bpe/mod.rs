//! Byte-pair encoding, for counts only: merge the neighbours of lowest rank until none merge.
//!
//! New pieces are sorted by length, and merged sixteen to a [`Block`]. Each merge waits for a read from a table of
//! 2 MB, so several blocks take turns: while one's reads are under way, the others work.

mod alone;
mod block;
mod long;
mod rules;
mod waiting;

use crate::cpu::{Cpu, Processor, set_bits, with_cpu};
use crate::new_pieces::NewPiece;
use block::{Block, LANES, MOST_ROWS};
pub(crate) use rules::Rules;
use waiting::{ByLength, Plain, Spelled, Spellings, Waiting};

const BLOCKS: usize = 8;
/// So many pieces are merged faster in a block than one by one.
const COMPANY: usize = 4;

/// How a vocabulary spells a piece before any merge.
pub(crate) trait Alphabet {
    fn rules(&self) -> &Rules<'_>;

    /// Whether this piece of ASCII is spelled with one symbol a byte.
    fn is_plain(&self, piece: &[u8]) -> bool;

    fn spell(&self, piece: &str, symbols: &mut Vec<u32>);
}

#[derive(Default)]
pub(crate) struct Merger {
    plain: ByLength<Plain>,
    spelled: ByLength<Spelled>,
    room: Room,
}

/// The buffers in which pieces of either form are merged.
#[derive(Default)]
struct Room {
    spellings: Spellings,
    blocks: [Block; BLOCKS],
}

impl Merger {
    pub fn count(&mut self, processor: Processor, alphabet: &impl Alphabet, text: &str, pieces: &mut [NewPiece]) {
        let symbols = &mut self.room.spellings.symbols;
        symbols.clear();
        for (piece, index) in pieces.iter_mut().zip(0..) {
            let length = piece.span.len();
            if let Some(bytes) = piece.key.ascii(length)
                && alphabet.is_plain(&text.as_bytes()[piece.span.clone()])
            {
                self.plain.push(Plain { piece: index, length: length as u32, bytes });
                continue;
            }
            let start = symbols.len();
            alphabet.spell(&text[piece.span.clone()], symbols);
            if symbols.len() - start <= MOST_ROWS {
                self.spelled.push(Spelled { piece: index, symbols: start..symbols.len() });
            } else {
                piece.tokens = long::count(alphabet.rules(), &symbols[start..]);
                symbols.truncate(start);
            }
        }
        self.room.merge(processor, alphabet.rules(), self.plain.take_sorted(), pieces);
        self.room.merge(processor, alphabet.rules(), self.spelled.take_sorted(), pieces);
        // One very long piece must not hold its memory for good.
        self.room.spellings.symbols.shrink_to(1 << 16);
    }
}

impl Room {
    fn merge<W: Waiting>(&mut self, processor: Processor, rules: &Rules, longest_first: &[W], pieces: &mut [NewPiece]) {
        let Self { spellings, blocks } = self;
        let (few, many) = longest_first.split_at(without_company(longest_first));
        for waiting in few {
            pieces[waiting.piece()].tokens =
                with_cpu!(processor, |_cpu| alone::count(rules, waiting.symbols(spellings)));
        }
        for group in many.chunks(BLOCKS * LANES) {
            with_cpu!(processor, |_cpu| for (block, chunk) in blocks.iter_mut().zip(group.chunks(LANES)) {
                W::open(chunk, block, rules, spellings);
            });
            finish(processor, rules, &mut blocks[..group.len().div_ceil(LANES)]);
            for (waiting, &tokens) in group.iter().zip(blocks.iter().flat_map(|block| &block.symbols)) {
                pieces[waiting.piece()].tokens = tokens.into();
            }
        }
    }
}

/// A block takes as many rounds as its longest piece. So the longest are set apart, until several are about as long.
/// Returns how many are set apart.
fn without_company<W: Waiting>(longest_first: &[W]) -> usize {
    let has_company = |group: &[W]| 3 * group[COMPANY - 1].length() >= 2 * group[0].length();
    longest_first.windows(COMPANY).position(has_company).unwrap_or(longest_first.len())
}

/// Merges the blocks to their end, a round of each in turn.
fn finish(processor: Processor, rules: &Rules, blocks: &mut [Block]) {
    with_cpu!(processor, |_cpu| {
        let mut busy = (1 << blocks.len()) - 1;
        while busy != 0 {
            for index in set_bits(busy) {
                if !blocks[index].merge_once(rules) {
                    busy ^= 1 << index;
                }
            }
        }
    });
}
