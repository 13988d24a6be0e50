//! What tokens are spent on, and sums by that.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;

use rust_decimal::Decimal;
use serde::Serialize;

use super::stated;
use crate::figures::either;
use crate::misses::MissCause;

/// The names of side requests.
pub(super) const SUMMARY: &str = "summary";
pub(super) const PING: &str = "ping";
pub(super) const PASS: &str = "pass";
pub(super) const OTHER: &str = "other";

/// One thing that tokens were spent on.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Cause {
    /// What it is.
    pub kind: CauseKind,
    /// The tool, server or program, the cause of a miss, or what side requests were for.
    pub name: Option<String>,
    /// How many there were.
    pub count: u64,
    /// Their tokens, each counted as often as it was sent.
    pub tokens: u64,
    /// For a miss, the cost beyond a read. `None` without prices.
    pub cost_usd: Option<Decimal>,
    /// The tokens that have no price, and so add nothing to the cost.
    pub unpriced_tokens: u64,
}

/// It is named as people would say it.
impl fmt::Display for Cause {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.kind != CauseKind::CacheMiss {
            return self.kind.write_with(self.name.as_deref(), formatter);
        }
        let misses = if self.count == 1 { "miss" } else { "misses" };
        let why = MissCause::words_for(self.name.as_deref().unwrap_or_default());
        write!(formatter, "{} cache {misses}: {why}", tokwise::grouped(self.count))
    }
}

/// What a [`Cause`] is. The kinds from `UserText` on are the finer ones of
/// [`Audit::breakdown`](crate::Audit::breakdown), and all of them are input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum CauseKind {
    /// The system prompt and the tool definitions.
    Preamble,
    /// What the user and the model said, calls and reasoning included, as input.
    Messages,
    /// Tool results.
    Results,
    /// Input that should have come from the cache.
    CacheMiss,
    /// What the model wrote.
    Output,
    /// The input and output of what the client asked beside the conversation, such as a summary.
    SideRequests,
    /// Input that cannot be told apart, since the agent recorded only its sum, or none of its text.
    Unplaced,
    /// What the user wrote or pasted.
    UserText,
    /// What the model said to the user.
    Answers,
    /// What the model thought.
    Reasoning,
    /// The arguments of the model's calls, such as the text of an edit.
    Arguments,
    /// What the client adds by itself, the project's instructions included.
    Reminders,
    /// The list of skills, and those that were loaded.
    Skills,
    /// What took the history's place at a compaction.
    Summaries,
    /// Growth of the prompt that nothing in the transcript accounts for.
    Unseen,
    /// What was left after a rewind or the client's own clearing. The transcript does not tell what that was.
    CutHistory,
    /// The definitions of tools that were never called. The name is their MCP server.
    UnusedTools,
    /// The definition of one such tool.
    UnusedTool,
    /// The results of reading files, with a tool or through the shell.
    Reading,
    /// The results of searching and listing files.
    Searching,
    /// The output of commands.
    Commands,
    /// The results of edits.
    Editing,
    /// The results of fetching and searching the web.
    Web,
    /// What sub-agents reported back. Their own requests are conversations of their own.
    SubAgentReports,
    /// The results of one MCP server's tools.
    McpResults,
}

impl CauseKind {
    pub(super) fn write_with(self, name: Option<&str>, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self, name) {
            (Self::Results, _) => write!(formatter, "results of {}", name.unwrap_or("unnamed tools")),
            (Self::McpResults, Some(server)) => write!(formatter, "results of MCP server {server}"),
            (Self::UnusedTools, Some(server)) => write!(formatter, "unused tools of MCP server {server}"),
            (Self::UnusedTool | Self::Commands, Some(name)) => formatter.write_str(name),
            (Self::SideRequests, _) => formatter.write_str(match name {
                Some(SUMMARY) => "requests for summaries",
                Some(PING) => "the client's own pings of the cache",
                Some(PASS) => "extra passes: advisors, compactions, refused attempts",
                _ => "other side requests",
            }),
            _ => write!(formatter, "{self}"),
        }
    }
}

impl fmt::Display for CauseKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Preamble => "system prompt and tool definitions",
            Self::Messages => "messages and calls, as input",
            Self::Results => "results",
            Self::CacheMiss => "cache misses",
            Self::Output => "output",
            Self::SideRequests => "side requests",
            Self::Unplaced => "input recorded only as sums, or without its text",
            Self::UserText => "your own text",
            Self::Answers => "earlier answers",
            Self::Reasoning => "earlier reasoning",
            Self::Arguments => "arguments of earlier calls",
            Self::Reminders => "the client's reminders and instructions",
            Self::Skills => "skills",
            Self::Summaries => "summaries from compactions",
            Self::Unseen => "input that the transcript does not show",
            Self::CutHistory => "history left after a rewind or clearing",
            Self::UnusedTools => "the client's own tools that were never called",
            Self::UnusedTool => "a tool that was never called",
            Self::Reading => "reading files",
            Self::Searching => "searching files",
            Self::Commands => "output of commands",
            Self::Editing => "results of edits",
            Self::Web => "web pages and searches",
            Self::SubAgentReports => "reports of sub-agents",
            Self::McpResults => "results of MCP servers",
        })
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Sum {
    pub count: u64,
    pub tokens: u64,
    pub dollars: Option<Decimal>,
    pub unpriced_tokens: u64,
}

impl Sum {
    /// One thing that is priced as a whole, or not at all.
    pub fn of_one(tokens: u64, dollars: Option<Decimal>) -> Self {
        Self { count: 1, tokens, dollars, unpriced_tokens: if dollars.is_none() { tokens } else { 0 } }
    }

    pub fn add(&mut self, other: Self) {
        self.count += other.count;
        self.tokens += other.tokens;
        self.dollars = either(self.dollars, other.dollars);
        self.unpriced_tokens += other.unpriced_tokens;
    }

    /// The share of it that `part` of `whole` tokens have.
    pub fn share(self, part: u64, whole: u64) -> Self {
        let whole = whole.max(1);
        Self {
            count: self.count,
            tokens: self.tokens / whole * part,
            dollars: self.dollars.map(|dollars| (dollars * Decimal::from(part) / Decimal::from(whole)).round_dp(6)),
            unpriced_tokens: self.unpriced_tokens / whole * part,
        }
    }
}

/// Sums by kind and name. A name that is not known is empty.
#[derive(Default)]
pub(super) struct Tally(BTreeMap<CauseKind, BTreeMap<String, Sum>>);

impl Tally {
    pub fn add(&mut self, kind: CauseKind, name: &str, sum: Sum) {
        let by_name = self.0.entry(kind).or_default();
        match by_name.get_mut(name) {
            Some(known) => known.add(sum),
            None => drop(by_name.insert(name.into(), sum)),
        }
    }

    pub fn entries(&self) -> impl Iterator<Item = (CauseKind, &str, Sum)> {
        self.0.iter().flat_map(|(&kind, by_name)| by_name.iter().map(move |(name, &sum)| (kind, &**name, sum)))
    }

    pub fn merge(&mut self, other: &Self) {
        other.entries().for_each(|(kind, name, sum)| self.add(kind, name, sum));
    }

    pub fn dearest_first(&self) -> Vec<Cause> {
        let cause = |(kind, name, Sum { count, tokens, dollars, unpriced_tokens })| Cause {
            kind,
            name: stated(name),
            count,
            tokens,
            cost_usd: dollars,
            unpriced_tokens,
        };
        let mut causes: Vec<Cause> = self.entries().map(cause).filter(|cause| cause.tokens > 0).collect();
        causes.sort_by_key(|cause| Reverse((cause.cost_usd, cause.tokens)));
        causes
    }
}
