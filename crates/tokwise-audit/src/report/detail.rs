//! One conversation from close by: its window, its turns and its misses.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use rust_decimal::Decimal;
use serde::Serialize;
use tokwise::prune::Kind;

use super::advice::Advisor;
use super::gather::{Charge, Context, Examined};
use super::make_up::{self, MakeUp};
use super::rows::Rows;
use super::spending::{Spending, pieces, result};
use super::{Advice, Cause, CauseKind, DearResult, RereadFile, Row, Totals, moment, stated};
use crate::By;
use crate::burdens::Burden;
use crate::misses::MissCause;
use crate::thread::{Purpose, Thread};

const LARGEST_RESULTS: usize = 5;

/// What is known of one conversation, without its sub-agents. Its requests are numbered from 1.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Detail {
    /// What its last request held, largest first. These are estimates, and add up to that request's prompt.
    pub in_window: Vec<Filling>,
    /// The largest results among that.
    pub largest_in_window: Vec<DearResult>,
    /// As [`Audit::breakdown`](crate::Audit::breakdown).
    pub breakdown: Vec<Cause>,
    /// As [`Audit::dearest_results`](crate::Audit::dearest_results).
    pub dearest_results: Vec<DearResult>,
    /// As [`Audit::reread_files`](crate::Audit::reread_files).
    pub reread_files: Vec<RereadFile>,
    /// As [`Audit::commands`](crate::Audit::commands).
    pub commands: Vec<Cause>,
    /// As [`Audit::unused_tools`](crate::Audit::unused_tools).
    pub unused_tools: Vec<Cause>,
    /// As [`Audit::advice`](crate::Audit::advice), in percent of this conversation's cost.
    pub advice: Vec<Advice>,
    /// As [`Audit::unpriced_because`](crate::Audit::unpriced_because).
    pub unpriced_because: Vec<String>,
    /// In order. They add up to its totals.
    pub turns: Vec<Turn>,
    /// In order.
    pub misses: Vec<Miss>,
    /// Its totals by day.
    pub days: Vec<Row>,
    /// Its totals by model.
    pub models: Vec<Row>,
    #[doc(hidden)]
    #[serde(skip)]
    pub make_up: Vec<MakeUp>,
}

/// One kind of thing in a window.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Filling {
    /// What it is.
    pub kind: CauseKind,
    /// Its tool or server.
    pub name: Option<String>,
    /// Its estimated size.
    pub tokens: u64,
}

impl fmt::Display for Filling {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.kind.write_with(self.name.as_deref(), formatter)
    }
}

/// A message of the user's, and all requests up to the next one.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Turn {
    /// From 1. `None` stands for the requests that have no known place in the conversation.
    pub number: Option<u64>,
    /// The time of its first answer.
    pub started: Option<Timestamp>,
    /// Its sums.
    #[serde(flatten)]
    pub totals: Totals,
    /// The prompt of its last request.
    pub last_prompt_tokens: Option<u64>,
    /// How many of its requests missed the cache.
    pub cache_misses: u64,
    /// The history was compacted or rewound in it.
    pub is_compacted: bool,
}

/// A request that should have found its prefix in the cache.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Miss {
    /// The request's number.
    pub request: u64,
    /// Its turn's number.
    pub turn: u64,
    /// The time of its answer.
    pub at: Option<Timestamp>,
    /// The cause's stable name, such as `expired`.
    pub cause: &'static str,
    /// The time since the request before.
    pub pause_seconds: Option<i64>,
    /// The tokens that should have been read.
    pub tokens: u64,
    /// What they cost beyond a read.
    pub cost_usd: Option<Decimal>,
}

impl Miss {
    /// The cause, as people would say it.
    pub fn why(&self) -> &'static str {
        MissCause::words_for(self.cause)
    }
}

impl Detail {
    pub(super) fn of(
        examined: &Examined,
        burdens: &[Burden],
        spending: &Spending,
        advisor: &Advisor,
        context: &Context,
    ) -> Self {
        let thread = examined.thread;
        let turn_numbers = turn_numbers(thread);
        let rows = |by: By| {
            let mut rows = Rows::default();
            examined.charges.iter().for_each(|charge| rows.add(by, thread, charge, &context.zone));
            rows.in_order()
        };
        let last = thread.requests.iter().rposition(|request| request.counts);
        let (advice, _no_help) = advisor.finish(examined.charges.iter().filter_map(|charge| charge.priced.cost).sum());
        Self {
            in_window: last.map(|last| in_window(examined, last, context)).unwrap_or_default(),
            largest_in_window: last.map(|last| largest_in_window(examined, last, burdens)).unwrap_or_default(),
            breakdown: spending.breakdown.dearest_first(),
            dearest_results: spending.dearest_results.clone(),
            reread_files: spending.reread_files.clone(),
            commands: spending.commands.dearest_first(),
            unused_tools: spending.unused_tools.dearest_first(),
            advice,
            unpriced_because: examined.unpriced.reasons(),
            turns: turns(examined, &turn_numbers),
            misses: misses(examined, &turn_numbers),
            days: rows(By::Day),
            models: rows(By::Model),
            make_up: make_up::of(thread, examined.history),
        }
    }
}

fn in_window(examined: &Examined, request: usize, context: &Context) -> Vec<Filling> {
    let Examined { thread, history, .. } = examined;
    let mut sizes: BTreeMap<(CauseKind, &str), u64> = BTreeMap::new();
    let parts = &history.parts[history.spans[request].clone()];
    for piece in parts.iter().flat_map(|part| pieces(part, thread, &context.called)) {
        *sizes.entry((piece.kind, piece.name)).or_default() += piece.tokens;
    }
    let fitted = history.fitted(thread, request, sizes.values().copied());
    let filling = |(&(kind, name), tokens)| Filling { kind, name: stated(name), tokens };
    let mut fillings: Vec<Filling> = sizes.keys().zip(fitted).map(filling).filter(|it| it.tokens > 0).collect();
    fillings.sort_by_key(|filling| Reverse(filling.tokens));
    fillings
}

fn largest_in_window(examined: &Examined, request: usize, burdens: &[Burden]) -> Vec<DearResult> {
    let parts = &examined.history.parts;
    let is_result = |&place: &usize| parts[place].kind == Kind::Result && parts[place].tokens > 0;
    let mut places: Vec<usize> = examined.history.spans[request].clone().filter(is_result).collect();
    places.sort_by_key(|&place| Reverse(parts[place].tokens));
    places.iter().take(LARGEST_RESULTS).map(|&place| result(examined.thread, &parts[place], &burdens[place])).collect()
}

/// The turn of each request.
fn turn_numbers(thread: &Thread) -> Vec<u64> {
    let mut seen_blocks = 0;
    let mut number = 0;
    let mut numbers = Vec::with_capacity(thread.requests.len());
    for request in &thread.requests {
        let end = seen_blocks.max(request.sent.end as usize);
        let has_user_text =
            thread.blocks[seen_blocks..end].iter().any(|block| block.origin.cause == CauseKind::UserText);
        number += u64::from(has_user_text || number == 0);
        numbers.push(number);
        seen_blocks = end;
    }
    numbers
}

fn turns(examined: &Examined, turn_numbers: &[u64]) -> Vec<Turn> {
    let requests = &examined.thread.requests;
    let mut turns: BTreeMap<Option<u64>, Turn> = BTreeMap::new();
    for Charge { request, index, purpose, totals, .. } in examined.charges {
        // A side request belongs to the turn of the request before it.
        let before = || requests.partition_point(|other| other.sent.end <= request.sent.end).checked_sub(1);
        let has_place = !matches!(purpose, Some(Purpose::Sum(_) | Purpose::UnknownInput));
        let number = index.or_else(|| before().filter(|_| has_place)).map(|index| turn_numbers[index]);
        let turn = turns.entry(number).or_insert(Turn { number, started: moment(request.at), ..Turn::default() });
        turn.totals.add(totals);
        if let Some(index) = *index {
            turn.last_prompt_tokens = Some(request.figures.prompt());
            turn.cache_misses += u64::from(examined.misses[index].is_some());
            turn.is_compacted |= examined.history.starts_over(index);
        }
    }
    let unplaced = turns.remove(&None);
    turns.into_values().chain(unplaced).collect()
}

fn misses(examined: &Examined, turn_numbers: &[u64]) -> Vec<Miss> {
    let requests = &examined.thread.requests;
    let counted = (0..requests.len()).filter(|&index| requests[index].counts);
    let miss = |(number, index): (u64, usize)| {
        let found = examined.misses[index]?;
        let before = index.checked_sub(1).and_then(|before| requests[before].sent.at);
        Some(Miss {
            request: number,
            turn: turn_numbers[index],
            at: moment(requests[index].at),
            cause: found.cause.name(),
            pause_seconds: requests[index].sent.at.zip(before).map(|(now, before)| now - before),
            tokens: found.tokens,
            cost_usd: found.cost,
        })
    };
    (1..).zip(counted).filter_map(miss).collect()
}
