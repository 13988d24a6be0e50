use jiff::Timestamp;
use serde::Deserialize;

use crate::cache::Lifetime;
use crate::prune::{Options, State};
use crate::{Api, Request, Result, Usage};

/// How to read a body.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Reading {
    api: Option<Api>,
    model: Option<String>,
    host: Option<String>,
    /// The package has made the body from a framework's messages.
    is_likeness: bool,
}

impl Reading {
    pub fn parse<'a>(&self, body: &'a [u8]) -> Result<Request<'a>> {
        let mut request = Request::parse_as(body, self.api)?;
        self.model.iter().for_each(|model| request.set_model(model.clone()));
        self.host.iter().for_each(|host| request.set_host(host.clone()));
        if self.is_likeness {
            request.note_likeness();
        }
        Ok(request)
    }
}

/// An empty text is a new state.
pub fn read_state(json: &str) -> Result<State> {
    if json.is_empty() { Ok(State::new()) } else { State::from_json(json.as_bytes()) }
}

/// A policy and what the caller has set of it.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    policy: PolicyName,
    protect: Option<u64>,
    keep_requests: Option<usize>,
    minimum: Option<u64>,
    min_turns: Option<usize>,
    keep_tools: Vec<String>,
    risk: Option<f64>,
    window: Option<u64>,
    cache_ttl: Option<Ttl>,
    provider_clearing: bool,
    unbound: bool,
    uncached: bool,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum PolicyName {
    #[default]
    Off,
    Threshold,
    Auto,
}

#[derive(Deserialize)]
enum Ttl {
    #[serde(rename = "5m")]
    Short,
    #[serde(rename = "1h")]
    Long,
}

impl Settings {
    /// The caller sets the time.
    pub fn into_options(self) -> Options {
        let defaults = match self.policy {
            PolicyName::Off => Options::off(),
            PolicyName::Threshold => Options::threshold(),
            PolicyName::Auto => Options::auto(Timestamp::UNIX_EPOCH),
        };
        Options {
            protect: self.protect.unwrap_or(defaults.protect),
            keep_requests: self.keep_requests.unwrap_or(defaults.keep_requests),
            minimum: self.minimum.unwrap_or(defaults.minimum),
            min_turns: self.min_turns.unwrap_or(defaults.min_turns),
            keep_tools: self.keep_tools,
            risk_percent: self.risk.unwrap_or(defaults.risk_percent),
            window: self.window,
            mark_lifetime: self.cache_ttl.map(|ttl| match ttl {
                Ttl::Short => Lifetime::Short,
                Ttl::Long => Lifetime::Long,
            }),
            provider_clearing: self.provider_clearing,
            unbound: self.unbound,
            lifetime: if self.uncached { Lifetime::None } else { defaults.lifetime },
            ..defaults
        }
    }
}

/// A usage that a package has returned before, or just the tokens of a prompt. Other fields are passed over.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct StatedUsage {
    model: Option<String>,
    input_tokens: Option<u64>,
    prompt_tokens: Option<u64>,
    cache_read_tokens: Option<u64>,
    cache_write_tokens: Option<u64>,
    cache_write_long_tokens: Option<u64>,
    output_tokens: Option<u64>,
    reasoning_tokens: Option<u64>,
}

impl StatedUsage {
    pub fn into_usage(self) -> Usage {
        Usage {
            model: self.model,
            input_tokens: self.input_tokens.unwrap_or(0),
            prompt_tokens: self.prompt_tokens,
            cache_read_tokens: self.cache_read_tokens,
            cache_write_tokens: self.cache_write_tokens,
            cache_write_long_tokens: self.cache_write_long_tokens,
            output_tokens: self.output_tokens,
            reasoning_tokens: self.reasoning_tokens,
            ..Usage::default()
        }
    }
}
