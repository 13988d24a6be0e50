//! The vector path: finds the piece starts of 64 bytes at once.
//!
//! Each class of characters becomes a mask with one bit a byte. `mask << 1` is then "the byte before is of that
//! class", and adding a bit at the start of a run carries to the run's end. The window begins at a piece start,
//! so no state crosses windows. What masks cannot tell (contractions, marks, rare spaces and digits) ends the
//! window early, and [`super::pattern`] takes that one piece.

use super::CLASSES;
use crate::cpu::Cpu;
use crate::layout::openai_class::*;

/// The certain piece starts after the one at byte 0, or no bit at all.
#[inline(always)]
pub(crate) fn piece_starts<const CASED: bool>(cpu: impl Cpu, text: &[u8]) -> u64 {
    // Three more bytes complete a character that begins in the window.
    let Some(padded) = text.first_chunk::<67>() else { return 0 };
    let Some(bytes) = padded.first_chunk().and_then(|window| cpu.classify(window)) else { return 0 };

    let (mut upper, mut lower, mut unsure) = (bytes.upper, bytes.lower, 0);
    if bytes.non_ascii != 0 {
        let wide = wide_classes(padded, bytes.non_ascii & !bytes.continuation, bytes.continuation);
        upper |= wide.upper;
        lower |= wide.lower | wide.caseless;
        unsure = wide.rare | if CASED { upper & wide.caseless << 1 } else { 0 };
    }
    let letter = upper | lower;
    let whitespace = bytes.space | bytes.control_space;
    let blank = whitespace & !bytes.newline;
    let other = !(letter | bytes.digit | whitespace);

    // Line ends straight after punctuation belong to it.
    let tail = runs_from(bytes.newline & other << 1, bytes.newline | if CASED { bytes.slash } else { 0 });
    let punctuation = run_starts(other & !tail) & !(bytes.space << 1);
    let after_one_character = (punctuation << 1).wrapping_add(bytes.continuation) & !bytes.continuation;
    let words = run_starts(letter) & !(blank << 1 | after_one_character) | if CASED { upper & lower << 1 } else { 0 };
    let spaces = run_starts(whitespace & !tail) | blank & !(whitespace >> 1) | indents(blank, bytes.newline & !tail);
    let starts = punctuation | words | spaces | numbers(bytes.digit);

    // Whatever follows the window may be a letter.
    unsure |= bytes.apostrophe & (letter >> 1 | 1 << 63) & if CASED { letter << 1 } else { starts };
    // A start in whitespace depends on where the run ends, so nothing past the last sure non-space counts.
    let sure = !unsure & unsure.wrapping_sub(1) & !whitespace;
    starts & u64::MAX >> (sure | 1).leading_zeros() & !1
}

#[inline(always)]
fn run_starts(mask: u64) -> u64 {
    mask & !(mask << 1)
}

/// The bits of `mask` from each seed to the end of its run.
#[inline(always)]
fn runs_from(seeds: u64, mask: u64) -> u64 {
    (mask.wrapping_add(seeds) ^ mask | seeds) & mask
}

/// The blanks that follow the last line end of their run of whitespace.
#[inline(always)]
fn indents(blank: u64, newline: u64) -> u64 {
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
fn numbers(digit: u64) -> u64 {
    let ends_three = digit & digit << 1 & digit << 2;
    let mut latest = run_starts(digit);
    let mut starts = latest;
    loop {
        latest = latest << 3 & ends_three;
        if latest == 0 {
            return starts;
        }
        starts |= latest;
    }
}

struct WideClasses {
    upper: u64,
    lower: u64,
    caseless: u64,
    rare: u64,
}

/// Looks up each character that is not ASCII, and marks all its bytes.
#[inline(always)]
fn wide_classes(text: &[u8; 67], mut leads: u64, continuation: u64) -> WideClasses {
    let mut found = [0u64; 8];
    while leads != 0 {
        let at = leads.trailing_zeros() as usize % 64;
        let [lead, second, third, fourth] = [0, 1, 2, 3].map(|byte| usize::from(text[at + byte]));
        let point = match lead {
            ..0xE0 => (lead & 0x1F) << 6 | second & 0x3F,
            0xE0..0xF0 => (lead & 0xF) << 12 | (second & 0x3F) << 6 | third & 0x3F,
            _ => ((lead & 7) << 18 | (second & 0x3F) << 12 | (third & 0x3F) << 6 | fourth & 0x3F) % CLASSES.len(),
        };
        found[CLASSES[point][0].trailing_zeros() as usize % 8] |= 1 << at;
        leads &= leads - 1;
    }
    let leads_of = |class: u8| found[class.trailing_zeros() as usize];
    let whole = |class: u8| leads_of(class) | runs_from(leads_of(class) << 1, continuation);
    let rare = leads_of(MARK) | leads_of(NUMBER) | leads_of(BLANK);
    WideClasses { upper: whole(UPPER), lower: whole(LOWER), caseless: whole(CASELESS), rare }
}
