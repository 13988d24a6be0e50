//! A naive provider with Anthropic's prompt cache, written from its documented rules. It shares no code with tokwise.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};
use tokwise::{Tokenizer, Usage};

const FIVE_MINUTES: i64 = 300;
const ONE_HOUR: i64 = 3_600;
/// A mark finds an entry at its own block or at one of those before it, this many in all.
const LOOKBACK: usize = 20;
/// The provider wraps each block in tokens that no client can see.
const FRAMING: u64 = 3;
/// A document has this many tokens for each byte of its data, which no client could guess.
pub const TOKENS_A_DOCUMENT_BYTE: u64 = 1_000;

/// Each `#` stands for this many tokens, so that a large prompt is a small body and the tests are quick.
const TOKENS_A_SIGN: usize = 50;

/// The tokenizer that tokwise is given.
pub struct Dense;

impl Dense {
    pub fn text(tokens: usize) -> String {
        "#".repeat(tokens / TOKENS_A_SIGN)
    }

    fn tokens(text: &str) -> u64 {
        (if text.starts_with('#') { text.len() * TOKENS_A_SIGN } else { text.len() / 4 }) as u64
    }
}

impl Tokenizer for Dense {
    fn name(&self) -> &str {
        "dense"
    }

    fn count(&self, text: &str) -> Result<u64, Box<dyn std::error::Error + Send + Sync>> {
        Ok(Self::tokens(text))
    }
}

pub struct Model {
    pub name: &'static str,
    usd_a_million: f64,
    minimum: u64,
}

pub const MAIN_MODEL: Model = Model { name: "claude-opus-4-6", usd_a_million: 5.0, minimum: 4_096 };
pub const OTHER_MODEL: Model = Model { name: "claude-sonnet-4-6", usd_a_million: 3.0, minimum: 1_024 };

/// The prompt up to the end of one block.
struct Prefix {
    hash: u64,
    tokens: u64,
    /// The lifetime that the block's mark asks for.
    mark: Option<i64>,
}

struct Entry {
    lifetime: i64,
    last_used: i64,
}

/// Where a provider turns out to differ from its documents.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Quirk {
    #[default]
    None,
    /// A ping refreshes nothing.
    Deaf,
    /// Each change of `context_management` voids the cache.
    Restless,
    /// It takes `context_management`, and clears nothing.
    NeverClears,
    /// It charges for writes, and never reads them.
    Forgetful,
}

pub struct Provider {
    pub quirk: Quirk,
    /// A mark of an hour does not read an entry of five minutes, as one project has measured.
    pub is_strict: bool,
    /// Its tokens for each hundred that [`Dense`] counts.
    density: u64,
    entries: HashMap<u64, Entry>,
    /// The price of all input so far.
    pub bill_usd: f64,
}

impl Provider {
    pub fn new(density: u64) -> Self {
        Self { quirk: Quirk::None, is_strict: false, density, entries: HashMap::new(), bill_usd: 0.0 }
    }

    /// Loses every entry before its time, as a provider under load may.
    pub fn evict(&mut self) {
        self.entries.clear();
    }

    pub fn answer(&mut self, body: &Value, now: i64) -> Usage {
        let model = if body["model"] == MAIN_MODEL.name { MAIN_MODEL } else { OTHER_MODEL };
        let mut prefixes = prefixes(body, self.density);
        let mut cleared_tokens = None;
        if let Some(edit) = body["context_management"]["edits"].get(0).filter(|_| self.quirk != Quirk::NeverClears) {
            let whole = prefixes.last().unwrap().tokens;
            let mut cleared = with_results_cleared(body, edit);
            if self.quirk == Quirk::Restless {
                cleared["thinking"] = edit.clone();
            }
            prefixes = self::prefixes(&cleared, self.density);
            cleared_tokens = Some(whole - prefixes.last().unwrap().tokens);
        }
        if self.quirk == Quirk::Forgetful {
            self.evict();
        }
        let is_cacheable = |at: &usize| prefixes[*at].mark.is_some() && prefixes[*at].tokens >= model.minimum;
        let marked: Vec<usize> = (0..prefixes.len()).filter(is_cacheable).collect();
        self.entries.retain(|_, entry| now < entry.last_used + entry.lifetime);

        let mut read = 0;
        for &mark in &marked {
            let mut looked_at = prefixes[..=mark].iter().rev().take(LOOKBACK);
            let is_readable = |entry: &Entry| !self.is_strict || Some(entry.lifetime) >= prefixes[mark].mark;
            if let Some(found) = looked_at.find(|prefix| self.entries.get(&prefix.hash).is_some_and(is_readable)) {
                if !(self.quirk == Quirk::Deaf && body["max_tokens"] == 0) {
                    self.entries.get_mut(&found.hash).unwrap().last_used = now;
                }
                read = read.max(found.tokens);
            }
        }
        let mut long = 0;
        let mut written = 0;
        for prefix in marked.iter().map(|&mark| &prefixes[mark]).filter(|prefix| prefix.tokens > read) {
            let lifetime = prefix.mark.unwrap();
            self.entries.insert(prefix.hash, Entry { lifetime, last_used: now });
            written = prefix.tokens - read;
            if lifetime == ONE_HOUR {
                long = written;
            }
        }

        let total = prefixes.last().unwrap().tokens;
        let fresh = total - read - written;
        let weight = 0.1 * read as f64 + 2.0 * long as f64 + 1.25 * (written - long) as f64 + fresh as f64;
        self.bill_usd += weight * model.usd_a_million / 1e6;

        let mut usage = Usage::new(total, 0);
        usage.cache_read_tokens = Some(read);
        usage.cache_write_tokens = Some(written);
        usage.cache_write_long_tokens = Some(long);
        usage.provider_cleared_tokens = cleared_tokens;
        usage
    }
}

/// The server keeps no memory: it clears all but the newest `keep` results, and those of excluded tools.
pub fn with_results_cleared(body: &Value, edit: &Value) -> Value {
    let mut body = body.clone();
    let messages = body["messages"].as_array_mut().unwrap().iter_mut();
    let (calls, results): (Vec<_>, Vec<_>) = messages
        .flat_map(|message| message["content"].as_array_mut().unwrap())
        .filter(|block| block["type"] == "tool_use" || block["type"] == "tool_result")
        .partition(|block| block["type"] == "tool_use");
    let oldest = results.len() - edit["keep"]["value"].as_u64().unwrap() as usize;
    for (call, result) in calls.into_iter().zip(results).take(oldest) {
        if !edit["exclude_tools"].as_array().is_some_and(|names| names.contains(&call["name"])) {
            result["content"] = json!("[This result has been cleared.]");
        }
    }
    body
}

fn prefixes(body: &Value, density: u64) -> Vec<Prefix> {
    let system = body["system"].as_array().unwrap();
    let messages = body["messages"].as_array().unwrap().iter();
    let blocks = system.iter().chain(messages.flat_map(|message| message["content"].as_array().unwrap()));

    let mut hasher = DefaultHasher::new();
    body["model"].hash(&mut hasher);
    let mut prefixes = Vec::new();
    let mut tokens = 0;
    for (index, block) in blocks.enumerate() {
        // A change of the thinking keeps the entry of the system prompt, and loses those of the messages.
        if index == system.len() {
            body["thinking"].hash(&mut hasher);
        }
        for field in block.as_object().unwrap().iter().filter(|(name, _)| *name != "cache_control") {
            field.hash(&mut hasher);
        }
        tokens += size(block) * density / 100 + FRAMING;
        prefixes.push(Prefix { hash: hasher.finish(), tokens, mark: lifetime(&block["cache_control"]) });
    }
    let last = prefixes.last_mut().unwrap();
    last.mark = last.mark.or(lifetime(&body["cache_control"]));
    prefixes
}

fn size(block: &Value) -> u64 {
    match block["type"].as_str().unwrap() {
        "text" => Dense::tokens(block["text"].as_str().unwrap()),
        "tool_result" => Dense::tokens(block["content"].as_str().unwrap()),
        "document" => block["source"]["data"].as_str().unwrap().len() as u64 * TOKENS_A_DOCUMENT_BYTE,
        _ => Dense::tokens(&block["input"].to_string()),
    }
}

fn lifetime(mark: &Value) -> Option<i64> {
    mark.is_object().then(|| if mark["ttl"] == "1h" { ONE_HOUR } else { FIVE_MINUTES })
}
