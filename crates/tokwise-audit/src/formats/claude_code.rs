//! Claude Code writes one line for each block of an answer, each with the whole usage.

use std::path::Path;

use rustc_hash::FxHashMap;
use tokwise::json::Json;

use super::{Format, update};
use crate::thread::{Builder, Figures, Thread, second};

#[derive(Default)]
struct ClaudeCode {
    /// The main thread has an empty name; the others are sub-agents.
    threads: Vec<(String, Builder)>,
    places: FxHashMap<String, usize>,
    /// The thread of each line that has been read, by a hash of its id. A file can repeat its own lines.
    lines: FxHashMap<u64, usize>,
    session: String,
}

pub(super) fn recognize(record: Json, _: &Path) -> Option<Box<dyn Format>> {
    let is_message =
        record.get("message").get("role").exists() && matches!(&*record.get("type").word(), "user" | "assistant");
    (is_message || !record.get("parentUuid").raw().is_empty()).then(|| Box::<ClaudeCode>::default() as _)
}

impl Format for ClaudeCode {
    fn record(&mut self, record: Json) {
        let kind = record.get("type");
        // Some versions hold a sub-agent's lines inside lines of progress.
        let (line, agent) = match kind.is("progress") {
            true => {
                (record.get("data").get("message"), record.get("data").get("agentId").or(record.get("parentToolUseID")))
            }
            false => (record, record.absent()),
        };
        let id = line.get("uuid").some().map(Json::fingerprint);
        let place = match () {
            () if kind.is("progress") && !line.get("message").exists() => return,
            () if kind.is("progress") => self.place(&agent.str().unwrap_or("sub-agent".into())),
            () if !record.get("isSidechain").is_true() => self.place(""),
            () => match (record.get("agentId").str(), self.lines.get(&record.get("parentUuid").fingerprint())) {
                (Some(agent), _) => self.place(&agent),
                (None, Some(&parent)) if !self.threads[parent].0.is_empty() => parent,
                (None, _) => self.place(&format!("sub-agent-{}", self.threads.len())),
            },
        };
        let is_new = id.is_none_or(|id| self.lines.insert(id, place).is_none());
        let (builder, message) = (&mut self.threads[place].1, line.get("message"));
        if builder.thread.project.is_empty() {
            update(&mut builder.thread.project, record.get("cwd"));
        }
        match &*line.get("type").word() {
            "assistant" => {
                update(&mut self.session, record.get("sessionId"));
                let at = second(line.get("timestamp"));
                let key = message.get("id").or(line.get("requestId")).or(line.get("uuid")).or(line).fingerprint();
                builder.request(key, at, &message.get("model").word(), figures(message.get("usage")), builder.sent());
                for block in message.get("content").one_or_many().filter(|_| is_new) {
                    match &*block.get("type").word() {
                        "tool_use" => builder.call(block.get("id"), &block.get("name").word(), block.get("input")),
                        "thinking" | "redacted_thinking" => builder.reasoning(block.get("thinking")),
                        _ => builder.answer(block),
                    }
                }
            }
            "user" if is_new => {
                let at = second(line.get("timestamp"));
                for block in message.get("content").one_or_many() {
                    match block.get("type").is("tool_result") {
                        true => builder.result(block.get("tool_use_id"), block.get("content"), at),
                        false => builder.user(block, at),
                    }
                }
            }
            "api-request-route" => builder.thread.has_login = line.get("credential").str().map(|kind| kind == "login"),
            "system" if is_new && line.get("subtype").is("compact_boundary") => builder.compact(),
            _ => {}
        }
    }

    fn finish(self: Box<Self>) -> Vec<Thread> {
        let named = |(agent, builder): (String, Builder)| {
            let id = if agent.is_empty() { self.session.clone() } else { format!("{}/{agent}", self.session) };
            Some(Thread { id, ..builder.finish()? })
        };
        self.threads.into_iter().filter_map(named).collect()
    }
}

impl ClaudeCode {
    fn place(&mut self, agent: &str) -> usize {
        self.places.get(agent).copied().unwrap_or_else(|| {
            self.places.insert(agent.into(), self.threads.len());
            self.threads.push((agent.into(), Builder::new("claude-code")));
            self.threads.len() - 1
        })
    }
}

fn figures(usage: Json) -> Option<Figures> {
    let (read, written) = ("cache_read_input_tokens", "cache_creation_input_tokens");
    let [input, read, written, output] =
        Figures::sums(usage, [&["input_tokens", read, written], &[read], &[written], &["output_tokens"]])?;
    let [written_long] = Figures::sums(usage.get("cache_creation"), [&["ephemeral_1h_input_tokens"]])?;
    let (is_fast, is_in_us) = (usage.get("speed").is("fast"), usage.get("inference_geo").is("us"));
    Some(Figures { input, read, written: Some(written), written_long, output, is_fast, is_in_us })
}
