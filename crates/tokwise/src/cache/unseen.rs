//! A history that we have not seen is warm until shown cold.
//!
//! The request before this one ended where the last answer begins. If that request did not pass through us, it may
//! have been sent a moment ago, and so may its earlier ones, to any model.

use serde::{Deserialize, Serialize};

use super::entries::Entries;
use super::prompt::Prompt;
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
    gap: Option<Gap>,
}

/// A request showed that others had passed us by.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Gap {
    /// The second of that request.
    found_at: i64,
    /// None of the others went beyond this item.
    last_item: usize,
}

impl Sightings {
    /// Notes a request, and adds the entries that unseen ones may have left for it.
    pub fn presume(&mut self, answers: Answers, entries: &mut Pair<Entries>, comparison: &Comparison) {
        let Some(previous_end) = answers.previous_end else { return };
        let Comparison { prompts, now, .. } = comparison;
        let is_new_gap = self.follows_an_unseen_one(answers, &entries.untouched, comparison);
        self.note(answers);
        if is_new_gap {
            let last_item = self.gap.map_or(previous_end, |gap| gap.last_item.max(previous_end));
            self.gap = Some(Gap { found_at: *now, last_item });
        }

        for (entries, prompt) in entries.each_mut().zip(prompts.each()) {
            // Another proxy has sent the unseen requests, with the clearings that we both knew of.
            let unknown_until = if is_new_gap { Some(previous_end) } else { entries.last_forgotten(prompt, *now) };
            if let Some(item) = unknown_until {
                presume_until(entries, prompt, item.min(previous_end), *now, comparison);
            }
            // What we have cleared since an earlier gap was whole in the requests that it stands for.
            if let Some(gap) = self.gap.filter(|_| !is_new_gap) {
                presume_until(entries, &prompts.untouched, gap.last_item.min(previous_end), gap.found_at, comparison);
            }
        }
    }

    fn follows_an_unseen_one(&self, answers: Answers, entries: &Entries, comparison: &Comparison) -> bool {
        let (Some(previous_end), Some(before_last)) = (answers.previous_end, answers.before_last) else { return false };
        let is_seen = |answer: u32| self.seen.contains(&answer);
        // A state of version 1 has no sightings, but its entries show the same, expired or not.
        let has_entry = entries.covers(&comparison.prompts.untouched, previous_end, i64::MIN);
        !(is_seen(before_last) || answers.last.is_some_and(is_seen) || has_entry)
    }

    fn note(&mut self, answers: Answers) {
        if let Some(last) = answers.last.filter(|last| !self.seen.contains(last)) {
            self.seen.push(last);
            self.seen.drain(..self.seen.len().saturating_sub(MOST_SEEN));
        }
    }
}

/// Adds the entries that a request would have left if it had ended with the item `end`, at the second `sent_at`.
fn presume_until(entries: &mut Entries, prompt: &Prompt, end: usize, sent_at: i64, comparison: &Comparison) {
    let Comparison { terms, now, .. } = comparison;
    if entries.covers(prompt, end, *now) {
        return;
    }
    let earlier_marks = prompt.marks.iter().map(|mark| mark.item).filter(|&item| item < end);
    for item in earlier_marks.chain([end]) {
        if let Some(mark) = prompt.mark_that_reaches(item, terms) {
            entries.add(prompt, Hit { item, is_sure: false, lifetime: mark.lifetime }, terms, sent_at);
        }
    }
}
