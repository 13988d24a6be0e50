//! The pattern of GPT-2. The first alternative that matches wins:
//!
//! 1. `'s`, `'t`, `'re`, `'ve`, `'m`, `'ll` or `'d`, in small letters.
//! 2. An optional space, and then a run of letters, of digits, or of anything else but whitespace.
//! 3. Whitespace, less the character before a non-space.

use super::masks::{LAST, Masks, run_starts};
use super::*;

#[derive(Clone, Copy)]
pub(super) struct Gpt2 {
    /// Each digit is cut out first, and the pattern sees the stretches between them as whole texts.
    pub has_single_digits: bool,
}

impl Matcher for Gpt2 {
    fn piece_end(self, text: &str, start: usize, first: char) -> usize {
        // Hugging Face asks Rust what a digit is, whose Unicode may be newer than that of the patterns.
        let is_cut_out = |character: char| self.has_single_digits && character.is_numeric();
        let second = start + first.len_utf8();
        if is_cut_out(first) {
            return second;
        }
        if first == '\''
            && let Some(suffix) = CONTRACTIONS.into_iter().find(|suffix| text[second..].starts_with(suffix))
        {
            return second + suffix.len();
        }
        let body = if first == ' ' { second } else { start };
        for classes in [LETTER, NUMBER, OTHER | MARK] {
            let end = skip_while(text, body, |next| class_of(next) & classes != 0 && !is_cut_out(next));
            if end > body {
                return end;
            }
        }
        whitespace_end(text, start..skip(text, start, WHITESPACE), |next| !is_cut_out(next))
    }

    #[inline(always)]
    fn piece_starts(self, cpu: impl Cpu, padded: &Padded) -> u64 {
        let masks = Masks::of(cpu, padded);
        let if_single = |mask: u64| if self.has_single_digits { mask } else { 0 };
        let cut_out = if_single(masks.digit);
        let other = !(masks.letter() | masks.digit | masks.whitespace);

        let runs = (run_starts(masks.letter()) | run_starts(masks.digit) | run_starts(other)) & !(masks.space << 1);
        let spaces = run_starts(masks.whitespace) | masks.whitespace & !((masks.whitespace | cut_out) >> 1);
        let starts = runs | cut_out | spaces;

        let contractions = starts & cpu.equal(window_of(padded), b'\'') & (masks.lower >> 1 | LAST);
        masks.certain(starts, contractions | if_single(masks.unprinted))
    }
}
