//! The results that the command prints as JSON and the Python package returns. Their JSON is public; the types are not.
#![allow(missing_docs, reason = "docs/ describes the fields, as users see them")]

use jiff::civil::Date;
use rust_decimal::Decimal;
use serde::Serialize;

use crate::prune::{Cleared, PROVIDER_CLEARING_BETA, Pruned};
use crate::{Catalogue, Gauge, Request, Result, Tokwise, Usage};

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
    label: String,
}

impl Priced {
    pub fn new(gauge: Gauge, tokwise: &Tokwise, service: Option<&str>, day: Date) -> Self {
        let mut usage = Usage::new(gauge.tokens, 0);
        usage.services.extend(service.map(Into::into));
        let model = tokwise.catalogue().resolve(gauge.model.as_deref(), gauge.api);
        let input_cost_usd = usage.input_cost(&model, day);
        Self { id: None, known: true, label: gauge.label(), gauge, input_cost_usd }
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
        let gauge_pruned = || {
            let mut after = Request::parse_as(&pruned.body, request.api())?;
            if let Some(model) = request.model() {
                after.set_model(model);
            }
            tokwise.gauge(&after)
        };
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
                gauge_pruned()?.tokens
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
    pub known: bool,
    pub model: Option<String>,
    pub input_tokens: Option<u64>,
    pub cache_read_tokens: Option<u64>,
    pub cache_write_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    pub reasoning_tokens: Option<u64>,
    pub cost_usd: Option<Decimal>,
    pub cost_leaves_out: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

impl UsageLine {
    /// `model` prices it in place of the response's own.
    pub fn new(usage: Option<Usage>, model: Option<&str>, catalogue: &Catalogue, day: Date) -> Self {
        let Some(usage) = usage else { return Self::default() };
        let model = model.map(Into::into).or_else(|| usage.model.clone());
        Self {
            known: true,
            cost_usd: usage.cost(&catalogue.resolve(model.as_deref(), None), day),
            model,
            input_tokens: Some(usage.input_tokens),
            cache_read_tokens: usage.cache_read_tokens,
            cache_write_tokens: usage.cache_write_tokens,
            output_tokens: usage.output_tokens,
            reasoning_tokens: usage.reasoning_tokens,
            cost_leaves_out: usage.cost_leaves_out,
            ..Self::default()
        }
    }
}
