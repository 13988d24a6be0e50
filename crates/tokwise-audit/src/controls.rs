//! How a remedy is turned on for an agent. Each agent's file says what its own settings can do.

use std::fmt::Display;

use serde::Serialize;

pub(crate) struct Controls {
    /// The command that starts it, if `tokwise run` can point it at the proxy.
    pub program: Option<&'static str>,
    /// `None` where it has no setting for that change.
    pub setting: fn(Change, &Target) -> Option<Setting>,
}

impl Controls {
    pub const NONE: Self = Self { program: None, setting: |_, _| None };
}

#[derive(Clone, Copy)]
pub(crate) enum Change<'a> {
    /// Compact when the prompt has so many tokens.
    CompactAt(u64),
    LongCache,
    ShortCache,
    DropServer(&'a str),
    Model(&'a str),
}

/// The conversation that a setting is for. Model and provider are as the agent names them.
pub(crate) struct Target<'a> {
    pub model: &'a str,
    pub provider: &'a str,
    pub window: Option<u64>,
    pub is_sub_agent: bool,
}

impl Target<'_> {
    /// What share of the window so many tokens are, to two decimal places.
    pub fn share_of_window(&self, tokens: u64) -> Option<f64> {
        let window = self.window.filter(|&window| window > tokens)?;
        Some((100.0 * tokens as f64 / window as f64).round() / 100.0)
    }
}

/// What to paste, and where.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[non_exhaustive]
pub struct Setting {
    /// The client's file of settings, in words. `None` for a line to run in a shell.
    pub place: Option<&'static str>,
    /// The text. In a file of JSON, it is merged with what is there.
    pub text: String,
}

impl Setting {
    pub(crate) fn new(place: &'static str, text: impl Display) -> Self {
        Self { place: Some(place), text: text.to_string() }
    }

    pub(crate) fn in_shell(line: impl Display) -> Self {
        Self { place: None, text: line.to_string() }
    }
}
