//! The patterns that split a text before its bytes are merged, matched without a regex engine.
//!
//! Each is written twice. The scalar path takes one character at a time, and is the definition. The vector path takes
//! 64 bytes at a time ([`masks`]), and is held equal to it.

mod deepseek;
mod gpt2;
mod masks;
pub(crate) mod openai;

use std::ops::Range;

use crate::borders::Borders;
use crate::cpu::{Cpu, Processor, Window, with_cpu};
use crate::layout::Class;
use crate::tables::entries;
use crate::wide::{Padded, window_of};
use deepseek::DeepSeek;
use gpt2::Gpt2;
use openai::{CL100K, O200K, QWEN2, QWEN35, TEKKEN};

/// A way to split text, named after a model that uses it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Pattern {
    O200k,
    Cl100k,
    Qwen2,
    Qwen35,
    Tekken,
    DeepSeek3,
    Gpt2,
    SmolLm,
}

impl Pattern {
    pub(crate) fn split(self, processor: Processor, text: &str, borders: &mut Borders) {
        match self {
            Self::O200k => split(O200K, processor, text, borders),
            Self::Cl100k => split(CL100K, processor, text, borders),
            Self::Qwen2 => split(QWEN2, processor, text, borders),
            Self::Qwen35 => split(QWEN35, processor, text, borders),
            Self::Tekken => split(TEKKEN, processor, text, borders),
            Self::DeepSeek3 => split(DeepSeek, processor, text, borders),
            Self::Gpt2 => split(Gpt2 { has_single_digits: false }, processor, text, borders),
            Self::SmolLm => split(Gpt2 { has_single_digits: true }, processor, text, borders),
        }
    }
}

trait Matcher: Copy {
    /// The end of the piece that starts at `start`, with the character `first`.
    fn piece_end(self, text: &str, start: usize, first: char) -> usize;

    /// The certain piece starts after the one at byte 0. There may be none.
    fn piece_starts(self, cpu: impl Cpu, padded: &Padded) -> u64;
}

fn split(matcher: impl Matcher, processor: Processor, text: &str, borders: &mut Borders) {
    with_cpu!(processor, |cpu| split_on(cpu, matcher, text, borders));
}

#[inline(always)]
fn split_on<C: Cpu>(cpu: C, matcher: impl Matcher, text: &str, borders: &mut Borders) {
    while borders.end() < text.len() && !borders.is_full() {
        let start = borders.end();
        let starts = match text.as_bytes()[start..].first_chunk() {
            Some(padded) if C::HAS_VECTORS => matcher.piece_starts(cpu, padded),
            _ => 0,
        };
        if starts != 0 {
            borders.push_mask(cpu, start, starts);
        } else if let Some(first) = text[start..].chars().next() {
            borders.push(matcher.piece_end(text, start, first));
        }
    }
}

static CLASSES: &[[u8; 1]; 0x11_0000] = entries(table!("pattern.classes"));

// A set of classes has one bit for each.
const UPPER: u16 = 1 << Class::Upper as u8;
const LOWER: u16 = 1 << Class::Lower as u8;
const CASELESS: u16 = 1 << Class::Caseless as u8;
const MARK: u16 = 1 << Class::Mark as u8;
const NUMBER: u16 = 1 << Class::Number as u8;
const BLANK: u16 = 1 << Class::Blank as u8;
const NEWLINE: u16 = 1 << Class::Newline as u8;
const SYMBOL: u16 = 1 << Class::Symbol as u8;
const UNPRINTED: u16 = 1 << Class::Unprinted as u8;
const LETTER: u16 = UPPER | LOWER | CASELESS;
const WHITESPACE: u16 = BLANK | NEWLINE;
const OTHER: u16 = SYMBOL | UNPRINTED;

/// What follows the apostrophe of an English contraction.
const CONTRACTIONS: [&str; 7] = ["s", "t", "m", "d", "re", "ve", "ll"];

#[inline(always)]
fn class_of(character: char) -> u16 {
    1 << CLASSES[character as usize][0]
}

#[inline(always)]
fn skip(text: &str, from: usize, classes: u16) -> usize {
    skip_while(text, from, |next| class_of(next) & classes != 0)
}

#[inline(always)]
fn skip_while(text: &str, from: usize, goes_on: impl Fn(char) -> bool) -> usize {
    text[from..].find(|next| !goes_on(next)).map_or(text.len(), |length| from + length)
}

fn three_digits_end(text: &str, start: usize) -> usize {
    let digits = text[start..].chars().take(3).take_while(|&next| class_of(next) == NUMBER);
    start + digits.map(char::len_utf8).sum::<usize>()
}

/// The place after the last line end in a run of whitespace.
fn line_end(text: &str, run: Range<usize>) -> Option<usize> {
    text[run.clone()].rfind(['\r', '\n']).map(|last| run.start + last + 1)
}

/// A run of several characters leaves its last one to the character after it, if that one `takes_it`.
fn whitespace_end(text: &str, run: Range<usize>, takes_it: impl Fn(char) -> bool) -> usize {
    let last = text.floor_char_boundary(run.end - 1);
    if last > run.start && text[run.end..].starts_with(takes_it) { last } else { run.end }
}
