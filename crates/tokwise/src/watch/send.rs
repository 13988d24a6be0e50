//! The steps of sending one request: find its past, prepare it as boldly as is safe, and remember it.

use std::panic::AssertUnwindSafe;
use std::sync::{Arc, MutexGuard};

use super::history::History;
use super::keeper::{Cover, Keeper, Leeway};
use super::memory::Past;
use super::pending::Sent;
use super::prepare::{self, Prepared};
use super::record::Contents;
use super::settle::SentRequest;
use super::{Outgoing, Pending, Record, Sender, Watcher};
use crate::prune::{Options, Outline, Reason, Restraint};
use crate::{Request, Result};

/// A request with what is known of its past. The other requests of its family wait until it is dropped.
struct Sending<'w, 'a> {
    watcher: &'w Watcher,
    request: &'a Request<'a>,
    options: Options,
    /// The first attempt takes it.
    outline: Option<Outline<'a>>,
    history: History,
    contents: Contents,
    past: Past,
    _turn: Option<MutexGuard<'w, ()>>,
}

/// A request whose edits are decided. It may leave at once, and be [remembered](Self::remember) while it travels.
/// Until then it holds the lock that the other requests of its family wait for.
#[doc(hidden)]
#[must_use]
#[non_exhaustive]
pub struct Decided<'w, 'a> {
    /// The body to send in place of the original. If it is taken from here, the [`Outgoing`] has none.
    pub body: Option<Arc<Vec<u8>>>,
    /// As in [`Outgoing`].
    pub needs_beta_header: bool,
    sending: Sending<'w, 'a>,
    prepared: Prepared,
    covered: Option<Covered<'a>>,
}

/// Bets whose stake the margin bears.
struct Covered<'a> {
    cover: Cover,
    leeway: Leeway,
    sender: &'a Sender,
}

impl Watcher {
    pub(super) fn decide_without_bets<'a>(&self, request: &'a Request, options: Options) -> Result<Decided<'_, 'a>> {
        let mut sending = Sending::begin(self, request, options)?;
        let mut prepared = sending.attempt(None)?;
        if !sending.make_safe_to_send(&prepared) {
            sending.options.restraint = Restraint::NothingNew(Reason::StateOutOfReach);
            prepared = sending.attempt(None)?;
        }
        Ok(sending.decided(prepared, None))
    }

    /// Tries it with all bets, then with those that are running, and then with none.
    pub(super) fn decide_with_bets<'a>(
        &self,
        request: &'a Request,
        options: Options,
        keeper: &Arc<Keeper>,
        sender: &'a Sender,
    ) -> Result<Decided<'_, 'a>> {
        let options = Options { has_ledgers_promise: true, ..options };
        let mut sending = Sending::begin(self, request, options)?;
        let conversation = sending.past.previous().map(|(previous, _)| previous.0.conversation);
        let outline = sending.outline.as_ref().expect("no attempt has taken it");
        let mut leeway = keeper.leeway(outline, &sending.contents, conversation, sender, &sending.options);

        let mut retreats = [Leeway::forbid_new, Leeway::forbid_all].into_iter();
        loop {
            let prepared = sending.attempt(Some(&leeway))?;
            let obstacle = match keeper.cover(&prepared, &leeway, request) {
                Some(cover) if sending.make_safe_to_send(&prepared) => {
                    return Ok(sending.decided(prepared, Some(Covered { cover, leeway, sender })));
                }
                Some(cover) => {
                    cover.withdraw();
                    Reason::StateOutOfReach
                }
                None => Reason::NoMargin,
            };
            let Some(retreat) = retreats.next() else {
                // With no bet there is nothing to refuse. Should it happen all the same, the traffic still goes on.
                return Ok(sending.decided(prepared, None));
            };
            retreat(&mut leeway, obstacle);
        }
    }

    /// Hashes and counts every item now, so that no other request has to wait for that.
    fn outline<'a>(&self, request: &'a Request<'a>, options: &Options) -> Result<Outline<'a>> {
        let mut outline = Outline::of(request, options, &self.tokwise)?;
        outline.identify();
        outline.sizes.total();
        Ok(outline)
    }
}

impl<'w, 'a> Sending<'w, 'a> {
    fn begin(watcher: &'w Watcher, request: &'a Request<'a>, mut options: Options) -> Result<Self> {
        let outline = watcher.outline(request, &options)?;
        let history = History::of(&outline, prepare::link(request));
        let contents = prepare::describe(&outline, &history, options.at);

        // Before the first answer there is nothing to clear, and many unrelated requests may be alike.
        let turn = if history.has_answer { watcher.conversations.lock(history.family) } else { None };
        let past = watcher.conversations.recall(&history, &contents);
        if let Some((previous, _)) = past.previous() {
            watcher.conversations.note_takeover(previous, &contents);
        }
        if past.is_store_out_of_reach {
            options.restraint = Restraint::NothingNew(Reason::StateOutOfReach);
        }
        Ok(Self { watcher, request, options, outline: Some(outline), history, contents, past, _turn: turn })
    }

    /// It changes no memory, so its result may be thrown away.
    fn attempt(&mut self, leeway: Option<&Leeway>) -> Result<Prepared> {
        if let Some(leeway) = leeway {
            self.options.restraint = leeway.restraint;
        }
        let outline = self.outline.take().map_or_else(|| self.watcher.outline(self.request, &self.options), Ok)?;
        self.watcher.prepare(outline, &self.history, self.contents.clone(), &self.past, leeway, &self.options)
    }

    /// The next proxy would undo a clearing that it cannot know of, so a new one is stored before the request leaves.
    /// Returns false if there is one, and it cannot be stored.
    fn make_safe_to_send(&self, prepared: &Prepared) -> bool {
        !prepared.clears_anew || self.share(&prepared.sent.record)
    }

    fn share(&self, record: &Record) -> bool {
        !self.past.is_store_out_of_reach && self.watcher.conversations.share(record)
    }

    fn decided(self, prepared: Prepared, covered: Option<Covered<'a>>) -> Decided<'w, 'a> {
        let Prepared { body, needs_beta_header, .. } = &prepared;
        Decided { body: body.clone(), needs_beta_header: *needs_beta_header, sending: self, prepared, covered }
    }
}

impl Decided<'_, '_> {
    /// Notes the request as sent, here and in the store.
    pub fn remember(self) -> Outgoing {
        let Self { body, needs_beta_header, sending, prepared, covered } = self;
        let Watcher { conversations, keeper, .. } = sending.watcher;
        let SentRequest { record, forecast, receipt, .. } = &prepared.sent;
        record.0.memory.family.simulator.share_opening(forecast, receipt, &conversations.shared_entries);
        conversations.keep(record);
        // This ends the conversation's pings, so it does not wait for the store.
        let bet = keeper.as_ref().zip(covered).map(|(keeper, Covered { cover, leeway, sender })| {
            keeper.place(cover, leeway, &prepared, sending.request, sender)
        });
        if !prepared.clears_anew {
            sending.share(record);
        }

        let Prepared { body: shared_body, reason, notes, sent, .. } = prepared;
        // The body is then copied only where pings keep it too.
        drop(shared_body);
        let pending = Pending(AssertUnwindSafe(Sent::Request(sent.into(), bet.map(Box::new))));
        Outgoing { body: body.map(Arc::unwrap_or_clone), needs_beta_header, reason, notes, pending }
    }
}
