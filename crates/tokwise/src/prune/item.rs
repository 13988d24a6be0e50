//! What a policy sees of a conversation, and sizes that are counted only when asked for.

use std::borrow::Cow;
use std::cell::{Cell, OnceCell};
use std::ops::RangeInclusive;

use super::{PLACEHOLDER, notes};
use crate::cache::{Basis, Block, TOKENIZERS_DIFFER_BY};
use crate::conversation::{Content, Conversation, Settings, ToolChoice, ToolKind};
use crate::count::Counter;
use crate::fingerprint::{Preamble, of_all};
use crate::json::{Text, chain};

/// The most tokens that `{"output": "…"}` takes around its string.
const OBJECT_FRAMING: u64 = 8;
/// Code of these sizes is kept for longer. A smaller piece is seldom what an edit quotes, and a larger one costs
/// more to keep than to ask for again.
const TOKENS_OF_CODE: RangeInclusive<u64> = 400..=10_000;
/// A result gets a note only if it has this many tokens, and this many times those of the note.
const SMALLEST_WITH_NOTE: u64 = 64;
const TIMES_ITS_NOTE: u64 = 2;
/// Parts that cannot be counted, but are never large.
const SMALL_OPAQUE_KINDS: [&str; 2] = ["tool-framing", "deferred-tool"];

/// What an [`Item`] is.
// The numbers enter stored hashes, so they never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// The tool definitions and the system prompt, as the first item.
    Preamble = 0,
    /// What the user says, once for each of their turns.
    UserTurn = 1,
    /// What the model says or thinks.
    Answer = 2,
    /// The model's call of a tool.
    Call = 3,
    /// A tool's result, which may be cleared.
    Result = 4,
    /// A tool's result that must stay.
    KeptResult = 5,
    /// Any other input, such as the rest of a user's turn.
    Other = 6,
}

impl Kind {
    pub(crate) fn is_result(self) -> bool {
        matches!(self, Self::Result | Self::KeptResult)
    }

    pub(crate) fn is_of_model(self) -> bool {
        matches!(self, Self::Answer | Self::Call)
    }
}

/// One block of a conversation, in the order that the model reads them.
#[derive(Clone, Copy, Debug)]
pub struct Item<'a> {
    pub(crate) kind: Kind,
    pub(crate) source: Source<'a>,
    pub(crate) identity: Option<Identity>,
    pub(crate) traits: Traits,
}

/// What `auto` knows of a result beyond its size.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Traits {
    /// What it is replaced with; `None` is the plain placeholder.
    pub note: Option<Note>,
    /// It looks like a source file, which an agent goes on to edit for longer than it uses other output.
    pub is_code: bool,
    pub standing: Standing,
}

/// Only ordinary results are cleared to save. The others go only to fit the window, in this order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Standing {
    #[default]
    Ordinary,
    /// It is too small for a note, or is one.
    Tiny,
    /// The agent has asked for it again.
    Repeat,
    /// Repeating its call would not bring it back.
    Irreplaceable,
}

impl Traits {
    /// For a result of this many tokens.
    pub fn new(tokens: u64, note: Option<Note>, is_code: bool, is_irreplaceable: bool) -> Self {
        if is_irreplaceable {
            return Self { standing: Standing::Irreplaceable, ..Self::default() };
        }
        let note = note.filter(|note| tokens >= SMALLEST_WITH_NOTE.max(TIMES_ITS_NOTE * note.tokens));
        let is_code = is_code && TOKENS_OF_CODE.contains(&tokens);
        Self { note, is_code, standing: if note.is_some() { Standing::Ordinary } else { Standing::Tiny } }
    }

    pub fn note_repeat(&mut self) {
        self.standing = self.standing.max(Standing::Repeat);
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Note {
    pub tokens: u64,
    /// A hash of its text.
    pub payload: u64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Source<'a> {
    Tokens(u64),
    Text(&'a str),
    Part(&'a Content<'a>),
    Preamble {
        conversation: &'a Conversation<'a>,
        /// A change of the tool choice loses the history's entries.
        is_apart_by_tool_choice: bool,
    },
}

/// Hashes of what stays when an item is cleared, and of what goes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Identity {
    pub slot: u64,
    pub payload: u64,
}

impl<'a> Item<'a> {
    /// An item whose size is known. A [`State`](super::State) tells such items apart by position and size.
    pub fn sized(kind: Kind, tokens: u64) -> Self {
        Self::new(kind, Source::Tokens(tokens.min(1 << 36)))
    }

    /// An item that is counted if the policy needs its size.
    pub fn text(kind: Kind, text: &'a str) -> Self {
        Self::new(kind, Source::Text(text))
    }

    /// Gives it a number that changes whenever the item does, by which a state then knows it.
    #[must_use]
    pub fn with_id(self, id: u64) -> Self {
        Self { identity: Some(Identity { slot: id, payload: id }), ..self }
    }

    /// For the audit's sized results. `note_tokens` is `None` for one that cannot be had again.
    #[doc(hidden)]
    #[must_use]
    pub fn with_traits(mut self, note_tokens: Option<u64>, is_code: bool) -> Self {
        if let Source::Tokens(tokens) = self.source {
            let note = note_tokens.map(|tokens| Note { tokens, payload: Block::CLEARED });
            self.traits = Traits::new(tokens, note, is_code, note.is_none());
        }
        self
    }

    pub(super) fn new(kind: Kind, source: Source<'a>) -> Self {
        Self { kind, source, identity: None, traits: Traits::default() }
    }

    pub(crate) fn part(&self) -> Option<&'a Content<'a>> {
        if let Source::Part(part) = self.source { Some(part) } else { None }
    }

    pub(crate) fn identity(&self) -> Identity {
        let whole = |hash: u64| Identity { slot: chain(self.kind as u64, hash), payload: 0 };
        let content = |payload: u64| if self.kind.is_result() { Identity { slot: 0, payload } } else { whole(payload) };
        self.identity.unwrap_or_else(|| match self.source {
            Source::Tokens(tokens) => content(tokens),
            Source::Text(text) => content(Text::Plain(text).fingerprint()),
            Source::Part(Content::Result(result)) => {
                Identity { slot: result.slot_fingerprint(), payload: result.payload_fingerprint() }
            }
            Source::Part(part) => whole(part.fingerprint()),
            Source::Preamble { conversation, is_apart_by_tool_choice } => {
                let own = &conversation.settings;
                let tool_choice = if is_apart_by_tool_choice { own.tool_choice } else { ToolChoice::Auto };
                let settings = Settings { tool_choice, ..own.clone() }.fingerprint();
                let Preamble { tools, system, .. } = conversation.preamble_fingerprint();
                whole(of_all([tools, system, settings]))
            }
        })
    }

    /// The slot under version 1 of the state, where the tool choice was part of every provider's preamble.
    pub(super) fn released_slot(&self) -> u64 {
        let Source::Preamble { conversation, .. } = self.source else { return self.identity().slot };
        let source = Source::Preamble { conversation, is_apart_by_tool_choice: true };
        Self::new(self.kind, source).identity().slot
    }

    pub(crate) fn is_reasoning(&self) -> bool {
        matches!(self.part(), Some(Content::Reasoning(_)))
    }

    /// Whether it is a note of ours that the caller has kept in the history.
    pub(super) fn is_note(&self) -> bool {
        let Some(Content::Result(result)) = self.part() else { return false };
        matches!(result.content[..], [Content::Text(text)] if notes::is_note(text.spelling()))
    }

    /// Whether it is a result that the caller has already cleared to the plain placeholder.
    pub(super) fn is_placeholder(&self) -> bool {
        match self.source {
            Source::Text(text) => self.kind.is_result() && text == PLACEHOLDER,
            Source::Part(Content::Result(result)) => {
                matches!(result.content[..], [Content::Text(text)] if text.spelling() == PLACEHOLDER)
            }
            Source::Tokens(_) | Source::Part(_) | Source::Preamble { .. } => false,
        }
    }

    /// How well its size is known before the provider has reported it.
    pub(super) fn basis(&self, counter: &Counter) -> Basis {
        match self.source {
            Source::Tokens(_) | Source::Text(_) => Basis::Counted,
            Source::Part(part) => basis_of(part, counter),
            Source::Preamble { conversation, .. } => {
                let has_server_tool = conversation.tools.iter().any(|tool| tool.kind == ToolKind::Server);
                let has_hidden_text = has_server_tool || !conversation.settings.server_state.is_empty();
                let parts = conversation.system_messages().flat_map(|message| &message.parts);
                let at_best = if has_hidden_text { Basis::Guessed } else { Basis::Counted };
                parts.map(|part| basis_of(part, counter)).fold(at_best, Basis::max)
            }
        }
    }
}

fn basis_of(part: &Content, counter: &Counter) -> Basis {
    match part {
        Content::Text(_) | Content::Call(_) => Basis::Counted,
        Content::Image(image) if counter.image(image).is_some() => Basis::Counted,
        Content::Result(result) => {
            result.content.iter().map(|inner| basis_of(inner, counter)).max().unwrap_or(Basis::Counted)
        }
        Content::Reasoning(_) | Content::Update(_) => Basis::Guessed,
        Content::Opaque(kind, _) if SMALL_OPAQUE_KINDS.contains(&&**kind) => Basis::Guessed,
        Content::Image(_) | Content::Opaque(..) => Basis::Unknown,
    }
}

/// Counts each item at most once.
pub(crate) struct Sizes<'a> {
    pub items: Cow<'a, [Item<'a>]>,
    pub counter: Counter,
    /// The provider's server does the clearing. It takes the oldest results, small ones too, and leaves no notes.
    pub is_steered: bool,
    counted: Vec<Cell<Option<u64>>>,
    placeholder: OnceCell<u64>,
}

impl<'a> Sizes<'a> {
    pub fn new(items: Cow<'a, [Item<'a>]>, counter: Counter) -> Self {
        Self {
            counted: vec![Cell::new(None); items.len()],
            items,
            counter,
            is_steered: false,
            placeholder: OnceCell::new(),
        }
    }

    pub fn extend(&mut self, more: &[Item<'a>]) {
        self.items.to_mut().extend(more);
        self.counted.resize(self.items.len(), Cell::new(None));
    }

    /// What clearing the item gives back.
    pub fn gain(&self, index: usize) -> u64 {
        self.tokens(index).saturating_sub(self.cleared_tokens(index))
    }

    /// The item's size when it is cleared.
    pub fn cleared_tokens(&self, index: usize) -> u64 {
        self.items[index].traits.note.map_or_else(|| self.placeholder(), |note| note.tokens)
    }

    /// The same where the provider's count of the item is `reported`. If that is denser than ours, so is its note.
    pub fn cleared_tokens_by(&self, index: usize, reported: u64) -> u64 {
        let Some(note) = self.items[index].traits.note else { return self.placeholder().min(reported) };
        // A size beyond what tokenizers differ by is a document's, and says nothing of the note.
        let density = (reported as f64 / self.tokens(index) as f64).clamp(1.0, *TOKENIZERS_DIFFER_BY.end());
        ((note.tokens as f64 * density).round() as u64).min(reported)
    }

    /// Counts every item.
    pub fn total(&self) -> u64 {
        (0..self.items.len()).map(|index| self.tokens(index)).sum()
    }

    pub fn placeholder(&self) -> u64 {
        *self.placeholder.get_or_init(|| self.counter.text(PLACEHOLDER.into()) as u64)
    }

    #[inline]
    pub fn tokens(&self, index: usize) -> u64 {
        match (self.items[index].source, self.counted[index].get()) {
            (Source::Tokens(tokens), _) | (_, Some(tokens)) => tokens,
            (source, None) => {
                let tokens = self.count(source) as u64;
                self.counted[index].set(Some(tokens));
                tokens
            }
        }
    }

    fn count(&self, source: Source) -> i64 {
        let counter = &self.counter;
        match source {
            Source::Tokens(tokens) => tokens as i64,
            Source::Text(text) => counter.text(text.into()),
            Source::Part(part) => counter.weigh(part),
            Source::Preamble { conversation, .. } => {
                let loaded = conversation.tools.iter().filter(|tool| tool.kind != ToolKind::Deferred);
                let tools = loaded.map(|tool| {
                    counter.text(tool.name) + counter.text(tool.description) + counter.compact_json(tool.schema)
                });
                let system = conversation.system_messages().flat_map(|message| &message.parts);
                tools.chain(system.map(|part| counter.weigh(part))).sum()
            }
        }
    }

    /// Whether clearing the item makes it smaller, counting no more of it than shows that. The provider's server
    /// cannot be told to pass over a small one.
    pub fn can_be_cleared(&self, index: usize) -> bool {
        if self.is_steered || self.items[index].traits.note.is_some() {
            return true;
        }
        if let Source::Tokens(tokens) = self.items[index].source {
            return tokens > self.placeholder();
        }
        // Gemini's structured result is replaced by an object, not by the bare placeholder.
        if matches!(self.items[index].part(), Some(Content::Result(result)) if result.structure().is_some()) {
            return self.tokens(index) > self.placeholder() + OBJECT_FRAMING;
        }
        let text = match (self.counted[index].get(), self.items[index].source) {
            (None, Source::Text(text)) => Some(text.into()),
            (None, Source::Part(Content::Result(result))) => crate::conversation::texts(&result.content).next(),
            _ => None,
        };
        text.is_some_and(|text| self.counter.exceeds(text, self.placeholder() as i64))
            || self.tokens(index) > self.placeholder()
    }
}
