//! An estimate of a chat template's prompt, for the families whose vocabulary is not built in.

use super::{Counter, Prompt, ShareKind, Size, Tally, openai, reasoning};
use crate::conversation::{Call, Message, Role, Tool, ToolChoice, ToolKind, ToolResult, texts};
use crate::json::{Style, Text, reread};
use crate::models::{ReadReasoning, ShownTools, TemplateFraming, ToolSpelling};
use crate::{Api, Encoding};

/// OpenAI's vocabularies put up to this many digits in a token.
const DIGITS_PER_TOKEN: usize = 3;

/// The keywords that [`ToolSpelling::Stripped`] leaves out.
const ANNOTATIONS: &[&str] = &["$schema", "title", "format", "default", "additionalProperties", "minimum", "maximum"];

struct Writer<'w, 'p, 'a> {
    prompt: &'w Prompt<'p, 'a>,
    counter: &'w Counter,
    constants: &'w TemplateFraming,
}

pub(super) fn count<'a>(prompt: &Prompt<'_, 'a>, constants: &TemplateFraming, tally: &mut Tally<'a>) {
    let writer = Writer { prompt, counter: prompt.counter, constants };
    writer.preamble(tally);
    writer.history(tally);
}

/// The tokens of one more message of the user.
pub(super) fn draft_tokens(counter: &Counter, constants: &TemplateFraming, text: &str) -> i64 {
    constants.message + fresh(counter, constants, text)
}

impl<'p, 'a> Writer<'_, 'p, 'a> {
    fn preamble(&self, tally: &mut Tally<'a>) {
        let conversation = self.prompt.conversation;
        tally.add(None, ShareKind::Messages, self.constants.request);
        if conversation.api == Some(Api::OpenAiResponses) {
            tally.add(None, ShareKind::Messages, self.constants.on_responses);
        }
        let tools: Vec<&Tool> = conversation.tools.iter().filter(|tool| self.is_shown(tool)).collect();
        let tools_are_system = self.constants.tools_are_system && !tools.is_empty();
        let has_system = tools_are_system || conversation.system_messages().next().is_some();
        let framing = if has_system { self.constants.system } else { self.constants.default_system };
        let own_text = conversation.system.as_ref().map_or(0, |system| self.said(system));
        tally.add(None, ShareKind::System, framing + own_text);
        if !conversation.settings.documents.is_empty() {
            tally.add(None, ShareKind::Messages, self.counter.compact_json(conversation.settings.documents));
        }
        tally.add(None, ShareKind::ToolDefinitions, self.tools(&tools) + self.schema());
    }

    fn tools(&self, shown: &[&Tool]) -> i64 {
        if shown.is_empty() {
            return 0;
        }
        self.constants.tools + shown.iter().map(|tool| self.constants.each_tool + self.definition(tool)).sum::<i64>()
    }

    fn is_shown(&self, tool: &Tool) -> bool {
        let settings = &self.prompt.conversation.settings;
        let is_passed_over = matches!(settings.tool_choice, ToolChoice::Named(name) if !name.is(&tool.name.decode()));
        let is_offered = match self.constants.shown_tools {
            ShownTools::All => true,
            ShownTools::UnlessForbidden => !settings.forbids_calls,
            ShownTools::Callable => !settings.forbids_calls && !is_passed_over,
        };
        // A template cannot put off a definition, so a deferred tool is shown like any other.
        is_offered && !matches!(tool.kind, ToolKind::Server | ToolKind::Namespace)
    }

    fn definition(&self, tool: &Tool) -> i64 {
        self.counter.rendered("tool", tool.inputs(), || {
            let text = match self.constants.tool_spelling {
                ToolSpelling::Spaced => as_json(tool, Style::SPACED),
                ToolSpelling::Compact => as_json(tool, Style::COMPACT),
                ToolSpelling::Stripped => as_json(tool, Style { without: ANNOTATIONS, ..Style::COMPACT }),
                ToolSpelling::Typescript => openai::declaration(tool, true, self.counter),
            };
            fresh(self.counter, self.constants, &text)
        })
    }

    fn schema(&self) -> i64 {
        let format = self.prompt.conversation.settings.response_format;
        if format.is_empty() || !self.constants.shows_schema {
            return 0;
        }
        self.constants.schema + self.counter.compact_json(&super::schema::in_format(format))
    }

    fn history(&self, tally: &mut Tally<'a>) {
        let messages = self.prompt.messages;
        let reasoning_is_read_from = self.reasoning_is_read_from();
        let mut previous_role = self.prompt.conversation.system.as_ref().map(|system| system.role);
        let mut answer_has_calls = false;
        for (index, message) in messages.iter().enumerate() {
            let kind = if message.role == Role::System { ShareKind::System } else { ShareKind::Messages };
            tally.add(index, kind, self.framing(message, previous_role) + self.said(message));
            answer_has_calls &= message.role == Role::Assistant;
            for call in message.calls() {
                let opening = if answer_has_calls { 0 } else { self.constants.calls };
                tally.add(index, ShareKind::Calls, opening + self.call(call));
                answer_has_calls = true;
            }
            for each in self.prompt.results(index) {
                tally.add_result(index, each.tool, self.result(each.result));
            }
            if message.has_update() {
                tally.add_update(index, self.tools(&message.added_tools().collect::<Vec<_>>()));
            }
            if index >= reasoning_is_read_from {
                self.add_reasoning(index, tally);
            }
            previous_role = Some(message.role);
        }
    }

    fn framing(&self, message: &Message, previous_role: Option<Role>) -> i64 {
        match (previous_role, message.role) {
            // The preamble holds the framing of the system prompt.
            (None, Role::System) => 0,
            // Responses spreads one answer over several items.
            (Some(Role::Assistant), Role::Assistant) => 0,
            (_, Role::Assistant) => self.constants.answer,
            (_, Role::System) => self.constants.message,
            _ if message.is_user_turn() => self.constants.message,
            // Results have a framing of their own.
            _ => 0,
        }
    }

    fn said(&self, message: &Message) -> i64 {
        let without_thoughts = |text| if message.role == Role::Assistant { Spoken::of(text).rest } else { text };
        texts(&message.parts).map(|text| self.text(without_thoughts(text))).sum()
    }

    fn call(&self, call: &Call) -> i64 {
        let tags = self.counter.rendered("arguments", [call.arguments], || {
            self.constants.each_argument * reread(&call.arguments.decode(), |json| json.members().count()) as i64
        });
        self.constants.call + self.text(call.name) + self.text(call.arguments) + tags
    }

    fn result(&self, result: &ToolResult) -> i64 {
        self.constants.result + result.texts().map(|text| self.text(text)).sum::<i64>()
    }

    /// The index of the first message whose reasoning is in the prompt.
    fn reasoning_is_read_from(&self) -> usize {
        let conversation = self.prompt.conversation;
        let reads_all = match self.constants.reads_reasoning {
            ReadReasoning::OpenTurn => false,
            ReadReasoning::AllWithTools => !conversation.tools.is_empty(),
            ReadReasoning::All => true,
        };
        if reads_all || conversation.settings.keeps_reasoning { 0 } else { reasoning::open_turn(self.prompt.messages) }
    }

    fn add_reasoning(&self, index: usize, tally: &mut Tally<'a>) {
        let message = &self.prompt.messages[index];
        if message.role != Role::Assistant {
            return;
        }
        let in_tags = texts(&message.parts).map(|text| Spoken::of(text).thoughts);
        let spelled_out: i64 = message.plain_reasoning.iter().copied().chain(in_tags).map(|text| self.text(text)).sum();
        if spelled_out > 0 {
            return tally.add_reasoning(index, Size::Known(spelled_out));
        }
        // A summary on Responses is not what the model reads. Without its cipher, the gauge names it as uncounted.
        let is_summarised = self.prompt.conversation.api == Some(Api::OpenAiResponses);
        for block in message.reasoning().filter(|block| !(is_summarised && block.cipher.is_empty())) {
            tally.add_reasoning(index, Size::Guessed(self.counter.weigh_reasoning(block)));
        }
    }

    fn text(&self, text: Text) -> i64 {
        let digits = if must_split_digits(self.counter, self.constants) {
            self.counter.rendered("digits", [text], || joined_digits(&text.decode()))
        } else {
            0
        };
        self.counter.text(text) + digits
    }
}

/// Counts a text without remembering it.
fn fresh(counter: &Counter, constants: &TemplateFraming, text: &str) -> i64 {
    counter.fresh(text) + if must_split_digits(counter, constants) { joined_digits(text) } else { 0 }
}

/// A tokenizer that the user brought is the model's own, and needs no correction.
fn must_split_digits(counter: &Counter, constants: &TemplateFraming) -> bool {
    constants.splits_digits && matches!(counter.tokenizer.encoding(), Some(Encoding::O200kBase | Encoding::Cl100kBase))
}

/// The tokens that OpenAI's vocabularies save by joining digits.
fn joined_digits(text: &str) -> i64 {
    let numbers = text.as_bytes().split(|byte| !byte.is_ascii_digit());
    numbers.map(|digits| digits.len() - digits.len().div_ceil(DIGITS_PER_TOKEN)).sum::<usize>() as i64
}

fn as_json(tool: &Tool, style: Style) -> String {
    let gap = if style.spaced { " " } else { "" };
    let name = style.quote(&tool.name.decode());
    let description = style.quote(&tool.description.decode());
    let parameters = reread(tool.schema, |schema| style.write(schema));
    format!(r#"{{"name":{gap}{name},{gap}"description":{gap}{description},{gap}"parameters":{gap}{parameters}}}"#)
}

/// A text of an answer, taken apart.
struct Spoken<'a> {
    /// The `<think>` block that opens it, which templates treat as its reasoning.
    thoughts: Text<'a>,
    rest: Text<'a>,
}

impl<'a> Spoken<'a> {
    fn of(text: Text<'a>) -> Self {
        let halves = text.spelling().strip_prefix("<think>").and_then(|rest| rest.split_once("</think>"));
        let Some((thoughts, rest)) = halves else { return Self { thoughts: Text::default(), rest: text } };
        let spelled_alike = if matches!(text, Text::Plain(_)) { Text::Plain } else { Text::Escaped };
        Self { thoughts: spelled_alike(thoughts), rest: spelled_alike(rest) }
    }
}
