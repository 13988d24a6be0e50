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
use crate::cache::{Cache, Key};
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
        let (mut at, mut pieces) = (self.last() + 1, self.pieces);
        while at < length && pieces < BATCH {
            self.borders[pieces + 1] = at;
            pieces += usize::from(is_cut(at));
            at += 1;
        }
        self.pieces = pieces;
        if !self.is_full() {
            self.push(length);
        }
    }
}

/// Buffers for working out new pieces.
#[derive(Default)]
pub(crate) struct Scratch {
    pub merger: bpe::Merger,
    pub tiler: Tiler,
}

struct Workspace {
    caches: [Cache; 5],
    ends: Ends,
    missed: [u16; CAPACITY],
    new: Vec<NewPiece>,
    scratch: Scratch,
}

thread_local! {
    static WORKSPACE: RefCell<Box<Workspace>> = RefCell::new(Box::new(Workspace {
        caches: Default::default(),
        ends: Ends { borders: [0; CAPACITY + 1], pieces: 0 },
        missed: [0; CAPACITY],
        new: Vec::new(),
        scratch: Scratch::default(),
    }));
}

pub(crate) fn count(scheme: &impl Scheme, text: &str) -> u64 {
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
        let Self { caches, ends, missed, new, scratch } = self;
        let cache = &mut caches[scheme.cache_index()];
        let (mut total, mut done) = (0, 0);
        while done < text.len() {
            (ends.borders[0], ends.pieces) = (done, 0);
            scheme.split(cpu, text, ends);
            done = ends.last();

            cache.make_room(text.len() - ends.borders[0]);
            let borders = &ends.borders[..=ends.pieces];
            let (known, misses) = cache.sum_short(text.as_bytes(), borders, missed);
            total += known;

            new.clear();
            for &piece in &missed[..misses] {
                let span = borders[usize::from(piece)]..borders[usize::from(piece) + 1];
                let key = Key::of(text.as_bytes(), span.clone());
                match cache.get(key) {
                    0 => new.push(NewPiece { span, tokens: 0, key }),
                    tokens => total += tokens,
                }
            }
            scheme.count_new(text, new, scratch);
            for piece in new.iter() {
                total += piece.tokens;
                cache.insert(piece.key, piece.tokens);
            }
        }
        total
    }
}
