//! A proxy with a ledger of its own, and the bodies that the tests send through it.

use std::io::Write;
use std::net::TcpStream;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};
use tokwise::prune::Options;
use tokwise::watch::Watcher;
use tokwise::{Encoding, Tokwise};
use tokwise_ledger::{By, Labels, Ledger, Measured, Query, Row, Writer};
use tokwise_meter::proxy::{Proxy, Upstreams};
use tokwise_meter::{Allowance, Event, Meter};

use crate::wire::{self, Message, Upstream};

pub struct Rig {
    pub proxy: Proxy,
    ledger: Ledger,
    notices: Arc<Mutex<Vec<String>>>,
    _folder: Option<tempfile::TempDir>,
}

/// What a proxy leaves behind.
pub struct Ended {
    pub books: Measured,
    pub sessions: Vec<Row<Measured>>,
    pub hosts: Vec<Row<Measured>>,
    pub notices: Vec<String>,
}

impl Rig {
    pub fn measuring(upstream: &Upstream) -> Self {
        Self::with_policy(upstream, Options::off())
    }

    pub fn with_policy(upstream: &Upstream, options: Options) -> Self {
        Self::with_upstreams(all_to(&upstream.url), options)
    }

    pub fn with_upstreams(upstreams: Upstreams, options: Options) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let rig = Self::in_folder(folder.path(), upstreams, options);
        Self { _folder: Some(folder), ..rig }
    }

    /// Its ledger is `ledger.db` there, beside its spool.
    pub fn in_folder(folder: &std::path::Path, upstreams: Upstreams, options: Options) -> Self {
        Self::start(folder, upstreams, Watcher::new(chars(), options), &[])
    }

    pub fn with_budgets(folder: &std::path::Path, upstream: &Upstream, budgets: &[&str]) -> Self {
        Self::start(folder, all_to(&upstream.url), Watcher::new(chars(), Options::off()), budgets)
    }

    pub fn booked_requests(&self) -> i128 {
        self.ledger.savings(&Query::default()).unwrap().measured.requests
    }

    /// It keeps the cache warm, whose entries last this many seconds.
    pub fn keeping(upstream: &Upstream, lifetime: u64) -> Self {
        Self::keeping_within(upstream, lifetime, &[])
    }

    pub fn keeping_within(upstream: &Upstream, lifetime: u64, budgets: &[&str]) -> Self {
        let models = format!("[models.claude-opus-4-6]\ncache_lifetime = {lifetime}");
        let catalogue = tokwise::Catalogue::built_in().with_overrides(&models).unwrap();
        let watcher = Watcher::new(chars().with_catalogue(catalogue), Options::off())
            .with_keeping(tokwise::keep::Options::auto());
        let folder = tempfile::tempdir().unwrap();
        let rig = Self::start(folder.path(), all_to(&upstream.url), watcher, budgets);
        Self { _folder: Some(folder), ..rig }
    }

    fn start(folder: &std::path::Path, upstreams: Upstreams, watcher: Watcher, budgets: &[&str]) -> Self {
        let ledger = Ledger::at(folder.join("ledger.db")).unwrap();
        let notices = Arc::new(Mutex::new(Vec::new()));
        let gathered = notices.clone();
        let note = move |text: &str| gathered.lock().unwrap().push(text.to_owned());

        let watcher = watcher.with_store(Arc::new(ledger.clone()));
        let writer = Writer::start(ledger.clone(), Some(folder.into()), note.clone());
        let allowance = Allowance::of(budgets.iter().map(|budget| budget.parse().unwrap()).collect());
        let meter = Meter::new(watcher, Some(writer)).with_allowance(allowance).with_listener(Arc::new(move |event| {
            if let Event::Notice(text) | Event::Budget(text) = event {
                note(text);
            }
        }));
        let proxy = Proxy::start("127.0.0.1:0".parse().unwrap(), upstreams, meter, Labels::default()).unwrap();
        Self { proxy, ledger, notices, _folder: None }
    }

    pub fn post(&self, path: &str, headers: &[&str], body: impl AsRef<[u8]>) -> Message {
        Message::read(&wire::send(self.proxy.address(), path, headers, body.as_ref()))
    }

    pub fn get(&self, path: &str) -> Message {
        let mut stream = TcpStream::connect(self.proxy.address()).unwrap();
        write!(stream, "GET {path} HTTP/1.1\r\nhost: proxy\r\n\r\n").unwrap();
        Message::read(&stream)
    }

    /// Posts a request to Anthropic's API.
    pub fn ask(&self, body: &Value) -> Message {
        self.post("/v1/messages", &[], body.to_string())
    }

    /// The metrics, once they have this text. A request is counted only after the client has its answer.
    pub fn metrics_with(&self, text: &str) -> String {
        eventually(|| Some(self.get("/metrics").text()).filter(|metrics| metrics.contains(text)))
    }

    pub fn wait_for_notice(&self, text: &str) {
        eventually(|| self.notices.lock().unwrap().iter().any(|notice| notice.contains(text)).then_some(()));
    }

    pub fn stop(self) -> Vec<String> {
        self.proxy.stop(Duration::from_secs(60));
        self.notices.lock().unwrap().clone()
    }

    pub fn end(mut self) -> Ended {
        let ledger = self.ledger.clone();
        // The folder must outlast the proxy, until its ledger has been read.
        let _folder = self._folder.take();
        let notices = self.stop();
        let mut query = Query::default();
        query.by = Some(By::Session);
        let savings = ledger.savings(&query).unwrap();
        query.by = Some(By::Host);
        let hosts = ledger.savings(&query).unwrap().measured_rows;
        Ended { books: savings.measured, sessions: savings.measured_rows, hosts, notices }
    }
}

pub fn eventually<T>(find: impl Fn() -> Option<T>) -> T {
    let mut tries = (0..3_000).inspect(|_| std::thread::sleep(Duration::from_millis(20)));
    tries.find_map(|_| find()).expect("it never happened")
}

pub fn chars() -> Tokwise {
    Tokwise::new().with_tokenizer(Arc::new(Encoding::Chars))
}

pub fn all_to(url: &str) -> Upstreams {
    let mut upstreams = Upstreams::default();
    upstreams.set_all(url).unwrap();
    upstreams
}

/// It keeps the last turn alone, so that a short conversation has results to clear.
pub fn auto() -> Options {
    let mut options = Options::auto(jiff::Timestamp::UNIX_EPOCH);
    options.keep_requests = 3;
    options
}

/// A cached conversation with a result of 8,000 tokens in each turn.
pub fn conversation(turns: usize) -> Value {
    let turn = |n: usize| {
        let call = json!({"type": "tool_use", "id": format!("t{n}"), "name": "read", "input": {"path": n}});
        let result =
            json!({"type": "tool_result", "tool_use_id": format!("t{n}"), "content": format!("{n:7} ").repeat(4_000)});
        [
            ("assistant", json!([call])),
            ("user", json!([result])),
            ("assistant", json!("Done.")),
            ("user", json!("Go on.")),
        ]
    };
    let messages = [("user", json!("Start."))].into_iter().chain((0..turns).flat_map(turn));
    let messages: Vec<_> = messages.map(|(role, content)| json!({"role": role, "content": content})).collect();
    json!({"model": "claude-opus-4-6", "cache_control": {"type": "ephemeral"}, "messages": messages})
}

/// The same without a mark, so that `auto` has no cache to lose.
pub fn uncached_conversation(turns: usize) -> Value {
    let mut body = conversation(turns);
    body.as_object_mut().unwrap().remove("cache_control");
    body
}

/// An answer of 1,000 tokens in and 20 out.
pub fn answer() -> Vec<u8> {
    let usage = json!({"input_tokens": 1_000, "output_tokens": 20});
    wire::response(
        200,
        &[],
        json!({"type": "message", "model": "claude-opus-4-6", "usage": usage}).to_string().as_bytes(),
    )
}

pub fn cleared_in(request: &Message) -> usize {
    request.text().matches(tokwise::prune::PLACEHOLDER).count()
}
