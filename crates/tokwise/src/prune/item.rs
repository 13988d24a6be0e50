//! What a policy sees of a conversation, and sizes that are counted only when asked for.

use std::borrow::Cow;
use std::cell::{Cell, OnceCell};

use super::PLACEHOLDER;
use crate::conversation::{Content, Conversation, ToolKind};
use crate::count::Counter;
use crate::json::{Text, chain};

/// The most tokens that `{"output": "…"}` takes around its string.
const OBJECT_FRAMING: u64 = 8;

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
    pub(super) fn is_result(self) -> bool {
        matches!(self, Self::Result | Self::KeptResult)
    }
}

/// One block of a conversation, in the order that the model reads them.
#[derive(Clone, Copy, Debug)]
pub struct Item<'a> {
    pub(crate) kind: Kind,
    pub(crate) source: Source<'a>,
    pub(crate) identity: Option<Identity>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Source<'a> {
    Tokens(u64),
    Text(&'a str),
    Part(&'a Content<'a>),
    Preamble(&'a Conversation<'a>),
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
        Self { kind, source: Source::Tokens(tokens.min(1 << 36)), identity: None }
    }

    /// An item that is counted if the policy needs its size.
    pub fn text(kind: Kind, text: &'a str) -> Self {
        Self { kind, source: Source::Text(text), identity: None }
    }

    /// Gives it a number that changes whenever the item does, by which a state then knows it.
    #[must_use]
    pub fn with_id(self, id: u64) -> Self {
        Self { identity: Some(Identity { slot: id, payload: id }), ..self }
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
            Source::Preamble(conversation) => whole(conversation.fingerprint(0)),
        })
    }
}

/// Counts each item at most once.
pub(crate) struct Sizes<'a> {
    pub items: Cow<'a, [Item<'a>]>,
    pub counter: Counter,
    counted: Vec<Cell<Option<u64>>>,
    placeholder: OnceCell<u64>,
}

impl<'a> Sizes<'a> {
    pub fn new(items: Cow<'a, [Item<'a>]>, counter: Counter) -> Self {
        Self { counted: vec![Cell::new(None); items.len()], items, counter, placeholder: OnceCell::new() }
    }

    /// Takes a list that starts with its own.
    pub fn extend(&mut self, items: Cow<'a, [Item<'a>]>) {
        self.counted.resize(items.len(), Cell::new(None));
        self.items = items;
    }

    /// What clearing the item gives back.
    pub fn gain(&self, index: usize) -> u64 {
        self.tokens(index).saturating_sub(self.placeholder())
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
            Source::Preamble(conversation) => {
                let tools = conversation.tools.iter().filter(|tool| tool.kind != ToolKind::Deferred);
                let tools = tools.map(|tool| {
                    counter.text(tool.name) + counter.text(tool.description) + counter.compact_json(tool.schema)
                });
                tools
                    .chain(
                        conversation
                            .system_messages()
                            .flat_map(|message| &message.parts)
                            .map(|part| counter.weigh(part)),
                    )
                    .sum()
            }
        }
    }

    /// Whether clearing the item makes it smaller, counting no more of it than shows that.
    pub fn shrinks(&self, index: usize) -> bool {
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
