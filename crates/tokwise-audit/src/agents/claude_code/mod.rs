//! Claude Code: its places and settings, and what each kind of line in its transcripts means.

mod assembly;

use rustc_hash::FxHashMap;
use serde_json::json;
use tokwise::Usage;
use tokwise::json::{Json, Text};

use self::assembly::{Answers, figures};
use super::fields::{second, update};
use super::team::{MAIN, Member, Team};
use super::{Agent, Format, Layout};
use crate::builder::{Builder, DefinedTools, size};
use crate::controls::{Change, Controls, Setting, Target};
use crate::figures::{Damaged, Figures, Names, count};
use crate::misses::MissCause;
use crate::running_totals::{RunningTotal, Share};
use crate::sources::{Contents, Home, Pattern, Source, file_stem};
use crate::thread::Purpose;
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
                let at = answers.open_second();
                end_running_total(builder, at.map(|at| at - 1));
                self.last_second = self.last_second.max(at);
            }
            "user" if is_new => {
                answers.interrupt();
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
