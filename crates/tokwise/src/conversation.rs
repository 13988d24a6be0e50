//! One view of a conversation, whichever API or app it comes from. It borrows all of its text.

use std::borrow::Cow;
use std::ops::Range;

use crate::Api;
use crate::cache_use::CacheUse;
use crate::image::Image;
use crate::json::Text;

/// What a model is about to read. [`Request`](crate::Request) reads one from a body; a chat app builds its own:
///
/// ```
/// use tokwise::{Conversation, Part, Tokwise};
///
/// let mut chat = Conversation::new("gpt-4o");
/// chat.system("Be brief.");
/// chat.user([Part::text("What is in notes.txt?")]);
/// chat.assistant([Part::call("1", "read", r#"{"path": "notes.txt"}"#)]);
/// chat.tool([Part::result("1", [Part::text("Buy milk.")])]);
///
/// let gauge = Tokwise::new().gauge(&chat)?;
/// assert!(0 < gauge.tool_tokens && gauge.tool_tokens < gauge.tokens);
/// # Ok::<(), tokwise::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Conversation<'a> {
    pub(crate) api: Option<Api>,
    pub(crate) model: Option<Cow<'a, str>>,
    pub(crate) host: Option<Cow<'a, str>>,
    /// Ollama: the window that the request has its server set up.
    pub(crate) window: Option<u64>,
    /// The system prompt, where the API keeps it apart from the messages.
    pub(crate) system: Option<Message<'a>>,
    pub(crate) tools: Vec<Tool<'a>>,
    pub(crate) settings: Settings<'a>,
    pub(crate) messages: Vec<Message<'a>>,
    /// The most output that it asks for. Gemini limits that apart from the input, so its own is not read.
    pub(crate) most_output: Option<u64>,
    pub(crate) cache_use: CacheUse,
    /// It stands for a framework's own messages, which the framework will write out in its own way.
    pub(crate) is_likeness: bool,
}

impl<'a> Conversation<'a> {
    /// An empty conversation with this model.
    pub fn new(model: impl Into<Cow<'a, str>>) -> Self {
        Self { model: Some(model.into()), ..Self::default() }
    }

    /// The model that is named, if any.
    pub fn model(&self) -> Option<&str> {
        self.model.as_deref()
    }

    /// Names another model. Gemini's bodies name none, since it is in the URL.
    pub fn set_model(&mut self, model: impl Into<Cow<'a, str>>) {
        self.model = Some(model.into());
    }

    /// Who serves the model, if that was stated.
    pub fn host(&self) -> Option<&str> {
        self.host.as_deref()
    }

    /// States who serves the model, such as `bedrock`. That decides its prices, limits and counting rules.
    pub fn set_host(&mut self, host: impl Into<Cow<'a, str>>) {
        self.host = Some(host.into());
    }

    /// Sets the system prompt.
    pub fn system(&mut self, text: &'a str) -> &mut Self {
        self.system = Some(Message::new(Role::System, vec![Content::Text(text.into())]));
        self
    }

    /// Offers the model a tool. `schema` is the JSON Schema of its arguments.
    pub fn define_tool(&mut self, name: &'a str, description: &'a str, schema: &'a str) -> &mut Self {
        self.tools.push(Tool { name: name.into(), description: description.into(), schema, ..Tool::default() });
        self
    }

    /// Adds a message of the user.
    pub fn user(&mut self, parts: impl IntoIterator<Item = Part<'a>>) -> &mut Self {
        self.push(Role::User, parts.into_iter().map(|part| part.0))
    }

    /// Adds an answer. A leading `<think>` block is left out, since no request carries it.
    pub fn assistant(&mut self, parts: impl IntoIterator<Item = Part<'a>>) -> &mut Self {
        let carried = parts.into_iter().filter_map(|part| match part.0 {
            Content::Text(Text::Plain(text)) if text.trim_start().starts_with("<think>") => {
                let answer = text.split_once("</think>").map_or("", |(_, answer)| answer.trim_start());
                (!answer.is_empty()).then_some(Content::Text(answer.into()))
            }
            other => Some(other),
        });
        self.push(Role::Assistant, carried)
    }

    /// Adds the results of the last answer's calls.
    pub fn tool(&mut self, results: impl IntoIterator<Item = Part<'a>>) -> &mut Self {
        self.push(Role::Tool, results.into_iter().map(|part| part.0))
    }

    fn push(&mut self, role: Role, parts: impl Iterator<Item = Content<'a>>) -> &mut Self {
        self.messages.push(Message::new(role, parts.collect()));
        self
    }

    /// The system messages that open the history.
    pub(crate) fn opening_messages(&self) -> &[Message<'a>] {
        &self.messages[..self.messages.iter().take_while(|message| message.role == Role::System).count()]
    }

    pub(crate) fn system_messages(&self) -> impl Iterator<Item = &Message<'a>> {
        self.system.iter().chain(self.opening_messages())
    }

    /// Gives each result the name of the call it answers: the latest one with its id.
    pub(crate) fn tool_names(&self) -> Vec<Vec<Text<'a>>> {
        let mut calls = std::collections::HashMap::new();
        let mut name_of = |part: &Content<'a>| match part {
            Content::Call(call) => {
                calls.insert(call.id.map(Text::decode), call.name);
                None
            }
            Content::Result(result) => {
                Some(result.name.or_else(|| calls.get(&result.id.map(Text::decode)).copied()).unwrap_or_default())
            }
            _ => None,
        };
        self.messages.iter().map(|message| message.parts.iter().filter_map(&mut name_of).collect()).collect()
    }
}

/// A piece of a message that an app builds.
#[derive(Clone, Debug)]
pub struct Part<'a>(Content<'a>);

impl<'a> Part<'a> {
    /// Plain text.
    pub fn text(text: &'a str) -> Self {
        Self(Content::Text(text.into()))
    }

    /// An image.
    pub fn image(image: Image<'a>) -> Self {
        Self(Content::Image(image))
    }

    /// The model's call of a tool; `arguments` is JSON.
    pub fn call(id: &'a str, name: &'a str, arguments: &'a str) -> Self {
        let (id, name, arguments) = (Some(id.into()), name.into(), arguments.into());
        Self(Content::Call(Call { id, namespace: None, name, arguments, is_stored: false }))
    }

    /// What the call with this id returned.
    pub fn result(id: &'a str, content: impl IntoIterator<Item = Part<'a>>) -> Self {
        let content = content.into_iter().map(|part| part.0).collect();
        Self(Content::Result(Box::new(ToolResult { id: Some(id.into()), content, ..ToolResult::default() })))
    }
}

/// The numbers enter stored hashes, so they never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    System = 0,
    User = 1,
    Assistant = 2,
    Tool = 3,
}

#[derive(Clone, Debug)]
pub(crate) struct Message<'a> {
    pub role: Role,
    pub parts: Vec<Content<'a>>,
    /// Chat Completions: its JSON, since a chat template may read any field.
    #[cfg_attr(not(feature = "open-models"), allow(dead_code))]
    pub raw: &'a str,
    /// OpenAI: the speaker's name.
    pub name: Option<Text<'a>>,
    /// Reasoning in plain text beside an answer, which some models read again. It enters no fingerprint.
    pub plain_reasoning: Vec<Text<'a>>,
    /// Chat Completions: a gateway's `reasoning_details` hold reasoning in cipher. That enters none either.
    pub has_sealed_details: bool,
    /// OpenAI: a remark between calls, not the final answer.
    pub is_commentary: bool,
    /// Gemini: the role may be left out, which saves its token.
    pub states_role: bool,
    /// Anthropic: its text is no longer shown once a user message follows. This enters no fingerprint.
    pub lasts_one_turn: bool,
}

impl<'a> Message<'a> {
    pub fn new(role: Role, mut parts: Vec<Content<'a>>) -> Self {
        parts.shrink_to_fit();
        Self {
            role,
            parts,
            raw: "",
            name: None,
            plain_reasoning: Vec::new(),
            has_sealed_details: false,
            is_commentary: false,
            states_role: true,
            lasts_one_turn: false,
        }
    }

    /// Whether the user says something here, rather than only returning results.
    pub fn is_user_turn(&self) -> bool {
        self.role == Role::User && self.parts.iter().any(|part| !matches!(part, Content::Result(_)))
    }

    pub fn calls(&self) -> impl Iterator<Item = &Call<'a>> {
        self.parts.iter().filter_map(|part| if let Content::Call(call) = part { Some(call) } else { None })
    }

    pub fn reasoning(&self) -> impl Iterator<Item = &Reasoning<'a>> {
        self.parts
            .iter()
            .filter_map(|part| if let Content::Reasoning(reasoning) = part { Some(reasoning) } else { None })
    }

    pub fn updates(&self) -> impl Iterator<Item = &Update<'a>> {
        self.parts.iter().filter_map(|part| if let Content::Update(update) = part { Some(&**update) } else { None })
    }

    pub fn has_update(&self) -> bool {
        self.updates().next().is_some()
    }

    /// The tools that the prompt defines at this message.
    pub fn added_tools(&self) -> impl Iterator<Item = &Tool<'a>> {
        self.updates().flat_map(|update| &update.tools).filter(|tool| tool.is_shown())
    }

    /// Its parts, less those that only hold its [`plain_reasoning`](Self::plain_reasoning).
    pub fn parts_beside_plain_reasoning(&self) -> impl Iterator<Item = &Content<'a>> {
        let is_reasoning = |part: &Content| match part {
            Content::Opaque(kind, _) => kind == "thinking",
            other => matches!(other, Content::Reasoning(_)),
        };
        self.parts.iter().filter(move |part| self.plain_reasoning.is_empty() || !is_reasoning(part))
    }

    pub fn results(&self) -> impl Iterator<Item = &ToolResult<'a>> {
        self.parts.iter().filter_map(|part| if let Content::Result(result) = part { Some(&**result) } else { None })
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Content<'a> {
    Text(Text<'a>),
    Image(Image<'a>),
    Call(Call<'a>),
    Result(Box<ToolResult<'a>>),
    Reasoning(Reasoning<'a>),
    Update(Box<Update<'a>>),
    /// Something whose cost the body does not tell: its kind, and its JSON.
    Opaque(Cow<'a, str>, &'a str),
}

pub(crate) fn texts<'p, 'a>(parts: &'p [Content<'a>]) -> impl Iterator<Item = Text<'a>> + Clone + 'p {
    parts.iter().filter_map(|part| if let Content::Text(text) = part { Some(*text) } else { None })
}

/// A change of tools or settings that is made inside the history, so that what came before it stays cached.
#[derive(Clone, Debug, Default)]
pub(crate) struct Update<'a> {
    /// The whole item as JSON.
    pub raw: &'a str,
    /// The tools that it defines. One that it takes away stays in the prompt where it was defined.
    pub tools: Vec<Tool<'a>>,
    /// JSON, as in [`Settings`].
    pub response_format: &'a str,
    /// The kind of a part of it whose cost the body does not tell.
    pub uncounted: Option<&'static str>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Call<'a> {
    pub id: Option<Text<'a>>,
    /// OpenAI: the namespace of its tool.
    pub namespace: Option<Text<'a>>,
    pub name: Text<'a>,
    /// Decodes to JSON, or to free text for a custom tool.
    pub arguments: Text<'a>,
    /// OpenAI: the item carries the id under which the server stored it.
    pub is_stored: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct ToolResult<'a> {
    pub id: Option<Text<'a>>,
    pub name: Option<Text<'a>>,
    pub content: Vec<Content<'a>>,
    /// Gemini: the whole `response` object. `content` then has a text only if that is the object's one value.
    pub object: Option<&'a str>,
    pub is_error: bool,
    pub loads_tool: bool,
    /// Where the payload lies in the body.
    pub payload: Option<Range<usize>>,
    /// Gemini: where the media beside the payload lie.
    pub media: Option<Range<usize>>,
    pub inner_mark: Option<InnerMark<'a>>,
}

/// A cache mark inside a result's payload, which must outlive the payload on a block of text.
#[derive(Clone, Copy, Debug)]
pub(crate) struct InnerMark<'a> {
    pub text_type: &'static str,
    pub key: &'static str,
    pub value: &'a str,
}

/// Reasoning that the vendor counts, though the body holds it only in cipher or in summary.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reasoning<'a> {
    pub summary: Text<'a>,
    pub cipher: Text<'a>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Tool<'a> {
    pub name: Text<'a>,
    pub description: Text<'a>,
    /// JSON, or empty.
    pub schema: &'a str,
    /// The whole definition as JSON, or empty where an app made it.
    pub raw: &'a str,
    pub kind: ToolKind,
    /// OpenAI: the name of the namespace that holds it.
    pub namespace: Option<Text<'a>>,
}

impl<'a> Tool<'a> {
    /// A tool whose words the body does not hold, or not in a shape that is known. `raw` is its JSON.
    pub fn on_server(raw: &'a str) -> Self {
        Self { raw, kind: ToolKind::Server, ..Self::default() }
    }

    /// Whether the prompt holds its definition, as the body gives it.
    pub fn is_shown(&self) -> bool {
        matches!(self.kind, ToolKind::Function | ToolKind::Custom)
    }

    /// All that decides how it is rendered.
    pub fn inputs(&self) -> [Text<'a>; 3] {
        if self.raw.is_empty() {
            [self.name, self.description, self.schema.into()]
        } else {
            [self.raw.into(), "".into(), "".into()]
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum ToolKind {
    #[default]
    Function,
    /// OpenAI: takes free text.
    Custom,
    /// OpenAI: names and describes a group of tools, which follow it in the list.
    Namespace,
    /// Not in the prompt until something refers to it.
    Deferred,
    /// Defined by the vendor, in words that the body does not hold.
    Server,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) enum ToolChoice<'a> {
    #[default]
    Auto,
    Any,
    Named(Text<'a>),
}

/// The request's options that change the prompt. JSON is empty where the option is not set.
#[derive(Clone, Debug, Default)]
pub(crate) struct Settings<'a> {
    pub tool_choice: ToolChoice<'a>,
    pub one_call_at_a_time: bool,
    /// JSON: an object with `schema`, and perhaps `name` and `description`.
    pub response_format: &'a str,
    /// JSON: Anthropic's `thinking`, or OpenAI's `reasoning`.
    pub reasoning: &'a str,
    pub has_task_budget: bool,
    /// JSON: more variables for an open model's chat template.
    pub template_arguments: &'a str,
    /// The tool choice is `none`. Like the next three, it enters no fingerprint, since stored ones must stay as they are.
    pub forbids_calls: bool,
    /// A gateway's `reasoning` option asks for thinking, which the gateway spells in the vendor's way.
    pub asks_for_thinking: bool,
    /// The request asks the template to keep the reasoning of earlier turns.
    pub keeps_reasoning: bool,
    /// JSON: the documents that Cohere's API takes beside the messages.
    pub documents: &'a str,
    /// JSON: a reference to history that the server holds.
    pub server_state: &'a str,
    /// That history is the conversation so far, and not only a stored start of it.
    pub continues_on_server: bool,
    /// Responses: the id of the stored response that the messages follow.
    pub previous_response: Option<Text<'a>>,
}
