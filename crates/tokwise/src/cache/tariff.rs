//! What a bill costs. This is the one place for tiers, kinds of service and missing prices.
//!
//! In dollars, a missing price makes the cost unknown. Only a policy, which must decide all the same, assumes one.

use jiff::civil::Date;
use rust_decimal::Decimal;
use rust_decimal::prelude::ToPrimitive;

use super::{Bill, Lifetime, Terms};
use crate::models::CacheRule;
use crate::{Catalogue, Model, Rates, Usage};

/// Prices are stated for this many tokens.
const TOKENS_A_PRICE: f64 = 1e6;

/// Why a usage has no list price. `cost.rs` has the words for each.
#[derive(Debug, PartialEq)]
pub(super) enum Unpriced {
    Model,
    Output,
    CacheRates,
    Rates,
    Service(String),
    Refusal(String),
    Figures,
    Pass(String),
}

/// What the figures of one pass cost.
pub(super) fn list_price(usage: &Usage, model: &Model, day: Date) -> Result<Decimal, Unpriced> {
    let usual = model.prices_on(day).ok_or(Unpriced::Model)?;
    // One service may have rates of its own. Each of the others multiplies them.
    let own = usage.services.iter().find(|service| usual.services.contains_key(*service));
    let prices = own.map_or(usual, |service| &usual.services[service]);
    let rates = prices.rates_for(usage.prompt_tokens.unwrap_or(usage.input_tokens));
    let cached = usage.cache_read_tokens.unwrap_or(0).saturating_add(usage.cache_write_tokens.unwrap_or(0));
    if cached > usage.input_tokens {
        return Err(Unpriced::Figures);
    }
    rates.input.ok_or(Unpriced::Rates)?;
    let mut cost = Rates::charge(usage.output_tokens.ok_or(Unpriced::Output)?, rates.output).ok_or(Unpriced::Rates)?;
    for (tokens, rate) in charges(Bill::reported(usage), ByKind::of(rates)) {
        cost = cost.checked_add(Rates::charge(tokens, rate).ok_or(Unpriced::CacheRates)?).ok_or(Unpriced::Figures)?;
    }
    for service in usage.services.iter().filter(|service| Some(*service) != own) {
        let factor = model.price_factors.get(service).ok_or_else(|| Unpriced::Service(service.clone()))?;
        cost = cost.checked_mul(*factor).ok_or(Unpriced::Figures)?;
    }
    Ok(cost)
}

/// The day whose prices apply at this moment, which is taken in UTC.
#[doc(hidden)]
pub fn day_of_prices(at: jiff::Timestamp) -> Date {
    jiff::tz::Offset::UTC.to_datetime(at).date()
}

pub(crate) fn service_factor(model: &Model, services: &[String]) -> Option<Decimal> {
    services.iter().try_fold(Decimal::ONE, |factor, service| factor.checked_mul(*model.price_factors.get(service)?))
}

/// One price for each part of a bill.
#[derive(Clone, Copy, Debug)]
struct ByKind<T> {
    read: T,
    written_long: T,
    written_short: T,
    fresh: T,
}

impl ByKind<Option<Decimal>> {
    fn of(rates: Rates) -> Self {
        Self {
            read: rates.cache_read,
            written_long: rates.cache_write_long,
            written_short: rates.cache_write,
            fresh: rates.input,
        }
    }
}

fn charges<T>(bill: Bill, prices: ByKind<T>) -> [(u64, T); 4] {
    [
        (bill.read, prices.read),
        (bill.written_long, prices.written_long),
        (bill.written_short, prices.written_short),
        (bill.fresh, prices.fresh),
    ]
}

/// A price as a multiple of the model's usual price for uncached input.
#[derive(Clone, Copy, Debug)]
struct Multiple {
    value: f64,
    is_assumed: bool,
}

/// A model's input prices on one day, as floats, for forecasts.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tariff {
    /// The usual price of one uncached token.
    dollars_a_token: Option<f64>,
    usual: ByKind<Multiple>,
    /// A request with more tokens than this is billed wholly at `long_context`.
    long_context_above: u64,
    long_context: ByKind<Multiple>,
}

impl Tariff {
    pub fn of(model: &Model, catalogue: &Catalogue, terms: &Terms, day: Date) -> Self {
        let prices = model.prices_on(day).cloned().unwrap_or_default();
        let unit = prices.rates.input.and_then(|price| price.to_f64());
        let tier = |tokens: u64| multiples(prices.rates_for(tokens), unit, catalogue.cache_rule(model), terms);
        Self {
            dollars_a_token: unit.map(|price| price / TOKENS_A_PRICE),
            usual: tier(0),
            long_context_above: prices.long_context_above.unwrap_or(u64::MAX),
            long_context: tier(u64::MAX),
        }
    }

    fn tier(&self, bill: Bill) -> ByKind<Multiple> {
        if bill.total() > self.long_context_above { self.long_context } else { self.usual }
    }

    /// What a bill costs in uncached tokens. A missing price is assumed.
    pub fn weight(&self, bill: Bill) -> f64 {
        charges(bill, self.tier(bill)).iter().map(|(tokens, multiple)| *tokens as f64 * multiple.value).sum()
    }

    /// What reading one token from the cache costs in a request like this, in uncached tokens.
    pub fn read_weight(&self, bill: Bill) -> f64 {
        self.tier(bill).read.value
    }

    /// The same for writing one.
    pub fn write_weight(&self, bill: Bill, lifetime: Lifetime) -> f64 {
        let tier = self.tier(bill);
        if lifetime == Lifetime::Long { tier.written_long.value } else { tier.written_short.value }
    }

    /// The same for one that is not cached.
    pub fn fresh_weight(&self, bill: Bill) -> f64 {
        self.tier(bill).fresh.value
    }

    /// The usual price of one uncached token; `None` unless reads and writes have known prices too.
    pub fn dollars_a_token(&self) -> Option<f64> {
        self.dollars_a_token.filter(|_| !self.usual.read.is_assumed && !self.usual.written_short.is_assumed)
    }

    /// What a bill costs in dollars; `None` if it needs a price that is missing.
    pub fn dollars(&self, bill: Bill, model: &Model, services: &[String]) -> Option<f64> {
        let is_assumed = |(tokens, multiple): &(u64, Multiple)| *tokens > 0 && multiple.is_assumed;
        let dollars_a_token = self.dollars_a_token?;
        if dollars_a_token > 0.0 && charges(bill, self.tier(bill)).iter().any(is_assumed) {
            return None;
        }
        let factor = if services.is_empty() { 1.0 } else { service_factor(model, services)?.to_f64()? };
        Some(self.weight(bill) * dollars_a_token * factor)
    }

    /// Says what is assumed in weighing a request like this, if anything.
    pub fn assumption(&self, bill: Bill) -> Option<String> {
        let tier = self.tier(bill);
        let write = if bill.written_long > 0 { tier.written_long } else { tier.written_short };
        (tier.read.is_assumed || write.is_assumed).then(|| {
            format!(
                "the model's cache prices are unknown; assumed a read at {} and a write at {} times the input price",
                tier.read.value, write.value
            )
        })
    }
}

/// `unit` is the usual price of uncached input.
fn multiples(rates: Rates, unit: Option<f64>, rule: CacheRule, terms: &Terms) -> ByKind<Multiple> {
    let stated = |rate: Option<Decimal>| {
        let value = rate?.to_f64()? / unit.filter(|&unit| unit > 0.0)?;
        Some(Multiple { value, is_assumed: false })
    };
    let fresh = stated(rates.input).unwrap_or(Multiple { value: 1.0, is_assumed: true });
    let assumed = |factor: f64| Multiple { value: factor * fresh.value, is_assumed: true };
    // Where the provider has no charge for a write, a price list that names none is complete.
    let free_write = stated(rates.input).filter(|_| !terms.charges_writes());
    ByKind {
        read: stated(rates.cache_read).unwrap_or(assumed(rule.assumed_read)),
        written_long: stated(rates.cache_write_long).or(free_write).unwrap_or(assumed(rule.assumed_long_write)),
        written_short: stated(rates.cache_write).or(free_write).unwrap_or(assumed(rule.assumed_write)),
        fresh,
    }
}
