//! What is known about each model: dated data, which a user's file adds to and overrides.

mod caching;
mod framing;
mod image_rule;
mod overrides;
mod prices;
mod unread;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock, OnceLock};

use jiff::civil::Date;
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

pub(crate) use caching::{CacheRule, CacheStyle};
pub(crate) use framing::{AnthropicFraming, Framing, GeminiFraming, Notation, OpenAiFraming, Signatures};
pub(crate) use image_rule::ImageRule;
pub use prices::{Prices, Rates};
use unread::{TESTED, Unread};

use crate::Api;

/// One model. What nobody has stated is `None`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Model {
    /// The name that its aliases stand for.
    pub name: String,
    /// Its other names, such as dated ones.
    pub aliases: Vec<String>,
    /// `anthropic`, `openai`, `google` or `unknown`.
    pub vendor: String,
    /// The tokens that input and output may take together.
    pub window: Option<u64>,
    /// A lower limit on the input alone, where there is one.
    pub input_limit: Option<u64>,
    /// The provider refuses a request unless the window holds its input and all the output that it asks for.
    pub output_must_fit: bool,
    /// The most images in one request.
    pub image_limit: Option<u64>,
    /// The name of the rule that prices its images.
    pub image_rule: Option<String>,
    /// A built-in tokenizer's name, or the path of a `tokenizer.json`.
    pub tokenizer: String,
    /// Nothing confirms that the model uses that tokenizer, so counts are estimates.
    pub tokenizer_is_assumed: bool,
    /// The name of the rules by which a request becomes a prompt.
    pub framing: String,
    /// Its reasoning is bound to all that came before, so the history must not be edited.
    pub prefix_bound: bool,
    /// The name of the rule by which its prompts are cached.
    pub caching: String,
    /// The shortest prefix that is cached, in tokens.
    pub cache_minimum: Option<u64>,
    /// The seconds that an unused cache entry lives, unless the request asks for longer.
    pub cache_lifetime: Option<u64>,
    /// How many positions back a request looks for a cache entry; `None` is any number.
    pub cache_lookback: Option<usize>,
    /// Its list prices, oldest first.
    pub prices: Vec<Prices>,
    /// What a kind of service, such as `batch` or `priority`, multiplies the prices by.
    pub price_factors: BTreeMap<String, Decimal>,
}

impl Model {
    /// The most tokens that a request may hold.
    pub fn max_input(&self) -> Option<u64> {
        self.input_limit.into_iter().chain(self.window).min()
    }

    /// The list prices on a day.
    pub fn prices_on(&self, day: Date) -> Option<&Prices> {
        self.prices.iter().rfind(|prices| prices.from.is_none_or(|from| from <= day))
    }
}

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

/// A host that counts a vendor's models by other rules.
#[derive(Clone, Debug, Deserialize)]
struct Host {
    mark: String,
    vendor: String,
    framing: String,
}

#[derive(Clone, Debug, Deserialize)]
struct Data {
    date: Date,
    sources: Vec<String>,
    families: Vec<Family>,
    hosts: Vec<Host>,
    #[serde(skip)]
    framings: BTreeMap<String, Unread<Framing>>,
    cache_rules: BTreeMap<String, CacheRule>,
    image_rules: BTreeMap<String, ImageRule>,
    accuracy: BTreeMap<String, Accuracy>,
    kept_tools: BTreeMap<String, Vec<String>>,
    #[serde(skip)]
    models: Vec<Listed>,
}

/// A built-in model is read only when it is asked for, since reading all would take a third of a process's start.
#[derive(Clone, Debug)]
struct Listed {
    json: &'static str,
    model: OnceLock<Box<Model>>,
    /// A user's model whose name tells no family takes what is not stated from the request's API.
    by_api: Vec<(Api, Model)>,
}

impl Listed {
    fn unread(json: &'static str) -> Self {
        Self { json, model: OnceLock::new(), by_api: Vec::new() }
    }

    fn own(model: Model, by_api: Vec<(Api, Model)>) -> Self {
        Self { json: "", model: Box::new(model).into(), by_api }
    }

    fn model_on(&self, api: Option<Api>) -> &Model {
        self.by_api.iter().find(|(each, _)| Some(*each) == api).map_or_else(|| self.model(), |(_, model)| model)
    }

    fn model(&self) -> &Model {
        self.model.get_or_init(|| serde_json::from_str(self.json).expect(TESTED))
    }

    fn may_hold(&self, quoted_name: &str) -> bool {
        self.model.get().is_some() || self.json.contains(quoted_name)
    }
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
            let models = include_str!("../../data/models.jsonl").lines().map(Listed::unread).collect();
            let framings = Unread::members_of(include_str!("../../data/framings.json"));
            Catalogue(Arc::new(Data { models, framings, ..data }))
        });
        &BUILT_IN
    }

    /// The day on which the built-in figures were gathered.
    pub fn date(&self) -> Date {
        self.0.date
    }

    /// The price lists that they were gathered from.
    pub fn sources(&self) -> &[String] {
        &self.0.sources
    }

    /// Every listed model.
    pub fn models(&self) -> impl Iterator<Item = &Model> {
        self.0.models.iter().map(Listed::model)
    }

    /// By agent, the tools whose results cannot be had again by repeating the call, so that `auto` keeps them.
    /// `*` and `?` are wildcards.
    pub fn kept_tools(&self) -> &BTreeMap<String, Vec<String>> {
        &self.0.kept_tools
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
        self.0.accuracy.get(&model.tokenizer).copied().filter(|_| !model.tokenizer_is_assumed)
    }

    /// The listed model with this name or alias, in any letter case and as gateways and cloud hosts spell it.
    pub fn find(&self, name: &str) -> Option<&Model> {
        self.listed(name).map(Listed::model)
    }

    fn listed(&self, name: &str) -> Option<&Listed> {
        let named = |name: &str| {
            let quoted = format!("\"{}\"", name.to_ascii_lowercase());
            let is_it = |other: &String| other.eq_ignore_ascii_case(name);
            let is_named = |model: &Model| is_it(&model.name) || model.aliases.iter().any(is_it);
            self.0.models.iter().find(|listed| listed.may_hold(&quoted) && is_named(listed.model()))
        };
        named(name).or_else(|| named(&bare_name(name))).or_else(|| named(&bare_name(name).replace('.', "-")))
    }

    /// Whether a user's file added the model, rather than overriding a built-in one.
    pub(crate) fn is_added(&self, model: &Model) -> bool {
        let lists = |catalogue: &Self| catalogue.find(&model.name).is_some_and(|listed| listed.name == model.name);
        lists(self) && !lists(Self::built_in())
    }

    /// The listed model, or else one with its family's newest tokenizer and binding, but no window and no price.
    pub fn resolve(&self, name: Option<&str>, api: Option<Api>) -> Cow<'_, Model> {
        let name = name.unwrap_or_default();
        let listed = self.listed(name).map(|listed| listed.model_on(api));
        let mut model = listed.map_or_else(|| Cow::Owned(self.unlisted(name, api)), Cow::Borrowed);
        if let Some(host) = self.0.hosts.iter().find(|host| name.contains(&host.mark) && host.vendor == model.vendor) {
            model.to_mut().framing.clone_from(&host.framing);
        }
        model
    }

    /// Like [`resolve`](Self::resolve), with the prices, limits and counting rules of this host.
    pub fn resolve_on(&self, host: Option<&str>, name: Option<&str>, api: Option<Api>) -> Cow<'_, Model> {
        let mut model = self.resolve(name, api);
        let hosts_framing = host.map(|host| format!("{}@{host}", model.framing));
        if let Some(framing) = hosts_framing.filter(|framing| self.0.framings.contains_key(framing)) {
            model.to_mut().framing = framing;
        }
        model
    }

    fn unlisted(&self, name: &str, api: Option<Api>) -> Model {
        let families = &self.0.families;
        let by_api = || families.iter().find(|family| api.is_some() && family.api == api);
        let family = self.family(name).or_else(by_api).or(families.last()).expect("the catalogue has families");
        Model {
            name: bare_name(name),
            vendor: family.vendor.clone(),
            tokenizer: family.tokenizer.clone(),
            tokenizer_is_assumed: true,
            framing: family.framing.clone(),
            caching: family.caching.clone(),
            prefix_bound: family.prefix_bound,
            output_must_fit: family.output_must_fit,
            ..Model::default()
        }
    }

    fn family(&self, name: &str) -> Option<&Family> {
        let name = name.to_ascii_lowercase();
        self.0.families.iter().find(|family| family.marks.iter().any(|mark| name.contains(mark)))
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

/// Drops a path before the name and a client's note such as `[1m]` after it. Bedrock wraps a name as in
/// `us.anthropic.NAME-v1:0`, and Vertex as in `NAME-v2@DATE`.
fn bare_name(name: &str) -> String {
    let name = name.rsplit('/').next().unwrap_or(name);
    let name = name.split('[').next().unwrap_or(name).trim().to_ascii_lowercase();
    let mut rest = name.as_str();
    while let Some((_, after)) = rest.split_once('.').filter(|(word, _)| word.chars().all(char::is_alphabetic)) {
        rest = after;
    }
    let is_hosted = rest.len() < name.len() || rest.contains('@');
    let is_revision = |word: &str| word.strip_prefix('v').is_some_and(|number| number.starts_with(char::is_numeric));
    rest.split(['-', '@']).filter(|word| !(is_hosted && is_revision(word))).collect::<Vec<_>>().join("-")
}
