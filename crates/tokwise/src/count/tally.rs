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
    /// Reasoning that the model reads again.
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
            Self::Reasoning => "reasoning",
            Self::Images => "images",
            Self::Calls => "tool calls",
            Self::Results => "results",
        })
    }
}

/// Where the tokens of a prompt lie.
#[derive(Default)]
pub(crate) struct Tally<'a> {
    pub portions: Vec<Portion<'a>>,
    /// A chat template gave the total, so the framing is not borrowed from another vendor.
    pub is_templated: bool,
    /// The indices of the messages with reasoning that is left out, though the model may read it.
    pub uncounted_reasoning: Vec<usize>,
}

/// Some tokens of a prompt, all of one kind and in one place.
pub(crate) struct Portion<'a> {
    /// `None` before the messages.
    pub message: Option<usize>,
    pub kind: ShareKind,
    pub tool: Option<Text<'a>>,
    pub tokens: i64,
    pub is_guess: bool,
}

/// The tokens of something that the body does not spell out.
#[derive(Clone, Copy)]
pub(crate) enum Size {
    /// A report tells them.
    Known(i64),
    Guessed(i64),
}

impl Size {
    pub fn tokens(self) -> i64 {
        match self {
            Self::Known(tokens) | Self::Guessed(tokens) => tokens,
        }
    }

    pub fn is_guess(self) -> bool {
        matches!(self, Self::Guessed(_))
    }
}

impl<'a> Tally<'a> {
    pub(super) fn add(&mut self, message: impl Into<Option<usize>>, kind: ShareKind, tokens: i64) {
        self.portions.push(Portion { message: message.into(), kind, tool: None, tokens, is_guess: false });
    }

    pub(super) fn add_result(&mut self, message: usize, tool: Text<'a>, tokens: i64) {
        let kind = ShareKind::Results;
        self.portions.push(Portion { message: Some(message), kind, tool: Some(tool), tokens, is_guess: false });
    }

    /// Results that were counted as one text share its tokens by their length.
    pub(super) fn add_results(&mut self, results: &[Answered<'_, 'a>], tokens: i64) {
        // An empty result weighs 1, so that the sum is never 0.
        let weight = |result: &ToolResult| 1 + result.texts().map(|text| text.spelling().len() as i128).sum::<i128>();
        let mut weight_left: i128 = results.iter().map(|each| weight(each.result)).sum();
        let mut tokens_left = tokens;
        for each in results {
            let share = (i128::from(tokens_left) * weight(each.result) / weight_left) as i64;
            self.add_result(each.message, each.tool, share);
            weight_left -= weight(each.result);
            tokens_left -= share;
        }
    }

    /// What an update defines. No vendor's words around that are known, so it is a guess.
    pub(super) fn add_update(&mut self, message: usize, tokens: i64) {
        let kind = ShareKind::ToolDefinitions;
        self.portions.push(Portion { message: Some(message), kind, tool: None, tokens, is_guess: true });
    }

    pub(super) fn add_reasoning(&mut self, message: usize, size: Size) {
        self.portions.push(Portion {
            message: Some(message),
            kind: ShareKind::Reasoning,
            tool: None,
            tokens: size.tokens(),
            is_guess: size.is_guess(),
        });
    }

    /// Takes a chat template's count as the total. The vendor's framing then only says roughly where the tokens lie.
    pub(super) fn scale_to(&mut self, whole: i64) {
        let framed = self.total().max(1);
        for portion in &mut self.portions {
            portion.tokens = (i128::from(portion.tokens) * i128::from(whole) / i128::from(framed)) as i64;
            portion.is_guess = false;
        }
        self.add(None, ShareKind::Messages, whole - self.total());
        self.is_templated = true;
        self.uncounted_reasoning.clear();
    }

    pub fn sum(&self, which: impl Fn(&Portion) -> bool) -> i64 {
        self.portions.iter().filter(|portion| which(portion)).map(|portion| portion.tokens).sum()
    }

    pub fn total(&self) -> i64 {
        self.sum(|_| true)
    }
}
