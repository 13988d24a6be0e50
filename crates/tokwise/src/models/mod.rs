//! What is known about each model: dated data, which a user's file adds to and overrides.

mod asked;
mod assumed;
mod caching;
mod framing;
mod host;
mod image_rule;
mod listed;
mod lookup;
mod model;
mod names;
mod offers;
mod overrides;
mod prices;
mod template;
mod unread;

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use jiff::civil::Date;
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

pub use assumed::AssumedRates;
pub(crate) use caching::{CacheRule, CacheStyle};
pub(crate) use framing::{AnthropicFraming, Framing, GeminiFraming, Notation, OpenAiFraming, Signatures};
pub use host::Host;
pub(crate) use image_rule::ImageRule;
use listed::Listed;
pub use model::Model;
pub(crate) use names::is_for_a_gateway;
pub use prices::{Prices, Rates};
pub(crate) use template::{ReadReasoning, ShownTools, TemplateFraming, ToolSpelling};
use unread::{TESTED, Unread};

use crate::Api;

/// How whole requests that were counted with a tokenizer compared with what the vendor reported.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Accuracy {
    /// How many recorded requests were compared. None held images or sealed reasoning.
    pub requests: u64,
    /// The share that came out exact.
    pub exact_percent: f64,
    /// The error that 95 % of them stayed within.
    pub p95_error_percent: f64,
}

/// What a model that is not listed takes from its relatives.
#[derive(Clone, Debug, Deserialize)]
struct Family {
    marks: Vec<String>,
    api: Option<Api>,
    vendor: String,
    tokenizer: String,
    framing: String,
    caching: String,
    prefix_bound: bool,
    output_must_fit: bool,
}

/// The categories of Anthropic's refusals, by whether one that comes before any output is billed.
#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Refusals {
    pub billed: Vec<String>,
    pub free: Vec<String>,
}

#[derive(Clone, Debug, Deserialize)]
struct Data {
    date: Date,
    sources: Vec<String>,
    families: Vec<Family>,
    refusals: Refusals,
    assumed_costs: AssumedRates,
    #[serde(skip)]
    framings: BTreeMap<String, Unread<Framing>>,
    cache_rules: BTreeMap<String, CacheRule>,
    image_rules: BTreeMap<String, ImageRule>,
    accuracy: BTreeMap<String, Accuracy>,
    kept_tools: BTreeMap<String, Vec<String>>,
    /// By model, patterns of the dearer ones that it can stand in for.
    cheaper_models: BTreeMap<String, Vec<String>>,
    #[serde(skip)]
    models: Vec<Listed>,
}

/// The models that tokwise knows. Cloning is cheap.
///
/// ```
/// let catalogue = tokwise::Catalogue::built_in().with_overrides("[models.my-llama]\nwindow = 8192")?;
/// assert_eq!(catalogue.find("my-llama").unwrap().window, Some(8192));
/// assert_eq!(catalogue.find("gpt-4o-2024-08-06").unwrap().name, "gpt-4o");
/// # Ok::<(), tokwise::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Catalogue(Arc<Data>);

impl Catalogue {
    /// The catalogue that this release was built with.
    pub fn built_in() -> &'static Self {
        static BUILT_IN: LazyLock<Catalogue> = LazyLock::new(|| {
            let data: Data = serde_json::from_str(include_str!("../../data/catalogue.json")).expect(TESTED);
            let models = include_str!("../../data/models.tsv").lines().map(Listed::built_in).collect();
            let framings = Unread::members_of(include_str!("../../data/framings.json"));
            Catalogue(Arc::new(Data { models, framings, ..data }))
        });
        &BUILT_IN
    }

    /// The day on which the built-in figures were gathered.
    pub fn date(&self) -> Date {
        self.0.date
    }

    /// The start of that day in UTC.
    pub(crate) fn midnight(&self) -> jiff::Timestamp {
        jiff::tz::Offset::UTC.to_timestamp(self.0.date.into()).expect(TESTED)
    }

    pub(crate) fn assumed_rates(&self) -> AssumedRates {
        self.0.assumed_costs
    }

    /// The price lists that they were gathered from.
    pub fn sources(&self) -> &[String] {
        &self.0.sources
    }

    /// Every model of the three vendors and of the user's file. [`models_on`](Self::models_on) has the other hosts'.
    pub fn models(&self) -> impl Iterator<Item = &Model> {
        self.0.models.iter().map(Listed::model)
    }

    /// By agent, the tools whose results cannot be had again by repeating the call, so that `auto` keeps them.
    /// `*` and `?` are wildcards.
    pub fn kept_tools(&self) -> &BTreeMap<String, Vec<String>> {
        &self.0.kept_tools
    }

    /// The model of the same vendor and tokenizer that is one step down.
    #[doc(hidden)]
    pub fn cheaper_than(&self, model: &Model) -> Option<&Model> {
        let stands_in = |dearer: &[String]| dearer.iter().any(|pattern| WildMatch::new(pattern).matches(&model.name));
        self.0.cheaper_models.iter().find(|(_, dearer)| stands_in(dearer)).and_then(|(name, _)| self.find(name))
    }

    /// Tells whether a tool is one of [`kept_tools`](Self::kept_tools).
    #[doc(hidden)]
    pub fn keeps_tool(&self, name: &str) -> bool {
        let matches = |pattern: &String| {
            if pattern.contains(['*', '?']) { WildMatch::new(pattern).matches(name) } else { pattern == name }
        };
        self.0.kept_tools.values().flatten().any(matches)
    }

    /// The measured error of counting for a model with its own tokenizer, where there is a measurement.
    pub fn accuracy(&self, model: &Model) -> Option<Accuracy> {
        self.0
            .accuracy
            .get(&model.tokenizer)
            .copied()
            .filter(|_| !model.tokenizer_is_assumed && !model.serving.is_translated)
    }

    /// Whether a model's framing stands for the chat template of a family that has no built-in tokenizer.
    #[doc(hidden)]
    pub fn has_fitted_template(&self, model: &Model) -> bool {
        self.0.framings.get(&model.framing).is_some_and(|framing| matches!(framing.get(), Framing::Template(_)))
    }

    fn family(&self, name: &str) -> Option<&Family> {
        let name = name.to_ascii_lowercase();
        self.0.families.iter().find(|family| family.marks.iter().any(|mark| name.contains(mark)))
    }

    pub(crate) fn refusals(&self) -> &Refusals {
        &self.0.refusals
    }

    pub(crate) fn usual_api(&self, name: &str) -> Option<Api> {
        self.family(name)?.api
    }

    pub(crate) fn framing(&self, model: &Model) -> &Framing {
        // Every model's framing is checked when it enters the catalogue.
        self.0.framings[&model.framing].get()
    }

    /// A model that a caller has built may name no rule, and is then taken for one of no known family.
    pub(crate) fn cache_rule(&self, model: &Model) -> CacheRule {
        let rules = &self.0.cache_rules;
        *rules.get(&model.caching).unwrap_or_else(|| &rules[&self.unlisted("", None).caching])
    }

    pub(crate) fn image_rule(&self, model: &Model) -> Option<&ImageRule> {
        self.0.image_rules.get(model.image_rule.as_ref()?)
    }
}
