use std::fmt;
use std::str::FromStr;

use crate::byte_level::{self, ByteLevel};
use crate::cpu::Processor;
use crate::gemini::Gemma;
use crate::pattern::openai;
use crate::{claude, engine, gemini};

/// A built-in tokenizer. Text that spells a special token is plain text to all of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Encoding {
    /// Code points divided by 4, rounded down.
    Chars,
    /// GPT-4o, the o-series, GPT-5 and later.
    O200kBase,
    /// GPT-3.5 and GPT-4.
    Cl100kBase,
    /// Claude 3 to 4.6, an unofficial reconstruction. Counts a text as the content of one message.
    Claude3,
    /// Claude Opus 4.7 and later, an unofficial reconstruction. Counts a text as the content of one message.
    Claude47,
    /// Gemini 2.0 and later: the vocabulary of Gemma 3.
    Gemini,
}

/// Whether a stretch of text begins or ends the whole.
#[derive(Clone, Copy)]
pub(crate) struct Edges {
    pub first: bool,
    pub last: bool,
}

impl Encoding {
    /// Every built-in tokenizer.
    pub const ALL: &[Self] =
        &[Self::Chars, Self::O200kBase, Self::Cl100kBase, Self::Claude3, Self::Claude47, Self::Gemini];

    /// The name that [`str::parse`] takes.
    pub fn name(self) -> &'static str {
        match self {
            Self::Chars => "chars",
            Self::O200kBase => "o200k_base",
            Self::Cl100kBase => "cl100k_base",
            Self::Claude3 => "claude-3",
            Self::Claude47 => "claude-4.7",
            Self::Gemini => "gemini",
        }
    }

    /// Whether the vendor published this vocabulary. If not, its counts are estimates.
    pub fn is_official(self) -> bool {
        matches!(self, Self::O200kBase | Self::Cl100kBase | Self::Gemini)
    }

    /// The number of tokens in `text`, in time linear in its length.
    pub fn count(self, text: &str) -> u64 {
        self.count_on(Processor::best(), text)
    }

    /// The same with these instructions, for tests and benchmarks.
    #[doc(hidden)]
    pub fn count_on(self, processor: Processor, text: &str) -> u64 {
        self.tokens_in(self.units(processor, text, Edges { first: true, last: true }))
    }

    /// The same for a text that follows no space in a prompt. Only Claude's tokenizers tell the two apart.
    #[doc(hidden)]
    pub fn count_inline(self, text: &str) -> u64 {
        let whole = Edges { first: true, last: true };
        match self {
            Self::Claude3 => claude::V3.inline().count(Processor::best(), text, whole),
            Self::Claude47 => claude::V4_7.inline().count(Processor::best(), text, whole),
            _ => self.count(text),
        }
    }

    /// What can be added up over the stretches of a text: tokens, or code points for `Chars`.
    pub(crate) fn units(self, processor: Processor, text: &str, edges: Edges) -> u64 {
        match self {
            Self::Chars => text.chars().count() as u64,
            Self::O200kBase => engine::count::<ByteLevel>(processor, &byte_level::O200K, text),
            Self::Cl100kBase => engine::count::<ByteLevel>(processor, &byte_level::CL100K, text),
            Self::Claude3 => claude::V3.count(processor, text, edges),
            Self::Claude47 => claude::V4_7.count(processor, text, edges),
            Self::Gemini => engine::count::<Gemma>(processor, &gemini::GEMMA, text),
        }
    }

    pub(crate) fn tokens_in(self, units: u64) -> u64 {
        if self == Self::Chars { units / 4 } else { units }
    }

    /// Whether the text before and after byte `at` can be counted apart, whatever follows the character there.
    pub(crate) fn is_cut(self, text: &str, at: usize) -> bool {
        text.is_char_boundary(at)
            && match self {
                Self::Chars => true,
                Self::O200kBase | Self::Cl100kBase => openai::is_cut(text, at),
                Self::Claude3 | Self::Claude47 => claude::is_cut(text, at),
                Self::Gemini => gemini::is_cut(text.as_bytes(), at),
            }
    }
}

impl fmt::Display for Encoding {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl FromStr for Encoding {
    type Err = UnknownEncoding;

    fn from_str(name: &str) -> Result<Self, UnknownEncoding> {
        let found = Self::ALL.iter().find(|encoding| encoding.name().eq_ignore_ascii_case(name));
        found.copied().ok_or_else(|| UnknownEncoding(name.to_owned()))
    }
}

/// No built-in tokenizer has this name.
#[derive(Debug, thiserror::Error)]
#[error("no built-in tokenizer is named {:?}; there are {}", .0, Encoding::ALL.iter().map(|e| e.name()).collect::<Vec<_>>().join(", "))]
pub struct UnknownEncoding(String);
