//! What a model's name, and perhaps a host's, say about who serves what.

use super::host::place;
use super::offers::Offer;
use super::{Host, Model, names};

/// This stands where a region would, and has no premium.
const NO_REGION: &str = "global";
/// No real name is longer, so the rest of a longer one is not looked at.
const LONGEST_NAME: usize = 2048;
/// No real name ends in more variants such as `:online`, and each costs a search.
const MOST_VARIANTS: usize = 4;

/// A host and a name as they were asked for, taken apart.
pub(super) struct Asked {
    pub host: Option<&'static Host>,
    pub region: Option<String>,
    /// In lower case, and without a framework's word for the host.
    pub name: String,
}

impl Asked {
    pub fn new(place: Option<&str>, name: &str) -> Self {
        let stated = place.and_then(Host::named);
        let region = place.and_then(|place| place.split_once('/')).map(|(_, region)| region.to_ascii_lowercase());
        let name = names::cleaned(&name[..name.floor_char_boundary(LONGEST_NAME)]);
        let (prefixed, name) = split_host(name.strip_prefix("gateway/").unwrap_or(&name), stated);
        let host = stated.or(prefixed).or_else(|| Host::of_name(name));
        let region = region.filter(|_| stated.is_some()).or_else(|| region_in(name, host?).map(Into::into));
        Self {
            host,
            region: region.filter(|region| ![NO_REGION, ""].contains(&region.as_str())),
            name: name.to_owned(),
        }
    }

    /// The host with its region.
    pub fn place(&self) -> Option<String> {
        Some(place(&self.host?.name, self.region.as_deref()))
    }

    /// The name, and then the same without a router's variant.
    pub fn spellings(&self) -> impl Iterator<Item = &str> {
        std::iter::successors(Some(self.name.as_str()), |name| names::without_variant(name)).take(1 + MOST_VARIANTS)
    }

    pub fn plainest(&self) -> &str {
        self.spellings().last().unwrap_or_default()
    }

    /// The host's offer under the nearest spelling of the name.
    pub fn offer(&self) -> Option<&'static Offer> {
        let offers = self.host?.offers();
        let region = self.region.as_deref();
        let offer = self.spellings().find_map(|name| offers.named(region, name));
        let offer = offer.or_else(|| offers.nearest(region, self.plainest()));
        // A price list may leave out the precision that the host runs a model at.
        offer.or_else(|| offers.nearest(region, self.plainest().strip_suffix("-fp8")?))
    }

    /// A host may know a vendor's model only by another of its names, such as a dated one.
    pub fn offer_by_other_name(&self, model: &Model) -> Option<&'static Offer> {
        // Those names lack Bedrock's scope, which decides the price.
        let offers = self.host.filter(|_| names::split_scope(&self.name).0.is_empty())?.offers();
        [&model.name].into_iter().chain(&model.aliases).find_map(|name| offers.nearest(self.region.as_deref(), name))
    }

    /// With no host, the offer of the model's maker stands in. It goes by the very name of the maker's API.
    pub fn makers_offer(&self) -> Option<&'static Offer> {
        Host::maker_of(&self.name).filter(|_| self.host.is_none())?.offers().named(None, &self.name)
    }
}

/// LiteLLM puts a region before a name, and an ARN has one as its fourth field. Hugging Face puts the host that it is
/// to pass a request to behind a name.
fn region_in<'n>(name: &'n str, host: &'static Host) -> Option<&'n str> {
    let before = name.split_once('/').map(|(first, _)| first);
    let in_an_arn = name.split(':').nth(3);
    let behind = name.rsplit_once(':').map(|(_, last)| last);
    [before, in_an_arn, behind].into_iter().flatten().find(|word| host.offers().has_region(word))
}

/// Frameworks put the host before a name, as in `bedrock/NAME` and `groq:NAME`. This gives that host and the rest.
fn split_host<'n>(name: &'n str, stated: Option<&Host>) -> (Option<&'static Host>, &'n str) {
    let Some((first, rest)) = name.split_once(['/', ':']) else { return (None, name) };
    let Some(host) = Host::named(first) else { return (None, name) };
    if name[first.len()..].starts_with('/') {
        split_at_slash(name, host, rest, stated)
    } else {
        split_at_colon(name, host, rest, stated)
    }
}

fn split_at_slash<'n>(
    name: &'n str,
    host: &'static Host,
    rest: &'n str,
    stated: Option<&Host>,
) -> (Option<&'static Host>, &'n str) {
    let router = stated.or_else(|| Host::of_name(name).filter(|_| Host::of_name(rest).is_none()));
    let is_listed = |name: &str| host.offers().named(None, name).is_some();
    if host.is_vendor() || router.is_some_and(|router| router.name != host.name) {
        // Routers put the model's maker before a slash, as in `openai/gpt-4o`.
        (None, name)
    } else if is_listed(name) && (stated.is_some() || !is_listed(rest)) {
        // The host itself spells it so, as in `groq/compound`.
        (Some(host), name)
    } else if Host::maker_of(rest).is_some_and(|maker| maker.name == host.name) {
        // `deepseek/deepseek-chat` may be a router's name as well, so it does not tell who serves it.
        (None, rest)
    } else {
        (Some(host), rest)
    }
}

fn split_at_colon<'n>(
    name: &'n str,
    host: &'static Host,
    rest: &'n str,
    stated: Option<&Host>,
) -> (Option<&'static Host>, &'n str) {
    let is_on_a_local_server = stated.is_some_and(|stated| stated.is_local() && stated.name != host.name);
    if is_on_a_local_server || rest == "latest" || rest.starts_with(|first: char| first.is_ascii_digit()) {
        // Ollama puts a tag behind a colon, as in `mistral:7b`.
        (None, name)
    } else {
        // Frameworks write `openai:` for any server that speaks that vendor's API.
        (Some(host).filter(|host| !host.is_vendor()), rest)
    }
}
