//! OpenAI's two splitting patterns, matched one character at a time. This is the scalar path, and the
//! definition that the vector path is held to. The first alternative that matches wins:
//!
//! | | o200k | cl100k |
//! |---|---|---|
//! | contraction | ends a word | `'s`, `'t`, `'re`, `'ve`, `'m`, `'ll`, `'d` in any case |
//! | word | one optional non-letter, capitals, then small letters | one optional non-letter, then letters |
//! | number | up to three digits | the same |
//! | punctuation | an optional space, a run of it, then line ends and slashes | the same, without slashes |
//! | whitespace | up to its last line end; else all but the character before a non-space | the same |

use super::{LETTER, WHITESPACE, class_of};
use crate::layout::openai_class::*;

/// The end of the piece that starts at `start`.
pub(crate) fn piece_end<const CASED: bool>(text: &str, start: usize) -> usize {
    let Some(first) = text[start..].chars().next() else { return start };
    let (class, second) = (class_of(first), start + first.len_utf8());
    if !CASED && let Some(end) = contraction_end(text, start) {
        return end;
    }
    let word = if CASED { cased_word_end(text, start, class, second) } else { word_end(text, start, class, second) };
    if let Some(end) = word {
        return end;
    }
    if class == NUMBER {
        let digits = text[start..].chars().take(3).take_while(|&next| class_of(next) == NUMBER);
        return start + digits.map(char::len_utf8).sum::<usize>();
    }
    let punctuation = if first == ' ' { second } else { start };
    let end = skip(text, punctuation, OTHER | MARK);
    if end > punctuation {
        let is_tail = |byte: &u8| matches!(byte, b'\r' | b'\n') || (CASED && *byte == b'/');
        return end + text[end..].bytes().take_while(is_tail).count();
    }
    let run = &text[start..skip(text, start, WHITESPACE)];
    match (run.rfind(['\r', '\n']), run.char_indices().next_back()) {
        (Some(line_end), _) => start + line_end + 1,
        (None, Some((last, _))) if last > 0 && start + run.len() < text.len() => start + last,
        _ => start + run.len(),
    }
}

fn word_end(text: &str, start: usize, class: u8, second: usize) -> Option<usize> {
    let letters = if class & (LETTER | NUMBER | NEWLINE) == 0 { second } else { start };
    Some(skip(text, letters, LETTER)).filter(|&end| end > letters)
}

fn cased_word_end(text: &str, start: usize, class: u8, second: usize) -> Option<usize> {
    // Caseless letters and marks pass for both capitals and small letters.
    const EITHER: u8 = CASELESS | MARK;
    let letters = if class & (LETTER | NUMBER | NEWLINE) == 0 { second } else { start };
    let capitals_end = skip(text, letters, UPPER | EITHER);
    let mut end = skip(text, capitals_end, LOWER | EITHER);
    if end == capitals_end {
        // No small letter follows, so the word ends at the last character that passes for one, if any.
        let stand_in = text[start..end].char_indices().rfind(|&(_, character)| class_of(character) & EITHER != 0);
        match stand_in {
            Some((at, character)) => end = start + at + character.len_utf8(),
            None if end == letters => return None,
            None => {}
        }
    }
    Some(contraction_end(text, end).unwrap_or(end))
}

fn contraction_end(text: &str, at: usize) -> Option<usize> {
    let rest = text[at..].strip_prefix('\'')?.as_bytes();
    let suffixes = ["s", "t", "m", "d", "re", "ve", "ll", "ſ"].map(str::as_bytes);
    let is_next = |suffix: &&[u8]| rest.get(..suffix.len()).is_some_and(|next| next.eq_ignore_ascii_case(suffix));
    suffixes.into_iter().find(is_next).map(|suffix| at + 1 + suffix.len())
}

#[inline(always)]
fn skip(text: &str, from: usize, classes: u8) -> usize {
    text[from..].find(|next| class_of(next) & classes == 0).map_or(text.len(), |length| from + length)
}
