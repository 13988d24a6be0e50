//! OpenAI's framing, for Chat Completions and Responses.

mod typescript;

use super::{Answered, Counter, Prompt, ReportedAnswer, ShareKind, Size, Tally, concatenated};
use crate::Api;
use crate::conversation::{Call, Content, Message, Reasoning, Role, Tool, ToolChoice, ToolKind, texts};
use crate::json::{Document, Style, Text, reread};
use crate::models::OpenAiFraming;

/// A message's start, role, separator and end.
pub(super) const MESSAGE: i64 = 4;

/// Keywords of a response schema that only steer decoding.
const UNSHOWN: &[&str] = &[
    "additionalProperties",
    "required",
    "$schema",
    "format",
    "default",
    "pattern",
    "multipleOf",
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "minItems",
    "maxItems",
    "minLength",
    "maxLength",
];

struct Writer<'w, 'p, 'a> {
    prompt: &'w Prompt<'p, 'a>,
    counter: &'w Counter,
    constants: &'w OpenAiFraming,
    is_chat: bool,
}

pub(super) fn count<'a>(prompt: &Prompt<'_, 'a>, constants: &OpenAiFraming, tally: &mut Tally<'a>) {
    let is_chat = prompt.conversation.api != Some(Api::OpenAiResponses);
    let writer = Writer { prompt, counter: prompt.counter, constants, is_chat };
    tally.add(None, ShareKind::Messages, constants.reply_header);
    tally.add(None, ShareKind::ToolDefinitions, writer.definitions());
    if let Some(system) = &prompt.conversation.system {
        tally.add(None, ShareKind::System, writer.said(system, 0));
    }
    writer.history(tally);
}

impl<'a> Writer<'_, '_, 'a> {
    /// The tools, the tool choice and the response schema.
    fn definitions(&self) -> i64 {
        let (conversation, headed) = (self.prompt.conversation, self.constants.has_tool_headings);
        let tools: Vec<&Tool> = conversation
            .tools
            .iter()
            .filter(|tool| matches!(tool.kind, ToolKind::Function | ToolKind::Custom))
            .collect();
        let format = conversation.settings.response_format;
        let mut tokens = match (tools.is_empty(), self.is_chat) {
            (true, _) if format.is_empty() => return 0,
            (true, _) => 0,
            (false, true) => self.constants.chat_tools,
            (false, false) => {
                if headed {
                    8
                } else {
                    -3
                }
            }
        };
        let forced = match (conversation.settings.tool_choice, &tools[..]) {
            (ToolChoice::Named(name), [_, ..]) => Some(name),
            (ToolChoice::Any, [only]) if !self.is_chat => Some(only.name),
            _ => None,
        };
        tokens +=
            forced.filter(|_| !headed).map_or(0, |name| 4 + self.counter.joined(&[" to=functions.".into(), name]));
        if !format.is_empty() {
            tokens += self.schema_name();
            tokens += match (headed, self.is_chat, tools.is_empty()) {
                (true, true, true) => -1,
                (false, true, false) => -4,
                (false, false, true) => 1,
                _ => 0,
            };
        }
        // On Chat the sections join the opening system message, or else are a message of their own.
        let system = conversation.system_messages().next().filter(|_| self.is_chat);
        let lead = system.map(|message| texts(&message.parts).last().unwrap_or_default());
        if self.is_chat && lead.is_none() {
            tokens += if headed { 1 } else { MESSAGE };
        }
        let inputs = tools.iter().flat_map(|tool| tool.inputs()).chain([format.into()]).chain(lead);
        let sections = self.counter.rendered(if self.is_chat { "chat tools" } else { "tools" }, inputs, || {
            let sections = [lead.map(|text| text.decode().into_owned()), self.tools_text(&tools), schema_text(format)];
            self.counter.fresh(&sections.into_iter().flatten().collect::<Vec<_>>().join("\n\n"))
        });
        tokens + sections - lead.map_or(0, |text| self.counter.text(text))
    }

    fn tools_text(&self, tools: &[&Tool]) -> Option<String> {
        let declarations: Vec<String> =
            tools.iter().map(|tool| typescript::declaration(tool, self.is_chat, self.counter)).collect();
        let body = declarations.join("\n\n");
        (!tools.is_empty()).then(|| match self.constants.has_tool_headings {
            true => format!("# Tools\n\n### Tool definitions\n{body}"),
            false => {
                format!("# Tools\n\n## functions\n\nnamespace functions {{\n\n{body}\n\n}} // namespace functions")
            }
        })
    }

    /// Chat names the response schema in the header of each answer.
    fn schema_name(&self) -> i64 {
        let format = self.prompt.conversation.settings.response_format;
        if format.is_empty() || !self.is_chat {
            0
        } else {
            2 + reread(format, |json| self.counter.text(json.get("name").text().unwrap_or_default()))
        }
    }

    fn said(&self, message: &Message, schema_name: i64) -> i64 {
        let name = message.name.map_or(0, |name| 1 + self.counter.text(name));
        let answer = self.constants.channel + 2 * i64::from(message.is_commentary) + schema_name;
        let text: i64 = texts(&message.parts).map(|text| self.counter.text(text)).sum();
        MESSAGE + name + text + if message.role == Role::Assistant { answer } else { 0 }
    }

    fn history(&self, tally: &mut Tally<'a>) {
        let (messages, schema_name) = (self.prompt.messages, self.schema_name());
        let context = reread(self.prompt.conversation.settings.reasoning, |json| json.get("context").word());
        let keeps = context == "all_turns" || (self.constants.keeps_reasoning && context != "current_turn");
        let read_from = if keeps { 0 } else { messages.iter().rposition(Message::is_user_turn).unwrap_or(0) };
        let answer = self.prompt.reported.map_or(0..0, |report| {
            let rest = messages.iter().skip(report.first_message);
            report.first_message
                ..report.first_message + rest.take_while(|message| message.role == Role::Assistant).count()
        });
        let mut unspent_report = self.prompt.reported;

        let (mut calls, mut results) = (Vec::new(), Vec::new());
        for (index, message) in messages.iter().enumerate() {
            calls.extend(message.calls());
            results.extend(self.prompt.results(index));
            let is_said = |part: &Content| match part {
                Content::Text(text) => !text.is_empty() || message.calls().next().is_none(),
                Content::Image(_) | Content::Opaque(..) => matches!(message.role, Role::User | Role::System),
                _ => false,
            };
            if message.parts.iter().any(is_said) {
                let kind = if message.role == Role::System { ShareKind::System } else { ShareKind::Messages };
                tally.add(index, kind, self.said(message, schema_name));
            }
            for reasoning in message.reasoning().filter(|_| index >= read_from) {
                let (tokens, is_guess) = match answer.contains(&index) {
                    true => unspent_report
                        .take()
                        .map_or((2, false), |report| self.reported_reasoning(report, &messages[answer.clone()])),
                    false => (self.guessed_reasoning(reasoning), true),
                };
                tally.add_reasoning(index, if is_guess { Size::Guessed(tokens) } else { Size::Known(tokens) });
            }
            // Neighbouring calls were made at once, and so are their results.
            let next = messages.get(index + 1).and_then(|next| next.parts.first());
            if !calls.is_empty() && !matches!(next, Some(Content::Call(_))) {
                tally.add(index, ShareKind::Calls, self.calls(&std::mem::take(&mut calls)));
            }
            if !matches!(next, Some(Content::Result(_))) {
                self.results(&std::mem::take(&mut results), tally);
            }
        }
    }

    /// The calls of one answer, with the framing of their results.
    fn calls(&self, calls: &[&Call]) -> i64 {
        let (counter, headed, many) = (self.counter, self.constants.has_tool_headings, calls.len() as i64);
        if self.is_chat && many > 1 {
            let wrapped =
                counter.rendered("parallel", calls.iter().flat_map(|call| [call.name, call.arguments]), || {
                    let recipient = |call: &Call| Style::COMPACT.quote(&format!("functions.{}", call.name.decode()));
                    let uses = calls.iter().map(|call| {
                        format!(r#"{{"recipient_name":{},"parameters":{}}}"#, recipient(call), compact(call.arguments))
                    });
                    counter.fresh(&format!(r#"{{"tool_uses":[{}]}}"#, uses.collect::<Vec<_>>().join(",")))
                });
            return wrapped + if headed { 26 } else { 20 };
        }
        let each = calls.iter().map(|call| match self.is_chat {
            true => {
                let arguments =
                    counter.rendered("arguments", [call.arguments], || counter.fresh(&compact(call.arguments)));
                self.recipient(call) + arguments + if headed { self.recipient(call) } else { counter.text(call.name) }
            }
            false => 2 * self.recipient(call) + counter.text(call.arguments),
        });
        each.sum::<i64>()
            + match calls {
                [_, _, ..] if headed => 22 + 12 * many,
                _ if self.is_chat => self.constants.chat_call,
                [only] if only.is_stored => self.constants.responses_call + self.constants.stored_call,
                _ => self.constants.responses_call * many,
            }
    }

    fn recipient(&self, call: &Call) -> i64 {
        self.counter.joined(&["functions.".into(), call.name])
    }

    fn results(&self, results: &[Answered<'_, 'a>], tally: &mut Tally<'a>) {
        let texts = |each: &Answered<'_, 'a>| each.result.texts().collect::<Vec<_>>();
        if !self.is_chat || results.len() < 2 {
            return results
                .iter()
                .for_each(|each| tally.add_result(each.message, each.tool, self.counter.joined(&texts(each))));
        }
        // Chat joins them in one JSON array of strings.
        let inputs = results.iter().flat_map(|each| each.result.texts().chain([Text::default()]));
        let tokens = self.counter.rendered("results", inputs, || {
            let quoted: Vec<String> =
                results.iter().map(|each| Style::COMPACT.quote(&concatenated(&texts(each)))).collect();
            self.counter.fresh(&format!("[{}]", quoted.join(", ")))
        });
        tally.add_results(results, tokens);
    }

    fn guessed_reasoning(&self, reasoning: &Reasoning) -> i64 {
        match reasoning.cipher.decode().len() as i64 {
            0 => 2 + self.counter.text(reasoning.summary),
            length => ((length - 850) * 2 / 13).max(2),
        }
    }

    /// The size of an answer's reasoning, and whether it is a guess.
    fn reported_reasoning(&self, report: ReportedAnswer, answer: &[Message]) -> (i64, bool) {
        let guess = || answer.iter().flat_map(Message::reasoning).map(|each| self.guessed_reasoning(each)).sum();
        let Some(least) = report.reasoning_tokens.map(|tokens| tokens as i64 + 2) else { return (guess(), true) };
        if !self.constants.rounds_reasoning {
            return (least, false);
        }
        // What the output leaves over is exact, unless the output is rounded too.
        let visible = answer.iter().flat_map(|message| &message.parts).map(|part| match part {
            Content::Call(call) => self.recipient(call) + self.counter.text(call.arguments) + 10,
            Content::Text(text) => self.counter.text(*text) + MESSAGE,
            _ => 0,
        });
        let left = report.output_tokens.unwrap_or(0) as i64 - visible.sum::<i64>();
        (if left > least { left } else { guess() }.clamp(least, least + 63), left <= least)
    }
}

fn compact(arguments: Text) -> String {
    let text = arguments.decode();
    Document::of(&text).map_or_else(|_| Style::COMPACT.quote(&text), |document| Style::COMPACT.write(document.root()))
}

fn schema_text(format: &str) -> Option<String> {
    reread(format, |json| {
        let schema = Style { ascii: true, without: UNSHOWN, ..Style::COMPACT }.write(json.some()?.get("schema"));
        let description = typescript::comment(&json.get("description").word());
        Some(format!("# Response Formats\n\n## {}\n\n{description}{schema}", json.get("name").word()))
    })
}
