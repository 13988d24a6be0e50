//! Adds up where the tokens went: by cause, by result and by file.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rust_decimal::Decimal;
use serde::Serialize;
use tokwise::prune::Kind;

use super::causes::{OTHER, PASS, PING, SUMMARY, Sum, Tally};
use super::{CauseKind, dollars, stated};
use crate::burdens::Burden;
use crate::called::Called;
use crate::errands::{Subject, mcp_server};
use crate::figures::Figures;
use crate::history::Part;
use crate::misses::Miss;
use crate::prices::Priced;
use crate::thread::{Purpose, Thread};

/// The length of the lists of results and of files.
const DEAREST: usize = 10;
/// A second look at a file is often needed. A third begins to be a habit.
const FEWEST_READS: u64 = 3;

/// One tool result, with all the times that it was sent.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct DearResult {
    /// Its conversation's id.
    pub conversation: String,
    /// Its tool, where the transcript tells.
    pub tool: Option<String>,
    /// The file or folder that it is of. One in the project is named from there.
    pub file: Option<String>,
    /// The program that it is the output of, or with [`Options::with_commands`](crate::Options) the whole command.
    pub command: Option<String>,
    /// Its estimated size.
    pub tokens: u64,
    /// The requests that carried it.
    pub times_sent: u64,
    /// What that cost.
    pub cost_usd: Option<Decimal>,
    /// Its tokens in those requests that have no price.
    pub unpriced_tokens: u64,
}

/// A file that one conversation read three times or more, whole or in part.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RereadFile {
    /// That conversation's id.
    pub conversation: String,
    /// One in the project is named from there.
    pub file: String,
    /// How often it was read.
    pub reads: u64,
    /// The estimated size of those results together.
    pub tokens: u64,
    /// What it cost to send them, again and again.
    pub cost_usd: Option<Decimal>,
    /// Their tokens in those requests that have no price.
    pub unpriced_tokens: u64,
}

#[derive(Default)]
pub(super) struct Spending {
    /// The same cost twice: with all messages as one and results by tool, and in the finer kinds.
    pub causes: Tally,
    pub breakdown: Tally,
    /// The output of commands by program, and the unused definitions by tool. Both are within the breakdown.
    pub commands: Tally,
    pub unused_tools: Tally,
    pub dearest_results: Vec<DearResult>,
    pub reread_files: Vec<RereadFile>,
}

/// Some of a part's tokens, and what they are.
pub(super) struct Piece<'t> {
    pub kind: CauseKind,
    pub name: &'t str,
    pub tokens: u64,
}

/// What a part is, in the finer kinds. Only one that defines tools has several pieces.
pub(super) fn pieces<'t>(part: &Part, thread: &'t Thread, called: &Called) -> impl Iterator<Item = Piece<'t>> {
    let unused = unused_definitions(part, thread, called).map(|(tool, tokens)| Piece {
        kind: CauseKind::UnusedTools,
        name: mcp_server(tool).unwrap_or_default(),
        tokens,
    });
    let tool = thread.tool(part.origin.tool);
    let kind = if thread.blocks.is_empty() { CauseKind::Unplaced } else { part.origin.cause };
    let name = match kind {
        CauseKind::Results => tool,
        CauseKind::McpResults => mcp_server(tool).unwrap_or_default(),
        _ => "",
    };
    let unused_tokens: u64 = unused_definitions(part, thread, called).map(|(_, tokens)| tokens).sum();
    unused.chain([Piece { kind, name, tokens: part.tokens.saturating_sub(unused_tokens) }])
}

fn unused_definitions<'t>(part: &Part, thread: &'t Thread, called: &Called) -> impl Iterator<Item = (&'t str, u64)> {
    let named = part.defined.iter().map(|defined| (thread.tool(defined.tool), defined.tokens));
    named.filter(|(tool, _)| !called.has_tool(thread.agent, tool))
}

impl Spending {
    fn add_to_both(&mut self, kind: CauseKind, name: &str, sum: Sum) {
        self.causes.add(kind, name, sum);
        self.breakdown.add(kind, name, sum);
    }

    pub fn add_miss(&mut self, miss: Miss) {
        self.add_to_both(CauseKind::CacheMiss, miss.cause.name(), Sum::of_one(miss.tokens, miss.cost));
    }

    pub fn add_output(&mut self, figures: &Figures, priced: &Priced) {
        let dollars = priced.cost.map(|cost| cost - dollars(priced.input_cost));
        self.add_to_both(CauseKind::Output, "", Sum::of_one(figures.output.unwrap_or(0), dollars));
    }

    pub fn add_aside(&mut self, purpose: Purpose, figures: &Figures, priced: &Priced) {
        let name = match purpose {
            Purpose::Summary => SUMMARY,
            Purpose::Ping => PING,
            Purpose::Pass => PASS,
            Purpose::Other => OTHER,
            Purpose::UnknownInput | Purpose::Sum(_) => {
                let dollars = priced.cost.map(|_| dollars(priced.input_cost));
                self.add_to_both(CauseKind::Unplaced, "", Sum::of_one(figures.input.unwrap_or(0), dollars));
                return self.add_output(figures, priced);
            }
        };
        self.add_to_both(CauseKind::SideRequests, name, Sum::of_one(figures.tokens(), priced.cost));
    }

    pub fn add_parts(&mut self, thread: &Thread, parts: &[Part], burdens: &[Burden], called: &Called) {
        let mut results = Vec::new();
        for (part, burden) in parts.iter().zip(burdens).filter(|(_, burden)| burden.times_sent > 0) {
            let sum = sum_of(part, burden);
            match part.kind {
                _ if thread.blocks.is_empty() => self.causes.add(CauseKind::Unplaced, "", sum),
                _ if part.origin.cause == CauseKind::Preamble => self.causes.add(CauseKind::Preamble, "", sum),
                Kind::Result => {
                    self.causes.add(CauseKind::Results, thread.tool(part.origin.tool), sum);
                    results.push((part, burden));
                }
                _ => self.causes.add(CauseKind::Messages, "", sum),
            }
            for Piece { kind, name, tokens } in pieces(part, thread, called) {
                self.breakdown.add(
                    kind,
                    name,
                    if tokens == part.tokens { sum } else { sum.share(tokens, part.tokens) },
                );
            }
            for (tool, tokens) in unused_definitions(part, thread, called) {
                self.unused_tools.add(CauseKind::UnusedTool, tool, sum.share(tokens, part.tokens));
            }
            if part.origin.cause == CauseKind::Commands {
                self.commands.add(CauseKind::Commands, subject_of(part, thread).command().unwrap_or_default(), sum);
            }
        }
        self.reread_files.extend(reread_files(thread, &results));
        results.sort_by(|(one, of_one), (other, of_other)| {
            let tokens = (other.tokens * of_other.times_sent).cmp(&(one.tokens * of_one.times_sent));
            of_other.dollars.total_cmp(&of_one.dollars).then(tokens)
        });
        self.dearest_results.extend(results.iter().take(DEAREST).map(|(part, burden)| result(thread, part, burden)));
        self.keep_the_dearest();
    }

    pub fn merge(&mut self, other: Self) {
        self.causes.merge(&other.causes);
        self.breakdown.merge(&other.breakdown);
        self.commands.merge(&other.commands);
        self.unused_tools.merge(&other.unused_tools);
        self.dearest_results.extend(other.dearest_results);
        self.reread_files.extend(other.reread_files);
        self.keep_the_dearest();
    }

    fn keep_the_dearest(&mut self) {
        self.dearest_results.sort_by_key(|result| Reverse((result.cost_usd, result.tokens * result.times_sent)));
        self.dearest_results.truncate(DEAREST);
        self.reread_files.sort_by_key(|file| Reverse((file.cost_usd, file.tokens)));
        self.reread_files.truncate(DEAREST);
    }

    /// The results of MCP tools, added up by their server.
    pub fn by_mcp_server(&self) -> Tally {
        let mut servers = Tally::default();
        let of_servers = self.breakdown.entries().filter(|&(kind, ..)| kind == CauseKind::McpResults);
        of_servers.for_each(|(_, server, sum)| servers.add(CauseKind::Results, server, sum));
        servers
    }
}

fn sum_of(part: &Part, burden: &Burden) -> Sum {
    Sum {
        count: 1,
        tokens: part.tokens * burden.times_sent,
        dollars: (burden.times_unpriced < burden.times_sent).then(|| dollars(burden.dollars)),
        unpriced_tokens: part.tokens * burden.times_unpriced,
    }
}

fn subject_of<'t>(part: &Part, thread: &'t Thread) -> &'t Subject {
    &thread.subjects[usize::from(part.origin.subject)]
}

pub(super) fn result(thread: &Thread, part: &Part, burden: &Burden) -> DearResult {
    let sum = sum_of(part, burden);
    DearResult {
        conversation: thread.id.clone(),
        tool: stated(thread.tool(part.origin.tool)),
        file: subject_of(part, thread).file().map(Into::into),
        command: subject_of(part, thread).command().map(Into::into),
        tokens: part.tokens,
        times_sent: burden.times_sent,
        cost_usd: sum.dollars,
        unpriced_tokens: sum.unpriced_tokens,
    }
}

fn reread_files(thread: &Thread, results: &[(&Part, &Burden)]) -> impl Iterator<Item = RereadFile> {
    #[derive(Default)]
    struct Reads {
        sum: Sum,
        tokens: u64,
    }
    let mut by_file: BTreeMap<&str, Reads> = BTreeMap::new();
    for (part, burden) in results.iter().filter(|(part, _)| part.origin.cause == CauseKind::Reading) {
        let Some(file) = subject_of(part, thread).file() else { continue };
        let reads = by_file.entry(file).or_default();
        reads.sum.add(sum_of(part, burden));
        reads.tokens += part.tokens;
    }
    by_file.into_iter().filter(|(_, reads)| reads.sum.count >= FEWEST_READS).map(|(file, Reads { sum, tokens })| {
        RereadFile {
            conversation: thread.id.clone(),
            file: file.into(),
            reads: sum.count,
            tokens,
            cost_usd: sum.dollars,
            unpriced_tokens: sum.unpriced_tokens,
        }
    })
}
