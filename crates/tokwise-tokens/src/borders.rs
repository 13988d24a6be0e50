//! Where the pieces of one batch start and end.

use std::ops::Range;

use crate::cpu::Cpu;

const BATCH: usize = 512;
/// A splitter may overshoot the batch by one window.
pub(crate) const CAPACITY: usize = BATCH + 64;
/// A batch also ends after this many bytes, so that only its last border can lie beyond 32 bits.
const MOST_BYTES: usize = 1 << 20;

pub(crate) struct Borders {
    start: usize,
    end: usize,
    /// Counted from `start`: 0, and then the end of each piece.
    offsets: [u32; CAPACITY + 1],
    pieces: usize,
}

impl Borders {
    pub const fn new() -> Self {
        Self { start: 0, end: 0, offsets: [0; CAPACITY + 1], pieces: 0 }
    }

    pub fn begin_at(&mut self, start: usize) {
        self.start = start;
        self.end = start;
        self.pieces = 0;
    }

    #[inline(always)]
    pub fn start(&self) -> usize {
        self.start
    }

    /// Where the last piece ends, and the next begins.
    #[inline(always)]
    pub fn end(&self) -> usize {
        self.end
    }

    #[inline(always)]
    pub fn offsets(&self) -> &[u32] {
        &self.offsets[..=self.pieces]
    }

    #[inline(always)]
    pub fn span(&self, piece: usize) -> Range<usize> {
        let end = if piece + 1 == self.pieces { self.end } else { self.start + self.offsets[piece + 1] as usize };
        self.start + self.offsets[piece] as usize..end
    }

    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.pieces >= BATCH || self.end - self.start >= MOST_BYTES
    }

    #[inline(always)]
    pub fn push(&mut self, end: usize) {
        self.pieces += 1;
        self.offsets[self.pieces] = (end - self.start).try_into().unwrap_or(u32::MAX);
        self.end = end;
    }

    /// Appends `base` plus the position of each set bit.
    #[inline(always)]
    pub fn push_mask(&mut self, cpu: impl Cpu, base: usize, mask: u64) {
        let Some(last) = mask.checked_ilog2() else { return };
        if base - self.start >= MOST_BYTES {
            return self.push(base + mask.trailing_zeros() as usize);
        }
        let room = self.offsets[self.pieces + 1..].first_chunk_mut().expect("the batch is not full");
        cpu.write_positions(mask, (base - self.start) as u32, room);
        self.pieces += mask.count_ones() as usize;
        self.end = base + last as usize;
    }

    /// Splits a text of this length wherever `is_cut` holds, without a branch on it.
    #[inline(always)]
    pub fn push_where(&mut self, cpu: impl Cpu, length: usize, mut is_cut: impl FnMut(usize) -> bool) {
        let mut at = self.end + 1;
        while at < length && !self.is_full() {
            let window = at..length.min(at + 64);
            let cuts = window.clone().fold(0u64, |cuts, at| cuts >> 1 | u64::from(is_cut(at)) << 63);
            self.push_mask(cpu, at, cuts >> (64 - window.len()));
            at = window.end;
        }
        if !self.is_full() {
            self.push(length);
        }
    }
}
