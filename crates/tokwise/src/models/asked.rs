//! What a model's name, and perhaps a host's, say about who serves what.

use super::host::HostKind;
use super::offers::Offer;
use super::{Host, Model, names};

/// This stands where a region would, and has no premium.
const NO_REGION: &str = "global";
/// No real name is longer, so the rest of a longer one is not looked at.
const LONGEST_NAME: usize = 2048;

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
        Self { host, region: region.filter(|region| region != NO_REGION), name: name.to_owned() }
    }

    /// The name, and then the same without a router's variant.
    pub fn spellings(&self) -> impl Iterator<Item = &str> {
        std::iter::successors(Some(self.name.as_str()), |name| names::without_variant(name))
    }

    pub fn plainest(&self) -> &str {
        self.spellings().last().unwrap_or_default()
    }

    /// The host's offer. With no host, that of the model's maker, which goes by the very name.
    pub fn offer(&self, listed: Option<&Model>) -> Option<&'static Offer> {
        let Some(host) = self.host else {
            let maker = Host::maker_of(&self.name).filter(|_| listed.is_none())?;
            return maker.offers().named(None, &self.name);
        };
        let (offers, region) = (host.offers(), self.region.as_deref());
        let offer = self.spellings().find_map(|name| offers.named(region, name));
        let offer = offer.or_else(|| offers.nearest(region, self.plainest()));
        // A price list may leave out the precision that the host runs a model at.
        let offer = offer.or_else(|| offers.nearest(region, self.plainest().strip_suffix("-fp8")?));
        // A host may know a vendor's model only by another of its names, such as a dated one.
        let by_other_name = || {
            let model = listed.filter(|_| names::split_scope(&self.name).0.is_empty())?;
            [&model.name].into_iter().chain(&model.aliases).find_map(|name| offers.nearest(region, name))
        };
        offer.or_else(by_other_name)
    }

    /// Only a gateway takes a name with the vendor before it.
    pub fn is_for_a_gateway(&self) -> bool {
        self.name.split_once('/').and_then(|(first, _)| Host::named(first)).is_some()
    }
}

/// LiteLLM puts a region before a name, and Hugging Face puts the host that it is to pass a request to behind one.
fn region_in<'n>(name: &'n str, host: &'static Host) -> Option<&'n str> {
    let words = [name.split_once('/').map(|(first, _)| first), name.rsplit_once(':').map(|(_, last)| last)];
    words.into_iter().flatten().find(|word| host.offers().has_region(word))
}

/// Frameworks put the host before a name, as in `bedrock/NAME` and `groq:NAME`.
fn split_host<'n>(name: &'n str, stated: Option<&Host>) -> (Option<&'static Host>, &'n str) {
    let Some((first, rest)) = name.split_once(['/', ':']) else { return (None, name) };
    let Some(host) = Host::named(first) else { return (None, name) };
    let is_part_of_the_name = if name[first.len()..].starts_with('/') {
        // Routers put the model's maker before a slash.
        let router = stated.or_else(|| Host::of_name(name).filter(|_| Host::of_name(rest).is_none()));
        host.kind == HostKind::Vendor
            || router.is_some_and(|router| router.name != host.name)
            || host.offers().named(None, name).is_some()
    } else {
        // Ollama puts a tag behind a colon, as in `mistral:7b`.
        let is_local = stated.is_some_and(|stated| stated.is_local() && stated.name != host.name);
        is_local || rest == "latest" || rest.starts_with(|first: char| first.is_ascii_digit())
    };
    // A maker's name may be a router's word too, so it does not tell who serves the model.
    if is_part_of_the_name { (None, name) } else { (Some(host).filter(|host| !host.makes_models()), rest) }
}
