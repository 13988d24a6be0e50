//! Claude Code writes one line for each block of an answer, each with the whole usage.
//!
//! Copies of an answer keep its id, but a relay may give all of its answers one. So an answer's key is its id with its
//! time, and the id within its session or with its request's is only an alias.

use rustc_hash::FxHashMap;
use serde_json::json;
use tokwise::Usage;
use tokwise::json::{Json, Text, chain};
use xxhash_rust::xxh3::xxh3_64;

use super::fields::{second, update};
use super::team::{MAIN, Member, Team};
use super::{Agent, Format, Layout};
use crate::builder::{Builder, DefinedTools, size};
use crate::controls::{Change, Controls, Setting, Target};
use crate::figures::{Damaged, Figures, Names, count};
use crate::misses::MissCause;
use crate::running_totals::{RunningTotal, Share};
use crate::sources::{Contents, Home, Pattern, Source, file_stem};
use crate::thread::{Alias, Purpose, Request};
use crate::{CauseKind, voices};

pub(super) const AGENT: Agent = Agent {
    name: "claude-code",
    title: "Claude Code",
    places,
    layouts: &[Layout::Records(recognize)],
    driven_as: &["claude-code", "claude-agent", "claude-agent-sdk", "claude-acp", "claude-bridge", "pi-claude-cli"],
    controls: Controls { program: Some("claude"), setting },
};

/// Claude Code compacts this many tokens before its `autoCompactWindow` is full.
const COMPACTION_BUFFER: u64 = 33_000;
/// Where older versions hold the text of each kind of attachment. Newer ones write it as it was sent.
const ATTACHED_TEXTS: [&str; 7] = ["content", "snippet", "prompt", "addedLines", "addedBlocks", "skills", "files"];

/// A model's figures in a `cost-state` line.
const RUNNING_TOTAL: Names = Names {
    input: "inputTokens",
    read: "cacheReadInputTokens",
    written: "cacheCreationInputTokens",
    output: "outputTokens",
};
/// The user asks for the larger window with this ending on a model's name.
const LARGE_WINDOW_ENDING: &str = "[1m]";
const LARGE_WINDOW: u32 = 1_000_000;
/// A provider's own ids are no shorter. A relay's constant one mostly is.
const SHORTEST_UNIQUE_ID: usize = 20;
/// Text takes three or four bytes a token. An output that would mean more than this is not the answer's true one.
const MOST_BYTES_A_TOKEN: u64 = 6;
/// An answer that states why it stopped has mostly its final usage, so there the doubt begins later.
const MOST_BYTES_A_TOKEN_WHEN_STOPPED: u64 = 16;

fn places(home: &Home) -> Vec<Pattern> {
    let folders: Vec<_> = match home.variable("CLAUDE_CONFIG_DIR") {
        Some(folders) => folders.to_string_lossy().split(',').map(|folder| folder.trim().into()).collect(),
        None => home.at(".claude").into_iter().chain(home.config().map(|config| config.join("claude"))).collect(),
    };
    Pattern::all(folders, &["projects"])
}

fn setting(change: Change, target: &Target) -> Option<Setting> {
    let cache = if target.is_sub_agent { "subagentPromptCacheTtl" } else { "promptCacheTtl" };
    let members = match change {
        Change::CompactAt(tokens) => json!({"autoCompactWindow": tokens + COMPACTION_BUFFER}),
        Change::LongCache => json!({cache: "1h"}),
        Change::ShortCache => json!({cache: "5m"}),
        Change::DropServer(server) => json!({"permissions": {"deny": [format!("mcp__{server}")]}}),
        Change::Model(model) => json!({"model": model}),
    };
    Some(Setting::new("~/.claude/settings.json", members))
}

fn recognize(record: Json, source: &Source) -> Option<Box<dyn Format>> {
    let is_message =
        record.get("message").get("role").exists() && matches!(&*record.get("type").word(), "user" | "assistant");
    // Qwen Code's lines have a parent too, and a bare one of the system's does not tell the two apart.
    let is_bare = record.get("type").is("system") && !record.get("isSidechain").exists();
    let has_parent = !record.get("parentUuid").raw().is_empty();
    let reader = || ClaudeCode {
        team: Team::new(AGENT.name, source.depth),
        lines: FxHashMap::default(),
        session: file_stem(&source.path),
        last_second: None,
        new_tools: None,
    };
    (is_message || (has_parent && !is_bare)).then(|| Box::new(reader()) as _)
}

struct ClaudeCode {
    team: Team<Answers>,
    /// The thread of each line that has been read, by a hash of its id. A file can repeat its own lines.
    lines: FxHashMap<u64, usize>,
    session: String,
    /// The time of the latest answer.
    last_second: Option<i64>,
    /// The tools of the request whose answer comes next, if they have changed.
    new_tools: Option<DefinedTools>,
}

/// The answers of one thread.
#[derive(Default)]
struct Answers {
    /// The one whose lines are being read.
    open: Option<OpenAnswer>,
    /// A hash of the id of the last one that was booked.
    last_id: u64,
    /// The time of each one that was booked, by a hash of its id and its input.
    times: FxHashMap<u64, u64>,
}

#[derive(Default)]
struct OpenAnswer {
    identity: Identity,
    /// A hash of the usage as its latest line spells it.
    spelling: u64,
    draft: Request,
    reported: Reported,
    bytes: u64,
    progress: Progress,
    /// A line of the user's has come since its last.
    is_interrupted: bool,
}

/// Hashes of what a line says about whose answer it is.
#[derive(Clone, Copy, Default)]
struct Identity {
    id: u64,
    request: Option<u64>,
    session: u64,
    time: u64,
    /// The id has the looks of a provider's own.
    seems_unique: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Progress {
    /// No line has said why it stopped. In many versions none ever does.
    #[default]
    Streaming,
    /// More of its lines can follow the results of its first calls.
    Calling,
    Finished,
}

#[derive(Default)]
struct Reported {
    figures: Figures,
    passes: Vec<Usage>,
    /// The host that the answer shows, if any.
    host: String,
}

/// The members of a line that are read. A line has a score of them, so one pass is faster than a search for each.
#[derive(Clone, Copy)]
struct Line<'d, 'a> {
    whole: Json<'d, 'a>,
    kind: Json<'d, 'a>,
    id: Json<'d, 'a>,
    is_sidechain: Json<'d, 'a>,
    session: Json<'d, 'a>,
    version: Json<'d, 'a>,
    timestamp: Json<'d, 'a>,
    request: Json<'d, 'a>,
    message: Json<'d, 'a>,
}

impl<'d, 'a> Line<'d, 'a> {
    fn of(whole: Json<'d, 'a>) -> Self {
        let [kind, id, is_sidechain, session, version, timestamp, request, message] =
            whole.pick(["type", "uuid", "isSidechain", "sessionId", "version", "timestamp", "requestId", "message"]);
        Self { whole, kind, id, is_sidechain, session, version, timestamp, request, message }
    }
}

impl Format for ClaudeCode {
    fn record(&mut self, record: Json) {
        let line = Line::of(record);
        match &*line.kind.word() {
            // Some versions hold a sub-agent's lines inside lines of progress.
            "progress" => {
                let data = record.get("data");
                let inner = Line { session: line.session, version: line.version, ..Line::of(data.get("message")) };
                if inner.message.exists() {
                    let agent = data.get("agentId").or(record.get("parentToolUseID")).str();
                    let member = self.team.index_of(agent.as_deref().unwrap_or("sub-agent"));
                    self.line(member, &inner, record);
                }
            }
            "cost-state" => self.running_total(record),
            "api-request-route" => {
                self.team.main().thread.has_login = record.get("credential").str().map(|kind| kind == "login");
            }
            "api-request-shape" => {
                let shape = record.get("shape");
                let defined = DefinedTools::of(shape.get("tools"), shape.get("system"));
                // A side request, such as one for a title, has no tools.
                if !defined.is_empty() {
                    self.new_tools = Some(defined);
                }
            }
            "attachment" if record.get("attachment").get("type").is("model_call") => self.model_call(record),
            _ => {
                let member = if line.is_sidechain.is_true() { self.sub_agent_of(record) } else { MAIN };
                self.line(member, &line, record);
            }
        }
    }

    fn finish(mut self: Box<Self>) -> Contents {
        for Member { builder, state, .. } in &mut self.team.members {
            state.book_open(builder);
        }
        let project = self.team.main().thread.project.clone();
        self.team.finish(&self.session, &project)
    }
}

impl ClaudeCode {
    fn sub_agent_of(&mut self, record: Json) -> usize {
        match (record.get("agentId").str(), self.lines.get(&record.get("parentUuid").fingerprint())) {
            (Some(agent), _) => self.team.index_of(&agent),
            (None, Some(&parent)) if parent != MAIN => parent,
            (None, _) => self.team.index_of(&format!("sub-agent-{}", self.team.members.len())),
        }
    }

    /// `record` is the line itself, or the line of progress that holds it.
    fn line(&mut self, member: usize, line: &Line, record: Json) {
        let is_new = line.id.some().is_none_or(|id| self.lines.insert(id.fingerprint(), member).is_none());
        let Member { builder, state: answers, .. } = &mut self.team.members[member];
        if builder.thread.project.is_empty() {
            update(&mut builder.thread.project, record.get("cwd"));
        }
        match &*line.kind.word() {
            "assistant" => {
                update(&mut self.session, line.session);
                if is_new {
                    builder.watch(MissCause::ClientUpdated, line.version);
                }
                self.new_tools.take().iter().for_each(|defined| builder.define_tools(defined));
                answers.read(line, is_new, builder);
                let at = answers.open.as_ref().and_then(|answer| answer.draft.at);
                end_running_total(builder, at.map(|at| at - 1));
                self.last_second = self.last_second.max(at);
            }
            "user" if is_new => {
                answers.open.iter_mut().for_each(|answer| answer.is_interrupted = true);
                let at = second(line.timestamp);
                end_running_total(builder, at);
                let [is_meta, source_call] = line.whole.pick(["isMeta", "sourceToolUseID"]);
                for block in line.message.get("content").one_or_many() {
                    if !is_meta.is_true() || block.get("type").is("tool_result") {
                        builder.user_block(block, at);
                    } else if source_call.exists() {
                        builder.user_as(CauseKind::Skills, block, at);
                    } else {
                        builder.user_as(CauseKind::Reminders, block, at);
                    }
                    if block.get("content").items().any(|item| item.get("type").is("tool_reference")) {
                        builder.change(MissCause::ToolSearch);
                    }
                }
            }
            "attachment" if is_new => attach(line.whole, builder),
            "system" if is_new => match &*line.whole.get("subtype").word() {
                "compact_boundary" => builder.compact(),
                "microcompact_boundary" => builder.change(MissCause::ClientCleared),
                _ => {}
            },
            _ => {}
        }
    }

    /// Newer versions write the request for a summary into a file of its own: first what was sent, then what came.
    fn model_call(&mut self, record: Json) {
        update(&mut self.session, record.get("sessionId"));
        let call = record.get("attachment");
        let builder = &mut self.team.member(&record.get("agentId").word()).builder;
        update(&mut builder.thread.project, record.get("cwd"));
        if let Some(model) = call.get("sent").get("model").str() {
            builder.use_model(&model, "");
        }
        let Some(came) = call.get("came").some() else { return };
        let purpose = if call.get("source").is("compact") { Purpose::Summary } else { Purpose::Other };
        let key = came.get("requestId").or(record.get("uuid")).fingerprint();
        let draft = builder.draft(key, second(record.get("timestamp")));
        builder.aside(
            purpose,
            draft,
            Usage::of_answer(came).map_err(|_| Damaged).and_then(|usage| figures(usage, came)),
        );
    }

    /// It has no time of its own, and includes all that came before the session went on.
    fn running_total(&mut self, record: Json) {
        update(&mut self.session, record.get("sessionId"));
        let builder = self.team.main();
        let share = |(name, usage): (Text, Json)| {
            let figures = RUNNING_TOTAL.of(usage).with_cache_apart()?;
            let written_long = count(usage.get("cacheCreationEphemeral1hInputTokens"))?.unwrap_or(0);
            Ok(Share {
                model: builder.place_of_model(&name.decode(), ""),
                figures: Figures { written_long, ..figures },
            })
        };
        let Ok(shares) = record.get("modelUsage").members().map(share).collect::<Result<_, Damaged>>() else {
            return builder.note_damage();
        };
        let start = record.get("startTime");
        builder.thread.running_totals.push(RunningTotal {
            origin: start.or(record.get("sessionId")).or(record).fingerprint(),
            since: second(start).filter(|&since| Some(since) <= self.last_second),
            until: None,
            at: self.last_second,
            shares,
        });
    }
}

/// What the client adds to the user's message or to a result.
fn attach(line: Json, builder: &mut Builder) {
    let attachment = line.get("attachment");
    let kind = attachment.get("type").word();
    let cause = match &*kind {
        // The user sees this one, and the model does not.
        "hook_system_message" => return,
        "queued_command" => voices::kind_of(attachment.get("prompt")).unwrap_or(CauseKind::UserText),
        kind if kind.contains("skill") => CauseKind::Skills,
        _ => CauseKind::Reminders,
    };
    let rendered = line.get("rendered").some().map(|rendered| rendered.items().map(|message| message.get("content")));
    let texts: Vec<Json> = rendered.map_or_else(|| attachment.pick(ATTACHED_TEXTS).into(), Iterator::collect);
    texts.into_iter().filter(|text| size(*text) > 0).for_each(|text| builder.addition(cause, text));
}

fn end_running_total(builder: &mut Builder, second: Option<i64>) {
    for total in builder.thread.running_totals.iter_mut().rev().take_while(|total| total.until.is_none()) {
        total.until = second.max(total.at);
    }
}

impl Answers {
    /// Reads one line of an answer, and books the answer before it if this is another.
    fn read(&mut self, line: &Line, is_new: bool, builder: &mut Builder) {
        let message = line.message;
        let [id, usage, stop_reason] = message.pick(["id", "usage", "stop_reason"]);
        let identity = Identity::of(line, id);
        if !is_new && !identity.seems_unique {
            return;
        }
        // Most lines repeat the usage of the line before, which then need not be read again.
        let parts = [usage, stop_reason, line.request].map(|part| xxh3_64(part.raw().as_bytes()));
        let spelling = parts.into_iter().fold(identity.id, chain);
        let is_repeated = self.open.as_ref().is_some_and(|open| open.spelling == spelling);
        let read = || Reported::of(message).inspect_err(|Damaged| builder.note_damage()).unwrap_or_default();
        let reported = (!is_repeated).then(read);
        if self.open.as_ref().zip(reported.as_ref()).is_some_and(|(open, next)| !open.goes_on_with(identity, next)) {
            self.book_open(builder);
        }

        let answer = self.open.get_or_insert_with(|| {
            builder.use_model(&message.get("model").word(), reported.as_ref().map_or("", |reported| &reported.host));
            builder.watch(MissCause::SettingsChanged, line.whole.get("effort"));
            let window = line.whole.get("requestedModel").word().ends_with(LARGE_WINDOW_ENDING).then_some(LARGE_WINDOW);
            let draft = Request { window, ..builder.draft(identity.id, second(line.timestamp)) };
            OpenAnswer { identity, draft, ..OpenAnswer::default() }
        });
        // The output grows from line to line.
        if let Some(reported) = reported.filter(|new| new.figures.output >= answer.reported.figures.output) {
            answer.reported = reported;
        }
        answer.spelling = spelling;
        answer.is_interrupted = false;
        answer.progress = answer.progress.max(match &*stop_reason.word() {
            "" => Progress::Streaming,
            "tool_use" => Progress::Calling,
            _ => Progress::Finished,
        });
        if let Some(reason) = message.get("diagnostics").get("cache_miss_reason").get("type").str() {
            answer.draft.diagnosis = MissCause::diagnosed(&reason);
        }
        for block in message.get("content").one_or_many().filter(|_| is_new) {
            builder.answer_block(block);
            let bytes = block.get("input").some().map_or_else(|| size(block.get("text")), |input| input.raw().len());
            answer.bytes += bytes as u64;
        }
    }

    fn book_open(&mut self, builder: &mut Builder) {
        let Some(answer) = self.open.take() else { return };
        let is_output_a_stub = answer.is_output_a_stub();
        let OpenAnswer { mut identity, draft, reported: Reported { figures, passes, host }, .. } = answer;
        if figures.tokens() > 0 {
            // An id that comes back after another is no constant one, so this is the same answer written again.
            let first_time = *self.times.entry(chain(identity.id, figures.input.unwrap_or(0))).or_insert(identity.time);
            if std::mem::replace(&mut self.last_id, identity.id) != identity.id {
                identity.time = first_time;
            }
        }
        for (number, pass) in (1..).zip(passes) {
            let model = builder.place_of_model(pass.model.as_deref().unwrap_or_default(), &host);
            let Ok(figures) = Figures::of(pass).inspect_err(|Damaged| builder.note_damage()) else { continue };
            let key = Identity { id: chain(identity.id, number), ..identity }.register(&figures, builder);
            builder.aside(Purpose::Pass, Request { key, model, ..draft.clone() }, Ok(figures));
        }
        let key = identity.register(&figures, builder);
        builder.request(Request { key, ..draft }, Ok(Figures { is_output_a_stub, ..figures }));
    }
}

impl Identity {
    fn of(line: &Line, id: Json) -> Self {
        let id = id.or(line.request).or(line.id).or(line.whole);
        let is_from_anthropic = line.request.exists() && id.raw().starts_with("\"msg_");
        let hash = |value: Json| xxh3_64(value.raw().as_bytes());
        Self {
            id: id.fingerprint(),
            request: line.request.some().map(hash),
            session: hash(line.session),
            time: hash(line.timestamp),
            seems_unique: is_from_anthropic || id.raw().len() >= SHORTEST_UNIQUE_ID,
        }
    }

    /// Notes the aliases of a request with these figures, and returns its key.
    fn register(self, figures: &Figures, builder: &mut Builder) -> u64 {
        let with_input = chain(self.id, figures.input.unwrap_or(0));
        let key = chain(with_input, self.time);
        // A side question or a line of progress repeats an answer within its session, at times with other figures.
        let in_session = chain(if self.seems_unique { self.id } else { with_input }, self.session);
        let anywhere = match self.request {
            Some(request) => Some(chain(with_input, request)),
            None => self.seems_unique.then(|| figures.key_after(self.id)),
        };
        let aliases = anywhere.into_iter().chain([in_session]).filter(|_| figures.tokens() > 0);
        builder.thread.aliases.extend(aliases.map(|alias| Alias { key, alias }));
        key
    }
}

impl OpenAnswer {
    /// Whether a line with another usage than the last is still of this answer.
    fn goes_on_with(&self, line: Identity, next: &Reported) -> bool {
        if line.id != self.identity.id {
            return false;
        }
        let is_same_request = line.seems_unique && line.request.is_some() && line.request == self.identity.request;
        let may_be_same_request = is_same_request || !self.is_interrupted;
        let input = self.reported.figures.input;
        if input.is_none() || input == next.figures.input {
            // A finished answer is followed by one with the same input only where the user asks the same again.
            may_be_same_request || self.progress < Progress::Finished
        } else {
            // The input grows only while the stream runs, by passes that its last event lists.
            let gains_passes = self.reported.passes.is_empty() && !next.passes.is_empty();
            may_be_same_request && (self.progress == Progress::Streaming || gains_passes)
        }
    }

    /// Many versions keep only the usage of the stream's first event, whose output is mostly 1.
    fn is_output_a_stub(&self) -> bool {
        let Some(output) = self.reported.figures.output else { return false };
        if self.progress == Progress::Streaming {
            output == 1 || output < self.bytes / MOST_BYTES_A_TOKEN
        } else {
            output < self.bytes / MOST_BYTES_A_TOKEN_WHEN_STOPPED
        }
    }
}

impl Reported {
    fn of(message: Json) -> Result<Self, Damaged> {
        let mut usage = Usage::of_answer(message).map_err(|_| Damaged)?;
        let host = usage.as_mut().and_then(|usage| usage.host.take()).unwrap_or_default();
        let passes = usage.as_mut().map(Usage::split_off_passes).unwrap_or_default();
        Ok(Self { figures: figures(usage, message)?, passes, host })
    }
}

/// Some relays state no input at all, which the library takes for no usage.
fn figures(usage: Option<Usage>, answer: Json) -> Result<Figures, Damaged> {
    usage.map_or_else(|| Figures::only_output(answer.get("usage").get("output_tokens")), Figures::of)
}
