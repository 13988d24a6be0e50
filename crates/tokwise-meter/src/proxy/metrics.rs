//! Prometheus metrics, under OpenTelemetry's names for generative AI. Every label comes from a closed set.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use rust_decimal::Decimal;
use rust_decimal::prelude::ToPrimitive;
use tokwise::keep::Remedy;
use tokwise::watch::Outcome;
use tokwise::{Api, Catalogue, Usage};
use tokwise_ledger::Writer;

use crate::Event;

type Labels = Vec<(&'static str, String)>;

pub(super) struct Metrics {
    registry: Registry,
    catalogue: Catalogue,
    tokens: Tokens,
    requests: Family<Labels, Counter>,
    misses: Family<Labels, Counter>,
    cost: Family<Labels, Counter<f64, AtomicU64>>,
    /// Gauges, since a loss takes them down.
    saved_tokens: Family<Labels, Gauge>,
    saved_usd: Family<Labels, Gauge<f64, AtomicU64>>,
    remedies: Remedies,
    spool_depth: Gauge,
    refused_entries: Gauge,
    lost_entries: Gauge,
    latency: Histogram,
}

impl Metrics {
    pub fn new(catalogue: Catalogue) -> Self {
        let mut registry = Registry::default();
        let tokens = Tokens::new(&mut registry);
        let latency = Histogram::new(exponential_buckets(0.000_125, 2.0, 15));
        Self {
            requests: registered(&mut registry, "tokwise_requests", "Requests by how they ended", Family::default()),
            misses: registered(
                &mut registry,
                "tokwise_cache_misses",
                "Requests that should have hit the cache",
                Family::default(),
            ),
            cost: registered(
                &mut registry,
                "tokwise_cost_usd",
                "List price of the requests that have one",
                Family::default(),
            ),
            saved_tokens: registered(
                &mut registry,
                "tokwise_saved_tokens",
                "Input saved since the start, signed",
                Family::default(),
            ),
            saved_usd: registered(
                &mut registry,
                "tokwise_saved_usd",
                "Money saved since the start, signed",
                Family::default(),
            ),
            spool_depth: registered(
                &mut registry,
                "tokwise_spool_depth",
                "Entries that wait for the ledger",
                Gauge::default(),
            ),
            refused_entries: registered(
                &mut registry,
                "tokwise_refused_entries",
                "Entries that the ledger refused, and that are set aside",
                Gauge::default(),
            ),
            lost_entries: registered(
                &mut registry,
                "tokwise_lost_entries",
                "Entries that could not be kept",
                Gauge::default(),
            ),
            remedies: Remedies::new(&mut registry),
            latency: registered(
                &mut registry,
                "tokwise_added_latency_seconds",
                "How long a whole request and the start of its answer waited for tokwise",
                latency,
            ),
            registry,
            catalogue,
            tokens,
        }
    }

    pub fn added_latency(&self, time: Duration) {
        self.latency.observe(time.as_secs_f64());
    }

    pub fn observe(&self, event: &Event) {
        let ending = match event {
            Event::Answered(api, outcome) => {
                self.answered(*api, outcome);
                self.remedies.observe(&outcome.saved_by_remedy);
                if outcome.is_ping { "ping" } else { "answered" }
            }
            Event::Unreported(request) => {
                self.remedies.observe(&request.worst_case_by_remedy);
                "unreported"
            }
            Event::Unmetered => "unmetered",
            Event::Refused(..) => "refused",
            Event::Unreachable(_) => "unreachable",
            Event::OverBudget => "over-budget",
            Event::Budget(_)
            | Event::Notice(_)
            | Event::Unpruned(_)
            | Event::NeverPruned(_)
            | Event::MissingMarks(_) => return,
        };
        self.requests.get_or_create(&vec![("outcome", ending.into())]).inc();
    }

    fn answered(&self, api: Api, outcome: &Outcome) {
        let (operation, provider) = match api {
            Api::Anthropic => ("chat", "anthropic"),
            Api::Gemini | Api::GeminiInteractions => ("generate_content", "gcp.gemini"),
            Api::BedrockConverse => ("chat", "aws.bedrock"),
            Api::OpenAiChat | Api::OpenAiResponses => ("chat", "openai"),
            _ => ("other", "other"),
        };
        let listed = self.catalogue.find_on(outcome.host.as_deref(), &outcome.model);
        let model = listed.as_ref().map_or("other", |model| &model.name);
        let mut labels: Labels =
            vec![("gen_ai_operation_name", operation.into()), ("gen_ai_provider_name", provider.into())];
        labels.push(("gen_ai_response_model", model.replace(['"', '\\', '\n'], "_")));

        self.saved_tokens.get_or_create(&labels).inc_by(outcome.saved_tokens);
        if let Some(saved) = outcome.saved_usd.and_then(|saved| saved.to_f64()) {
            self.saved_usd.get_or_create(&labels).inc_by(saved);
        }
        if let Some(cost) = outcome.cost_usd.and_then(|cost| cost.to_f64()) {
            self.cost.get_or_create(&labels).inc_by(cost);
        }
        if let Some(miss) = outcome.miss {
            self.misses.get_or_create(&vec![("cause", miss.cause.name().into())]).inc();
        }
        self.tokens.observe(&outcome.usage, labels);
    }

    pub fn render(&self, books: Option<&Writer>) -> String {
        self.spool_depth.set(books.map_or(0, Writer::waiting) as i64);
        self.refused_entries.set(books.map_or(0, Writer::refused) as i64);
        self.lost_entries.set(books.map_or(0, Writer::lost) as i64);
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry).expect("writing to a string cannot fail");
        text
    }
}

/// What each remedy has saved on the requests that it made cheaper, and lost on the others.
struct Remedies {
    earned: Family<Labels, Counter<f64, AtomicU64>>,
    cost: Family<Labels, Counter<f64, AtomicU64>>,
}

impl Remedies {
    fn new(registry: &mut Registry) -> Self {
        Self {
            earned: registered(registry, "tokwise_remedy_earned_usd", "What a remedy has saved", Family::default()),
            cost: registered(registry, "tokwise_remedy_cost_usd", "What a remedy has lost", Family::default()),
        }
    }

    fn observe(&self, shares: &BTreeMap<Remedy, Option<Decimal>>) {
        for (remedy, saved) in shares.iter().filter_map(|(remedy, saved)| Some((remedy, (*saved)?.to_f64()?))) {
            let labels = vec![("remedy", remedy.name().into())];
            self.earned.get_or_create(&labels).inc_by(saved.max(0.0));
            self.cost.get_or_create(&labels).inc_by((-saved).max(0.0));
        }
    }
}

/// The tokens that providers report: a total of each kind, and how large single requests and answers are.
struct Tokens {
    input: Family<Labels, Counter>,
    output: Family<Labels, Counter>,
    cache_read: Family<Labels, Counter>,
    cache_write: Family<Labels, Counter>,
    reasoning: Family<Labels, Counter>,
    input_sizes: Family<Labels, Histogram>,
    output_sizes: Family<Labels, Histogram>,
}

impl Tokens {
    fn new(registry: &mut Registry) -> Self {
        Self {
            input: token_totals(registry, "input_tokens"),
            output: token_totals(registry, "output_tokens"),
            cache_read: token_totals(registry, "cache_read_input_tokens"),
            cache_write: token_totals(registry, "cache_write_input_tokens"),
            reasoning: token_totals(registry, "reasoning_output_tokens"),
            input_sizes: token_sizes(registry, "input_tokens"),
            output_sizes: token_sizes(registry, "output_tokens"),
        }
    }

    fn observe(&self, usage: &Usage, mut labels: Labels) {
        self.input_sizes.get_or_create(&labels).observe(usage.input_tokens as f64);
        if let Some(tokens) = usage.output_tokens {
            self.output_sizes.get_or_create(&labels).observe(tokens as f64);
        }

        labels.push(("gen_ai_token_modality", "unknown".into()));
        // A figure that was not reported starts no series, which would show it as 0.
        let add = |totals: &Family<Labels, Counter>, tokens: Option<u64>| {
            if let Some(tokens) = tokens {
                totals.get_or_create(&labels).inc_by(tokens);
            }
        };
        add(&self.input, Some(usage.input_tokens));
        add(&self.output, usage.output_tokens);
        add(&self.cache_read, usage.cache_read_tokens);
        add(&self.cache_write, usage.cache_write_tokens);
        add(&self.reasoning, usage.reasoning_tokens);
    }
}

fn token_totals(registry: &mut Registry, kind: &str) -> Family<Labels, Counter> {
    let name = format!("gen_ai_client_inference_usage_{kind}");
    registered(registry, &name, "Tokens as the provider reported them", Family::default())
}

fn token_sizes(registry: &mut Registry, kind: &str) -> Family<Labels, Histogram> {
    let name = format!("gen_ai_client_inference_operation_{kind}");
    let histogram: fn() -> Histogram = || Histogram::new(exponential_buckets(1.0, 4.0, 12));
    registered(registry, &name, "Tokens of one request", Family::new_with_constructor(histogram))
}

fn registered<M: prometheus_client::registry::Metric + Clone>(
    registry: &mut Registry,
    name: &str,
    help: &str,
    metric: M,
) -> M {
    registry.register(name, help, metric.clone());
    metric
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_reported_figure_reaches_its_own_metric_and_an_unreported_one_has_none() {
        let mut usage = Usage::new(900, 80);
        usage.cache_read_tokens = Some(700);
        usage.cache_write_tokens = None;
        usage.reasoning_tokens = Some(60);
        let metrics = Metrics::new(Catalogue::built_in().clone());
        metrics.tokens.observe(&usage, vec![("gen_ai_operation_name", "chat".into())]);

        let text = metrics.render(None);
        let cases = [
            ("usage_input_tokens_total", Some(900.0)),
            ("usage_output_tokens_total", Some(80.0)),
            ("usage_cache_read_input_tokens_total", Some(700.0)),
            ("usage_cache_write_input_tokens_total", None),
            ("usage_reasoning_output_tokens_total", Some(60.0)),
            ("operation_input_tokens_sum", Some(900.0)),
            ("operation_output_tokens_sum", Some(80.0)),
        ];
        for (name, want) in cases {
            let line = text.lines().find(|line| line.starts_with(&format!("gen_ai_client_inference_{name}")));
            let value = line.map(|line| line.rsplit_once(' ').unwrap().1.parse::<f64>().unwrap());
            assert_eq!(value, want, "{name}");
        }
    }
}
