//! What a request's input will cost, given what the previous request left in the prompt cache.

use jiff::Timestamp;
use rust_decimal::Decimal;
use serde::Serialize;

use super::{Gauge, Measurement, Report};
use crate::cache::{Bill, Lifetime, Terms, day_of_prices};
use crate::cache_use::Marked;
use crate::conversation::{Content, Message};
use crate::count::Tally;
use crate::models::CacheStyle;
use crate::prune::MOST_MARKS;
use crate::{Conversation, Usage};

/// A forecast of what a request's input costs at the list price, in US dollars. Without prices, these are `None`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Price {
    /// With the cache as the report of the previous request left it. Without such a report it is `cold_usd`.
    pub expected_usd: Option<Decimal>,
    /// Where nothing is found in the cache, and all that the request marks is written to it.
    pub cold_usd: Option<Decimal>,
    /// The tokens that `expected_usd` takes from the cache; `None` where no report tells what is there.
    pub cache_read_tokens: Option<u64>,
    /// Those that it writes there at a price of their own.
    pub cache_write_tokens: u64,
    /// For how long after the previous request was sent that read can be counted on; `None` where there is no read.
    pub warm_seconds: Option<u64>,
}

/// How a history will meet the cache.
#[derive(Clone)]
pub(super) struct Outlook {
    terms: Terms,
    marks: Vec<Mark>,
    /// The tokens of the preamble, and then up to the end of each message.
    ends: Vec<u64>,
    /// `None` where no report tells.
    entry: Option<Entry>,
}

#[derive(Clone, Copy)]
struct Mark {
    messages: usize,
    /// The tokens that it covers. `None` for a mark at the very end, which moves on to the draft.
    tokens: Option<u64>,
    is_long: bool,
}

/// What the previous request left in the cache, as far as this one can read it.
#[derive(Clone, Copy)]
struct Entry {
    tokens: u64,
    seconds: i64,
    sent_at: Option<i64>,
}

impl Outlook {
    /// `report` is one that still describes the start of the conversation, which has this many `tokens`.
    pub fn of(conversation: &Conversation, terms: Terms, tally: &Tally, tokens: u64, report: Option<&Report>) -> Self {
        let ends = ends(conversation, tally, tokens);
        let marks = marks(conversation, terms, report);
        let honoured = &marks[marks.len().saturating_sub(MOST_MARKS)..];
        let marks = honoured.iter().map(|&mark| Mark::placed(mark, conversation, &ends)).collect();
        let mut outlook = Self { terms, marks, ends, entry: None };
        if let Some(report) = report {
            outlook.note_entry(conversation, report);
        }
        outlook
    }

    fn note_entry(&mut self, conversation: &Conversation, report: &Report) {
        let Some(cached) = report.cached else { return };
        let prompt_tokens = report.prompt_tokens.unwrap_or(0);
        // A provider that caches by itself reports no writes, and has all of the prompt.
        let is_automatic = self.terms.style == CacheStyle::Automatic;
        let has_all = is_automatic && prompt_tokens >= self.terms.minimum;
        let tokens = if has_all { prompt_tokens } else { cached.tokens.min(prompt_tokens) };

        let last_marked = report.marked_messages.filter(|&messages| messages < self.ends.len());
        let has_mark_in_reach = match last_marked {
            Some(messages) => self.reaches(conversation, messages),
            None => !self.marks.is_empty(),
        };
        let is_read = has_mark_in_reach && tokens > 0 && report.shares_entries_with(conversation);
        // The provider's figure for the place of a mark that has stayed is better than our count.
        let stayed = self.marks.iter_mut().rfind(|mark| Some(mark.messages) == last_marked && mark.tokens.is_some());
        if let Some(mark) = stayed.filter(|_| is_read) {
            mark.tokens = Some(tokens);
        }
        self.entry = Some(Entry {
            tokens: if is_read { tokens } else { 0 },
            seconds: self.terms.usual_seconds(if cached.is_long { Lifetime::Long } else { Lifetime::Short }),
            sent_at: report.sent_at,
        });
    }

    /// Whether some mark finds an entry that ends with this many messages.
    fn reaches(&self, conversation: &Conversation, messages: usize) -> bool {
        let later = &conversation.messages[messages..];
        let next_mark = self.marks.iter().find(|mark| mark.messages >= messages);
        next_mark
            .is_some_and(|mark| positions(&later[..later.len().min(mark.messages - messages)]) < self.terms.lookback)
    }

    fn bill(&self, read: u64, total: u64) -> Bill {
        let long = self.cached_until(self.marks.iter().rfind(|mark| mark.is_long), total).saturating_sub(read);
        self.terms.as_charged(Bill::cut(read, long, self.cached_until(self.marks.last(), total), total))
    }

    fn cached_until(&self, mark: Option<&Mark>, total: u64) -> u64 {
        let tokens = mark.map_or(0, |mark| mark.tokens.unwrap_or(total));
        if tokens >= self.terms.minimum { tokens } else { 0 }
    }
}

impl Mark {
    fn placed(mark: Marked, conversation: &Conversation, ends: &[u64]) -> Self {
        let Marked { messages, last_part, is_long } = mark;
        let is_at_end = last_part.is_none() && messages >= conversation.messages.len();
        let tokens = ends.get(messages).filter(|_| !is_at_end).map(|&end| {
            let start = messages.checked_sub(1).map_or(0, |last| ends[last]);
            start + (end.saturating_sub(start) as f64 * mark.share_of_last(conversation)) as u64
        });
        Self { messages, tokens, is_long }
    }
}

fn marks(conversation: &Conversation, terms: Terms, report: Option<&Report>) -> Vec<Marked> {
    let shown = &conversation.cache_use;
    match terms.style {
        CacheStyle::None => Vec::new(),
        CacheStyle::Automatic => vec![Marked::at_end(false)],
        CacheStyle::Breakpoints if shown.breakpoints.is_empty() && !shown.is_complete => vec![Marked::at_end(false)],
        CacheStyle::Breakpoints => shown.breakpoints.clone(),
        CacheStyle::Marks if shown.marks.is_empty() && !shown.is_complete => {
            // Where the previous request was cached, whoever sends them adds marks that we do not see.
            let cached = report.and_then(|report| report.cached).filter(|cached| cached.tokens > 0);
            Vec::from_iter(cached.map(|cached| Marked::at_end(cached.is_long)))
        }
        CacheStyle::Marks => shown.marks.clone(),
    }
}

/// They are counted back from the total, which a report may have corrected.
fn ends(conversation: &Conversation, tally: &Tally, total: u64) -> Vec<u64> {
    let mut sizes = vec![0; conversation.messages.len()];
    for portion in &tally.portions {
        if let Some(size) = portion.message.and_then(|message| sizes.get_mut(message)) {
            *size += portion.tokens;
        }
    }
    let mut ends = vec![total; sizes.len() + 1];
    for (message, size) in sizes.into_iter().enumerate().rev() {
        ends[message] = ends[message + 1].saturating_add_signed(-size);
    }
    ends
}

/// In a lookback, a run of calls or of results is one position.
fn positions(messages: &[Message]) -> usize {
    let parts: Vec<&Content> = messages.iter().flat_map(|message| &message.parts).collect();
    let is_one_run = |earlier: &&Content, later: &&Content| {
        matches!((earlier, later), (Content::Call(_), Content::Call(_)) | (Content::Result(_), Content::Result(_)))
    };
    parts.chunk_by(is_one_run).count()
}

/// What an edit of the history costs once, where the history was in the cache.
pub(crate) struct Rewrite {
    pub tokens: u64,
    pub usd: Option<Decimal>,
}

impl Measurement {
    /// What the input of this history's `gauge` costs if it is sent at this time.
    ///
    /// A report with no [time of its own](Report::sent_at) is taken to be recent.
    pub fn price(&self, gauge: &Gauge, at: Timestamp) -> Price {
        self.price_of_service(gauge, at, None)
    }

    pub(crate) fn price_of_service(&self, gauge: &Gauge, at: Timestamp, service: Option<&str>) -> Price {
        let is_alive =
            |entry: &Entry| entry.sent_at.is_none_or(|sent| at.as_second().saturating_sub(sent) < entry.seconds);
        let warm = self.outlook.entry.filter(|entry| entry.tokens > 0 && is_alive(entry));
        let expected = self.outlook.bill(warm.map_or(0, |entry| entry.tokens), gauge.tokens);
        Price {
            expected_usd: self.dollars(expected, at, service),
            cold_usd: self.dollars(self.outlook.bill(0, gauge.tokens), at, service),
            cache_read_tokens: self.outlook.entry.map(|_| expected.read),
            cache_write_tokens: expected.written(),
            warm_seconds: warm.map(|entry| entry.seconds as u64),
        }
    }

    /// What it costs that this history is new to the cache from this message on.
    pub(crate) fn rewrite_from(&self, message: usize, at: Timestamp) -> Rewrite {
        let total = self.history.tokens;
        let Outlook { terms, marks, ends, .. } = &self.outlook;
        let cached = self.outlook.cached_until(marks.last(), total);
        let unchanged = if terms.style == CacheStyle::Automatic {
            ends[message].min(cached)
        } else {
            // Here entries lie only at marks.
            self.outlook.cached_until(marks.iter().rfind(|mark| mark.messages <= message), total).min(cached)
        };
        let cost = |read: u64| self.dollars(self.outlook.bill(read, total), at, None);
        Rewrite { tokens: cached - unchanged, usd: cost(unchanged).zip(cost(cached)).map(|(cold, warm)| cold - warm) }
    }

    fn dollars(&self, bill: Bill, at: Timestamp, service: Option<&str>) -> Option<Decimal> {
        let mut usage = bill.written_into(&Usage::new(0, 0));
        usage.services.extend(service.map(Into::into));
        usage.input_cost(self.model(), day_of_prices(at))
    }
}
