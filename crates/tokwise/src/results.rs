//! The results that the command prints as JSON and the packages return. Their JSON is public; the types are not.
#![allow(missing_docs, reason = "docs/ describes the fields, as users see them")]

use jiff::Timestamp;
use jiff::civil::Date;
use rust_decimal::Decimal;
use serde::Serialize;

use crate::cache::day_of_prices;
use crate::prune::{Cleared, PROVIDER_CLEARING_BETA, Pruned};
use crate::{Catalogue, CostBasis, Gauge, Measurement, Model, Price, Request, Result, Tokwise, Usage, UsageReading};

/// Why such a response has no cost.
pub const NO_USAGE: &str = "the response reports no usage";

/// A gauge with its price.
#[derive(Serialize)]
pub struct Priced {
    /// Only in a batch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<Option<String>>,
    known: bool,
    #[serde(flatten)]
    pub gauge: Gauge,
    /// At the list price, with nothing read from the cache.
    pub input_cost_usd: Option<Decimal>,
    pub price: Price,
    label: String,
}

impl Priced {
    pub fn new(gauge: Gauge, history: &Measurement, service: Option<&str>, at: Timestamp) -> Self {
        let mut usage = Usage::new(gauge.tokens, 0);
        usage.services.extend(service.map(Into::into));
        let input_cost_usd = usage.input_cost(history.model(), day_of_prices(at));
        let price = history.price_of_service(&gauge, at, service);
        Self { id: None, known: true, label: gauge.label(), gauge, input_cost_usd, price }
    }
}

/// The vendors' own models, or those of one host.
#[derive(Serialize)]
pub struct Listing<'c> {
    date: Date,
    sources: &'c [String],
    models: Vec<Model>,
}

impl<'c> Listing<'c> {
    pub fn of(catalogue: &'c Catalogue, host: Option<&str>) -> Self {
        let models = match host {
            Some(host) => catalogue.models_on(host).collect(),
            None => catalogue.models().cloned().collect(),
        };
        Self { date: catalogue.date(), sources: catalogue.sources(), models }
    }
}

/// What pruning did to one request.
#[derive(Serialize)]
pub struct PruneReport {
    pub cleared: Vec<Cleared>,
    pub reclaimed_tokens: u64,
    pub tokens_before: u64,
    pub tokens_after: u64,
    pub is_estimate: bool,
    pub uncounted: Vec<String>,
    pub reason: String,
    pub reason_code: &'static str,
    pub notes: Vec<String>,
    /// The header that the caller must send with the body.
    pub required_header: Option<String>,
}

impl PruneReport {
    pub fn new(tokwise: &Tokwise, request: &Request, pruned: &Pruned) -> Result<Self> {
        let before = tokwise.gauge(request)?;
        let reclaimed_tokens = pruned.plan.reclaimed_tokens()?;
        // What the provider's server clears is still in the body.
        let is_in_body = pruned.needs_beta_header || pruned.plan.indices().is_empty();
        Ok(Self {
            cleared: pruned.plan.cleared()?,
            reclaimed_tokens,
            tokens_before: before.tokens,
            tokens_after: if is_in_body {
                before.tokens.saturating_sub(reclaimed_tokens)
            } else {
                tokwise.gauge(&*request.read_alike(&pruned.body)?)?.tokens
            },
            is_estimate: before.is_estimate,
            uncounted: before.uncounted,
            reason: pruned.plan.reason().to_string(),
            reason_code: pruned.plan.reason().code(),
            notes: pruned.plan.notes().to_vec(),
            required_header: pruned.needs_beta_header.then(|| format!("anthropic-beta: {PROVIDER_CLEARING_BETA}")),
        })
    }

    pub fn with_hint(self, hint: Option<&str>) -> Self {
        Self { reason: with_hint(self.reason, hint), ..self }
    }
}

/// Adds to a reason what the user can do about it, which only the front end can put in its own words.
pub fn with_hint(reason: String, hint: Option<&str>) -> String {
    hint.map(|hint| format!("{reason}; {hint}")).unwrap_or(reason)
}

/// One response's usage with its price.
#[derive(Default, Serialize)]
pub struct UsageLine {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// Only in a batch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<Option<String>>,
    pub known: bool,
    pub model: Option<String>,
    pub host: Option<String>,
    pub input_tokens: Option<u64>,
    pub cache_read_tokens: Option<u64>,
    pub cache_write_tokens: Option<u64>,
    pub cache_write_long_tokens: Option<u64>,
    pub prompt_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    pub reasoning_tokens: Option<u64>,
    pub cost_usd: Option<Decimal>,
    pub cost_basis: Option<CostBasis>,
    pub cost_unknown_because: Option<String>,
    pub cost_leaves_out: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// What a caller knows of a response, which holds in place of what the response says.
#[derive(Clone, Copy, Default)]
pub struct Served<'a> {
    pub model: Option<&'a str>,
    pub host: Option<&'a str>,
}

impl UsageLine {
    pub fn new(reading: UsageReading, served: Served, catalogue: &Catalogue, day: Date) -> Self {
        match (reading.usage, reading.running) {
            (Some(usage), _) => Self::priced(usage, served, catalogue, day),
            (None, Some(_)) => {
                Self::unknown("the answer is still running in the background; its usage comes when it ends")
            }
            (None, None) => Self::unknown(NO_USAGE),
        }
    }

    pub fn unknown(because: &str) -> Self {
        Self { cost_unknown_because: Some(because.into()), ..Self::default() }
    }

    pub fn priced(usage: Usage, served: Served, catalogue: &Catalogue, day: Date) -> Self {
        let name = served.model.or(usage.model.as_deref());
        let model = catalogue.resolve_on(served.host.or(usage.host.as_deref()), name, None);
        let cost = catalogue.cost(&usage, &model, day);
        Self {
            known: true,
            model: name.map(Into::into),
            host: model.host.clone().or(served.host.map(Into::into)),
            input_tokens: Some(usage.input_tokens),
            cache_read_tokens: usage.cache_read_tokens,
            cache_write_tokens: usage.cache_write_tokens,
            cache_write_long_tokens: usage.cache_write_long_tokens,
            prompt_tokens: usage.prompt_tokens,
            output_tokens: usage.output_tokens,
            reasoning_tokens: usage.reasoning_tokens,
            cost_usd: cost.usd,
            cost_basis: cost.basis,
            cost_unknown_because: cost.unknown_because,
            cost_leaves_out: cost.leaves_out,
            ..Self::default()
        }
    }
}
