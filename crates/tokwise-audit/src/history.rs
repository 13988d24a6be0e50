//! Gives each block its tokens. A transcript holds text, and the provider's totals; so the blocks that came
//! between two requests share the reported growth by their length.

use std::ops::Range;

use rustc_hash::FxHashSet;
use tokwise::Catalogue;
use tokwise::prune::{Item, Kind, Need};

use crate::CauseKind;
use crate::needs::Reading;
use crate::thread::{Block, Definition, Origin, Thread, ToolSet};

/// No agent's system prompt and tools are taken to be larger, unless the transcript shows that they are.
const LARGEST_PREAMBLE: u64 = 40_000;
/// Text is weighed at four bytes a token, and may turn out twice as dense. Growth beyond that is something
/// the transcript does not show, such as reminders or tools that are loaded late.
const BYTES_A_TOKEN: u64 = 4;
const DENSEST: u64 = 2;
/// A note is mostly names, which are denser than other text.
const BYTES_A_TOKEN_OF_A_NOTE: f64 = 3.3;

pub(crate) struct Part {
    pub kind: Kind,
    pub tokens: u64,
    pub origin: Origin,
    /// The tools that it defines, and that stay defined for as long as it is sent.
    pub defined: Vec<Defined>,
    reading: Reading,
}

pub(crate) struct Defined {
    /// Its place among the thread's tools.
    pub tool: u16,
    pub tokens: u64,
}

/// Every part that a thread ever sent, and for each request which of them.
#[derive(Default)]
pub(crate) struct History {
    pub parts: Vec<Part>,
    pub items: Vec<Item<'static>>,
    pub spans: Vec<Range<usize>>,
    /// For each request, the tokens of its parts together.
    pub tokens: Vec<u64>,
    /// For each request, the calls that the answer before it made.
    pub calls: Vec<Calls>,
    /// For each block, the part that it last became.
    part_of: Vec<Option<usize>>,
    /// The parts of the latest request that define tools.
    defining: Vec<usize>,
}

#[derive(Default)]
pub(crate) struct Calls {
    pub count: u64,
    /// Their items are counted from the start of the request.
    pub needs: Vec<Need>,
}

impl History {
    pub fn of(thread: &Thread, catalogue: &Catalogue) -> Self {
        let mut history = Self { part_of: vec![None; thread.blocks.len()], ..Self::default() };
        let mut start = 0;
        let mut total = 0;
        let mut preamble = None;
        let mut previous = None;
        for request in &thread.requests {
            let input = request.figures.prompt();
            let sent = request.sent;
            let tool_set = &thread.tool_sets[usize::from(sent.tool_set)];
            let blocks_from = |from: u32| from.min(sent.end) as usize..sent.end as usize;
            let previous = previous.replace(request).filter(|previous| previous.sent.start == sent.start);
            // A fall of 15 % is a rewind, or the agent's own clearing.
            if let Some(previous) = previous.filter(|previous| input * 100 >= previous.figures.prompt() * 85) {
                let added = blocks_from(previous.sent.end);
                let output = previous.figures.output.unwrap_or(0);
                if sent.tool_set != previous.sent.tool_set {
                    let before = &thread.tool_sets[usize::from(previous.sent.tool_set)];
                    total += history.change_tools(before, tool_set, input.saturating_sub(total));
                }
                total += history.share(thread, added.clone(), input.saturating_sub(total), output);
                history.calls.push(history.calls_among(thread, added, start));
            } else {
                let known = blocks_from(if previous.is_some() { sent.end } else { sent.start });
                let visible = thread.blocks[known.clone()].iter().map(weight).sum();
                let unexplained = input.checked_sub(visible).unwrap_or(input / 5);
                let largest = LARGEST_PREAMBLE.max(weight_of_preamble(tool_set) * DENSEST);
                let preamble = (*preamble.get_or_insert(unexplained.min(largest))).min(input);
                start = history.parts.len();
                history.push(Kind::Preamble, CauseKind::Preamble, preamble);
                history.parts[start].defined = defined_in_preamble(tool_set, preamble);
                history.defining = vec![start];
                total = preamble + history.share(thread, known.clone(), input - preamble, 0);
                // What is left of a history that is not known is taken for one turn of the user.
                if let Some(rest) = history.parts.get_mut(start + 1).filter(|_| known.is_empty()) {
                    rest.kind = Kind::UserTurn;
                    rest.origin.cause = CauseKind::CutHistory;
                }
                history.calls.push(Calls::default());
            }
            history.spans.push(start..history.parts.len());
            history.tokens.push(total);
        }
        let is_kept: Vec<bool> = thread.tools.iter().map(|name| catalogue.keeps_tool(name)).collect();
        let item = |(part, id): (&Part, u64)| {
            let id = if part.kind == Kind::Preamble { part.tokens } else { id };
            let Reading { note_bytes, is_code } = part.reading;
            let has_note = note_bytes > 0 && !is_kept[usize::from(part.origin.tool)];
            let note_tokens = has_note.then(|| (f64::from(note_bytes) / BYTES_A_TOKEN_OF_A_NOTE) as u64);
            Item::sized(part.kind, part.tokens).with_id(id).with_traits(note_tokens, is_code)
        };
        history.items = history.parts.iter().zip(1 << 40..).map(item).collect();
        history
    }

    /// Whether the history was compacted, rewound or cut before this request.
    pub fn starts_over(&self, request: usize) -> bool {
        request > 0 && self.spans.get(request).is_some_and(|span| span.start != self.spans[request - 1].start)
    }

    /// Scales sizes from a request's parts so that they add up to its prompt. The parts can come to a little more,
    /// since clients drop old reasoning without a word.
    pub fn fitted(&self, thread: &Thread, request: usize, sizes: impl Iterator<Item = u64>) -> Vec<u64> {
        let prompt = u128::from(thread.requests[request].figures.prompt());
        let whole = u128::from(self.tokens[request].max(1));
        let mut so_far = 0;
        let mut given = 0;
        let fit = |size: u64| {
            so_far += u128::from(size);
            let due = (so_far * prompt / whole) as u64;
            due - std::mem::replace(&mut given, due)
        };
        sizes.map(fit).collect()
    }

    /// `start` is the first part of the request that these blocks are new in.
    fn calls_among(&self, thread: &Thread, blocks: Range<usize>, start: usize) -> Calls {
        let item = |&block: &usize| self.part_of[block]?.checked_sub(start);
        let needs = &thread.needs[thread.needs.partition_point(|need| need.call < blocks.start)..];
        let of_items = |need: &Need| {
            let holders = need.holders.iter().filter_map(item).collect();
            Some(Need { call: item(&need.call)?, holders, is_in_a_note: need.is_in_a_note })
        };
        Calls {
            needs: needs.iter().take_while(|need| need.call < blocks.end).filter_map(of_items).collect(),
            count: thread.blocks[blocks].iter().filter(|block| block.kind == Kind::Call).count() as u64,
        }
    }

    /// Adds a part that the transcript does not show.
    fn push(&mut self, kind: Kind, cause: CauseKind, tokens: u64) {
        let origin = Origin::of(cause);
        self.parts.push(Part { kind, tokens, origin, defined: Vec::new(), reading: Reading::default() });
    }

    /// Tools come and go in the middle of a history, as when a server connects. The new ones become a part of at most
    /// `growth` tokens, which are returned. One that has gone is named no longer, since nothing is left to drop.
    fn change_tools(&mut self, before: &ToolSet, now: &ToolSet, growth: u64) -> u64 {
        let tools_of = |set: &ToolSet| set.definitions.iter().map(|it| it.tool).collect::<FxHashSet<u16>>();
        let tools_before = tools_of(before);
        let tools_now = tools_of(now);
        self.defining.retain(|&part| {
            self.parts[part].defined.retain(|defined| tools_now.contains(&defined.tool));
            !self.parts[part].defined.is_empty()
        });
        let definitions = now.definitions.iter().filter(|it| !tools_before.contains(&it.tool)).copied().collect();
        let added = ToolSet { definitions, system_bytes: None };
        let tokens = weight_of_preamble(&added).min(growth);
        if tokens > 0 {
            let part = self.parts.len();
            self.push(Kind::Other, CauseKind::Preamble, tokens);
            self.parts[part].defined = defined_in_preamble(&added, tokens);
            self.defining.push(part);
        }
        tokens
    }

    /// Adds the blocks at these places with `growth` tokens among them, and returns how many that came to.
    fn share(&mut self, thread: &Thread, places: Range<usize>, growth: u64, output: u64) -> u64 {
        let blocks = &thread.blocks[places.clone()];
        let first = self.parts.len();
        let visible: u64 = blocks.iter().map(weight).sum();
        let is_answer = |kind: Kind| matches!(kind, Kind::Answer | Kind::Call);
        let written: u64 = blocks.iter().filter(|block| is_answer(block.kind)).map(weight).sum();
        let more_output =
            if written == 0 { 0 } else { output.saturating_sub(written).min(growth.saturating_sub(visible)) };
        let shared = (growth - more_output).min(visible * DENSEST);
        let (mut weight_so_far, mut given) = (0, 0);
        for (place, block) in places.zip(blocks) {
            weight_so_far += weight(block);
            let due = (u128::from(shared) * u128::from(weight_so_far) / u128::from(visible)) as u64;
            self.part_of[place] = Some(self.parts.len());
            let Block { kind, origin, reading, .. } = *block;
            self.parts.push(Part { kind, tokens: due - given, origin, defined: Vec::new(), reading });
            given = due;
        }
        // Output that the transcript does not show is reasoning. An answer that had none is denser than it seems.
        let answers = self.parts[first..].iter_mut().filter(|part| is_answer(part.kind));
        if let Some(part) = answers.max_by_key(|part| (part.origin.cause == CauseKind::Reasoning, part.tokens)) {
            part.tokens += more_output;
        }
        if growth > more_output + shared {
            self.push(Kind::Other, CauseKind::Unseen, growth - more_output - shared);
        }
        growth
    }
}

/// Gives each tool its share of a preamble of so many tokens.
fn defined_in_preamble(set: &ToolSet, tokens: u64) -> Vec<Defined> {
    let weight = weight_of_preamble(set).max(1);
    // Only where the system prompt is known too can the preamble's tokens tell how dense the text is.
    let tokens = tokens.min(if set.system_bytes.is_some() { weight * DENSEST } else { weight });
    let share = |bytes: u64| (u128::from(bytes / BYTES_A_TOKEN) * u128::from(tokens) / u128::from(weight)) as u64;
    set.definitions.iter().map(|&Definition { tool, bytes }| Defined { tool, tokens: share(bytes) }).collect()
}

fn weight_of_preamble(set: &ToolSet) -> u64 {
    let tools: u64 = set.definitions.iter().map(|definition| definition.bytes).sum();
    (tools + set.system_bytes.unwrap_or(0)) / BYTES_A_TOKEN
}

/// About the tokens of a block, by its length.
pub(crate) fn weight(block: &Block) -> u64 {
    (u64::from(block.bytes) / BYTES_A_TOKEN).max(1)
}
