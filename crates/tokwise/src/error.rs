use crate::grouped;

/// Why an input could not be used. The message names the place and the cause; the caller adds the file.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The bytes are not JSON, or are past a limit.
    #[error("line {line}, column {column}: {cause}")]
    #[non_exhaustive]
    Syntax {
        /// From 1.
        line: usize,
        /// In characters, from 1.
        column: usize,
        /// What is wrong there.
        cause: String,
    },
    /// The JSON is not what the API defines.
    #[error("{}: {cause}", if pointer.is_empty() { "top level" } else { pointer })]
    #[non_exhaustive]
    Shape {
        /// A JSON pointer, such as `/messages/3/role`.
        pointer: String,
        /// What is wrong there.
        cause: String,
    },
    /// A tokenizer could not be loaded, or failed. The count is unavailable, not 0.
    #[error("tokenizer {name}: {cause}")]
    #[non_exhaustive]
    Tokenizer {
        /// The tokenizer's name or path.
        name: String,
        /// What went wrong.
        cause: String,
    },
    /// A user's catalogue of models cannot be used.
    #[error("{0}")]
    Catalogue(String),
    /// A stored value is damaged, or is from a newer release.
    #[error("{0}")]
    Stored(String),
    /// Something that cannot be made smaller has more tokens than were allowed.
    #[error("{what} has {} tokens, and the most allowed is {}", grouped(*needed), grouped(*max_tokens))]
    #[non_exhaustive]
    DoesNotFit {
        /// What it is, in words.
        what: String,
        /// Its tokens.
        needed: u64,
        /// The budget.
        max_tokens: u64,
    },
}

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// The failure of a tokenizer, for a loader to return.
    pub fn tokenizer(name: impl Into<String>, cause: impl std::fmt::Display) -> Self {
        Self::Tokenizer { name: name.into(), cause: cause.to_string() }
    }
}
