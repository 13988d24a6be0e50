//! A request or a ping that is under way.

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;

use rust_decimal::Decimal;

use super::Outcome;
use super::keeper::{Bet, SentPing};
use super::settle::SentRequest;
use crate::keep::Remedy;
use crate::models::AssumedRates;
use crate::{Catalogue, Usage};

/// With these statuses a provider says that it does not take a request as it is written.
const MALFORMED: [u16; 2] = [400, 422];
/// These say nothing against pings as such: the key is void or out of credit, or the provider is busy.
const PASSING: [u16; 6] = [401, 402, 403, 408, 409, 429];

/// A request that is under way.
// A panic cannot leave the watcher's memory half changed, since each change replaces a whole record.
pub struct Pending(pub(super) AssertUnwindSafe<Sent>);

pub(super) enum Sent {
    Request(Box<SentRequest>, Option<Box<Bet>>),
    Ping(Box<SentPing>),
}

impl Pending {
    /// The same for all requests of a conversation.
    pub fn conversation(&self) -> String {
        match &*self.0 {
            Sent::Request(request, _) => request.record.conversation(),
            Sent::Ping(ping) => ping.record().conversation(),
        }
    }

    /// The model that was asked for.
    pub fn model(&self) -> &str {
        match &*self.0 {
            Sent::Request(request, _) => &request.model.name,
            Sent::Ping(ping) => &ping.model().name,
        }
    }

    /// Who was asked, where known.
    pub fn host(&self) -> Option<&str> {
        match &*self.0 {
            Sent::Request(request, _) => request.model.host.as_deref(),
            Sent::Ping(ping) => ping.model().host.as_deref(),
        }
    }

    /// How many results are sent cleared. A ping clears none of its own.
    pub fn cleared_results(&self) -> u64 {
        if let Sent::Request(request, _) = &*self.0 { request.cleared_results } else { 0 }
    }

    /// Whether it is a [`Ping`](super::Ping).
    pub fn is_ping(&self) -> bool {
        matches!(*self.0, Sent::Ping(_))
    }

    /// For a request that ended with no usage: what our edit is expected to have lost, as a negative amount.
    /// An expected gain is not claimed, and a ping is taken for a whole write.
    #[doc(hidden)]
    pub fn expected_loss(&self) -> Option<Decimal> {
        match &*self.0 {
            Sent::Request(request, _) => request.expected_loss(),
            Sent::Ping(ping) => Some(-ping.worst_case_usd),
        }
    }

    /// For such a request, what a budget counts: its input by our own count, uncached, and an answer of some length.
    #[doc(hidden)]
    pub fn assumed_usd(&self) -> Decimal {
        match &*self.0 {
            Sent::Request(request, _) => {
                let tokens = request.forecast.prompts.sent.total();
                let rates = AssumedRates::of_model(&request.model, tokens, request.day);
                rates.cost(Some(tokens), request.most_output.map(|most| most.min(rates.unreported_output_tokens)))
            }
            Sent::Ping(ping) => ping.worst_case_usd,
        }
    }

    /// The [expected loss](Self::expected_loss) by remedy.
    #[doc(hidden)]
    pub fn expected_loss_by_remedy(&self) -> BTreeMap<Remedy, Option<Decimal>> {
        match (&*self.0, self.expected_loss()) {
            (_, None) => [].into(),
            (Sent::Request(request, _), loss) => request.shares(&request.forecast, loss, &[], 0),
            (Sent::Ping(_), loss) => [(Remedy::Pings, loss)].into(),
        }
    }

    /// Whether a response with this status may have been caused by something that we added. If so, hand the request
    /// to [`Watcher::refuse`](super::Watcher::refuse) and send it again: it then goes as the client wrote it.
    pub fn may_have_caused(&self, status: u16) -> bool {
        matches!(&*self.0, Sent::Request(_, Some(bet)) if bet.has_remedies() && MALFORMED.contains(&status))
    }

    /// Prices the response, and works out the saving and any cache miss. The usage also corrects the watcher's
    /// model of the cache, which may take a write to its store.
    pub fn settle(self, usage: Usage, catalogue: &Catalogue) -> Outcome {
        match self.0.0 {
            Sent::Request(request, bet) => request.settle(bet.map(|bet| *bet), usage, catalogue),
            Sent::Ping(ping) => ping.settle(usage, catalogue),
        }
    }

    /// For a request whose response reported no usage. As where it is dropped unsettled, its expected loss counts
    /// against the promise, and a ping counts as a whole write. A ping then also counts as a failure.
    pub fn settle_unreported(self) {
        if let Sent::Ping(ping) = self.0.0 {
            ping.settle_unreported();
        }
    }

    /// `status` is that of the refusal, if the provider was reached.
    pub(super) fn withdraw(self, status: Option<u16>) {
        let may_be_our_fault = status.is_some_and(|status| self.may_have_caused(status));
        match self.0.0 {
            Sent::Request(request, bet) => {
                bet.into_iter().for_each(|bet| bet.withdraw(request.record.0.conversation, may_be_our_fault));
                request.withdraw();
            }
            Sent::Ping(ping) => {
                ping.withdraw(status.is_some_and(|status| (400..500).contains(&status) && !PASSING.contains(&status)));
            }
        }
    }
}
