//! Anthropic's framing.
//!
//! Up to Opus 4.7 the prompt behaves as one text, in which a whole tool loop is one assistant turn.
//! From 4.8 on, turns and the outer tags are special tokens, and results are a turn of their own.

mod answer;
mod preamble;
mod results;

use std::ops::Range;

use super::{Answered, Counter, Prompt, ShareKind, Tally};
use crate::conversation::{Content, Message, Role, ToolChoice, texts};
use crate::json::Text;
use crate::models::AnthropicFraming;
use answer::Place;

const GAP: Text = Text::Plain("\n\n");
/// The tokens of that blank line.
const GAP_TOKENS: i64 = 1;

/// What one more user message adds beside its content, after a message of this role.
pub(super) fn draft_overhead(constants: &AnthropicFraming, last: Option<Role>) -> i64 {
    match last {
        // It joins the user's last message, after a blank line.
        Some(Role::User) => GAP_TOKENS,
        None | Some(Role::System) => constants.header,
        // It opens the user's turn, and the next answer then needs a header too.
        Some(Role::Assistant | Role::Tool) => 2 * constants.header,
    }
}

struct Writer<'w, 'p, 'a> {
    prompt: &'w Prompt<'p, 'a>,
    counter: &'w Counter,
    constants: &'w AnthropicFraming,
    /// The index of the user's last message.
    last_user_message: Option<usize>,
}

pub(super) fn count<'a>(prompt: &Prompt<'_, 'a>, constants: &AnthropicFraming, tally: &mut Tally<'a>) {
    let last_user_message = prompt.messages.iter().rposition(|message| message.role == Role::User);
    let writer = Writer { prompt, counter: prompt.counter, constants, last_user_message };
    writer.preamble(tally);
    writer.history(tally);
    for (index, message) in prompt.messages.iter().enumerate().filter(|(_, message)| message.has_update()) {
        tally.add_update(index, message.added_tools().map(|tool| writer.tool_line(tool)).sum());
    }
}

impl<'p, 'a> Writer<'_, 'p, 'a> {
    /// Whether the message at this index was meant for one turn, which is over.
    fn is_cleared(&self, index: usize) -> bool {
        Some(index) < self.last_user_message && self.prompt.messages[index].lasts_one_turn
    }

    /// Neighbouring messages of one side are one turn.
    fn turns(&self) -> Vec<Range<usize>> {
        let mut turns: Vec<Range<usize>> = Vec::new();
        let side = |index: usize| match self.prompt.messages[index].role {
            Role::Tool => Role::User,
            role => role,
        };
        let spoken = self.prompt.messages.iter().enumerate().skip(self.prompt.conversation.opening_messages().len());
        for (index, _) in spoken.filter(|(index, message)| !message.parts.is_empty() && !self.is_cleared(*index)) {
            match turns.last_mut() {
                Some(turn) if side(turn.start) == side(index) => turn.end = index + 1,
                _ => turns.push(index..index + 1),
            }
        }
        turns
    }

    /// The messages of a turn. A cleared one may lie between two of them.
    fn shown_in(&self, turn: &Range<usize>) -> impl Iterator<Item = &'p Message<'a>> + Clone {
        turn.clone().filter(|&index| !self.is_cleared(index)).map(|index| &self.prompt.messages[index])
    }

    fn is_answer(&self, turn: &Range<usize>) -> bool {
        self.prompt.messages[turn.start].role == Role::Assistant
    }

    fn results_in(&self, turn: &Range<usize>) -> Vec<Answered<'p, 'a>> {
        turn.clone().flat_map(|index| self.prompt.results(index)).collect()
    }

    /// The index of the message from which on thinking is read.
    fn thinking_read_from(&self, turns: &[Range<usize>]) -> usize {
        if self.constants.keeps_thinking {
            return 0;
        }
        let is_question = |turn: &&Range<usize>| {
            self.prompt.messages[turn.start].role == Role::User && self.results_in(turn).is_empty()
        };
        turns.iter().rfind(is_question).map_or(0, |turn| turn.start)
    }

    fn history(&self, tally: &mut Tally<'a>) {
        let turns = self.turns();
        let read_from = self.thinking_read_from(&turns);
        if turns.first().is_some_and(|turn| self.is_answer(turn)) {
            tally.add(None, ShareKind::Messages, self.constants.missing_first_turn);
        }
        // The prompt so far ends in results, inside the assistant's turn. They end in a blank line.
        let mut is_in_loop = false;
        for turn in &turns {
            if self.is_answer(turn) {
                let place = Place { continues_turn: is_in_loop, is_thinking_read: turn.start >= read_from };
                self.add_answer(turn, place, tally);
                is_in_loop = false;
                continue;
            }
            let results = self.results_in(turn);
            if !results.is_empty() {
                tally.add_results(&results, self.results(&results));
                is_in_loop = !self.constants.has_special_tokens;
            }
            let messages = self.shown_in(turn);
            let has_more_than_results = messages.clone().flat_map(|message| &message.parts).count() > results.len();
            if has_more_than_results {
                // A header opens with a blank line, which results before it have paid for.
                let header = self.constants.header - if is_in_loop { GAP_TOKENS } else { 0 };
                tally.add(turn.end - 1, ShareKind::Messages, header + self.opening(&turn_text(messages)));
                is_in_loop = false;
            }
        }
        tally.add(None, ShareKind::Messages, self.closing(turns.last(), is_in_loop));
    }

    /// What follows the last turn and opens the answer.
    fn closing(&self, last_turn: Option<&Range<usize>>, is_in_loop: bool) -> i64 {
        if is_in_loop {
            let conversation = self.prompt.conversation;
            let is_forced =
                !conversation.tools.is_empty() && !matches!(conversation.settings.tool_choice, ToolChoice::Auto);
            // A forced call opens on the blank line that the results paid for.
            return if is_forced && !self.constants.space_before_calls { -GAP_TOKENS } else { 0 };
        }
        let is_prefilled = last_turn.is_some_and(|turn| self.is_answer(turn));
        if is_prefilled { 0 } else { self.constants.header }
    }

    /// A text right after a turn's header.
    fn opening(&self, texts: &[Text]) -> i64 {
        if self.constants.has_special_tokens { self.counter.inline(texts) } else { self.counter.joined(texts) }
    }
}

/// Text blocks join with nothing between them, but two messages are kept apart.
fn turn_text<'p, 'a: 'p>(messages: impl Iterator<Item = &'p Message<'a>>) -> Vec<Text<'a>> {
    let mut joined = Vec::new();
    let mut after_text = false;
    for message in messages {
        if after_text && matches!(message.parts.first(), Some(Content::Text(_))) {
            joined.push(GAP);
        }
        joined.extend(texts(&message.parts));
        after_text = matches!(message.parts.last(), Some(Content::Text(_)));
    }
    joined
}
