//! An agent that is given one prompt and works alone, and what it is then shown.

use std::ops::Range;

use serde_json::Value;
use tokwise::prune::{Options, PLACEHOLDER, Reason, State};
use tokwise::{Request, Tokwise};

use crate::bodies::{Step, chars, read};

pub const PROMPT: Step = Step::User("Fix the build.");

/// A result of this many tokens for each of these paths, one a request.
pub fn work(paths: Range<usize>, tokens: usize) -> Vec<Step> {
    paths.map(|path| read(format!("file {path}"), tokens)).collect()
}

/// A source file with a function of each of these names.
pub fn source(path: &str, names: &[&str]) -> Step {
    let function = |name: &&str| format!("def {name}():\n{}", "    count = count + 1\n".repeat(200));
    Step::Tool("read", path.into(), names.iter().map(function).collect())
}

pub struct Sent {
    pub body: Value,
    pub reason: Reason,
    pub notes: String,
}

impl Sent {
    /// The places of the cleared results among all results.
    pub fn cleared(&self) -> Vec<usize> {
        let results = results_in(&self.body);
        (0..results.len()).filter(|&place| results[place].starts_with(PLACEHOLDER)).collect()
    }
}

/// Prunes as a new process would, which has the stored state and nothing else.
pub fn prune(body: &Value, options: &Options, state: &mut State) -> Sent {
    prune_with(&chars(), body, options, state)
}

pub fn prune_with(tokwise: &Tokwise, body: &Value, options: &Options, state: &mut State) -> Sent {
    *state = State::from_json(state.to_json().as_bytes()).unwrap();
    let bytes = body.to_string();
    let request = Request::parse(bytes.as_bytes()).unwrap();
    let pruned = tokwise.prune(&request, options, Some(state)).unwrap();
    let body = serde_json::from_slice(&pruned.body).unwrap();
    Sent { body, reason: pruned.plan.reason(), notes: pruned.plan.notes().concat() }
}

/// The text of each result in a body of any API.
pub fn results_in(value: &Value) -> Vec<String> {
    let is_result = value["type"] == "tool_result" || value["role"] == "tool";
    let others = [&value["output"], &value["result"], &value["toolResult"]["content"][0]["text"]];
    let payload = others.into_iter().find(|payload| payload.is_string()).unwrap_or(&Value::Null);
    match (value, if is_result { &value["content"] } else { payload }) {
        (_, Value::String(text)) => vec![text.clone()],
        (Value::Array(items), _) => items.iter().flat_map(results_in).collect(),
        (Value::Object(members), _) => members.values().flat_map(results_in).collect(),
        _ => Vec::new(),
    }
}
