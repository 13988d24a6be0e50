//! When a ping is due, and whether it is worth its price.

use super::pauses::{Outlook, Pauses, Situation};
use crate::cache::{Comparison, Lifetime, Terms};

/// A ping leaves this many seconds before the entry expires, or a third of a very short lifetime before.
const MOST_LEAD: f64 = 25.0;
const LEAD_SHARE: f64 = 1.0 / 3.0;
/// With less than this share of that lead left, it might arrive late, and would then pay for a whole write.
const LAST_SHARE_OF_LEAD: f64 = 0.4;
/// No plan looks further ahead than this many pings.
const MOST_PINGS_AHEAD: u32 = 64;

/// Seconds from the start of the last request that used an entry.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Schedule {
    pub due: f64,
    pub latest: f64,
    pub expiry: f64,
    /// The seconds that [`Pauses`] counts as 1.
    pub unit: f64,
}

impl Schedule {
    pub fn of(terms: &Terms, lifetime: Lifetime) -> Self {
        let expiry = terms.usual_seconds(lifetime) as f64;
        let lead = MOST_LEAD.min(LEAD_SHARE * expiry);
        let unit = terms.usual_seconds(Lifetime::Short).max(1) as f64;
        Self { due: expiry - lead, latest: expiry - LAST_SHARE_OF_LEAD * lead, expiry, unit }
    }
}

/// What it takes to keep one entry alive, and what that spares. Both are in uncached tokens.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Upkeep {
    pub schedule: Schedule,
    ping: f64,
    miss: f64,
}

impl Upkeep {
    /// For the entry at a request's last mark; `None` where it leaves none. A cold cache lets a policy clear at no
    /// extra cost, and `worth_of_cold` is what that would bring.
    pub fn of(request: &Comparison, worth_of_cold: f64) -> Option<Self> {
        let Comparison { prompts, terms, tariff, .. } = request;
        let mark = prompts.sent.marks.last().filter(|mark| prompts.sent.may_reach_minimum(mark.item, terms))?;
        let ping = tariff.weight(prompts.sent.warm_bill(terms));
        // An earlier mark of the long lifetime keeps its part without our pings.
        let lasting =
            prompts.sent.marks.iter().rfind(|earlier| earlier.lifetime != mark.lifetime).map(|earlier| earlier.item);
        let miss = tariff.weight(prompts.sent.bill(lasting, terms)) - ping - worth_of_cold;
        Some(Self { schedule: Schedule::of(terms, mark.lifetime), ping, miss })
    }

    /// For one token of such a request, if it had this lifetime.
    pub(super) fn of_a_token(request: &Comparison, lifetime: Lifetime) -> Self {
        let bill = request.bills().sent;
        let ping = request.tariff.read_weight(bill);
        let miss = request.tariff.write_weight(bill, lifetime) - ping;
        Self { schedule: Schedule::of(&request.terms, lifetime), ping, miss }
    }

    /// Whether to send the ping that is due after a pause of this many seconds.
    pub fn is_worth_a_ping(&self, pauses: &Pauses, situation: Situation, waited: f64) -> bool {
        self.gains(&pauses.outlook(situation), waited).any(|gain| gain > 0.0)
    }

    /// What a pause that reaches the first ping is expected to cost, in pings and in a miss.
    pub(super) fn cost_of_a_pause(&self, outlook: &Outlook, can_ping: bool) -> f64 {
        let Schedule { due, expiry, unit, .. } = self.schedule;
        let chance_of_a_miss = outlook.chance_to_last(expiry / unit) - outlook.chance_to_last(f64::INFINITY);
        self.miss * chance_of_a_miss - if can_ping { self.gains(outlook, due).fold(0.0, f64::max) } else { 0.0 }
    }

    /// What one, two or more pings from this second on are expected to save, beyond their price. It ends where they
    /// cost more than any miss that is left.
    fn gains(&self, outlook: &Outlook, waited: f64) -> impl Iterator<Item = f64> {
        let Schedule { due, expiry, unit, .. } = self.schedule;
        let lasts = move |seconds: f64| outlook.chance_to_last(seconds / unit);
        let lasts_past_the_entry = lasts(waited + expiry - due);
        let most_to_gain = self.miss * (lasts_past_the_entry - lasts(f64::INFINITY));
        let mut price = 0.0;
        (0..MOST_PINGS_AHEAD).map_while(move |ping| {
            let sent_at = waited + f64::from(ping) * due;
            price += self.ping * lasts(sent_at);
            (price < most_to_gain).then(|| self.miss * (lasts_past_the_entry - lasts(sent_at + expiry)) - price)
        })
    }
}
