//! Gives each block its tokens. A transcript holds text, and the provider's totals; so the blocks that came
//! between two requests share the reported growth by their length.

use std::ops::Range;

use tokwise::prune::{Item, Kind};

use crate::thread::{Block, Thread};

/// No agent's system prompt and tools are taken to be larger.
const LARGEST_PREAMBLE: u64 = 40_000;
/// Text is weighed at four bytes a token, and may turn out twice as dense. Growth beyond that is something
/// the transcript does not show, such as reminders or tools that are loaded late.
const BYTES_A_TOKEN: u64 = 4;
const DENSEST: u64 = 2;

#[derive(Clone, Copy)]
pub(crate) struct Part {
    pub kind: Kind,
    pub tokens: u64,
    pub tool: u16,
}

/// Every part that a thread ever sent, and for each request which of them.
#[derive(Default)]
pub(crate) struct History {
    pub parts: Vec<Part>,
    pub items: Vec<Item<'static>>,
    pub spans: Vec<Range<usize>>,
}

impl History {
    pub fn of(thread: &Thread) -> Self {
        let (mut history, mut start, mut total, mut preamble) = (Self::default(), 0, 0, None);
        let mut previous = None;
        for request in &thread.requests {
            let (input, sent) = (u64::from(request.figures.input), request.sent);
            let blocks = |from: u32| thread.blocks.get(from as usize..sent.end as usize).unwrap_or_default();
            let previous = previous.replace(request).filter(|previous| previous.sent.start == sent.start);
            // A fall of 15 % is a rewind, or the agent's own clearing.
            if let Some(previous) = previous.filter(|previous| input * 100 >= u64::from(previous.figures.input) * 85) {
                total += history.share(
                    blocks(previous.sent.end),
                    input.saturating_sub(total),
                    previous.figures.output.into(),
                );
            } else {
                let known = if previous.is_some() { &[] } else { blocks(sent.start) };
                let unexplained = input.checked_sub(known.iter().map(weight).sum()).unwrap_or(input / 5);
                let preamble = (*preamble.get_or_insert(unexplained.min(LARGEST_PREAMBLE))).min(input);
                start = history.parts.len();
                history.push(Kind::Preamble, preamble, 0);
                total = preamble + history.share(known, input - preamble, 0);
                // What is left of a history that is not known is taken for one turn of the user.
                if let (Some(rest), []) = (history.parts.get_mut(start + 1), known) {
                    rest.kind = Kind::UserTurn;
                }
            }
            history.spans.push(start..history.parts.len());
        }
        let item = |(part, id): (&Part, u64)| {
            Item::sized(part.kind, part.tokens).with_id(if part.kind == Kind::Preamble { part.tokens } else { id })
        };
        history.items = history.parts.iter().zip(1 << 40..).map(item).collect();
        history
    }

    fn push(&mut self, kind: Kind, tokens: u64, tool: u16) {
        self.parts.push(Part { kind, tokens, tool });
    }

    /// Adds the blocks with `growth` tokens among them, and returns how many that came to.
    fn share(&mut self, blocks: &[Block], growth: u64, output: u64) -> u64 {
        let (first, visible) = (self.parts.len(), blocks.iter().map(weight).sum::<u64>());
        let is_answer = |kind: Kind| matches!(kind, Kind::Answer | Kind::Call);
        let written: u64 = blocks.iter().filter(|block| is_answer(block.kind)).map(weight).sum();
        // Output that the transcript does not show is reasoning.
        let reasoning =
            if written == 0 { 0 } else { output.saturating_sub(written).min(growth.saturating_sub(visible)) };
        let shared = (growth - reasoning).min(visible * DENSEST);
        let (mut weight_so_far, mut given) = (0, 0);
        for block in blocks {
            weight_so_far += weight(block);
            let due = (u128::from(shared) * u128::from(weight_so_far) / u128::from(visible)) as u64;
            self.push(block.kind, due - given, block.tool);
            given = due;
        }
        if let Some(answer) = self.parts[first..].iter_mut().find(|part| is_answer(part.kind)) {
            answer.tokens += reasoning;
        }
        if growth > reasoning + shared {
            self.push(Kind::Other, growth - reasoning - shared, 0);
        }
        growth
    }
}

fn weight(block: &Block) -> u64 {
    (u64::from(block.bytes) / BYTES_A_TOKEN).max(1)
}
