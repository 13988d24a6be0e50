//! What is learned of one user's pauses. A pause runs from one request of a conversation to its next.
//!
//! Many pauses are never seen to end. So time is cut into spans, and for each span we count how much of it was waited
//! through and how many pauses ended in it. That gives the chance that a pause lasts any given time.
//! Times are in short lifetimes of the cache, which are five minutes each at Anthropic.

use std::f64::consts::SQRT_2;

use serde::{Deserialize, Serialize};

/// Each span ends √2 times as late as the one before. The first begins just before an entry would expire, and the
/// last ends after about 27 hours.
const SPANS: usize = 17;
const FIRST_SPAN_BEGINS: f64 = 0.9;
/// Before anything is learned, it is as if this many pauses had been waited through each span, with this chance of an
/// end in the first, and this share of it in each next. About half of them then end within half an hour.
const MADE_UP_PAUSES: f64 = 4.0;
const MADE_UP_CHANCE: f64 = 0.2;
const MADE_UP_DECLINE: f64 = 0.85;
/// A span's chance also takes in its neighbours' counts with this weight, since a few pauses must tell about many.
const NEIGHBOURS_WEIGHT: f64 = 0.5;
/// Likewise, it is as if conversations of this many tokens had gone on, and this many tokens had been written.
const MADE_UP_TOKENS: f64 = 200_000.0;
/// Past this many requests all counts are halved, so that new habits soon outweigh old ones.
const MOST_REQUESTS: f64 = 20_000.0;

/// What is known of a pause by the time of its first ping.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Situation {
    /// The answer called a tool. If not, it ended the turn.
    pub has_called: bool,
    /// The user has begun another conversation since, as happens after a compaction.
    pub is_overtaken: bool,
}

/// Sums that can be added up between processes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pauses {
    by_situation: [Tally; 4],
    requests: f64,
    /// The tokens that requests wrote to the cache, or would have written to a warm one.
    written_tokens: f64,
    /// The tokens of the requests that went on from another, and of those among them that were gone on from in turn.
    later_tokens: f64,
    reused_tokens: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Tally {
    /// The cached tokens of the pauses that reached the first span.
    tokens: f64,
    /// A span that was waited through whole counts as 1.
    waited: [f64; SPANS],
    ended: [f64; SPANS],
}

/// The chances of one situation's pauses.
pub(super) struct Outlook {
    /// For each span, the pauses that end for each one that waits through it.
    rates: [f64; SPANS],
    /// The sum of the rates before each span, and then of all.
    sums: [f64; SPANS + 1],
    /// How many cached tokens have been in such a pause.
    pub tokens: f64,
}

impl Situation {
    pub(super) fn all() -> impl Iterator<Item = Self> {
        let with_call = |has_called| [false, true].map(|is_overtaken| Self { has_called, is_overtaken });
        [false, true].into_iter().flat_map(with_call)
    }

    fn index(self) -> usize {
        2 * usize::from(self.has_called) + usize::from(self.is_overtaken)
    }
}

/// How many spans have passed at this time, with the part of the current one.
fn spans_passed(time: f64) -> f64 {
    let mut begin = FIRST_SPAN_BEGINS;
    for span in 0..SPANS {
        let end = begin * SQRT_2;
        if time < end {
            return span as f64 + ((time - begin) / (end - begin)).max(0.0);
        }
        begin = end;
    }
    SPANS as f64
}

/// The part of a span that lies before a time, which is given by [`spans_passed`].
fn part_of(span: usize, passed: f64) -> f64 {
    (passed - span as f64).clamp(0.0, 1.0)
}

impl Pauses {
    /// Whether a pause of this length has nothing more to teach.
    pub(crate) fn is_beyond_sight(time: f64) -> bool {
        spans_passed(time) >= SPANS as f64
    }

    /// Notes that a request wrote these tokens to the cache, apart from what it wrote again after an expiry.
    pub fn note_request(&mut self, written_tokens: u64) {
        self.requests += 1.0;
        self.written_tokens += written_tokens as f64;
    }

    /// Notes a request that goes on from another.
    pub fn note_later_request(&mut self, tokens: u64) {
        self.later_tokens += tokens as f64;
    }

    /// Notes that such a request was gone on from in turn.
    pub fn note_reuse(&mut self, tokens: u64) {
        self.reused_tokens += tokens as f64;
    }

    /// Notes that a pause with these cached tokens has lasted through a further stretch of time.
    pub fn note_waiting(&mut self, situation: Situation, tokens: u64, stretch: std::ops::Range<f64>) {
        let before = spans_passed(stretch.start);
        let after = spans_passed(stretch.end);
        if after <= before {
            return;
        }
        let tally = &mut self.by_situation[situation.index()];
        if before == 0.0 {
            tally.tokens += tokens as f64;
        }
        for (span, waited) in tally.waited.iter_mut().enumerate() {
            *waited += part_of(span, after) - part_of(span, before);
        }
    }

    /// Notes that a pause has ended with a request that could read the cache.
    pub fn note_end(&mut self, situation: Situation, time: f64) {
        if time > FIRST_SPAN_BEGINS && !Self::is_beyond_sight(time) {
            self.by_situation[situation.index()].ended[spans_passed(time) as usize] += 1.0;
        }
    }

    /// Adds what has been learned elsewhere, or since.
    pub fn add(&mut self, other: &Self) {
        self.sums().zip(other.clone().sums()).for_each(|(own, others)| *own += *others);
        if self.requests > MOST_REQUESTS {
            self.sums().for_each(|sum| *sum /= 2.0);
        }
    }

    fn sums(&mut self) -> impl Iterator<Item = &mut f64> {
        let Self { by_situation, requests, written_tokens, later_tokens, reused_tokens } = self;
        let tallies = by_situation.iter_mut();
        let of_tallies =
            tallies.flat_map(|Tally { tokens, waited, ended }| waited.iter_mut().chain(ended).chain([tokens]));
        of_tallies.chain([requests, written_tokens, later_tokens, reused_tokens])
    }

    /// The chance that a token which a later request of a conversation writes is ever read.
    pub(super) fn chance_of_reuse(&self) -> f64 {
        (self.reused_tokens + MADE_UP_TOKENS) / (self.later_tokens + MADE_UP_TOKENS)
    }

    pub(super) fn written_tokens(&self) -> f64 {
        self.written_tokens + MADE_UP_TOKENS
    }

    pub(super) fn outlook(&self, situation: Situation) -> Outlook {
        let tally = &self.by_situation[situation.index()];
        let with_neighbours = |counts: &[f64; SPANS], span: usize| {
            let around: f64 = counts[span.saturating_sub(1)..SPANS.min(span + 2)].iter().sum();
            counts[span] + NEIGHBOURS_WEIGHT * (around - counts[span])
        };
        let rate = |span: usize| {
            let made_up_ends = MADE_UP_PAUSES * MADE_UP_CHANCE * MADE_UP_DECLINE.powi(span as i32);
            (with_neighbours(&tally.ended, span) + made_up_ends)
                / (with_neighbours(&tally.waited, span) + MADE_UP_PAUSES)
        };
        let rates: [f64; SPANS] = std::array::from_fn(rate);
        let mut sums = [0.0; SPANS + 1];
        (0..SPANS).for_each(|span| sums[span + 1] = sums[span] + rates[span]);
        Outlook { rates, sums, tokens: tally.tokens }
    }
}

impl Outlook {
    /// The chance that a pause which has reached the first span is still on at this time.
    pub fn chance_to_last(&self, time: f64) -> f64 {
        let passed = spans_passed(time);
        let span = passed as usize;
        (-self.sums[span] - self.rates.get(span).map_or(0.0, |rate| rate * passed.fract())).exp()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_chances_follow_the_pauses_that_were_seen_and_count_those_that_never_ended() {
        let situation = Situation::default();
        let mut pauses = Pauses::default();
        for _ in 0..500 {
            pauses.note_waiting(situation, 10, 0.0..3.0);
            pauses.note_end(situation, 3.0);
            // This one is noted bit by bit, as a watcher does.
            pauses.note_waiting(situation, 10, 0.0..50.0);
            pauses.note_waiting(situation, 10, 50.0..1_000.0);
        }
        let outlook = pauses.outlook(situation);
        assert_eq!(outlook.tokens, 10_000.0);
        assert!(outlook.chance_to_last(1.5) > 0.99);
        assert!((0.45..0.55).contains(&outlook.chance_to_last(8.0)), "{}", outlook.chance_to_last(8.0));
        assert!(outlook.chance_to_last(8.0) - outlook.chance_to_last(f64::INFINITY) < 0.01);

        let other = pauses.outlook(Situation { has_called: true, ..situation });
        assert!((0.4..0.6).contains(&other.chance_to_last(6.0)), "{}", other.chance_to_last(6.0));
    }
}
