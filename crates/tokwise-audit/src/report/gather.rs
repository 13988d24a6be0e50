//! Adds up threads into an audit.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jiff::tz::TimeZone;
use tokwise::Tokwise;

use super::advice::Advisor;
use super::remedies::Remedies;
use super::rows::Rows;
use super::spending::Spending;
use super::{Audit, Conversation, Detail, NotInTranscript, Period, Totals};
use crate::called::Called;
use crate::habits::Habits;
use crate::history::History;
use crate::misses::{self, Booked, Miss};
use crate::prices::{Priced, Tariffs};
use crate::replay::Recording;
use crate::thread::{Aside, Purpose, Request, Thread};
use crate::{Options, burdens};

/// What holds for all threads of an audit.
pub(crate) struct Context<'a> {
    pub tokwise: &'a Tokwise,
    pub options: &'a Options,
    pub zone: TimeZone,
    pub booked: Booked<'a>,
    pub called: Called,
}

/// A thread, with what every part of the report needs to know of it.
pub(super) struct Examined<'a> {
    pub thread: &'a Thread,
    pub history: &'a History,
    pub tariffs: &'a Tariffs<'a>,
    /// For each of the requests that sent the history.
    pub misses: &'a [Option<Miss>],
    pub charges: &'a [Charge<'a>],
    pub unpriced: &'a Unpriced,
}

/// A request that counts, with its price.
pub(super) struct Charge<'a> {
    pub request: &'a Request,
    /// Its place among the requests that sent the history. A side request has a purpose instead.
    pub index: Option<usize>,
    pub purpose: Option<Purpose>,
    pub priced: Priced<'a>,
    pub totals: Totals,
}

#[derive(Default)]
pub(crate) struct Gathered {
    rows: Rows,
    spending: Spending,
    remedies: Remedies,
    advisor: Advisor,
    unpriced: Unpriced,
    conversations: Vec<Conversation>,
}

/// The tokens that have no price, by the reason.
#[derive(Default)]
pub(super) struct Unpriced(BTreeMap<String, u64>);

impl Unpriced {
    fn of(charges: &[Charge]) -> Self {
        let mut unpriced = Self::default();
        for Charge { priced, totals, .. } in charges {
            priced.unpriced_because.iter().for_each(|because| unpriced.add(because.clone(), totals.unpriced_tokens));
        }
        unpriced
    }

    fn add(&mut self, because: String, tokens: u64) {
        *self.0.entry(because).or_default() += tokens;
    }

    fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|(because, &tokens)| self.add(because.clone(), tokens));
    }

    /// The one with the most tokens is first.
    pub fn reasons(&self) -> Vec<String> {
        let mut reasons: Vec<_> = self.0.iter().collect();
        reasons.sort_by_key(|&(_, tokens)| Reverse(tokens));
        reasons.into_iter().map(|(because, _)| because.clone()).collect()
    }
}

impl Gathered {
    pub fn add(&mut self, thread: &Thread, habits: Option<&Habits>, context: &Context) {
        if thread.counted_requests().next().is_none() && thread.not_in_transcript.is_empty() {
            return;
        }
        let Context { tokwise, options, .. } = *context;
        let tariffs = Tariffs::of(thread, tokwise.catalogue());
        let history = History::of(thread, tokwise.catalogue());
        let price = |request: &Request| tariffs.price(request.model, &request.figures, request.at, Some(1));
        let priced: Vec<Priced> = thread.requests.iter().map(price).collect();
        let misses = misses::find(thread, &priced, &context.booked);
        let charges = charges(thread, &priced, &tariffs);
        let unpriced = Unpriced::of(&charges);
        let examined = Examined {
            thread,
            history: &history,
            tariffs: &tariffs,
            misses: &misses,
            charges: &charges,
            unpriced: &unpriced,
        };

        for charge in &charges {
            options.by.into_iter().for_each(|by| self.rows.add(by, thread, charge, &context.zone));
        }
        self.unpriced.merge(&unpriced);
        if options.only_totals {
            return self.conversations.push(Conversation::of(&examined, None));
        }

        let burdens = burdens::of(thread, &history, &priced, &misses);
        let mut spending = Spending::default();
        for Charge { request, index, purpose, priced, .. } in &charges {
            match *purpose {
                Some(purpose) => spending.add_aside(purpose, &request.figures, priced),
                None => spending.add_output(&request.figures, priced),
            }
            index.and_then(|index| misses[index]).into_iter().for_each(|miss| spending.add_miss(miss));
        }
        spending.add_parts(thread, &history.parts, &burdens, &context.called);

        let replayed = Recording { thread, history: &history, priced: &priced, habits, tokwise }.replay();
        replayed.iter().for_each(|replayed| self.remedies.add(replayed, habits));
        let mut advisor = Advisor::default();
        advisor.add(&examined, replayed.as_ref(), &spending, context);
        let detail = options.with_details.then(|| Detail::of(&examined, &burdens, &spending, &advisor, context));
        self.advisor.merge(advisor);
        self.conversations.push(Conversation::of(&examined, detail));
        self.spending.merge(spending);
    }

    pub fn merge(mut self, other: Self) -> Self {
        self.unpriced.merge(&other.unpriced);
        self.rows.merge(other.rows);
        self.spending.merge(other.spending);
        self.remedies.merge(other.remedies);
        self.advisor.merge(other.advisor);
        self.conversations.extend(other.conversations);
        self
    }

    /// What only the files tell is left empty.
    pub fn finish(mut self, context: &Context) -> Audit {
        let mut totals = Totals::default();
        self.conversations.iter().for_each(|conversation| totals.add(&conversation.totals));
        totals.cost_usd = totals.cost_usd.map(|cost| cost.normalize());
        self.conversations
            .sort_by_key(|conversation| Reverse((conversation.totals.cost_usd, conversation.totals.input_tokens)));
        let unwritten = self.conversations.iter().filter_map(|conversation| conversation.not_in_transcript.clone());
        let (advice, no_help) = self.advisor.finish(totals.cost_usd.unwrap_or_default());
        Audit {
            period: Period {
                since: context.options.since,
                until: context.options.until,
                first_request: self.conversations.iter().filter_map(|conversation| conversation.started).min(),
                last_request: self.conversations.iter().filter_map(|conversation| conversation.ended).max(),
                newest_request: None,
            },
            chosen_conversation: None,
            totals,
            unpriced_because: self.unpriced.reasons(),
            not_in_transcript: unwritten.reduce(NotInTranscript::plus),
            skipped_lines: 0,
            unread_files: Vec::new(),
            prices_of: context.tokwise.catalogue().date(),
            rows: self.rows.in_order(),
            breakdown: self.spending.breakdown.dearest_first(),
            causes: self.spending.causes.dearest_first(),
            mcp_servers: self.spending.by_mcp_server().dearest_first(),
            commands: self.spending.commands.dearest_first(),
            unused_tools: self.spending.unused_tools.dearest_first(),
            dearest_results: self.spending.dearest_results,
            reread_files: self.spending.reread_files,
            advice,
            no_help,
            remedies: self.remedies.best_first(),
            limits: Vec::new(),
            is_subscriber: self.remedies.is_subscriber,
            reported_input_usd: self.remedies.reported,
            replayed_input_usd: self.remedies.replayed,
            conversations: self.conversations,
        }
    }
}

/// `priced` has the prices of the requests that sent the history.
fn charges<'a>(thread: &'a Thread, priced: &[Priced<'a>], tariffs: &'a Tariffs) -> Vec<Charge<'a>> {
    let own = |(index, request): (usize, &'a Request)| {
        let priced = priced[index].clone();
        let totals = Totals::of(&request.figures, priced.cost, 1, false);
        Charge { request, index: Some(index), purpose: None, priced, totals }
    };
    let aside = |&Aside { purpose, ref request }: &'a Aside| {
        let number = if let Purpose::Sum(number) = purpose { number } else { Some(1) };
        let priced = tariffs.price(request.model, &request.figures, request.at, number);
        let requests = if purpose == Purpose::Pass { 0 } else { number.unwrap_or(1) };
        let totals = Totals::of(&request.figures, priced.cost, requests, number != Some(1));
        Charge { request, index: None, purpose: Some(purpose), priced, totals }
    };
    let requests = thread.requests.iter().enumerate().filter(|(_, request)| request.counts);
    requests.map(own).chain(thread.asides.iter().filter(|aside| aside.request.counts).map(aside)).collect()
}
