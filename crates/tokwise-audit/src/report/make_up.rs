//! What the window held, request by request, in few enough layers to draw.

use super::CauseKind;
use crate::history::History;
use crate::thread::Thread;

/// A long conversation is sampled at about so many requests, and on both sides of each compaction.
const SAMPLES: usize = 150;

/// The names of the layers, from the bottom up.
pub const LAYERS: [&str; 8] = [
    "system prompt and tools",
    "reminders and skills",
    "messages and summaries",
    "reasoning",
    "arguments of calls",
    "reading files",
    "other results",
    "input that is not shown",
];

/// What one request held.
#[derive(Clone, Debug)]
pub struct MakeUp {
    /// From 1.
    pub request: u64,
    /// For each of the [`LAYERS`]. Together they are the request's prompt.
    pub tokens: Vec<u64>,
}

fn layer_of(kind: CauseKind) -> usize {
    use CauseKind::*;
    let kinds: [&[CauseKind]; LAYERS.len()] = [
        &[Preamble],
        &[Reminders, Skills],
        &[UserText, Answers, Summaries],
        &[Reasoning],
        &[Arguments],
        &[Reading],
        &[Results, Searching, Commands, Editing, Web, SubAgentReports, McpResults],
        &[],
    ];
    kinds.iter().position(|kinds| kinds.contains(&kind)).unwrap_or(LAYERS.len() - 1)
}

pub(super) fn of(thread: &Thread, history: &History) -> Vec<MakeUp> {
    let counted = thread.requests.iter().filter(|request| request.counts).count();
    let stride = counted.div_ceil(SAMPLES);
    let mut samples = Vec::new();
    let mut layers = [0; LAYERS.len()];
    let mut next_part = 0;
    let mut number = 0;
    for (index, span) in history.spans.iter().enumerate() {
        if history.starts_over(index) {
            layers = [0; LAYERS.len()];
        }
        for part in &history.parts[next_part..span.end] {
            layers[layer_of(if thread.blocks.is_empty() { CauseKind::Unplaced } else { part.origin.cause })] +=
                part.tokens;
        }
        next_part = span.end;
        if !thread.requests[index].counts {
            continue;
        }
        number += 1;
        let is_at_an_edge = number == counted || history.starts_over(index) || history.starts_over(index + 1);
        if (number - 1) % stride == 0 || is_at_an_edge {
            samples.push(MakeUp { request: number as u64, tokens: history.fitted(thread, index, layers.into_iter()) });
        }
    }
    samples
}
