//! Codex writes a running total after each request, and often repeats it. Newer versions also write each request as
//! a record of its own. A fork or a sub-agent may start with a replay of its parent's lines, which never counts.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::json;
use tokwise::json::{Json, Text, chain};

use super::fields::{second, update, window};
use super::{Agent, Format, Layout};
use crate::CauseKind;
use crate::builder::Builder;
use crate::controls::{Change, Controls, Setting, Target};
use crate::errands::mcp_server;
use crate::figures::{Damaged, Figures, Names};
use crate::limits::Limit;
use crate::misses::MissCause;
use crate::sources::{Contents, Home, Pattern, Source, file_stem};
use crate::thread::{Purpose, Request, Sent};

pub(super) const AGENT: Agent = Agent {
    name: "codex",
    title: "Codex",
    places,
    layouts: &[Layout::Records(recognize)],
    driven_as: &["codex", "codex-acp", "codex-cli"],
    controls: Controls { program: Some("codex"), setting },
};

const USAGE: Names = Names {
    input: "input_tokens",
    read: "cached_input_tokens",
    written: "cache_write_input_tokens",
    output: "output_tokens",
};
/// A replay is written at once, so a gap of this many seconds between two lines ends it.
const GAP_AFTER_REPLAY: i64 = 2;
/// The two lines for one request have fewer than this many others between them.
const REACH: usize = 4;

fn places(home: &Home) -> Vec<Pattern> {
    Pattern::all(home.moved_by("CODEX_HOME", ".codex"), &["sessions", "archived_sessions"])
}

fn setting(change: Change, _: &Target) -> Option<Setting> {
    let line = match change {
        Change::CompactAt(tokens) => format!("model_auto_compact_token_limit = {tokens}"),
        Change::Model(model) => format!("model = {}", json!(model)),
        _ => return None,
    };
    Some(Setting::new("the top of ~/.codex/config.toml", line))
}

fn recognize(record: Json, source: &Source) -> Option<Box<dyn Format>> {
    let is_own = matches!(&*record.get("type").word(), "session_meta" | "turn_context" | "response_item" | "event_msg");
    let reader =
        || Codex { builder: Builder::new(AGENT.name, source.depth), file: file_stem(&source.path), ..Codex::default() };
    (is_own && record.get("payload").exists()).then(|| Box::new(reader()) as _)
}

#[derive(Default)]
struct Codex {
    builder: Builder,
    file: String,
    model: String,
    provider: String,
    tier: String,
    window: Option<u32>,
    replay: Replay,
    total: Option<RunningTotal>,
    /// The history before the answer that is being written.
    before_answer: Option<Sent>,
    /// Every request, the replayed ones too. Only the file's end settles which those are.
    requests: Vec<Noted>,
    /// The newest statement of each allowance, with the number of requests up to it.
    allowances: BTreeMap<String, (usize, Vec<Limit>)>,
}

/// What tells how many of the first requests are the parent's. Each number is that of the requests before some line.
#[derive(Default)]
struct Replay {
    /// The header names a parent.
    is_child: bool,
    /// It is a fork, or it has a header or a turn that is not its own.
    is_likely: bool,
    /// The first turn or record whose id shows it to be the thread's own.
    own_from: Option<usize>,
    /// The first gap in time that no older turn comes after.
    gap_at: Option<usize>,
    is_in_older_turn: bool,
    /// The time of the latest line.
    second: Option<i64>,
}

#[derive(Default)]
struct RunningTotal {
    hash: u64,
    figures: Figures,
}

struct Noted {
    draft: Request,
    figures: Figures,
    tier: String,
    /// The kind of line that has not been seen for it.
    lacks: Option<LineKind>,
    /// A hash of its response's id, where a record gave that.
    response: Option<u64>,
    is_summary: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum LineKind {
    Record,
    Count,
}

impl Format for Codex {
    fn record(&mut self, record: Json) {
        let payload = record.get("payload");
        let at = second(record.get("timestamp"));
        self.replay.note_time(at, self.requests.len());
        match (&*record.get("type").word(), &*payload.get("type").word()) {
            ("session_meta", _) => self.header(payload),
            ("turn_context", _) => {
                update(&mut self.model, payload.get("model"));
                self.builder.watch(MissCause::SettingsChanged, payload.get("effort"));
            }
            ("event_msg", "thread_settings_applied") => {
                let settings = payload.get("thread_settings");
                update(&mut self.model, settings.get("model"));
                update(&mut self.provider, settings.get("model_provider_id"));
                // These are all of the settings, and the usual tier is left out.
                self.tier = settings.get("service_tier").word().into();
            }
            ("event_msg", "task_started") => self.turn(payload),
            ("event_msg", "token_count") => {
                self.token_count(payload.get("info"), at);
                self.rate_limits(payload.get("rate_limits"), at);
            }
            ("event_msg", "thread_rolled_back") => self.builder.change(MissCause::HistoryShortened),
            ("token_usage_record", _) => self.usage_record(payload, at),
            ("response_item", kind) => self.item(kind, payload, at),
            ("compacted", _) => self.compact(payload),
            _ => {}
        }
    }

    fn finish(mut self: Box<Self>) -> Contents {
        let replayed = self.replay.length(self.requests.len());
        // A replay repeats the parent's limits of long ago under a new time.
        let is_own = |(requests, _): &(usize, _)| replayed == 0 || *requests > replayed;
        self.builder.thread.limits =
            self.allowances.into_values().filter(is_own).flat_map(|(_, limits)| limits).collect();
        let mut own = self.requests.split_off(replayed);
        // Where each request has a record, a child's first count without one only repeats its parent's last.
        let has_records = own.iter().any(|request| request.response.is_some());
        let is_parents = |first: &Noted| self.replay.is_child && has_records && first.lacks == Some(LineKind::Record);
        let first_own = usize::from(self.requests.is_empty() && own.first().is_some_and(is_parents));
        for Noted { draft, figures, tier, is_summary, .. } in own.drain(first_own..) {
            if is_summary {
                self.builder.aside(Purpose::Summary, draft, figures.served_as(&tier));
            } else {
                self.builder.request(draft, figures.served_as(&tier));
            }
        }
        if self.builder.thread.id.is_empty() {
            self.builder.thread.id = self.file;
        }
        self.builder.finish()
    }
}

impl Replay {
    fn note_time(&mut self, second: Option<i64>, requests: usize) {
        let gap = second.zip(self.second).map(|(now, before)| now - before);
        self.second = self.second.max(second);
        if gap >= Some(GAP_AFTER_REPLAY) && !self.is_in_older_turn {
            self.gap_at.get_or_insert(requests);
        }
    }

    /// `is_older` is `None` for a turn whose id tells no time.
    fn note_turn(&mut self, is_older: Option<bool>, requests: usize) {
        self.is_in_older_turn = is_older == Some(true);
        if self.is_in_older_turn {
            self.is_likely |= self.is_child;
            self.gap_at = None;
        } else if is_older.is_some() {
            self.own_from.get_or_insert(requests);
        }
    }

    /// How many of all the requests are replayed. Only where no id tells that does a gap in time.
    fn length(&self, requests: usize) -> usize {
        match self.own_from {
            Some(own_from) if self.is_child || self.is_likely => own_from,
            None if self.is_likely => self.gap_at.unwrap_or(requests),
            _ => 0,
        }
    }
}

/// The millisecond in a UUID of version 7. Other ids tell no time.
fn millisecond_of(id: &str) -> Option<u64> {
    let is_version_7 = id.get(13..15)? == "-7";
    u64::from_str_radix(&id.get(..13).filter(|_| is_version_7)?.replace('-', ""), 16).ok()
}

impl Codex {
    /// A resumed thread repeats its header, and a replay has the parent's.
    fn header(&mut self, header: Json) {
        let thread = &mut self.builder.thread;
        if thread.id.is_empty() {
            update(&mut thread.id, header.get("id"));
            update(&mut thread.project, header.get("cwd"));
            update(&mut self.provider, header.get("model_provider"));
            let spawner = header.get("source").get("subagent").get("thread_spawn").get("parent_thread_id");
            thread.parent = spawner.or(header.get("parent_thread_id")).str().map(Into::into);
            self.replay.is_likely = header.get("forked_from_id").exists();
            self.replay.is_child = self.replay.is_likely || spawner.exists();
        } else if !header.get("id").is(&thread.id) && self.requests.is_empty() {
            self.replay.is_likely = true;
            self.replay.gap_at = None;
        }
        self.builder.watch(MissCause::ClientUpdated, header.get("cli_version"));
    }

    fn turn(&mut self, turn: Json) {
        self.window = window(turn.get("model_context_window")).or(self.window);
        let began = millisecond_of(&turn.get("turn_id").word()).zip(millisecond_of(&self.builder.thread.id));
        self.replay.note_turn(began.map(|(turn, thread)| turn < thread), self.requests.len());
    }

    fn token_count(&mut self, info: Json, at: Option<i64>) {
        self.window = window(info.get("model_context_window")).or(self.window);
        let Some(stated) = info.get("total_token_usage").or(info.get("last_token_usage")).some() else { return };
        let Ok(total) = USAGE.of(stated).with_cache_inside() else { return self.builder.note_damage() };
        // A newer version may spell the same total with more members.
        let hash = chain(total.totals_fingerprint(), stated.get("total_tokens").fingerprint());
        let before = self.total.replace(RunningTotal { hash, figures: total.clone() }).unwrap_or_default();
        if before.hash == hash {
            return;
        }
        let figures = match info.get("last_token_usage").some() {
            Some(last) => USAGE.of(last).with_cache_inside(),
            None => Ok(total.less(&before.figures)),
        };
        let key = chain(Text::Plain(&self.builder.thread.id).fingerprint(), hash);
        self.note(LineKind::Count, key, at, figures, info.absent());
    }

    /// Either of the two may be the weekly one, so only its length tells a limit. Some models have an allowance of
    /// their own.
    fn rate_limits(&mut self, stated: Json, at: Option<i64>) {
        let [id, name, primary, secondary] = stated.pick(["limit_id", "limit_name", "primary", "secondary"]);
        let allowance = id.str().filter(|id| id != AGENT.name).map(|id| String::from(name.str().unwrap_or(id)));
        let limit = |window: Json| {
            let seen_at = Timestamp::from_second(at?).ok()?;
            let from_now = || at?.checked_add_unsigned(window.get("resets_in_seconds").count()?);
            let resets_at = second(window.get("resets_at")).or_else(from_now);
            let used_percent = window.get("used_percent").raw().parse().ok()?;
            let limit =
                Limit::new(AGENT.name, window.get("window_minutes").count()?, used_percent, resets_at, seen_at)?;
            Some(Limit { allowance: allowance.clone(), ..limit })
        };
        let limits: Vec<Limit> = [primary, secondary].into_iter().filter_map(limit).collect();
        if !limits.is_empty() {
            self.allowances.insert(allowance.unwrap_or_default(), (self.requests.len(), limits));
        }
    }

    fn usage_record(&mut self, record: Json, at: Option<i64>) {
        let usage = record.get("usage");
        let key = chain(record.get("response_id").or(record).fingerprint(), usage.fingerprint());
        let place = self.note(LineKind::Record, key, at, USAGE.of(usage).with_cache_inside(), record);
        if record.get("thread_id").is(&self.builder.thread.id) {
            self.replay.own_from = self.replay.own_from.or(place);
        }
    }

    /// Notes a request, unless this is the other kind of line for a recent one, and returns its place among all.
    /// A count has no `record`.
    fn note(
        &mut self,
        line: LineKind,
        key: u64,
        at: Option<i64>,
        figures: Result<Figures, Damaged>,
        record: Json,
    ) -> Option<usize> {
        let sent = self.before_answer.take().unwrap_or(self.builder.sent());
        let figures = figures.inspect_err(|Damaged| self.builder.note_damage()).ok().filter(|it| it.tokens() > 0)?;
        let response = record.get("response_id").some().map(Json::fingerprint);
        let is_same = |known: &Noted| {
            known.lacks == Some(line) && known.figures.totals_fingerprint() == figures.totals_fingerprint()
        };
        let window = self.window;
        if let Some((place, known)) = self.recent().find(|(_, known)| is_same(known)) {
            known.lacks = None;
            known.response = known.response.or(response);
            known.figures.read = known.figures.read.or(figures.read);
            known.figures.written = known.figures.written.or(figures.written);
            known.draft.window = window;
            return Some(place);
        }
        self.builder.use_model(record.get("model").str().as_deref().unwrap_or(&self.model), &self.provider);
        let lacks = Some(if line == LineKind::Record { LineKind::Count } else { LineKind::Record });
        let draft = Request { sent, window, ..self.builder.draft(key, at) };
        self.requests.push(Noted { draft, figures, tier: self.tier.clone(), lacks, response, is_summary: false });
        Some(self.requests.len() - 1)
    }

    /// The last few requests with their places, but none from before the thread's own part once that has begun.
    fn recent(&mut self) -> impl Iterator<Item = (usize, &mut Noted)> {
        let first = self.replay.own_from.unwrap_or(0);
        self.requests.iter_mut().enumerate().skip(first).rev().take(REACH)
    }

    fn compact(&mut self, compacted: Json) {
        let response = compacted.get("compaction_response_id").fingerprint();
        self.recent().for_each(|(_, request)| request.is_summary |= request.response == Some(response));
        self.builder.compact();
        let kept = compacted.get("replacement_history").items().map(|item| item.get("content"));
        for content in [compacted.get("message")].into_iter().chain(kept) {
            self.builder.user_as(CauseKind::Summaries, content, None);
        }
        self.before_answer = None;
    }

    fn item(&mut self, kind: &str, item: Json, at: Option<i64>) {
        if kind == "tool_search_output" {
            self.builder.change(MissCause::ToolSearch);
        }
        if kind.ends_with("_output") {
            return self.builder.result(item.get("call_id"), item.get("output").or(item.get("tools")), at);
        }
        if kind == "message" && !item.get("role").is("assistant") {
            let likely = if item.get("role").is("user") { CauseKind::UserText } else { CauseKind::Reminders };
            return item.get("content").one_or_many().for_each(|part| self.builder.user_as(likely, part, at));
        }
        self.before_answer.get_or_insert(self.builder.sent());
        match item.get("name").str() {
            Some(name) => {
                // Newer versions name an MCP tool's server apart from the tool.
                let with_server = format!("{}__{name}", item.get("namespace").word().trim_end_matches('_'));
                let name = if mcp_server(&with_server).is_some() { &with_server } else { &*name };
                self.builder.call(item.get("call_id"), name, item.get("arguments").or(item.get("input")));
            }
            None if kind == "reasoning" => self.builder.reasoning(item.get("content")),
            None => self.builder.answer(item.get("content")),
        }
    }
}
