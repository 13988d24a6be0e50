//! Kimi Code and the older Kimi CLI each write a log of events, `wire.jsonl`. A fork copies it with its times.

use std::path::Path;

use serde_json::json;
use tokwise::json::{Json, Text, chain, reread};

use super::fields::{second, update, window};
use super::team::{Member, Team};
use super::{Agent, Format, Layout};
use crate::builder::{Builder, DefinedTools};
use crate::controls::{Change, Controls, Setting, Target};
use crate::figures::{Figures, Names};
use crate::misses::MissCause;
use crate::sources::{Contents, Home, Pattern, Source, file_name, file_stem, read_document};
use crate::thread::{Alias, Purpose, Request, Sent};

pub(super) const AGENT: Agent = Agent {
    name: "kimi",
    title: "Kimi",
    places,
    layouts: &[Layout::Records(recognize)],
    driven_as: &["kimi-acp"],
    controls: Controls { program: None, setting },
};

const CODE_USAGE: Names =
    Names { input: "inputOther", read: "inputCacheRead", written: "inputCacheCreation", output: "output" };
const CLI_USAGE: Names =
    Names { input: "input_other", read: "input_cache_read", written: "input_cache_creation", output: "output" };

fn places(home: &Home) -> Vec<Pattern> {
    let code = Pattern::all(home.moved_by("KIMI_CODE_HOME", ".kimi-code"), &["sessions/*/*/agents/*/wire.jsonl"]);
    let of_cli = ["sessions/*/*/wire.jsonl", "sessions/*/*/subagents/*/wire.jsonl"];
    [code, Pattern::all(home.moved_by("KIMI_SHARE_DIR", ".kimi"), &of_cli)].concat()
}

fn setting(change: Change, _: &Target) -> Option<Setting> {
    let Change::DropServer(server) = change else { return None };
    Some(Setting::new("~/.kimi-code/mcp.json", json!({"mcpServers": {server: {"enabled": false}}})))
}

fn recognize(record: Json, source: &Source) -> Option<Box<dyn Format>> {
    let is_header = record.get("type").is("metadata") && record.get("protocol_version").exists();
    let is_event = record.get("message").get("payload").exists() || record.get("type").is("usage.record");
    (is_header || is_event).then(|| Box::new(Kimi::at(source)) as _)
}

struct Kimi {
    team: Team<Step>,
    session: String,
    /// The sub-agent whose file this is; empty for the main one.
    agent: String,
    project: String,
}

/// The request that is under way.
#[derive(Default)]
struct Step {
    sent: Option<Sent>,
    /// Kimi Code names the model only at the request's start, and later by the user's alias for it.
    alias: String,
    /// Kimi CLI streams a call's arguments in pieces.
    call: Option<Call>,
}

struct Call {
    /// As JSON.
    id: String,
    tool: String,
    arguments: String,
}

impl Format for Kimi {
    fn record(&mut self, record: Json) {
        if record.get("message").get("payload").exists() {
            self.cli_event(&self.agent.clone(), record.get("message"), record.get("timestamp"));
        } else {
            self.code_record(record);
        }
    }

    fn finish(self: Box<Self>) -> Contents {
        self.team.finish(&self.session, &self.project)
    }
}

impl Kimi {
    /// Only its folders tell whose log it is: `SESSION/wire.jsonl`, or the same in `agents/NAME` or `subagents/NAME`.
    fn at(source: &Source) -> Self {
        let path = &source.path;
        let folder = path.parent().filter(|_| file_name(path).starts_with("wire."));
        let agents = folder.and_then(Path::parent).filter(|agents| file_name(agents).ends_with("agents"));
        let session = agents.and_then(Path::parent).or(folder);
        let agent = agents.and(folder).map(file_name).filter(|name| name != "main");
        let cwd = |state: Json| state.get("cwd").word().into_owned();
        Self {
            team: Team::new(AGENT.name, source.depth),
            session: session.map(file_name).filter(|name| !name.is_empty()).unwrap_or_else(|| file_stem(path)),
            agent: agent.unwrap_or_default(),
            project: session
                .and_then(|session| read_document(&session.join("state.json"), cwd).ok())
                .unwrap_or_default(),
        }
    }

    fn code_record(&mut self, record: Json) {
        let Member { builder, state: step, .. } = self.team.member(&self.agent);
        let at = second(record.get("time"));
        let event = record.get("event");
        match (&*record.get("type").word(), &*event.get("type").word()) {
            ("config.update", _) => update(&mut self.project, record.get("cwd")),
            ("llm.request", _) => {
                builder.watch(MissCause::SystemChanged, record.get("systemPromptHash"));
                builder.watch(MissCause::ToolsChanged, record.get("toolsHash"));
                builder.use_model(&record.get("model").word(), "");
                step.alias = record.get("modelAlias").or(record.get("model")).word().into();
                step.sent = Some(Sent { at, ..builder.sent() });
            }
            // The event `step.end` repeats this usage.
            ("usage.record", _) => {
                if let Some(model) = record.get("model").str().filter(|model| *model != step.alias) {
                    builder.use_model(&model, "");
                    step.alias.clear();
                }
                let usage = record.get("usage");
                let key = chain(record.get("time").fingerprint(), usage.fingerprint());
                let draft = Request { sent: step.sent.take().unwrap_or(builder.sent()), ..builder.draft(key, at) };
                let figures = CODE_USAGE.of(usage).with_cache_apart();
                note_alias(builder, &draft, figures.as_ref().ok());
                // That scope is no total, but a request outside of a turn.
                if record.get("usageScope").is("session") {
                    builder.aside(Purpose::Summary, draft, figures);
                } else {
                    builder.request(draft, figures);
                }
            }
            ("context.append_message", _) if record.get("message").get("role").is("assistant") => {
                builder.answer(record.get("message").get("content"));
            }
            ("context.append_message", _) => builder.user(record.get("message").get("content"), at),
            ("context.apply_compaction" | "context.clear", _) => {
                builder.compact();
                builder.user(record.get("contextSummary").or(record.get("summary")), at);
            }
            ("llm.tools_snapshot", _) => builder.define_tools(&DefinedTools::of(record.get("tools"), record.absent())),
            (_, "step.begin") => step.sent = Some(builder.sent()),
            (_, "content.part") => answer_part(builder, event.get("part")),
            (_, "tool.call") => builder.call(event.get("toolCallId"), &event.get("name").word(), event.get("args")),
            (_, "tool.result") => builder.result(event.get("toolCallId"), event.get("result").get("output"), at),
            _ => {}
        }
    }

    /// Kimi CLI names no model anywhere in its log.
    fn cli_event(&mut self, agent: &str, event: Json, time: Json) {
        let kind = event.get("type").word();
        let payload = event.get("payload");
        if kind == "SubagentEvent" {
            let call = payload.get("parent_tool_call_id").or(payload.get("task_tool_call_id"));
            let name = payload.get("agent_id").or(call).str();
            return self.cli_event(name.as_deref().unwrap_or("sub-agent"), payload.get("event"), time);
        }
        let Member { builder, state: step, .. } = self.team.member(agent);
        if let Some(Call { id, tool, arguments }) = step.call.take_if(|_| kind != "ToolCallPart") {
            reread(&id, |id| reread(&arguments, |arguments| builder.call(id, &tool, arguments)));
        }
        let at = second(time);
        match &*kind {
            "TurnBegin" | "SteerInput" => builder.user(payload.get("user_input"), at),
            "StepBegin" => step.sent = Some(Sent { at, ..builder.sent() }),
            "ContentPart" => answer_part(builder, payload),
            "ToolCall" => {
                let function = payload.get("function");
                let tool = function.get("name").word().into();
                let arguments = function.get("arguments").word().into();
                step.call = Some(Call { id: payload.get("id").raw().into(), tool, arguments });
            }
            "ToolCallPart" => {
                step.call.iter_mut().for_each(|call| call.arguments += &payload.get("arguments_part").word())
            }
            "ToolResult" => builder.result(payload.get("tool_call_id"), payload.get("return_value").get("output"), at),
            "CompactionEnd" => builder.compact(),
            "StatusUpdate" if payload.get("token_usage").exists() => {
                let usage = payload.get("token_usage");
                let figures = CLI_USAGE.of(usage).with_cache_apart();
                // A sub-agent's requests are in its own log and in its parent's, under one id.
                let id = payload.get("message_id").text().map_or(time.fingerprint(), Text::fingerprint);
                let key = chain(id, figures.as_ref().ok().and_then(|figures| figures.input).unwrap_or(0));
                let sent = step.sent.take().unwrap_or(builder.sent());
                let window = window(payload.get("max_context_tokens"));
                let draft = Request { sent, window, ..builder.draft(key, at) };
                note_alias(builder, &draft, figures.as_ref().ok());
                builder.request(draft, figures);
            }
            _ => {}
        }
    }
}

/// Kimi Code takes over the sessions of Kimi CLI. The two share no id, but a copy has the same time and figures.
fn note_alias(builder: &mut Builder, request: &Request, figures: Option<&Figures>) {
    let alias = request.at.zip(figures).map(|(second, figures)| figures.key_after(second as u64));
    builder.thread.aliases.extend(alias.map(|alias| Alias { key: request.key, alias }));
}

fn answer_part(builder: &mut Builder, part: Json) {
    if part.get("type").is("think") { builder.reasoning(part.get("think")) } else { builder.answer(part) }
}
