//! Books a request once it has ended, however it did.

use std::sync::{MutexGuard, PoisonError};

use jiff::Timestamp;
use rust_decimal::Decimal;
use tokwise::budget::Spending;
use tokwise::traffic::Unreported;
use tokwise::watch::Outcome;
use tokwise::{Usage, UsageReading};
use tokwise_ledger::{Entry, Writer};

use crate::background::Background;
use crate::{Answer, Envelope, Event, Meter, Prepared};

/// Missing marks are told of once they have cost ten cents, or else at the end.
const NOTABLE_USD: Decimal = Decimal::from_parts(10, 0, 0, false, 2);
const SENT_AGAIN: &str = "the provider refused a request that we had changed, so it goes again as the client wrote it";

/// How a request has ended, unless it was simply refused or never sent.
pub enum Settled {
    /// The provider reported its usage.
    Answered(Box<Outcome>),
    /// It did not.
    Unreported(Unreported),
    /// It was refused, perhaps for something that we added. Prepare it and send it once more, and it goes without.
    SendAgain,
}

impl Meter {
    /// Books a request once its answer has ended, whole or not. `None` is a request that never reached the provider.
    pub fn settle(&self, prepared: Prepared, answer: Option<Answer>, at: Timestamp) -> Option<Settled> {
        let settled = match answer {
            Some(answer) if !answer.is_refusal() => self.take_answer(prepared, answer, at),
            Some(_) if prepared.fetches.is_some() => None,
            Some(refusal) => self.refuse(prepared, refusal.status),
            None => {
                prepared.pending.into_iter().for_each(|pending| self.watcher.abandon(pending));
                None
            }
        };
        self.tell_watchers_notices();
        settled
    }

    fn refuse(&self, prepared: Prepared, status: u16) -> Option<Settled> {
        let may_be_our_fault = prepared.pending.as_ref().is_some_and(|pending| pending.may_have_caused(status));
        prepared.pending.into_iter().for_each(|pending| self.watcher.refuse(pending, status));
        if may_be_our_fault {
            self.notice(SENT_AGAIN);
        } else if prepared.send_by.is_some() {
            self.notice(&format!("the provider answered a ping with {status}, so that conversation gets no more"));
        } else {
            self.tell(&Event::Refused(prepared.api, status));
        }
        may_be_our_fault.then_some(Settled::SendAgain)
    }

    /// `None` where there is nothing to book yet, or nothing any more.
    fn take_answer(&self, prepared: Prepared, answer: Answer, at: Timestamp) -> Option<Settled> {
        let has_begun = answer.has_begun;
        let UsageReading { usage, running, .. } = answer.read();
        if let Some(id) = &prepared.fetches {
            let (request, usage) = self.background().deliver(id, usage?)?;
            return Some(self.book(request, usage, at));
        }
        match (usage, running) {
            (Some(usage), _) => Some(self.book(prepared, usage, at)),
            (None, Some(id)) => {
                let overdue = self.background().take_overdue(at);
                overdue.into_iter().for_each(|request| _ = self.book_unreported(request, true, at));
                let (request, usage) = self.background().wait(id, prepared, at)?;
                Some(self.book(request, usage, at))
            }
            (None, None) => Some(self.book_unreported(prepared, has_begun, at)),
        }
    }

    fn background(&self) -> MutexGuard<'_, Background> {
        self.background.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn book(&self, prepared: Prepared, usage: Usage, at: Timestamp) -> Settled {
        let Prepared { api, pending, model, envelope, .. } = prepared;
        let catalogue = self.watcher.tokwise().catalogue();
        let mut outcome = match pending {
            Some(pending) => pending.settle(usage, catalogue),
            None => {
                let asked = catalogue.resolve_on(envelope.host.as_deref(), model.as_deref(), None);
                Outcome::untouched(usage, &asked, catalogue, at)
            }
        };
        // Behind a gateway, the model's name or the answer may show more of the host than the URL does.
        outcome.host = outcome.host.or(envelope.host_to_book().map(Into::into));
        self.write(Entry::request(api, &outcome), &envelope, at);
        self.tell(&Event::Answered(api, &outcome));
        if let Some(cause) = outcome.cost_unknown_because.as_ref().filter(|_| outcome.usage.output_tokens.is_some()) {
            self.notice(&format!("a cost is unknown, since {cause}; your models.toml can state prices"));
        }
        self.spend(&envelope.labels, Spending::of(&outcome), at);
        outcome.marks_would_save_usd.inspect(|&saving| self.note_missing_marks(saving));
        Settled::Answered(outcome.into())
    }

    fn book_unreported(&self, prepared: Prepared, has_begun: bool, at: Timestamp) -> Settled {
        let Prepared { api, pending, model, was_edited, envelope, .. } = prepared;
        let sent = pending.as_ref();
        let mut unreported = Unreported::of(api, sent, was_edited);
        unreported.host = unreported.host.or(envelope.host_to_book().map(Into::into));
        if let Some(model) = model.filter(|_| sent.is_none()) {
            unreported.model = model;
        }
        let host = unreported.host.as_deref().unwrap_or_default();
        self.write(Entry::unreported_request(api, sent).on_host(host), &envelope, at);
        let spending = Spending::of_unreported(sent);
        // An answer that never began, as when we are told to end, is no fault of the provider's.
        if let Some(pending) = pending.filter(|_| has_begun) {
            pending.settle_unreported();
        }
        self.tell(&Event::Unreported(&unreported));
        self.spend(&envelope.labels, spending, at);
        Settled::Unreported(unreported)
    }

    fn write(&self, entry: Entry, envelope: &Envelope, at: Timestamp) {
        if let Some(books) = &self.books {
            let entry = match &self.allowance {
                Some(allowance) => entry.booked_by(allowance.booker),
                None => entry,
            };
            books.book(
                entry.at(at).labelled(&envelope.labels).in_session(envelope.session.as_deref().unwrap_or_default()),
            );
        }
    }

    fn note_missing_marks(&self, saving_usd: Decimal) {
        let mut missing = self.missing_marks.lock().unwrap_or_else(PoisonError::into_inner);
        missing.requests += 1;
        missing.saving_usd += saving_usd;
        if !missing.was_told && missing.saving_usd >= NOTABLE_USD {
            self.tell(&Event::MissingMarks(*missing));
            missing.was_told = true;
        }
    }

    /// Ends the pings, and books what is queued. Later requests are not booked.
    pub fn finish(&self, at: Timestamp) {
        let unfetched = self.background().take_all();
        unfetched.into_iter().for_each(|request| _ = self.book_unreported(request, true, at));
        self.watcher.finish(at);
        self.books.iter().for_each(Writer::finish);
        let verdict = self.reasons().take_verdict();
        verdict.inspect(|request| self.tell(&Event::NeverPruned(request)));
        let missing = std::mem::take(&mut *self.missing_marks.lock().unwrap_or_else(PoisonError::into_inner));
        if missing.saving_usd > Decimal::ZERO {
            self.tell(&Event::MissingMarks(missing));
        }
    }
}
