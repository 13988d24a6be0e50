//! Which provider a request is for.

use axum::http::{HeaderMap, Uri};
use reqwest::Url;

/// A provider behind the proxy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Provider {
    /// `api.anthropic.com`
    Anthropic,
    /// `api.openai.com`
    OpenAi,
    /// `chatgpt.com`, for Codex with a ChatGPT login.
    ChatGpt,
    /// `generativelanguage.googleapis.com`
    Gemini,
    /// `cloudcode-pa.googleapis.com`, for Gemini CLI with a Google login. Its traffic passes unmeasured.
    CodeAssist,
}

impl Provider {
    /// `None` where nothing tells, since a key must not reach another provider.
    pub(super) fn of(path: &str, headers: &HeaderMap) -> Option<Self> {
        let under = |prefixes: &[&str]| prefixes.iter().any(|prefix| path.starts_with(prefix));
        let has = |names: &[&str]| names.iter().any(|name| headers.contains_key(*name));
        match () {
            () if under(&["/backend-api/"]) => Some(Self::ChatGpt),
            () if under(&["/v1internal"]) => Some(Self::CodeAssist),
            () if under(&["/v1beta", "/v1alpha", "/upload/"]) => Some(Self::Gemini),
            // A gateway may take any header for its key, so the path decides where it can.
            () if under(&["/v1/chat/", "/v1/responses", "/v1/embeddings", "/v1/completions"]) => Some(Self::OpenAi),
            () if under(&["/v1/messages"]) => Some(Self::Anthropic),
            () if has(&["x-goog-api-key"]) => Some(Self::Gemini),
            () if under(&["/v1/models/"]) && path.contains(':') && !path.contains("/ft:") => Some(Self::Gemini),
            () if under(&["/api/"]) || has(&["anthropic-version"]) => Some(Self::Anthropic),
            () if under(&["/v1/"]) && !has(&["x-api-key"]) => Some(Self::OpenAi),
            () => None,
        }
    }

    /// The base URL, as that provider's SDK takes it.
    fn usual_base(self) -> &'static str {
        match self {
            Self::Anthropic => "https://api.anthropic.com",
            Self::OpenAi => "https://api.openai.com/v1",
            Self::ChatGpt => "https://chatgpt.com",
            Self::Gemini => "https://generativelanguage.googleapis.com",
            Self::CodeAssist => "https://cloudcode-pa.googleapis.com",
        }
    }
}

/// Where requests go. By default each goes to its provider.
#[derive(Clone, Debug, Default)]
pub struct Upstreams {
    all: Option<Url>,
    own: Vec<(Provider, Url)>,
}

impl Upstreams {
    /// Sends every request to this base URL, with its whole path appended.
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

    pub(super) fn url(&self, provider: Option<Provider>, uri: &Uri) -> Option<Url> {
        let own = self.own.iter().rfind(|(listed, _)| Some(*listed) == provider).map(|(_, url)| url.clone());
        let mut url = self.all.clone().or(own).or_else(|| provider?.usual_base().parse().ok())?;
        let base = url.path().trim_end_matches('/');
        let has_version = base.ends_with("/v1") || (self.all.is_none() && provider == Some(Provider::OpenAi));
        let path =
            uri.path().strip_prefix("/v1").filter(|rest| has_version && rest.starts_with('/')).unwrap_or(uri.path());
        url.set_path(&format!("{base}{path}"));
        let query = url.query().into_iter().chain(uri.query()).collect::<Vec<_>>().join("&");
        url.set_query(Some(query.as_str()).filter(|query| !query.is_empty()));
        Some(url)
    }
}

fn parse(base: &str) -> Result<Url, &'static str> {
    Url::parse(base)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or("expected an http:// or https:// URL")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn url(upstreams: &Upstreams, target: &str, header: &'static str) -> Option<String> {
        let (uri, headers) =
            (target.parse::<Uri>().unwrap(), HeaderMap::from_iter([(header.parse().unwrap(), 1.into())]));
        upstreams.url(Provider::of(uri.path(), &headers), &uri).map(Into::into)
    }

    #[test]
    fn each_request_has_one_provider_or_none() {
        let cases = [
            ("/v1/messages?beta=true", "host", "https://api.anthropic.com"),
            ("/v1/models", "anthropic-version", "https://api.anthropic.com"),
            ("/v1/models", "authorization", "https://api.openai.com"),
            ("/v1/chat/completions", "x-api-key", "https://api.openai.com"),
            ("/v1/responses", "x-goog-api-key", "https://api.openai.com"),
            ("/backend-api/codex/responses", "host", "https://chatgpt.com"),
            ("/v1/models/m:generateContent?key=a%20b", "host", "https://generativelanguage.googleapis.com"),
            ("/v1internal:streamGenerateContent", "host", "https://cloudcode-pa.googleapis.com"),
        ];
        for (target, header, base) in cases {
            assert_eq!(url(&Upstreams::default(), target, header), Some(format!("{base}{target}")));
        }
        assert_eq!(url(&Upstreams::default(), "/favicon.ico", "authorization"), None);
        assert_eq!(url(&Upstreams::default(), "/v1/models", "x-api-key"), None);
    }

    #[test]
    fn a_base_url_keeps_its_path_and_its_host() {
        let mut upstreams = Upstreams::default();
        upstreams.set(Provider::OpenAi, "http://gateway.invalid/openai/").unwrap();
        assert_eq!(url(&upstreams, "/v1/responses", "host").unwrap(), "http://gateway.invalid/openai/responses");
        upstreams.set_all("http://gateway.invalid/v1").unwrap();
        assert_eq!(url(&upstreams, "/v1/messages", "host").unwrap(), "http://gateway.invalid/v1/messages");
        assert_eq!(url(&upstreams, "//other.invalid/x", "host").unwrap(), "http://gateway.invalid/v1//other.invalid/x");
    }
}
