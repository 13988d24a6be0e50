//! Anthropic's framing.
//!
//! Up to Opus 4.7 the prompt behaves as one text, in which a whole tool loop is one assistant turn.
//! From 4.8 on, turns and the outer tags are special tokens, and results are a turn of their own.

use std::ops::Range;

use super::{Answered, Counter, Prompt, ShareKind, Size, Tally, concatenated};
use crate::conversation::{Call, Content, Message, Reasoning, Role, Tool, ToolChoice, ToolKind, texts};
use crate::json::{Style, Text, reread};
use crate::models::AnthropicFraming;

const GAP: Text = Text::Plain("\n\n");
/// The namespace of the tags around calls.
const SPACE: &str = "antml";
/// What the model reads in place of an empty result.
const NO_OUTPUT: &str = "<system>Tool ran without output or errors</system>";

/// What one more user message adds beside its content, after a message of this role.
pub(super) fn draft_overhead(constants: &AnthropicFraming, last: Option<Role>) -> i64 {
    match last {
        // It joins the user's last message, after a blank line.
        Some(Role::User) => 1,
        None | Some(Role::System) => constants.header,
        Some(_) => 2 * constants.header,
    }
}

struct Writer<'w, 'p, 'a> {
    prompt: &'w Prompt<'p, 'a>,
    counter: &'w Counter,
    constants: &'w AnthropicFraming,
}

pub(super) fn count<'a>(prompt: &Prompt<'_, 'a>, constants: &AnthropicFraming, tally: &mut Tally<'a>) {
    let writer = Writer { prompt, counter: prompt.counter, constants };
    writer.preamble(tally);
    writer.history(tally);
}

impl<'p, 'a> Writer<'_, 'p, 'a> {
    /// Tools, system text, schema and the words on thinking follow each other, with a blank line between.
    fn preamble(&self, tally: &mut Tally<'a>) {
        let (conversation, constants) = (self.prompt.conversation, self.constants);
        let settings = &conversation.settings;
        let mut sections = Vec::new();
        if !conversation.tools.is_empty() {
            sections.push((ShareKind::ToolDefinitions, self.tools()));
        }
        let mut system: Vec<Text> = conversation.system_messages().flat_map(|message| texts(&message.parts)).collect();
        if system.iter().any(|text| !text.is_empty()) {
            // Its leading whitespace fuses with a blank line before it.
            let follows_gap = constants.gap_before_system || !sections.is_empty();
            system.splice(..0, follows_gap.then_some(GAP));
            sections.push((ShareKind::System, self.counter.inline(&system) - i64::from(follows_gap)));
        }
        if !settings.response_format.is_empty() {
            let schema = self.counter.rendered("schema", [settings.response_format.into()], || {
                let style = Style { indented: true, ..Style::SPACED };
                self.counter.fresh_inline(&reread(settings.response_format, |format| style.write(format.get("schema"))))
            });
            sections.push((ShareKind::ToolDefinitions, constants.schema + schema));
        }
        let thinking = match &*reread(settings.reasoning, |thinking| thinking.get("type").word()) {
            "enabled" => constants.thinking_enabled,
            "adaptive" if conversation.tools.is_empty() => constants.thinking_adaptive,
            _ => 0,
        };
        sections.extend((thinking > 0).then_some((ShareKind::System, thinking)));
        for (position, (kind, tokens)) in sections.into_iter().enumerate() {
            tally.add(None, kind, tokens + i64::from(position > 0 || constants.gap_before_system));
        }
        tally.add(
            None,
            ShareKind::Messages,
            constants.request + i64::from(settings.has_task_budget) * constants.task_budget,
        );
    }

    fn tools(&self) -> i64 {
        let (conversation, constants) = (self.prompt.conversation, self.constants);
        let shown = conversation.tools.iter().filter(|tool| matches!(tool.kind, ToolKind::Function | ToolKind::Custom));
        let lines: i64 = shown.map(|tool| 1 + self.counter.rendered("tool", tool.inputs(), || self.tool(tool))).sum();
        let forced =
            constants.tools_forced + i64::from(conversation.settings.one_call_at_a_time) * constants.serial_calls;
        lines
            + match conversation.settings.tool_choice {
                ToolChoice::Auto => constants.tools_auto,
                ToolChoice::Any => forced,
                ToolChoice::Named(name) => forced + 2 + self.counter.inline(&[name]),
            }
    }

    /// The schema is whole, with its keys sorted.
    fn tool(&self, tool: &Tool) -> i64 {
        let style = Style { sorted: true, ascii: self.constants.escapes_tools, ..Style::SPACED };
        let fields = [
            ("description", (!tool.description.is_empty()).then(|| style.quote(&tool.description.decode()))),
            (
                "input_examples",
                reread(tool.raw, |json| json.get("input_examples").some().map(|examples| style.write(examples))),
            ),
            ("name", Some(style.quote(&tool.name.decode()))),
            (
                "parameters",
                Some(reread(tool.schema, |schema| schema.some().map_or("{}".into(), |schema| style.write(schema)))),
            ),
        ];
        let fields: Vec<String> =
            fields.into_iter().filter_map(|(key, value)| Some(format!("\"{key}\": {}", value?))).collect();
        self.counter.fresh_inline(&format!("<function>{{{}}}</function>", fields.join(", ")))
    }

    /// Neighbouring messages of one side are one turn.
    fn turns(&self) -> Vec<Range<usize>> {
        let mut turns: Vec<Range<usize>> = Vec::new();
        let side = |index: usize| match self.prompt.messages[index].role {
            Role::Tool => Role::User,
            role => role,
        };
        let spoken = self.prompt.messages.iter().enumerate().skip(self.prompt.conversation.opening_messages().len());
        for (index, _) in spoken.filter(|(_, message)| !message.parts.is_empty()) {
            match turns.last_mut() {
                Some(turn) if side(turn.start) == side(index) => turn.end = index + 1,
                _ => turns.push(index..index + 1),
            }
        }
        turns
    }

    fn history(&self, tally: &mut Tally<'a>) {
        let (messages, constants, turns) = (self.prompt.messages, self.constants, self.turns());
        let is_answer = |turn: &Range<usize>| messages[turn.start].role == Role::Assistant;
        let results =
            |turn: &Range<usize>| turn.clone().flat_map(|index| self.prompt.results(index)).collect::<Vec<_>>();
        let is_question = |turn: &&Range<usize>| messages[turn.start].role == Role::User && results(turn).is_empty();
        let read_from =
            turns.iter().rfind(is_question).filter(|_| !constants.keeps_thinking).map_or(0, |turn| turn.start);
        if turns.first().is_some_and(is_answer) {
            tally.add(None, ShareKind::Messages, constants.missing_first_turn);
        }
        // The prompt so far ends in results, inside the assistant's turn.
        let mut in_loop = false;
        for turn in &turns {
            if is_answer(turn) {
                self.answer(turn, std::mem::take(&mut in_loop), turn.start >= read_from, tally);
                continue;
            }
            let results = results(turn);
            if !results.is_empty() {
                tally.add_results(&results, self.results(&results));
                in_loop = !constants.has_special_tokens;
            }
            if messages[turn.clone()].iter().flat_map(|message| &message.parts).count() > results.len() {
                let header = constants.header - i64::from(std::mem::take(&mut in_loop));
                tally.add(
                    turn.end - 1,
                    ShareKind::Messages,
                    header + self.opening(&turn_text(&messages[turn.clone()])),
                );
            }
        }
        let conversation = self.prompt.conversation;
        let is_forced =
            !conversation.tools.is_empty() && !matches!(conversation.settings.tool_choice, ToolChoice::Auto);
        let closing = match turns.last() {
            // A forced call opens on the blank line that the results paid for.
            _ if in_loop => -i64::from(is_forced && !constants.space_before_calls),
            Some(prefill) if is_answer(prefill) => 0,
            _ => constants.header,
        };
        tally.add(None, ShareKind::Messages, closing);
    }

    /// A text right after a turn's header.
    fn opening(&self, texts: &[Text]) -> i64 {
        if self.constants.has_special_tokens { self.counter.inline(texts) } else { self.counter.joined(texts) }
    }

    fn answer(&self, turn: &Range<usize>, continues: bool, thinking_is_read: bool, tally: &mut Tally<'a>) {
        let messages = &self.prompt.messages[turn.clone()];
        let (text, calls): (_, Vec<&Call>) = (turn_text(messages), messages.iter().flat_map(Message::calls).collect());
        let thoughts: Vec<&Reasoning> =
            messages.iter().flat_map(Message::reasoning).filter(|_| thinking_is_read).collect();
        let visible = self.visible(&text, &calls, continues, !thoughts.is_empty());
        let said = if calls.is_empty() { visible } else { self.counter.inline(&text).min(visible) };
        tally.add(turn.start, ShareKind::Messages, said + if continues { 0 } else { self.constants.header });
        tally.add(turn.start, ShareKind::Calls, visible - said);
        if thoughts.is_empty() {
            return;
        }
        let end = if calls.is_empty() { self.constants.answer_end } else { self.constants.calls_end };
        let reported = self.prompt.report_on(turn.start).and_then(|report| match report.output_tokens {
            // What the answer wrote, less what is visible, holds only while the answer is unedited.
            Some(output) if report.text_bytes == Some(concatenated(&text).len() as u64) => {
                Some(output as i64 - visible - end)
            }
            _ => Some(report.reasoning_tokens? as i64 + self.constants.thinking_tags),
        });
        let guess =
            || thoughts.iter().map(|thought| self.guessed_thinking(thought) + self.constants.thinking_tags).sum();
        let size = reported.map_or_else(|| Size::Guessed(guess()), |tokens| Size::Known(tokens.max(0)));
        tally.add_reasoning(turn.start, size);
    }

    /// An answer's text and calls. It `continues` the assistant's turn where it follows results.
    fn visible(&self, text: &[Text], calls: &[&Call], continues: bool, thinks: bool) -> i64 {
        let (counter, constants, has_text) = (self.counter, self.constants, text.iter().any(|text| !text.is_empty()));
        if !has_text && calls.is_empty() {
            return 0;
        }
        // A blank line follows thinking and results, and leads calls that open a turn.
        let follows_gap = !constants.has_special_tokens && (thinks || continues || !has_text);
        let inputs = text.iter().copied().chain(calls.iter().flat_map(|call| [GAP, call.name, call.arguments]));
        let tokens = counter.rendered(if follows_gap { "later answer" } else { "answer" }, inputs, || {
            let mut whole = format!("{}{}", if follows_gap { "\n\n" } else { "" }, concatenated(text));
            if !calls.is_empty() {
                whole.push_str(if !has_text {
                    ""
                } else if constants.space_before_calls {
                    " "
                } else {
                    "\n\n"
                });
                let invocations: String = calls.iter().map(|call| invocation(call)).collect();
                whole += &match constants.has_special_tokens {
                    true => invocations,
                    false => format!("<{SPACE}:function_calls>\n{invocations}</{SPACE}:function_calls>"),
                };
            }
            if follows_gap || constants.has_special_tokens {
                counter.fresh_inline(&whole)
            } else {
                counter.fresh(&whole)
            }
        });
        match constants.has_special_tokens {
            true => tokens + 2 * i64::from(!calls.is_empty()),
            // The results have paid for that blank line.
            false => tokens - i64::from(continues && !thinks),
        }
    }

    /// A lone plain result is bare; several are each wrapped and named.
    fn results(&self, results: &[Answered<'p, 'a>]) -> i64 {
        let mut pieces: Vec<Text> = vec!["\n".into()];
        for each in results {
            let mut lines = outputs(each);
            if results.len() > 1 {
                pieces.extend(["<result>\n<name>".into(), each.tool, "</name>\n".into()]);
                lines.push("</result>\n".into());
            } else if !each.result.is_error && !each.result.content.iter().any(|part| matches!(part, Content::Image(_)))
            {
                pieces = lines[1..lines.len() - 1].to_vec();
                break;
            }
            pieces.extend(lines);
        }
        if self.constants.has_special_tokens {
            return self.counter.inline(&pieces) + 3 + self.constants.header;
        }
        pieces.insert(0, "<function_results>".into());
        pieces.push("</function_results>".into());
        self.counter.inline(&pieces) + 2
    }

    /// A signature holds the whole reasoning, of which the text may be only a summary.
    fn guessed_thinking(&self, thought: &Reasoning) -> i64 {
        let sealed = thought.cipher.spelling().len() as i64;
        if thought.summary.is_empty() {
            return (sealed - self.constants.signature_envelope).max(0) * 100 / self.constants.signature_per_100_tokens;
        }
        let (tokens, hidden, shown) =
            (self.counter.inline(&[thought.summary]), sealed * 3 / 4 - 200, thought.summary.decode().len() as i64);
        if hidden > shown + 64 { tokens.saturating_mul(hidden) / shown } else { tokens }
    }
}

/// Text blocks join with nothing between them, but two messages are kept apart.
fn turn_text<'a>(messages: &[Message<'a>]) -> Vec<Text<'a>> {
    let (mut joined, mut after_text) = (Vec::new(), false);
    for message in messages {
        joined.extend((after_text && matches!(message.parts.first(), Some(Content::Text(_)))).then_some(GAP));
        joined.extend(texts(&message.parts));
        after_text = matches!(message.parts.last(), Some(Content::Text(_)));
    }
    joined
}

fn invocation(call: &Call) -> String {
    let parameters: String = reread(&call.arguments.decode(), |arguments| {
        let lines = arguments.members().map(|(key, value)| {
            let value = value.str().unwrap_or_else(|| Style::SPACED.write(value).into());
            format!("<{SPACE}:parameter name=\"{}\">{value}</{SPACE}:parameter>\n", key.decode())
        });
        lines.collect()
    });
    format!("<{SPACE}:invoke name=\"{}\">\n{parameters}</{SPACE}:invoke>\n", call.name.decode())
}

/// A result's texts between their tags, and a line for each image.
fn outputs<'a>(answered: &Answered<'_, 'a>) -> Vec<Text<'a>> {
    let result = answered.result;
    let [open, close] = if result.is_error { ["<error>", "</error>\n"] } else { ["<output>", "</output>\n"] };
    let images = result.content.iter().filter(|part| matches!(part, Content::Image(_))).count();
    let mut lines: Vec<Text> = result.texts().filter(|text| !text.is_empty()).collect();
    lines.extend((lines.is_empty() && images == 0).then_some(Text::Plain(NO_OUTPUT)));
    if !lines.is_empty() {
        lines.insert(0, open.into());
        lines.push(close.into());
    }
    lines.extend(std::iter::repeat_n(Text::Plain("<output_image></output_image>\n"), images));
    lines
}
