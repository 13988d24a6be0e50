//! The audit's tables, for the terminal and the page alike.

use std::collections::HashMap;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use tokwise::grouped;
use tokwise_audit::{Audit, Cause, Conversation, DearResult, Limit, RereadFile, Totals, title_of_agent};

use super::words::{self, Amount, float};
use crate::limits;
use crate::output::{self, UNKNOWN, counted};
use crate::sections::{Line, Link, Section};

/// A random part of an id is shown with so many characters. In a UUID that tells the time, they reach to the millisecond.
const SHORT_ID: usize = 13;
const MOST_PROGRAMS: usize = 6;

/// The short ids under which conversations are shown. `tokwise audit` takes them too.
pub struct ShortIds<'a>(HashMap<&'a str, String>);

impl<'a> ShortIds<'a> {
    pub fn of(conversations: &'a [Conversation]) -> Self {
        let shorten = |id: &str| id.split('/').map(shortened).collect::<Vec<_>>().join("/");
        let mut short_ids: HashMap<&str, String> = conversations.iter().map(|it| (&*it.id, shorten(&it.id))).collect();
        let mut uses: HashMap<String, usize> = HashMap::new();
        short_ids.values().for_each(|short| *uses.entry(short.clone()).or_default() += 1);
        short_ids.retain(|_, short| uses[short] == 1);
        Self(short_ids)
    }

    /// The whole id where a short one would fit another too.
    pub fn get(&self, id: &str) -> String {
        self.0.get(id).cloned().unwrap_or_else(|| id.into())
    }
}

/// Any other than a random part stays whole, since its start may fit a conversation outside of the period.
fn shortened(part: &str) -> &str {
    let is_random = part.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
    part.get(..SHORT_ID).filter(|_| is_random).unwrap_or(part)
}

/// Where it went. `cost` is the base of the shares.
pub fn causes(title: &str, causes: &[Cause], cost: Amount, shown: usize) -> Option<Section> {
    // Where nothing has a price, the tokens still tell what weighs most.
    let size = |cause: &Cause| if cost.usd.is_some() { float(cause.cost_usd) } else { cause.tokens as f64 };
    let largest = causes.iter().map(size).fold(0.0, f64::max);
    let line = |name: String, causes: &[Cause]| {
        let amount: Amount = causes.iter().map(Amount::from).sum();
        let tokens: u64 = causes.iter().map(|cause| cause.tokens).sum();
        Line::new([name, amount.estimate(), words::share(amount.usd, cost.usd), format!("~{}", grouped(tokens))])
    };
    let row = |cause: &Cause| line(cause.to_string(), std::slice::from_ref(cause)).with_bar(size(cause), largest);
    let share = if cost.is_partly_priced() { ">Share of priced" } else { ">Share" };
    let section = Section::new(title, &["Cause", ">Cost", share, ">Tokens, as often as sent"], causes.iter().map(row))?;
    Some(section.folded(shown, causes, |rest| line(format!("{} smaller ones", grouped(rest.len() as u64)), rest)))
}

pub fn commands(commands: &[Cause], cost: Amount) -> Option<Section> {
    let mut section = causes("Output of commands", commands, cost, MOST_PROGRAMS)?;
    section.headings[0] = "Program";
    if let Some(unnamed) = commands.iter().position(|command| command.name.is_none()) {
        section.rows[unnamed].cells[0] = UNKNOWN.into();
    }
    Some(section)
}

pub fn unused_tools(tools: &[Cause], cost: Amount) -> Option<Section> {
    let mut section = causes("Tools that were defined and never called", tools, cost, tools.len())?;
    section.headings[0] = "Tool";
    Some(section)
}

/// With `ids`, each row names its conversation and leads to it.
fn with_conversation(mut line: Line, id: &str, ids: Option<&ShortIds>) -> Line {
    let Some(ids) = ids else { return line };
    line.cells.push(output::plain(ids.get(id)));
    line.leading_to(Link::Conversation(id.into()))
}

pub fn results(title: &str, results: &[DearResult], ids: Option<&ShortIds>) -> Option<Section> {
    let row = |result: &DearResult| {
        let tool = result.tool.as_deref().unwrap_or(UNKNOWN);
        let subject = result.file.as_ref().or(result.command.as_ref());
        let line = Line::new([
            subject.map_or(tool.into(), |subject| format!("{tool}: {subject}")),
            Amount { usd: result.cost_usd, has_unpriced: result.unpriced_tokens > 0 }.estimate(),
            format!("~{}", grouped(result.tokens)),
            grouped(result.times_sent),
        ]);
        with_conversation(line, &result.conversation, ids)
    };
    let headings = ["Result", ">Cost", ">Tokens", ">Times sent", "Conversation"];
    Section::new(title, &headings[..headings.len() - usize::from(ids.is_none())], results.iter().map(row))
}

pub fn reread_files(files: &[RereadFile], ids: Option<&ShortIds>) -> Option<Section> {
    let row = |file: &RereadFile| {
        let cost = Amount { usd: file.cost_usd, has_unpriced: file.unpriced_tokens > 0 }.estimate();
        let line = Line::new([file.file.clone(), cost, grouped(file.reads), format!("~{}", grouped(file.tokens))]);
        with_conversation(line, &file.conversation, ids)
    };
    let headings = ["File", ">Cost", ">Reads", ">Tokens read", "Conversation"];
    let headings = &headings[..headings.len() - usize::from(ids.is_none())];
    Section::new("Files read again and again, whole or in part", headings, files.iter().map(row))
}

pub fn rows(audit: &Audit, heading: &'static str) -> Option<Section> {
    let row = |key: &str, totals: &Totals| {
        let no_cache = words::lacking_cache_figures(totals);
        Line::new([
            key.to_owned(),
            grouped(totals.requests),
            words::input(totals),
            words::sum(totals.known_cache_read_tokens(), no_cache),
            words::sum(totals.cache_write_tokens, no_cache),
            words::output(totals),
            words::cost(totals),
        ])
    };
    let rows = audit.rows.iter().map(|each| row(each.key.as_deref().unwrap_or(UNKNOWN), &each.totals));
    let headings = [heading, ">Requests", ">Input", ">Cache read", ">Cache write", ">Output", ">Cost"];
    Section::new("", &headings, rows.chain([row("Total", &audit.totals)]))
}

pub const CONVERSATION_HEADINGS: [&str; 7] =
    ["Conversation", "Date", "Project", "Agent", ">Requests", ">Peak", ">Cost"];

pub fn conversation_line(conversation: &Conversation, ids: &ShortIds, zone: &TimeZone) -> Line {
    Line::new([
        ids.get(&conversation.id),
        words::day(conversation.started, zone),
        words::project(conversation).unwrap_or(UNKNOWN).into(),
        words::agent(conversation),
        grouped(conversation.totals.requests),
        output::number(conversation.peak_tokens),
        words::cost(&conversation.totals),
    ])
    .leading_to(Link::Conversation(conversation.id.clone()))
}

/// `now` decides which of them have reset. A page is read later, so there the time that is left would be wrong.
pub fn limits(all: &[Limit], now: Timestamp, zone: &TimeZone, with_time_left: bool) -> Option<Section> {
    let row = |limit: &Limit| {
        let allowance = limit.allowance.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
        let name = format!("{}, {}{allowance}", title_of_agent(limit.agent), limits::name(limit));
        let seen = words::minute(Some(limit.seen_at), zone);
        if limit.has_reset_by(now) {
            return Line::new([name, UNKNOWN.into(), format!("has reset; it was at {}", limits::used(limit)), seen]);
        }
        let when = |at: Timestamp| {
            let left = with_time_left.then(|| format!(", in {}", output::duration(at.duration_since(now))));
            words::minute(Some(at), zone) + &left.unwrap_or_default()
        };
        Line::new([name, limits::used(limit), limit.resets_at.map_or(UNKNOWN.into(), when), seen])
            .with_bar(limit.used_percent.min(100.0), 100.0)
    };
    let section =
        Section::new("Your subscription's limits", &["Limit", ">Used", "Resets", "As of"], all.iter().map(row))?;
    Some(section.with_note("As the client was last told. Use since then, or on another machine, is not in it."))
}

/// The row that stands for several things with totals.
pub fn rest_of<'t>(noun: &str, totals: impl ExactSizeIterator<Item = &'t Totals>) -> (String, Totals) {
    let name = counted(totals.len(), &format!("more {noun}"));
    (name, words::together(totals))
}
