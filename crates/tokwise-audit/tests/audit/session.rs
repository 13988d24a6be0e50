//! A made-up session of Claude Code whose usage follows from its text, at four bytes a token.

use serde_json::{Value, json};
use tokwise_audit::{Audit, Options};

use crate::{Folder, lines, time, with};

pub const PREAMBLE: u64 = 10_000;
const CACHE_SECONDS: u64 = 300;

pub struct Session {
    pub records: Vec<Value>,
    pub model: &'static str,
    /// They are laid over every line.
    pub members: Value,
    pub second: u64,
    tokens: u64,
    cached: u64,
}

pub fn text(tokens: u64) -> String {
    "text".repeat(tokens as usize)
}

impl Session {
    pub fn new(id: &str) -> Self {
        let members = json!({"parentUuid": null, "sessionId": id, "cwd": "/srv/shop"});
        Self { records: Vec::new(), model: "claude-opus-4-6", members, second: 0, tokens: PREAMBLE, cached: 0 }
    }

    pub fn of_sub_agent(parent: &str, name: &str) -> Self {
        let session = Self::new(parent);
        Self { members: with(session.members.clone(), json!({"isSidechain": true, "agentId": name})), ..session }
    }

    /// A line that adds so many tokens to the history.
    pub fn line(&mut self, line: Value, tokens: u64) -> &mut Self {
        self.records.push(with(with(self.members.clone(), json!({"timestamp": time(self.second)})), line));
        self.tokens += tokens;
        self
    }

    pub fn user(&mut self, text: &str) -> &mut Self {
        self.line(json!({"type": "user", "message": {"role": "user", "content": text}}), text.len() as u64 / 4)
    }

    pub fn pause(&mut self, seconds: u64) -> &mut Self {
        self.second += seconds;
        self.cached = if seconds < CACHE_SECONDS { self.cached } else { 0 };
        self
    }

    pub fn answer(&mut self, content: Value, output: u64) -> &mut Self {
        let written = self.tokens - self.cached;
        let usage = json!({"input_tokens": 0, "cache_read_input_tokens": self.cached, "cache_creation_input_tokens": written, "output_tokens": output});
        let id = format!("{}{}", self.members, self.records.len());
        let message = json!({"role": "assistant", "id": id, "model": self.model, "usage": usage, "content": content});
        self.cached = self.tokens;
        self.pause(1).line(json!({"type": "assistant", "message": message}), output)
    }

    pub fn done(&mut self) -> &mut Self {
        self.answer(json!([{"type": "text", "text": text(10)}]), 10)
    }

    pub fn call(&mut self, tool: &str, input: Value, result: &str) -> &mut Self {
        let id = self.records.len();
        let output = (input.to_string().len() as u64 / 4).max(2);
        self.answer(json!([{"type": "tool_use", "id": id, "name": tool, "input": input}]), output);
        let content = json!([{"type": "tool_result", "tool_use_id": id, "content": result}]);
        self.line(json!({"type": "user", "message": {"role": "user", "content": content}}), result.len() as u64 / 4)
    }

    pub fn read(&mut self, file: &str, tokens: u64) -> &mut Self {
        self.call("Read", json!({"file_path": file}), &text(tokens))
    }

    /// Defines tools of about 1,000 tokens each, beside a system prompt that fills the rest of the preamble.
    pub fn define(&mut self, tools: &[&str]) -> &mut Self {
        let system = text(PREAMBLE - 1_000 * tools.len() as u64);
        let tools: Vec<_> = tools.iter().map(|name| json!({"name": name, "description": text(990)})).collect();
        self.line(json!({"type": "api-request-shape", "shape": {"system": [{"text": system}], "tools": tools}}), 0)
    }
}

pub fn folder_of(sessions: &[&Session]) -> Folder {
    let folder = Folder::new();
    for (number, session) in sessions.iter().enumerate() {
        folder.write(&format!("{number}.jsonl"), lines(session.records.clone()));
    }
    folder
}

pub fn audit(sessions: &[&Session], choose: impl FnOnce(&mut Options)) -> Audit {
    let mut options = Options::default();
    choose(&mut options);
    folder_of(sessions).audit_with(&options)
}
