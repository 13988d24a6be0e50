use std::error::Error;

use crate::{Conversation, Encoding};

/// Anything that counts the tokens of a text. Implement it to use a tokenizer of your own.
pub trait Tokenizer: Send + Sync {
    /// The name that results show. Two tokenizers with one name must count alike.
    fn name(&self) -> &str;

    /// The number of tokens in `text`.
    ///
    /// # Errors
    /// Any error makes the result unavailable; it is never taken for 0.
    fn count(&self, text: &str) -> Result<u64, Box<dyn Error + Send + Sync>>;

    /// Whether this is some model's real tokenizer, and not an approximation.
    fn is_exact(&self) -> bool {
        false
    }

    #[doc(hidden)]
    fn encoding(&self) -> Option<Encoding> {
        None
    }

    /// The whole prompt of the first `messages` messages, for a tokenizer that has a chat template.
    #[doc(hidden)]
    fn count_prompt(&self, _: &Conversation, _messages: usize) -> Option<Result<u64, Box<dyn Error + Send + Sync>>> {
        None
    }
}

impl Tokenizer for Encoding {
    fn name(&self) -> &str {
        Encoding::name(*self)
    }

    fn count(&self, text: &str) -> Result<u64, Box<dyn Error + Send + Sync>> {
        Ok(Encoding::count(*self, text))
    }

    fn is_exact(&self) -> bool {
        self.is_official()
    }

    fn encoding(&self) -> Option<Encoding> {
        Some(*self)
    }
}
