//! Who serves a model, and how a name or a URL tells that.

use std::collections::BTreeMap;
use std::sync::{LazyLock, OnceLock};

use serde::Deserialize;
use wildmatch::WildMatch;

use super::offers::Offers;
use super::unread::TESTED;

/// In a pattern of a URL, this stands for the word that names a region.
const REGION: &str = "{region}";

static HOSTS: LazyLock<Vec<Host>> =
    LazyLock::new(|| serde_json::from_str(include_str!("../../data/hosts.json")).expect(TESTED));

/// A company or a program that serves models, such as Bedrock, OpenRouter or Ollama.
///
/// ```
/// use tokwise::{Catalogue, Host};
///
/// let host = Host::at_url("https://us-east5-aiplatform.googleapis.com/v1/projects/p/locations/us-east5/x");
/// assert_eq!(host.as_deref(), Some("vertex/us-east5"));
/// let catalogue = Catalogue::built_in();
/// let model = catalogue.resolve_on(host.as_deref(), Some("claude-sonnet-4-6"), None);
/// assert_eq!(model.prices_on(catalogue.date()).unwrap().rates.input, "3.3".parse().ok());
/// ```
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Host {
    /// The name that results show, such as `bedrock`.
    pub name: String,
    /// Its name for people.
    pub title: String,
    /// The base URL that its SDK takes, where that is the same for every user.
    pub base_url: Option<String>,
    #[serde(default)]
    pub(crate) kind: HostKind,
    /// What frameworks call it, with `-` for `_`.
    #[serde(default)]
    spellings: Vec<String>,
    /// Patterns of its URLs, without their scheme.
    #[serde(default)]
    urls: Vec<String>,
    /// Patterns of the names that only this host uses.
    #[serde(default)]
    model_names: Vec<String>,
    /// Patterns of its API's names for the models that it makes itself. Its price stands in where no host is known.
    #[serde(default)]
    own_models: Vec<String>,
    /// By vendor, the framing that it uses for all of that vendor's models.
    #[serde(default)]
    pub(super) framings: BTreeMap<String, String>,
    #[serde(skip)]
    offers: OnceLock<Offers>,
    /// The proxy looks up each request's URL, so these patterns are compiled once.
    #[serde(skip)]
    compiled_urls: OnceLock<Vec<WildMatch>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum HostKind {
    /// One of the three vendors, whose models the catalogue lists in full.
    Vendor,
    /// It runs those vendors' models with their own APIs.
    Cloud,
    /// If it offers those vendors' models, it rewrites each request for them.
    #[default]
    Other,
    /// A program that users run themselves, so no list price and no stated window holds.
    Local,
}

impl Host {
    /// Every host that tokwise knows.
    pub fn all() -> &'static [Self] {
        &HOSTS
    }

    /// The host with this name, in any letter case and as frameworks spell it. A region may follow, as in `azure/eu`.
    pub fn named(name: &str) -> Option<&'static Self> {
        let name = name.split('/').next().unwrap_or(name).trim().to_ascii_lowercase().replace('_', "-");
        HOSTS.iter().find(|host| host.name == name || host.spellings.contains(&name))
    }

    /// The name of the host at this URL, with the region behind a slash where the URL has one.
    pub fn at_url(url: &str) -> Option<String> {
        let url = url.split_once("://").map_or(url, |(_, rest)| rest);
        let mut url = url.split(['?', '#']).next().unwrap_or(url).to_ascii_lowercase();
        if !url.contains('/') {
            url.push('/');
        }
        let (host, pattern) = HOSTS.iter().find_map(|host| Some((host, host.pattern_of(&url)?)))?;
        let is_region = |word: &&str| WildMatch::new(&pattern.replace(REGION, word)).matches(&url);
        let mut words = url.split(['.', '/']).filter(|word| pattern.contains(REGION) && is_plain_word(word));
        Some(place(&host.name, words.find(is_region)))
    }

    /// Whether it is one of the three vendors, whose models are those of [`Catalogue::models`](super::Catalogue::models).
    #[doc(hidden)]
    pub fn is_vendor(&self) -> bool {
        self.kind == HostKind::Vendor
    }

    /// Whether each request is billed to an account in a cloud, whatever kind of token comes with it.
    #[doc(hidden)]
    pub fn is_cloud(&self) -> bool {
        self.kind == HostKind::Cloud
    }

    /// The host with one of its regions, where the model has a price in that region.
    pub(crate) fn place_with(&self, model: &str) -> Option<String> {
        self.offers().region_with(model).map(|region| place(&self.name, Some(region)))
    }

    pub(crate) fn is_local(&self) -> bool {
        self.kind == HostKind::Local
    }

    pub(crate) fn may_state_charges(&self) -> bool {
        self.kind == HostKind::Other
    }

    fn pattern_of(&self, url: &str) -> Option<&str> {
        let compile = || self.urls.iter().map(|pattern| WildMatch::new(&pattern.replace(REGION, "*"))).collect();
        let index = self.compiled_urls.get_or_init(compile).iter().position(|pattern| pattern.matches(url))?;
        Some(&self.urls[index])
    }

    /// The host whose own way of naming models this name follows.
    pub(super) fn of_name(name: &str) -> Option<&'static Self> {
        HOSTS.iter().find(|host| matches_one(&host.model_names, name))
    }

    pub(super) fn maker_of(name: &str) -> Option<&'static Self> {
        HOSTS.iter().find(|host| matches_one(&host.own_models, name))
    }

    pub(super) fn offers(&self) -> &Offers {
        self.offers.get_or_init(|| Offers::of(&self.name))
    }
}

/// A host's name, with its region behind a slash where there is one.
pub(super) fn place(host: &str, region: Option<&str>) -> String {
    region.map_or_else(|| host.into(), |region| format!("{host}/{region}"))
}

fn matches_one(patterns: &[String], name: &str) -> bool {
    patterns.iter().any(|pattern| WildMatch::new(pattern).matches(name))
}

/// No region has a longer name, which also bounds the work on a long URL.
fn is_plain_word(word: &str) -> bool {
    (1..=32).contains(&word.len()) && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}
