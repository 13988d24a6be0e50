//! Puts the page together. The template writes the first screen, which needs no script; the script draws the rest
//! from the data in the page. Both write every name as text.

use std::sync::LazyLock;

use anyhow::Result;
use askama::Template;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use serde::Serialize;
use sha2::{Digest, Sha256};
use tokwise::grouped;
use tokwise_audit::{Audit, CauseKind, LAYERS, Limit};

use super::books::{self, Books};
use super::close_ups;
use super::groups::{self, Groups, Summed};
use crate::commands::audit::nothing::Nothing;
use crate::commands::audit::tables::{self, CONVERSATION_HEADINGS, ShortIds};
use crate::commands::audit::words::{self, AdviceWords, Amount, float};
use crate::commands::savings;
use crate::output::counted;
use crate::sections::{Line, Section, Tone};

const MAIN_CAUSES: usize = 5;
const MAIN_REMEDIES: usize = 4;
const STYLE: &str = include_str!("../../../templates/report/page.css");
/// Each comes after those that it imports.
const MODULES: [&str; 6] = [
    include_str!("../../../templates/report/elements.js"),
    include_str!("../../../templates/report/tables.js"),
    include_str!("../../../templates/report/plot.js"),
    include_str!("../../../templates/report/days.js"),
    include_str!("../../../templates/report/window.js"),
    include_str!("../../../templates/report/views.js"),
];

/// The modules as one, which then needs no imports.
static SCRIPT: LazyLock<String> = LazyLock::new(|| {
    let lines = MODULES.iter().flat_map(|module| module.lines()).filter(|line| !line.starts_with("import "));
    lines.collect::<Vec<_>>().join("\n")
});

#[derive(Template, Default)]
#[template(path = "report/page.html")]
pub struct Page {
    pub period: String,
    headline: Option<Figure>,
    /// The ledger's net saving.
    saving: Option<Figure>,
    causes: Vec<CauseBar>,
    /// The causes' shares are then of a part only.
    is_partly_priced: bool,
    /// The row for the causes beyond the main ones.
    rest_of_causes: Option<Line>,
    advice: Vec<AdviceWords>,
    without_advice: &'static str,
    no_help: Vec<String>,
    replay_notes: Vec<String>,
    traffic: Option<String>,
    pub caveats: Vec<String>,
    /// What to do where there is nothing to show.
    guidance: Vec<String>,
    data: Data,
}

struct Figure {
    amount: String,
    meaning: String,
    class: &'static str,
}

struct CauseBar {
    name: String,
    cost: String,
    share: String,
    /// Of the dearest cause.
    percent: u32,
    is_miss: bool,
    group: usize,
}

/// What the script reads. `templates/report/data.d.ts` has the same for its side.
#[derive(Default, Serialize)]
struct Data {
    prices_note: String,
    days: Vec<Day>,
    limits: Option<Section>,
    /// The tables of days, projects, models and agents.
    ways_in: Vec<Section>,
    /// The dearest results, files and commands.
    findings: Vec<Section>,
    conversations: Option<Section>,
    groups: Groups,
    layers: &'static [&'static str],
    packs: Vec<String>,
    pack_size: usize,
    days_through_proxy: Vec<Day>,
    savings: Vec<Section>,
    places: Option<Section>,
}

#[derive(Serialize)]
pub struct Day {
    date: Date,
    /// `None` where none of its requests has a price.
    usd: Option<f64>,
    has_unpriced: bool,
    cost: String,
    /// Such as `12 requests`.
    extent: String,
    group: Option<usize>,
}

impl Day {
    pub fn new(date: &str, cost: Amount, extent: String, group: Option<usize>) -> Option<Self> {
        let usd = cost.usd.is_some().then(|| float(cost.usd));
        Some(Self { date: date.parse().ok()?, usd, has_unpriced: cost.has_unpriced, cost: cost.exact(), extent, group })
    }
}

impl Page {
    pub fn new(period: String) -> Self {
        Self { period, ..Self::default() }
    }

    pub fn add_audit(&mut self, audit: &Audit, zone: &TimeZone) -> Result<()> {
        let totals = &audit.totals;
        self.headline = Some(Figure { amount: words::cost(totals), meaning: words::cost_is_for(audit), class: "" });
        self.traffic = Some(words::traffic(totals));
        self.data.prices_note = words::prices_note(audit);
        self.caveats = words::caveats(audit);
        self.add_causes(audit);
        self.is_partly_priced = Amount::from(totals).is_partly_priced();
        self.advice = audit.advice.iter().map(AdviceWords::of).collect();
        self.without_advice = words::without_advice(audit);
        self.no_help = audit.no_help.iter().map(words::no_help).collect();
        self.replay_notes = words::replay_notes(audit);

        let data = &mut self.data;
        let days = data.groups.by_day(audit);
        let day = |Summed { key, totals, conversations, place }: &Summed| {
            let extent =
                format!("{} in {}", counted(totals.requests, "request"), counted(*conversations, "conversation"));
            Day::new(key.as_ref()?, totals.into(), extent, Some(*place))
        };
        data.days = days.iter().filter_map(day).collect();
        let ways_in = [
            groups::table("The dearest days", "Day", days),
            groups::table("Projects", "Project", data.groups.by_project(audit)),
            groups::table("Models", "Model", data.groups.by_model(audit)),
            groups::table("Agents", "Agent", data.groups.by_agent(audit)),
        ];
        data.ways_in = ways_in.into_iter().flatten().collect();

        let ids = ShortIds::of(&audit.conversations);
        let findings = [
            tables::reread_files(&audit.reread_files, Some(&ids)),
            tables::results("The dearest results", &audit.dearest_results, Some(&ids)),
            tables::commands(&audit.commands, totals.into()),
            tables::unused_tools(&audit.unused_tools, totals.into()),
        ];
        data.findings = findings.into_iter().flatten().collect();
        let lines = audit.conversations.iter().map(|conversation| tables::conversation_line(conversation, &ids, zone));
        data.conversations = Section::new("Conversations, dearest first", &CONVERSATION_HEADINGS, lines);
        data.layers = &LAYERS;
        data.packs = close_ups::packs(&audit.conversations, &ids, zone)?;
        data.pack_size = close_ups::PACK;
        Ok(())
    }

    fn add_causes(&mut self, audit: &Audit) {
        let Some(section) = tables::causes("", &audit.breakdown, (&audit.totals).into(), MAIN_CAUSES) else { return };
        self.rest_of_causes = section.rest.map(|rest| rest.line);
        let groups = self.data.groups.by_cause(audit);
        let has_prices = audit.totals.cost_usd.is_some();
        for ((line, cause), group) in section.rows.into_iter().zip(&audit.breakdown).zip(groups) {
            let amount = Amount::from(cause);
            self.causes.push(CauseBar {
                name: crate::output::plain(cause),
                cost: if has_prices { amount.estimate() } else { format!("~{} tokens", grouped(cause.tokens)) },
                share: words::share(amount.usd, audit.totals.cost_usd),
                percent: (100.0 * line.bar.unwrap_or(0.0)).ceil() as u32,
                is_miss: cause.kind == CauseKind::CacheMiss,
                group,
            });
        }
    }

    pub fn add_limits(&mut self, limits: &[Limit], zone: &TimeZone) {
        self.data.limits = tables::limits(limits, Timestamp::now(), zone, false);
    }

    pub fn add_nothing(&mut self, nothing: Nothing, is_private: bool) {
        self.guidance.extend([nothing.finding, nothing.advice]);
        self.data.places = nothing.places.filter(|_| !is_private);
    }

    pub fn add_books(&mut self, books: Books, is_period_limited: bool) {
        if books.is_empty() && self.headline.is_none() {
            let advice = if is_period_limited {
                "The ledger has no entries in this period. For any others, leave out --since and --until."
            } else {
                "The ledger has no entries. To fill it: tokwise run -- YOUR_AGENT"
            };
            self.guidance.push(advice.into());
        }
        if let Some(sums) = books.measured() {
            let requests = counted(sums.requests, "request");
            let meaning = format!("for {requests} through the proxy");
            self.headline.get_or_insert(Figure { amount: books::cost(sums).exact(), meaning, class: "" });
            let (class, meaning) = match books::tone(sums) {
                Some(Tone::MeasuredSaving) => ("measured-saving", "saved through the proxy, measured"),
                Some(Tone::Loss) => ("loss", "net loss through the proxy"),
                None => ("", "net saving through the proxy"),
            };
            self.saving = Some(Figure { amount: savings::net_saving(sums), meaning: meaning.into(), class });
        }
        self.data.days_through_proxy = books.days();
        self.data.savings = books.sections();
        self.caveats.extend(books.warnings);
    }

    /// What the terminal should say of a page that lacks a source.
    pub fn emptiness(&self) -> Option<String> {
        (!self.guidance.is_empty()).then(|| self.guidance.join("\n"))
    }

    fn main_causes(&self) -> &[CauseBar] {
        if self.rest_of_causes.is_some() { &self.causes[..MAIN_CAUSES] } else { &self.causes }
    }

    fn other_causes(&self) -> &[CauseBar] {
        &self.causes[self.main_causes().len()..]
    }

    fn style(&self) -> &'static str {
        STYLE
    }

    fn script(&self) -> &'static str {
        &SCRIPT
    }

    /// The page's security policy lets only a script with this hash run.
    fn hash_of_script(&self) -> String {
        BASE64_STANDARD.encode(Sha256::digest(self.script()))
    }

    /// Without a `<`, no name can end the element that holds it.
    fn json(&self) -> serde_json::Result<String> {
        Ok(serde_json::to_string(&self.data)?.replace('<', "\\u003c"))
    }
}
