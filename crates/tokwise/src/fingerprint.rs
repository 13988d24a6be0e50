//! Hashes that tell whether a conversation has changed. They ignore JSON spelling and cache marks.
//!
//! Stored reports and pruning states hold them, so a change here needs a new version of those formats.

use serde::{Deserialize, Serialize};

use crate::conversation::{Call, Content, Conversation, Message, Settings, ToolChoice, ToolResult};
use crate::json::{Document, Text, chain, reread};

pub(crate) fn of_all(hashes: impl IntoIterator<Item = u64>) -> u64 {
    hashes.into_iter().fold(0, chain)
}

fn of_json(raw: &str) -> u64 {
    reread(raw, |value| value.fingerprint())
}

fn of_optional(text: Option<Text>) -> u64 {
    text.map_or(0, Text::fingerprint)
}

/// The parts of a request that come before its messages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Preamble {
    pub tools: u64,
    pub system: u64,
    pub settings: u64,
}

impl Conversation<'_> {
    pub(crate) fn preamble_fingerprint(&self) -> Preamble {
        // The JSON of a namespace holds that of its tools.
        let tools = self.tools.iter().filter(|tool| tool.namespace.is_none()).map(|tool| match tool.raw {
            "" => of_all([tool.name.fingerprint(), tool.description.fingerprint(), of_json(tool.schema)]),
            raw => of_json(raw),
        });
        Preamble {
            tools: of_all(tools),
            system: of_all(self.system_messages().map(Message::fingerprint)),
            settings: self.settings.fingerprint(),
        }
    }

    /// Everything before the message at index `messages`.
    pub(crate) fn fingerprint(&self, messages: usize) -> u64 {
        let Preamble { tools, system, settings } = self.preamble_fingerprint();
        of_all(
            [tools, system, settings].into_iter().chain(self.messages.iter().take(messages).map(Message::fingerprint)),
        )
    }
}

impl Settings<'_> {
    pub(crate) fn fingerprint(&self) -> u64 {
        let choice = match self.tool_choice {
            ToolChoice::Auto => 0,
            ToolChoice::Any => 1,
            ToolChoice::Named(name) => name.fingerprint(),
        };
        let flags = [self.one_call_at_a_time, self.has_task_budget].map(u64::from);
        let options = [self.response_format, self.reasoning, self.server_state].map(of_json);
        of_all(flags.into_iter().chain(options).chain([choice]))
    }
}

impl Message<'_> {
    pub(crate) fn fingerprint(&self) -> u64 {
        of_all(
            [self.role as u64, of_optional(self.name)].into_iter().chain(self.parts.iter().map(Content::fingerprint)),
        )
    }
}

impl Content<'_> {
    pub(crate) fn fingerprint(&self) -> u64 {
        match self {
            Self::Text(text) => text.fingerprint(),
            Self::Image(image) => image.fingerprint(),
            Self::Call(call) => chain(of_optional(call.id), call.intent()),
            Self::Result(result) => chain(result.slot_fingerprint(), result.payload_fingerprint()),
            Self::Reasoning(reasoning) => chain(reasoning.summary.fingerprint(), reasoning.cipher.fingerprint()),
            Self::Update(update) => of_json(update.raw),
            Self::Opaque(_, raw) => of_json(raw),
        }
    }
}

impl Call<'_> {
    /// The same for two calls that ask for the same thing.
    pub(crate) fn intent(&self) -> u64 {
        let arguments = self.arguments.decode();
        let parsed = Document::of(&arguments).map(|document| document.root().fingerprint());
        chain(self.name.fingerprint(), parsed.unwrap_or_else(|_| self.arguments.fingerprint()))
    }
}

impl ToolResult<'_> {
    /// What stays when the result is cleared.
    pub(crate) fn slot_fingerprint(&self) -> u64 {
        of_all([of_optional(self.id), of_optional(self.name), self.is_error.into()])
    }

    pub(crate) fn payload_fingerprint(&self) -> u64 {
        of_all(self.structure().map(of_json).into_iter().chain(self.content.iter().map(Content::fingerprint)))
    }
}
