//! A user whose conversations go through a watcher to a provider, in virtual time, beside a twin that is billed for
//! the untouched traffic.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};
use tokwise::keep::{self, Remedy};
use tokwise::prune::Options;
use tokwise::watch::{Outcome, Sender, Watcher};
use tokwise::{Request, Tokwise};

use crate::provider::{Dense, MAIN_MODEL, Provider, Quirk};

pub const DAY: i64 = 86_400;

pub struct User {
    pub watcher: Watcher,
    pub sender: Sender,
    pub provider: Provider,
    pub twin: Provider,
    pub now: i64,
    /// The last request as it was sent, and every ping.
    pub sent: Value,
    pub pings: Vec<Value>,
    /// What the watcher says that each remedy has saved.
    pub claimed: BTreeMap<Remedy, f64>,
    /// The most that the bill has been above 102 % of the untouched one.
    pub worst_excess: f64,
}

/// A conversation as its client writes it.
#[derive(Clone)]
pub struct Talk {
    pub body: Value,
    /// The client's mark on the system prompt and the last block, if it sets any.
    pub mark: Option<Value>,
}

impl Talk {
    /// It has a system prompt of its own, of 20,000 tokens.
    pub fn new(name: usize) -> Self {
        let body = json!({
            "model": MAIN_MODEL.name, "max_tokens": 8_000, "stream": true, "tools": [{"name": "read"}],
            "system": [{"type": "text", "text": format!("You are number {name}.")}, {"type": "text", "text": Dense::text(20_000)}],
            "messages": [{"role": "user", "content": [{"type": "text", "text": format!("Do task {name}.")}]}],
        });
        Self { body, mark: Some(json!({"type": "ephemeral"})) }
    }

    pub fn unmarked(name: usize) -> Self {
        Self { mark: None, ..Self::new(name) }
    }

    /// Adds a call of this tool, and its result.
    pub fn call(&mut self, tool: &str, tokens: usize) -> &mut Self {
        let messages = self.body["messages"].as_array_mut().unwrap();
        let id = format!("call_{}", messages.len());
        messages.push(json!({"role": "assistant", "content": [{"type": "tool_use", "id": id, "name": tool, "input": {"of": id}}]}));
        let result = json!({"type": "tool_result", "tool_use_id": id, "content": Dense::text(tokens)});
        messages.push(json!({"role": "user", "content": [result]}));
        self
    }

    pub fn written(&self) -> Value {
        let mut body = self.body.clone();
        if let Some(mark) = &self.mark {
            body["system"][1]["cache_control"] = mark.clone();
            let last = body["messages"].as_array_mut().unwrap().last_mut().unwrap();
            last["content"][0]["cache_control"] = mark.clone();
        }
        body
    }
}

pub fn watcher(options: Options, keeping: keep::Options) -> Watcher {
    Watcher::new(Tokwise::new().with_tokenizer(Arc::new(Dense)), options).with_keeping(keeping)
}

pub fn keeping() -> Watcher {
    watcher(Options::off(), keep::Options::auto())
}

pub fn steered() -> Options {
    let mut options = Options::auto(Timestamp::UNIX_EPOCH);
    options.provider_clearing = true;
    options
}

impl User {
    pub fn new(watcher: Watcher, quirk: Quirk) -> Self {
        let mut provider = Provider::new(100);
        provider.quirk = quirk;
        provider.is_strict = true;
        Self {
            watcher,
            sender: Sender::default(),
            provider,
            twin: Provider::new(100),
            now: 1_800_000_000,
            sent: Value::Null,
            pings: Vec::new(),
            claimed: BTreeMap::new(),
            worst_excess: 0.0,
        }
    }

    pub fn time(&self) -> Timestamp {
        Timestamp::from_second(self.now).unwrap()
    }

    pub fn send(&mut self, talk: &Talk) -> Outcome {
        self.send_body(&talk.written())
    }

    pub fn send_body(&mut self, body: &Value) -> Outcome {
        let bytes = body.to_string().into_bytes();
        let outgoing = self.watcher.send_from(&self.sender, &Request::parse(&bytes).unwrap(), self.time()).unwrap();
        self.sent = serde_json::from_slice(outgoing.body.as_ref().unwrap_or(&bytes)).unwrap();
        assert_eq!(outgoing.needs_beta_header, self.sent != without(&self.sent, &["context_management"]));
        assert_eq!(without(&self.sent, &["cache_control", "context_management"]), without(body, &["cache_control"]));
        self.twin.answer(body, self.now);
        let usage = self.provider.answer(&self.sent, self.now);
        let outcome = outgoing.pending.settle(usage, self.watcher.tokwise().catalogue());
        self.note(&outcome);
        outcome
    }

    /// Lets time pass, and sends the pings that come due.
    pub fn wait(&mut self, seconds: i64) {
        let until = self.now + seconds;
        while let Some(due) = self.watcher.next_ping_at().filter(|due| due.as_second() < until) {
            self.now = due.as_second();
            for ping in self.watcher.pings(due) {
                let body: Value = serde_json::from_slice(&ping.body).unwrap();
                let usage = self.provider.answer(&body, self.now);
                let outcome = ping.pending.settle(usage, self.watcher.tokwise().catalogue());
                assert_eq!((outcome.is_ping, outcome.saved_usd), (true, outcome.cost_usd.map(|cost| -cost)));
                self.note(&outcome);
                self.pings.push(body);
            }
        }
        self.now = until;
    }

    /// Sends a conversation of this many requests, each of which adds a result and follows the pause for its number.
    pub fn work(&mut self, mut talk: Talk, requests: usize, tokens: usize, pause: impl Fn(usize) -> i64) -> Talk {
        self.send(&talk);
        for request in 1..requests {
            self.wait(pause(request));
            self.send(talk.call("read", tokens));
        }
        talk
    }

    pub fn saving(&self) -> f64 {
        self.twin.bill_usd - self.provider.bill_usd
    }

    pub fn assert_books_are_true(&self) {
        let claimed: f64 = self.claimed.values().sum();
        assert!(
            (claimed - self.saving()).abs() < 0.002 * self.twin.bill_usd,
            "{:?} for {}",
            self.claimed,
            self.saving()
        );
    }

    fn note(&mut self, outcome: &Outcome) {
        let shares = outcome.saved_by_remedy.values().map(|share| share.unwrap());
        assert_eq!(Some(shares.sum()), outcome.saved_usd);
        for (&remedy, share) in &outcome.saved_by_remedy {
            *self.claimed.entry(remedy).or_default() += f64::try_from(share.unwrap()).unwrap();
        }
        self.worst_excess = self.worst_excess.max(self.provider.bill_usd - 1.02 * self.twin.bill_usd);
    }
}

/// A value without the members of these names, at any depth.
pub fn without(value: &Value, keys: &[&str]) -> Value {
    match value {
        Value::Object(members) => {
            let kept = members.iter().filter(|(key, _)| !keys.contains(&key.as_str()));
            kept.map(|(key, member)| (key.clone(), without(member, keys))).collect()
        }
        Value::Array(items) => items.iter().map(|item| without(item, keys)).collect(),
        other => other.clone(),
    }
}

/// The lifetime of each mark, in the order of the prompt.
pub fn marks(body: &Value) -> Vec<&str> {
    let messages = body["messages"].as_array().unwrap().iter().map(|message| &message["content"]);
    let blocks = [&body["tools"], &body["system"]].into_iter().chain(messages).filter_map(Value::as_array).flatten();
    let marks = blocks.chain([body]).filter_map(|holder| holder.get("cache_control"));
    marks.map(|mark| mark["ttl"].as_str().unwrap_or("5m")).collect()
}
