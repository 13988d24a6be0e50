//! Turns replays into things that a user can do, agent by agent, and keeps apart those that would cost more.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use rust_decimal::Decimal;
use serde::Serialize;
use tokwise::{Host, Model, grouped};

use super::conversation::window_of;
use super::gather::{Charge, Context, Examined};
use super::remedies::{NOTICEABLE, Outcome, percent};
use super::spending::Spending;
use super::{CauseKind, RemedyKind, dollars};
use crate::compaction::{KEPT_TOKENS, SIZE, SUMMARY_TOKENS};
use crate::controls::{Change, Setting, Target};
use crate::prices::float;
use crate::replay::Replayed;
use crate::thread::ModelName;
use crate::{agents, prices};

/// One thing to change for one agent, and what that would have done to the cost.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Advice {
    /// What is changed.
    pub kind: RemedyKind,
    /// The MCP server to drop, or the model to take.
    pub name: Option<String>,
    /// The agent that it is for, such as `claude-code`.
    pub agent: &'static str,
    /// The setting is one for that agent's sub-agents alone.
    pub is_for_sub_agents: bool,
    /// It needs `tokwise run`. Otherwise the client does it by itself.
    pub needs_proxy: bool,
    /// How to turn it on.
    pub setting: Setting,
    /// The estimated change of the cost, net of all that the remedy itself costs. Negative is a saving.
    pub change_usd: Decimal,
    /// The same in percent of the audit's whole cost, as the shares of the causes are.
    pub percent_of_cost: f64,
    /// The conversations that it applies to.
    pub conversations: u64,
    /// Those that it makes dearer.
    pub dearer_conversations: u64,
    /// The share of their calls that would have needed a dropped result. `None` where none is dropped.
    pub needy_percent: Option<f64>,
    /// What the estimate rests on, in sentences for people.
    pub assumes: String,
}

/// It is named as people would say it, without its agent.
impl fmt::Display for Advice {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.kind, &self.name) {
            (RemedyKind::Compaction, _) => write!(formatter, "Compacting at {} tokens", grouped(SIZE)),
            (RemedyKind::DropServer, Some(server)) => write!(formatter, "Dropping the unused MCP server {server}"),
            (RemedyKind::CheaperModel, Some(model)) => write!(formatter, "The cheaper model {model}"),
            (kind, _) if self.is_for_sub_agents => write!(formatter, "{kind} for sub-agents"),
            (kind, _) => kind.fmt(formatter),
        }
    }
}

#[derive(Default)]
pub(super) struct Advisor {
    outcomes: BTreeMap<Proposal, Outcome>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Proposal {
    agent: &'static str,
    kind: RemedyKind,
    name: Option<String>,
    is_for_sub_agents: bool,
    needs_proxy: bool,
    setting: Setting,
}

impl Advisor {
    pub fn add(&mut self, examined: &Examined, replayed: Option<&Replayed>, spending: &Spending, context: &Context) {
        let thread = examined.thread;
        let largest = examined.charges.iter().filter(|charge| charge.index.is_some());
        let Some(largest) = largest.max_by_key(|charge| charge.request.figures.prompt()) else { return };
        let Some(controls) = agents::named(thread.agent).map(|agent| &agent.controls) else { return };
        let model = thread.model_of(largest.request);
        let target = Target {
            model: &model.name,
            provider: &model.provider,
            window: window_of(largest.request, &largest.priced),
            is_sub_agent: thread.is_sub_agent(),
        };
        let is_at_vendor = thread.requests.iter().all(|request| is_vendors_own(thread.model_of(request)));

        let by_setting = |kind: RemedyKind, change: Change| {
            let (name, is_for_sub_agents) = match change {
                Change::DropServer(name) | Change::Model(name) => (Some(name.into()), false),
                Change::LongCache | Change::ShortCache => {
                    let for_parent = (controls.setting)(change, &Target { is_sub_agent: false, ..target });
                    (None, for_parent != (controls.setting)(change, &target))
                }
                Change::CompactAt(_) => (None, false),
            };
            let setting = (controls.setting)(change, &target)?;
            Some(Proposal { agent: thread.agent, kind, name, is_for_sub_agents, needs_proxy: false, setting })
        };
        let by_proxy = |kind: RemedyKind| {
            let program = controls.program.filter(|_| is_at_vendor)?;
            let setting = Setting::in_shell(kind.command()?.replace("AGENT", program));
            Some(Proposal {
                agent: thread.agent,
                kind,
                name: None,
                is_for_sub_agents: false,
                needs_proxy: true,
                setting,
            })
        };

        let paid = replayed.map(|replayed| dollars(replayed.reported)).unwrap_or_default();
        for (kind, outcome) in replayed.into_iter().flat_map(Outcome::of_each) {
            let own_way = match kind {
                RemedyKind::Compaction => by_setting(kind, Change::CompactAt(SIZE)),
                RemedyKind::LongCache => by_setting(kind, Change::LongCache),
                RemedyKind::ShortCache => by_setting(kind, Change::ShortCache),
                _ => None,
            };
            self.note(own_way.or_else(|| by_proxy(kind)), outcome.at_most_saving_from(paid));
        }
        for (kind, server, sum) in spending.breakdown.entries() {
            let is_idle = kind == CauseKind::UnusedTools
                && !server.is_empty()
                && !context.called.has_server(thread.agent, server);
            if let Some(cost) = sum.dollars.filter(|_| is_idle) {
                self.note(
                    by_setting(RemedyKind::DropServer, Change::DropServer(server)),
                    Outcome::of(cost, Decimal::ZERO),
                );
            }
        }
        // A sub-agent may have a model of its own, which the setting would not change.
        if is_at_vendor && !thread.is_sub_agent() {
            for (cheaper, outcome) in on_cheaper_models(examined, context) {
                self.note(by_setting(RemedyKind::CheaperModel, Change::Model(cheaper)), outcome);
            }
        }
    }

    fn note(&mut self, proposal: Option<Proposal>, outcome: Outcome) {
        proposal.into_iter().for_each(|proposal| self.outcomes.entry(proposal).or_default().add(outcome));
    }

    pub fn merge(&mut self, other: Self) {
        other.outcomes.into_iter().for_each(|(proposal, outcome)| self.note(Some(proposal), outcome));
    }

    /// What would have helped, best first, and what would have cost more. A cheaper model gives other answers, so it
    /// comes after all that keep the model.
    pub fn finish(&self, cost: Decimal) -> (Vec<Advice>, Vec<Advice>) {
        let noticeable = NOTICEABLE * float(Some(cost));
        let is_worth_telling = |(proposal, outcome): &(&Proposal, &Outcome)| {
            let change = float(Some(outcome.change()));
            let is_as_good = |simpler: &RemedyKind| {
                self.change_of(proposal.agent, *simpler).is_some_and(|other| other < change + noticeable)
            };
            change.abs() > noticeable && !proposal.kind.simpler_ones().iter().any(is_as_good)
        };
        let told = self.outcomes.iter().filter(is_worth_telling);
        let mut all: Vec<Advice> = told.map(|(proposal, outcome)| advice(proposal.clone(), outcome, cost)).collect();
        all.sort_by_key(|advice| (advice.kind == RemedyKind::CheaperModel, advice.change_usd));
        // An agent has one setting for its model, so only the best is of use.
        let mut have_a_model = BTreeSet::new();
        all.retain(|advice| advice.kind != RemedyKind::CheaperModel || have_a_model.insert(advice.agent));
        all.into_iter().partition(|advice| advice.change_usd < Decimal::ZERO)
    }

    fn change_of(&self, agent: &str, kind: RemedyKind) -> Option<f64> {
        let (_, outcome) = self.outcomes.iter().find(|(other, _)| other.agent == agent && other.kind == kind)?;
        Some(float(Some(outcome.change())))
    }
}

/// `tokwise run` stands in only for the vendors' own servers, and only there do models go by the vendors' names.
fn is_vendors_own(model: &ModelName) -> bool {
    // That is the name of ChatGPT's login in pi.
    let provider = model.provider.trim_end_matches("-codex");
    provider.is_empty() || Host::named(provider).is_some_and(Host::is_vendor)
}

/// The thread's requests at the prices of each model's cheaper relative. One that could not take them all is left out.
fn on_cheaper_models<'c>(examined: &Examined, context: &Context<'c>) -> impl Iterator<Item = (&'c str, Outcome)> {
    let catalogue = context.tokwise.catalogue();
    let mut relatives: BTreeMap<u16, Option<&Model>> = BTreeMap::new();
    let mut bills: BTreeMap<&str, Option<(Decimal, Decimal)>> = BTreeMap::new();
    for Charge { request, priced, .. } in examined.charges.iter().filter(|charge| charge.index.is_some()) {
        let relative = *relatives.entry(request.model).or_insert_with(|| catalogue.cheaper_than(priced.model()?));
        let Some((relative, cost)) = relative.zip(priced.cost) else { continue };
        let has_room = relative.max_input().is_some_and(|window| request.figures.prompt() <= window);
        let other_cost = prices::cost_on(relative, &request.figures, priced.day, catalogue).filter(|_| has_room);
        let sums = bills.entry(&relative.name).or_insert(Some(Default::default()));
        *sums = sums.zip(other_cost).map(|((before, after), other_cost)| (before + cost, after + other_cost));
    }
    bills.into_iter().filter_map(|(model, sums)| sums.map(|(before, after)| (model, Outcome::of(before, after))))
}

fn advice(proposal: Proposal, outcome: &Outcome, cost: Decimal) -> Advice {
    let Proposal { agent, kind, name, is_for_sub_agents, needs_proxy, setting } = proposal;
    Advice {
        kind,
        name,
        agent,
        is_for_sub_agents,
        needs_proxy,
        setting,
        change_usd: outcome.change(),
        percent_of_cost: percent(outcome.change(), cost),
        conversations: outcome.conversations,
        dearer_conversations: outcome.dearer_conversations,
        needy_percent: outcome.needy_percent(kind),
        assumes: assumptions(kind, outcome),
    }
}

fn assumptions(kind: RemedyKind, outcome: &Outcome) -> String {
    let repeats = kind.drops_results().then(|| {
        let how_often = outcome.needy_percent(kind).map(|percent| format!(" ({percent:.2}% of calls)"));
        let how_often = how_often.unwrap_or_default();
        format!("The agent repeats a call where it needs a dropped result{how_often}, and loses nothing else.")
    });
    let pings = kind.keeps_warm().then_some(match outcome.subscribers_conversations {
        0 => "Pings keep the cache through pauses, and their cost is included. They need an API key.",
        all if all == outcome.conversations => "A subscription allows no pings, so only marks and lifetimes change.",
        _ => "Pings keep the cache through pauses, and their cost is included. A subscription gets none.",
    });
    let own = match kind {
        RemedyKind::Compaction => Some(format!(
            "Each summary takes {} tokens to write, and the history starts anew with {}.",
            grouped(SUMMARY_TOKENS),
            grouped(KEPT_TOKENS)
        )),
        RemedyKind::LongCache | RemedyKind::ShortCache => Some("You go on pausing as you did.".into()),
        RemedyKind::DropServer => Some("You go on without it: none of its tools was called in this period.".into()),
        RemedyKind::CheaperModel => Some(
            "It replaces only its dearer relative, in conversations that fit its window, and needs as many tokens. \
             Whether its work is as good cannot be seen."
                .into(),
        ),
        _ => None,
    };
    own.into_iter().chain(pings.map(Into::into)).chain(repeats).collect::<Vec<_>>().join(" ")
}
