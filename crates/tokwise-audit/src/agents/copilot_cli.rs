//! Copilot CLI writes a log of events for each session. What it records of the usage has grown with its versions:
//!
//! 1. each answer's output, and totals by model when the program ends;
//! 2. a row for each request in a database beside the logs;
//! 3. an event for each request.
//!
//! From the first request that has an event, or else a row, only those count. Before it, the totals do, and the
//! outputs of the answers that no total covers.

use std::collections::BTreeMap;

use rusqlite::Result;
use rustc_hash::FxHashSet;
use tokwise::json::{Json, Text, chain};

use super::answers::{Answer, Answers};
use super::fields::{second, update, window};
use super::team::{MAIN, Member, Team};
use super::{Agent, Format, Layout};
use crate::builder::Depth;
use crate::controls::Controls;
use crate::figures::{Damaged, Figures, Names};
use crate::misses::MissCause;
use crate::sources::{Contents, Database, Home, Pattern, Select, Source, file_name};
use crate::thread::{Aside, Purpose, Request};

pub(super) const AGENT: Agent = Agent {
    name: "copilot-cli",
    title: "Copilot CLI",
    places,
    layouts: &[Layout::Records(recognize), Layout::Database(read_store)],
    driven_as: &["copilot-acp", "copilot-cli"],
    controls: Controls::NONE,
};

/// The catalogue's name for the host whose prices hold, unless the user has brought a key.
const HOST: &str = "copilot";
/// An answer is written at most this many seconds before its own usage.
const USAGE_DELAY: i64 = 5;
const STORE: &str = "session-store.db";
const USAGE: Names =
    Names { input: "inputTokens", read: "cacheReadTokens", written: "cacheWriteTokens", output: "outputTokens" };
const ROW: Names =
    Names { input: "input_tokens", read: "cache_read_tokens", written: "cache_write_tokens", output: "output_tokens" };
const SESSION: Select = Select { table: "sessions", columns: &["cwd"], key: "id", order: &[] };
const ROWS: Select = Select {
    table: "assistant_usage_events",
    columns: &["id", "agent_id", "model", "initiator", "created_at", ROW.input, ROW.read, ROW.written, ROW.output],
    key: "session_id",
    order: &["id"],
};

fn places(home: &Home) -> Vec<Pattern> {
    Pattern::all(home.moved_by("COPILOT_HOME", ".copilot"), &["session-state/*/events.jsonl", STORE])
}

fn recognize(record: Json, source: &Source) -> Option<Box<dyn Format>> {
    let kinds = ["session.start", "session.resume", "session.shutdown", "session.usage_record", "assistant.message"];
    (kinds.contains(&&*record.get("type").word()) && record.get("data").exists()).then(|| {
        let path = std::path::absolute(&source.path).unwrap_or_else(|_| source.path.clone());
        let mut session = Session::new(&file_name(path.parent().unwrap_or(&path)), source.depth);
        let store = path.ancestors().nth(3).map(|home| home.join(STORE)).filter(|store| store.is_file());
        session.store = store.map(|path| Source { path, depth: source.depth });
        Box::new(session) as _
    })
}

/// The database outlasts a session's log. Where the log is read too, that takes the rows for itself.
fn read_store(database: &Database) -> Option<Contents> {
    let read_session = |database: &Database, id: &str| {
        let mut session = Session::new(id, database.source.depth);
        database.rows(&SESSION, id, |row| update(&mut session.project, row.get("cwd")))?;
        session.read_rows(database)?;
        let mut contents = session.book();
        contents.threads.iter_mut().for_each(|thread| thread.is_stand_in = true);
        Ok(contents)
    };
    database.has(ROWS.table, ROWS.key).then(|| database.read_sessions(&[&ROWS], read_session))
}

struct Session {
    id: String,
    project: String,
    store: Option<Source>,
    team: Team<Answers>,
    /// Hashes of the ids of the events that have been read. A log can repeat them.
    events: FxHashSet<u64>,
    /// The model that is chosen, for the answers that name none.
    model: String,
    /// What has an event or a row of its own.
    single: Vec<Spent>,
    /// What the totals cover, and the answers that they do not.
    rough: Vec<Spent>,
    summaries: Vec<Spent>,
    /// The answers since the last totals.
    uncovered: Vec<Spent>,
    /// How many of them the present run of the program has written.
    answers_of_run: u64,
    totals: BTreeMap<String, ModelTotal>,
    has_checkpoints: bool,
    /// The time of the first row of the database that counts.
    first_row: Option<i64>,
}

struct Spent {
    /// The thread's index in the team.
    member: usize,
    /// `None` for a request that sent the thread's history.
    purpose: Option<Purpose>,
    draft: Request,
    figures: Figures,
}

/// What one model has used since the totals began.
#[derive(Default)]
struct ModelTotal {
    requests: u64,
    figures: Figures,
}

impl Format for Session {
    fn record(&mut self, event: Json) {
        if event.get("id").some().is_some_and(|id| !self.events.insert(id.fingerprint())) {
            return;
        }
        let data = event.get("data");
        let at = second(event.get("timestamp"));
        let member = self.team.index_of(&event.get("agentId").or(data.get("parentToolCallId")).word());
        let builder = &mut self.team.members[member].builder;
        match &*event.get("type").word() {
            "session.start" | "session.resume" => {
                self.answers_of_run = 0;
                update(&mut self.id, data.get("sessionId"));
                update(&mut self.project, data.get("context").get("cwd"));
                update(&mut self.model, data.get("selectedModel"));
            }
            "session.model_change" => update(&mut self.model, data.get("newModel")),
            "user.message" => builder.user(data.get("transformedContent").or(data.get("content")), at),
            "system.notification" => builder.reminder(data.get("content")),
            "assistant.message" => self.answer(member, event),
            "tool.execution_complete" => {
                builder.result(data.get("toolCallId"), data.get("result").get("content").or(data.get("error")), at);
            }
            "session.truncation" => builder.change(MissCause::HistoryShortened),
            "session.compaction_complete" => {
                if data.get("success").raw() != "false" {
                    builder.compact();
                    builder.user(data.get("summaryContent"), at);
                }
                let usage = data.get("compactionTokensUsed");
                let summary = self.spent(member, event, usage, USAGE.of(usage).with_cache_inside());
                self.summaries.extend(summary.map(|summary| Spent { purpose: Some(Purpose::Summary), ..summary }));
            }
            "session.usage_record" => self.usage_record(event),
            "session.usage_checkpoint" => self.has_checkpoints = true,
            "session.shutdown" if self.single.is_empty() => self.shutdown(event),
            _ => {}
        }
    }

    fn finish(mut self: Box<Self>) -> Contents {
        let mut contents = Contents::default();
        if let Some(store) = self.store.take()
            && let Err(error) = Database::open(&store).and_then(|database| self.read_rows(&database))
        {
            contents.note_unread(&store.path, format!("session {}: {error}", self.id));
        }
        contents.add(self.book());
        contents
    }
}

impl Session {
    fn new(id: &str, depth: Depth) -> Self {
        Self {
            id: id.into(),
            project: String::new(),
            store: None,
            team: Team::new(AGENT.name, depth),
            events: FxHashSet::default(),
            model: String::new(),
            single: Vec::new(),
            rough: Vec::new(),
            summaries: Vec::new(),
            uncovered: Vec::new(),
            answers_of_run: 0,
            totals: BTreeMap::new(),
            has_checkpoints: false,
            first_row: None,
        }
    }

    /// A request as of this event or row. `usage` may name its model.
    fn spent(
        &mut self,
        member: usize,
        event: Json,
        usage: Json,
        figures: std::result::Result<Figures, Damaged>,
    ) -> Option<Spent> {
        let builder = &mut self.team.members[member].builder;
        let figures = figures.inspect_err(|Damaged| builder.note_damage()).ok()?;
        let host = if usage.get("isByok").is_true() { "" } else { HOST };
        builder.use_model(usage.get("model").str().as_deref().unwrap_or(&self.model), host);
        let time = event.get("timestamp").or(event.get("created_at"));
        let key = figures.key_after(chain(event.get("id").fingerprint(), time.fingerprint()));
        let draft = Request { window: window(usage.get("maxPromptTokens")), ..builder.draft(key, second(time)) };
        Some(Spent { member, purpose: None, draft, figures })
    }

    fn answer(&mut self, member: usize, event: Json) {
        let data = event.get("data");
        let answer = self.spent(member, event, data, Figures::only_output(data.get("outputTokens")));
        let Member { builder, state: answers, .. } = &mut self.team.members[member];
        answers.push(Answer { sent: builder.sent(), output: data.get("outputTokens").count() });
        if data.get("reasoningText").or(data.get("reasoningOpaque")).exists() {
            builder.reasoning(data.get("reasoningText"));
        }
        builder.answer(data.get("content"));
        for call in data.get("toolRequests").items() {
            builder.call(call.get("toolCallId"), &call.get("name").word(), call.get("arguments"));
        }
        self.uncovered.extend(answer);
        self.answers_of_run += 1;
    }

    fn usage_record(&mut self, event: Json) {
        let usage = event.get("data").get("usage");
        let member = self.team.index_of(&event.get("agentId").or(usage.get("parentToolCallId")).word());
        let Some(mut spent) = self.spent(member, event, usage, USAGE.of(usage).with_cache_inside()) else { return };
        // A request can be written twice, and into the logs of several sessions.
        let accounting = usage.get("accounting").or(event.get("data").get("accounting"));
        if let Some(sequence) = accounting.get("sequence").some() {
            spent.draft.key = chain(accounting.get("sourceSessionId").fingerprint(), sequence.fingerprint());
        } else if let Some(call) = usage.get("apiCallId").some() {
            spent.draft.key = spent.figures.key_after(call.fingerprint());
        }
        if usage.get("cacheDetailsReported").raw() == "false" && spent.figures.cached() == 0 {
            spent.figures = Figures { read: None, written: None, ..spent.figures };
        }
        let kind = usage.get("interactionType").word();
        spent.purpose = purpose(kind.strip_prefix("conversation-").unwrap_or(&kind));
        self.single.push(spent);
    }

    /// Takes the rows from before the first request that has an event.
    fn read_rows(&mut self, database: &Database) -> Result<()> {
        let with_events = std::mem::take(&mut self.single);
        let first_event = with_events.iter().filter_map(|spent| spent.draft.at).min();
        let known: FxHashSet<u64> = with_events.iter().map(|spent| spent.figures.totals_fingerprint()).collect();
        let read = database.rows(&ROWS, &self.id.clone(), |row| {
            let member = self.team.index_of(&row.get("agent_id").word());
            let Some(spent) = self.spent(member, row, row, ROW.of(row).with_cache_inside()) else { return };
            if first_event.is_none_or(|first| spent.draft.at < Some(first))
                && !known.contains(&spent.figures.totals_fingerprint())
            {
                self.single.push(Spent { purpose: purpose(&row.get("initiator").word()), ..spent });
            }
        });
        self.first_row = self.single.iter().filter_map(|spent| spent.draft.at).min();
        self.single.extend(with_events);
        read
    }

    fn shutdown(&mut self, event: Json) {
        let mut totals = BTreeMap::new();
        for (model, metrics) in event.get("data").get("modelMetrics").members() {
            let requests = metrics.get("requests").get("count").count().unwrap_or(0);
            match USAGE.of(metrics.get("usage")).with_cache_inside() {
                Ok(figures) => _ = totals.insert(model.decode().into_owned(), ModelTotal { requests, figures }),
                Err(Damaged) => self.team.main().note_damage(),
            }
        }
        if totals.is_empty() {
            return;
        }
        if self.has_started_over(&totals) {
            self.totals.clear();
        }
        self.answers_of_run = 0;
        let mut covered = 0;
        for (model, total) in &totals {
            let before = self.totals.remove(model).unwrap_or_default();
            let requests = total.requests - before.requests;
            covered += requests;
            let figures = Ok(total.figures.less(&before.figures));
            let Some(mut sum) = self.spent(MAIN, event, event.absent(), figures) else { continue };
            sum.draft.model = self.team.main().place_of_model(model, HOST);
            sum.draft.key = chain(sum.draft.key, Text::Plain(model).fingerprint());
            self.rough.push(Spent { purpose: Some(Purpose::Sum((requests > 0).then_some(requests))), ..sum });
        }
        // Any answers beyond those are from an earlier run that crashed.
        let mut answers = std::mem::take(&mut self.uncovered);
        answers.truncate(if covered == 0 { 0 } else { answers.len().saturating_sub(covered as usize) });
        self.rough.extend(answers);
        self.totals = totals;
    }

    /// Whether these totals began at zero, rather than going on from the last ones.
    fn has_started_over(&self, totals: &BTreeMap<String, ModelTotal>) -> bool {
        let has_fallen = |(model, before): (&String, &ModelTotal)| {
            totals
                .get(model)
                .is_none_or(|now| now.requests < before.requests || before.figures.less(&now.figures).tokens() > 0)
        };
        if self.totals.iter().any(has_fallen) {
            return true;
        }
        let requests = |totals: &BTreeMap<String, ModelTotal>| totals.values().map(|total| total.requests).sum::<u64>();
        // The versions that write checkpoints carry their totals over a resume, but for one that resets them.
        if self.has_checkpoints {
            return requests(totals) == self.answers_of_run;
        }
        // Older ones start from zero at each run, so it takes a sign that these are of the same run.
        let is_repeated = totals
            .iter()
            .all(|(model, now)| self.totals.get(model).is_some_and(|before| before.figures == now.figures));
        let adds_the_answers =
            self.answers_of_run > 0 && requests(totals) == requests(&self.totals) + self.answers_of_run;
        !is_repeated && !adds_the_answers
    }

    fn book(mut self) -> Contents {
        let first_single = self.single.iter().map(|spent| spent.draft.at).min();
        let outputs: FxHashSet<Option<u64>> = self.single.iter().map(|spent| spent.figures.output).collect();
        let is_rough = |spent: &Spent| match (spent.purpose, first_single) {
            (Some(Purpose::Sum(_)), _) => self.first_row.is_none_or(|first| spent.draft.at < Some(first)),
            (_, None) => true,
            (_, Some(first)) => {
                let delay = if outputs.contains(&spent.figures.output) || spent.figures.output.is_none() {
                    USAGE_DELAY
                } else {
                    0
                };
                spent.draft.at.map(|at| at + delay) < first
            }
        };
        let rough: Vec<Spent> = self.rough.into_iter().chain(self.uncovered).filter(is_rough).collect();
        // The oldest versions record no figure at all. Their answers are still requests.
        let has_no_figures = self.single.is_empty() && rough.iter().all(|spent| spent.figures.output.is_none());

        // The totals leave out a summary's request, and so do the events of some versions.
        let singles: FxHashSet<u64> = self.single.iter().map(|spent| spent.figures.totals_fingerprint()).collect();
        self.summaries.retain(|summary| !singles.contains(&summary.figures.totals_fingerprint()));
        let mut booked = FxHashSet::default();
        let all = rough.into_iter().chain(self.summaries).chain(self.single);
        for Spent { member, purpose, draft, figures } in all.filter(|spent| booked.insert(spent.draft.key)) {
            let Member { builder, state: answers, .. } = &mut self.team.members[member];
            match purpose {
                Some(purpose) => builder.aside(purpose, draft, Ok(figures)),
                None if has_no_figures => {
                    builder.thread.asides.push(Aside { purpose: Purpose::UnknownInput, request: draft })
                }
                None => {
                    let sent = answers.take(figures.output, draft.at).unwrap_or(draft.sent);
                    builder.request(Request { sent, ..draft }, Ok(figures));
                }
            }
        }
        self.team.finish(&self.id, &self.project)
    }
}

/// `None` for a request of the conversation itself.
fn purpose(kind: &str) -> Option<Purpose> {
    match kind {
        "compaction" => Some(Purpose::Summary),
        "background" | "sampling" | "mcp-sampling" => Some(Purpose::Other),
        _ => None,
    }
}
