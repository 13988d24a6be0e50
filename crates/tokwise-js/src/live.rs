//! The watcher and its budgets, for `Watcher` and for the wrapper of `fetch`. Nothing is stored.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use tokwise::bindings::{Settings, answered_fields, note_reason, unreported_fields};
use tokwise::budget::{Accounts, OverBudget, Spending};
use tokwise::prune::{PROVIDER_CLEARING_BETA, Reason};
use tokwise::traffic::{self, Credentials, Unreported};
use tokwise::watch::{Outcome, Outgoing, Pending, Ping, Sender, Watcher};
use tokwise::{Api, Endpoint, Error, Host, Request, UsageReader, keep};
use wasm_bindgen::prelude::*;

use crate::convert::{Failure, Result, argument, hint, is_missing, moment};
use crate::engine::Engine;

/// An answer of which this much has not been understood is read no further.
const LARGEST_ANSWER: usize = 64 << 20;

/// All of a request but its body.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Envelope {
    url: String,
    /// With its port.
    domain: String,
    path: String,
    /// For a caller who has no URL that names it.
    model: Option<String>,
    labels: BTreeMap<String, String>,
    is_signed: bool,
    has_api_key: bool,
}

impl Envelope {
    fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(String::as_str)
    }
}

/// What the pings of a conversation need. `address` holds the key, and is dropped when they end.
struct ForPings {
    envelope: Envelope,
    address: JsValue,
}

#[wasm_bindgen]
pub struct Meter {
    watcher: Watcher,
    accounts: Accounts,
    notices: Vec<String>,
}

/// One request or ping that is under way.
#[wasm_bindgen(getter_with_clone)]
pub struct Exchange {
    /// The body to send in place of the original, if it differs.
    pub body: Option<Vec<u8>>,
    pub beta: Option<String>,
    /// For a ping, what was given with the request that it repeats.
    pub address: JsValue,
    /// Once it is settled: it was refused, perhaps for something that we added, and would go without next time.
    #[wasm_bindgen(js_name = shouldBeSentAgain)]
    pub should_be_sent_again: bool,
    envelope: Envelope,
    was_edited: bool,
    reason: Option<Reason>,
    pending: Option<Pending>,
    answer: UsageReader,
}

#[wasm_bindgen]
impl Exchange {
    /// Takes the next bytes of the answer.
    pub fn feed(&mut self, bytes: &[u8]) {
        if self.answer.held_bytes() < LARGEST_ANSWER {
            self.answer.feed(bytes);
        }
    }
}

impl Exchange {
    fn unread(envelope: Envelope) -> Self {
        Self {
            body: None,
            beta: None,
            address: JsValue::UNDEFINED,
            should_be_sent_again: false,
            envelope,
            was_edited: false,
            reason: None,
            pending: None,
            answer: UsageReader::new(),
        }
    }

    fn of_request(outgoing: Outgoing, envelope: Envelope) -> Self {
        Self {
            was_edited: outgoing.body.is_some(),
            body: outgoing.body,
            beta: outgoing.needs_beta_header.then(|| PROVIDER_CLEARING_BETA.into()),
            reason: Some(outgoing.reason),
            pending: Some(outgoing.pending),
            ..Self::unread(envelope)
        }
    }

    fn of_ping(ping: Ping) -> Option<Self> {
        let request = ping.sender.envelope?.downcast::<ForPings>().ok()?;
        Some(Self {
            body: Some(ping.body),
            beta: ping.needs_beta_header.then(|| PROVIDER_CLEARING_BETA.into()),
            address: request.address.clone(),
            was_edited: true,
            pending: Some(ping.pending),
            ..Self::unread(request.envelope.clone())
        })
    }
}

#[wasm_bindgen]
impl Meter {
    #[wasm_bindgen(constructor)]
    pub fn new(
        engine: &Engine,
        settings: &str,
        keeps_cache: bool,
        risk_usd: Option<f64>,
        budgets: Vec<String>,
    ) -> Result<Self> {
        let mut keeping = if keeps_cache { keep::Options::auto() } else { keep::Options::off() };
        keeping.risk_usd = risk_usd.unwrap_or(keeping.risk_usd);
        let options = argument::<Settings>(settings)?.into_options();
        let budget = |text: &String| text.parse().map_err(|cause| Failure::Argument(format!("budget: {cause}")));
        Ok(Self {
            watcher: Watcher::new(engine.tokwise.clone(), options).with_keeping(keeping),
            accounts: Accounts::new(budgets.iter().map(budget).collect::<Result<_>>()?),
            notices: Vec::new(),
        })
    }

    /// Fails where a budget is spent, or a vocabulary must be loaded first. A body that cannot be read is left as it is.
    pub fn prepare(&mut self, body: &[u8], envelope: &str, address: JsValue, at: f64) -> Result<Exchange> {
        let envelope: Envelope = argument(envelope)?;
        let at = moment(at)?;
        self.accounts.admit(&|key| envelope.label(key), at).map_err(Failure::OverBudget)?;
        // A request for a summary is billed, but never pruned.
        if traffic::metered_api(&envelope.path).is_some() && Endpoint::at(&envelope.path).is_none() {
            return Ok(Exchange::unread(envelope));
        }
        match self.send(body, &envelope, address, at) {
            Ok(mut outgoing) => {
                self.notices.append(&mut outgoing.notes);
                Ok(Exchange::of_request(outgoing, envelope))
            }
            Err(Error::Tokenizer { name, .. }) if is_missing(&name) => Err(Error::tokenizer(name, "").into()),
            // The place or the tokenizer's own message could quote the text.
            Err(Error::Syntax { cause, .. } | Error::Shape { cause, .. }) => {
                Ok(self.pass_unread(envelope, &format!("it cannot be read ({cause})")))
            }
            Err(_) => Ok(self.pass_unread(envelope, "its tokenizer failed")),
        }
    }

    /// Counts a call of a model that is not metered. Fails where a budget is spent.
    #[wasm_bindgen(js_name = letPass)]
    pub fn let_pass(&mut self, envelope: &str, at: f64) -> Result<()> {
        let envelope: Envelope = argument(envelope)?;
        let at = moment(at)?;
        if let Some(kind) = traffic::unmetered_call(&envelope.path) {
            self.accounts.admit(&|key| envelope.label(key), at).map_err(Failure::OverBudget)?;
            self.accounts.spend(&|key| envelope.label(key), Spending::of_unmetered(), at);
            self.notices.push(format!("calls to {kind} pass unmetered"));
        }
        Ok(())
    }

    /// Returns the outcome's fields, or `null` for a request that was refused. `status` is 0 for one that never left.
    pub fn settle(&mut self, exchange: &mut Exchange, status: u16, at: f64) -> Result<String> {
        let at = moment(at)?;
        let mut fields = Value::Null;
        if (200..300).contains(&status) {
            fields = self.book(exchange, at);
            note_reason(&mut fields, exchange.reason, hint);
        } else if let Some(pending) = exchange.pending.take() {
            exchange.should_be_sent_again = pending.may_have_caused(status);
            if status == 0 { self.watcher.abandon(pending) } else { self.watcher.refuse(pending, status) }
        }
        Ok(fields.to_string())
    }

    #[wasm_bindgen(js_name = nextPingAt)]
    pub fn next_ping_at(&self) -> Option<f64> {
        self.watcher.next_ping_at().map(|at| (at.as_nanosecond() + 999_999).div_euclid(1_000_000) as f64)
    }

    pub fn pings(&mut self, at: f64) -> Result<Vec<Exchange>> {
        let at = moment(at)?;
        let is_within_budget = |ping: &Exchange| self.accounts.admit(&|key| ping.envelope.label(key), at).is_ok();
        let pings = self.watcher.pings(at).into_iter().filter_map(Exchange::of_ping);
        let (allowed, others): (Vec<_>, _) = pings.partition(is_within_budget);
        others.into_iter().filter_map(|ping| ping.pending).for_each(|pending| self.watcher.abandon(pending));
        Ok(allowed)
    }

    #[wasm_bindgen(js_name = takeWarnings)]
    pub fn take_warnings(&mut self) -> Vec<String> {
        [std::mem::take(&mut self.notices), self.watcher.take_notices(), self.accounts.take_warnings()].concat()
    }

    pub fn finish(&mut self, at: f64) -> Result<()> {
        moment(at).map(|at| self.watcher.finish(at))
    }
}

impl Meter {
    fn send(&self, body: &[u8], envelope: &Envelope, address: JsValue, at: Timestamp) -> tokwise::Result<Outgoing> {
        let mut request = Request::parse_as(body, Endpoint::at(&envelope.path).and_then(|endpoint| endpoint.api))?;
        traffic::address(&mut request, &envelope.path, Host::at_url(&envelope.url).as_deref());
        envelope.model.iter().for_each(|model| request.set_model(model.clone()));
        if envelope.is_signed && self.watcher.edits() {
            return self.watcher.send_unedited(&request, at);
        }
        let mut sender = Sender::default();
        sender.host.clone_from(&envelope.domain);
        sender.user = envelope.label("user").unwrap_or_default().into();
        sender.has_api_key = envelope.has_api_key;
        sender.envelope = Some(Arc::new(ForPings { envelope: envelope.clone(), address }));
        self.watcher.send_from(&sender, &request, at)
    }

    fn pass_unread(&mut self, envelope: Envelope, cause: &str) -> Exchange {
        self.notices.push(format!("a request passes unchanged and unmeasured, since {cause}"));
        Exchange::unread(envelope)
    }

    fn book(&self, exchange: &mut Exchange, at: Timestamp) -> Value {
        let envelope = &exchange.envelope;
        let catalogue = self.watcher.tokwise().catalogue();
        let spend = |spending: Spending| self.accounts.spend(&|key| envelope.label(key), spending, at);
        let pending = exchange.pending.take();
        let Ok(Some(usage)) = std::mem::take(&mut exchange.answer).finish() else {
            spend(Spending::of_unreported(pending.as_ref()));
            let api = traffic::metered_api(&envelope.path).unwrap_or(Api::OpenAiChat);
            let unreported = Unreported::of(api, pending.as_ref(), exchange.was_edited);
            pending.into_iter().for_each(Pending::settle_unreported);
            return unreported_fields(&unreported);
        };
        let outcome = match pending {
            Some(pending) => pending.settle(usage, catalogue),
            None => {
                let model = traffic::model_in(&envelope.path);
                let asked = catalogue.resolve_on(Host::at_url(&envelope.url).as_deref(), model.as_deref(), None);
                Outcome::untouched(usage, &asked, catalogue, at)
            }
        };
        spend(Spending::of(&outcome));
        answered_fields(&outcome)
    }
}

#[wasm_bindgen(js_name = isMetered)]
pub fn is_metered(path: &str) -> bool {
    traffic::metered_api(path).is_some()
}

#[wasm_bindgen(js_name = isSigned)]
pub fn is_signed(authorization: &str, signature_input: &str, query: &str) -> bool {
    traffic::is_signed(authorization, signature_input, query)
}

#[wasm_bindgen(js_name = hasApiKey)]
pub fn has_api_key(url: &str, authorization: &str, api_key: &str, betas: &str) -> bool {
    Credentials { authorization, api_key, betas }.are_an_api_key(Host::at_url(url).as_deref())
}

/// The path at which a request to this one is answered without a stream.
#[wasm_bindgen(js_name = withoutStream)]
pub fn without_stream(path: &str) -> String {
    traffic::without_stream(path)
}

/// The status, the headers and the body with which a call to this path is refused for its budget.
#[wasm_bindgen]
pub fn refusal(path: &str, message: String) -> String {
    let body = OverBudget(message).body(traffic::api_of_call(path).unwrap_or(Api::OpenAiChat));
    json!({"status": OverBudget::STATUS, "headers": OverBudget::HEADERS, "body": body}).to_string()
}
