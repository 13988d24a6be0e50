//! Cuts and splits a text by tokens. It needs only counts, so it works with any [`Tokenizer`].
//!
//! A piece is found by counting short stretches, each behind a little of the text before it, and adding those up. Counts
//! do not quite add up, so the whole piece is then counted too. No piece is returned that was not.
//!
//! ```
//! use tokwise::{Encoding, pieces};
//!
//! let text = "One two three four five.";
//! assert_eq!(pieces::start(text, 2, &Encoding::O200kBase)?.text, "One two");
//! assert_eq!(pieces::end(text, 2, &Encoding::O200kBase)?.text, " five.");
//! let all = pieces::split(text, 4, 0, &Encoding::O200kBase)?;
//! assert_eq!(all.iter().map(|piece| piece.text).collect::<Vec<_>>(), ["One two three four", " five."]);
//! # Ok::<(), tokwise::Error>(())
//! ```

use serde::Serialize;

use crate::{Error, Result, Tokenizer};

/// A stretch is counted behind this many bytes, so that the token which spans its start is seen whole.
const CONTEXT: usize = 32;
/// A word of up to this many bytes is finished if that fits.
const LONGEST_WORD: usize = 48;
/// Nearly every piece takes two rounds. Past this many the counts add up too badly, and whole pieces are bisected.
const MOST_ROUNDS: usize = 5;
/// No stretch is longer than this, since a `tokenizer.json` takes texts only up to a limit.
const LONGEST_STRETCH: usize = 1 << 20;

/// A part of a text, from one character boundary to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Piece<'t> {
    /// The part itself.
    pub text: &'t str,
    /// Its tokens, counted on its own.
    pub tokens: u64,
    /// The byte of the whole text at which it starts.
    pub offset: usize,
}

/// As much of the text's start as has at most `max_tokens`.
///
/// # Errors
/// If the tokenizer fails.
pub fn start<'t>(text: &'t str, max_tokens: u64, tokenizer: &dyn Tokenizer) -> Result<Piece<'t>> {
    Search { text, side: Side::Start, tokenizer }.longest(max_tokens)
}

/// As much of the text's end as has at most `max_tokens`.
///
/// # Errors
/// If the tokenizer fails.
pub fn end<'t>(text: &'t str, max_tokens: u64, tokenizer: &dyn Tokenizer) -> Result<Piece<'t>> {
    Search { text, side: Side::End, tokenizer }.longest(max_tokens)
}

/// The whole text, in pieces of at most `max_tokens`. Each repeats up to `overlap` tokens of the one before, which is
/// taken as half a piece at most. Without overlap, the pieces join to the text.
///
/// # Errors
/// If the tokenizer fails, or one character has more than `max_tokens`.
pub fn split<'t>(text: &'t str, max_tokens: u64, overlap: u64, tokenizer: &dyn Tokenizer) -> Result<Vec<Piece<'t>>> {
    let piece_from = |offset: usize| Ok(Piece { offset, ..start(&text[offset..], max_tokens, tokenizer)? });
    let mut pieces: Vec<Piece> = Vec::new();
    let mut covered = 0;
    while let Some(next) = text[covered..].chars().next() {
        let repeated = match pieces.last() {
            Some(last) if overlap > 0 => end(last.text, overlap.min(max_tokens / 2), tokenizer)?.text.len(),
            _ => 0,
        };
        let mut piece = piece_from(covered - repeated)?;
        if piece.text.len() <= repeated && repeated > 0 {
            piece = piece_from(covered)?;
        }
        if piece.text.is_empty() {
            let needed = count(tokenizer, next.encode_utf8(&mut [0; 4]))?;
            return Err(Error::DoesNotFit { what: format!("the character at byte {covered}"), needed, max_tokens });
        }
        covered = piece.offset + piece.text.len();
        pieces.push(piece);
    }
    Ok(pieces)
}

fn count(tokenizer: &dyn Tokenizer, text: &str) -> Result<u64> {
    if text.is_empty() {
        return Ok(0);
    }
    tokenizer.count(text).map_err(|cause| Error::tokenizer(tokenizer.name(), cause))
}

/// The side of the text that is kept.
#[derive(Clone, Copy)]
enum Side {
    Start,
    End,
}

/// A length in bytes from the side that is kept, and the tokens of that much text.
#[derive(Clone, Copy, Default)]
struct Reach {
    length: usize,
    tokens: u64,
}

impl Reach {
    /// A little less than is still needed if the text goes on as it began. It grows at most fourfold, in case it does not.
    fn step_towards(self, aim: u64) -> usize {
        let left = aim.saturating_sub(self.tokens).max(1) as f64;
        let bytes_a_token = self.length as f64 / self.tokens.max(1) as f64;
        let step = (0.9 * left * bytes_a_token).min(3.0 * self.length as f64).max(left / 2.0);
        (step as usize).clamp(1, LONGEST_STRETCH)
    }
}

/// A reach from which longer ones are estimated.
#[derive(Clone, Copy)]
struct Base {
    reach: Reach,
    /// The length at which the text before it begins to be counted, and the tokens from there to the reach.
    context: usize,
    context_tokens: u64,
}

#[derive(Clone, Copy)]
struct Search<'t, 'k> {
    text: &'t str,
    side: Side,
    tokenizer: &'k dyn Tokenizer,
}

impl<'t> Search<'t, '_> {
    fn longest(self, max_tokens: u64) -> Result<Piece<'t>> {
        let mut fitting = self.reach_within(max_tokens)?;
        // A text that just fits must stay whole, though the sum of its stretches may be a little too high.
        if (1..=fitting.length / 8 + CONTEXT).contains(&(self.text.len() - fitting.length)) {
            let tokens = count(self.tokenizer, self.text)?;
            if tokens <= max_tokens {
                fitting = Reach { length: self.text.len(), tokens };
            }
        }
        let text = self.between(0, fitting.length);
        let offset = match self.side {
            Side::Start => 0,
            Side::End => self.text.len() - text.len(),
        };
        Ok(Piece { text, tokens: fitting.tokens, offset })
    }

    fn reach_within(self, max_tokens: u64) -> Result<Reach> {
        let mut fitting = Reach::default();
        let mut too_long = None;
        let mut aim = max_tokens;
        for _ in 0..MOST_ROUNDS {
            let length = self.estimate(fitting, aim, too_long)?;
            if length == fitting.length && aim == max_tokens {
                return Ok(fitting);
            }
            let tokens = count(self.tokenizer, self.between(0, length))?;
            if tokens <= max_tokens {
                fitting = Reach { length, tokens };
                aim = max_tokens;
            } else {
                too_long = Some(length);
                aim = aim.saturating_sub(tokens - max_tokens);
            }
        }
        while let Some(length) = too_long.and_then(|too_long| self.halfway(fitting.length, too_long)) {
            let tokens = count(self.tokenizer, self.between(0, length))?;
            if tokens <= max_tokens {
                fitting = Reach { length, tokens };
            } else {
                too_long = Some(length);
            }
        }
        Ok(fitting)
    }

    /// How far the text seems to reach within `aim` tokens. Its steps close in on that until one is too long, and then
    /// halve, so all of them together are about as long as the result.
    fn estimate(self, mut reach: Reach, aim: u64, known_too_long: Option<usize>) -> Result<usize> {
        let most_length = known_too_long.map_or(self.text.len(), |too_long| self.floor(too_long - 1));
        let mut base = self.base_at(reach)?;
        let mut too_long = None;
        while reach.length < most_length {
            let step = || self.ceil(reach.length + reach.step_towards(aim)).min(most_length);
            let Some(length) = too_long.map_or(Some(step()), |too_long| self.halfway(reach.length, too_long)) else {
                break;
            };
            let tokens = self.tokens_until(length, base)?;
            if tokens > aim {
                too_long = Some(length);
                continue;
            }
            reach = Reach { length, tokens };
            // Each new base may add an error, so short steps share one.
            if length - base.reach.length > 2 * CONTEXT {
                base = self.base_at(reach)?;
            }
        }
        // A part of a word can have more tokens than all of it.
        match self.rest_of_word(reach.length).filter(|&length| length <= most_length) {
            Some(length) if self.tokens_until(length, base)? <= aim => Ok(length),
            _ => Ok(reach.length),
        }
    }

    fn base_at(self, reach: Reach) -> Result<Base> {
        let context = self.floor(reach.length.saturating_sub(CONTEXT));
        Ok(Base { reach, context, context_tokens: count(self.tokenizer, self.between(context, reach.length))? })
    }

    fn tokens_until(self, length: usize, base: Base) -> Result<u64> {
        let with_context = count(self.tokenizer, self.between(base.context, length))?;
        Ok(base.reach.tokens.saturating_add(with_context).saturating_sub(base.context_tokens))
    }

    /// A length near the middle of these two; `None` where only one character lies between them.
    fn halfway(self, short: usize, long: usize) -> Option<usize> {
        Some(self.floor(short.midpoint(long)).max(self.ceil(short + 1))).filter(|&length| length < long)
    }

    /// The length that finishes the word which this one cuts, if any.
    fn rest_of_word(self, length: usize) -> Option<usize> {
        let beyond = self.between(length, self.floor(length + LONGEST_WORD));
        let rest = match self.side {
            Side::Start => beyond.trim_start_matches(char::is_alphabetic),
            // The space before a word belongs to its first token.
            Side::End => {
                let before_word = beyond.trim_end_matches(char::is_alphabetic);
                before_word.strip_suffix(' ').unwrap_or(before_word)
            }
        };
        (rest.len() < beyond.len()).then(|| length + beyond.len() - rest.len())
    }

    fn between(self, near: usize, far: usize) -> &'t str {
        match self.side {
            Side::Start => &self.text[near..far],
            Side::End => &self.text[self.text.len() - far..self.text.len() - near],
        }
    }

    /// The nearest length up to this one that ends between two characters.
    fn floor(self, length: usize) -> usize {
        match self.side {
            Side::Start => self.text.floor_char_boundary(length),
            Side::End => self.text.len() - self.text.ceil_char_boundary(self.text.len().saturating_sub(length)),
        }
    }

    /// The same from this one on, or the whole text.
    fn ceil(self, length: usize) -> usize {
        match self.side {
            Side::Start => self.text.ceil_char_boundary(length),
            Side::End => self.text.len() - self.text.floor_char_boundary(self.text.len().saturating_sub(length)),
        }
    }
}
