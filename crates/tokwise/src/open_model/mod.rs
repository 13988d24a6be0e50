//! A Hugging Face `tokenizer.json`, with the chat template that turns a request into its prompt.
//!
//! Byte-level BPE with a known pattern is counted by tokwise's own engine ([`own`]). Any other file goes to Hugging
//! Face's `tokenizers` ([`library`]), which the tests hold the engine equal to.

mod added;
mod file;
mod library;
mod own;
mod steps;
mod stored;
mod template;
#[cfg(test)]
mod tests;

use crate::{Conversation, Error, Result, Tokenizer};
use library::Library;
use own::Own;
pub use stored::TableStore;
use template::Template;

type Failure = Box<dyn std::error::Error + Send + Sync>;

/// What a text is that spells a special token.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Special {
    /// As in what a user wrote.
    IsText,
    /// As in what a template wrote.
    IsToken,
}

enum Engine {
    Own(Box<Own>),
    Library(Box<Library>),
}

/// The tokenizer of an open model. With its chat template, a request to that model is counted exactly,
/// unless it ends in an answer or holds a message of several texts. Servers differ on those.
pub struct OpenModel {
    name: String,
    engine: Engine,
    template: Option<Template>,
}

impl OpenModel {
    /// Reads the bytes of a `tokenizer.json`.
    ///
    /// # Errors
    /// If they are no tokenizer to count with. What counting does not need, such as the decoder, may go unread.
    pub fn new(name: impl Into<String>, tokenizer_json: &[u8]) -> Result<Self> {
        let own = file::compile(tokenizer_json).and_then(Own::new);
        Self::with_engine(name.into(), tokenizer_json, own)
    }

    /// The same, with a place that keeps its tables for the next time.
    #[doc(hidden)]
    pub fn with_store(name: impl Into<String>, tokenizer_json: &[u8], store: &dyn TableStore) -> Result<Self> {
        Self::with_engine(name.into(), tokenizer_json, stored::load_or_compile(tokenizer_json, store))
    }

    fn with_engine(name: String, tokenizer_json: &[u8], own: Option<Own>) -> Result<Self> {
        let engine = match own {
            Some(own) => Engine::Own(own.into()),
            None => {
                Engine::Library(Library::new(tokenizer_json).map_err(|cause| Error::tokenizer(&name, cause))?.into())
            }
        };
        Ok(Self { name, engine, template: None })
    }

    /// Adds the chat template: the text of `chat_template.jinja`, or else the one in `tokenizer_config.json`.
    /// With neither, counts of requests stay estimates.
    ///
    /// # Errors
    /// If the configuration is not JSON, or the template does not compile.
    pub fn with_template(mut self, tokenizer_config: Option<&[u8]>, jinja: Option<&str>) -> Result<Self> {
        let template = Template::new(tokenizer_config, jinja).map_err(|cause| Error::tokenizer(&self.name, cause))?;
        self.template = template.or(self.template);
        Ok(self)
    }

    fn count_with(&self, text: &str, special: Special) -> Result<u64, Failure> {
        match &self.engine {
            Engine::Own(own) => Ok(own.count(text, special)),
            Engine::Library(library) => library.count(text, special),
        }
    }
}

impl Tokenizer for OpenModel {
    fn name(&self) -> &str {
        &self.name
    }

    fn count(&self, text: &str) -> Result<u64, Failure> {
        self.count_with(text, Special::IsText)
    }

    fn is_exact(&self) -> bool {
        true
    }

    fn count_prompt(&self, conversation: &Conversation, messages: usize) -> Option<Result<u64, Failure>> {
        Some(match self.template.as_ref()?.render(conversation, messages) {
            Ok(prompt) => self.count_with(&prompt, Special::IsToken),
            Err(error) => Err(format!("the chat template: {error}").into()),
        })
    }
}
