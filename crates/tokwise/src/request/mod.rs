//! Reads a request body into a [`Conversation`], remembering where its results and cache marks lie.

mod anthropic;
mod batch;
mod caching;
mod chat;
mod detect;
mod edit;
pub(crate) mod gemini;
mod openai;
mod responses;

use std::ops::{Deref, DerefMut, Range};

pub use batch::{BatchLine, is_batch};
pub use caching::Lifetime;
pub(crate) use edit::Edits;
pub use edit::PLACEHOLDER;
pub(crate) use responses::CLIENT_CALLS;

use crate::conversation::{Conversation, InnerMark};
use crate::json::{Document, Json, Kind};
use crate::{Api, Result};

/// A request body, read but not copied. It can be used wherever a [`Conversation`] is asked for.
///
/// A body may have 1 GiB and 256 levels of nesting.
#[derive(Clone, Debug)]
pub struct Request<'a> {
    pub(crate) body: &'a [u8],
    pub(crate) api: Api,
    conversation: Conversation<'a>,
    pub(crate) marks: Vec<Mark>,
    /// It carries a token from an earlier attempt, and the provider refuses it unless its history is that attempt's.
    pub(crate) is_retry: bool,
}

/// A request to cache the prompt up to some place.
#[derive(Clone, Debug)]
pub(crate) struct Mark {
    pub place: Place,
    /// It asks for the longer of the provider's two lifetimes.
    pub is_long: bool,
    pub span: Range<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    /// On a tool or the system prompt.
    Preamble,
    Part {
        message: usize,
        part: usize,
    },
    End,
}

impl<'a> Request<'a> {
    /// Reads a body, whose shape decides the API.
    ///
    /// # Errors
    /// If it is not JSON, or no request of a known API. The error names the place.
    pub fn parse(body: &'a [u8]) -> Result<Self> {
        Self::parse_as(body, None)
    }

    /// Reads a body of this API, or with `None` of the one that its shape shows.
    ///
    /// # Errors
    /// As for [`parse`](Self::parse).
    pub fn parse_as(body: &'a [u8], api: impl Into<Option<Api>>) -> Result<Self> {
        Self::read(body, Document::parse(body)?.root(), api.into())
    }

    /// The API that the body belongs to.
    pub fn api(&self) -> Api {
        self.api
    }

    fn read(body: &'a [u8], root: Json<'_, 'a>, api: Option<Api>) -> Result<Self> {
        detect::refuse_other_documents(root)?;
        let api = api.map_or_else(|| detect::api_of(root), Ok)?;
        let model = root.get("model").expect(&[Kind::String, Kind::Null])?.str();
        let conversation = Conversation { api: Some(api), model, ..Conversation::default() };
        let mut request = Self { body, api, conversation, marks: Vec::new(), is_retry: false };
        match api {
            Api::Anthropic => anthropic::read(root, &mut request)?,
            Api::OpenAiChat => chat::read(root, &mut request)?,
            Api::OpenAiResponses => responses::read(root, &mut request)?,
            Api::Gemini => gemini::read(root, &mut request)?,
        }
        Ok(request)
    }

    /// Notes the `cache_control` of a block, if it has one.
    fn note_mark(&mut self, block: Json, place: Place) {
        if let Some(mark) = block.get("cache_control").some() {
            self.marks.push(Mark { place, is_long: mark.get("ttl").is("1h"), span: mark.span() });
        }
    }
}

impl<'a> Deref for Request<'a> {
    type Target = Conversation<'a>;

    fn deref(&self) -> &Conversation<'a> {
        &self.conversation
    }
}

impl DerefMut for Request<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.conversation
    }
}

const CONTENT: &[Kind] = &[Kind::String, Kind::Array, Kind::Null];
const LIST: &[Kind] = &[Kind::Array, Kind::Null];

fn inner_mark<'a>(payload: Json<'_, 'a>) -> Option<InnerMark<'a>> {
    let marks = payload.items().flat_map(|block| ["cache_control", "prompt_cache_breakpoint"].map(|key| (block, key)));
    let (block, key) = marks.filter(|(block, key)| block.get(key).exists()).last()?;
    let text_type = if block.get("type").word().starts_with("input_") { "input_text" } else { "text" };
    Some(InnerMark { text_type, key, value: block.get(key).raw() })
}

fn unknown_role(role: Json, known: &str) -> crate::Error {
    role.error(format!("expected {known}"))
}
