//! Pruning a request body: its parts become items, and the plan becomes edits to its bytes.

use std::borrow::Cow;

use wildmatch::WildMatch;

use super::decide::Traffic;
use super::draft::Draft;
use super::outline::Outline;
use super::window::Window;
use super::{Options, PLACEHOLDER, Plan, Policy, Reason, Restraint, State, marks, steering};
use crate::cache::Lifetime;
use crate::conversation::Content;
use crate::request::Edits;
use crate::{Request, Result, Tokwise};

pub use crate::request::PROVIDER_CLEARING_BETA;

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
        let mut outline = Outline::of(request, options, self)?;
        if state.is_some() {
            outline.identify();
        }
        self.prune_outline(outline, Traffic::default(), options, state)
    }

    pub(crate) fn prune_outline<'a>(
        &self,
        outline: Outline<'a>,
        traffic: Traffic,
        options: &Options,
        state: Option<&mut State>,
    ) -> Result<Pruned<'a>> {
        let Outline { request, sizes, starts, digests } = outline;
        let mut edits = Edits::default();
        let mut retimed = options
            .mark_lifetime
            .filter(|&lifetime| lifetime != Lifetime::None && edits.retime_marks(request, lifetime));
        let is_steered = sizes.is_steered;
        let excluded = || steering::excluded_tools(request, options, self.catalogue());
        let follows_own_rule = options.provider_clearing
            && !is_steered
            && edits.ask_provider_to_clear(request, &steering::own_rule(options, &excluded()));
        let policy = if follows_own_rule { Policy::Off } else { options.policy };
        let restraint = if is_steered && steering::has_server_calls(&sizes.items) {
            Restraint::NothingByProvider(Reason::ServerCalls)
        } else {
            options.restraint
        };
        let options = &Options { policy, restraint, is_retry: request.is_retry, ..options.clone() };

        let window = if policy == Policy::Auto { Window::of_body(request, &sizes, options, self)? } else { None };
        let mut draft = Draft::new(sizes, request.caching.settings, options);
        let is_uncached = options.lifetime == Lifetime::None;
        marks::Body { caching: &request.caching, starts: &starts, retimed, is_uncached }.set_on(&mut draft);

        let mut plan = Plan::make(draft, traffic, window, options, state)?;
        if follows_own_rule {
            plan.set_reason(Reason::ProviderClears);
        }
        if plan.reason() == Reason::PrefixBound && self.catalogue().find(request.model().unwrap_or_default()).is_none()
        {
            plan.note(UNLISTED_BINDING.into());
        }
        if plan.clears_anew() && !options.keep_tools.is_empty() {
            let names = request.names_of_tools_and_calls();
            let is_unused = |pattern: &&String| !names.iter().any(|name| WildMatch::new(pattern).matches(name));
            for pattern in options.keep_tools.iter().filter(is_unused) {
                plan.note(format!("{pattern:?} is to be kept, but matches no tool of this request"));
            }
        }
        if traffic.marker.is_some() {
            let comparison = plan.comparison();
            if retimed.is_none() && comparison.is_retimed() && edits.retime_marks(request, Lifetime::Long) {
                retimed = Some(Lifetime::Long);
            }
            for mark in comparison.added_marks() {
                let places = traffic.places_for_marks.iter().filter(|(item, _)| *item == mark.item);
                places.for_each(|&(_, place)| edits.add_mark(request, place, mark.lifetime));
            }
        }
        let last_steered = plan.indices().last().filter(|_| is_steered);
        if let Some(&last) = last_steered {
            edits.ask_provider_to_clear(request, &steering::steered_rule(&plan.sizes().items, last, &excluded()));
        }
        for &index in plan.indices().iter().filter(|_| !is_steered) {
            let item = &plan.sizes().items[index];
            let note = item.traits.note.and_then(|_| digests[index].as_ref()?.note.as_deref());
            if let Some(Content::Result(result)) = item.part() {
                edits.clear(request.api, result, note.unwrap_or(PLACEHOLDER), retimed);
            }
        }
        let needs_beta_header = follows_own_rule || last_steered.is_some();
        Ok(Pruned { body: edits.apply(request.body), plan, needs_beta_header })
    }
}
