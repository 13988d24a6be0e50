//! The tokens that a `tokenizer.json` adds to its vocabulary. They are found before the text is split.

use std::sync::OnceLock;

use aho_corasick::{AhoCorasick, MatchKind};
use serde::{Deserialize, Serialize};

use super::Special;

#[derive(Serialize, Deserialize)]
pub(super) struct AddedToken {
    pub content: String,
    special: bool,
    /// It is looked for after the text is normalised.
    pub normalized: bool,
    /// It takes in the whitespace before it.
    lstrip: bool,
    /// It takes in the whitespace after it.
    rstrip: bool,
    single_word: bool,
}

/// Whether [`AddedTokens`] finds these as the library does.
pub(super) fn are_plain(tokens: &[AddedToken]) -> bool {
    const MOST_TOKENS: usize = 100_000;
    // The search can take the square of a token's length.
    const LONGEST: usize = 256;
    let contents: std::collections::HashSet<&str> = tokens.iter().map(|token| token.content.as_str()).collect();
    let could_be_taken_in = |content: &&str| content.starts_with(char::is_whitespace);
    contents.len() == tokens.len()
        && contents.len() <= MOST_TOKENS
        && contents.iter().all(|content| (1..=LONGEST).contains(&content.len()))
        && !tokens.iter().any(|token| token.single_word)
        && !(tokens.iter().any(|token| token.rstrip) && contents.iter().any(could_be_taken_in))
}

pub(super) struct AddedTokens {
    tokens: Vec<AddedToken>,
    are_all_special: bool,
    finder: OnceLock<AhoCorasick>,
}

impl AddedTokens {
    pub fn new(tokens: Vec<AddedToken>) -> Self {
        Self { are_all_special: tokens.iter().all(|token| token.special), tokens, finder: OnceLock::new() }
    }

    /// Counts these tokens in `text`, and adds what `count` gives for each stretch between them.
    pub fn count(&self, text: &str, special: Special, count: impl Fn(&str) -> u64) -> u64 {
        if self.tokens.is_empty() || (self.are_all_special && special == Special::IsText) {
            return count(text);
        }
        let finder = self.finder.get_or_init(|| {
            let contents = self.tokens.iter().map(|token| &token.content);
            let built = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(contents);
            built.expect("`are_plain` limits their size")
        });
        let (mut total, mut done) = (0, 0);
        for found in finder.find_iter(text) {
            let token = &self.tokens[found.pattern()];
            if token.special && special == Special::IsText {
                continue;
            }
            let before = &text[done..found.start()];
            let after = &text[found.end()..];
            total += count(if token.lstrip { before.trim_end() } else { before }) + 1;
            done = text.len() - if token.rstrip { after.trim_start().len() } else { after.len() };
        }
        total + count(&text[done..])
    }
}
