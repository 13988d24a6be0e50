//! The bets on one request: which are allowed, what they could lose, and what the answer shows of them.

use std::sync::{Arc, Weak};

use jiff::Timestamp;
use rust_decimal::prelude::ToPrimitive;

use super::ping::{Resend, Warm};
use super::purse::Risk;
use super::waits::{Arrival, WaitId};
use super::{CACHE_WAS_GONE, Finding, Keeper, Sighting, Stake, Venue, locked};
use crate::cache::{Comparison, Lifetime, Observation, Terms};
use crate::fingerprint::of_all;
use crate::json::Text;
use crate::keep::{Pauses, Remedy, Upkeep};
use crate::prune::{Options, Outline, Reason, Restraint};
use crate::watch::prepare::Prepared;
use crate::watch::record::Contents;
use crate::watch::settle::SentRequest;
use crate::watch::{Outcome, Record, Sender};
use crate::{Api, Request};

/// A bet that had to be given up at its next request would be a sure loss. So it is begun only where the margin also
/// bears that request, and this many retreats.
const HEADROOM: f64 = 1.5;

const NO_KEY: &str = "no pings are sent for requests that come with a login, or with anything else but an API key";
const NO_PING_ON_CONVERSE: &str = "no pings are sent through Converse, which takes no request without output";
const NO_PING: &str = "no pings are sent for requests with a thinking budget, a forced tool, an output format, a tool \
    of the provider's own or state on its server";

/// What may be tried on one request.
pub(in crate::watch) struct Leeway {
    /// They are there if this request's cache is kept warm.
    pub pauses: Option<Pauses>,
    pub can_ping: bool,
    /// A request with this model and preamble was sent so lately that it could still be cached.
    pub has_known_preamble: bool,
    pub may_add_marks: bool,
    pub may_begin_long: bool,
    pub may_stay_long: bool,
    pub restraint: Restraint,
    venue: Venue,
    audience: u64,
    preamble: u64,
    was_preamble_cached: bool,
    /// The user has set the lifetime, which is no bet of ours.
    has_set_lifetime: bool,
    suspects: Vec<Remedy>,
    at: Timestamp,
}

/// The bets on a request that is under way. There may be none, since every bill counts towards the margin.
pub(in crate::watch) struct Bet {
    keeper: Weak<Keeper>,
    stake: Stake,
    remedies: Vec<Remedy>,
    leeway: Leeway,
    wait: Option<WaitId>,
    resend: Option<Resend>,
}

/// What settling a request has found.
pub(in crate::watch) struct Answered<'a> {
    pub request: &'a SentRequest,
    pub observation: &'a Observation,
    pub outcome: &'a Outcome,
    /// The request's record with its corrections.
    pub record: Record,
    /// Whether the server cleared what we steered it to, if we did.
    pub is_as_steered: bool,
}

impl Leeway {
    /// The bets that are running may go on.
    pub fn forbid_new(&mut self, reason: Reason) {
        self.may_begin_long = false;
        if self.restraint == Restraint::None {
            self.restraint = Restraint::NothingNew(reason);
        }
    }

    pub fn forbid_all(&mut self, reason: Reason) {
        self.may_add_marks = false;
        self.may_begin_long = false;
        self.may_stay_long = false;
        self.restraint = Restraint::NothingByProvider(reason);
    }
}

impl Keeper {
    /// `conversation` is that of the request before, if there is one.
    pub fn leeway(
        &self,
        outline: &Outline,
        contents: &Contents,
        conversation: Option<u64>,
        sender: &Sender,
        options: &Options,
    ) -> Leeway {
        let request = outline.request;
        let now = options.at.as_second();
        let model = &outline.sizes.counter.model;
        let venue = Venue { host: sender.host.clone(), model: model.name.clone() };
        let terms = Terms::of(model, &outline.sizes.counter.catalogue);
        let keeps_cache = self.keeps_cache && request.api().has_own_marks() && terms.can_be_retimed();
        let may = |remedy: Remedy| keeps_cache && !self.is_stopped(remedy, &venue, now);

        // Agents ask for titles and summaries on the side. Those requests have no tools, and other habits.
        let audience = of_all([Text::Plain(&sender.user).fingerprint(), request.tools.is_empty().into()]);
        let slot = outline.sizes.items[0].identity().slot;
        let preamble = of_all([Text::Plain(&sender.host).fingerprint(), contents.model, slot]);
        let sighting = self.preambles.get(&preamble);
        let sighting = sighting.filter(|sighting| now - sighting.second < terms.usual_seconds(Lifetime::Short));
        let was_preamble_cached = sighting.is_some_and(|sighting| sighting.was_cached);
        self.preambles.insert(preamble, Sighting { second: now, was_cached: was_preamble_cached });

        if keeps_cache && conversation.is_some() && !request.tools.is_empty() {
            if !sender.has_api_key {
                self.notice(NO_KEY);
            } else if request.api() == Api::BedrockConverse {
                self.notice(NO_PING_ON_CONVERSE);
            } else if !request.caching.allows_a_ping {
                self.notice(NO_PING);
            }
        }
        let has_set_lifetime = options.mark_lifetime.is_some();
        let may_be_long = !has_set_lifetime && may(Remedy::Lifetime);
        let is_stopped = outline.sizes.is_steered && self.is_stopped(Remedy::ProviderClearing, &venue, now);
        let suspects = conversation.and_then(|conversation| self.suspects.remove(&conversation));
        let mut leeway = Leeway {
            pauses: keeps_cache.then(|| self.lessons.of(audience)),
            can_ping: sender.has_api_key && request.caching.allows_a_ping && may(Remedy::Pings),
            has_known_preamble: sighting.is_some(),
            may_add_marks: may(Remedy::Marks) && !self.self_marking.contains_key(&venue.subject(Remedy::Marks)),
            may_begin_long: may_be_long,
            may_stay_long: may_be_long,
            restraint: if is_stopped { Restraint::NothingByProvider(Reason::Stopped) } else { options.restraint },
            venue,
            audience,
            preamble,
            was_preamble_cached,
            has_set_lifetime,
            suspects: suspects.map(|(_, remedies)| remedies).unwrap_or_default(),
            at: options.at,
        };
        if !leeway.suspects.is_empty() {
            leeway.forbid_all(Reason::Stopped);
        }
        leeway
    }

    /// Stakes the most that a prepared request could lose. `None` if the margin does not bear that.
    pub fn cover(self: &Arc<Self>, prepared: &Prepared, leeway: &Leeway, request: &Request) -> Option<Cover> {
        let sent = &prepared.sent;
        let forecast = &sent.forecast;
        let is_long = forecast.is_retimed() && !leeway.has_set_lifetime;
        // A request that would not fit its window has no untouched bill to stay below.
        let prunes = prepared.clears_anew && !sent.is_steered && prepared.reason != Reason::Window;
        let in_play = [
            (Remedy::Marks, forecast.added_marks().next().is_some()),
            (Remedy::Lifetime, is_long),
            (Remedy::ProviderClearing, sent.is_steered),
        ];
        let remedies: Vec<Remedy> = in_play.into_iter().filter_map(|(remedy, is_on)| is_on.then_some(remedy)).collect();

        let risk = match forecast.tariff.dollars_a_token() {
            Some(dollars_a_token) if prunes || !remedies.is_empty() => {
                risk(prepared, is_long, request, dollars_a_token)
            }
            None if !remedies.is_empty() => {
                self.note_missing_prices(&leeway.venue);
                return None;
            }
            // Without prices, pruning still keeps its own promise, which is in tokens.
            Some(_) | None => Risk::default(),
        };
        let expected_loss = sent.expected_loss().and_then(|loss| loss.to_f64()).map_or(0.0, f64::abs);
        Some(Cover { stake: self.stake(risk, expected_loss, forecast.now)?, remedies })
    }

    /// Notes that the request is sent as it was prepared.
    pub fn place(
        self: &Arc<Self>,
        cover: Cover,
        leeway: Leeway,
        prepared: &Prepared,
        request: &Request,
        sender: &Sender,
    ) -> Bet {
        let sent = &prepared.sent;
        let arrival = Arrival {
            conversation: sent.record.0.conversation,
            audience: leeway.audience,
            request: &sent.forecast,
            at: leeway.at,
            is_first: sent.previous.is_none(),
            // Before the provider took 0, clients kept their caches alive with a limit of 1.
            is_clients_ping: request.most_output.is_some_and(|tokens| tokens <= 1),
        };
        let wait = leeway.pauses.as_ref().map(|_| locked(&self.waits).arrive(&arrival, &self.lessons));
        let resend = (leeway.can_ping && !sent.forecast.prompts.sent.marks.is_empty()).then(|| Resend {
            body: prepared.body.clone().unwrap_or_else(|| request.body.to_vec().into()),
            needs_beta_header: prepared.needs_beta_header,
            sender: sender.clone(),
            most_output: request.most_output,
        });
        Bet { keeper: Arc::downgrade(self), stake: cover.stake, remedies: cover.remedies, leeway, wait, resend }
    }
}

fn risk(prepared: &Prepared, is_long: bool, request: &Request, dollars_a_token: f64) -> Risk {
    let sent = &prepared.sent;
    let Comparison { prompts, terms, tariff, now, .. } = &sent.forecast;
    // Which service answers is known only afterwards, so a request for speed is taken for the dearest.
    let factors = sent.model.price_factors.values().filter(|_| request.caching.settings.speed != 0);
    let factor = factors.filter_map(|factor| factor.to_f64()).fold(1.0, f64::max);
    let dollars = |bill| tariff.weight(bill) * dollars_a_token * factor;

    let at_once = (dollars(sent.forecast.bill_at_worst()) - dollars(sent.forecast.bills_to_book().untouched)).max(0.0);

    let warm = prompts.untouched.warm_bill(terms);
    let retreat =
        if is_long || sent.is_steered { dollars(prompts.untouched.bill(None, terms)) - dollars(warm) } else { 0.0 };
    let hit = sent.forecast.hit_items().sent;
    let is_new = prepared.clears_anew || hit.is_none() || (is_long && hit == Some(0));
    Risk {
        at_once,
        conversation: Some(sent.record.0.conversation),
        later: if is_new { at_once + HEADROOM * retreat } else { retreat },
        until: now + terms.usual_seconds(prompts.untouched.last_lifetime()),
    }
}

/// A stake, and the remedies in the request that the provider may take amiss.
pub(in crate::watch) struct Cover {
    stake: Stake,
    remedies: Vec<Remedy>,
}

impl Cover {
    /// For a request that is prepared anew.
    pub fn withdraw(self) {
        self.stake.withdraw();
    }
}

impl Bet {
    pub fn has_remedies(&self) -> bool {
        !self.remedies.is_empty()
    }

    /// For a request that was not billed. If it `may_be_our_fault`, the conversation's next one goes without bets.
    pub fn withdraw(self, conversation: u64, may_be_our_fault: bool) {
        if let Some(keeper) = self.keeper.upgrade().filter(|_| may_be_our_fault) {
            let mut purse = locked(&keeper.purse);
            let account = purse.account(self.leeway.at.as_second());
            let trust = |remedy: &Remedy| account.trust(self.leeway.venue.subject(*remedy));
            let least = self.remedies.iter().map(trust).min();
            let least_trusted = self.remedies.iter().copied().filter(|remedy| Some(trust(remedy)) == least);
            keeper.suspects.insert(conversation, least_trusted.collect());
        }
        self.stake.withdraw();
    }

    pub fn settle(self, answered: Answered) {
        let Some(keeper) = self.keeper.upgrade() else { return };
        let findings = self.findings(&answered);
        let Self { stake, leeway, wait, resend, .. } = self;
        let Answered { request, observation, outcome, record, .. } = answered;
        stake.settle(outcome.cost_usd.or(outcome.input_cost_usd), outcome.saved_usd);
        for (remedy, finding) in findings {
            keeper.judge(remedy, &leeway.venue, finding, leeway.at.as_second());
        }

        let real = observation.bills.sent;
        let comparison = &observation.comparison;
        if comparison.prompts.untouched.marks.len() > request.forecast.prompts.untouched.marks.len() {
            keeper.self_marking.insert(leeway.venue.subject(Remedy::Marks), ());
        }
        if let Some(wait) = wait.filter(|_| real.cached() > 0) {
            if comparison.prompts.sent.has_mark_at(0) {
                keeper.preambles.insert(leeway.preamble, Sighting { second: comparison.now, was_cached: true });
            }
            let written_again = request.previous.as_ref().filter(|previous| comparison.now >= previous.0.cached.expiry);
            let written_again = written_again.map_or(0, |previous| previous.0.cached.tokens.saturating_sub(real.read));
            keeper
                .lessons
                .note(leeway.audience, |pauses| pauses.note_request(real.written().saturating_sub(written_again)));

            let mut waits = locked(&keeper.waits);
            waits.begin(wait, real.cached(), outcome.usage.has_called);
            // A ping on the schedule of the long lifetime would come far too late for an entry that got the short one.
            let asks_for_long = comparison.prompts.sent.last_lifetime() == Lifetime::Long;
            let resend = resend.filter(|_| !(asks_for_long && real.written_short > 0));
            if let Some((resend, upkeep)) = resend.zip(Upkeep::of(comparison, request.worth_of_cold)) {
                let warm = Warm {
                    resend,
                    upkeep,
                    record,
                    request: comparison.clone(),
                    model: request.model.clone(),
                    usage: outcome.usage.of_answering_model(),
                    venue: leeway.venue,
                    used_at: leeway.at,
                };
                waits.keep(wait, warm.into());
            }
        }
        keeper.tend(leeway.at);
    }

    fn findings(&self, answered: &Answered) -> Vec<(Remedy, Finding)> {
        let &Answered { request, observation, is_as_steered, .. } = answered;
        let mut findings: Vec<_> = self.leeway.suspects.iter().map(|&remedy| (remedy, Finding::Refused)).collect();
        if request.is_steered && !is_as_steered {
            findings
                .push((Remedy::ProviderClearing, Finding::Failed("the provider did not clear what it was asked to")));
            return findings;
        }
        let Comparison { now, terms, .. } = &request.forecast;
        let is_long_expired =
            |previous: &Record| now - previous.0.cached.expiry >= terms.usual_seconds(Lifetime::Short);
        let has_outlasted = observation.has_outlasted && request.previous.as_ref().is_some_and(is_long_expired);
        if has_outlasted && self.leeway.pauses.is_some() {
            findings.extend([Remedy::Pings, Remedy::Lifetime].map(|remedy| (remedy, Finding::Needless)));
        }
        let real = observation.bills.sent;
        if self.remedies.contains(&Remedy::Lifetime) && real.written_short > 0 && real.written_long == 0 {
            findings.push((Remedy::Lifetime, Finding::Failed("the provider reported no write of the long lifetime")));
            return findings;
        }

        // Requests that share only a preamble may be sent at once, and then none can read what another writes.
        let expected = request.forecast.hits.sent.filter(|hit| hit.is_sure);
        let expected = expected
            .filter(|hit| if hit.item == 0 { self.leeway.was_preamble_cached } else { request.previous.is_some() });
        let Some(expected) = expected else { return findings };
        let has_cleared_before =
            request.forecast.blocks[..=expected.item].iter().any(|block| block.cleared_tokens.is_some());
        let needs_our_mark = request.forecast.hit_items().untouched < Some(expected.item);
        let relied_on = [
            request.kept_by().filter(|&remedy| remedy == Remedy::Pings || self.remedies.contains(&remedy)),
            (request.is_steered && has_cleared_before).then_some(Remedy::ProviderClearing),
            (needs_our_mark && self.remedies.contains(&Remedy::Marks)).then_some(Remedy::Marks),
        ];
        let mut relied_on = relied_on.into_iter().flatten();
        if observation.has_lost_an_entry {
            // The first is the boldest, and so the likeliest cause.
            findings.extend(relied_on.next().map(|remedy| (remedy, Finding::Failed(CACHE_WAS_GONE))));
        } else {
            findings.extend(relied_on.map(|remedy| (remedy, Finding::Worked)));
        }
        findings
    }
}
