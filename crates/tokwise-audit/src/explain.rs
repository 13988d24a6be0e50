//! Prices a thread's requests, finds its cache misses, and shares the rest of the bill among its parts.
//!
//! A request's new parts pay its uncached rate, and the parts that it sends again share what is left after any
//! miss. So the causes never overlap, and add up to the bill.

use jiff::civil::Date;
use rust_decimal::Decimal;
use tokwise::cache::{Cause, Lifetime, Miss};
use tokwise::{Catalogue, Model};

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
    let mut models = vec![None; thread.names.len()];
    let (is_long, unlisted) = (lifetime(thread) == Lifetime::Long, Model::default());
    let priced = |(index, request): (usize, &Request)| {
        let model = *models[usize::from(request.model)]
            .get_or_insert_with(|| catalogue.find(&thread.names[usize::from(request.model)]));
        let moment = request.at.and_then(|at| jiff::Timestamp::from_second(at).ok());
        let day = moment.map_or(catalogue.date(), |moment| jiff::tz::Offset::UTC.to_datetime(moment).date());
        let (usage, terms) = (request.figures.usage(), model.unwrap_or(&unlisted));
        let is_compacted = index > 0 && history.spans[index].start != history.spans[index - 1].start;

        let miss = index.checked_sub(1).filter(|_| !is_compacted).and_then(|before| {
            let previous = &thread.requests[before];
            let pause = request.sent.at.zip(previous.sent.at).map(|(now, then)| now - then);
            let cause = match pause >= Some(if is_long { 3600 } else { terms.cache_lifetime.unwrap_or(300) as i64 }) {
                _ if previous.model != request.model => Cause::ModelChanged,
                true => Cause::Expired,
                false => Cause::Unknown,
            };
            // Where writes are charged, only what was read or written is in the cache.
            let charges_writes = terms.prices_on(day).is_some_and(|prices| prices.rates.cache_write.is_some());
            let cached = previous
                .figures
                .written
                .filter(|_| charges_writes)
                .map_or(previous.figures.input, |written| written.saturating_add(previous.figures.read));
            Miss::find(cached.into(), &usage, cause, terms, day)
        });
        Priced {
            model,
            day,
            cost: usage.cost(terms, day),
            input_cost: float(usage.input_cost(terms, day)),
            miss,
            is_compacted,
        }
    };
    thread.requests.iter().enumerate().map(priced).collect()
}

/// The burden of each part of the history, over the requests that count.
pub(crate) fn burdens(thread: &Thread, history: &History, priced: &[Priced]) -> Vec<Burden> {
    let mut burdens = vec![Burden::default(); history.parts.len()];
    // Going backwards, `later` is what each token of a part pays in the requests after its first.
    let mut later = Burden::default();
    for (index, span) in history.spans.iter().enumerate().rev() {
        let (request, priced) = (&thread.requests[index], &priced[index]);
        let first_new = index.checked_sub(1).map_or(0, |before| history.spans[before].end);
        let new: u64 = history.parts[first_new..span.end].iter().map(|part| part.tokens).sum();
        let (input, read) = (u64::from(request.figures.input), u64::from(request.figures.read));

        let rest = (priced.input_cost - float(priced.miss.and_then(|miss| miss.cost_usd))).max(0.0);
        let read_rate = priced.model.and_then(|model| model.prices_on(priced.day)?.rates_for(input).cache_read);
        let unread = input.saturating_sub(read).max(1);
        let uncached_rate = (priced.input_cost - float(read_rate) * read as f64 / 1e6).max(0.0) / unread as f64;
        let for_new = if first_new == span.start { rest } else { rest.min(uncached_rate * new.min(unread) as f64) };

        let add = |burden: Burden, dollars: f64| match request.counts {
            true => Burden {
                times_sent: burden.times_sent + 1,
                dollars: burden.dollars + dollars,
                is_priced: burden.is_priced || priced.cost.is_some(),
            },
            false => burden,
        };
        let each = add(later, for_new / new.max(1) as f64);
        for (burden, part) in burdens[first_new..span.end].iter_mut().zip(&history.parts[first_new..]) {
            *burden = Burden { dollars: each.dollars * part.tokens as f64, ..each };
        }
        later = if first_new == span.start {
            Burden::default()
        } else {
            add(later, (rest - for_new) / input.saturating_sub(new).max(1) as f64)
        };
    }
    burdens
}
