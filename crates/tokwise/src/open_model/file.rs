//! Reads the vocabulary of a `tokenizer.json`, and makes the engine's tables of it.
//!
//! Whatever bears on a count and is unusual or wrong gives `None`. The file then goes to the library, which counts it
//! or names the fault.

use std::collections::HashMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use tokwise_tokens::open::{self, Merge};

use super::steps::Steps;
use crate::json::BYTE_ORDER_MARK;

/// All that the engine needs of a file.
pub(super) struct Compiled {
    pub steps: Steps,
    pub tables: Vec<u8>,
}

#[derive(Deserialize)]
struct File {
    version: Option<String>,
    post_processor: Option<PostProcessor>,
    model: Model,
}

/// What it adds around a text is not counted, but a template could also leave the text out, or repeat it.
#[derive(Deserialize)]
struct PostProcessor {
    single: Option<Vec<HashMap<String, IgnoredAny>>>,
    #[serde(default)]
    processors: Vec<PostProcessor>,
}

impl PostProcessor {
    fn keeps_the_text(&self) -> bool {
        let texts =
            |template: &Vec<HashMap<_, _>>| template.iter().filter(|part| part.contains_key("Sequence")).count();
        self.single.as_ref().is_none_or(|template| texts(template) == 1)
            && self.processors.iter().all(Self::keeps_the_text)
    }
}

#[derive(Deserialize)]
struct Model {
    #[serde(rename = "type")]
    kind: Option<String>,
    vocab: HashMap<String, usize>,
    merges: Vec<Rule>,
    #[serde(default)]
    ignore_merges: bool,
    dropout: Option<f32>,
    unk_token: Option<String>,
    #[serde(default)]
    byte_fallback: bool,
    continuing_subword_prefix: Option<String>,
    end_of_word_suffix: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Rule {
    /// Older files put a space between the two parts.
    Line(String),
    Parts(String, String),
}

pub(super) fn compile(tokenizer_json: &[u8]) -> Option<Compiled> {
    let json = tokenizer_json.strip_prefix(BYTE_ORDER_MARK).unwrap_or(tokenizer_json);
    let steps: Steps = serde_json::from_slice(json).ok()?;
    steps.pattern()?;
    let File { version, post_processor, model } = serde_json::from_slice(json).ok()?;
    let is_usual = version.is_none_or(|version| version == "1.0")
        && post_processor.is_none_or(|processor| processor.keeps_the_text())
        && model.is_plain();
    if !is_usual {
        return None;
    }
    Some(Compiled { steps, tables: model.tables()? })
}

impl Model {
    fn is_plain(&self) -> bool {
        let is_empty = |affix: &Option<String>| affix.as_deref().is_none_or(str::is_empty);
        // A byte that is no token is left out, unless the file has something to put in its place.
        let has_stand_in = self.unk_token.is_some() || self.byte_fallback;
        let has_every_byte = || (0..=u8::MAX).all(|byte| self.vocab.contains_key(&character_of(byte).to_string()));
        self.kind.as_deref().is_none_or(|kind| kind == "BPE")
            && self.dropout.is_none_or(|share| share == 0.0)
            && is_empty(&self.continuing_subword_prefix)
            && is_empty(&self.end_of_word_suffix)
            && (!has_stand_in || has_every_byte())
    }

    fn tables(&self) -> Option<Vec<u8>> {
        let bytes: HashMap<char, u8> = (0..=u8::MAX).map(|byte| (character_of(byte), byte)).collect();
        // The library tells tokens apart by their ids, so each id must be there once.
        let mut spellings: Vec<Option<&str>> = vec![None; self.vocab.len()];
        for (spelling, &id) in &self.vocab {
            *spellings.get_mut(id)? = Some(spelling);
        }
        let spellings: Vec<&str> = spellings.into_iter().collect::<Option<_>>()?;
        // A token that is spelled with other characters never comes of any text.
        let decoded = |spelling: &&str| spelling.chars().map(|character| bytes.get(&character).copied()).collect();
        let tokens: Vec<Option<Vec<u8>>> = spellings.iter().map(decoded).collect();

        let mut merges = Vec::with_capacity(self.merges.len());
        for rule in &self.merges {
            let (left, right) = rule.parts()?;
            if !self.vocab.contains_key(left) || !self.vocab.contains_key(right) {
                return None;
            }
            let token = tokens[*self.vocab.get(&[left, right].concat())?].as_deref();
            merges.extend(token.map(|token| Merge { token, left: left.chars().count() }));
        }
        let tokens: Vec<&[u8]> = tokens.iter().filter_map(Option::as_deref).collect();
        open::compile(&tokens, &merges, self.ignore_merges)
    }
}

impl Rule {
    fn parts(&self) -> Option<(&str, &str)> {
        match self {
            // The library takes such a line for a heading.
            Self::Line(line) if line.starts_with("#version") => None,
            Self::Line(line) => line.split_once(' ').filter(|(_, right)| !right.contains(' ')),
            Self::Parts(left, right) => Some((left, right)),
        }
    }
}

/// How a file spells a byte. Those that Latin-1 prints stand for themselves, and the others, in order, from U+0100 on.
pub(super) fn character_of(byte: u8) -> char {
    let is_printed = |byte: &u8| matches!(byte, b'!'..=b'~' | 0xA1..=0xAC | 0xAE..=0xFF);
    if is_printed(&byte) {
        return byte.into();
    }
    let earlier = (0..byte).filter(|byte| !is_printed(byte)).count();
    ('\u{100}'..).nth(earlier).expect("there are only 68")
}
