//! One made-up conversation, spelled in each API.

use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use serde_json::{Value, json};
use tokwise::prune::Options;
use tokwise::watch::{Outgoing, Watcher};
use tokwise::{Api, Encoding, Gauge, Request, Tokenizer, Tokwise};

#[derive(Clone, Debug)]
pub enum Step {
    User(&'static str),
    Answer(&'static str),
    /// A call of a tool on a path, and its result.
    Tool(&'static str, String, String),
}

/// A result of this many tokens under `chars`.
pub fn read(path: impl ToString, tokens: usize) -> Step {
    Step::Tool("read", path.to_string(), (path.to_string() + &".".repeat(4 * tokens))[..4 * tokens].to_owned())
}

/// Two user turns around results of these sizes, all of which the model has read.
pub fn talk(sizes: &[usize]) -> Vec<Step> {
    let results = sizes.iter().enumerate().map(|(n, &tokens)| read(n, tokens));
    [Step::User("Look.")].into_iter().chain(results).chain([Step::Answer("Done."), Step::User("Thanks.")]).collect()
}

pub fn body(api: Api, steps: &[Step]) -> Value {
    let messages: Vec<Value> =
        steps.iter().enumerate().flat_map(|(n, step)| messages(api, &format!("call_{n}"), step)).collect();
    match api {
        Api::Anthropic => json!({"model": "claude-opus-4-6", "system": "Be brief.", "messages": messages}),
        Api::OpenAiChat => json!({"model": "gpt-4o", "messages": messages}),
        Api::OpenAiResponses => json!({"model": "gpt-4o", "instructions": "Be brief.", "input": messages}),
        Api::GeminiInteractions => json!({"model": "gemini-2.5-flash", "input": messages}),
        Api::BedrockConverse => json!({"modelId": "us.anthropic.claude-opus-4-6-v1", "messages": messages}),
        Api::Ollama => json!({"model": "qwen3:4b", "options": {}, "messages": messages}),
        _ => json!({"model": "gemini-2.5-flash", "contents": messages}),
    }
}

/// An Anthropic body that asks for caching up to its end.
pub fn cached(steps: &[Step]) -> Value {
    let mut body = body(Api::Anthropic, steps);
    body["cache_control"] = json!({"type": "ephemeral"});
    body
}

fn messages(api: Api, id: &str, step: &Step) -> Vec<Value> {
    let (name, input, output) = match (step, api) {
        (Step::User(text), Api::Gemini) => return vec![json!({"role": "user", "parts": [{"text": text}]})],
        (Step::Answer(text), Api::Gemini) => return vec![json!({"role": "model", "parts": [{"text": text}]})],
        (Step::User(text), Api::GeminiInteractions) => {
            return vec![json!({"type": "user_input", "content": [{"type": "text", "text": text}]})];
        }
        (Step::Answer(text), Api::GeminiInteractions) => {
            return vec![json!({"type": "model_output", "content": [{"type": "text", "text": text}]})];
        }
        (Step::User(text), Api::BedrockConverse) => return vec![json!({"role": "user", "content": [{"text": text}]})],
        (Step::Answer(text), Api::BedrockConverse) => {
            return vec![json!({"role": "assistant", "content": [{"text": text}]})];
        }
        (Step::User(text), _) => return vec![json!({"role": "user", "content": text})],
        (Step::Answer(text), _) => return vec![json!({"role": "assistant", "content": text})],
        (Step::Tool(name, path, output), _) => (name, json!({"path": path}), output),
    };
    match api {
        Api::Anthropic => vec![
            json!({"role": "assistant", "content": [{"type": "tool_use", "id": id, "name": name, "input": input}]}),
            json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": output}]}),
        ],
        Api::OpenAiChat => vec![
            json!({"role": "assistant", "tool_calls": [{"id": id, "function": {"name": name, "arguments": input.to_string()}}]}),
            json!({"role": "tool", "tool_call_id": id, "content": output}),
        ],
        Api::OpenAiResponses => vec![
            json!({"type": "function_call", "call_id": id, "name": name, "arguments": input.to_string()}),
            json!({"type": "function_call_output", "call_id": id, "output": output}),
        ],
        Api::GeminiInteractions => vec![
            json!({"type": "function_call", "id": id, "name": name, "arguments": input}),
            json!({"type": "function_result", "call_id": id, "result": output}),
        ],
        Api::BedrockConverse => vec![
            json!({"role": "assistant", "content": [{"toolUse": {"toolUseId": id, "name": name, "input": input}}]}),
            json!({"role": "user", "content": [{"toolResult": {"toolUseId": id, "content": [{"text": output}]}}]}),
        ],
        Api::Ollama => vec![
            json!({"role": "assistant", "tool_calls": [{"function": {"name": name, "arguments": input}}]}),
            json!({"role": "tool", "tool_name": name, "content": output}),
        ],
        _ => vec![
            json!({"role": "model", "parts": [{"functionCall": {"name": name, "args": input}}]}),
            json!({"role": "user", "parts": [{"functionResponse": {"name": name, "response": {"output": output}}}]}),
        ],
    }
}

pub fn chars() -> Tokwise {
    Tokwise::new().with_tokenizer(Arc::new(Encoding::Chars))
}

fn time(second: i64) -> Timestamp {
    Timestamp::from_second(1_800_000_000 + second).unwrap()
}

/// The policy `auto`, this long after a test's start.
pub fn auto_at(second: i64) -> Options {
    Options::auto(time(second))
}

/// The same, but it keeps the newest 10,000 tokens and no more, so that a short history has results to clear.
pub fn at(second: i64) -> Options {
    let mut options = auto_at(second);
    options.protect = 10_000;
    options.keep_requests = 0;
    options.minimum = 0;
    options
}

pub fn send(watcher: &Watcher, body: &Value, second: i64) -> Outgoing {
    watcher.send(&Request::parse(body.to_string().as_bytes()).unwrap(), time(second)).unwrap()
}

pub fn gauge(body: &Value) -> Gauge {
    Tokwise::new().gauge(&Request::parse(body.to_string().as_bytes()).unwrap()).unwrap()
}

/// Counts as `chars` does, notes each text, and fails on one that says `poison`.
#[derive(Default)]
pub struct Recorder(pub Mutex<Vec<String>>);

impl Tokenizer for Recorder {
    fn name(&self) -> &str {
        "recorder"
    }

    fn count(&self, text: &str) -> Result<u64, Box<dyn std::error::Error + Send + Sync>> {
        self.0.lock().unwrap().push(text.to_owned());
        if text.contains("poison") { Err("it broke".into()) } else { Ok(Encoding::Chars.count(text)) }
    }
}

pub fn recording() -> (Tokwise, Arc<Recorder>) {
    let recorder = Arc::new(Recorder::default());
    (Tokwise::new().with_tokenizer(recorder.clone()), recorder)
}
