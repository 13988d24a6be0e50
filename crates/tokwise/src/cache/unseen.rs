//! A history that we have not seen is warm until shown cold.
//!
//! The request before this one ended where the last answer begins. If that request did not pass through us, it may
//! have been sent a moment ago, and so may its earlier ones, to any model.

use serde::{Deserialize, Serialize};

use super::entries::Entries;
use super::{Comparison, Hit, Pair};

/// A rewind to a request before these looks like a history that we have not seen, which is the safe mistake.
const MOST_SEEN: usize = 64;

/// Where the model's answers lie in a history.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Answers {
    /// The number of items before the first answer, or all of them where there is none.
    pub opening: usize,
    /// The item before the last answer, with which the previous request ended.
    pub previous_end: Option<usize>,
    /// Short hashes that stand for the last answer and for the one before it.
    pub last: Option<u32>,
    pub before_last: Option<u32>,
}

/// Which requests have passed through us.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Sightings {
    /// The last answer in each of them.
    seen: Vec<u32>,
    /// The second at which a request last showed that others had passed us by.
    gap_at: Option<i64>,
}

impl Sightings {
    pub fn note(&mut self, answers: Answers, entries: &Entries, comparison: &Comparison) {
        if let (Some(previous_end), Some(before_last)) = (answers.previous_end, answers.before_last) {
            let is_seen = |answer: u32| self.seen.contains(&answer);
            // A state of version 1 has no sightings, but its entries show the same, expired or not.
            let has_entry = entries.covers(&comparison.prompts.untouched, previous_end, i64::MIN);
            if !(is_seen(before_last) || answers.last.is_some_and(is_seen) || has_entry) {
                self.gap_at = Some(comparison.now);
            }
        }
        if let Some(last) = answers.last.filter(|last| !self.seen.contains(last)) {
            self.seen.push(last);
            self.seen.drain(..self.seen.len().saturating_sub(MOST_SEEN));
        }
    }

    /// Adds the entries that the previous request would have left, if we cannot know that it left none.
    pub fn presume(&self, answers: Answers, entries: &mut Pair<Entries>, comparison: &Comparison) {
        let Comparison { prompts, terms, now, .. } = comparison;
        let Some(previous_end) = answers.previous_end else { return };
        for (entries, prompt) in entries.each_mut().zip(prompts.each()) {
            if entries.covers(prompt, previous_end, *now) {
                continue;
            }
            let may_have_forgotten = entries.may_have_forgotten(prompt, *now);
            let earlier_marks = prompt.marks.iter().map(|mark| mark.item).filter(|&item| item < previous_end);
            for item in earlier_marks.chain([previous_end]) {
                let Some(mark) = prompt.mark_that_reaches(item, terms) else { continue };
                let is_in_doubt = |gap_at: i64| now.saturating_sub(gap_at) < terms.most_seconds(mark.lifetime);
                if may_have_forgotten || self.gap_at.is_some_and(is_in_doubt) {
                    entries.add(prompt, Hit { item, is_sure: false, lifetime: mark.lifetime }, terms, *now);
                }
            }
        }
    }
}
