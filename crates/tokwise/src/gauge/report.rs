use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize};

use crate::cache::Bill;
use crate::conversation::Settings;
use crate::count::ReportedAnswer;
use crate::{Api, Catalogue, Conversation, Usage};

const VERSION: u32 = 1;

/// What the provider reported for a request, to be kept on its answer. It anchors the next gauge.
///
/// Take it when the request is sent, since a message that is deleted meanwhile is still inside the provider's
/// number, and complete it when the response arrives. It holds no text, and is stored with `serde`.
///
/// It also anchors a request whose `previous_response_id` names that response.
///
/// ```
/// use tokwise::{Conversation, Part, Report, Tokwise, Usage};
///
/// let mut chat = Conversation::new("claude-opus-4-6");
/// chat.user([Part::text("Hello")]);
/// let report = Report::on_sending(&chat).with_usage(&Usage::new(5_000, 12));
///
/// chat.assistant([Part::text("Hello! How can I help?")]);
/// let gauge = Tokwise::new().measure(&chat, Some(&report))?.gauge();
/// assert!(gauge.history_is_reported && gauge.tokens > 5_000);
/// # Ok::<(), tokwise::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    #[serde(deserialize_with = "known_version")]
    version: u32,
    /// The tokens of the prompt. Without them the report states nothing.
    #[serde(default, deserialize_with = "stated_count")]
    pub prompt_tokens: Option<u64>,
    /// The tokens of the answer, reasoning included.
    #[serde(default, deserialize_with = "stated_count")]
    pub output_tokens: Option<u64>,
    /// The reasoning among them.
    #[serde(default, deserialize_with = "stated_count")]
    pub reasoning_tokens: Option<u64>,
    /// The model that they were charged for.
    pub model: Option<String>,
    requested_model: Option<String>,
    /// The number of messages that were sent.
    pub messages: usize,
    /// In hex, since JavaScript would round a number this large.
    fingerprint: String,
    #[serde(default)]
    was_streamed: bool,
    answer_bytes: Option<u64>,
    /// Responses: a hash of the answer's id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    response: Option<String>,
    /// Responses: a hash of what the request stated that the next one of a chain does not inherit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    uninherited: Option<String>,
    /// When the request was sent, in seconds since 1970.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) sent_at: Option<i64>,
    /// How many messages the request's last cache mark covered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) marked_messages: Option<usize>,
    /// That mark asked for the longer lifetime.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_marked_long: bool,
    /// A hash of the request's options that keep cache entries apart, unless all were at their defaults.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    cache_settings: Option<String>,
    /// `None` where the usage says nothing of a cache.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) cached: Option<Cached>,
}

/// What the provider read from its cache or wrote to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Cached {
    pub tokens: u64,
    /// The end of that has the longer lifetime.
    pub is_long: bool,
}

impl Cached {
    fn in_usage(usage: &Usage, is_marked_long: bool) -> Option<Self> {
        usage.cache_read_tokens.or(usage.cache_write_tokens)?;
        let bill = Bill::reported(usage);
        // A usage tells the lifetime only of what was written.
        let is_long = bill.written_short == 0 && (bill.written_long > 0 || is_marked_long);
        Some(Self { tokens: bill.cached(), is_long })
    }
}

/// What a report that still holds says of a conversation.
#[derive(Clone, Copy)]
pub(super) struct Anchor {
    pub prompt_tokens: i64,
    /// Those were counted by a model that frames a prompt otherwise.
    pub is_estimate: bool,
    /// How many of the conversation's messages were in that prompt.
    pub messages: usize,
    pub answer: Answer,
}

/// How the model that is asked counts, beside the one that a report was charged for.
enum Likeness {
    Same,
    /// It has the same tokenizer, but another framing or other rules for images.
    Near,
    Other,
}

/// Where the answer to the reported prompt is now.
#[derive(Clone, Copy)]
pub(super) enum Answer {
    /// In the conversation, unless it was deleted.
    Carried(ReportedAnswer),
    /// On the server, which puts it and its prompt before the conversation's messages.
    Stored { output_tokens: i64, reasoning_tokens: i64 },
}

/// Why a report no longer describes the start of a conversation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Stale {
    /// The request names another model now, or one with another tokenizer answered.
    ModelChanged,
    /// Something before the answer was edited or deleted.
    HistoryChanged,
    /// It states no size of the prompt, or none of an answer that only the server holds.
    NoUsage,
    /// The request's `previous_response_id` names a response that the report is not known to be of.
    OtherResponse,
}

/// A clause for people, which can follow "the report went unused, since".
impl fmt::Display for Stale {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(match self {
            Self::ModelChanged => "the model has changed",
            Self::HistoryChanged => "the history has changed",
            Self::NoUsage => "it states no size of the prompt, as after an error or server tools",
            Self::OtherResponse => "it does not name the response that the request continues",
        })
    }
}

impl Report {
    /// Notes what is being sent. It states nothing until it has a usage.
    pub fn on_sending(conversation: &Conversation) -> Self {
        let last_mark = conversation.cache_use.marks.last();
        Self {
            version: VERSION,
            prompt_tokens: None,
            output_tokens: None,
            reasoning_tokens: None,
            model: None,
            requested_model: conversation.model().map(Into::into),
            messages: conversation.messages.len(),
            fingerprint: fingerprint(conversation, conversation.messages.len()),
            was_streamed: false,
            answer_bytes: None,
            response: None,
            uninherited: (conversation.api == Some(Api::OpenAiResponses)).then(|| uninherited(conversation)),
            sent_at: None,
            marked_messages: last_mark.map(|mark| mark.messages.min(conversation.messages.len())),
            is_marked_long: last_mark.is_some_and(|mark| mark.is_long),
            cache_settings: cache_settings(conversation),
            cached: None,
        }
    }

    /// Notes when the request is sent, so that a later [price](crate::Measurement::price) knows when the cache is cold.
    #[must_use]
    pub fn sent_at(self, at: Timestamp) -> Self {
        Self { sent_at: Some(at.as_second()), ..self }
    }

    pub(super) fn shares_entries_with(&self, conversation: &Conversation) -> bool {
        self.cache_settings == cache_settings(conversation)
    }

    /// Completes it with the usage of the response.
    #[must_use]
    pub fn with_usage(self, usage: &Usage) -> Self {
        Self {
            prompt_tokens: usage.prompt_tokens,
            output_tokens: usage.output_tokens,
            reasoning_tokens: usage.reasoning_tokens,
            model: usage.model.clone().or_else(|| self.requested_model.clone()),
            was_streamed: usage.was_streamed,
            answer_bytes: usage.answer_bytes,
            response: usage.response.map(hex),
            cached: Cached::in_usage(usage, self.is_marked_long),
            ..self
        }
    }

    /// What the report says of this conversation, if it still holds.
    pub(super) fn anchor(&self, conversation: &Conversation, catalogue: &Catalogue) -> Result<Anchor, Stale> {
        let prompt_tokens = self.stated_prompt().ok_or(Stale::NoUsage)?;
        let is_estimate = match self.likeness(conversation.model(), catalogue) {
            Likeness::Same => false,
            Likeness::Near => true,
            Likeness::Other => return Err(Stale::ModelChanged),
        };
        let continued = conversation.settings.previous_response.map(|id| hex(id.fingerprint()));
        if continued.is_some() && continued == self.response {
            return Ok(Anchor { prompt_tokens, is_estimate, messages: 0, answer: self.stored_answer(conversation)? });
        }
        if conversation.messages.len() < self.messages || fingerprint(conversation, self.messages) != self.fingerprint {
            return Err(if continued.is_some() { Stale::OtherResponse } else { Stale::HistoryChanged });
        }
        Ok(Anchor { prompt_tokens, is_estimate, messages: self.messages, answer: self.carried_answer() })
    }

    fn stated_prompt(&self) -> Option<i64> {
        let counts = [self.prompt_tokens, self.output_tokens, self.reasoning_tokens];
        let are_possible = counts.iter().all(|count| *count <= Some(LARGEST));
        self.prompt_tokens.filter(|&tokens| tokens > 0 && are_possible).map(|tokens| tokens as i64)
    }

    /// Whether the model that is asked now counts as the one that was charged.
    ///
    /// An alias that was redirected answers under another name, and so does a fallback. The response does not say
    /// which it was, so the report is used as far as the two models count alike.
    fn likeness(&self, now: Option<&str>, catalogue: &Catalogue) -> Likeness {
        let asked = catalogue.resolve(now, None);
        let charged = catalogue.resolve(self.model.as_deref(), None);
        if asked.name == charged.name {
            return Likeness::Same;
        }
        if asked.name != catalogue.resolve(self.requested_model.as_deref(), None).name {
            return Likeness::Other;
        }
        // A name that is not listed, such as a deployment's, is taken for another name of the same model.
        if [now, self.model.as_deref()].iter().any(|model| model.and_then(|name| catalogue.find(name)).is_none()) {
            return Likeness::Same;
        }
        if asked.tokenizer != charged.tokenizer {
            return Likeness::Other;
        }
        let is_framed_alike = asked.framing == charged.framing && asked.image_rule == charged.image_rule;
        if is_framed_alike { Likeness::Same } else { Likeness::Near }
    }

    fn carried_answer(&self) -> Answer {
        Answer::Carried(ReportedAnswer {
            first_message: self.messages,
            output_tokens: self.output_tokens,
            reasoning_tokens: self.reasoning_tokens,
            was_streamed: self.was_streamed,
            text_bytes: self.answer_bytes,
        })
    }

    fn stored_answer(&self, conversation: &Conversation) -> Result<Answer, Stale> {
        // The earlier instructions and tools are inside the reported figure, and their size is not known apart from it.
        if self.uninherited != Some(uninherited(conversation)) {
            return Err(Stale::HistoryChanged);
        }
        Ok(Answer::Stored {
            output_tokens: self.output_tokens.ok_or(Stale::NoUsage)? as i64,
            reasoning_tokens: self.reasoning_tokens.unwrap_or(0) as i64,
        })
    }
}

/// No window is this large, and below it no sum overflows.
const LARGEST: u64 = 1 << 48;

fn fingerprint(conversation: &Conversation, messages: usize) -> String {
    hex(conversation.fingerprint(messages))
}

/// A hash of what each request of a chain states anew. The tool choice is left out, since it moves only a few tokens.
fn uninherited(conversation: &Conversation) -> String {
    let Settings { response_format, reasoning, .. } = conversation.settings;
    let preamble = Conversation {
        system: conversation.system.clone(),
        tools: conversation.tools.clone(),
        settings: Settings { response_format, reasoning, ..Settings::default() },
        ..Conversation::default()
    };
    fingerprint(&preamble, 0)
}

fn cache_settings(conversation: &Conversation) -> Option<String> {
    Some(conversation.cache_use.settings).filter(|&hash| hash != 0).map(hex)
}

fn hex(hash: u64) -> String {
    format!("{hash:016x}")
}

fn stated_count<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u64>, D::Error> {
    Ok(Option::<i64>::deserialize(deserializer)?.and_then(|count| count.try_into().ok()))
}

fn known_version<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u32, D::Error> {
    match u32::deserialize(deserializer)? {
        VERSION => Ok(VERSION),
        other => {
            Err(serde::de::Error::custom(format!("a report of version {other}; this release reads version {VERSION}")))
        }
    }
}
