//! Anthropic's request that only keeps the cache alive: the last one again, with `max_tokens: 0` and no stream.

use super::Edits;
use super::slots::Slot;
use crate::json::{Document, Json};

/// The provider refuses a ping with the first of these. With the others, its server may act on a request that is
/// sent again.
const FORBIDDING_FIELDS: [&str; 6] =
    ["compaction", "thread", "resumption", "fallback_credit_token", "container", "output_format"];
/// How the types of tools start that run on the client, though Anthropic defines most of them.
const CLIENT_TOOLS: [&str; 5] = ["custom", "bash_", "text_editor_", "computer_", "memory_"];

/// Taking out what forbids a ping would change the prefix, so such a request gets none.
pub(super) fn is_allowed(root: Json) -> bool {
    let is_refused = root.get("thinking").get("type").is("enabled")
        || root.get("output_config").get("format").exists()
        || matches!(&*root.get("tool_choice").get("type").word(), "any" | "tool");
    let is_servers = |kind: Json| kind.exists() && !CLIENT_TOOLS.iter().any(|start| kind.word().starts_with(start));
    let has_server_tool = root.get("tools").items().any(|tool| is_servers(tool.get("type")))
        || root.get("mcp_servers").items().count() > 0;
    let mut edits = root.get("context_management").get("edits").items();
    let may_compact = edits.any(|edit| !edit.get("type").word().starts_with("clear_"));
    !(is_refused || has_server_tool || may_compact || FORBIDDING_FIELDS.iter().any(|field| root.get(field).exists()))
}

/// The ping for a body that was sent. `None` if that is no JSON object.
pub(crate) fn ping_for(body: &[u8]) -> Option<Vec<u8>> {
    let document = Document::parse(body).ok()?;
    let root = document.root();
    let mut edits = Edits::default();
    edits.fill(&Slot::of(root, "max_tokens")?, "0");
    if root.get("stream").is_true() {
        edits.fill(&Slot::of(root, "stream")?, "false");
    }
    Some(edits.apply(body).into_owned())
}
