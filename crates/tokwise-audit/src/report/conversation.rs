//! What is said of each conversation.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;
use tokwise::Model;

use super::gather::{Charge, Examined};
use super::{Detail, NotInTranscript, Totals, moment, stated};
use crate::prices::{Priced, Tariffs};
use crate::thread::{Amount, Request, Unwritten};

/// One history and its requests. A sub-agent has its own.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Conversation {
    /// The agent's own id for it.
    pub id: String,
    /// For a sub-agent, the id of the conversation that started it.
    pub parent: Option<String>,
    /// The agent, such as `claude-code`, `codex` or `opencode`.
    pub agent: &'static str,
    /// The folder that the agent worked in.
    pub project: Option<String>,
    /// The model that read most of its tokens.
    pub model: Option<String>,
    /// All of its models, that one first.
    pub models: Vec<String>,
    /// The window that the client went by for that model, or else the model's limit on input.
    pub window: Option<u64>,
    /// Its largest prompt. `None` where no single request was recorded.
    pub peak_tokens: Option<u64>,
    /// How full the window was at most, each request against its own.
    pub peak_percent: Option<u64>,
    /// The time of its first request.
    pub started: Option<Timestamp>,
    /// The time of its last.
    pub ended: Option<Timestamp>,
    /// Its sums.
    #[serde(flatten)]
    pub totals: Totals,
    /// What the client says that it spent beyond them.
    pub not_in_transcript: Option<NotInTranscript>,
    /// It is there with [`Options::with_details`](crate::Options::with_details).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<Detail>,
    /// The requests that sent its history, in order.
    #[serde(skip)]
    pub points: Vec<Point>,
}

/// One request of a conversation.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Point {
    /// How full the window was.
    pub input_tokens: u32,
    /// The size of that window.
    pub window: Option<u64>,
    /// It should have hit the cache and did not.
    pub is_miss: bool,
    /// The history was compacted or rewound before it.
    pub is_compacted: bool,
}

#[derive(Default)]
struct ModelUse {
    /// Its tokens as the conversation's own model, which an advisor or a summary's model is not.
    own_tokens: u64,
    tokens: u64,
    window: Option<u64>,
}

impl Conversation {
    pub(super) fn of(examined: &Examined, detail: Option<Detail>) -> Self {
        let thread = examined.thread;
        let mut totals = Totals::default();
        let mut models: BTreeMap<&str, ModelUse> = BTreeMap::new();
        let mut points = Vec::new();
        for Charge { request, index, priced, totals: of_request, .. } in examined.charges {
            totals.add(of_request);
            let model = models.entry(&priced.served.model.name).or_default();
            model.tokens += request.figures.tokens();
            let Some(index) = *index else { continue };
            model.own_tokens += request.figures.prompt();
            model.window = window_of(request, priced);
            points.push(Point {
                input_tokens: request.figures.prompt().try_into().unwrap_or(u32::MAX),
                window: model.window,
                is_miss: examined.misses[index].is_some(),
                is_compacted: examined.history.starts_over(index),
            });
        }
        let mut models: Vec<_> = models.into_iter().collect();
        models.sort_by_key(|(_, model)| Reverse((model.own_tokens, model.tokens)));
        let prompt = |point: &Point| u64::from(point.input_tokens);
        let percents = points.iter().map(|point| (100 * prompt(point)).checked_div(point.window?));
        let seconds = || examined.charges.iter().filter_map(|charge| charge.request.at);
        let unwritten = thread.not_in_transcript.iter().map(|unwritten| not_in_transcript(unwritten, examined.tariffs));
        Self {
            id: thread.id.clone(),
            parent: thread.parent.clone(),
            agent: thread.agent,
            project: stated(&thread.project),
            model: models.first().and_then(|(name, _)| stated(name)),
            models: models.iter().filter_map(|(name, _)| stated(name)).collect(),
            window: models.first().and_then(|(_, model)| model.window),
            peak_tokens: points.iter().map(prompt).max(),
            // One unknown window makes the peak unknown.
            peak_percent: percents.collect::<Option<Vec<_>>>().and_then(|percents| percents.into_iter().max()),
            started: moment(seconds().min()),
            ended: moment(seconds().max()),
            totals,
            not_in_transcript: unwritten.reduce(NotInTranscript::plus),
            detail,
            points,
        }
    }
}

/// The client's own window, or else the model's limit.
pub(super) fn window_of(request: &Request, priced: &Priced) -> Option<u64> {
    // A prompt beyond the listed limit shows that the model had a larger window then, of unknown size.
    let listed = priced.model().and_then(Model::max_input).filter(|&limit| request.figures.prompt() <= limit);
    request.window.map(u64::from).or(listed)
}

fn not_in_transcript(unwritten: &Unwritten, tariffs: &Tariffs) -> NotInTranscript {
    match &unwritten.amount {
        Amount::Dollars(cost) => NotInTranscript { cost_usd: Some(*cost), ..NotInTranscript::default() },
        Amount::Tokens { model, figures } => {
            let cost_usd = tariffs.price(*model, figures, unwritten.at, None).cost;
            let unpriced_tokens = if cost_usd.is_none() { figures.tokens() } else { 0 };
            NotInTranscript { input_tokens: figures.input, output_tokens: figures.output, cost_usd, unpriced_tokens }
        }
    }
}
