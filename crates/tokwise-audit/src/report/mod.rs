//! What an audit finds. Dollars are list prices on each request's own day.

mod advice;
mod causes;
mod conversation;
mod detail;
mod gather;
mod make_up;
mod remedies;
mod rows;
mod spending;
mod totals;

use jiff::Timestamp;
use jiff::civil::Date;
use rust_decimal::Decimal;
use serde::Serialize;

pub use advice::Advice;
pub use causes::{Cause, CauseKind};
pub use conversation::{Conversation, Point};
pub use detail::{Detail, Filling, Miss, Turn};
pub(crate) use gather::{Context, Gathered};
pub use make_up::{LAYERS, MakeUp};
pub use remedies::{Remedy, RemedyKind};
pub use rows::Row;
pub use spending::{DearResult, RereadFile};
pub use totals::{Gaps, NotInTranscript, Totals};

use crate::Limit;

/// What was spent, where it went, and what would have helped.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Audit {
    /// The time that it covers.
    pub period: Period,
    /// The id of the conversation that [`Options::conversation`](crate::Options::conversation) chose.
    pub chosen_conversation: Option<String>,
    /// As the providers reported them.
    pub totals: Totals,
    /// Why some requests have no price, as clauses for people. The reason with the most tokens is first.
    pub unpriced_because: Vec<String>,
    /// What the clients say that they spent beyond these totals. `None` where none says so.
    pub not_in_transcript: Option<NotInTranscript>,
    /// The lines that were damaged.
    pub skipped_lines: u64,
    /// The files that could not be read, each with the cause.
    pub unread_files: Vec<String>,
    /// The date of the catalogue that gave the prices.
    pub prices_of: Date,
    /// The totals by [`Options::by`](crate::Options::by), in the order of their keys.
    pub rows: Vec<Row>,
    /// Where it went, dearest first. These are estimates; they do not overlap, and add up to the cost.
    pub breakdown: Vec<Cause>,
    /// The same cost more coarsely: all messages are one cause, and results go by their tool's name.
    pub causes: Vec<Cause>,
    /// The causes that are results of MCP tools, added up by their server.
    pub mcp_servers: Vec<Cause>,
    /// The dearest single results.
    pub dearest_results: Vec<DearResult>,
    /// The dearest files that were read again and again.
    pub reread_files: Vec<RereadFile>,
    /// The output of commands, added up by their program. It has no name where that is in doubt.
    pub commands: Vec<Cause>,
    /// The tools that requests defined and their agent never called in the period, where transcripts hold definitions.
    pub unused_tools: Vec<Cause>,
    /// What would have helped, best first. A cheaper model gives other answers, so it comes after all that keep the model.
    pub advice: Vec<Advice>,
    /// What was tried in the same way, and would have cost more.
    pub no_help: Vec<Advice>,
    /// The proxy's remedies over all agents, whether they help and reach them or not. The best is first.
    pub remedies: Vec<Remedy>,
    /// The newest that the transcripts state of each subscription's limits, whatever the period.
    pub limits: Vec<Limit>,
    /// Some conversations show a subscription's login, so no pings are replayed for them.
    pub is_subscriber: bool,
    /// The input bill of the replayed requests, as reported.
    pub reported_input_usd: Option<Decimal>,
    /// The same by the replay with nothing changed, which shows how well it models the cache.
    pub replayed_input_usd: Option<Decimal>,
    /// The conversations, dearest first.
    pub conversations: Vec<Conversation>,
}

/// The time that an audit covers.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Period {
    /// The first moment that was asked for.
    pub since: Option<Timestamp>,
    /// The first moment that was left out.
    pub until: Option<Timestamp>,
    /// The time of the first request in it.
    pub first_request: Option<Timestamp>,
    /// That of the last.
    pub last_request: Option<Timestamp>,
    /// That of the newest request in the transcripts, whether it is in the period or not.
    pub newest_request: Option<Timestamp>,
}

/// Estimates are added as decimals, so that the order of the threads does not show in the sums.
fn dollars(amount: f64) -> Decimal {
    Decimal::new((amount * 1e6).round() as i64, 6)
}

fn stated(name: &str) -> Option<String> {
    Some(name.to_owned()).filter(|name| !name.is_empty())
}

pub(crate) fn moment(second: Option<i64>) -> Option<Timestamp> {
    Timestamp::from_second(second?).ok()
}
