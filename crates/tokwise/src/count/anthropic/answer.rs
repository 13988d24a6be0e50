//! An answer of Claude: its thinking, its text and its calls.

use std::ops::Range;

use super::{GAP, GAP_TOKENS, Writer, turn_text};
use crate::conversation::{Call, Message, Reasoning};
use crate::count::{ReportedAnswer, ShareKind, Size, Tally, concatenated};
use crate::json::{Style, Text, reread};

/// The namespace of the tags around calls.
const SPACE: &str = "antml";
/// The special tokens that open and close the calls of an answer.
const SPECIAL_CALLS_TAGS: i64 = 2;
/// The bytes that a signature holds beside the thinking.
const SIGNATURE_ENVELOPE_BYTES: i64 = 200;
/// The text is taken for a summary where the signature holds over this many bytes more.
const SUMMARY_MARGIN_BYTES: i64 = 64;

/// Where an answer stands in the history.
#[derive(Clone, Copy)]
pub(super) struct Place {
    /// It follows results inside the assistant's turn, so it has no header.
    pub continues_turn: bool,
    pub is_thinking_read: bool,
}

/// What the model reads of an answer.
struct Answer<'p, 'a> {
    text: Vec<Text<'a>>,
    calls: Vec<&'p Call<'a>>,
    thoughts: Vec<&'p Reasoning<'a>>,
    continues_turn: bool,
}

impl Answer<'_, '_> {
    fn has_text(&self) -> bool {
        self.text.iter().any(|text| !text.is_empty())
    }
}

impl Writer<'_, '_, '_> {
    pub(super) fn add_answer(&self, turn: &Range<usize>, place: Place, tally: &mut Tally) {
        let messages = self.shown_in(turn);
        let answer = Answer {
            text: turn_text(messages.clone()),
            calls: messages.clone().flat_map(Message::calls).collect(),
            thoughts: messages.flat_map(Message::reasoning).filter(|_| place.is_thinking_read).collect(),
            continues_turn: place.continues_turn,
        };
        let visible = self.visible(&answer);
        let said = if answer.calls.is_empty() { visible } else { self.counter.inline(&answer.text).min(visible) };
        let header = if answer.continues_turn { 0 } else { self.constants.header };
        tally.add(turn.start, ShareKind::Messages, header + said);
        tally.add(turn.start, ShareKind::Calls, visible - said);
        if answer.thoughts.is_empty() {
            return;
        }
        let report = self.prompt.report_on(turn.start);
        let size = match report.and_then(|report| self.reported_thinking(report, &answer, visible)) {
            Some(tokens) => Size::Known(tokens.max(0)),
            None => {
                let guess = |thought: &&Reasoning| self.guessed_thinking(thought) + self.constants.thinking_tags;
                Size::Guessed(answer.thoughts.iter().map(guess).sum())
            }
        };
        tally.add_reasoning(turn.start, size);
    }

    /// The tokens of an answer's text and calls.
    fn visible(&self, answer: &Answer) -> i64 {
        if !answer.has_text() && answer.calls.is_empty() {
            return 0;
        }
        let has_special_tokens = self.constants.has_special_tokens;
        let thinks = !answer.thoughts.is_empty();
        // A blank line follows thinking and results, and leads calls that open a turn.
        let follows_gap = !has_special_tokens && (thinks || answer.continues_turn || !answer.has_text());
        let calls = answer.calls.iter().flat_map(|call| [GAP, call.name, call.arguments]);
        let inputs = answer.text.iter().copied().chain(calls);
        let tokens = self.counter.rendered(if follows_gap { "later answer" } else { "answer" }, inputs, || {
            let text = self.visible_text(answer);
            if follows_gap {
                self.counter.fresh_inline(&format!("\n\n{text}"))
            } else if has_special_tokens {
                self.counter.fresh_inline(&text)
            } else {
                self.counter.fresh(&text)
            }
        });
        if has_special_tokens && !answer.calls.is_empty() {
            tokens + SPECIAL_CALLS_TAGS
        } else if answer.continues_turn && !thinks {
            // The results have paid for that blank line.
            tokens - GAP_TOKENS
        } else {
            tokens
        }
    }

    fn visible_text(&self, answer: &Answer) -> String {
        let mut text = concatenated(&answer.text).into_owned();
        if answer.calls.is_empty() {
            return text;
        }
        if answer.has_text() {
            text += if self.constants.space_before_calls { " " } else { "\n\n" };
        }
        let invocations: String = answer.calls.iter().map(|call| invocation(call)).collect();
        if self.constants.has_special_tokens {
            text + &invocations
        } else {
            format!("{text}<{SPACE}:function_calls>\n{invocations}</{SPACE}:function_calls>")
        }
    }

    /// The tokens of an answer's thinking with its tags, where the report tells them.
    fn reported_thinking(&self, report: ReportedAnswer, answer: &Answer, visible: i64) -> Option<i64> {
        // What the answer wrote, less what is visible, holds only while the answer is unedited.
        if let Some(output) = report.output_tokens
            && report.text_bytes == Some(concatenated(&answer.text).len() as u64)
        {
            let end = if answer.calls.is_empty() { self.constants.answer_end } else { self.constants.calls_end };
            return Some(output as i64 - visible - end);
        }
        Some(report.reasoning_tokens? as i64 + self.constants.thinking_tags)
    }

    /// A signature holds the whole reasoning, of which the text may be only a summary.
    fn guessed_thinking(&self, thought: &Reasoning) -> i64 {
        let characters = thought.cipher.spelling().len() as i64;
        if thought.summary.is_empty() {
            let sealed = (characters - self.constants.signature_envelope).max(0);
            return sealed * 100 / self.constants.signature_per_100_tokens;
        }
        let tokens = self.counter.inline(&[thought.summary]);
        let shown_bytes = thought.summary.decode().len() as i64;
        // Base64 spells three bytes in four characters.
        let sealed_bytes = characters * 3 / 4 - SIGNATURE_ENVELOPE_BYTES;
        let is_summary = sealed_bytes > shown_bytes + SUMMARY_MARGIN_BYTES;
        if is_summary { tokens.saturating_mul(sealed_bytes) / shown_bytes } else { tokens }
    }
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
