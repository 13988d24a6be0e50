//! The request headers that mean something to us.

use axum::http::HeaderMap;

/// The headers in which a client names the conversation that a request belongs to.
struct SessionHeaders {
    conversation: &'static str,
    /// This is for a client whose sub-agents send their parent's id for the conversation.
    sub_agent: Option<&'static str>,
}

/// The first of these that a request has counts. They are passed on.
const SESSION_HEADERS: [SessionHeaders; 6] = [
    // Claude Code.
    SessionHeaders { conversation: "x-claude-code-session-id", sub_agent: Some("x-claude-code-agent-id") },
    // Codex. It also sends `session-id`, but its threads can share that.
    SessionHeaders { conversation: "thread-id", sub_agent: None },
    // OpenCode, whose versions differ.
    SessionHeaders { conversation: "x-opencode-session-id", sub_agent: None },
    SessionHeaders { conversation: "x-session-affinity", sub_agent: None },
    SessionHeaders { conversation: "x-session-id", sub_agent: None },
    // pi, on OpenAI's API only.
    SessionHeaders { conversation: "session-id", sub_agent: None },
];

/// OpenCode's sub-agents have ids of their own, and name their parent's in this header.
const PARENT_SESSION: &str = "x-parent-session-id";

/// The client's own id for a request's conversation, spelled as the audit spells that of a transcript.
/// The ledger bounds the id's length.
pub(crate) fn session(headers: &HeaderMap) -> Option<String> {
    let value = |name: &str| headers.get(name).map(|value| value.as_bytes().trim_ascii());
    let id = |name: &str| value(name).filter(|id| !id.is_empty()).map(String::from_utf8_lossy);
    SESSION_HEADERS.iter().find_map(|client| {
        let conversation = id(client.conversation)?;
        Some(match client.sub_agent.and_then(id) {
            Some(sub_agent) => format!("{conversation}/{sub_agent}"),
            None => conversation.into_owned(),
        })
    })
}

pub(crate) fn is_sub_agent(headers: &HeaderMap) -> bool {
    let mut names = SESSION_HEADERS.iter().filter_map(|client| client.sub_agent).chain([PARENT_SESSION]);
    names.any(|name| headers.contains_key(name))
}

/// A header's first value, or empty.
pub(crate) fn text<'h>(headers: &'h HeaderMap, name: &str) -> &'h str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

/// The items of a header's comma-separated values.
pub(crate) fn list(headers: &HeaderMap, name: &str) -> Vec<String> {
    let values = headers.get_all(name).iter().flat_map(|value| value.as_bytes().split(|&byte| byte == b','));
    values.map(|item| String::from_utf8_lossy(item).trim().to_owned()).filter(|item| !item.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_that_is_not_utf_8_is_still_text() {
        let value = axum::http::HeaderValue::from_bytes(b" a\xFFb\t").unwrap();
        let id = session(&HeaderMap::from_iter([("thread-id".parse().unwrap(), value)]));
        assert_eq!(id.as_deref(), Some("a\u{FFFD}b"));
    }
}
