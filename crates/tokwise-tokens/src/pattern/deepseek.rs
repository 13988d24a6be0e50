//! The patterns of DeepSeek V3 and later. Up to three digits are cut out first, and then each run of Han and kana.
//! Within each stretch that results, the first alternative that matches wins:
//!
//! 1. One ASCII punctuation mark, and ASCII letters.
//! 2. One optional blank or unprinted character, and then letters and marks.
//! 3. An optional space, a run of punctuation and symbols, and then line ends.
//! 4. Whitespace up to its last line end; else all but the character before a non-space.
//!
//! What none matches, which is unprinted characters, stays together.

use super::masks::{LAST, Masks, indents, run_starts, runs_from, thirds};
use super::*;

#[derive(Clone, Copy)]
pub(super) struct DeepSeek;

fn is_han_or_kana(character: char) -> bool {
    matches!(character, '\u{4E00}'..='\u{9FA5}' | '\u{3040}'..='\u{30FF}')
}

impl Matcher for DeepSeek {
    fn piece_end(self, text: &str, start: usize, first: char) -> usize {
        let class = class_of(first);
        if class == NUMBER {
            return three_digits_end(text, start);
        }
        let is_in_stretch = |next: char| class_of(next) != NUMBER && is_han_or_kana(next) == is_han_or_kana(first);
        let run_end = |from: usize, classes: u16| {
            let end = skip_while(text, from, |next| class_of(next) & classes != 0 && is_in_stretch(next));
            (end > from).then_some(end)
        };
        let second = start + first.len_utf8();
        if first.is_ascii_punctuation() && text[second..].starts_with(|next: char| next.is_ascii_alphabetic()) {
            return skip_while(text, second, |next| next.is_ascii_alphabetic());
        }
        if let Some(end) = run_end(if class & (BLANK | UNPRINTED) != 0 { second } else { start }, LETTER | MARK) {
            return end;
        }
        if let Some(end) = run_end(if first == ' ' { second } else { start }, SYMBOL) {
            return run_end(end, NEWLINE).unwrap_or(end);
        }
        if let Some(end) = run_end(start, WHITESPACE) {
            return line_end(text, start..end).unwrap_or_else(|| whitespace_end(text, start..end, is_in_stretch));
        }
        // The last unprinted character opens a word, if one follows.
        let end = run_end(start, UNPRINTED).unwrap_or(second);
        whitespace_end(text, start..end, |next| class_of(next) & (LETTER | MARK) != 0 && is_in_stretch(next))
    }

    #[inline(always)]
    fn piece_starts(self, cpu: impl Cpu, padded: &Padded) -> u64 {
        let masks = Masks::of(cpu, padded);
        let window = window_of(padded);
        let (han_or_kana, near_them) = han_and_kana(cpu, window, &masks);
        let letter = masks.letter() & !han_or_kana;
        let ascii_letter = letter & !masks.non_ascii;
        let symbol = !(masks.letter() | masks.digit | masks.whitespace);
        let blank = masks.blank();

        let tail = runs_from(masks.newline & symbol << 1, masks.newline);
        let punctuation = run_starts(symbol) & !(masks.space << 1);
        let after_punctuation = (punctuation & !masks.non_ascii) << 1 & ascii_letter;
        // Such a word ends with its ASCII letters, and any other letter starts the next.
        let after_those = ascii_letter.wrapping_add(after_punctuation) & masks.non_ascii & letter;
        let words = run_starts(letter) & !(blank << 1 | after_punctuation) | after_those;
        let spaces = run_starts(masks.whitespace & !tail)
            | blank & (letter | symbol) >> 1
            | indents(blank, masks.newline & !tail);
        let starts = punctuation | words | spaces | thirds(masks.digit) | run_starts(han_or_kana);

        let controls = symbol & !masks.non_ascii & !cpu.between(window, b'!', b'~');
        masks.certain(starts, controls | masks.unprinted | near_them | han_or_kana & !masks.letter())
    }
}

/// The bytes of the Han and kana, and the characters that their first two bytes leave in doubt.
#[inline(always)]
fn han_and_kana(cpu: impl Cpu, window: &Window, masks: &Masks) -> (u64, u64) {
    if masks.non_ascii == 0 {
        return (0, 0);
    }
    let opens_with = |first: u8, low: u8, high: u8| cpu.equal(window, first) & cpu.between(window, low, high) >> 1;
    let firsts = cpu.between(window, 0xE4, 0xE9) | opens_with(0xE3, 0x81, 0x83);
    let in_doubt = opens_with(0xE4, 0x80, 0xB7) | opens_with(0xE9, 0xBE, 0xBF) | masks.non_ascii & LAST;
    (firsts | firsts << 1 | firsts << 2, in_doubt)
}
