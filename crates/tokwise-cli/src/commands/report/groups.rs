//! The ways from a day, a project, a model, an agent or a cause to its conversations.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;
use tokwise::grouped;
use tokwise_audit::{Audit, Cause, Conversation, Row, Totals, title_of_agent};

use crate::commands::audit::tables;
use crate::commands::audit::words::{self, Amount, float};
use crate::output::{UNKNOWN, plain};
use crate::sections::{Line, Link, Section};

const MOST_ROWS: usize = 6;

#[derive(Serialize)]
struct Group {
    /// Such as `Day`.
    kind: &'static str,
    name: String,
    cost: String,
    /// The places of its conversations among all, dearest first, and what each one cost within the group.
    members: Vec<usize>,
    costs: Vec<String>,
}

#[derive(Default, Serialize)]
pub struct Groups(Vec<Group>);

/// A group's name and totals, and its place among all groups.
pub struct Summed {
    pub key: Option<String>,
    pub totals: Totals,
    pub conversations: usize,
    pub place: usize,
}

impl Groups {
    /// Adds a group for each of the audit's causes, and returns their places.
    pub fn by_cause(&mut self, audit: &Audit) -> Vec<usize> {
        let mut members: BTreeMap<_, Vec<(usize, Amount)>> = BTreeMap::new();
        for (place, conversation) in audit.conversations.iter().enumerate() {
            for cause in conversation.detail.iter().flat_map(|detail| &detail.breakdown) {
                members.entry((cause.kind, cause.name.clone())).or_default().push((place, cause.into()));
            }
        }
        let add = |cause: &Cause| {
            let members = members.remove(&(cause.kind, cause.name.clone())).unwrap_or_default();
            self.add("Cause", cause.to_string(), cause.into(), members, Amount::estimate)
        };
        audit.breakdown.iter().map(add).collect()
    }

    pub fn by_day(&mut self, audit: &Audit) -> Vec<Summed> {
        self.by("Day", audit, |conversation| keyed(conversation.detail.iter().flat_map(|detail| &detail.days)))
    }

    pub fn by_model(&mut self, audit: &Audit) -> Vec<Summed> {
        self.by("Model", audit, |conversation| keyed(conversation.detail.iter().flat_map(|detail| &detail.models)))
    }

    pub fn by_project(&mut self, audit: &Audit) -> Vec<Summed> {
        self.by("Project", audit, |conversation| vec![(conversation.project.as_deref(), &conversation.totals)])
    }

    pub fn by_agent(&mut self, audit: &Audit) -> Vec<Summed> {
        self.by("Agent", audit, |conversation| vec![(Some(title_of_agent(conversation.agent)), &conversation.totals)])
    }

    /// The groups come in the order of their keys.
    fn by(&mut self, kind: &'static str, audit: &Audit, shares: fn(&Conversation) -> Vec<Share>) -> Vec<Summed> {
        let mut members: BTreeMap<Option<&str>, Vec<(usize, &Totals)>> = BTreeMap::new();
        for (place, conversation) in audit.conversations.iter().enumerate() {
            shares(conversation)
                .into_iter()
                .for_each(|(key, totals)| members.entry(key).or_default().push((place, totals)));
        }
        let add = |(key, members): (Option<&str>, Vec<(usize, &Totals)>)| {
            let totals = words::together(members.iter().map(|&(_, totals)| totals));
            let amounts = members.iter().map(|&(place, totals)| (place, totals.into())).collect();
            let place = self.add(kind, key.unwrap_or(UNKNOWN).into(), (&totals).into(), amounts, Amount::exact);
            Summed { key: key.map(Into::into), totals, conversations: members.len(), place }
        };
        members.into_iter().map(add).collect()
    }

    fn add(
        &mut self,
        kind: &'static str,
        name: String,
        cost: Amount,
        mut members: Vec<(usize, Amount)>,
        in_words: fn(Amount) -> String,
    ) -> usize {
        let Self(groups) = self;
        members.sort_by_key(|(_, amount)| Reverse(amount.usd));
        let (members, costs) = members.into_iter().map(|(place, amount)| (place, in_words(amount))).unzip();
        groups.push(Group { kind, name: plain(name), cost: in_words(cost), members, costs });
        groups.len() - 1
    }
}

/// A key, and what a conversation spent under it.
type Share<'c> = (Option<&'c str>, &'c Totals);

fn keyed<'c>(rows: impl Iterator<Item = &'c Row>) -> Vec<Share<'c>> {
    rows.map(|row| (row.key.as_deref(), &row.totals)).collect()
}

/// The groups dearest first. `noun` heads their column.
pub fn table(title: &str, noun: &'static str, mut groups: Vec<Summed>) -> Option<Section> {
    groups.sort_by_key(|group| Reverse((group.totals.cost_usd, group.totals.input_tokens)));
    let largest = float(groups.first()?.totals.cost_usd);
    let line = |name: &str, totals: &Totals| Line::new([name.into(), grouped(totals.requests), words::cost(totals)]);
    let row = |group: &Summed| {
        let line = line(group.key.as_deref().unwrap_or(UNKNOWN), &group.totals);
        line.with_bar(float(group.totals.cost_usd), largest).leading_to(Link::Group(group.place))
    };
    let sum_up = |rest: &[Summed]| {
        let (name, totals) = tables::rest_of(&noun.to_lowercase(), rest.iter().map(|group| &group.totals));
        line(&name, &totals)
    };
    Some(Section::new(title, &[noun, ">Requests", ">Cost"], groups.iter().map(row))?.folded(MOST_ROWS, &groups, sum_up))
}
