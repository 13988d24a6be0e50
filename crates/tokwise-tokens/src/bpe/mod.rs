//! Byte-pair encoding, for counts only: merge the neighbours of lowest rank until none merge.
//!
//! New pieces are sorted by length, and merged sixteen to a [`Block`]. Each merge waits for a read from a table of
//! 2 MB, so several blocks take turns: while one's reads are under way, the others work.

mod alone;
mod block;
mod long;
mod rules;

use std::ops::Range;

use crate::cpu::{Cpu, Processor, set_bits, with_cpu};
use crate::new_pieces::NewPiece;
use block::{Block, LANES, MOST_ROWS, Opening};
pub(crate) use rules::Rules;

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

#[derive(Clone, Copy, Default)]
struct Plain {
    piece: u32,
    length: u32,
    bytes: [u32; 4],
}

#[derive(Clone, Default)]
struct Spelled {
    piece: u32,
    symbols: Range<usize>,
}

#[derive(Default)]
pub(crate) struct Merger {
    plain: ByLength<Plain>,
    spelled: ByLength<Spelled>,
    symbols: Vec<u32>,
    blocks: [Block; BLOCKS],
    opening: Opening,
}

impl Merger {
    pub fn count(&mut self, processor: Processor, alphabet: &impl Alphabet, text: &str, pieces: &mut [NewPiece]) {
        self.symbols.clear();
        for (piece, index) in pieces.iter_mut().zip(0..) {
            let length = piece.span.len();
            if let Some(bytes) = piece.key.ascii(length)
                && alphabet.is_plain(&text.as_bytes()[piece.span.clone()])
            {
                self.plain.push(length, Plain { piece: index, length: length as u32, bytes });
                continue;
            }
            let start = self.symbols.len();
            alphabet.spell(&text[piece.span.clone()], &mut self.symbols);
            let symbols = start..self.symbols.len();
            if symbols.len() <= MOST_ROWS {
                self.spelled.push(symbols.len(), Spelled { piece: index, symbols });
            } else {
                piece.tokens = long::count(alphabet.rules(), &self.symbols[symbols]);
                self.symbols.truncate(start);
            }
        }
        self.merge_all(processor, alphabet.rules(), text, pieces);
        // One very long piece must not hold its memory for good.
        self.symbols.shrink_to(1 << 16);
    }

    fn merge_all(&mut self, processor: Processor, rules: &Rules, text: &str, pieces: &mut [NewPiece]) {
        let Self { plain, spelled, symbols, blocks, opening } = self;
        let (few, many) = parted(plain.take_sorted(), |piece| piece.length as usize);
        for piece in few {
            let piece = &mut pieces[piece.piece as usize];
            piece.tokens = count_alone(processor, rules, &mut text[piece.span.clone()].bytes().map(u32::from));
        }
        for group in many.chunks(BLOCKS * LANES) {
            with_cpu!(processor, |_cpu| for (block, chunk) in blocks.iter_mut().zip(group.chunks(LANES)) {
                let lane = |lane: usize| chunk.get(lane).copied().unwrap_or_default();
                block.open_ascii(
                    rules,
                    std::array::from_fn(|n| lane(n).length),
                    std::array::from_fn(|n| lane(n).bytes),
                );
            });
            finish(processor, rules, &mut blocks[..group.len().div_ceil(LANES)]);
            for (plain, &tokens) in group.iter().zip(blocks.iter().flat_map(|block| &block.symbols)) {
                pieces[plain.piece as usize].tokens = tokens.into();
            }
        }
        let (few, many) = parted(spelled.take_sorted(), |piece| piece.symbols.len());
        for piece in few {
            pieces[piece.piece as usize].tokens =
                count_alone(processor, rules, &mut symbols[piece.symbols.clone()].iter().copied());
        }
        for group in many.chunks(BLOCKS * LANES) {
            with_cpu!(processor, |_cpu| for (block, chunk) in blocks.iter_mut().zip(group.chunks(LANES)) {
                let lane = |lane: usize| chunk.get(lane).map_or(&[][..], |piece| &symbols[piece.symbols.clone()]);
                block.open_spelled(rules, std::array::from_fn(lane), opening);
            });
            finish(processor, rules, &mut blocks[..group.len().div_ceil(LANES)]);
            for (spelled, &tokens) in group.iter().zip(blocks.iter().flat_map(|block| &block.symbols)) {
                pieces[spelled.piece as usize].tokens = tokens.into();
            }
        }
    }
}

/// A block takes as many rounds as its longest piece. So the longest are set apart, until several are about as long.
fn parted<T>(longest_first: &[T], length: impl Fn(&T) -> usize) -> (&[T], &[T]) {
    let has_company = |group: &[T]| 3 * length(&group[COMPANY - 1]) >= 2 * length(&group[0]);
    longest_first.split_at(longest_first.windows(COMPANY).position(has_company).unwrap_or(longest_first.len()))
}

fn count_alone(processor: Processor, rules: &Rules, symbols: impl Iterator<Item = u32>) -> u64 {
    with_cpu!(processor, |_cpu| alone::count(rules, symbols))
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

/// A counting sort, for lengths up to [`MOST_ROWS`].
#[derive(Default)]
struct ByLength<T> {
    unsorted: Vec<(usize, T)>,
    sorted: Vec<T>,
}

impl<T: Clone + Default> ByLength<T> {
    #[inline(always)]
    fn push(&mut self, length: usize, item: T) {
        self.unsorted.push((length, item));
    }

    /// The longest come first, so that the block that is not full is one of few rows.
    fn take_sorted(&mut self) -> &[T] {
        if self.unsorted.is_empty() {
            return &[];
        }
        let mut places = [0; MOST_ROWS + 1];
        self.unsorted.iter().for_each(|&(length, _)| places[length] += 1);
        let mut longer = 0;
        for place in places.iter_mut().rev() {
            longer += std::mem::replace(place, longer);
        }
        self.sorted.resize(longer, T::default());
        for (length, item) in self.unsorted.drain(..) {
            self.sorted[places[length]] = item;
            places[length] += 1;
        }
        &self.sorted
    }
}
