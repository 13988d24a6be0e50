//! The steps that a `tokenizer.json` takes before it merges, and which of them tokwise's engine knows.

use serde::{Deserialize, Serialize};
use tokwise_tokens::open::Pattern;

use super::added::AddedToken;

const O200K: &str = concat!(
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+(?i:'s|'t|'re|'ve|'m|'ll|'d)?|",
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*(?i:'s|'t|'re|'ve|'m|'ll|'d)?|",
    r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+",
);
const TEKKEN: &str = concat!(
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+|",
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*|",
    r"\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+",
);
const LLAMA3: &str = concat!(
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|",
    r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+",
);
const QWEN2: &str = concat!(
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|",
    r"\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+",
);
const QWEN35: &str = concat!(
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|",
    r"\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+",
);
const DEEPSEEK3: &str = concat!(
    r##"[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+|"##,
    r" ?[\p{P}\p{S}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+",
);

/// The regular expressions that a file splits by, one after another, for each pattern of the engine.
pub(super) const EXPRESSIONS: [(&[&str], Pattern); 6] = [
    (&[O200K], Pattern::O200k),
    (&[TEKKEN], Pattern::Tekken),
    (&[LLAMA3], Pattern::Cl100k),
    (&[QWEN2], Pattern::Qwen2),
    (&[QWEN35], Pattern::Qwen35),
    (&[r"\p{N}{1,3}", "[\u{4E00}-\u{9FA5}\u{3040}-\u{309F}\u{30A0}-\u{30FF}]+", DEEPSEEK3], Pattern::DeepSeek3),
];

/// These members of the file. A kind of step that is not listed fails to parse, and so leaves the file to the library.
#[derive(Serialize, Deserialize)]
pub(super) struct Steps {
    #[serde(default)]
    pub added_tokens: Vec<AddedToken>,
    normalizer: Option<Normalizer>,
    pre_tokenizer: PreTokenizer,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "type")]
enum Normalizer {
    #[serde(rename = "NFC")]
    Nfc,
    Sequence {
        normalizers: Vec<Normalizer>,
    },
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "type")]
enum PreTokenizer {
    ByteLevel { add_prefix_space: bool, use_regex: Option<bool> },
    Digits { individual_digits: bool },
    Split { pattern: Expression, behavior: String, invert: bool },
    Sequence { pretokenizers: Vec<PreTokenizer> },
}

#[derive(Serialize, Deserialize)]
enum Expression {
    Regex(String),
}

impl Steps {
    /// Whether text is first brought into Unicode's form NFC.
    pub fn composes(&self) -> bool {
        self.normalizer.as_ref().is_some_and(Normalizer::composes)
    }

    pub fn pattern(&self) -> Option<Pattern> {
        let steps = match &self.pre_tokenizer {
            PreTokenizer::Sequence { pretokenizers } => pretokenizers,
            only => std::slice::from_ref(only),
        };
        let (PreTokenizer::ByteLevel { add_prefix_space: false, use_regex }, splits) = steps.split_last()? else {
            return None;
        };
        // `ByteLevel` itself splits as GPT-2 does, unless it is told not to.
        if use_regex.unwrap_or(true) {
            return match splits {
                [] => Some(Pattern::Gpt2),
                [PreTokenizer::Digits { individual_digits: true }] => Some(Pattern::SmolLm),
                _ => None,
            };
        }
        let is_alone = splits.len() == 1;
        let expressions: Vec<String> = splits.iter().map(|step| step.expression(is_alone)).collect::<Option<_>>()?;
        EXPRESSIONS.into_iter().find(|(known, _)| expressions == *known).map(|(_, pattern)| pattern)
    }
}

impl Normalizer {
    fn composes(&self) -> bool {
        match self {
            Self::Nfc => true,
            Self::Sequence { normalizers } => normalizers.iter().any(Self::composes),
        }
    }
}

impl PreTokenizer {
    /// The expression of a step that makes a piece of each match, and drops nothing.
    fn expression(&self, is_alone: bool) -> Option<String> {
        let Self::Split { pattern: Expression::Regex(expression), behavior, invert } = self else { return None };
        // Each expression that stands alone matches all of any text, so keeping only its matches drops nothing.
        let keeps_all = if *invert { behavior == "Removed" && is_alone } else { behavior == "Isolated" };
        // Some files have the line ends themselves in place of their escapes.
        keeps_all.then(|| expression.replace("[\r\n]", r"[\r\n]").replace("[^\r\n", r"[^\r\n"))
    }
}
