//! Follows live traffic: matches each request to its conversation, prunes it, and settles what that saved.
//!
//! The proxy and the Python transport both run this. It does no I/O of its own.
//!
//! ```
//! use tokwise::prune::Options;
//! use tokwise::watch::Watcher;
//! use tokwise::{Request, Tokwise, Usage};
//!
//! let watcher = Watcher::new(Tokwise::new(), Options::off());
//! let body = br#"{"model": "gpt-4o", "messages": [{"role": "user", "content": "Hello"}]}"#;
//! let outgoing = watcher.send(&Request::parse(body)?, "2026-12-25T12:00:00Z".parse().unwrap())?;
//! assert!(outgoing.body.is_none()); // send the body as it is
//! let outcome = outgoing.pending.settle(Usage::new(8, 100), watcher.tokwise().catalogue());
//! assert_eq!(outcome.cost_usd.unwrap().to_string(), "0.00102");
//! # Ok::<(), tokwise::Error>(())
//! ```

mod memory;
mod settle;
mod untouched;

use std::collections::HashSet;
use std::sync::Arc;

use jiff::Timestamp;

pub use memory::{Keys, Query, Record, Store};
use memory::{Recent, Relation, Sent};
pub use settle::{Outcome, Pending};
use untouched::Difference;

use crate::cache::Lifetime;
use crate::conversation::Content;
use crate::fingerprint::of_all;
use crate::json::{Text, chain};
use crate::prune::{Item, Options, Outline, Plan, Reason, State};
use crate::{Request, Result, Tokwise};

/// The memory of many conversations, and the policy for all of them. It may be used from many threads.
pub struct Watcher {
    tokwise: Tokwise,
    options: Options,
    recent: Recent,
    /// The second at which each model and preamble was last sent, by any conversation.
    preambles: quick_cache::sync::Cache<u64, i64>,
    store: Option<Arc<dyn Store>>,
}

/// A request that is ready to be sent.
#[non_exhaustive]
pub struct Outgoing {
    /// The body to send in place of the original; `None` where nothing changed.
    pub body: Option<Vec<u8>>,
    /// Whether [`PROVIDER_CLEARING_BETA`](crate::prune::PROVIDER_CLEARING_BETA) must be in `anthropic-beta`.
    pub needs_beta_header: bool,
    /// Why something new was cleared, or why not.
    pub reason: Reason,
    /// What the policy had to assume, and what it could not achieve.
    pub notes: Vec<String>,
    /// To be settled when the response has ended.
    pub pending: Pending,
}

impl Watcher {
    /// Remembers conversations in this process alone, within 16 MB. The time in `options` is not used.
    pub fn new(tokwise: Tokwise, options: Options) -> Self {
        Self { tokwise, options, recent: Recent::new(), preambles: quick_cache::sync::Cache::new(1024), store: None }
    }

    /// Also keeps the memory in a store, which then has the last word.
    #[must_use]
    pub fn with_store(self, store: Arc<dyn Store>) -> Self {
        Self { store: Some(store), ..self }
    }

    /// What it counts and prices with.
    pub fn tokwise(&self) -> &Tokwise {
        &self.tokwise
    }

    /// Whether it may change a body. If not, a request need not wait for [`send`](Self::send).
    pub fn edits(&self) -> bool {
        self.options.policy != crate::prune::Policy::Off
            || self.options.mark_lifetime.is_some()
            || self.options.provider_clearing
    }

    /// Prunes a request that is sent at this time, and remembers it.
    ///
    /// # Errors
    /// If the tokenizer fails. The request should then be sent as it is.
    pub fn send(&self, request: &Request, at: Timestamp) -> Result<Outgoing> {
        self.send_with(request, Options { at, ..self.options.clone() })
    }

    /// As [`send`](Self::send), for a request whose body must stay as it is, such as a signed one.
    ///
    /// # Errors
    /// If the tokenizer fails.
    #[doc(hidden)]
    pub fn send_unedited(&self, request: &Request, at: Timestamp) -> Result<Outgoing> {
        self.send_with(request, Options { at, ..Options::off() })
    }

    fn send_with(&self, request: &Request, options: Options) -> Result<Outgoing> {
        let at = options.at;
        let mut outline = Outline::of(request, &options.keep_tools);
        outline.items.iter_mut().for_each(|item| item.identity = Some(item.identity()));
        let spans = outline.starts[request.opening_messages().len()..].windows(2);
        let hashes = |span: &[usize]| {
            outline.items[span[0]..span[1]].iter().map(|item| item.identity()).map(|id| chain(id.slot, id.payload))
        };
        let sent = Sent {
            model: Text::Plain(&self.tokwise.catalogue().resolve(request.model(), None).name).fingerprint(),
            preamble: request.preamble_fingerprint(),
            messages: spans.map(|span| of_all(hashes(span))).collect(),
            ..Sent::default()
        };
        let query = Query::of(&sent.messages);
        let stored = self.store.as_ref().map(|store| store.recall(&query));
        let is_out_of_reach = matches!(stored, Some(Err(_)));
        let earlier = stored.and_then(Result::ok).flatten().or_else(|| self.recent.recall(&query));

        let options = Options { is_frozen: is_out_of_reach, ..options };
        let (mut outgoing, clears_anew) =
            self.prepare(request, outline.clone(), sent.clone(), earlier.as_ref(), &options)?;
        let is_shared = self
            .store
            .as_ref()
            .is_none_or(|store| !is_out_of_reach && store.remember(&outgoing.pending.record).is_ok());
        // A clearing that the next proxy cannot know of would be undone by it.
        if clears_anew && !is_shared {
            outgoing =
                self.prepare(request, outline, sent, earlier.as_ref(), &Options { is_frozen: true, ..options })?.0;
        }
        let (sent, difference) = (&outgoing.pending.record.0, &mut outgoing.pending.difference);
        let preamble = of_all([sent.model, sent.preamble.tools, sent.preamble.system]);
        let lifetime = if difference.lifetimes[0] == Lifetime::Long { 3600 } else { 300 };
        let is_shared_warm = self.preambles.get(&preamble).is_some_and(|last| at.as_second() - last < lifetime);
        difference.is_preamble_warm = is_shared_warm || difference.forecast.plain.read > 0;
        self.preambles.insert(preamble, at.as_second());
        self.recent.remember(&outgoing.pending.record);
        Ok(outgoing)
    }

    /// Notes that the provider did not answer, and so cached and billed nothing. What was cleared stays cleared.
    pub fn abandon(&self, pending: Pending) {
        let record = pending.into_failed_record();
        self.recent.remember(&record);
        // A store that misses this only overrates the cache for one request.
        drop(self.store.as_ref().map(|store| store.remember(&record)));
    }

    fn prepare<'a>(
        &self,
        request: &'a Request<'a>,
        outline: Outline<'a>,
        mut sent: Sent,
        earlier: Option<&Record>,
        options: &Options,
    ) -> Result<(Outgoing, bool)> {
        let relation = earlier.map_or(Relation::Branches, |earlier| sent.relation_to(&earlier.0));
        let previous = earlier.filter(|_| relation != Relation::Branches);
        let mut state = State(earlier.map(|earlier| earlier.0.state.clone()).unwrap_or_default());
        if previous.is_none() {
            // A branch shares the cache and what was cleared, but has earned no margin of its own yet.
            (state.0.bill, state.0.plain_bill) = (0.0, 0.0);
        }
        let before = state.0.clone();
        let first_new = previous
            .and_then(|previous| outline.starts.get(request.opening_messages().len() + previous.0.messages.len()))
            .map_or(outline.items.len(), |&start| start);
        let pruned = self.tokwise.prune_outline(request, outline, options, Some(&mut state))?;
        let plan = &pruned.plan;

        let opening =
            of_all([sent.preamble.system, of_all(sent.messages.iter().copied()), options.at.as_nanosecond() as u64]);
        sent.conversation = previous.map_or(opening, |previous| previous.0.conversation);
        sent.ancestors = match (previous, relation) {
            (Some(previous), Relation::Repeats) => [previous.0.ancestors[0], None],
            (Some(previous), _) => [Some(previous.keys().head), previous.0.ancestors[0]],
            (None, _) => [None; 2],
        };
        if let Some(previous) = previous {
            sent.repeats = previous.0.repeats.iter().copied().chain(repeated_calls(plan, first_new)).collect();
            // An edit may have moved the items.
            let part = |item: usize| plan.sizes.items.get(item).and_then(Item::part);
            sent.repeats.retain(|&item| matches!(part(item), Some(Content::Call(_) | Content::Result(_))));
            sent.repeats.sort_unstable();
            sent.repeats.dedup();
        }
        sent.expiry = options.at.as_second() + plan.caching.sent.lifetime;
        sent.cached_tokens = plan.caching.sent.marks.last().map_or(0, |&mark| plan.ends()[mark]);
        sent.state = state.0;

        let cause = previous.and_then(|previous| {
            sent.cause_of_miss(&previous.0, relation, request.opening_messages().len(), options.at.as_second())
        });
        let pending = Pending {
            difference: Difference::of(plan, &sent.repeats, first_new)?,
            record: Record(Arc::new(sent)),
            previous: previous.cloned(),
            state_before: before,
            cause,
            model: plan.sizes.counter.model.clone(),
            tokenizer: plan.sizes.counter.tokenizer.name().into(),
            day: options.day(),
            lifetime: plan.caching.lifetimes[0],
            cleared_results: plan.indices().len() as u64,
            asked_provider: options.provider_clearing,
        };
        let outgoing = Outgoing {
            reason: plan.reason(),
            notes: plan.notes().to_vec(),
            pending,
            needs_beta_header: pruned.needs_beta_header,
            body: if let std::borrow::Cow::Owned(body) = pruned.body { Some(body) } else { None },
        };
        Ok((outgoing, pruned.plan.clears_anew()))
    }
}

/// The calls from item `since` on that ask again for a result that was cleared, and their results.
fn repeated_calls(plan: &Plan, since: usize) -> Vec<usize> {
    if plan.indices().is_empty() {
        return Vec::new();
    }
    let (mut open, mut lost, mut repeats) = (Vec::new(), HashSet::new(), Vec::new());
    for (index, item) in plan.sizes.items.iter().enumerate() {
        match item.part() {
            Some(Content::Call(call)) => open.push((index, call)),
            Some(Content::Result(result)) => {
                // Without ids, results answer calls in order.
                let answered =
                    open.iter().position(|(_, call)| call.id.map(Text::decode) == result.id.map(Text::decode));
                let Some((call_index, call)) = answered.map(|at| open.remove(at)) else { continue };
                if call_index >= since && lost.contains(&call.intent()) {
                    repeats.extend([call_index, index]);
                } else if plan.was_cleared_before(index) {
                    lost.insert(call.intent());
                }
            }
            _ if item.kind == crate::prune::Kind::UserTurn => open.clear(),
            _ => {}
        }
    }
    repeats
}
