//! Pruning a request body: its parts become items, and the plan becomes edits to its bytes.

use std::borrow::Cow;
use std::collections::BTreeSet;

use wildmatch::WildMatch;

use super::decide::Traffic;
use super::draft::Draft;
use super::item::Sizes;
use super::outline::Outline;
use super::{Options, Plan, Policy, Reason, State, marks};
use crate::cache::Lifetime;
use crate::conversation::Content;
use crate::request::Edits;
use crate::{Request, Result, Tokwise};

/// The value of `anthropic-beta` that a request needs once it asks the provider to clear.
pub const PROVIDER_CLEARING_BETA: &str = "context-management-2025-06-27";

const UNLISTED_BINDING: &str = "the model is not in the catalogue, so it is only assumed to be prefix-bound; \
    `prefix_bound = false` in your models.toml changes that";

/// The exact framing is worth a second count only near the window. It is taken to add at most this share to the
/// content, these tokens to each item, and these to the whole.
const MOST_FRAMING_SHARE: f64 = 0.25;
const MOST_FRAMING_AN_ITEM: u64 = 64;
const MOST_FRAMING_A_REQUEST: u64 = 2_000;

/// A pruned request.
#[non_exhaustive]
pub struct Pruned<'a> {
    /// The body to send. Every byte outside the edits is as it came.
    pub body: Cow<'a, [u8]>,
    /// What was cleared, and why.
    pub plan: Plan<'a>,
    /// Whether the caller must send [`PROVIDER_CLEARING_BETA`] in the `anthropic-beta` header.
    pub needs_beta_header: bool,
}

impl Tokwise {
    /// Clears old tool results from a body. `state` is updated as if the request is then sent.
    ///
    /// Calls keep their results, results that the model has not read stay, and nothing grows.
    ///
    /// # Errors
    /// If the tokenizer fails, or the request was changed after it was read. The state is then unchanged.
    pub fn prune<'a>(
        &self,
        request: &'a Request<'a>,
        options: &Options,
        state: Option<&mut State>,
    ) -> Result<Pruned<'a>> {
        self.prune_outline(Outline::of(request, &options.keep_tools, self)?, Traffic::default(), options, state)
    }

    pub(crate) fn prune_outline<'a>(
        &self,
        outline: Outline<'a>,
        traffic: Traffic,
        options: &Options,
        state: Option<&mut State>,
    ) -> Result<Pruned<'a>> {
        let Outline { request, sizes, starts } = outline;
        let mut edits = Edits::default();
        let retimed = options
            .mark_lifetime
            .filter(|&lifetime| lifetime != Lifetime::None && edits.retime_marks(request, lifetime));
        let needs_beta_header =
            options.provider_clearing && edits.ask_provider_to_clear(request, &clearing_parameters(request, options));
        let policy = if needs_beta_header { Policy::Off } else { options.policy };
        let options = &Options { policy, is_retry: request.is_retry, ..options.clone() };

        let is_near_window = policy == Policy::Auto && is_near_window(&sizes, options);
        let gauged = if is_near_window { Some(self.gauge(request)?.tokens) } else { None };
        let mut draft = Draft::new(sizes, request.caching.settings, options);
        let is_uncached = options.lifetime == Lifetime::None;
        marks::Body { caching: &request.caching, starts: &starts, retimed, is_uncached }.set_on(&mut draft);

        let mut plan = Plan::make(draft, traffic, gauged, options, state)?;
        if needs_beta_header {
            plan.set_reason(Reason::ProviderClears);
        }
        if plan.reason() == Reason::PrefixBound && self.catalogue().find(request.model().unwrap_or_default()).is_none()
        {
            plan.note(UNLISTED_BINDING.into());
        }
        if plan.clears_anew() {
            for pattern in options.keep_tools.iter().filter(|pattern| tools_matching(request, pattern).is_empty()) {
                plan.note(format!("{pattern:?} is to be kept, but matches no tool of this request"));
            }
        }
        for &index in plan.indices() {
            if let Some(Content::Result(result)) = plan.sizes().items[index].part() {
                edits.clear(result, retimed);
            }
        }
        Ok(Pruned { body: edits.apply(request.body), plan, needs_beta_header })
    }
}

fn is_near_window(sizes: &Sizes, options: &Options) -> bool {
    let Some(window) = options.window.or(sizes.counter.model.max_input()) else { return false };
    let content = sizes.total();
    let framing = (MOST_FRAMING_SHARE * content as f64) as u64 + MOST_FRAMING_AN_ITEM * sizes.items.len() as u64;
    content + framing + MOST_FRAMING_A_REQUEST > window
}

/// The names of the request's tools and calls that a pattern of `keep_tools` matches.
fn tools_matching<'a>(request: &Request<'a>, pattern: &str) -> BTreeSet<Cow<'a, str>> {
    let calls = request.messages.iter().flat_map(|message| message.calls()).map(|call| call.name);
    let names = request.tools.iter().map(|tool| tool.name).chain(calls);
    let pattern = WildMatch::new(pattern);
    names.map(|name| name.decode()).filter(|name| pattern.matches(name)).collect()
}

fn clearing_parameters(request: &Request, options: &Options) -> String {
    // The provider takes exact names.
    let kept: BTreeSet<_> = options.keep_tools.iter().flat_map(|pattern| tools_matching(request, pattern)).collect();
    // Each clearing rewrites the cache, so it should be a large one.
    let least = format!(
        r#","clear_at_least":{{"type":"input_tokens","value":{}}}"#,
        if options.minimum > 0 { options.minimum } else { Options::threshold().minimum }
    );
    if kept.is_empty() { least } else { format!(r#"{least},"exclude_tools":{}"#, serde_json::json!(kept)) }
}
