//! The loop that every tokenizer runs. It takes some hundred pieces at a time through three steps:
//!
//! 1. **Split** the text into pieces that no token spans ([`Scheme::split`]).
//! 2. **Look up** each piece's count in a cache. Most pieces repeat, and the loop has no branch to mispredict.
//! 3. **Work out** the new ones once enough have gathered ([`Scheme::count_new`]), so that they can go side by side.
//!
//! No token is ever stored: only counts are.

use std::cell::RefCell;

use crate::borders::{Borders, CAPACITY};
use crate::bpe;
use crate::cache::{Cache, Caches, Probes};
use crate::claude::Tiler;
use crate::cpu::{Cpu, Processor, set_bits, with_cpu};
use crate::key::Key;
use crate::new_pieces::{NewPiece, NewPieces};

/// One tokenizer's part in the loop.
pub(crate) trait Scheme {
    /// Tells this vocabulary's cached counts from those of all others.
    fn vocabulary_id(&self) -> u64;

    /// Appends the pieces that follow `borders.end()`, until `borders` is full or the text is over.
    fn split(&self, processor: Processor, text: &str, borders: &mut Borders);

    /// Fills in each piece's `tokens`.
    fn count_new(&self, processor: Processor, text: &str, pieces: &mut [NewPiece], scratch: &mut Scratch);
}

/// Buffers for working out new pieces.
#[derive(Default)]
pub(crate) struct Scratch {
    pub merger: bpe::Merger,
    pub tiler: Tiler,
}

struct Workspace {
    caches: Caches,
    borders: Borders,
    lookup: Lookup,
    new: NewPieces,
    scratch: Scratch,
}

thread_local! {
    static WORKSPACE: RefCell<Box<Workspace>> = RefCell::new(Box::new(Workspace {
        caches: Caches::default(),
        borders: Borders::new(),
        lookup: Lookup { probes: Probes::new(), missed: Vec::new() },
        new: NewPieces::new(),
        scratch: Scratch::default(),
    }));
}

pub(crate) fn with_scratch<T>(work: impl FnOnce(&mut Scratch) -> T) -> T {
    WORKSPACE.with_borrow_mut(|workspace| work(&mut workspace.scratch))
}

#[cfg(test)]
pub(crate) fn forget_counts() {
    WORKSPACE.with_borrow_mut(|workspace| workspace.caches = Caches::default());
}

pub(crate) fn count<S: Scheme>(processor: Processor, scheme: &S, text: &str) -> u64 {
    WORKSPACE.with_borrow_mut(|workspace| {
        let Workspace { caches, borders, lookup, new, scratch } = &mut **workspace;
        let mut cache = caches.of(scheme.vocabulary_id()).open(text.len());
        let mut total = 0;
        new.clear();
        borders.begin_at(0);
        while borders.end() < text.len() {
            borders.begin_at(borders.end());
            scheme.split(processor, text, borders);

            total += lookup.run(processor, &cache, text.as_bytes(), borders, new);

            if new.is_full() || borders.end() == text.len() {
                scheme.count_new(processor, text, &mut new.pieces, scratch);
                for piece in &new.pieces {
                    total += piece.tokens * piece.times;
                    cache.insert(piece.key, piece.tokens);
                }
                new.clear();
            }
        }
        total
    })
}

/// Buffers for looking up a batch.
struct Lookup {
    probes: Probes,
    missed: Vec<NewPiece>,
}

impl Lookup {
    /// Adds up the pieces that the cache knows, and adds the others to `new`.
    fn run(&mut self, processor: Processor, cache: &Cache, text: &[u8], borders: &Borders, new: &mut NewPieces) -> u64 {
        with_cpu!(processor, |cpu| self.run_on(cpu, cache, text, borders, new))
    }

    #[inline(always)]
    fn run_on(&mut self, cpu: impl Cpu, cache: &Cache, text: &[u8], borders: &Borders, new: &mut NewPieces) -> u64 {
        let pieces = borders.offsets().len() - 1;
        let mut counts = [u8::MAX; CAPACITY];
        cache.get_short(&text[borders.start()..], borders.offsets(), &mut self.probes, &mut counts);
        let mut total = u64::from(counts[..pieces].iter().map(|&count| u32::from(count)).sum::<u32>());

        // Long pieces are looked up only now, by their hash, and in a loop of their own so that the reads overlap.
        for (window, first) in counts.as_chunks().0.iter().zip((0..pieces).step_by(64)) {
            for piece in set_bits(cpu.equal(window, 0)).map(|bit| first + bit) {
                let span = borders.span(piece);
                match self.probes.key(piece) {
                    Some(key) => new.add(NewPiece::new(key, span)),
                    None => self.missed.push(NewPiece::new(Key::of(text, span.clone()), span)),
                }
            }
        }
        for piece in &mut self.missed {
            piece.tokens = cache.get(piece.key).into();
        }
        for piece in self.missed.drain(..) {
            total += piece.tokens;
            if piece.tokens == 0 {
                new.add(piece);
            }
        }
        total
    }
}
