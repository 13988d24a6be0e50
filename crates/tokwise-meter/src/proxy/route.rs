//! Which provider a request is for. Only a vendor's own paths lead to it, since a key must not reach another.

use axum::http::{HeaderMap, Uri};
use tokwise::traffic::is_under;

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

/// The paths that each vendor's own SDKs and clients call, with all that lies under them. `*` is any one segment.
const PATHS: [(Provider, &str); 5] = [
    (
        Provider::Anthropic,
        "/v1/messages /v1/complete /v1/oauth /v1/models /v1/files /v1/skills /v1/agents /v1/vaults /v1/environments \
         /v1/compliance /v1/deployment_runs /v1/deployments /v1/dreams /v1/memory_stores /v1/organizations \
         /v1/sessions /v1/tunnels /v1/user_profiles /api/hello /api/oauth /api/event_logging",
    ),
    (
        Provider::OpenAi,
        "/v1/chat /v1/responses /v1/completions /v1/embeddings /v1/models /v1/files /v1/batches /v1/audio /v1/agents \
         /v1/assistants /v1/chatkit /v1/containers /v1/content_provenance_checks /v1/conversations /v1/decisions \
         /v1/evals /v1/fine_tuning /v1/images /v1/live /v1/moderations /v1/organization /v1/realtime /v1/safety \
         /v1/skills /v1/threads /v1/uploads /v1/vaults /v1/vector_stores /v1/videos /v1/webhook_endpoints \
         /v1/webhook_event_types /v1/projects/*/groups /v1/projects/*/roles /v1/projects/*/users",
    ),
    (Provider::ChatGpt, "/backend-api"),
    (
        Provider::Gemini,
        "/v1beta /v1alpha /upload/v1 /upload/v1beta /upload/v1alpha /download/v1 /download/v1beta /download/v1alpha \
         /v1/models /v1/files /v1/batches /v1/agents /v1/auth_tokens /v1/cachedContents /v1/credentials /v1/decisions \
         /v1/environments /v1/fileSearchStores /v1/interactions /v1/operations /v1/triggers /v1/tunedModels \
         /v1/voices /v1/webhooks",
    ),
    (Provider::CodeAssist, "/v1internal"),
];

/// A gateway may take any header for its key, so on these paths no header speaks against the vendor.
const BEYOND_DOUBT: &str =
    "/v1/messages /v1/chat /v1/responses /v1/completions /v1/embeddings /backend-api /v1internal";

/// Where a request belongs.
pub(super) struct Route {
    /// `None` where the table cannot place it.
    pub provider: Option<Provider>,
    /// The path as the provider spells it.
    pub path: String,
}

impl Route {
    pub fn of(uri: &Uri, headers: &HeaderMap) -> Self {
        let sender = sender(uri, headers);
        let provider = place(uri.path(), sender, headers);
        // OpenCode and Vercel's AI SDK take Anthropic's base URL to include the version, and so leave it out.
        let versioned = format!("/v1{}", uri.path());
        let is_anthropics = is_under(uri.path(), "/messages") || sender == Some(Provider::Anthropic);
        if provider.is_none() && is_anthropics && place(&versioned, sender, headers) == Some(Provider::Anthropic) {
            return Self { provider: Some(Provider::Anthropic), path: versioned };
        }
        Self { provider, path: uri.path().into() }
    }
}

/// Whether a vendor's own paths start with this segment.
pub(super) fn is_a_vendors(segment: &str) -> bool {
    PATHS.iter().flat_map(|(_, paths)| paths.split_whitespace()).any(|path| path.split('/').nth(1) == Some(segment))
}

fn place(path: &str, sender: Option<Provider>, headers: &HeaderMap) -> Option<Provider> {
    let is_among = |paths: &str| paths.split_whitespace().any(|listed| is_under(path, listed));
    let vendors: Vec<Provider> = PATHS.iter().filter(|(_, paths)| is_among(paths)).map(|(vendor, _)| *vendor).collect();
    if let [only] = vendors[..]
        && (sender.is_none() || is_among(BEYOND_DOUBT))
    {
        return Some(only);
    }
    // OpenAI's clients need no header of their own, so they are told by sending nobody else's.
    let has_other_key = ["x-api-key", "api-key"].iter().any(|name| headers.contains_key(*name));
    sender.or((!has_other_key).then_some(Provider::OpenAi)).filter(|sender| vendors.contains(sender))
}

/// The vendor whose client has left its marks on the request.
fn sender(uri: &Uri, headers: &HeaderMap) -> Option<Provider> {
    let has = |names: &[&str]| names.iter().any(|name| headers.contains_key(*name));
    // Google calls a method of a model after a colon. OpenAI has colons only in the names of fine-tuned models.
    let calls_method =
        uri.path().strip_prefix("/v1/models/").is_some_and(|name| name.contains(':') && !name.starts_with("ft:"));
    if has(&["x-goog-api-key", "x-goog-api-client"]) || key_in_query(uri).is_some() || calls_method {
        Some(Provider::Gemini)
    } else if has(&["anthropic-version", "anthropic-beta"]) {
        Some(Provider::Anthropic)
    } else {
        None
    }
}

pub(super) fn key_in_query(uri: &Uri) -> Option<&str> {
    uri.query()?.split('&').find_map(|pair| pair.strip_prefix("key="))
}

#[cfg(test)]
mod tests {
    use super::Provider::*;
    use super::*;

    fn route(target: &str, header: &'static str) -> Route {
        Route::of(&target.parse().unwrap(), &HeaderMap::from_iter([(header.parse().unwrap(), 1.into())]))
    }

    #[test]
    fn each_request_has_one_provider_or_none() {
        let cases = [
            ("/v1/messages?beta=true", "host", Some(Anthropic)),
            ("/v1/oauth/token", "host", Some(Anthropic)),
            ("/api/hello", "host", Some(Anthropic)),
            ("/v1/chat/completions", "x-api-key", Some(OpenAi)),
            ("/v1/responses", "x-goog-api-key", Some(OpenAi)),
            ("/v1/audio/speech", "authorization", Some(OpenAi)),
            ("/v1/projects/p/roles", "authorization", Some(OpenAi)),
            ("/backend-api/codex/responses", "host", Some(ChatGpt)),
            ("/v1beta/openai/chat/completions", "authorization", Some(Gemini)),
            ("/upload/v1beta/files", "x-goog-api-key", Some(Gemini)),
            ("/v1internal:streamGenerateContent", "x-goog-api-client", Some(CodeAssist)),
            // Several vendors have these.
            ("/v1/files/f/content", "authorization", Some(OpenAi)),
            ("/v1/files/f/content", "anthropic-version", Some(Anthropic)),
            ("/v1/files:register", "x-goog-api-key", Some(Gemini)),
            ("/v1/batches", "authorization", Some(OpenAi)),
            ("/v1/batches?key=k", "host", Some(Gemini)),
            ("/v1/models/ft:m:org", "authorization", Some(OpenAi)),
            ("/v1/models/m:generateContent", "authorization", Some(Gemini)),
            ("/v1/models", "x-api-key", None),
            ("/v1/environments", "authorization", None),
            // The headers speak against the only vendor that has the path.
            ("/v1/conversations", "anthropic-version", None),
            // These belong to other hosts, or to nobody.
            ("/api/v1/chat/completions", "authorization", None),
            ("/api/chat", "host", None),
            ("/anthropic/v1/messages", "anthropic-version", None),
            ("/v1/projects/p/locations/l/publishers/google/models/m:generateContent", "authorization", None),
            ("/v1beta1/projects/p/locations/l/cachedContents", "x-goog-api-client", None),
            ("/v1/publishers/google/models/m:generateContent", "x-goog-api-key", None),
            ("/v1/rerank", "authorization", None),
            ("/v1/messagesque", "anthropic-version", None),
            ("/models", "authorization", None),
            ("/favicon.ico", "host", None),
        ];
        for (target, header, provider) in cases {
            assert_eq!(route(target, header).provider, provider, "{target} with {header}");
        }
    }

    #[test]
    fn anthropics_paths_get_the_version_that_a_client_left_out() {
        for (target, header) in
            [("/messages", "host"), ("/messages/count_tokens", "host"), ("/files", "anthropic-version")]
        {
            let route = route(target, header);
            assert_eq!((route.provider, route.path), (Some(Anthropic), format!("/v1{target}")));
        }
    }
}
