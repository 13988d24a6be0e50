//! Prunes one request with what is known of its past, and makes its record.

use std::borrow::Cow;
use std::sync::Arc;

use jiff::Timestamp;

use super::history::{History, Match, Relation};
use super::keeper::Leeway;
use super::memory::Past;
use super::record::{Cached, Contents, ReportedSizes};
use super::settle::SentRequest;
use super::{Record, Watcher};
use crate::cache::{KnownSizes, Lifetime, Settled};
use crate::conversation::Settings;
use crate::fingerprint::{Preamble, of_all};
use crate::json::Text;
use crate::keep::{Marker, Reuse};
use crate::prune::{MOST_MARKS, Memory, Options, Outline, Reason, State, Traffic};
use crate::{Request, Result};

/// The hash of the response that a request goes on from.
pub(super) fn link(request: &Request) -> Option<u64> {
    request.settings.previous_response.map(Text::fingerprint)
}

/// What a record holds of the request alone.
pub(super) fn describe(outline: &Outline, history: &History, at: Timestamp) -> Contents {
    let request = outline.request;
    let mut preamble = request.preamble_fingerprint();
    if link(request).is_some() {
        // The link is new in every request, and is no change of a setting.
        let settings = Settings { server_state: "", ..request.settings.clone() }.fingerprint();
        preamble = Preamble { settings, ..preamble };
    }
    Contents {
        model: outline.sizes.counter.model.cache_fingerprint(),
        preamble,
        settings: Some(request.caching.settings),
        messages: history.messages.clone(),
        gist: Some(history.gist()),
        family: Some(history.family),
        active_at: Some(at),
        ..Contents::default()
    }
}

impl Past {
    /// The previous request of the same conversation.
    pub fn previous(&self) -> Option<&(Record, Match)> {
        self.closest.as_ref().filter(|(_, matched)| matched.relation != Relation::Branches)
    }

    fn memory(&self) -> Memory {
        let mut memory = self.closest.as_ref().map(|(record, _)| record.0.memory.clone()).unwrap_or_default();
        let goes_on_from_release = self.previous().is_some_and(|(record, _)| record.0.family.is_none());
        match &self.latest_of_family {
            // Version 1 kept the entries and the margin for each conversation, and no other record has them.
            _ if goes_on_from_release => {}
            Some(latest) => {
                let own = std::mem::replace(&mut memory.family, latest.0.memory.family.clone());
                memory.family.clearings.adopt_last(&own.clearings);
            }
            None => memory.family.simulator.forget_margins(),
        }
        memory
    }

    /// The reported sizes of the items that the closest request has too.
    fn sizes(&self, history: &History) -> ReportedSizes {
        let Some((record, matched)) = &self.closest else { return ReportedSizes::default() };
        let mut sizes = record.0.sizes.clone();
        let shared_items = history.items_in(matched.shared);
        if shared_items < sizes.tokens.len() {
            sizes.tokens.truncate(shared_items);
            sizes.cleared_results = None;
        }
        sizes
    }

    /// The items that a record of version 1 knew to be repeats.
    fn released_repeats(&self, history: &History) -> Vec<usize> {
        let Some((record, matched)) = &self.closest else { return Vec::new() };
        let mut items = record.0.released_repeats.clone();
        if matched.relation == Relation::Branches {
            items.retain(|&item| item < history.items_in(matched.shared));
        }
        items
    }

    /// The part of the prompt that an earlier request has had too, and could have left in the cache.
    fn reuse(&self, history: &History, own: &Contents, has_known_preamble: bool) -> Option<Reuse> {
        let Some((Record(earlier), matched)) = &self.closest else {
            return has_known_preamble.then_some(Reuse::Until(0));
        };
        let last_shared = history.items_in(matched.shared) - 1;
        let is_same_setup = earlier.model == own.model && earlier.preamble == own.preamble;
        match matched.relation {
            Relation::Continues | Relation::Repeats if !earlier.failed || earlier.parent.is_some() => {
                (is_same_setup || has_known_preamble).then_some(Reuse::Continues(last_shared))
            }
            Relation::Edits if is_same_setup => Some(Reuse::Until(last_shared)),
            Relation::Branches if is_same_setup && has_known_preamble => Some(Reuse::Until(last_shared)),
            _ => has_known_preamble.then_some(Reuse::Until(0)),
        }
    }

    /// Names the conversation, and the records that the new one follows.
    fn place(&self, contents: &mut Contents, options: &Options) {
        let revisions = self.closest.iter().map(|(record, _)| record).chain(&self.latest_of_family);
        contents.revision = revisions.map(|record| record.0.revision).max().unwrap_or(0).saturating_add(1);
        let Some((Record(previous), matched)) = self.previous() else {
            contents.conversation =
                of_all([contents.preamble.system, contents.head(), options.at.as_nanosecond() as u64]);
            return;
        };
        contents.conversation = previous.conversation;
        if matched.relation == Relation::Repeats {
            contents.parent = previous.parent;
        } else {
            contents.parent = Some(previous.head());
            contents.grandparent = previous.parent;
        }
    }
}

/// A request that goes on from a stored response shows only its newest results, and so will every later one.
fn live_reason(request: &Request, reason: Reason) -> Reason {
    let finds_nothing = matches!(reason, Reason::NoResults | Reason::NothingToClear | Reason::TooFewTurns { .. });
    if finds_nothing && request.settings.continues_on_server { Reason::ServerHoldsHistory } else { reason }
}

pub(super) struct Prepared {
    /// See [`Outgoing`](super::Outgoing) for these four.
    pub body: Option<Arc<Vec<u8>>>,
    pub needs_beta_header: bool,
    pub reason: Reason,
    pub notes: Vec<String>,
    pub sent: SentRequest,
    pub clears_anew: bool,
}

impl Watcher {
    /// `contents` is from [`describe`].
    pub(super) fn prepare(
        &self,
        outline: Outline,
        history: &History,
        mut contents: Contents,
        past: &Past,
        leeway: Option<&Leeway>,
        options: &Options,
    ) -> Result<Prepared> {
        let request = outline.request;
        contents.sizes = past.sizes(history);
        let known_sizes = KnownSizes {
            tokens: &contents.sizes.tokens,
            is_of_other_model: contents.sizes.model != contents.model,
            is_of_other_preamble: contents.sizes.preamble != outline.sizes.items[0].identity().slot,
        };
        let first_unsettled = known_sizes.first_unsettled();
        let reuse = past.reuse(history, &contents, leeway.is_some_and(|leeway| leeway.has_known_preamble));
        let keeping = leeway.and_then(|leeway| Some((leeway, leeway.pauses.as_ref()?)));
        // A system prompt's string becomes a block only where a mark could go nowhere else.
        let places = keeping.map(|_| outline.markable(reuse == Some(Reuse::Until(0)))).unwrap_or_default();
        let markable: Vec<usize> = places.iter().map(|&(item, _)| item).collect();
        let marker = keeping.map(|(leeway, pauses)| Marker {
            pauses,
            can_ping: leeway.can_ping,
            reuse: reuse.filter(|_| leeway.may_add_marks),
            markable: &markable,
            free_marks: MOST_MARKS.saturating_sub(request.caching.marks.len()),
            lifetime: options.mark_lifetime.filter(|&lifetime| lifetime == Lifetime::Long).unwrap_or_default(),
            may_begin_long: leeway.may_begin_long,
            may_stay_long: leeway.may_stay_long,
        });
        let traffic = Traffic {
            marker,
            places_for_marks: &places,
            known_sizes,
            released_repeats: &past.released_repeats(history),
            shared_entries: Some(&self.conversations.shared_entries),
        };
        let mut state = State(past.memory());
        let pruned = self.tokwise.prune_outline(outline, traffic, options, Some(&mut state))?;

        let plan = pruned.plan;
        let clears_anew = plan.clears_anew();
        let reason = live_reason(request, plan.reason());
        let cleared_results = plan.indices().len() as u64;
        let leaves_clearing_to_provider = plan.is_left_to_provider();
        let model = plan.sizes().counter.model.clone();
        let tokenizer = plan.sizes().counter.tokenizer.name().into();
        let (forecast, decision) = plan.into_forecast();

        // With no memory and no store, we cannot know what another proxy has cleared of the unprotected results.
        let has_no_memory = past.is_store_out_of_reach && past.closest.is_none();
        let result_tokens = forecast.blocks.iter().filter(|block| block.is_result).map(|block| block.tokens);
        let may_undo_a_clearing = has_no_memory
            && reason == Reason::StateOutOfReach
            && result_tokens.sum::<u64>() > options.protect.max(options.minimum);

        let is_unchanged = first_unsettled == 0 || contents.sizes.cleared_results == Some(cleared_results);
        let settled = Settled { first_new: first_unsettled, is_unchanged };

        past.place(&mut contents, options);
        contents.may_get_pings = leeway.is_some_and(|leeway| leeway.can_ping);
        contents.memory = state.0;
        contents.cached = Cached::by(&forecast);

        let edited = past.previous().map(|(_, matched)| matched).filter(|matched| matched.relation == Relation::Edits);
        let link = link(request);
        let index_in_body =
            |message: usize| request.opening_messages().len() + message.saturating_sub(usize::from(link.is_some()));
        let could_mark = !self.keeping.is_on && request.api().has_own_marks() && forecast.terms.can_be_retimed();
        let sent = SentRequest {
            conversations: Arc::downgrade(&self.conversations),
            record: Record(Arc::new(contents)),
            previous: past.previous().map(|(record, _)| record.clone()),
            edited_message: edited.map(|matched| index_in_body(matched.shared)),
            link,
            forecast,
            receipt: decision.receipt,
            settled,
            repeated_output: decision.repeated_output,
            may_undo_a_clearing,
            most_output: request.most_output,
            model,
            tokenizer,
            day: options.day(),
            cleared_results,
            asked_provider: pruned.needs_beta_header,
            is_steered: leaves_clearing_to_provider && cleared_results > 0,
            leaves_clearing_to_provider,
            warm_entry: decision.warm_entry,
            worth_of_cold: decision.worth_of_cold,
            unmarked_since: if let Some(Reuse::Continues(end)) = reuse.filter(|_| could_mark) {
                Some(end)
            } else {
                None
            },
        };
        let body = if let Cow::Owned(body) = pruned.body { Some(Arc::new(body)) } else { None };
        Ok(Prepared {
            body,
            needs_beta_header: pruned.needs_beta_header,
            reason,
            notes: decision.notes,
            sent,
            clears_anew,
        })
    }
}
