//! The audit as text.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use tokwise_audit::{Advice, Audit, By, Conversation, RemedyKind};

use super::close_up::CloseUp;
use super::tables::{self, CONVERSATION_HEADINGS, ShortIds};
use super::words::{self, AdviceWords, Amount};
use crate::limits::CLAUDE_CODE;
use crate::output::{BOLD, DIM, YELLOW, counted, styled};
use crate::sections::Section;

const MAIN_CAUSES: usize = 6;
const MOST_CAUSES: usize = 30;
const MAIN_FILES: usize = 3;
const MAIN_CONVERSATIONS: usize = 3;

pub struct View<'a> {
    pub audit: &'a Audit,
    pub period: String,
    pub zone: TimeZone,
    pub by: Option<By>,
    pub in_detail: bool,
    /// The transcripts are from the usual places, and so the user's own.
    pub is_users_own: bool,
}

impl View<'_> {
    pub fn render(&self) -> String {
        let audit = self.audit;
        let ids = ShortIds::of(&audit.conversations);
        let cost = Amount::from(&audit.totals);
        let text = |section: Option<Section>| section.map(|section| section.for_terminal());
        let mut parts = vec![Some(self.spent()), self.by.and_then(|by| text(self.rows(by, &ids)))];
        if self.in_detail {
            parts.extend([
                text(tables::causes("Where it went", &audit.breakdown, cost, MOST_CAUSES)),
                text(tables::results("The dearest results", &audit.dearest_results, Some(&ids))),
                text(tables::reread_files(&audit.reread_files, Some(&ids))),
                text(tables::commands(&audit.commands, cost)),
                text(tables::unused_tools(&audit.unused_tools, cost)),
                Some(self.advice(audit.advice.iter().collect())),
                self.limits(),
            ]);
        } else if self.by.is_none() {
            let files = &audit.reread_files[..audit.reread_files.len().min(MAIN_FILES)];
            let dearest = &audit.conversations[..audit.conversations.len().min(MAIN_CONVERSATIONS)];
            let more = "More: --last or a conversation's id, --details, --by day|project|model|…, or `tokwise report`.";
            parts.extend([
                text(tables::causes("Where it went", &audit.breakdown, cost, MAIN_CAUSES)),
                text(tables::reread_files(files, Some(&ids))),
                text(self.conversations("The dearest conversations", dearest, &ids)),
                Some(self.advice(main_advice(&audit.advice))),
                self.limits(),
                Some(styled(DIM, more)),
            ]);
        }
        parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n")
    }

    /// The chosen conversation. `None` where none was chosen, or it has no request in the period.
    pub fn render_chosen(&self, is_period_limited: bool) -> Option<String> {
        let audit = self.audit;
        let ids = ShortIds::of(&audit.conversations);
        let is_chosen = |conversation: &&Conversation| Some(&conversation.id) == audit.chosen_conversation.as_ref();
        let (chosen, sub_agents): (Vec<_>, Vec<_>) = audit.conversations.iter().partition(is_chosen);
        let mut parts = Vec::new();
        // A session that was resumed into a second file has two histories under one id.
        for (place, conversation) in chosen.iter().enumerate() {
            let sub_agents = if place == 0 { &sub_agents[..] } else { &[] };
            let close_up = CloseUp::of(conversation, conversation.detail.as_ref()?, sub_agents, &ids, &self.zone);
            let mut head = vec![
                styled(BOLD, format!("Conversation {}", close_up.title)),
                format!("{} {}", styled(BOLD, close_up.cost), close_up.cost_is_for),
            ];
            head.extend(close_up.facts);
            head.extend(is_period_limited.then(|| format!("Only this period is counted: {}", self.period)));
            head.push(styled(DIM, words::prices_note(audit)));
            let caveats = [close_up.caveats, words::caveats_of_reading(audit)].concat();
            head.extend(caveats.iter().map(|caveat| styled(YELLOW, caveat)));
            parts.push(head.join("\n"));
            let contents = close_up.contents.into_iter().map(|it| if self.in_detail { it.unfolded() } else { it });
            parts
                .extend(contents.chain(close_up.events.into_iter().map(Section::unfolded)).map(|it| it.for_terminal()));
            let advice = [advice_lines(&close_up.advice), vec![styled(DIM, close_up.note_on_advice)]];
            parts.push(advice.concat().join("\n"));
        }
        (!parts.is_empty()).then(|| parts.join("\n\n"))
    }

    fn spent(&self) -> String {
        let audit = self.audit;
        let lines = [
            format!("{} {}", styled(BOLD, words::cost(&audit.totals)), words::cost_is_for(audit)),
            self.period.clone(),
            words::traffic(&audit.totals),
            styled(DIM, words::prices_note(audit)),
        ];
        let caveats = words::caveats(audit).into_iter().map(|caveat| styled(YELLOW, caveat));
        lines.into_iter().chain(caveats).collect::<Vec<_>>().join("\n")
    }

    fn rows(&self, by: By, ids: &ShortIds) -> Option<Section> {
        let heading = match by {
            By::Conversation => {
                let section = self.conversations("", &self.audit.conversations, ids)?;
                return Some(section.with_note("To look into one: tokwise audit ID"));
            }
            By::Week => "Week from",
            _ => "",
        };
        tables::rows(self.audit, heading)
    }

    fn conversations(&self, title: &str, conversations: &[Conversation], ids: &ShortIds) -> Option<Section> {
        let rows = conversations.iter().map(|conversation| tables::conversation_line(conversation, ids, &self.zone));
        Section::new(title, &CONVERSATION_HEADINGS, rows)
    }

    fn advice(&self, shown: Vec<&Advice>) -> String {
        let audit = self.audit;
        let mut lines = advice_lines(&shown.iter().copied().map(AdviceWords::of).collect::<Vec<_>>());
        if shown.is_empty() {
            lines.push(words::without_advice(audit).into());
        }
        let hidden = audit.advice.len() - shown.len();
        lines.extend((hidden > 0).then(|| styled(DIM, format!("{} in --details.", counted(hidden, "more way")))));
        lines.extend(words::replay_notes(audit).into_iter().map(|note| styled(DIM, note)));
        if self.in_detail && !audit.no_help.is_empty() {
            lines.push(format!("\n{}", styled(BOLD, "What would have cost more")));
            lines.extend(audit.no_help.iter().map(words::no_help));
        }
        lines.join("\n")
    }

    fn limits(&self) -> Option<String> {
        let audit = self.audit;
        let table =
            tables::limits(&audit.limits, Timestamp::now(), &self.zone, true).map(|section| section.for_terminal());
        let lacks_claudes = self.is_users_own
            && audit.is_subscriber
            && audit.conversations.iter().any(|conversation| conversation.agent == CLAUDE_CODE)
            && audit.limits.iter().all(|limit| limit.agent != CLAUDE_CODE);
        let hint = "Claude Code tells your limits only to its status line: see `tokwise statusline --help`.";
        let lines: Vec<String> = table.into_iter().chain(lacks_claudes.then(|| styled(DIM, hint))).collect();
        (!lines.is_empty()).then(|| lines.join("\n"))
    }
}

fn advice_lines(all: &[AdviceWords]) -> Vec<String> {
    let lines = |advice: &AdviceWords| {
        let dearer = advice.dearer.as_ref().map(|dearer| format!(", and {dearer}")).unwrap_or_default();
        [
            format!("{}: {}{dearer}", advice.title, styled(BOLD, &advice.change)),
            format!("  {}  {}", styled(DIM, &advice.how), advice.text),
            styled(DIM, format!("  {}", advice.assumes)),
        ]
    };
    [styled(BOLD, "What would have helped")].into_iter().chain(all.iter().flat_map(lines)).collect()
}

/// The best of each sort: with the proxy, with a setting, and with another model.
fn main_advice(all: &[Advice]) -> Vec<&Advice> {
    let sort = |advice: &Advice| (advice.needs_proxy, advice.kind == RemedyKind::CheaperModel);
    let mut best: Vec<&Advice> = Vec::new();
    for advice in all {
        if best.iter().all(|better| sort(better) != sort(advice)) {
            best.push(advice);
        }
    }
    best
}
