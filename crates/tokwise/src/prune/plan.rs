//! What a policy has decided for a list of items.

use serde::Serialize;

use super::decide::{self, Decision, Traffic};
use super::draft::Draft;
use super::item::Sizes;
use super::window::Window;
use super::{Item, Options, Policy, Reason, State, marks};
use crate::cache::{Comparison, Lifetime, Split};
use crate::conversation::Content;
use crate::json::Text;
use crate::request::CacheSettings;
use crate::{Result, Tokwise};

const WITHOUT_STATE: &str = "with no state, the history is taken to be in the prompt cache, so little is cleared";

/// The results to clear. Their exact sizes are counted only if asked for.
pub struct Plan<'a> {
    draft: Draft<'a>,
    decision: Decision,
}

/// One cleared result.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Cleared {
    /// The tool call's id, where the API has one.
    pub id: Option<String>,
    /// The tokens that it held.
    pub tokens: u64,
    /// False where it is cleared again because the state says so.
    pub is_new: bool,
}

/// How the model of the prompt cache expects a request to be billed, by the local count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Forecast {
    /// As it is sent.
    pub sent: Split,
    /// Had the conversation been left untouched.
    pub plain: Split,
}

impl Tokwise {
    /// Plans for a caller with message types of its own, who then replaces each result at [`Plan::indices`]
    /// with [`PLACEHOLDER`](super::PLACEHOLDER). `state` is updated as if the request is then sent.
    ///
    /// # Errors
    /// If the tokenizer fails. The state is then unchanged.
    pub fn plan<'a>(
        &self,
        model: &str,
        items: &'a [Item<'a>],
        options: &Options,
        state: Option<&mut State>,
    ) -> Result<Plan<'a>> {
        let sizes = Sizes::new(items.into(), self.counter(self.catalogue().resolve(Some(model), None))?);
        let mut draft = Draft::new(sizes, CacheSettings::default(), options);
        marks::set_usual(&mut draft, options.lifetime);
        let window = Window::of_items(&draft.sizes.counter.model, options);
        Plan::make(draft, Traffic::default(), window, options, state)
    }
}

impl<'a> Plan<'a> {
    pub(super) fn make(
        mut draft: Draft<'a>,
        traffic: Traffic,
        window: Option<Window>,
        options: &Options,
        state: Option<&mut State>,
    ) -> Result<Self> {
        if state.is_none() && options.policy != Policy::Auto {
            let decision = decide::without_memory(&mut draft, options);
            return draft.sizes.counter.check().map(|()| Self { draft, decision });
        }
        let mut memory = state.as_ref().map(|state| state.0.clone()).unwrap_or_default();
        let mut decision = decide::with_memory(&mut draft, &mut memory, traffic, window, options);
        draft.sizes.counter.check()?;
        match state {
            Some(state) => state.0 = memory,
            None if options.lifetime != Lifetime::None && draft.comparison.hits.untouched.is_some() => {
                decision.notes.push(WITHOUT_STATE.into());
            }
            None => {}
        }
        Ok(Self { draft, decision })
    }

    pub(crate) fn sizes(&self) -> &Sizes<'a> {
        &self.draft.sizes
    }

    pub(crate) fn comparison(&self) -> &Comparison {
        &self.draft.comparison
    }

    /// The forecast of a plan that was made with a state, and all else that was decided.
    pub(crate) fn into_forecast(self) -> (Comparison, Decision) {
        (self.draft.comparison, self.decision)
    }

    /// The positions of the results to clear, oldest first.
    pub fn indices(&self) -> &[usize] {
        self.draft.cleared()
    }

    /// Whether any clearing is left to the provider's server, so that the history stays as it is.
    #[doc(hidden)]
    pub fn is_left_to_provider(&self) -> bool {
        self.sizes().is_steered || self.reason() == Reason::ProviderClears
    }

    /// Why something new is cleared, or why not.
    pub fn reason(&self) -> Reason {
        self.decision.reason
    }

    pub(super) fn set_reason(&mut self, reason: Reason) {
        self.decision.reason = reason;
    }

    pub(super) fn note(&mut self, note: String) {
        self.decision.notes.push(note);
    }

    /// What the policy had to assume, and what it could not achieve.
    pub fn notes(&self) -> &[String] {
        &self.decision.notes
    }

    /// Whether it clears anything but what the state has it clear again.
    pub fn clears_anew(&self) -> bool {
        !self.decision.chosen.is_empty()
    }

    /// The cleared results with their sizes, which are counted now where planning did not need them.
    ///
    /// # Errors
    /// If the tokenizer fails.
    pub fn cleared(&self) -> Result<Vec<Cleared>> {
        let sizes = self.sizes();
        let describe = |index: &usize| {
            let id = if let Some(Content::Result(result)) = sizes.items[*index].part() { result.id } else { None };
            Cleared {
                id: id.map(Text::decode).map(Into::into),
                tokens: sizes.tokens(*index),
                is_new: self.decision.chosen.binary_search(index).is_ok(),
            }
        };
        let cleared = self.indices().iter().map(describe).collect();
        sizes.counter.check().map(|()| cleared)
    }

    /// The tokens of the cleared results, less what stands in their place.
    ///
    /// # Errors
    /// If the tokenizer fails.
    pub fn reclaimed_tokens(&self) -> Result<u64> {
        let total = self.indices().iter().map(|&index| self.sizes().gain(index)).sum();
        self.sizes().counter.check().map(|()| total)
    }

    /// How the request is expected to be billed. Without a state, only `Auto` presumes that anything is cached.
    ///
    /// # Errors
    /// If the tokenizer fails.
    pub fn forecast(&self) -> Result<Forecast> {
        let bills = self.draft.measured_comparison().bills();
        self.sizes().counter.check().map(|()| Forecast { sent: bills.sent.split(), plain: bills.untouched.split() })
    }
}
