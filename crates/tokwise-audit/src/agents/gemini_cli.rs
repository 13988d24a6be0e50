//! Gemini CLI writes one document, or a header and then each message again whenever it changes.

use std::path::Path;

use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::json;
use tokwise::json::Json;

use super::fields::{second, update};
use super::{Agent, Format, Layout};
use crate::builder::Builder;
use crate::controls::{Change, Controls, Setting, Target};
use crate::figures::{Damaged, Figures, Names, count};
use crate::misses::MissCause;
use crate::sources::{Contents, Home, Pattern, Source, file_name, file_stem};
use crate::thread::{Request, Sent};

pub(super) const AGENT: Agent = Agent {
    name: "gemini-cli",
    title: "Gemini CLI",
    places,
    layouts: &[Layout::Records(recognize)],
    driven_as: &["gemini-cli", "gemini-acp"],
    controls: Controls { program: Some("gemini"), setting },
};

const TOKENS: Names = Names { input: "input", read: "cached", written: "", output: "output" };

fn places(home: &Home) -> Vec<Pattern> {
    Pattern::all(home.moved_by("GEMINI_CLI_HOME", ""), &[".gemini/tmp"])
}

fn setting(change: Change, target: &Target) -> Option<Setting> {
    let of_model = match change {
        Change::CompactAt(tokens) => json!({"compressionThreshold": target.share_of_window(tokens)?}),
        Change::Model(model) => json!({"name": model}),
        _ => return None,
    };
    Some(Setting::new("~/.gemini/settings.json", json!({"model": of_model})))
}

fn recognize(record: Json, source: &Source) -> Option<Box<dyn Format>> {
    (record.get("projectHash").exists() || record.get("type").is("gemini")).then(|| {
        let mut builder = Builder::new(AGENT.name, source.depth);
        // The file knows its project only by a hash, but lies in PROJECT/chats.
        let folder = source.path.ancestors().find(|folder| folder.ends_with("chats")).and_then(Path::parent);
        let short_hash = || record.get("projectHash").word().chars().take(12).collect();
        builder.thread.project = folder.map_or_else(short_hash, file_name);
        builder.thread.id = file_stem(&source.path);
        Box::new(GeminiCli { builder, ..GeminiCli::default() }) as _
    })
}

#[derive(Default)]
struct GeminiCli {
    builder: Builder,
    messages: FxHashMap<u64, Message>,
    /// Hashes of the ids of the calls whose results have been read.
    answered: FxHashSet<u64>,
    /// The latest answer has results of its own.
    has_results: bool,
}

struct Message {
    /// The history before it.
    sent: Sent,
    calls_read: usize,
}

impl Format for GeminiCli {
    fn record(&mut self, record: Json) {
        let header = record.get("$set").or(record);
        update(&mut self.builder.thread.id, header.get("sessionId"));
        header.get("messages").items().chain([record]).for_each(|message| self.message(message));

        let patch = record.get("$patch");
        if patch.get("removeIds").items().next().is_some() {
            self.builder.compact();
        } else if patch.exists() {
            self.builder.change(MissCause::ClientCleared);
        }
    }

    fn finish(self: Box<Self>) -> Contents {
        self.builder.finish()
    }
}

impl GeminiCli {
    fn message(&mut self, message: Json) {
        let is_answer = message.get("type").is("gemini");
        if !is_answer && !message.get("type").is("user") {
            return;
        }
        let key = message.get("id").or(message).fingerprint();
        let at = second(message.get("timestamp"));
        let mut known = self.messages.remove(&key).unwrap_or_else(|| {
            let sent = self.builder.sent();
            if is_answer {
                self.builder.answer(message.get("content"));
                self.has_results = false;
            } else {
                message.get("content").one_or_many().for_each(|part| self.user_part(part, at));
            }
            Message { sent, calls_read: 0 }
        });
        let builder = &mut self.builder;
        builder.use_model(&message.get("model").word(), "");
        builder.request(Request { sent: known.sent, ..builder.draft(key, at) }, figures(message.get("tokens")));

        let calls = message.get("toolCalls").items().filter(|call| call.get("result").exists()).skip(known.calls_read);
        calls.clone().for_each(|call| builder.call(call.get("id"), &call.get("name").word(), call.get("args")));
        for call in calls {
            if !call.get("id").exists() || self.answered.insert(call.get("id").fingerprint()) {
                builder.result(call.get("id"), call.get("result"), second(call.get("timestamp")));
            }
            self.has_results = true;
            known.calls_read += 1;
        }
        self.messages.insert(key, known);
    }

    /// Newer versions write each result a second time, as a message of the user's.
    fn user_part(&mut self, part: Json, at: Option<i64>) {
        let response = part.get("functionResponse");
        let id = response.get("id");
        if !response.exists() {
            self.builder.user(part, at);
        } else if !self.has_results && (!id.exists() || self.answered.insert(id.fingerprint())) {
            self.builder.call(id, &response.get("name").word(), part.absent());
            self.builder.result(id, part, at);
        }
    }
}

/// As in Google's API, the thoughts are no part of the output, nor the results of Google's own tools of the prompt.
fn figures(tokens: Json) -> Result<Figures, Damaged> {
    let figures = TOKENS.of(tokens).with_cache_inside()?.with_more_output(count(tokens.get("thoughts"))?);
    let Some((mut usage, tool_results @ 1..)) = figures.usage().zip(count(tokens.get("tool"))?) else {
        return Ok(figures);
    };
    usage.input_tokens += tool_results;
    Figures::of(usage)
}
