//! Reasoning items, whose size a report tells and whose ciphertext only hints at it.

use std::ops::Range;

use super::{MESSAGE, Writer};
use crate::conversation::{Content, Message, Reasoning, Role};
use crate::count::{ReportedAnswer, Size, Tally};
use crate::json::reread;

/// What an item of reasoning takes beside its own tokens.
const REASONING_FRAMING: i64 = 2;
/// The characters of a ciphertext that holds no reasoning.
const CIPHER_ENVELOPE: i64 = 850;
/// The further characters for each hundred tokens of reasoning.
const CIPHER_PER_100_TOKENS: i64 = 650;
/// The most that is lost where `reasoning_tokens` is rounded down to a multiple of 64.
const MOST_ROUNDED_OFF: i64 = 63;

/// Counts the reasoning of a prompt, message by message.
pub(super) struct ReasoningReader<'r, 'w, 'p, 'a> {
    writer: &'r Writer<'w, 'p, 'a>,
    /// The model does not read the reasoning before the message at this index.
    read_from: usize,
    /// The messages of the answer that was reported on.
    reported_messages: Range<usize>,
    /// A report covers all the reasoning of its answer, so the first item uses it up.
    unspent_report: Option<ReportedAnswer>,
}

impl ReasoningReader<'_, '_, '_, '_> {
    pub fn add(&mut self, index: usize, tally: &mut Tally) {
        if index < self.read_from {
            return;
        }
        let messages = self.writer.prompt.messages;
        for reasoning in messages[index].reasoning() {
            let size = if !self.reported_messages.contains(&index) {
                Size::Guessed(self.writer.guessed_reasoning(reasoning))
            } else if let Some(report) = self.unspent_report.take() {
                self.writer.reported_reasoning(report, &messages[self.reported_messages.clone()])
            } else {
                Size::Known(REASONING_FRAMING)
            };
            tally.add_reasoning(index, size);
        }
    }
}

impl<'w, 'p, 'a> Writer<'w, 'p, 'a> {
    pub(super) fn reasoning_reader(&self) -> ReasoningReader<'_, 'w, 'p, 'a> {
        let messages = self.prompt.messages;
        let read_from =
            if self.keeps_reasoning() { 0 } else { messages.iter().rposition(Message::is_user_turn).unwrap_or(0) };
        let reported_messages = self.prompt.reported.map_or(0..0, |report| {
            let rest = messages.iter().skip(report.first_message);
            let length = rest.take_while(|message| message.role == Role::Assistant).count();
            report.first_message..report.first_message + length
        });
        ReasoningReader { writer: self, read_from, reported_messages, unspent_report: self.prompt.reported }
    }

    /// The output tokens of a stored answer that the model does not read again: its reasoning, once the turn is over.
    pub(super) fn dropped_reasoning(&self, reasoning_tokens: i64) -> i64 {
        let is_turn_over = self.prompt.messages.iter().any(Message::is_user_turn);
        if reasoning_tokens > 0 && is_turn_over && !self.keeps_reasoning() {
            reasoning_tokens + REASONING_FRAMING
        } else {
            0
        }
    }

    /// Whether the reasoning before the last user turn is still read.
    fn keeps_reasoning(&self) -> bool {
        match &*reread(self.prompt.conversation.settings.reasoning, |json| json.get("context").word()) {
            "all_turns" => true,
            "current_turn" => false,
            _ => self.constants.keeps_reasoning,
        }
    }

    fn guessed_reasoning(&self, reasoning: &Reasoning) -> i64 {
        let characters = reasoning.cipher.decode().len() as i64;
        if characters == 0 {
            return REASONING_FRAMING + self.counter.text(reasoning.summary);
        }
        ((characters - CIPHER_ENVELOPE) * 100 / CIPHER_PER_100_TOKENS).max(REASONING_FRAMING)
    }

    /// The size of all the reasoning in an answer.
    fn reported_reasoning(&self, report: ReportedAnswer, answer: &[Message]) -> Size {
        let guess = || answer.iter().flat_map(Message::reasoning).map(|each| self.guessed_reasoning(each)).sum();
        let Some(reported) = report.reasoning_tokens else { return Size::Guessed(guess()) };
        let least = reported as i64 + REASONING_FRAMING;
        if !self.constants.rounds_reasoning {
            return Size::Known(least);
        }
        let most = least + MOST_ROUNDED_OFF;
        // What the output leaves over is exact, unless the output is rounded too.
        let left_over = report.output_tokens.unwrap_or(0) as i64 - self.visible_output(answer);
        if left_over > least { Size::Known(left_over.min(most)) } else { Size::Guessed(guess().clamp(least, most)) }
    }

    /// The output tokens of an answer that are not reasoning.
    fn visible_output(&self, answer: &[Message]) -> i64 {
        let written = |part: &Content| match part {
            Content::Call(call) => self.written_call(call),
            Content::Text(text) => MESSAGE + self.counter.text(*text),
            _ => 0,
        };
        answer.iter().flat_map(|message| &message.parts).map(written).sum()
    }
}
