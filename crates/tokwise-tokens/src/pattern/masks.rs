//! What the vector paths share. They find the piece starts of 64 bytes at once.
//!
//! Each class of characters becomes a mask with one bit a byte. `mask << 1` is then "the byte before is of that
//! class", and adding a bit at the start of a run carries to the run's end. The window begins at a piece start,
//! so no state crosses windows. What masks cannot tell (contractions, marks, rare spaces and digits) ends the
//! window early, and the scalar path takes that one piece.

use crate::cpu::Cpu;
use crate::layout::Class;
use crate::wide::{Padded, WideClasses, window_of};

static WIDE_CLASSES: WideClasses = WideClasses::new(table!("pattern.wide"));

/// Which bytes of a window belong to a character of each class.
pub(super) struct Masks {
    pub upper: u64,
    pub lower: u64,
    pub caseless: u64,
    pub digit: u64,
    pub space: u64,
    pub newline: u64,
    pub whitespace: u64,
    pub non_ascii: u64,
    /// The bytes of a character after its first.
    pub continuation: u64,
    /// Marks, and the digits and spaces outside ASCII.
    pub rare: u64,
    /// Only those outside ASCII.
    pub unprinted: u64,
}

impl Masks {
    #[inline(always)]
    pub fn of(cpu: impl Cpu, padded: &Padded) -> Self {
        let window = window_of(padded);
        let space = cpu.equal(window, b' ');
        let mut masks = Self {
            upper: cpu.between(window, b'A', b'Z'),
            lower: cpu.between(window, b'a', b'z'),
            caseless: 0,
            digit: cpu.between(window, b'0', b'9'),
            space,
            newline: cpu.equal(window, b'\n') | cpu.equal(window, b'\r'),
            whitespace: space | cpu.between(window, b'\t', b'\r'),
            non_ascii: cpu.between(window, 0x80, 0xFF),
            continuation: 0,
            rare: 0,
            unprinted: 0,
        };
        if masks.non_ascii != 0 {
            let classes = WIDE_CLASSES.of_window(cpu, padded);
            masks.upper |= masks.non_ascii & cpu.equal(&classes, Class::Upper as u8);
            masks.lower |= masks.non_ascii & cpu.equal(&classes, Class::Lower as u8);
            masks.caseless = masks.non_ascii & cpu.equal(&classes, Class::Caseless as u8);
            masks.rare = masks.non_ascii & cpu.between(&classes, Class::Mark as u8, Class::Blank as u8);
            masks.unprinted = masks.non_ascii & cpu.equal(&classes, Class::Unprinted as u8);
            masks.continuation = cpu.between(window, 0x80, 0xBF);
        }
        masks
    }

    #[inline(always)]
    pub fn letter(&self) -> u64 {
        self.upper | self.lower | self.caseless
    }

    /// Whitespace that ends no line.
    #[inline(always)]
    pub fn blank(&self) -> u64 {
        self.whitespace & !self.newline
    }

    /// Those of `starts` that are certain, less the one at byte 0.
    #[inline(always)]
    pub fn certain(&self, starts: u64, unsure: u64) -> u64 {
        let unsure = unsure | self.rare;
        // A start in whitespace depends on where the run ends, so nothing past the last sure non-space counts.
        let sure = !unsure & unsure.wrapping_sub(1) & !self.whitespace;
        starts & u64::MAX >> (sure | 1).leading_zeros() & !1
    }
}

/// The window's last byte, after which anything may follow.
pub(super) const LAST: u64 = 1 << 63;

#[inline(always)]
pub(super) fn run_starts(mask: u64) -> u64 {
    mask & !(mask << 1)
}

/// The bits of `mask` from each seed to the end of its run.
#[inline(always)]
pub(super) fn runs_from(seeds: u64, mask: u64) -> u64 {
    (mask.wrapping_add(seeds) ^ mask | seeds) & mask
}

/// The blanks that follow the last line end of their run of whitespace.
#[inline(always)]
pub(super) fn indents(blank: u64, newline: u64) -> u64 {
    let mut indents = blank & newline << 1;
    let mut blank_line_ends = blank.wrapping_add(indents) & newline;
    while blank_line_ends != 0 {
        let before = !blank_line_ends & (blank_line_ends - 1);
        indents &= !(1 << (indents & before).ilog2());
        blank_line_ends &= blank_line_ends - 1;
    }
    indents
}

/// Every third digit of each run.
#[inline(always)]
pub(super) fn thirds(digit: u64) -> u64 {
    // A run that starts at one of these bytes has its thirds there too.
    const EVERY_THIRD: u64 = 0x9249_2492_4924_9249;
    let starts = run_starts(digit);
    let in_step = |phase: u64| digit & !digit.wrapping_add(starts & phase) & phase;
    in_step(EVERY_THIRD) | in_step(EVERY_THIRD << 1) | in_step(EVERY_THIRD << 2)
}
