//! Replays a thread as if its client had compacted at a smaller size.
//!
//! The agent does what it did. As under pruning, it repeats a call for each dropped result that it goes on to need.

use std::collections::BTreeSet;

use jiff::Timestamp;
use rust_decimal::prelude::ToPrimitive;
use tokwise::Usage;
use tokwise::cache::Lifetime;
use tokwise::prune::{Item, Kind, Need, Options, Recorded, Replay};

use crate::RemedyKind;
use crate::replay::{Recording, Remedied, is_billed};

/// The size beyond which the history is compacted.
pub(crate) const SIZE: u64 = 200_000;
/// The output that writing a summary takes.
pub(crate) const SUMMARY_TOKENS: u64 = 5_000;
/// What a history starts anew with, beside the system prompt and the tools: the summary, and what the client adds.
pub(crate) const KEPT_TOKENS: u64 = 20_000;
const REPEATED_CALL_TOKENS: u64 = 60;

/// The history as the compacting client would have it.
#[derive(Default)]
struct Shortened {
    items: Vec<Item<'static>>,
    tokens: u64,
    /// The first of the recorded parts that is not yet among the items.
    next_part: usize,
    /// The recorded parts before this one went into a summary.
    first_kept: usize,
    /// Those of them that have been asked for again since.
    repeated: BTreeSet<usize>,
}

impl Shortened {
    fn push(&mut self, item: Item<'static>, tokens: u64) {
        self.items.push(item);
        self.tokens += tokens;
    }

    /// The result to ask for again, unless the need is met. Its holders are counted from the part `start`.
    fn lost(&self, need: &Need, start: usize) -> Option<usize> {
        let mut holders = need.holders.iter().map(|holder| start + holder);
        let is_lost = holders.clone().all(|part| part < self.first_kept && !self.repeated.contains(&part));
        holders.next_back().filter(|_| is_lost)
    }
}

impl<'a> Recording<'a> {
    /// `None` where the thread never grows so large, or a price is missing.
    pub fn compacted(&self, lifetime: Lifetime) -> Option<Remedied> {
        let history = self.history;
        let preamble_tokens = history.parts.first()?.tokens;
        // With a preamble of half the size, the client would do little else than compact.
        if history.tokens.iter().all(|&tokens| tokens <= SIZE) || 2 * (preamble_tokens + KEPT_TOKENS) > SIZE {
            return None;
        }
        let mut options = Options::off();
        options.lifetime = lifetime;
        let mut replay = Replay::new(self.tokwise, options).without_untouched_bill();
        let mut remedied = Remedied { kind: RemedyKind::Compaction, bill: 0.0, calls: 0, needy_calls: 0 };
        let mut now = Shortened::default();
        let mut at = Timestamp::UNIX_EPOCH;
        for (index, span) in history.spans.iter().enumerate() {
            at = self.sent_at(index).unwrap_or(at);
            if history.starts_over(index) {
                replay.start_over();
                now = Shortened { next_part: span.start, ..Shortened::default() };
            }
            let take = |now: &mut Shortened, part: usize| now.push(history.items[part], history.parts[part].tokens);
            let mut bill = 0.0;

            let known_repeats = now.repeated.len();
            let mut needy_calls = 0;
            for needs in history.calls[index].needs.chunk_by(|one, next| one.call == next.call) {
                needy_calls += u64::from(needs.iter().any(|need| now.lost(need, span.start).is_some()));
                for need in needs {
                    let Some(part) = now.lost(need, span.start) else { continue };
                    now.repeated.insert(part);
                    now.push(Item::sized(Kind::Call, REPEATED_CALL_TOKENS), REPEATED_CALL_TOKENS);
                    take(&mut now, part);
                }
            }
            if let repeats @ 1.. = (now.repeated.len() - known_repeats) as u64 {
                bill += self.send(&mut replay, index, at, &now.items, repeats * REPEATED_CALL_TOKENS)?;
            }

            (now.next_part..span.end).for_each(|part| take(&mut now, part));
            now.next_part = span.end;
            if now.tokens > SIZE {
                bill += self.send(&mut replay, index, at, &now.items, SUMMARY_TOKENS)?;
                replay.start_over();
                now = Shortened { next_part: span.end, first_kept: span.end, ..Shortened::default() };
                take(&mut now, span.start);
                now.push(Item::sized(Kind::UserTurn, KEPT_TOKENS).with_id(u64::MAX - index as u64), KEPT_TOKENS);
            }
            bill += self.send(&mut replay, index, at, &now.items, 0)?;

            if is_billed(&self.thread.requests[index], &self.priced[index]) {
                remedied.bill += bill;
                remedied.calls += history.calls[index].count;
                remedied.needy_calls += needy_calls;
            }
        }
        Some(remedied)
    }

    /// Sends the items as the request at `index` was sent, and returns what they and so much more output cost.
    fn send(
        &self,
        replay: &mut Replay<'a>,
        index: usize,
        at: Timestamp,
        items: &[Item<'a>],
        output: u64,
    ) -> Option<f64> {
        let request = &self.thread.requests[index];
        let priced = &self.priced[index];
        let Some(model) = priced.model() else { return Some(0.0) };
        let services = request.figures.services();
        let recorded = Recorded { model, items, needs: &[], at, day: priced.day, services, keeping: None };
        let input = replay.send(&recorded).ok()?.bills.sent;
        if !is_billed(request, priced) {
            return Some(0.0);
        }
        let mut written = Usage::new(0, output);
        written.services = services.to_vec();
        Some(input? + written.cost(model, priced.day)?.to_f64()?)
    }
}
