//! Where the tokens of a prompt lie.

use std::fmt;

use serde::Serialize;

use super::Answered;
use crate::conversation::ToolResult;
use crate::json::Text;

/// What a [`Share`](crate::Share) is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ShareKind {
    /// The system prompt.
    System,
    /// Tool definitions and the response schema.
    ToolDefinitions,
    /// What the user and the model said, with the framing.
    Messages,
    /// Sealed reasoning that the model reads again.
    Reasoning,
    /// Images outside tool results.
    Images,
    /// Tool calls.
    Calls,
    /// Tool results.
    Results,
}

/// Its name for people, such as `system prompt`.
impl fmt::Display for ShareKind {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(match self {
            Self::System => "system prompt",
            Self::ToolDefinitions => "tool definitions",
            Self::Messages => "messages",
            Self::Reasoning => "sealed reasoning",
            Self::Images => "images",
            Self::Calls => "tool calls",
            Self::Results => "results",
        })
    }
}

/// Where the tokens of a prompt lie.
#[derive(Default)]
pub(crate) struct Tally<'a> {
    pub entries: Vec<Entry<'a>>,
    /// A chat template gave the total, so the framing is not borrowed from another vendor.
    pub is_templated: bool,
}

pub(crate) struct Entry<'a> {
    /// `None` before the messages.
    pub message: Option<usize>,
    pub kind: ShareKind,
    pub tool: Option<Text<'a>>,
    pub tokens: i64,
    pub is_guess: bool,
}

impl<'a> Tally<'a> {
    pub(super) fn add(&mut self, message: impl Into<Option<usize>>, kind: ShareKind, tokens: i64) {
        self.entries.push(Entry { message: message.into(), kind, tool: None, tokens, is_guess: false });
    }

    pub(super) fn add_result(&mut self, message: usize, tool: Text<'a>, tokens: i64) {
        self.entries.push(Entry {
            message: Some(message),
            kind: ShareKind::Results,
            tool: Some(tool),
            tokens,
            is_guess: false,
        });
    }

    /// Results that were counted as one text share its tokens by their length.
    pub(super) fn add_results(&mut self, results: &[Answered<'_, 'a>], tokens: i64) {
        let weight = |result: &ToolResult| 1 + result.texts().map(|text| text.spelling().len() as i128).sum::<i128>();
        let (mut weights, mut left): (i128, _) = (results.iter().map(|each| weight(each.result)).sum(), tokens);
        for each in results {
            let share = (i128::from(left) * weight(each.result) / weights) as i64;
            self.add_result(each.message, each.tool, share);
            (weights, left) = (weights - weight(each.result), left - share);
        }
    }

    pub(super) fn add_reasoning(&mut self, message: usize, tokens: i64, is_guess: bool) {
        self.entries.push(Entry { message: Some(message), kind: ShareKind::Reasoning, tool: None, tokens, is_guess });
    }

    pub fn sum(&self, which: impl Fn(&Entry) -> bool) -> i64 {
        self.entries.iter().filter(|entry| which(entry)).map(|entry| entry.tokens).sum()
    }

    pub fn total(&self) -> i64 {
        self.sum(|_| true)
    }
}
