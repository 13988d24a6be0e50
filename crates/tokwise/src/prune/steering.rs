//! Having Anthropic's server clear, which leaves the history untouched.
//!
//! The server clears all but the newest `keep` results, and leaves out the tools that it is told to. With `auto` the
//! policy picks a number of the oldest results, and `keep` is set so that exactly those go. It grows with each new
//! call, so the cleared set, and with it the cache, stays put until the policy picks more.

use std::borrow::Cow;
use std::collections::BTreeSet;

use wildmatch::WildMatch;

use super::{Item, Kind, Options, Policy};
use crate::conversation::Content;
use crate::{Catalogue, Request};

/// The server leaves no note of what a result held. So where the caller protects nothing, this many tokens stay.
const LEAST_PROTECTED: u64 = 10_000;

/// Whether `auto` chooses what the server clears in this request.
pub(super) fn applies(request: &Request, options: &Options) -> bool {
    options.steers_provider() && request.clearing_slot.is_free()
}

pub(super) fn protected_tokens(options: &Options) -> u64 {
    if options.protect == 0 { LEAST_PROTECTED } else { options.protect }
}

/// Nobody has stated whether `keep` counts the calls of the provider's own tools, so the cleared set would be a guess.
pub(super) fn has_server_calls(items: &[Item]) -> bool {
    items.iter().any(|item| matches!(item.part(), Some(Content::Opaque(kind, _)) if kind == "server-tool"))
}

/// The tools whose results stay. The server takes exact names, and knows no other exception.
pub(super) fn excluded_tools<'a>(
    request: &Request<'a>,
    options: &Options,
    catalogue: &Catalogue,
) -> BTreeSet<Cow<'a, str>> {
    let is_auto = options.policy == Policy::Auto;
    let is_named = |name: &str| options.keep_tools.iter().any(|pattern| WildMatch::new(pattern).matches(name));
    let mut excluded = request.names_of_tools_and_calls();
    excluded.retain(|name| is_named(name) || (is_auto && catalogue.keeps_tool(name)));
    let results = || request.messages.iter().flat_map(|message| message.results());
    if is_auto && results().any(|result| result.loads_tool) {
        let loading = results().zip(request.tool_names().into_iter().flatten()).filter(|(result, _)| result.loads_tool);
        excluded.extend(loading.map(|(_, name)| name.decode()));
    }
    excluded
}

/// The members of the edit that clears the results up to the item `last_cleared`, each with a comma before it.
pub(super) fn steered_rule(items: &[Item], last_cleared: usize, excluded: &BTreeSet<Cow<str>>) -> String {
    let keep = items[last_cleared + 1..].iter().filter(|item| item.kind.is_result()).count();
    let trigger = r#","trigger":{"type":"input_tokens","value":1}"#;
    format!(r#"{trigger},"keep":{{"type":"tool_uses","value":{keep}}}{}"#, exclusion(excluded))
}

/// The same for the server's own rule. It rewrites the cache for each clearing, so it never gets a minimum of 0.
pub(super) fn own_rule(options: &Options, excluded: &BTreeSet<Cow<str>>) -> String {
    let minimum = if options.minimum == 0 { Options::threshold().minimum } else { options.minimum };
    format!(r#","clear_at_least":{{"type":"input_tokens","value":{minimum}}}{}"#, exclusion(excluded))
}

fn exclusion(excluded: &BTreeSet<Cow<str>>) -> String {
    if excluded.is_empty() { String::new() } else { format!(r#","exclude_tools":{}"#, serde_json::json!(excluded)) }
}

/// All that the server clears if it is to clear these results, which are in order.
pub(super) fn with_all_older(items: &[Item], results: &[usize]) -> Vec<usize> {
    let end = results.last().map_or(0, |last| last + 1);
    (0..end).filter(|&item| items[item].kind == Kind::Result).collect()
}
