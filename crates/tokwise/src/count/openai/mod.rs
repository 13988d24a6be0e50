//! OpenAI's framing, for Chat Completions and Responses.

mod calls;
mod definitions;
mod reasoning;
mod stored;
mod typescript;
mod updates;

pub(super) use stored::stored_answer;
pub(super) use typescript::declaration;

use super::{Counter, Prompt, ShareKind, Tally};
use crate::Api;
use crate::conversation::{Content, Message, Role, texts};
use crate::models::OpenAiFraming;

/// A message's start, role, separator and end.
pub(super) const MESSAGE: i64 = 4;
/// What the channel of a remark between calls takes beyond that of a final answer.
const COMMENTARY: i64 = 2;

struct Writer<'w, 'p, 'a> {
    prompt: &'w Prompt<'p, 'a>,
    counter: &'w Counter,
    constants: &'w OpenAiFraming,
    is_chat: bool,
}

pub(super) fn count<'a>(prompt: &Prompt<'_, 'a>, constants: &OpenAiFraming, tally: &mut Tally<'a>) {
    let writer = Writer::new(prompt, constants);
    tally.add(None, ShareKind::Messages, constants.reply_header);
    tally.add(None, ShareKind::ToolDefinitions, writer.definitions());
    if let Some(system) = &prompt.conversation.system {
        tally.add(None, ShareKind::System, writer.said(system, 0));
    }
    writer.history(tally);
    writer.add_updates(tally);
}

impl<'w, 'p, 'a> Writer<'w, 'p, 'a> {
    fn new(prompt: &'w Prompt<'p, 'a>, constants: &'w OpenAiFraming) -> Self {
        let is_chat = prompt.conversation.api != Some(Api::OpenAiResponses);
        Self { prompt, counter: prompt.counter, constants, is_chat }
    }

    /// A message's text with its framing. `schema_name` is what the response schema adds to an answer's header.
    fn said(&self, message: &Message, schema_name: i64) -> i64 {
        let mut tokens = MESSAGE + self.speaker(message) + self.text_of(message);
        if message.role == Role::Assistant {
            tokens += self.constants.channel + schema_name;
            if message.is_commentary {
                tokens += COMMENTARY;
            }
        }
        tokens
    }

    /// A speaker's name follows the role after a colon, with which it may share a token.
    fn speaker(&self, message: &Message) -> i64 {
        message.name.map_or(0, |name| self.counter.joined(&[":".into(), name]))
    }

    /// Neighbouring text parts join with nothing between them. An image or a file keeps them apart.
    fn text_of(&self, message: &Message) -> i64 {
        let runs = message.parts.split(|part| !matches!(part, Content::Text(_))).filter(|run| !run.is_empty());
        let tokens = |run: &[Content]| match run {
            [Content::Text(only)] => self.counter.text(*only),
            _ => self.counter.joined(&texts(run).collect::<Vec<_>>()),
        };
        runs.map(tokens).sum()
    }

    fn history(&self, tally: &mut Tally<'a>) {
        let messages = self.prompt.messages;
        let schema_name = self.schema_name();
        let mut reasoning = self.reasoning_reader();
        let mut calls = Vec::new();
        let mut results = Vec::new();
        for (index, message) in messages.iter().enumerate() {
            calls.extend(message.calls());
            results.extend(self.prompt.results(index));
            if says_something(message) {
                let kind = if message.role == Role::System { ShareKind::System } else { ShareKind::Messages };
                tally.add(index, kind, self.said(message, schema_name));
            }
            reasoning.add(index, tally);
            // Neighbouring calls were made at once, and so are their results.
            let next = messages.get(index + 1).and_then(|next| next.parts.first());
            if !calls.is_empty() && !matches!(next, Some(Content::Call(_))) {
                tally.add(index, ShareKind::Calls, self.speaker(message) + self.calls(&calls, index));
                calls.clear();
            }
            if !matches!(next, Some(Content::Result(_))) {
                self.add_results(&results, tally);
                results.clear();
            }
        }
    }
}

/// Whether it is a message in the prompt too. Calls, results and reasoning have framings of their own.
fn says_something(message: &Message) -> bool {
    message.parts.iter().any(|part| match part {
        Content::Text(text) => !text.is_empty() || message.calls().next().is_none(),
        Content::Image(_) | Content::Opaque(..) => matches!(message.role, Role::User | Role::System),
        Content::Call(_) | Content::Result(_) | Content::Reasoning(_) | Content::Update(_) => false,
    })
}
