//! How a conversation becomes input tokens, vendor by vendor.
//!
//! No vendor publishes its rendering. These rules reproduce recorded counts, and need not be the real text.
//! Their constants are in the catalogue. `docs/accuracy.md` says which rules the recordings confirm, and
//! `docs/families.md` how near the estimates for other families come.

mod anthropic;
mod counter;
mod gemini;
mod openai;
mod reasoning;
mod schema;
mod tally;
mod template;

pub(crate) use counter::{Counter, Counts, concatenated};
pub use tally::ShareKind;
pub(crate) use tally::{Portion, Size, Tally};

use crate::conversation::{Content, Conversation, Message, Reasoning, Role, ToolResult};
use crate::json::{Style, Text, reread};
use crate::models::Framing;

/// Ciphertext holds a token of reasoning in about this many characters, whichever vendor sealed it.
const CIPHER_CHARACTERS_PER_TOKEN: i64 = 5;

/// The start of a conversation, and what to count it with.
pub(crate) struct Prompt<'p, 'a> {
    pub conversation: &'p Conversation<'a>,
    pub messages: &'p [Message<'a>],
    pub counter: &'p Counter,
    /// For each message, the names of the tools whose results it holds.
    pub tool_names: &'p [Vec<Text<'a>>],
    pub reported: Option<ReportedAnswer>,
}

/// What the provider said of one answer. It tells the size of reasoning that the body holds only in cipher.
#[derive(Clone, Copy)]
pub(crate) struct ReportedAnswer {
    /// The index of the message that opens the answer.
    pub first_message: usize,
    /// All that the model wrote, reasoning included.
    pub output_tokens: Option<u64>,
    pub reasoning_tokens: Option<u64>,
    pub was_streamed: bool,
    /// The bytes of its text, by which an edit to it is noticed.
    pub text_bytes: Option<u64>,
}

/// A result, with the index of its message and the name of its tool.
#[derive(Clone, Copy)]
struct Answered<'p, 'a> {
    message: usize,
    tool: Text<'a>,
    result: &'p ToolResult<'a>,
}

impl<'p, 'a> Prompt<'p, 'a> {
    pub fn tally(&self) -> Tally<'a> {
        let mut tally = Tally::default();
        let framing = self.counter.catalogue.framing(&self.counter.model);
        match framing {
            Framing::OpenAi(constants) => openai::count(self, constants, &mut tally),
            Framing::Anthropic(constants) => anthropic::count(self, constants, &mut tally),
            Framing::Gemini(constants) => gemini::count(self, constants, &mut tally),
            Framing::Template(constants) => template::count(self, constants, &mut tally),
        }
        if !matches!(framing, Framing::Template(_)) {
            reasoning::add_plain(self, &mut tally);
        }
        reasoning::name_sealed(self, &mut tally);
        if let Some(whole) = self.counter.tokenizer.count_prompt(self.conversation, self.messages.len()) {
            tally.scale_to(self.counter.accept(whole));
        }
        self.add_images(&mut tally);
        tally
    }

    /// The tokens of an answer that the server holds and puts before these messages, from what was reported for it.
    pub fn stored_answer(&self, output_tokens: i64, reasoning_tokens: i64) -> i64 {
        match self.counter.catalogue.framing(&self.counter.model) {
            Framing::OpenAi(constants) => openai::stored_answer(self, constants, output_tokens, reasoning_tokens),
            // What a gateway or another vendor keeps of an answer is not known.
            Framing::Anthropic(_) | Framing::Gemini(_) | Framing::Template(_) => output_tokens,
        }
    }

    fn add_images(&self, tally: &mut Tally<'a>) {
        for (index, message) in self.messages.iter().enumerate() {
            let mut add = |parts: &[Content], kind: ShareKind, tool: Option<Text<'a>>| {
                for part in parts {
                    if let Content::Image(image) = part
                        && let Some(tokens) = self.counter.image(image)
                    {
                        tally.portions.push(Portion { message: Some(index), kind, tool, tokens, is_guess: true });
                    }
                }
            };
            for each in self.results(index) {
                add(&each.result.content, ShareKind::Results, Some(each.tool));
            }
            add(&message.parts, ShareKind::Images, None);
        }
    }

    fn results(&self, message: usize) -> impl Iterator<Item = Answered<'p, 'a>> + use<'p, 'a> {
        let named = self.messages[message].results().zip(&self.tool_names[message]);
        named.map(move |(result, &tool)| Answered { message, tool, result })
    }

    /// The report, if the message at this index opens the answer that it was given for.
    fn report_on(&self, message: usize) -> Option<ReportedAnswer> {
        self.reported.filter(|answer| answer.first_message == message)
    }
}

/// The tokens of one more user message with this text, after a message of the role `last`.
pub(crate) fn draft_tokens(counter: &Counter, last: Option<Role>, text: &str) -> i64 {
    match counter.catalogue.framing(&counter.model) {
        Framing::OpenAi(_) => openai::MESSAGE + counter.fresh(text),
        Framing::Anthropic(constants) => {
            let said = if constants.has_special_tokens { counter.fresh_inline(text) } else { counter.fresh(text) };
            anthropic::draft_overhead(constants, last) + said
        }
        Framing::Gemini(constants) => constants.role + counter.fresh(text),
        Framing::Template(constants) => template::draft_tokens(counter, constants, text),
    }
}

impl<'a> ToolResult<'a> {
    /// Its text; for a Gemini result that is no single string, its JSON as spelled.
    pub fn texts(&self) -> impl Iterator<Item = Text<'a>> + Clone + '_ {
        crate::conversation::texts(&self.content).chain(self.structure().map(Text::Plain))
    }

    pub fn structure(&self) -> Option<&'a str> {
        self.object.filter(|_| !matches!(self.content.first(), Some(Content::Text(_))))
    }
}

impl Counter {
    /// The tokens of a part on its own, without framing. What cannot be counted weighs nothing.
    pub fn weigh(&self, part: &Content) -> i64 {
        match part {
            Content::Text(text) => self.text(*text),
            Content::Image(image) => self.image(image).unwrap_or(0),
            Content::Call(call) => self.text(call.name) + self.text(call.arguments),
            Content::Result(result) => {
                let structure = result.structure().map_or(0, |raw| self.compact_json(raw));
                structure + result.content.iter().map(|inner| self.weigh(inner)).sum::<i64>()
            }
            Content::Reasoning(reasoning) => self.weigh_reasoning(reasoning),
            Content::Update(update) => {
                let shown = update.tools.iter().filter(|tool| tool.is_shown());
                shown
                    .map(|tool| self.text(tool.name) + self.text(tool.description) + self.compact_json(tool.schema))
                    .sum()
            }
            Content::Opaque(..) => 0,
        }
    }

    fn weigh_reasoning(&self, reasoning: &Reasoning) -> i64 {
        let sealed = reasoning.cipher.spelling().len() as i64 / CIPHER_CHARACTERS_PER_TOKEN;
        self.text(reasoning.summary).max(sealed)
    }

    pub fn compact_json(&self, raw: &str) -> i64 {
        self.rendered("json", [raw.into()], || self.fresh(&reread(raw, |value| Style::COMPACT.write(value))))
    }
}
