//! Pruning a request body: its parts become items, and the plan becomes edits to its bytes.

use std::borrow::Cow;
use std::collections::BTreeSet;

use wildmatch::WildMatch;

use super::item::{Sizes, Source};
use super::plan::{Caching, usual_marks};
use super::{Item, Kind, Options, Plan, Policy, Reason, State};
use crate::cache::Lifetime;
use crate::conversation::{Content, Role};
use crate::count::Framing;
use crate::request::{Edits, Place};
use crate::{Api, Request, Result, Tokwise};

/// The value of `anthropic-beta` that a request needs once it asks the provider to clear.
pub const PROVIDER_CLEARING_BETA: &str = "context-management-2025-06-27";

const UNLISTED_BINDING: &str = "the model is not in the catalogue, so it is only assumed to be prefix-bound; \
    `prefix_bound = false` in your models.toml changes that";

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

/// A request as a list of items.
#[derive(Clone)]
pub(crate) struct Outline<'a> {
    pub items: Vec<Item<'a>>,
    /// For each message, the index of its first item; then the number of items.
    pub starts: Vec<usize>,
}

impl<'a> Outline<'a> {
    pub fn of(request: &'a Request<'a>, keep_tools: &[String]) -> Self {
        let patterns: Vec<WildMatch> = keep_tools.iter().map(|pattern| WildMatch::new(pattern)).collect();
        let tool_names = if patterns.is_empty() { Vec::new() } else { request.tool_names() };
        let opening = request.opening_messages().len();
        let mut items = vec![Item { kind: Kind::Preamble, source: Source::Preamble(request), identity: None }];
        let mut starts = vec![1; opening + 1];
        for (index, message) in request.messages.iter().enumerate().skip(opening) {
            let (mut names, mut opens_turn) = (tool_names.get(index).into_iter().flatten(), message.role == Role::User);
            for part in &message.parts {
                let kind = match part {
                    Content::Result(result) => {
                        let is_named = names
                            .next()
                            .is_some_and(|name| patterns.iter().any(|pattern| pattern.matches(&name.decode())));
                        if is_named || result.loads_tool || result.payload.is_none() {
                            Kind::KeptResult
                        } else {
                            Kind::Result
                        }
                    }
                    Content::Call(_) => Kind::Call,
                    _ if message.role == Role::Assistant => Kind::Answer,
                    _ if std::mem::take(&mut opens_turn) => Kind::UserTurn,
                    _ => Kind::Other,
                };
                items.push(Item { kind, source: Source::Part(part), identity: None });
            }
            starts.push(items.len());
        }
        Self { items, starts }
    }

    /// The items that the request's own marks lie on.
    fn marks(&self, request: &Request) -> Vec<usize> {
        let item_at = |place: Place| match place {
            Place::Preamble => 0,
            Place::Part { message, part } => (self.starts[message] + part).min(self.starts[message + 1] - 1),
            Place::End => self.items.len() - 1,
        };
        let mut marks: Vec<usize> = request.marks.iter().map(|mark| item_at(mark.place)).collect();
        marks.sort_unstable();
        marks.dedup();
        // The API takes four; more would only cost time here.
        marks.split_off(marks.len().saturating_sub(4))
    }
}

impl Tokwise {
    /// Clears old tool results from a body. `state` is updated as if the request is then sent.
    ///
    /// Calls keep their results, results that the model has not read stay, and nothing grows.
    ///
    /// # Errors
    /// If the tokenizer fails. The state is then unchanged.
    pub fn prune<'a>(
        &self,
        request: &'a Request<'a>,
        options: &Options,
        state: Option<&mut State>,
    ) -> Result<Pruned<'a>> {
        self.prune_outline(request, Outline::of(request, &options.keep_tools), options, state)
    }

    pub(crate) fn prune_outline<'a>(
        &self,
        request: &'a Request<'a>,
        outline: Outline<'a>,
        options: &Options,
        state: Option<&mut State>,
    ) -> Result<Pruned<'a>> {
        let counter = self.counter(request.model(), Some(request.api))?;
        let mut edits = Edits::default();
        let retimed = options
            .mark_lifetime
            .filter(|&lifetime| lifetime != Lifetime::None && edits.retime_marks(request, lifetime));
        let needs_beta_header =
            options.provider_clearing && edits.ask_provider_to_clear(request, &clearing_parameters(request, options));
        let policy = if needs_beta_header { Policy::Off } else { options.policy };
        let options = &Options { policy, is_retry: request.is_retry, ..options.clone() };

        let needs_marks =
            request.api == Api::Anthropic || matches!(counter.catalogue.framing(&counter.model), Framing::Anthropic(_));
        let marks = if needs_marks { outline.marks(request) } else { usual_marks(&outline.items).collect() };
        let asked =
            if request.marks.last().is_some_and(|mark| mark.is_long) { Lifetime::Long } else { Lifetime::Short };
        let mut caching = Caching::new(&counter.model, options, marks, [retimed.unwrap_or(asked), asked]);

        if request.marks.iter().any(|mark| mark.is_long) {
            caching.preamble_lifetime = Lifetime::Long;
        }

        let window = options.window.or(counter.model.max_input()).filter(|_| options.policy == Policy::Auto);
        let sizes = Sizes::new(outline.items.into(), counter);
        let content = || (0..sizes.items.len()).map(|index| sizes.tokens(index)).sum::<u64>();
        // The exact framing is worth a second count only near the window.
        let is_near = window.is_some_and(|window| content() * 5 / 4 + 64 * sizes.items.len() as u64 + 2_000 > window);
        let framing = if is_near { self.gauge(request)?.tokens.saturating_sub(content()) } else { 0 };

        let mut plan = Plan::make(sizes, caching, framing, options, state)?;
        if needs_beta_header {
            plan.set_reason(Reason::ProviderClears);
        }
        if plan.reason() == Reason::PrefixBound && self.catalogue().find(request.model().unwrap_or_default()).is_none()
        {
            plan.note(UNLISTED_BINDING.into());
        }
        if plan.clears_anew() {
            for pattern in options.keep_tools.iter().filter(|pattern| tools_matching(request, pattern).is_empty()) {
                plan.note(format!("--keep-tool {pattern:?} matches no tool of this request"));
            }
        }
        for &index in plan.indices() {
            if let Source::Part(Content::Result(result)) = plan.sizes.items[index].source {
                edits.clear(result, retimed);
            }
        }
        Ok(Pruned { body: edits.apply(request.body), plan, needs_beta_header })
    }
}

/// The names of the request's tools and calls that a pattern of `keep_tools` matches.
fn tools_matching<'a>(request: &Request<'a>, pattern: &str) -> BTreeSet<Cow<'a, str>> {
    let calls = request.messages.iter().flat_map(|message| message.calls()).map(|call| call.name);
    let (names, pattern) = (request.tools.iter().map(|tool| tool.name).chain(calls), WildMatch::new(pattern));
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
