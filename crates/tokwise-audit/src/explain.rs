//! Prices a thread's requests, finds its cache misses, and shares the rest of the bill among its parts.
//!
//! A request's new parts pay its uncached rate, and the parts that it sends again share what is left after any
//! miss. So the causes never overlap, and add up to the bill.

use jiff::civil::Date;
use rust_decimal::Decimal;
use tokwise::cache::{Cause, Lifetime, Miss, Terms};
use tokwise::{Catalogue, Model, Usage};

use crate::history::History;
use crate::thread::{Request, Thread};

pub(crate) struct Priced<'c> {
    pub model: Option<&'c Model>,
    pub day: Date,
    pub cost: Option<Decimal>,
    pub input_cost: f64,
    pub miss: Option<Miss>,
    pub is_compacted: bool,
}

/// What one part of a history cost in all.
#[derive(Clone, Copy, Default)]
pub(crate) struct Burden {
    pub times_sent: u64,
    pub dollars: f64,
    /// Some request that carried it has a price.
    pub is_priced: bool,
}

pub(crate) fn float(amount: Option<Decimal>) -> f64 {
    amount.map_or(0.0, |amount| amount.mantissa() as f64 / 10f64.powi(amount.scale() as i32))
}

/// The lifetime that most of the thread's cache writes had.
pub(crate) fn lifetime(thread: &Thread) -> Lifetime {
    let sum =
        |tokens: fn(&Request) -> u32| thread.requests.iter().map(|request| u64::from(tokens(request))).sum::<u64>();
    if 2 * sum(|request| request.figures.written_long) > sum(|request| request.figures.written.unwrap_or(0)) {
        Lifetime::Long
    } else {
        Lifetime::Short
    }
}

pub(crate) fn price<'c>(thread: &Thread, history: &History, catalogue: &'c Catalogue) -> Vec<Priced<'c>> {
    let lifetime = lifetime(thread);
    let unlisted = Model::default();
    // A thread names few models, and finding one takes longer than pricing a request.
    let mut found = vec![None; thread.names.len()];
    let mut priced = Vec::with_capacity(thread.requests.len());
    for (index, request) in thread.requests.iter().enumerate() {
        let name = usize::from(request.model);
        let (listed, terms) = *found[name].get_or_insert_with(|| {
            let listed = catalogue.find(&thread.names[name]);
            (listed, Terms::of(listed.unwrap_or(&unlisted), catalogue))
        });
        let model = listed.unwrap_or(&unlisted);
        let moment = request.at.and_then(|at| jiff::Timestamp::from_second(at).ok());
        let day = moment.map_or(catalogue.date(), |moment| jiff::tz::Offset::UTC.to_datetime(moment).date());
        let usage = request.figures.usage();
        let is_compacted = index > 0 && history.spans[index].start != history.spans[index - 1].start;

        let previous = index.checked_sub(1).filter(|_| !is_compacted).map(|before| &thread.requests[before]);
        let miss = previous.and_then(|previous| {
            let cause = likely_cause(previous, request, terms.usual_seconds(lifetime));
            Miss::find(left_in_cache(previous, &terms), &usage, cause, &terms, model, day)
        });
        priced.push(Priced {
            model: listed,
            day,
            cost: usage.cost(model, day),
            input_cost: float(usage.input_cost(model, day)),
            miss,
            is_compacted,
        });
    }
    priced
}

/// A transcript does not hold the requests' bodies, so it shows only these two causes of a miss.
fn likely_cause(previous: &Request, request: &Request, lifetime_seconds: i64) -> Cause {
    let pause = request.sent.at.zip(previous.sent.at).map(|(now, then)| now - then);
    if previous.model != request.model {
        Cause::ModelChanged
    } else if pause.is_some_and(|pause| pause >= lifetime_seconds) {
        Cause::Expired
    } else {
        Cause::Unknown
    }
}

/// Where writes are charged, only what was read or written is in the cache. Elsewhere all of the input is.
fn left_in_cache(request: &Request, terms: &Terms) -> u64 {
    match request.figures.written {
        Some(written) if terms.charges_writes() => u64::from(written) + u64::from(request.figures.read),
        _ => u64::from(request.figures.input),
    }
}

/// The burden of each part of the history, over the requests that count.
pub(crate) fn burdens(thread: &Thread, history: &History, priced: &[Priced]) -> Vec<Burden> {
    let mut burdens = vec![Burden::default(); history.parts.len()];
    // Going backwards, `later` is what each token of a part pays in the requests after its first.
    let mut later = Burden::default();
    for (index, span) in history.spans.iter().enumerate().rev() {
        let request = &thread.requests[index];
        let priced = &priced[index];
        let first_new = index.checked_sub(1).map_or(0, |before| history.spans[before].end);
        let is_all_new = first_new == span.start;
        let new_tokens: u64 = history.parts[first_new..span.end].iter().map(|part| part.tokens).sum();
        let old_tokens = u64::from(request.figures.input).saturating_sub(new_tokens);

        let miss_dollars = float(priced.miss.and_then(|miss| miss.cost_usd));
        let shared = (priced.input_cost - miss_dollars).max(0.0);
        let for_new = if is_all_new { shared } else { shared.min(uncached_cost(request, priced, new_tokens)) };

        let and_this_request = |dollars_a_token: f64| {
            if !request.counts {
                return later;
            }
            Burden {
                times_sent: later.times_sent + 1,
                dollars: later.dollars + dollars_a_token,
                is_priced: later.is_priced || priced.cost.is_some(),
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
    let input = u64::from(request.figures.input);
    let read = u64::from(request.figures.read);
    let mut only_reads = Usage::new(read, 0);
    only_reads.cache_read_tokens = Some(read);
    only_reads.prompt_tokens = Some(input);
    only_reads.services = request.figures.usage().services;
    let read_cost = priced.model.and_then(|model| only_reads.input_cost(model, priced.day));
    let unread_dollars = (priced.input_cost - float(read_cost)).max(0.0);
    let unread = input.saturating_sub(read).max(1);
    unread_dollars / unread as f64 * tokens.min(unread) as f64
}
