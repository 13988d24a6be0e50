//! Shares one request's saving among the remedies.
//!
//! Start from the untouched bill and apply them one by one: marks, then the lifetime, then pings, then clearing.
//! Each is credited with the difference that it makes. The last one takes the rest, so the shares add up.

use std::collections::BTreeMap;

use rust_decimal::Decimal;

use super::Remedy;
use crate::cache::{Comparison, Mark};

/// The ledger keeps billionths of a dollar.
const DECIMAL_PLACES: u32 = 9;

/// How the remedies bear on one request.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Help {
    /// The item up to which it would have read the cache with no new clearing.
    pub warm_until: Option<usize>,
    /// What has kept that entry beyond the lifetime that the client asked for.
    pub kept_by: Option<Remedy>,
    /// Who clears under the present settings, and whether anything is cleared in this request.
    pub clearer: Remedy,
    pub has_cleared: bool,
}

/// `dollars` prices a number of uncached tokens. An unknown saving gives unknown shares.
pub(crate) fn shares(
    request: &Comparison,
    help: Help,
    saved_usd: Option<Decimal>,
    dollars: impl Fn(f64) -> Option<Decimal>,
) -> BTreeMap<Remedy, Option<Decimal>> {
    let mut prompt = request.prompts.untouched.clone();
    let mut hit = request.hit_items().untouched;
    let warm_until = help.warm_until.max(hit);
    let mut weight = request.tariff.weight(prompt.bill(hit, &request.terms));
    let mut steps: Vec<(Remedy, f64)> = Vec::new();

    let sent_marks = &request.prompts.sent.marks;
    let own_lifetime = |mark: &Mark| Mark { lifetime: prompt.lifetime_at(mark.item), ..*mark };
    let stages = [
        (Remedy::Marks, sent_marks.iter().map(own_lifetime).collect()),
        (Remedy::Lifetime, sent_marks.clone()),
        (Remedy::Pings, sent_marks.clone()),
    ];
    for (remedy, marks) in stages {
        let changes_marks = marks != prompt.marks;
        let keeps_the_entry = help.kept_by.map_or(changes_marks, |keeper| keeper == remedy) && warm_until > hit;
        if changes_marks || keeps_the_entry {
            prompt.marks = marks;
            hit = if keeps_the_entry { warm_until } else { hit };
            let before = std::mem::replace(&mut weight, request.tariff.weight(prompt.bill(hit, &request.terms)));
            steps.push((remedy, before - weight));
        }
    }
    // A request that no longer has a clearing pays for the cache that it had, which is that remedy's cost too.
    if help.has_cleared || (steps.is_empty() && request.is_rewritten()) {
        steps.push((help.clearer, 0.0));
    }

    let (last, _) = steps.pop().unwrap_or((Remedy::Lifetime, 0.0));
    let share = |weight: f64| saved_usd.and(dollars(weight)).map(|share| share.round_dp(DECIMAL_PLACES).normalize());
    let mut shares: BTreeMap<_, _> = steps.into_iter().map(|(remedy, weight)| (remedy, share(weight))).collect();
    let rest = saved_usd.map(|saved| (saved - shares.values().flatten().sum::<Decimal>()).normalize());
    shares.insert(last, rest);
    shares
}
