//! Reads a request body into a [`Conversation`], remembering where its results and cache marks lie.

mod anthropic;
mod batch;
mod caching;
mod chat;
mod converse;
mod detect;
mod edit;
pub(crate) mod gemini;
mod interactions;
mod ollama;
mod openai;
mod ping;
mod responses;
mod slots;
mod turns;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::{Deref, DerefMut, Range};

pub use batch::{BatchLine, is_batch};
pub use caching::Lifetime;
use caching::inner_mark;
pub(crate) use caching::{BodyMark, CacheSettings, Caching, Place};
pub(crate) use edit::Edits;
pub use edit::{PLACEHOLDER, PROVIDER_CLEARING_BETA};
pub(crate) use ping::ping_for;
pub(crate) use responses::CLIENT_CALLS;
use slots::{ClearingSlot, MarkSlots};
pub(crate) use turns::history;

use crate::conversation::Conversation;
use crate::json::{Document, Json, Kind};
use crate::{Api, Error, Result};

/// A request body, read but not copied. It can be used wherever a [`Conversation`] is asked for.
///
/// Its conversation may be changed in order to gauge it. Pruning edits the body, so it refuses a changed one.
///
/// A body may have 1 GiB and 256 levels of nesting.
#[derive(Clone, Debug)]
pub struct Request<'a> {
    pub(crate) body: &'a [u8],
    pub(crate) api: Api,
    conversation: Conversation<'a>,
    /// A caller has had the chance to change the conversation.
    may_differ_from_body: bool,
    pub(crate) caching: Caching,
    pub(crate) clearing_slot: ClearingSlot,
    /// The edit that turns that clearing on, for a host that reads no header for it.
    beta_in_body: Option<(Range<usize>, String)>,
    /// It carries a token from an earlier attempt, and the provider refuses it unless its history is that attempt's.
    pub(crate) is_retry: bool,
    /// Where a message may be several items of the body's list, the first item of each. Otherwise it is empty.
    first_items: Vec<usize>,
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
        let caching = Caching { is_history_only: root.members().count() == 1, ..Caching::default() };
        let most_output =
            root.get("max_completion_tokens").or(root.get("max_output_tokens")).or(root.get("max_tokens")).count();
        let conversation = Conversation { api: Some(api), model, most_output, ..Conversation::default() };
        let mut request = Self {
            body,
            api,
            conversation,
            may_differ_from_body: false,
            caching,
            clearing_slot: ClearingSlot::Nowhere,
            beta_in_body: slots::beta_edit(root, PROVIDER_CLEARING_BETA),
            is_retry: false,
            first_items: Vec::new(),
        };
        match api {
            Api::Anthropic => anthropic::read(root, &mut request)?,
            Api::OpenAiChat => chat::read(root, &mut request)?,
            Api::OpenAiResponses => responses::read(root, &mut request)?,
            Api::Gemini => gemini::read(root, &mut request)?,
            Api::GeminiInteractions => interactions::read(root, &mut request)?,
            Api::BedrockConverse => converse::read(root, &mut request)?,
            Api::Ollama => ollama::read(root, &mut request)?,
        }
        detect::refuse_unknown_history(root, &request)?;
        request.conversation.cache_use = request.caching.in_brief();
        Ok(Self { may_differ_from_body: false, ..request })
    }

    /// Reads an edit of this body, with all that was stated of this one.
    pub(crate) fn read_alike<'b>(&self, body: &'b [u8]) -> Result<Request<'b>> {
        let mut request = Request::parse_as(body, self.api)?;
        request.conversation.model = self.model().map(|model| model.to_owned().into());
        request.conversation.host = self.host().map(|host| host.to_owned().into());
        if self.is_likeness {
            request.note_likeness();
        }
        Ok(request)
    }

    /// States that the body only stands for a framework's own messages. Its counts are then estimates.
    #[doc(hidden)]
    pub fn note_likeness(&mut self) {
        self.conversation.is_likeness = true;
        self.conversation.cache_use.is_complete = false;
        self.caching.is_history_only = true;
    }

    /// Names another model, as [`Conversation::set_model`] does. The body stays as it is.
    pub fn set_model(&mut self, model: impl Into<Cow<'a, str>>) {
        self.conversation.set_model(model);
    }

    /// States who serves the model, as [`Conversation::set_host`] does.
    pub fn set_host(&mut self, host: impl Into<Cow<'a, str>>) {
        self.conversation.set_host(host);
    }

    /// Fails if the conversation is no longer the one in the body, since an edit would then land in the wrong bytes.
    pub(crate) fn check_describes_its_body(&self) -> Result<()> {
        if !self.may_differ_from_body {
            return Ok(());
        }
        let written = Request::parse_as(self.body, self.api);
        let content = |request: &Request| request.fingerprint(request.messages.len());
        if written.is_ok_and(|written| content(&written) == content(self) && written.spans() == self.spans()) {
            return Ok(());
        }
        let cause = "the request was changed after it was read, so its body cannot be pruned; \
            write the changed request out and read that";
        Err(Error::Shape { pointer: String::new(), cause: cause.into() })
    }

    pub(crate) fn names_of_tools_and_calls(&self) -> BTreeSet<Cow<'a, str>> {
        let calls = self.messages.iter().flat_map(|message| message.calls()).map(|call| call.name);
        self.tools.iter().map(|tool| tool.name).chain(calls).map(|name| name.decode()).collect()
    }

    /// The places in the body that pruning may replace.
    fn spans(&self) -> Vec<Option<Range<usize>>> {
        let results = self.messages.iter().flat_map(|message| message.results());
        results.flat_map(|result| [result.payload.clone(), result.media.clone()]).collect()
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
        self.may_differ_from_body = true;
        &mut self.conversation
    }
}

const CONTENT: &[Kind] = &[Kind::String, Kind::Array, Kind::Null];
const LIST: &[Kind] = &[Kind::Array, Kind::Null];

fn unknown_role(role: Json, known: &str) -> crate::Error {
    role.error(format!("expected {known}"))
}
