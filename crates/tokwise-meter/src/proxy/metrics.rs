//! Prometheus metrics, under OpenTelemetry's names for generative AI. Every label comes from a closed set.

use std::sync::atomic::AtomicU64;
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use rust_decimal::prelude::ToPrimitive;
use tokwise::watch::Outcome;
use tokwise::{Api, Catalogue};
use tokwise_ledger::Writer;

use crate::Event;

type Labels = Vec<(&'static str, String)>;

const USAGE: [&str; 5] =
    ["input_tokens", "output_tokens", "cache_read_input_tokens", "cache_write_input_tokens", "reasoning_output_tokens"];

pub(super) struct Metrics {
    registry: Registry,
    catalogue: Catalogue,
    usage: [Family<Labels, Counter>; 5],
    sizes: [Family<Labels, Histogram>; 2],
    requests: Family<Labels, Counter>,
    misses: Family<Labels, Counter>,
    cost: Family<Labels, Counter<f64, AtomicU64>>,
    /// Gauges, since a loss takes them down.
    saved_tokens: Family<Labels, Gauge>,
    saved_usd: Family<Labels, Gauge<f64, AtomicU64>>,
    spool_depth: Gauge,
    refused_entries: Gauge,
    lost_entries: Gauge,
    latency: Histogram,
}

impl Metrics {
    pub fn new(catalogue: Catalogue) -> Self {
        let mut registry = Registry::default();
        let usage = USAGE.map(|name| {
            registered(
                &mut registry,
                &format!("gen_ai_client_inference_usage_{name}"),
                "Tokens as the provider reported them",
                Family::default(),
            )
        });
        let sizes = ["input_tokens", "output_tokens"].map(|name| {
            let histograms = Family::<_, _, fn() -> Histogram>::new_with_constructor(|| {
                Histogram::new(exponential_buckets(1.0, 4.0, 12))
            });
            registered(
                &mut registry,
                &format!("gen_ai_client_inference_operation_{name}"),
                "Tokens of one request",
                histograms,
            )
        });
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
            latency: registered(
                &mut registry,
                "tokwise_added_latency_seconds",
                "From a whole request to passing it on",
                latency,
            ),
            registry,
            catalogue,
            usage,
            sizes,
        }
    }

    pub fn added_latency(&self, time: Duration) {
        self.latency.observe(time.as_secs_f64());
    }

    pub fn observe(&self, event: &Event) {
        let ending = match event {
            Event::Answered(api, outcome) => {
                self.answered(*api, outcome);
                "answered"
            }
            Event::Unreported(_) => "unreported",
            Event::Unmetered => "unmetered",
            Event::Refused(..) => "refused",
            Event::Unreachable(_) => "unreachable",
            Event::Notice(_) => return,
        };
        self.requests.get_or_create(&vec![("outcome", ending.into())]).inc();
    }

    fn answered(&self, api: Api, outcome: &Outcome) {
        let (operation, provider) = match api {
            Api::Anthropic => ("chat", "anthropic"),
            Api::Gemini => ("generate_content", "gcp.gemini"),
            Api::OpenAiChat | Api::OpenAiResponses => ("chat", "openai"),
            _ => ("other", "other"),
        };
        let model = self.catalogue.find(&outcome.model).map_or("other", |model| &model.name);
        let mut labels: Labels =
            vec![("gen_ai_operation_name", operation.into()), ("gen_ai_provider_name", provider.into())];
        labels.push(("gen_ai_response_model", model.replace(['"', '\\', '\n'], "_")));

        self.saved_tokens.get_or_create(&labels).inc_by(outcome.saved_tokens);
        outcome
            .saved_usd
            .and_then(|saved| saved.to_f64())
            .map(|saved| self.saved_usd.get_or_create(&labels).inc_by(saved));
        outcome.cost_usd.and_then(|cost| cost.to_f64()).map(|cost| self.cost.get_or_create(&labels).inc_by(cost));
        outcome.miss.map(|miss| self.misses.get_or_create(&vec![("cause", miss.cause.name().into())]).inc());

        let usage = &outcome.usage;
        let figures = [
            Some(usage.input_tokens),
            usage.output_tokens,
            usage.cache_read_tokens,
            usage.cache_write_tokens,
            usage.reasoning_tokens,
        ];
        for (histograms, tokens) in
            self.sizes.iter().zip(figures).filter_map(|(family, tokens)| Some((family, tokens?)))
        {
            histograms.get_or_create(&labels).observe(tokens as f64);
        }
        labels.push(("gen_ai_token_modality", "unknown".into()));
        for (counters, tokens) in self.usage.iter().zip(figures).filter_map(|(family, tokens)| Some((family, tokens?)))
        {
            counters.get_or_create(&labels).inc_by(tokens);
        }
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

fn registered<M: prometheus_client::registry::Metric + Clone>(
    registry: &mut Registry,
    name: &str,
    help: &str,
    metric: M,
) -> M {
    registry.register(name, help, metric.clone());
    metric
}
