//! A body's history as a list of turns, and the edits that take some of it out.

use std::collections::HashMap;
use std::ops::Range;

use super::{Edits, Request};
use crate::Api;
use crate::conversation::{Content, Message, Role};
use crate::json::{Json, Kind, Text, reread};

/// The fields in which gateways take Claude's signed reasoning back.
const SIGNED_REASONING: [&str; 2] = ["thinking_blocks", "reasoning_details"];

/// The member of a body that lists its history.
pub(crate) fn history<'d, 'a>(root: Json<'d, 'a>, api: Api) -> Json<'d, 'a> {
    root.get(match api {
        Api::Gemini => "contents",
        Api::OpenAiResponses | Api::GeminiInteractions => "input",
        Api::Anthropic | Api::OpenAiChat | Api::BedrockConverse | Api::Ollama => "messages",
    })
}

impl Request<'_> {
    /// The messages with which a valid history could begin, oldest first: the user's own, with no call left open.
    pub(crate) fn starts_of_turns(&self) -> Vec<usize> {
        // The first messages may answer calls that only the server holds.
        if self.settings.continues_on_server {
            return Vec::new();
        }
        let mut starts = Vec::new();
        let mut calls = HashMap::new();
        let mut has_unread_results = false;
        for (index, message) in self.messages.iter().enumerate() {
            for result in message.results() {
                has_unread_results = true;
                // A history that began between a call and its result would have the result alone.
                let call = calls.get(&result.id.map(Text::decode)).copied().unwrap_or(index);
                starts.truncate(starts.partition_point(|&start| start <= call));
            }
            // A result without an id answers the latest call.
            calls.extend(message.calls().flat_map(|call| [(call.id.map(Text::decode), index), (None, index)]));
            if message.role == Role::Assistant {
                has_unread_results = false;
            }
            // Frameworks send a tool's attachments as words of the user, right behind its result.
            if message.is_user_turn() && !has_unread_results {
                starts.push(index);
            }
        }
        starts
    }

    /// Whether a message stays when its turn goes, since it gives instructions or tools that hold for later turns too.
    pub(crate) fn outlasts_its_turn(&self, index: usize) -> bool {
        // Claude takes such a message only behind one of the user's.
        if self.api.has_own_marks() {
            return index < self.opening_messages().len();
        }
        let message = &self.messages[index];
        // What a search for tools has found is not valid without the search.
        let stands_alone = |raw: &str| !reread(raw, |item| item.get("type").is("tool_search_output"));
        message.role == Role::System || message.updates().any(|update| stands_alone(update.raw))
    }

    /// Where a message lies in the body's list, which has this many `items`.
    pub(crate) fn items_of(&self, message: usize, items: usize) -> Range<usize> {
        match self.first_items.get(message) {
            Some(&first) => first..self.first_items.get(message + 1).copied().unwrap_or(items),
            None => message..message + 1,
        }
    }
}

impl Message<'_> {
    pub(crate) fn has_reasoning(&self) -> bool {
        self.reasoning().next().is_some() || !self.plain_reasoning.is_empty() || self.has_sealed_details
    }

    /// Whether it stands for earlier messages, as the summary of a compaction does.
    pub(crate) fn stands_for_history(&self) -> bool {
        self.parts.iter().any(|part| matches!(part, Content::Opaque(kind, _) if kind == "server-state"))
    }

    /// Whether nothing would be left of it without its reasoning.
    pub(crate) fn is_only_reasoning(&self) -> bool {
        let is_reasoning = |part: &Content| matches!(part, Content::Reasoning(_));
        self.has_reasoning() && self.parts_beside_plain_reasoning().all(is_reasoning)
    }
}

impl Edits {
    /// Takes items out of a list, each with one comma.
    pub fn remove_items(&mut self, list: Json, is_removed: impl Fn(usize, Json) -> bool) {
        let mut end_of_previous = 0;
        let mut has_kept_one = false;
        let mut items = list.items().enumerate().peekable();
        while let Some((index, item)) = items.next() {
            let span = item.span();
            if !is_removed(index, item) {
                has_kept_one = true;
            } else if has_kept_one {
                self.replace(end_of_previous..span.end, "");
            } else {
                self.replace(span.start..items.peek().map_or(span.end, |(_, next)| next.span().start), "");
            }
            end_of_previous = span.end;
        }
    }

    /// Takes Claude's reasoning out of an answer, in whichever API it travels.
    pub fn remove_reasoning(&mut self, answer: Json) {
        self.remove_items(answer.get("content"), |_, block| {
            matches!(&*block.get("type").word(), "thinking" | "redacted_thinking")
                || block.get("reasoningContent").exists()
        });
        for list in
            SIGNED_REASONING.map(|field| answer.get(field)).into_iter().filter(|list| list.kind() == Kind::Array)
        {
            self.replace(list.span(), "[]");
        }
    }
}
