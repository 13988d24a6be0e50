//! A tokenizer behind a bounded memory of counts, which is keyed by the tokenizer and a hash of the content.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use xxhash_rust::xxh3::{xxh3_64, xxh3_128_with_seed};

use crate::json::{Text, chain};
use crate::{Catalogue, Error, Image, Model, Result, Tokenizer};

pub(crate) type Counts = quick_cache::sync::Cache<u128, Remembered>;

#[derive(Clone, Copy)]
pub(crate) struct Remembered {
    tokens: i64,
    /// Part of the count was guessed.
    is_guess: bool,
}

/// No real count comes near this bound, and below it no sum overflows.
const LARGEST_COUNT: u64 = 1 << 36;
/// These keep the two ways of counting one text apart in the memory.
const JOINED_TAG: u64 = 0;
const INLINE_TAG: u64 = 1;

/// How many bytes are counted to show that a text exceeds a few tokens.
const PROBE_BYTES: usize = 256;
/// Cutting a text in a word can add a few tokens.
const PROBE_MARGIN: i64 = 8;

/// Counts for one model. After a failure it counts 0, and [`check`](Self::check) tells.
#[derive(Clone)]
pub(crate) struct Counter {
    pub model: Model,
    pub catalogue: Catalogue,
    pub tokenizer: Arc<dyn Tokenizer>,
    /// The tokenizer is not the model's own.
    pub is_estimate: bool,
    /// Some rule gave up, and guessed.
    pub has_guessed: Cell<bool>,
    counts: Arc<Counts>,
    seed: u64,
    failure: RefCell<Option<Error>>,
}

impl Counter {
    pub fn new(
        model: Model,
        catalogue: Catalogue,
        tokenizer: Arc<dyn Tokenizer>,
        is_estimate: bool,
        counts: Arc<Counts>,
    ) -> Self {
        let seed = xxh3_64(tokenizer.name().as_bytes());
        Self { model, catalogue, tokenizer, is_estimate, has_guessed: false.into(), counts, seed, failure: None.into() }
    }

    pub fn check(&self) -> Result<()> {
        self.failure.borrow().clone().map_or(Ok(()), Err)
    }

    /// Like `check`, but the next count starts anew.
    pub fn take_failure(&self) -> Result<()> {
        self.failure.take().map_or(Ok(()), Err)
    }

    pub fn accept(&self, counted: Result<u64, Box<dyn std::error::Error + Send + Sync>>) -> i64 {
        let tokens = counted.unwrap_or_else(|cause| {
            self.failure
                .replace(Some(Error::Tokenizer { name: self.tokenizer.name().into(), cause: cause.to_string() }));
            0
        });
        tokens.min(LARGEST_COUNT) as i64
    }

    /// Counts a text without remembering it.
    pub fn fresh(&self, text: &str) -> i64 {
        if text.is_empty() || self.failure.borrow().is_some() { 0 } else { self.accept(self.tokenizer.count(text)) }
    }

    /// The same for a text that follows no space in the prompt.
    pub fn fresh_inline(&self, text: &str) -> i64 {
        self.tokenizer.encoding().map_or_else(|| self.fresh(text), |encoding| encoding.count_inline(text) as i64)
    }

    pub fn text(&self, text: Text) -> i64 {
        self.joined(&[text])
    }

    pub fn joined(&self, texts: &[Text]) -> i64 {
        self.keyed(JOINED_TAG, texts.iter().copied(), || self.fresh(&concatenated(texts)))
    }

    pub fn inline(&self, texts: &[Text]) -> i64 {
        self.keyed(INLINE_TAG, texts.iter().copied(), || self.fresh_inline(&concatenated(texts)))
    }

    /// Whether a text has more than `limit` tokens, counting little more of it than shows that.
    pub fn exceeds(&self, text: Text, limit: i64) -> bool {
        let is_long = text.spelling().len() > 2 * PROBE_BYTES;
        (is_long && self.text(text.head(PROBE_BYTES)) > limit + PROBE_MARGIN) || self.text(text) > limit
    }

    /// Remembers what `work` counts. `what` and `inputs` must decide the count, given the model's framing.
    pub fn rendered<'a>(
        &self,
        what: &str,
        inputs: impl IntoIterator<Item = Text<'a>>,
        work: impl FnOnce() -> i64,
    ) -> i64 {
        self.keyed(chain(xxh3_64(what.as_bytes()), xxh3_64(self.model.framing.as_bytes())), inputs, work)
    }

    fn keyed<'a>(&self, tag: u64, inputs: impl IntoIterator<Item = Text<'a>>, work: impl FnOnce() -> i64) -> i64 {
        let key = inputs.into_iter().fold(u128::from(chain(self.seed, tag)), |key, text| {
            let seed = chain(key as u64, u64::from(matches!(text, Text::Plain(_))));
            xxh3_128_with_seed(text.spelling().as_bytes(), seed) ^ key.rotate_left(1)
        });
        let guessed_before = self.has_guessed.replace(false);
        let Remembered { tokens, is_guess } = self.counts.get(&key).unwrap_or_else(|| {
            let tokens = work();
            let counted = Remembered { tokens, is_guess: self.has_guessed.get() };
            if self.failure.borrow().is_none() {
                self.counts.insert(key, counted);
            }
            counted
        });
        self.has_guessed.set(guessed_before || is_guess);
        tokens
    }

    /// `None` where the image's size or the model's rule is unknown.
    pub fn image(&self, image: &Image) -> Option<i64> {
        let rule = self.catalogue.image_rule(&self.model)?;
        rule.tokens(image.size()?, image.detail).try_into().ok()
    }
}

pub(crate) fn concatenated<'a>(texts: &[Text<'a>]) -> std::borrow::Cow<'a, str> {
    if let [only] = texts {
        return only.decode();
    }
    let mut whole = String::with_capacity(texts.iter().map(|text| text.spelling().len()).sum());
    texts.iter().for_each(|text| text.append_to(&mut whole));
    whole.into()
}
