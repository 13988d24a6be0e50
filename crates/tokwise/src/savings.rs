//! The arithmetic of honest savings, for a tool that stands in for reading files.
//!
//! These savings are modelled: nobody saw what the agent would have read without the tool.
//!
//! ```
//! use tokwise::savings::{Balance, Baseline, Run, ToolCall};
//!
//! let mut run = Run::new(1_500); // the tokens of the tool definitions that are loaded up front
//! let call = ToolCall::new(9_000, 400, 12); // files touched, the response's content, name and arguments
//! let mut balance = Balance::default();
//! balance.book(run.saving(call, Baseline::Reference).net());
//! assert_eq!((balance.credited, balance.debt), (0, 320));
//! balance.book(run.saving(call, Baseline::Reference).net());
//! assert_eq!((balance.credited, balance.debt), (860, 0));
//! ```

use serde::{Deserialize, Serialize};

/// How many times its content a response may be taken to have replaced.
const REFERENCE_CAP: u64 = 4;
/// What frames a call in the prompt.
const CALL_FRAMING: u64 = 8;

/// What the agent is taken to have read without the tool.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Baseline {
    /// The files that the call touched, but at most 4 times the response's content.
    #[default]
    Reference,
    /// Those files whole. Only for a tool that is shown always to return whole files.
    FullFile,
}

impl Baseline {
    /// A short stable name, such as `full-file`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Reference => "reference",
            Self::FullFile => "full-file",
        }
    }
}

/// The sizes of one call, in tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ToolCall {
    files: u64,
    content: u64,
    request: u64,
}

impl ToolCall {
    /// The weight of the files it touched, the response's content, and the tool's name plus its compact arguments.
    pub fn new(file_tokens: u64, content_tokens: u64, request_tokens: u64) -> Self {
        Self { files: file_tokens, content: content_tokens, request: request_tokens }
    }
}

/// What one call replaced, and what it cost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Saving {
    /// The tokens that the call stands in for.
    pub before: u64,
    /// Its content and every overhead; never 0.
    pub after: u64,
}

impl Saving {
    /// Negative for a loss.
    pub fn net(self) -> i128 {
        i128::from(self.before) - i128::from(self.after)
    }
}

/// One run of a tool server, whose first call pays for the resident tool definitions.
#[derive(Clone, Debug, Default)]
pub struct Run {
    unpaid_definitions: u64,
}

impl Run {
    /// `resident_definition_tokens` leaves out the definitions that the client defers.
    pub fn new(resident_definition_tokens: u64) -> Self {
        Self { unpaid_definitions: resident_definition_tokens }
    }

    /// The saving of the run's next call.
    pub fn saving(&mut self, call: ToolCall, baseline: Baseline) -> Saving {
        let before = match baseline {
            // By content alone: overheads would loosen the cap most on a run's first call.
            Baseline::Reference => call.files.min(call.content.saturating_mul(REFERENCE_CAP)),
            Baseline::FullFile => call.files,
        };
        let overheads = [call.request, CALL_FRAMING, std::mem::take(&mut self.unpaid_definitions)];
        Saving { before, after: overheads.into_iter().fold(call.content, u64::saturating_add) }
    }
}

/// Credit and debt. `credited - debt` is always the signed sum of what was booked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Balance {
    /// The surplus that was left after paying off debt. A later loss never takes it back.
    pub credited: u128,
    /// The losses that no surplus has paid off yet.
    pub debt: u128,
}

impl Balance {
    /// Books a signed saving, and returns how much of it is credited.
    pub fn book(&mut self, net: i128) -> u128 {
        let amount = net.unsigned_abs();
        if net < 0 {
            self.debt = self.debt.saturating_add(amount);
            return 0;
        }
        let credit = amount.saturating_sub(self.debt);
        (self.debt, self.credited) = (self.debt.saturating_sub(amount), self.credited.saturating_add(credit));
        credit
    }
}
