//! OpenAI's two patterns, and those that other makers derived from them. The first alternative that matches wins:
//!
//! | | cased, as o200k | not cased, as cl100k |
//! |---|---|---|
//! | contraction | ends a word | `'s`, `'t`, `'re`, `'ve`, `'m`, `'ll`, `'d` in any case |
//! | word | one optional non-letter, capitals, then small letters | one optional non-letter, then letters |
//! | number | up to three digits | the same |
//! | punctuation | an optional space, a run of it, then line ends and slashes | the same, without slashes |
//! | whitespace | up to its last line end; else all but the character before a non-space | the same |

use super::masks::{LAST, Masks, indents, run_starts, runs_from, thirds};
use super::*;

#[derive(Clone, Copy)]
pub(super) struct OpenAi {
    pub is_cased: bool,
    pub has_contractions: bool,
    /// Each digit is a piece.
    pub has_single_digits: bool,
    /// In a cased pattern they always are.
    pub marks_are_letters: bool,
}

pub(super) const O200K: OpenAi =
    OpenAi { is_cased: true, has_contractions: true, has_single_digits: false, marks_are_letters: false };
pub(super) const CL100K: OpenAi = OpenAi { is_cased: false, ..O200K };
pub(super) const QWEN2: OpenAi = OpenAi { has_single_digits: true, ..CL100K };
pub(super) const QWEN35: OpenAi = OpenAi { marks_are_letters: true, ..QWEN2 };
pub(super) const TEKKEN: OpenAi = OpenAi { has_contractions: false, has_single_digits: true, ..O200K };

impl Matcher for OpenAi {
    fn piece_end(self, text: &str, start: usize, first: char) -> usize {
        let class = class_of(first);
        let second = start + first.len_utf8();
        let word = if self.is_cased {
            cased_word_end(text, start, class, second).map(|end| self.contraction_end(text, end).unwrap_or(end))
        } else {
            self.contraction_end(text, start).or_else(|| self.word_end(text, start, class, second))
        };
        if let Some(end) = word {
            return end;
        }
        if class == NUMBER {
            return if self.has_single_digits { second } else { three_digits_end(text, start) };
        }
        let punctuation = if first == ' ' { second } else { start };
        let end = skip(text, punctuation, if self.marks_are_letters { OTHER } else { OTHER | MARK });
        if end > punctuation {
            return skip_while(text, end, |next| matches!(next, '\r' | '\n') || (self.is_cased && next == '/'));
        }
        let run = start..skip(text, start, WHITESPACE);
        line_end(text, run.clone()).unwrap_or_else(|| whitespace_end(text, run, |_| true))
    }

    #[inline(always)]
    fn piece_starts(self, cpu: impl Cpu, padded: &Padded) -> u64 {
        let masks = Masks::of(cpu, padded);
        let if_cased = |mask: u64| if self.is_cased { mask } else { 0 };
        let letter = masks.letter();
        let blank = masks.blank();
        let other = !(letter | masks.digit | masks.whitespace);

        // Line ends straight after punctuation belong to it.
        let tail = runs_from(masks.newline & other << 1, masks.newline | if_cased(cpu.equal(window_of(padded), b'/')));
        let punctuation = run_starts(other & !tail) & !(masks.space << 1);
        let after_one_character = (punctuation << 1).wrapping_add(masks.continuation) & !masks.continuation;
        let words = run_starts(letter) & !(blank << 1 | after_one_character) | if_cased(masks.upper & masks.lower << 1);
        let spaces = run_starts(masks.whitespace & !tail)
            | blank & !(masks.whitespace >> 1)
            | indents(blank, masks.newline & !tail);
        let numbers = if self.has_single_digits { masks.digit } else { thirds(masks.digit) };
        let starts = punctuation | words | spaces | numbers;

        let apostrophes = cpu.equal(window_of(padded), b'\'') & (letter >> 1 | LAST);
        let contractions = apostrophes & if self.is_cased { letter << 1 } else { starts };
        masks.certain(starts, contractions | if_cased(masks.upper & masks.caseless << 1))
    }
}

impl OpenAi {
    fn word_end(self, text: &str, start: usize, class: u16, second: usize) -> Option<usize> {
        let letter = if self.marks_are_letters { LETTER | MARK } else { LETTER };
        let letters = if class & (letter | NUMBER | NEWLINE) == 0 { second } else { start };
        Some(skip(text, letters, letter)).filter(|&end| end > letters)
    }

    fn contraction_end(self, text: &str, at: usize) -> Option<usize> {
        let rest = text[at..].strip_prefix('\'').filter(|_| self.has_contractions)?.as_bytes();
        // Where case is ignored, the long s is an s.
        let mut suffixes = CONTRACTIONS.into_iter().chain(["ſ"]).map(str::as_bytes);
        let is_next = |suffix: &&[u8]| rest.get(..suffix.len()).is_some_and(|next| next.eq_ignore_ascii_case(suffix));
        suffixes.find(is_next).map(|suffix| at + 1 + suffix.len())
    }
}

fn cased_word_end(text: &str, start: usize, class: u16, second: usize) -> Option<usize> {
    // Caseless letters and marks pass for both capitals and small letters.
    const EITHER: u16 = CASELESS | MARK;
    let letters = if class & (LETTER | NUMBER | NEWLINE) == 0 { second } else { start };
    let capitals_end = skip(text, letters, UPPER | EITHER);
    let end = skip(text, capitals_end, LOWER | EITHER);
    if end > capitals_end {
        return Some(end);
    }
    // No small letter follows, so the word ends at the last character that passes for one, if any.
    match text[start..end].char_indices().rfind(|&(_, character)| class_of(character) & EITHER != 0) {
        Some((at, character)) => Some(start + at + character.len_utf8()),
        None => (end > letters).then_some(end),
    }
}

/// Whether a piece ends at `at` under both of OpenAI's own patterns, judged by the two characters there.
pub(crate) fn is_cut(text: &str, at: usize) -> bool {
    let (Some(left), Some(right)) = (text[..at].chars().next_back(), text[at..].chars().next()) else { return false };
    match (class_of(left), class_of(right)) {
        (NEWLINE, next) => next & WHITESPACE == 0 && right != '/',
        (BLANK, _) => false,
        (NUMBER, next) => next != NUMBER,
        (UPPER | LOWER | CASELESS, next) => next & (LETTER | MARK) == 0 && right != '\'',
        (_, next) => next & (BLANK | NUMBER) != 0,
    }
}
