//! The steps of sending one request: find its past, prepare it as boldly as is safe, and remember it.

use std::panic::AssertUnwindSafe;
use std::sync::{Arc, MutexGuard};

use super::history::History;
use super::keeper::{Bet, Keeper, Leeway};
use super::memory::Past;
use super::pending::Sent;
use super::prepare::{self, Prepared};
use super::record::Contents;
use super::settle::SentRequest;
use super::{Outgoing, Pending, Sender, Watcher};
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

impl Watcher {
    pub(super) fn send_without_bets(&self, request: &Request, options: Options) -> Result<Outgoing> {
        let mut sending = Sending::begin(self, request, options)?;
        let mut prepared = sending.attempt(None)?;
        if !sending.share(&prepared) {
            sending.options.restraint = Restraint::NothingNew(Reason::StateOutOfReach);
            prepared = sending.attempt(None)?;
        }
        sending.remember(&prepared);
        Ok(outgoing(prepared, None))
    }

    /// Tries it with all bets, then with those that are running, and then with none.
    pub(super) fn send_with_bets(
        &self,
        request: &Request,
        options: Options,
        keeper: &Arc<Keeper>,
        sender: &Sender,
    ) -> Result<Outgoing> {
        let options = Options { has_ledgers_promise: true, ..options };
        let mut sending = Sending::begin(self, request, options)?;
        let conversation = sending.past.previous().map(|(previous, _)| previous.0.conversation);
        let outline = sending.outline.as_ref().expect("no attempt has taken it");
        let mut leeway = keeper.leeway(outline, &sending.contents, conversation, sender, &sending.options);

        let mut retreats = [Leeway::forbid_new, Leeway::forbid_all].into_iter();
        loop {
            let prepared = sending.attempt(Some(&leeway))?;
            let obstacle = match keeper.cover(&prepared, &leeway, request) {
                Some(cover) if sending.share(&prepared) => {
                    sending.remember(&prepared);
                    let bet = keeper.place(cover, leeway, &prepared, request, sender);
                    return Ok(outgoing(prepared, Some(bet)));
                }
                Some(cover) => {
                    cover.withdraw();
                    Reason::StateOutOfReach
                }
                None => Reason::NoMargin,
            };
            let Some(retreat) = retreats.next() else {
                // With no bet there is nothing to refuse. Should it happen all the same, the traffic still goes on.
                sending.remember(&prepared);
                return Ok(outgoing(prepared, None));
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

    /// Stores the record. Returns false if it has a new clearing that the next proxy cannot know of, and so would undo.
    fn share(&self, prepared: &Prepared) -> bool {
        let is_shared = !self.past.is_store_out_of_reach && self.watcher.conversations.share(&prepared.sent.record);
        is_shared || !prepared.clears_anew
    }

    fn remember(&self, prepared: &Prepared) {
        let SentRequest { record, forecast, receipt, .. } = &prepared.sent;
        let conversations = &self.watcher.conversations;
        record.0.memory.family.simulator.share_opening(forecast, receipt, &conversations.shared_entries);
        conversations.keep(record);
    }
}

fn outgoing(prepared: Prepared, bet: Option<Bet>) -> Outgoing {
    let Prepared { body, needs_beta_header, reason, notes, sent, .. } = prepared;
    let pending = Pending(AssertUnwindSafe(Sent::Request(sent.into(), bet.map(Box::new))));
    Outgoing { body, needs_beta_header, reason, notes, pending }
}
