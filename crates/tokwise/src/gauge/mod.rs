//! Three statements that stay apart: what was counted, what the window is, and what could not be counted.

mod measure;
mod price;
mod report;

use serde::Serialize;

pub use crate::count::ShareKind;
pub use measure::Measurement;
pub use price::Price;
pub use report::{Report, Stale};

use crate::{Api, grouped};

/// What a request costs, how sure that is, and what could not be counted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Gauge {
    /// The API of the body; `None` for a conversation that an app built.
    pub api: Option<Api>,
    /// The model, as it was named.
    pub model: Option<String>,
    /// Who serves it, where that was stated or its name tells.
    pub host: Option<String>,
    /// The tokenizer that counted.
    pub tokenizer: String,
    /// History plus draft: the `input_tokens` that the provider will report.
    pub tokens: u64,
    /// All but the draft.
    pub history_tokens: u64,
    /// The part of the history that tool calls and results take.
    pub tool_tokens: u64,
    /// The part of that since the last user turn. Chat apps drop it once the answer stands.
    pub turn_tool_tokens: u64,
    /// The message being written, with its framing.
    pub draft_tokens: u64,
    /// Whether the locally counted part is an estimate: true unless the model's own tokenizer counted all of it.
    pub is_estimate: bool,
    /// Whether the history rests on the provider's own count of the previous request.
    pub history_is_reported: bool,
    /// Why a report that was given went unused.
    pub stale: Option<Stale>,
    /// The most input that the model takes, where anybody has stated it.
    pub window: Option<u64>,
    /// The output that the request asks for, where the provider refuses it unless that fits too. Otherwise 0.
    pub reserved_output_tokens: u64,
    /// The most `tokens` that the provider accepts beside that output; `None` where the window is unknown.
    pub room: Option<u64>,
    /// The images in the conversation and the draft.
    pub images: u64,
    /// Those of the draft.
    pub draft_images: u64,
    /// Those whose cost is not in `tokens`.
    pub uncounted_images: u64,
    /// The most images in a request, where anybody has stated it.
    pub image_limit: Option<u64>,
    /// Whether there are more; false where no limit is stated.
    pub too_many_images: bool,
    /// The kinds of content whose cost is not in `tokens`, such as `image`, `document` or `server-tool`.
    pub uncounted: Vec<String>,
    /// Where the history's tokens lie by the local count, largest first.
    pub shares: Vec<Share>,
}

/// One part of a history.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Share {
    /// What it is.
    pub kind: ShareKind,
    /// For results, the tool that gave them, where the conversation names it.
    pub tool: Option<String>,
    /// Its size.
    pub tokens: u64,
}

impl Gauge {
    /// The share of the window that is filled, from 0 up; `None` where the window is unknown.
    pub fn fill(&self) -> Option<f64> {
        self.window.filter(|&window| window > 0).map(|window| self.tokens as f64 / window as f64)
    }

    /// One line for people, such as `~12,400 + ~35 / 200,000 tokens (6%), image not counted`.
    ///
    /// `~` stands before an estimated history, never before a reported one, and always before a draft.
    pub fn label(&self) -> String {
        let mark = if self.is_estimate && !self.history_is_reported { "~" } else { "" };
        let mut label = format!("{mark}{}", grouped(self.history_tokens));
        if self.draft_tokens > 0 {
            label += &format!(" + ~{}", grouped(self.draft_tokens));
        }
        label += &match self.window.zip(self.fill()) {
            Some((window, fill)) => format!(" / {} tokens ({}%)", grouped(window), (100.0 * fill).floor()),
            None => " tokens".to_owned(),
        };
        if !self.uncounted.is_empty() {
            label += &format!(", {} not counted", self.uncounted.join(" and ").escape_debug());
        }
        label
    }
}
