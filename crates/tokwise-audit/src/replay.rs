//! Sends a thread's requests again through the library's own policies and cache model.
//!
//! The agent's behaviour is held fixed: no cleared result is read again, and no compaction is put off.

use jiff::Timestamp;
use tokwise::Tokwise;
use tokwise::cache::{Lifetime, Split};
use tokwise::prune::{Options, State};

use crate::RemedyKind;
use crate::explain::{Priced, float, lifetime};
use crate::history::History;
use crate::thread::Thread;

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
    // Returns the bills as sent and untouched.
    let run = |mut options: Options, lifetime: Lifetime| {
        let (mut state, mut bills) = (State::new(), [0.0; 2]);
        // The requests were answered, so they fitted.
        (options.lifetime, options.window) = (lifetime, Some(u64::MAX));
        for ((request, priced), span) in thread.requests.iter().zip(priced).zip(&history.spans) {
            options.at = request.sent.at.and_then(|at| Timestamp::from_second(at).ok()).unwrap_or(options.at);
            let Some(model) = priced.model else { continue };
            let forecast = tokwise
                .plan(&model.name, &history.items[span.clone()], &options, Some(&mut state))
                .and_then(|plan| plan.forecast())
                .ok()?;
            if request.counts && priced.cost.is_some() {
                let cost = |split: Split| {
                    let mut usage = split.usage(model, priced.day, lifetime);
                    usage.services = request.figures.usage().services;
                    float(usage.input_cost(model, priced.day))
                };
                let sent = cost(forecast.sent);
                bills = [
                    bills[0] + sent,
                    bills[1] + if forecast.plain == forecast.sent { sent } else { cost(forecast.plain) },
                ];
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
