//! Qwen Code writes an event for each request, those of sub-agents and summaries too, and then the answer.

use serde_json::json;
use tokwise::json::Json;

use super::fields::{second, update, window};
use super::team::{Member, Team};
use super::{Agent, Format, Layout};
use crate::builder::Builder;
use crate::controls::{Change, Controls, Setting, Target};
use crate::figures::{Damaged, Figures, Names, count};
use crate::misses::MissCause;
use crate::sources::{Contents, Home, Pattern, Source, file_stem};
use crate::thread::{Purpose, Request};

pub(super) const AGENT: Agent = Agent {
    name: "qwen-code",
    title: "Qwen Code",
    places,
    layouts: &[Layout::Records(recognize)],
    driven_as: &["qwen-acp"],
    controls: Controls { program: None, setting },
};

const EVENT: Names =
    Names { input: "input_token_count", read: "cached_content_token_count", written: "", output: "output_token_count" };
const ANSWER: Names =
    Names { input: "promptTokenCount", read: "cachedContentTokenCount", written: "", output: "candidatesTokenCount" };

fn places(home: &Home) -> Vec<Pattern> {
    let folder = home.variable("QWEN_RUNTIME_DIR").or_else(|| home.moved_by("QWEN_HOME", ".qwen"));
    Pattern::all(folder, &["projects/*/chats", "projects/*/subagents"])
}

fn setting(change: Change, target: &Target) -> Option<Setting> {
    let retention = |lifetime: &str| json!({"model": {"generationConfig": {"cacheRetention": lifetime}}});
    let members = match change {
        Change::CompactAt(tokens) => json!({"context": {"autoCompactThreshold": target.share_of_window(tokens)?}}),
        Change::LongCache => retention("1h"),
        Change::ShortCache => retention("ephemeral"),
        Change::Model(model) => json!({"model": {"name": model}}),
        Change::DropServer(_) => return None,
    };
    Some(Setting::new("~/.qwen/settings.json", members))
}

fn recognize(record: Json, source: &Source) -> Option<Box<dyn Format>> {
    let is_own = record.get("message").get("parts").exists()
        || record.get("systemPayload").exists()
        || record.get("usageMetadata").exists();
    let reader = || QwenCode {
        team: Team::new(AGENT.name, source.depth),
        session: file_stem(&source.path),
        project: String::new(),
        has_events: false,
    };
    (is_own && record.get("uuid").exists()).then(|| Box::new(reader()) as _)
}

struct QwenCode {
    /// Each thread has the usage that its answers repeat, which counts only in a file without events.
    team: Team<Vec<(Request, Result<Figures, Damaged>)>>,
    session: String,
    project: String,
    has_events: bool,
}

impl Format for QwenCode {
    fn record(&mut self, record: Json) {
        update(&mut self.session, record.get("sessionId"));
        update(&mut self.project, record.get("cwd"));
        // A fork's lines keep their ids.
        let key = record.get("uuid").or(record).fingerprint();
        let at = second(record.get("timestamp"));
        let payload = record.get("systemPayload");
        if payload.get("uiEvent").get("event.name").is("qwen-code.api_response") {
            return self.event(payload.get("uiEvent"), key, at);
        }
        let Member { builder, state: repeated, .. } = self.team.member(&record.get("agentId").word());
        builder.watch(MissCause::ClientUpdated, record.get("version"));
        let parts = record.get("message").get("parts").items();
        if record.get("subtype").is("chat_compression") {
            builder.compact();
            payload.get("compressedHistory").items().for_each(|content| builder.user(content.get("parts"), at));
        } else if record.get("type").is("assistant") {
            let window = window(record.get("contextWindowSize"));
            builder.thread.requests.last_mut().into_iter().for_each(|latest| latest.window = latest.window.or(window));
            builder.use_model(&record.get("model").word(), "");
            let usage = record.get("usageMetadata");
            let figures = figures(&ANSWER, usage, usage.get("totalTokenCount"));
            repeated.push((Request { window, ..builder.draft(key, at) }, figures));
            parts.for_each(|part| answer_part(builder, part));
        } else {
            parts.for_each(|part| user_part(builder, part, at));
        }
    }

    fn finish(mut self: Box<Self>) -> Contents {
        // A sub-agent's own file has no events. Its requests are among those of its parent's file, if that has any.
        for Member { builder, state: repeated, .. } in self.team.members.iter_mut().filter(|_| !self.has_events) {
            builder.thread.is_stand_in = true;
            repeated.drain(..).for_each(|(draft, figures)| builder.request(draft, figures));
        }
        self.team.finish(&self.session, &self.project)
    }
}

impl QwenCode {
    fn event(&mut self, event: Json, key: u64, at: Option<i64>) {
        self.has_events = true;
        let prompt = event.get("prompt_id").word();
        // A sub-agent's prompts are `SESSION#NAME-RUN#ROUND`, so each of its runs gets a thread.
        let run = prompt.split('#').nth(1).filter(|run| !run.is_empty());
        let name = event.get("subagent_name").str().map(|name| run.map_or(name, Into::into));
        let builder = &mut self.team.member(&name.unwrap_or_default()).builder;
        builder.use_model(&event.get("model").word(), "");
        let draft = builder.draft(key, at);
        let figures = figures(&EVENT, event, event.get("total_token_count"));
        if prompt.starts_with("compress") {
            builder.aside(Purpose::Summary, draft, figures);
        } else {
            builder.request(draft, figures);
        }
    }
}

/// Whether the thoughts are inside the output depends on the provider, so the total decides where there is one.
fn figures(names: &Names, usage: Json, total: Json) -> Result<Figures, Damaged> {
    let figures = names.of(usage).with_cache_inside()?;
    let by_total = count(total)?.filter(|&total| total > 0).and_then(|total| total.checked_sub(figures.input?));
    Ok(Figures { output: by_total.or(figures.output), ..figures })
}

fn answer_part(builder: &mut Builder, part: Json) {
    if let Some(call) = part.get("functionCall").some() {
        builder.call(call.get("id"), &call.get("name").word(), call.get("args"));
    } else if part.get("thought").is_true() {
        builder.reasoning(part);
    } else {
        builder.answer(part);
    }
}

fn user_part(builder: &mut Builder, part: Json, at: Option<i64>) {
    match part.get("functionResponse").some() {
        Some(result) => builder.result(result.get("id"), result.get("response"), at),
        None => builder.user(part, at),
    }
}
