//! The classes of the characters in a window that are not ASCII, looked up by their bytes with no decoding.

use crate::cpu::{Cpu, Window, set_bits};
use crate::layout::{WIDE_BLOCKS, WIDE_PREFIXES, wide_prefix};
use crate::tables::Tables;

/// A window, and three more bytes to complete a character that begins in it.
pub(crate) type Padded = [u8; 67];

#[inline(always)]
pub(crate) fn window_of(padded: &Padded) -> &Window {
    padded.first_chunk().expect("a window is shorter")
}

/// The first two bytes of a character choose a block, and the third byte a class in it. Characters that differ only in
/// a fourth byte share a class, which is a cautious one unless they agree.
pub(crate) struct WideClasses {
    block_of: &'static [[u8; 2]; WIDE_PREFIXES],
    blocks: &'static [[u8; 64]; WIDE_BLOCKS],
}

impl WideClasses {
    pub const fn new(table: &'static [u8]) -> Self {
        let mut tables = Tables(table);
        Self { block_of: tables.take(), blocks: tables.take() }
    }

    /// The class of the character that starts with these bytes. The third may lie beyond it.
    #[inline(always)]
    pub fn of(&self, [first, second, third]: [u8; 3]) -> u8 {
        let block = u16::from_le_bytes(self.block_of[wide_prefix(first, second)]);
        self.blocks[usize::from(block) % WIDE_BLOCKS][usize::from(third % 64)]
    }

    /// Gives every byte of each such character its class. The other bytes hold anything.
    #[inline(always)]
    pub fn of_window(&self, cpu: impl Cpu, padded: &Padded) -> Window {
        let mut classes: Padded = [0; 67];
        for at in set_bits(cpu.between(window_of(padded), 0xC0, 0xFF)) {
            classes[at..at + 4].fill(self.of([padded[at], padded[at + 1], padded[at + 2]]));
        }
        *window_of(&classes)
    }
}
