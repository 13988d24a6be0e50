//! The URL that a request goes to.

use axum::http::{HeaderMap, Uri};
use reqwest::Url;

use super::named_route::NamedRoute;
use super::route::{Provider, Route, key_in_query};

const UNPLACED: &str = "tokwise cannot tell which provider this path is for, so it sent the request nowhere; \
    --route NAME=URL or --upstream URL names one";
const FOREIGN_KEY: &str = "the key is not one of the provider that this path is for, so tokwise sent the request \
    nowhere; --route NAME=URL or --upstream URL names the key's provider";

/// How the keys start that show who issued them, each with the providers that take it.
const KEY_STARTS: [(&str, &[Provider]); 11] = [
    ("sk-ant-", &[Provider::Anthropic]),
    ("sk-proj-", &[Provider::OpenAi, Provider::ChatGpt]),
    ("sk-svcacct-", &[Provider::OpenAi, Provider::ChatGpt]),
    ("sk-admin-", &[Provider::OpenAi]),
    ("AIza", &[Provider::Gemini, Provider::CodeAssist]),
    ("ya29.", &[Provider::Gemini, Provider::CodeAssist]),
    // These are AWS's signature, and the keys of Bedrock, OpenRouter, xAI and Groq.
    ("AWS4-", &[]),
    ("ABSK", &[]),
    ("sk-or-", &[]),
    ("xai-", &[]),
    ("gsk_", &[]),
];

impl Provider {
    /// The base URL, as that provider's SDK takes it.
    fn usual_base(self) -> Url {
        let base = match self {
            Self::Anthropic => "https://api.anthropic.com",
            Self::OpenAi => "https://api.openai.com/v1",
            Self::ChatGpt => "https://chatgpt.com",
            Self::Gemini => "https://generativelanguage.googleapis.com",
            Self::CodeAssist => "https://cloudcode-pa.googleapis.com",
        };
        base.parse().expect("each is a URL")
    }

    /// Whether the request plainly carries another provider's key.
    fn is_given_foreign_key(self, uri: &Uri, headers: &HeaderMap) -> bool {
        let values = ["authorization", "x-api-key", "x-goog-api-key"].map(|name| headers.get(name)?.to_str().ok());
        let keys: Vec<&str> = values.into_iter().chain([key_in_query(uri)]).flatten().collect();
        let is_foreign = |key: &&str| {
            let key = key
                .split_once(' ')
                .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
                .map_or(*key, |(_, key)| key);
            KEY_STARTS.iter().any(|(start, takers)| key.starts_with(start) && !takers.contains(&self))
        };
        let is_azures = keys.is_empty() && headers.contains_key("api-key");
        is_azures || keys.iter().any(is_foreign)
    }
}

/// Where requests go. By default each goes to its provider.
#[derive(Clone, Debug, Default)]
pub struct Upstreams {
    all: Option<Url>,
    own: Vec<(Provider, Url)>,
    routes: Vec<NamedRoute>,
}

impl Upstreams {
    /// Sends every request to this base URL, with its path appended. A version that both have is not doubled.
    ///
    /// # Errors
    /// If it is no HTTP or HTTPS URL. The message does not repeat it.
    pub fn set_all(&mut self, base: &str) -> Result<(), &'static str> {
        self.all = Some(parse(base)?);
        Ok(())
    }

    /// Sends one provider's requests to a base URL as its SDK takes it; OpenAI's includes the `/v1`.
    ///
    /// # Errors
    /// As for [`set_all`](Self::set_all).
    pub fn set(&mut self, provider: Provider, base: &str) -> Result<(), &'static str> {
        self.own.push((provider, parse(base)?));
        Ok(())
    }

    /// Sends all that comes under `/NAME` to one base URL. `route` is `NAME=URL`, or only the name of a host whose URL
    /// is the same for everybody.
    ///
    /// # Errors
    /// If the name or the URL cannot be used. The message does not repeat the URL.
    pub fn add_route(&mut self, route: &str) -> Result<(), String> {
        let route: NamedRoute = route.parse()?;
        if self.routes.iter().any(|other| other.name == route.name) {
            return Err(format!("there are two routes named {}", route.name));
        }
        self.routes.push(route);
        Ok(())
    }

    /// The name of each such route, with the domain that it leads to.
    pub fn routes(&self) -> impl Iterator<Item = (&str, &str)> {
        self.routes.iter().map(|route| (route.name.as_str(), route.base.host_str().unwrap_or_default()))
    }

    pub(super) fn named_route(&self, path: &str) -> Option<&NamedRoute> {
        self.routes.iter().find(|route| path.split('/').nth(1) == Some(&route.name))
    }

    /// Whether this provider's requests go to its own host, and not to a third party's.
    pub fn reaches_the_vendor(&self, provider: Provider) -> bool {
        self.named(Some(provider)).is_none_or(|base| base.host() == provider.usual_base().host())
    }

    /// The base URL that the user has named for such requests.
    fn named(&self, provider: Option<Provider>) -> Option<&Url> {
        self.all.as_ref().or(self.own.iter().rfind(|(listed, _)| Some(*listed) == provider).map(|(_, url)| url))
    }

    /// The error says why the request must not be sent.
    pub(super) fn url(&self, route: &Route, uri: &Uri, headers: &HeaderMap) -> Result<Url, &'static str> {
        let url = match (self.named(route.provider), route.provider) {
            (Some(base), _) => base.clone(),
            (None, Some(provider)) if provider.is_given_foreign_key(uri, headers) => return Err(FOREIGN_KEY),
            // Codex takes one base URL for a key and for a login, whose API lies elsewhere.
            (None, Some(Provider::OpenAi)) if headers.contains_key("chatgpt-account-id") => {
                Provider::ChatGpt.usual_base().join("/backend-api/codex").expect("it is a path")
            }
            (None, Some(provider)) => provider.usual_base(),
            (None, None) => return Err(UNPLACED),
        };
        let base = url.path().trim_end_matches('/');
        let path = if self.all.is_some() { under_shared_base(base, route) } else { under_own_base(base, route, uri) };
        Ok(appended(&url, path, uri.query()))
    }
}

/// A base URL with a request's path and query behind its own.
pub(super) fn appended(base: &Url, path: &str, query: Option<&str>) -> Url {
    let mut url = base.clone();
    url.set_path(&format!("{}{path}", base.path().trim_end_matches('/')));
    let query = base.query().into_iter().chain(query).collect::<Vec<_>>().join("&");
    url.set_query(Some(query.as_str()).filter(|query| !query.is_empty()));
    url
}

/// The path under `--upstream`, whose own version takes the place of the client's.
pub(super) fn under_shared_base<'r>(base: &str, route: &'r Route) -> &'r str {
    // Google and others serve OpenAI's API in a folder under their own version, as in `/v1beta/openai`.
    let base = base.strip_suffix("/openai").filter(|_| route.provider == Some(Provider::OpenAi)).unwrap_or(base);
    match base.rsplit('/').next().filter(|segment| is_version(segment)) {
        Some(version) => without(version, &route.path).or(without("v1", &route.path)).unwrap_or(&route.path),
        None => &route.path,
    }
}

/// The path under one provider's base URL, which is the one that the client would have asked for without us.
fn under_own_base<'r>(base: &str, route: &'r Route, uri: &'r Uri) -> &'r str {
    if base.ends_with("/v1") || route.provider == Some(Provider::OpenAi) {
        without("v1", uri.path()).unwrap_or(uri.path())
    } else if base.is_empty() {
        // A bare host needs the version that the client may have left out.
        &route.path
    } else {
        uri.path()
    }
}

/// The path without this first segment, if it starts with it.
fn without<'p>(segment: &str, path: &'p str) -> Option<&'p str> {
    path.strip_prefix('/')?.strip_prefix(segment).filter(|rest| rest.starts_with('/'))
}

/// Such as `v4` or `v1beta1`.
fn is_version(segment: &str) -> bool {
    let Some(number) = segment.strip_prefix('v').filter(|rest| rest.starts_with(|first: char| first.is_ascii_digit()))
    else {
        return false;
    };
    matches!(number.trim_matches(|each: char| each.is_ascii_digit()), "" | "alpha" | "beta")
}

pub(super) fn parse(base: &str) -> Result<Url, &'static str> {
    Url::parse(base)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or("expected an http:// or https:// URL")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn url(upstreams: &Upstreams, target: &str, header: &str) -> Result<String, &'static str> {
        let header = header.split_once(": ").map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
        let headers = HeaderMap::from_iter(header);
        let uri: Uri = target.parse().unwrap();
        upstreams.url(&Route::of(&uri, &headers), &uri, &headers).map(Into::into)
    }

    #[test]
    fn a_vendor_gets_its_own_keys_and_no_others() {
        let cases = [
            ("/v1/messages?beta=true", "x-api-key: sk-ant-a", Ok("https://api.anthropic.com")),
            ("/v1/responses", "authorization: Bearer sk-proj-a", Ok("https://api.openai.com")),
            ("/v1/files", "authorization: Bearer of-no-known-shape", Ok("https://api.openai.com")),
            ("/backend-api/codex/responses", "", Ok("https://chatgpt.com")),
            ("/v1/models/m:generateContent?key=AIza%20b", "", Ok("https://generativelanguage.googleapis.com")),
            ("/v1internal:countTokens", "authorization: Bearer ya29.a", Ok("https://cloudcode-pa.googleapis.com")),
            ("/v1/chat/completions", "authorization: bearer sk-ant-a", Err(FOREIGN_KEY)),
            ("/v1/chat/completions", "api-key: a", Err(FOREIGN_KEY)),
            ("/v1/chat/completions?key=AIza", "", Err(FOREIGN_KEY)),
            ("/v1/messages", "authorization: Bearer sk-or-a", Err(FOREIGN_KEY)),
            ("/v1/messages", "authorization: AWS4-HMAC-SHA256 Credential=a", Err(FOREIGN_KEY)),
            ("/api/chat", "", Err(UNPLACED)),
        ];
        for (target, header, base) in cases {
            assert_eq!(
                url(&Upstreams::default(), target, header),
                base.map(|base| format!("{base}{target}")),
                "{header}"
            );
        }
    }

    #[test]
    fn a_chatgpt_login_goes_to_chatgpt_on_openais_paths_too() {
        let url = url(&Upstreams::default(), "/v1/responses", "chatgpt-account-id: a");
        assert_eq!(url.unwrap(), "https://chatgpt.com/backend-api/codex/responses");
    }

    #[test]
    fn a_base_url_keeps_its_path_and_its_host_and_has_one_version() {
        let cases = [
            ("", "/messages", "/v1/messages"),
            ("/v1", "/messages", "/v1/messages"),
            ("/v1/", "/v1/messages", "/v1/messages"),
            ("/api", "/v1/chat/completions", "/api/v1/chat/completions"),
            ("/api/paas/v4", "/v1/chat/completions", "/api/paas/v4/chat/completions"),
            ("/v1beta/openai", "/v1/chat/completions", "/v1beta/openai/chat/completions"),
            ("/v1/team/anthropic", "/v1/messages", "/v1/team/anthropic/v1/messages"),
            ("/v1beta", "/v1beta/models/m:countTokens", "/v1beta/models/m:countTokens"),
            ("/v2/pod/openai", "/v1/chat/completions", "/v2/pod/openai/v1/chat/completions"),
            ("/v2ray", "/v1/responses", "/v2ray/v1/responses"),
            ("/v1", "//other.invalid/x", "/v1//other.invalid/x"),
        ];
        for (base, target, path) in cases {
            let mut upstreams = Upstreams::default();
            upstreams.set_all(&format!("http://gateway.invalid{base}")).unwrap();
            assert_eq!(url(&upstreams, target, "x-api-key: sk-or-a").unwrap(), format!("http://gateway.invalid{path}"));
        }
    }

    #[test]
    fn a_providers_own_base_url_gets_the_path_that_the_client_would_have_sent_it() {
        let cases = [
            (Provider::OpenAi, "/openai/", "/v1/responses", "/openai/responses"),
            (Provider::Anthropic, "/api/v2", "/v1/messages", "/api/v2/v1/messages"),
            (Provider::Anthropic, "/anthropic", "/messages", "/anthropic/messages"),
            (Provider::Anthropic, "/v1", "/messages", "/v1/messages"),
            (Provider::Anthropic, "/v1", "/v1/messages", "/v1/messages"),
            (Provider::Anthropic, "", "/messages", "/v1/messages"),
        ];
        for (provider, base, target, path) in cases {
            let mut upstreams = Upstreams::default();
            upstreams.set(provider, &format!("http://gateway.invalid{base}")).unwrap();
            assert_eq!(url(&upstreams, target, "").unwrap(), format!("http://gateway.invalid{path}"));
        }
    }

    #[test]
    fn only_the_vendors_own_host_is_the_vendor() {
        let mut upstreams = Upstreams::default();
        upstreams.set(Provider::OpenAi, "http://gateway.invalid").unwrap();
        assert!(upstreams.reaches_the_vendor(Provider::Anthropic));
        upstreams.set(Provider::Anthropic, "https://API.anthropic.com/v1").unwrap();
        assert!(upstreams.reaches_the_vendor(Provider::Anthropic));
        upstreams.set_all("https://api.anthropic.com.gateway.invalid").unwrap();
        assert!(!upstreams.reaches_the_vendor(Provider::Anthropic));
    }
}
