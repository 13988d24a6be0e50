//! The two forms in which a new piece waits for its merges, and their order.

use std::array::from_fn;
use std::ops::Range;

use super::Rules;
use super::block::{Block, MOST_ROWS, Opening};

pub(super) trait Waiting: Clone + Default {
    /// Its place among the new pieces.
    fn piece(&self) -> usize;

    /// The number of its symbols, which is at most [`MOST_ROWS`].
    fn length(&self) -> usize;

    fn symbols(&self, spellings: &Spellings) -> impl Iterator<Item = u32>;

    /// Starts a block on these pieces, one to a lane.
    fn open(pieces: &[Self], block: &mut Block, rules: &Rules, spellings: &mut Spellings);
}

/// A short piece of ASCII, each of whose bytes is a symbol.
#[derive(Clone, Copy, Default)]
pub(super) struct Plain {
    pub piece: u32,
    pub length: u32,
    pub bytes: [u32; 4],
}

impl Waiting for Plain {
    fn piece(&self) -> usize {
        self.piece as usize
    }

    fn length(&self) -> usize {
        self.length as usize
    }

    #[inline(always)]
    fn symbols(&self, _: &Spellings) -> impl Iterator<Item = u32> {
        (0..self.length()).map(|at| self.bytes[at / 4].to_le_bytes()[at % 4].into())
    }

    #[inline(always)]
    fn open(pieces: &[Self], block: &mut Block, rules: &Rules, _: &mut Spellings) {
        let piece = |lane: usize| pieces.get(lane).copied().unwrap_or_default();
        block.open_ascii(rules, from_fn(|lane| piece(lane).length), from_fn(|lane| piece(lane).bytes));
    }
}

/// Any other piece.
#[derive(Clone, Default)]
pub(super) struct Spelled {
    pub piece: u32,
    /// Where its symbols lie among the [`Spellings`].
    pub symbols: Range<usize>,
}

/// The symbols of all [`Spelled`] pieces, and room to start a block on them.
#[derive(Default)]
pub(super) struct Spellings {
    pub symbols: Vec<u32>,
    opening: Opening,
}

impl Waiting for Spelled {
    fn piece(&self) -> usize {
        self.piece as usize
    }

    fn length(&self) -> usize {
        self.symbols.len()
    }

    #[inline(always)]
    fn symbols(&self, spellings: &Spellings) -> impl Iterator<Item = u32> {
        spellings.symbols[self.symbols.clone()].iter().copied()
    }

    #[inline(always)]
    fn open(pieces: &[Self], block: &mut Block, rules: &Rules, Spellings { symbols, opening }: &mut Spellings) {
        let symbols_of = |lane: usize| pieces.get(lane).map_or(&[][..], |piece| &symbols[piece.symbols.clone()]);
        block.open_spelled(rules, from_fn(symbols_of), opening);
    }
}

/// A counting sort.
#[derive(Default)]
pub(super) struct ByLength<T> {
    unsorted: Vec<T>,
    sorted: Vec<T>,
}

impl<T: Waiting> ByLength<T> {
    #[inline(always)]
    pub fn push(&mut self, piece: T) {
        self.unsorted.push(piece);
    }

    /// The longest come first, so that the block that is not full is one of few rows.
    pub fn take_sorted(&mut self) -> &[T] {
        if self.unsorted.is_empty() {
            return &[];
        }
        let mut places = [0; MOST_ROWS + 1];
        self.unsorted.iter().for_each(|piece| places[piece.length()] += 1);
        let mut longer = 0;
        for place in places.iter_mut().rev() {
            longer += std::mem::replace(place, longer);
        }
        self.sorted.resize(longer, T::default());
        for piece in self.unsorted.drain(..) {
            let place = &mut places[piece.length()];
            self.sorted[*place] = piece;
            *place += 1;
        }
        &self.sorted
    }
}
