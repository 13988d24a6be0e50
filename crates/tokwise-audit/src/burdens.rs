//! Shares a thread's bill among its parts.
//!
//! A request's new parts pay its uncached rate, and the parts that it sends again share what is left after any
//! miss. So the causes never overlap, and add up to the bill.

use tokwise::Usage;

use crate::history::History;
use crate::misses::Miss;
use crate::prices::{Priced, float};
use crate::thread::{Request, Thread};

/// What one part of a history cost in all.
#[derive(Clone, Copy, Default)]
pub(crate) struct Burden {
    pub times_sent: u64,
    pub dollars: f64,
    /// How many of those requests have no price.
    pub times_unpriced: u64,
}

/// The burden of each part of the history, over the requests that count.
pub(crate) fn of(thread: &Thread, history: &History, priced: &[Priced], misses: &[Option<Miss>]) -> Vec<Burden> {
    let mut burdens = vec![Burden::default(); history.parts.len()];
    // Going backwards, `later` is what each token of a part pays in the requests after its first.
    let mut later = Burden::default();
    for (index, span) in history.spans.iter().enumerate().rev() {
        let request = &thread.requests[index];
        let priced = &priced[index];
        let first_new = index.checked_sub(1).map_or(0, |before| history.spans[before].end);
        let is_all_new = first_new == span.start;
        let new_tokens: u64 = history.parts[first_new..span.end].iter().map(|part| part.tokens).sum();
        let old_tokens = history.tokens[index] - new_tokens;

        let miss_dollars = float(misses[index].and_then(|miss| miss.cost));
        let shared = (priced.input_cost - miss_dollars).max(0.0);
        let for_new = if is_all_new { shared } else { shared.min(uncached_cost(request, priced, new_tokens)) };

        let and_this_request = |dollars_a_token: f64| {
            if !request.counts {
                return later;
            }
            Burden {
                times_sent: later.times_sent + 1,
                dollars: later.dollars + dollars_a_token,
                times_unpriced: later.times_unpriced + u64::from(priced.cost.is_none()),
            }
        };
        let each = and_this_request(for_new / new_tokens.max(1) as f64);
        for (burden, part) in burdens[first_new..span.end].iter_mut().zip(&history.parts[first_new..]) {
            *burden = Burden { dollars: each.dollars * part.tokens as f64, ..each };
        }
        later = if is_all_new {
            Burden::default()
        } else {
            and_this_request((shared - for_new) / old_tokens.max(1) as f64)
        };
    }
    burdens
}

/// What so many of the request's tokens cost at the average price of those that it did not read from the cache.
fn uncached_cost(request: &Request, priced: &Priced, tokens: u64) -> f64 {
    let read = request.figures.read.unwrap_or(0);
    let mut only_reads = Usage::new(read, 0);
    only_reads.cache_read_tokens = Some(read);
    only_reads.prompt_tokens = Some(request.figures.prompt());
    only_reads.services = request.figures.services().to_vec();
    let read_cost = priced.model().and_then(|model| only_reads.input_cost(model, priced.day));
    let unread_dollars = (priced.input_cost - float(read_cost)).max(0.0);
    let unread = request.figures.input.unwrap_or(0).saturating_sub(read).max(1);
    unread_dollars / unread as f64 * tokens.min(unread) as f64
}
