//! A route that the user has named: all that comes under `/NAME` goes to one base URL, with whatever key it carries.

use std::str::FromStr;

use axum::http::Uri;
use reqwest::Url;
use tokwise::Host;

use super::route::{self, Provider, Route};
use super::upstreams::{appended, parse, under_shared_base};
use tokwise::traffic::metered_api;

/// The proxy answers these itself, and clients of Anthropic may leave out the version before the last.
const TAKEN: [&str; 3] = ["healthz", "metrics", "messages"];

#[derive(Clone, Debug)]
pub(super) struct NamedRoute {
    pub name: String,
    pub base: Url,
}

impl FromStr for NamedRoute {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, base) = text.split_once('=').map_or((text, None), |(name, base)| (name, Some(base)));
        let name = name.trim();
        if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte)) {
            return Err("expected NAME=URL or a host's name; a name has letters, digits, `-` and `_`".into());
        }
        if TAKEN.contains(&name) || route::is_a_vendors(name) {
            return Err(format!("/{name} is a path of its own, so a route needs another name"));
        }
        let usual = || Host::named(name)?.base_url.as_deref();
        let base = base.or_else(usual).ok_or_else(|| format!("{name} needs its base URL, as in {name}=https://…"))?;
        Ok(Self { name: name.into(), base: parse(base.trim()).map_err(|cause| format!("{name}: {cause}"))? })
    }
}

impl NamedRoute {
    /// The host that the route is named after, if any.
    pub fn host(&self) -> Option<&'static str> {
        Host::named(&self.name).map(|host| host.name.as_str())
    }

    pub fn url(&self, uri: &Uri) -> Url {
        // A host's base URL is one for OpenAI's SDK, so the path is joined to it by the rules for that provider.
        let rest = Route { provider: Some(Provider::OpenAi), path: uri.path()[1 + self.name.len()..].into() };
        appended(&self.base, under_shared_base(self.base.path().trim_end_matches('/'), &rest), uri.query())
    }

    /// Its path is the host's, since the base URL may hold the version or the project.
    pub fn route(&self, uri: &Uri) -> Route {
        let path = self.url(uri).path().to_owned();
        let provider = match metered_api(&path) {
            Some(tokwise::Api::Anthropic) => Some(Provider::Anthropic),
            Some(tokwise::Api::Gemini | tokwise::Api::GeminiInteractions) => Some(Provider::Gemini),
            _ => None,
        };
        Route { provider, path }
    }
}
