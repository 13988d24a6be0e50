//! Any `tokenizer.json`, through Hugging Face's `tokenizers`.

use std::sync::OnceLock;

use super::{Failure, Special};
use crate::json::Document;

/// The `tokenizers` crate needs over a hundred times a text's size in memory.
const LONGEST_TEXT: usize = 16 << 20;

pub(super) struct Library {
    /// Takes text that spells a special token for plain text.
    plain: tokenizers::Tokenizer,
    /// Reads the special tokens that a template writes.
    special: OnceLock<tokenizers::Tokenizer>,
}

impl Library {
    pub fn new(tokenizer_json: &[u8]) -> Result<Self, Failure> {
        // `from_bytes` is generic, and would have the library's whole reader compiled once more in this crate.
        let mut plain: tokenizers::Tokenizer = Document::parse(tokenizer_json)?.root().raw().parse()?;
        plain.with_truncation(None)?.with_padding(None);
        plain.set_encode_special_tokens(true);
        Ok(Self { plain, special: OnceLock::new() })
    }

    pub fn count(&self, text: &str, special: Special) -> Result<u64, Failure> {
        if text.len() > LONGEST_TEXT {
            return Err("a text is longer than the limit of 16 MiB for this kind of tokenizer.json".into());
        }
        let tokenizer = match special {
            Special::IsText => &self.plain,
            Special::IsToken => self.special.get_or_init(|| {
                let mut special = self.plain.clone();
                special.set_encode_special_tokens(false);
                special
            }),
        };
        Ok(tokenizer.encode_fast(text, false)?.len() as u64)
    }
}
