//! The items at whose ends a provider is asked, or taken, to make an entry.

use super::Kind;
use super::draft::Draft;
use crate::cache::{Lifetime, Mark};
use crate::models::CacheStyle;
use crate::request::{BodyMark, Caching, Place};

/// Anthropic refuses a request with more marks than this.
pub(crate) const MOST_MARKS: usize = 4;
/// OpenAI looks for an entry at this many of a request's last breakpoints.
const MOST_BREAKPOINTS: usize = 80;

/// For a list of items, which shows no marks.
pub(super) fn set_usual(draft: &mut Draft, lifetime: Lifetime) {
    let marks = usual(draft, lifetime);
    draft.comparison.prompts.untouched.marks.clone_from(&marks);
    draft.comparison.prompts.sent.marks = marks;
}

fn usual(draft: &Draft, lifetime: Lifetime) -> Vec<Mark> {
    let items = &draft.sizes.items;
    let preamble = items.first().filter(|item| item.kind == Kind::Preamble).map(|_| 0);
    let end = items.len().checked_sub(1);
    let marked = match draft.comparison.terms.style {
        CacheStyle::None => [None; 3],
        CacheStyle::Marks => [preamble, None, end],
        CacheStyle::Breakpoints => [None, None, end],
        // Any start can be read. These are the ones at which a later request is likely to differ.
        CacheStyle::Automatic => [preamble, draft.layout.last_of_model(), end],
    };
    let is_cached = lifetime != Lifetime::None;
    one_an_item(marked.into_iter().flatten().filter(|_| is_cached).map(|item| Mark::at(item, lifetime)).collect())
}

/// What the marks of a body are worked out from.
pub(super) struct Body<'b> {
    pub caching: &'b Caching,
    /// For each message, the index of its first item; then the number of items.
    pub starts: &'b [usize],
    /// The lifetime that we give to the body's own marks.
    pub retimed: Option<Lifetime>,
    /// The caller says that the request has no marks but those that we see.
    pub is_uncached: bool,
}

impl Body<'_> {
    pub fn set_on(&self, draft: &mut Draft) {
        draft.comparison.prompts.sent.marks = self.marks(draft, self.retimed);
        draft.comparison.prompts.untouched.marks = self.marks(draft, None);
    }

    fn marks(&self, draft: &Draft, retimed: Option<Lifetime>) -> Vec<Mark> {
        let caching = self.caching;
        let (mut marks, end) = match draft.comparison.terms.style {
            CacheStyle::Marks => {
                let mut marks = self.place_last(&caching.marks, MOST_MARKS);
                marks.iter_mut().for_each(|mark| mark.lifetime = retimed.unwrap_or(mark.lifetime));
                // The mark that we cannot see is taken to be as long as the API allows behind the others.
                let longest = caching.marks.last().map_or(Lifetime::Long, |last| last.lifetime);
                (marks, caching.is_history_only.then_some(longest))
            }
            CacheStyle::Breakpoints => {
                let marks = self.place_last(&caching.breakpoints, MOST_BREAKPOINTS);
                (marks, (!caching.is_explicit_only).then_some(caching.lifetime))
            }
            CacheStyle::Automatic | CacheStyle::None => {
                // A gateway may pass a long mark on to a provider that we do not know it to reach.
                let has_long_mark = caching.marks.iter().any(|mark| mark.lifetime == Lifetime::Long);
                let lifetime = if has_long_mark { Lifetime::Long } else { caching.lifetime };
                return usual(draft, if self.is_uncached { Lifetime::None } else { lifetime });
            }
        };
        marks.extend(end.filter(|_| !self.is_uncached).map(|lifetime| Mark::at(self.last_item(), lifetime)));
        one_an_item(marks)
    }

    fn last_item(&self) -> usize {
        self.starts[self.starts.len() - 1] - 1
    }

    fn place_last(&self, marks: &[BodyMark], most: usize) -> Vec<Mark> {
        marks[marks.len().saturating_sub(most)..].iter().map(|mark| self.place(mark)).collect()
    }

    fn place(&self, mark: &BodyMark) -> Mark {
        let end_of = |message: usize| self.starts[message + 1] - 1;
        let item = match mark.place {
            Place::InPreamble { .. } | Place::EndOfPreamble => 0,
            Place::Part { message, part } => end_of(message).min(self.starts[message] + part),
            Place::EndOfMessage(message) => end_of(message),
            Place::End => self.last_item(),
        };
        Mark { item, lifetime: mark.lifetime, is_inside: matches!(mark.place, Place::InPreamble { .. }) }
    }
}

/// Sorts the marks. Those on one item become one, which lasts as long and reaches as far as any of them.
fn one_an_item(mut marks: Vec<Mark>) -> Vec<Mark> {
    marks.sort_by_key(|mark| mark.item);
    marks.dedup_by(|later, kept| {
        let is_same_item = later.item == kept.item;
        if is_same_item {
            kept.is_inside &= later.is_inside;
            kept.lifetime = if later.lifetime == Lifetime::Long { Lifetime::Long } else { kept.lifetime };
        }
        is_same_item
    });
    marks
}
