//! Counts with tokwise's engine, in the library's order: added tokens, NFC, more added tokens, and then merges.

use std::borrow::Cow;

use tokwise_tokens::open::Counter;
// The library normalises with this crate, whose Unicode is older than that of others.
use unicode_normalization_alignments::{IsNormalized, UnicodeNormalization, is_nfc_quick};

use super::Special;
use super::added::{self, AddedTokens};
use super::file::Compiled;

pub(super) struct Own {
    before_normalising: AddedTokens,
    composes: bool,
    after_normalising: AddedTokens,
    counter: Counter,
}

impl Own {
    pub fn new(Compiled { mut steps, tables }: Compiled) -> Option<Self> {
        let counter = Counter::new(steps.pattern()?, tables)?;
        let composes = steps.composes();
        for token in steps.added_tokens.iter_mut().filter(|token| composes && token.normalized) {
            token.content = composed(&token.content).into_owned();
        }
        if !added::are_plain(&steps.added_tokens) {
            return None;
        }
        let (after, before) = steps.added_tokens.into_iter().partition(|token| token.normalized);
        Some(Self {
            before_normalising: AddedTokens::new(before),
            composes,
            after_normalising: AddedTokens::new(after),
            counter,
        })
    }

    pub fn count(&self, text: &str, special: Special) -> u64 {
        self.before_normalising.count(text, special, |stretch| {
            let normal = if self.composes { composed(stretch) } else { stretch.into() };
            self.after_normalising.count(&normal, special, |plain| self.counter.count(plain))
        })
    }
}

/// The text in NFC. Composing is slow, and so is kept to the stretches that may need it.
fn composed(text: &str) -> Cow<'_, str> {
    const STRETCH: usize = 128;
    let mut out = String::new();
    let (mut start, mut copied) = (0, 0);
    while start < text.len() {
        // Nothing composes with an ASCII character after it, so a stretch can end before one.
        let least = text.len().min(start + STRETCH);
        let end = text.as_bytes()[least..].iter().position(u8::is_ascii).map_or(text.len(), |more| least + more);
        let stretch = &text[start..end];
        if !is_surely_composed(stretch) {
            out.push_str(&text[copied..start]);
            out.extend(stretch.nfc().map(|(character, _)| character));
            copied = end;
        }
        start = end;
    }
    if copied == 0 { text.into() } else { (out + &text[copied..]).into() }
}

fn is_surely_composed(text: &str) -> bool {
    // NFC leaves Latin and Cyrillic letters, Han and Hangul syllables alone, and asking about each would be slow.
    let is_left_alone = |character: &char| matches!(character, ..'\u{300}' | '\u{400}'..'\u{480}' | '\u{4E00}'..'\u{A000}' | '\u{AC00}'..'\u{D7A4}');
    text.is_ascii() || is_nfc_quick(text.chars().filter(|character| !is_left_alone(character))) == IsNormalized::Yes
}
