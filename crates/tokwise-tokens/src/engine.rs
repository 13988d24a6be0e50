//! The loop that every tokenizer runs. It takes about a thousand pieces at a time through three steps:
//!
//! 1. **Split** the text into pieces that no token spans ([`Scheme::split`]).
//! 2. **Look up** each piece's count in a cache. Most pieces repeat, and the loop has no branch to mispredict.
//! 3. **Work out** the missing ones together ([`Scheme::count_new`]), so that their memory reads overlap.
//!
//! No token is ever stored: only counts are.

use std::cell::RefCell;
use std::ops::Range;

use crate::bpe;
use crate::cache::{Key, Storage};
use crate::claude::Tiler;
use crate::cpu::{self, Cpu};

const BATCH: usize = 1024;
/// A splitter may overshoot the batch by one window.
const CAPACITY: usize = BATCH + 64;

/// One tokenizer's part in the loop.
pub(crate) trait Scheme {
    /// Which of the thread's caches holds this vocabulary's counts.
    fn cache_index(&self) -> usize;

    /// Appends the ends of the pieces that follow `ends.last()`, until `ends` is full or the text is over.
    fn split(&self, cpu: impl Cpu, text: &str, ends: &mut Ends);

    /// Fills in each piece's `tokens`.
    fn count_new(&self, text: &str, pieces: &mut [NewPiece], scratch: &mut Scratch);
}

pub(crate) struct NewPiece {
    pub span: Range<usize>,
    pub tokens: u64,
    key: Key,
}

/// The borders of a batch's pieces: where the first starts, then where each ends.
pub(crate) struct Ends {
    borders: [usize; CAPACITY + 1],
    pieces: usize,
}

impl Ends {
    #[inline(always)]
    pub fn last(&self) -> usize {
        self.borders[self.pieces]
    }

    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.pieces >= BATCH
    }

    #[inline(always)]
    pub fn push(&mut self, end: usize) {
        self.pieces += 1;
        self.borders[self.pieces] = end;
    }

    /// Appends `base` plus the position of each set bit.
    #[inline(always)]
    pub fn push_bits(&mut self, base: usize, mut bits: u64) {
        let room = &mut self.borders[self.pieces + 1..][..64];
        self.pieces += bits.count_ones() as usize;
        // Writing a few too many is cheaper than a branch for each.
        let (usual, rest) = room.split_at_mut(16);
        let mut fill = |group: &mut [usize]| {
            for border in group {
                *border = base + bits.trailing_zeros() as usize;
                bits &= bits.wrapping_sub(1);
            }
            bits != 0
        };
        if fill(usual) {
            rest.chunks_exact_mut(8).all(fill);
        }
    }

    /// Splits wherever `is_cut` holds, without a branch on it.
    #[inline(always)]
    pub fn push_where(&mut self, length: usize, mut is_cut: impl FnMut(usize) -> bool) {
        let mut at = self.last() + 1;
        while at < length && !self.is_full() {
            let window = at..length.min(at + 64);
            let cuts = window.clone().fold(0u64, |cuts, at| cuts >> 1 | u64::from(is_cut(at)) << 63);
            self.push_bits(at, cuts >> (64 - window.len()));
            at = window.end;
        }
        if !self.is_full() {
            self.push(length);
        }
    }
}

/// The positions of the set bits, lowest first.
#[inline(always)]
pub(crate) fn set_bits(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (bits != 0).then(|| bits.trailing_zeros() as usize % 64);
        bits &= bits.wrapping_sub(1);
        lowest
    })
}

/// Buffers for working out new pieces.
#[derive(Default)]
pub(crate) struct Scratch {
    pub merger: bpe::Merger,
    pub tiler: Tiler,
}

struct Workspace {
    caches: [Storage; 5],
    ends: Ends,
    keys: [Key; CAPACITY],
    new: Vec<NewPiece>,
    scratch: Scratch,
}

thread_local! {
    static WORKSPACE: RefCell<Box<Workspace>> = RefCell::new(Box::new(Workspace {
        caches: Default::default(),
        ends: Ends { borders: [0; CAPACITY + 1], pieces: 0 },
        keys: [Key::default(); CAPACITY],
        new: Vec::new(),
        scratch: Scratch::default(),
    }));
}

pub(crate) fn count<S: Scheme>(scheme: &S, text: &str) -> u64 {
    cpu::count_on_best(scheme, text)
}

pub(crate) fn with_scratch<T>(work: impl FnOnce(&mut Scratch) -> T) -> T {
    WORKSPACE.with_borrow_mut(|workspace| work(&mut workspace.scratch))
}

pub(crate) fn count_on(cpu: impl Cpu, scheme: &impl Scheme, text: &str) -> u64 {
    WORKSPACE.with_borrow_mut(|workspace| {
        cpu.enable(
            #[inline(always)]
            || workspace.count(cpu, scheme, text),
        )
    })
}

impl Workspace {
    #[inline(always)]
    fn count(&mut self, cpu: impl Cpu, scheme: &impl Scheme, text: &str) -> u64 {
        let Self { caches, ends, keys, new, scratch } = self;
        let (mut total, mut done) = (0, 0);
        while done < text.len() {
            (ends.borders[0], ends.pieces) = (done, 0);
            scheme.split(cpu, text, ends);
            done = ends.last();

            let mut cache = caches[scheme.cache_index()].open(text.len() - ends.borders[0]);
            new.clear();
            cache.prepare(text.as_bytes(), &ends.borders[..=ends.pieces], keys);
            for (keys, first) in keys[..ends.pieces].chunks(64).zip((0..).step_by(64)) {
                let (borders, (known, missed)) = (&ends.borders[first..], cache.sum(keys));
                total += known;
                for piece in set_bits(missed) {
                    let span = borders[piece]..borders[piece + 1];
                    new.push(NewPiece { key: Key::of(text.as_bytes(), span.clone()), span, tokens: 0 });
                }
            }
            // Long pieces are looked up only now, by their hash.
            new.iter_mut().for_each(|piece| piece.tokens = cache.get(piece.key));
            total += new.iter().map(|piece| piece.tokens).sum::<u64>();
            new.retain(|piece| piece.tokens == 0);

            scheme.count_new(text, new, scratch);
            for piece in new.iter() {
                total += piece.tokens;
                cache.insert(piece.key, piece.tokens);
            }
        }
        total
    }
}
