//! Sends a thread's requests again through the library's own policies and cache model.
//!
//! The agent's behaviour is held fixed: no cleared result is read again, and no compaction is put off.

use std::collections::BTreeMap;

use jiff::Timestamp;
use tokwise::cache::{Lifetime, Split};
use tokwise::prune::{Options, Plan, State};
use tokwise::{Rates, Tokwise};

use crate::RemedyKind;
use crate::explain::{Priced, float, lifetime};
use crate::history::History;
use crate::thread::{Request, Thread};

/// Input bills in dollars, over the requests that count and have a price.
pub(crate) struct Replayed {
    pub reported: f64,
    pub untouched: f64,
    pub remedies: Vec<(RemedyKind, f64)>,
    pub is_prefix_bound: bool,
}

pub(crate) fn replay(thread: &Thread, history: &History, priced: &[Priced], tokwise: &Tokwise) -> Option<Replayed> {
    let billed = || {
        priced
            .iter()
            .zip(&thread.requests)
            .filter(|(priced, request)| request.counts && priced.cost.is_some())
            .map(|pair| pair.0)
    };
    billed().next()?;
    let own = lifetime(thread);
    let rates = rates(thread, priced);
    // Returns the bills as sent and untouched.
    let run = |mut options: Options, lifetime: Lifetime| {
        let (mut state, mut bills, mut last) = (State::new(), [0.0; 2], None::<(Plan, _)>);
        // The requests were answered, so they fitted.
        (options.lifetime, options.window) = (lifetime, Some(u64::MAX));
        for (index, request) in thread.requests.iter().enumerate() {
            options.at = request.sent.at.and_then(|at| Timestamp::from_second(at).ok()).unwrap_or(options.at);
            let (Some(model), span) = (priced[index].model, &history.spans[index]) else { continue };
            let (items, setting) = (&history.items[span.clone()], (request.model, priced[index].day, span.start));
            match &mut last {
                Some((plan, same)) if *same == setting => plan.go_on(items, &options, &mut state),
                _ => last = Some((tokwise.plan(&model.name, items, &options, Some(&mut state)).ok()?, setting)),
            }
            if let Some(rates) = &rates[index] {
                let forecast = last.as_ref()?.0.forecast().ok()?;
                bills =
                    [bills[0] + rates.cost(forecast.sent, lifetime), bills[1] + rates.cost(forecast.plain, lifetime)];
            }
        }
        Some(bills)
    };
    let [auto, untouched] = run(Options::auto(Timestamp::UNIX_EPOCH), own)?;
    let mut remedies = vec![(RemedyKind::Auto, auto), (RemedyKind::Threshold, run(Options::threshold(), own)?[0])];
    // Only Anthropic's marks have a lifetime that the proxy can change.
    if billed().all(|priced| priced.model.is_some_and(|model| model.vendor == "anthropic")) {
        let (kind, other) = if own == Lifetime::Long {
            (RemedyKind::ShortCache, Lifetime::Short)
        } else {
            (RemedyKind::LongCache, Lifetime::Long)
        };
        remedies.push((kind, run(Options::off(), other)?[0]));
    }
    let is_prefix_bound = billed().all(|priced| priced.model.is_some_and(|model| model.prefix_bound));
    Some(Replayed { reported: billed().map(|priced| priced.input_cost).sum(), untouched, remedies, is_prefix_bound })
}

/// Dollars a token, as floats: a replay is an estimate, and prices each request six times.
#[derive(Clone, Copy)]
struct InputRates {
    long_context_above: u64,
    /// Below and above that line: uncached, read, written, written for long.
    tiers: [[f64; 4]; 2],
}

impl InputRates {
    fn cost(&self, split: Split, lifetime: Lifetime) -> f64 {
        let [fresh, read, short, long] = self.tiers[usize::from(split.total() > self.long_context_above)];
        fresh * split.fresh as f64
            + read * split.read as f64
            + if lifetime == Lifetime::Long { long } else { short } * split.written as f64
    }
}

/// `None` for a request that does not count or has no price.
fn rates(thread: &Thread, priced: &[Priced]) -> Vec<Option<InputRates>> {
    let mut known = BTreeMap::new();
    let each = |(request, priced): (&Request, &Priced)| {
        let model = priced.model.filter(|_| request.counts && priced.cost.is_some())?;
        *known.entry((request.model, priced.day, request.figures.is_fast, request.figures.is_in_us)).or_insert_with(
            || {
                let prices = model.prices_on(priced.day)?;
                let factor: f64 = request
                    .figures
                    .usage()
                    .services
                    .iter()
                    .map(|service| float(model.price_factors.get(service).copied()))
                    .product();
                let tier = |rates: Rates| {
                    let write = rates.cache_write.or(rates.input);
                    [rates.input, rates.cache_read.or(rates.input), write, rates.cache_write_long.or(write)]
                        .map(|rate| factor * float(rate) / 1e6)
                };
                Some(InputRates {
                    long_context_above: prices.long_context_above.unwrap_or(u64::MAX),
                    tiers: [0, u64::MAX].map(|input| tier(prices.rates_for(input))),
                })
            },
        )
    };
    thread.requests.iter().zip(priced).map(each).collect()
}
