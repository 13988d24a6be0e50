//! One conversation, for the terminal and the page alike.

use std::cmp::Reverse;

use jiff::SignedDuration;
use jiff::tz::TimeZone;
use serde::Serialize;
use tokwise::grouped;
use tokwise_audit::{Conversation, Detail, Filling, Miss, Turn};

use super::tables::{self, ShortIds};
use super::words::{self, AdviceWords, Amount, float};
use crate::output::{self, UNKNOWN, counted, plain};
use crate::sections::{Line, Link, Section};

const MOST_FILLINGS: usize = 10;
const MOST_CAUSES: usize = 10;
/// The page shows so many turns, misses and sub-agents at first. The terminal shows all.
const MOST_EVENTS: usize = 15;

#[derive(Serialize)]
pub struct CloseUp {
    pub title: String,
    pub cost: String,
    /// What follows the cost, and then whole lines.
    pub cost_is_for: String,
    pub facts: Vec<String>,
    pub caveats: Vec<String>,
    /// What it holds and what that cost.
    pub contents: Vec<Section>,
    /// What happened in it.
    pub events: Vec<Section>,
    pub advice: Vec<AdviceWords>,
    pub note_on_advice: String,
}

impl CloseUp {
    /// `sub_agents` are those at any depth.
    pub fn of(
        conversation: &Conversation,
        detail: &Detail,
        sub_agents: &[&Conversation],
        ids: &ShortIds,
        zone: &TimeZone,
    ) -> Self {
        let totals = &conversation.totals;
        let with_sub_agents = (!sub_agents.is_empty()).then(|| {
            let all = words::together(sub_agents.iter().map(|sub_agent| &sub_agent.totals).chain([totals]));
            format!("; {} with its {}", words::cost(&all), counted(sub_agents.len(), "sub-agent"))
        });
        let turns = detail.turns.iter().filter(|turn| turn.number.is_some()).count();
        let in_turns = (turns > 0).then(|| format!(" in {}", counted(turns, "turn")));
        let models = Some(conversation.models.join(", ")).filter(|models| !models.is_empty());
        let about = [Some(words::agent(conversation)), conversation.project.clone(), models];
        let facts = [
            Some(about.into_iter().flatten().collect::<Vec<_>>().join(" · ")),
            Some(words::span(conversation.started, conversation.ended, zone)),
            Some(words::traffic(totals)),
            conversation.parent.as_ref().map(|parent| format!("Started by {}", ids.get(parent))),
        ];
        let contents = [
            window(conversation, &detail.in_window),
            tables::causes("Where it went", &detail.breakdown, totals.into(), MOST_CAUSES),
            tables::results("The largest results in the window", &detail.largest_in_window, None),
            tables::results("The dearest results", &detail.dearest_results, None),
            tables::reread_files(&detail.reread_files, None),
            tables::commands(&detail.commands, totals.into()),
            tables::unused_tools(&detail.unused_tools, totals.into()),
        ];
        let events = [misses(&detail.misses, zone), helpers(sub_agents, ids, zone), self::turns(&detail.turns, zone)];
        Self {
            title: plain(&conversation.id),
            cost: words::cost(totals),
            cost_is_for: format!(
                "for {}{}{}",
                counted(totals.requests, "request"),
                in_turns.unwrap_or_default(),
                with_sub_agents.unwrap_or_default()
            ),
            facts: facts.into_iter().flatten().map(plain).collect(),
            caveats: words::caveats_of(totals, conversation.not_in_transcript.as_ref(), &detail.unpriced_because),
            contents: contents.into_iter().flatten().collect(),
            events: events.into_iter().flatten().collect(),
            advice: detail.advice.iter().map(AdviceWords::of).collect(),
            note_on_advice: note_on_advice(conversation, detail),
        }
    }
}

fn note_on_advice(conversation: &Conversation, detail: &Detail) -> String {
    if detail.advice.is_empty() {
        return "No remedy was found that would have lowered this conversation's cost.".into();
    }
    let base = words::base_of_advice(&conversation.totals);
    format!("{base} A setting holds for your other conversations too, and may cost more there: see the overview.")
}

fn window(conversation: &Conversation, fillings: &[Filling]) -> Option<Section> {
    let last = conversation.points.last()?;
    let prompt = u64::from(last.input_tokens);
    let fill = match last.window {
        Some(window) => {
            format!("{} of {} tokens ({}%)", grouped(prompt), grouped(window), 100 * prompt / window.max(1))
        }
        None => format!("{} tokens, of an unknown limit", grouped(prompt)),
    };
    let line = |name: String, tokens: u64| {
        Line::new([name, format!("~{}", grouped(tokens)), words::share(Some(tokens.into()), Some(prompt.into()))])
    };
    let largest = fillings.first()?.tokens as f64;
    let rows = fillings.iter().map(|it| line(it.to_string(), it.tokens).with_bar(it.tokens as f64, largest));
    let section = Section::new(&format!("In the window now: {fill}"), &["Part", ">Tokens", ">Share"], rows)?;
    let sum_up = |rest: &[Filling]| line(format!("{} smaller ones", rest.len()), rest.iter().map(|it| it.tokens).sum());
    let peak = conversation.peak_tokens.filter(|&peak| peak > prompt);
    let peak = peak.map(|peak| format!(" The largest had {} tokens.", grouped(peak))).unwrap_or_default();
    Some(section.folded(MOST_FILLINGS, fillings, sum_up).with_note(format!("That is its last request.{peak}")))
}

fn misses(misses: &[Miss], zone: &TimeZone) -> Option<Section> {
    let price = |misses: &[Miss]| {
        let amounts = misses.iter().map(|miss| Amount { usd: miss.cost_usd, has_unpriced: miss.cost_usd.is_none() });
        amounts.sum::<Amount>().estimate()
    };
    let row = |miss: &Miss| {
        let pause = miss.pause_seconds.filter(|&seconds| seconds >= 0).map(SignedDuration::from_secs);
        Line::new([
            words::minute(miss.at, zone),
            miss.why().into(),
            grouped(miss.turn),
            grouped(miss.request),
            pause.map_or(UNKNOWN.into(), output::duration),
            format!("~{}", grouped(miss.tokens)),
            price(std::slice::from_ref(miss)),
        ])
    };
    let noun = if misses.len() == 1 { "miss" } else { "misses" };
    let title = format!("{} cache {noun}, {}", grouped(misses.len() as u64), price(misses));
    let headings = ["Time", "Cause", ">Turn", ">Request", ">After a pause of", ">Tokens", ">Price"];
    let sum_up = |rest: &[Miss]| with_last(format!("{} more", rest.len()), headings.len(), price(rest));
    let section = Section::new(&title, &headings, misses.iter().map(row))?.folded(MOST_EVENTS, misses, sum_up);
    Some(section.with_note("A miss's price is what it cost beyond a read from the cache."))
}

fn helpers(sub_agents: &[&Conversation], ids: &ShortIds, zone: &TimeZone) -> Option<Section> {
    let row = |sub_agent: &&Conversation| {
        Line::new([
            ids.get(&sub_agent.id),
            words::minute(sub_agent.started, zone),
            sub_agent.model.clone().unwrap_or(UNKNOWN.into()),
            grouped(sub_agent.totals.requests),
            words::cost(&sub_agent.totals),
        ])
        .leading_to(Link::Conversation(sub_agent.id.clone()))
    };
    let headings = ["Sub-agent", "Started", "Model", ">Requests", ">Cost"];
    let sum_up = |rest: &[&Conversation]| {
        let (name, totals) = tables::rest_of("sub-agent", rest.iter().map(|sub_agent| &sub_agent.totals));
        with_last(name, headings.len(), words::cost(&totals))
    };
    Some(Section::new("Sub-agents", &headings, sub_agents.iter().map(row))?.folded(MOST_EVENTS, sub_agents, sum_up))
}

fn turns(turns: &[Turn], zone: &TimeZone) -> Option<Section> {
    let dearest = turns.iter().min_by_key(|turn| Reverse(turn.totals.cost_usd))?;
    let row = |turn: &Turn| {
        let number = turn.number.map_or("in no turn".into(), grouped);
        Line::new([
            if turn.is_compacted { format!("{number}, compacted") } else { number },
            words::minute(turn.started, zone),
            grouped(turn.totals.requests),
            output::number(turn.last_prompt_tokens),
            words::output(&turn.totals),
            misses_of(turn),
            words::cost(&turn.totals),
        ])
        .with_bar(float(turn.totals.cost_usd), float(dearest.totals.cost_usd))
    };
    let headings = ["Turn", "Started", ">Requests", ">Window at its end", ">Output", ">Misses", ">Cost"];
    let sum_up = |rest: &[Turn]| {
        let (name, totals) = tables::rest_of("turn", rest.iter().map(|turn| &turn.totals));
        with_last(name, headings.len(), words::cost(&totals))
    };
    let section = Section::new("What each turn cost", &headings, turns.iter().map(row))?;
    let verdict = dearest.number.filter(|_| turns.len() > 1 && dearest.totals.cost_usd.is_some());
    let so_far = if turns.iter().any(|turn| turn.totals.unpriced_requests > 0) { " by what has a price" } else { "" };
    let verdict =
        verdict.map(|number| format!(" The dearest{so_far} is turn {number}, at {}.", words::cost(&dearest.totals)));
    let note = format!("A turn runs from one message of yours to the next.{}", verdict.unwrap_or_default());
    Some(section.folded(MOST_EVENTS, turns, sum_up).with_note(note))
}

/// A request without the cache's figures may have missed it unseen.
fn misses_of(turn: &Turn) -> String {
    let unseen = words::lacking_cache_figures(&turn.totals);
    let is_any_seen = turn.number.is_some() && unseen < turn.totals.requests;
    words::sum(is_any_seen.then_some(turn.cache_misses), unseen)
}

/// A row with only its first and its last cell.
fn with_last(name: String, columns: usize, last: String) -> Line {
    Line::new([name].into_iter().chain(std::iter::repeat_n(String::new(), columns - 2)).chain([last]))
}
