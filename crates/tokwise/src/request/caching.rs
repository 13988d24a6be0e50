//! What a body asks of the prompt cache.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::slots::MarkSlots;
use crate::cache_use::{CacheUse, Marked};
use crate::conversation::InnerMark;
use crate::fingerprint::of_all;
use crate::json::Json;

/// Anthropic's name for a mark, which gateways also take in Chat Completions.
pub(super) const MARK: &str = "cache_control";
/// OpenAI's name for one.
const BREAKPOINT: &str = "prompt_cache_breakpoint";

/// Whether a request is cached, and for how long.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Lifetime {
    /// It is not cached.
    None,
    /// The provider's usual lifetime: five minutes at Anthropic.
    #[default]
    Short,
    /// The longer one, whose writes cost more: an hour at Anthropic, twelve at OpenAI.
    Long,
}

/// All that a body says about the cache.
#[derive(Clone, Debug, Default)]
pub(crate) struct Caching {
    /// Anthropic's marks, in the order of the prompt.
    pub marks: Vec<BodyMark>,
    /// OpenAI's marks, likewise.
    pub breakpoints: Vec<BodyMark>,
    /// OpenAI: the lifetime of each entry that does not state its own.
    pub lifetime: Lifetime,
    /// OpenAI: the end of the request is not cached unless a breakpoint is there.
    pub is_explicit_only: bool,
    /// The body is a bare list of messages. The request that is made from it may have a mark at its top level.
    pub is_history_only: bool,
    pub settings: CacheSettings,
    pub free_slots: MarkSlots,
    /// Anthropic would take it as a ping, and nothing else would happen.
    pub allows_a_ping: bool,
}

/// A request to cache the prompt up to some place.
#[derive(Clone, Debug)]
pub(crate) struct BodyMark {
    pub place: Place,
    pub lifetime: Lifetime,
    pub span: Range<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    /// On a tool or a block of the system prompt, with more of either behind it. The tools are numbered first.
    InPreamble {
        block: usize,
    },
    EndOfPreamble,
    /// On or inside a part that is not its message's last.
    Part {
        message: usize,
        part: usize,
    },
    EndOfMessage(usize),
    End,
}

/// Hashes of the options that are no part of the prompt, yet keep a request from reading another's entries.
/// An option that is left at its default is 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct CacheSettings {
    pub effort: u64,
    pub speed: u64,
    pub verbosity: u64,
    pub cache_key: u64,
    pub service_tier: u64,
    pub parallel_calls: u64,
}

impl CacheSettings {
    /// The hash of an option's value, or 0 for one of the values that mean its default.
    pub fn hash(value: Json, defaults: &[&str]) -> u64 {
        if defaults.contains(&value.raw().trim_matches('"')) { 0 } else { value.fingerprint() }
    }

    /// The name of the first option in which the two differ.
    pub fn first_difference(self, other: Self) -> Option<&'static str> {
        self.all().into_iter().zip(other.all()).find(|(own, others)| own != others).map(|((name, _), _)| name)
    }

    /// Each option's name and hash.
    pub fn all(self) -> [(&'static str, u64); 6] {
        [
            ("effort", self.effort),
            ("speed", self.speed),
            ("verbosity", self.verbosity),
            ("prompt_cache_key", self.cache_key),
            ("service_tier", self.service_tier),
            ("parallel_tool_calls", self.parallel_calls),
        ]
    }
}

impl BodyMark {
    fn marked(&self) -> Marked {
        let (messages, last_part) = match self.place {
            Place::InPreamble { block } => (0, Some(block)),
            Place::EndOfPreamble => (0, None),
            Place::Part { message, part } => (message + 1, Some(part)),
            Place::EndOfMessage(message) => (message + 1, None),
            Place::End => (Marked::ALL, None),
        };
        Marked { messages, last_part, is_long: self.lifetime == Lifetime::Long }
    }
}

impl Caching {
    pub fn in_brief(&self) -> CacheUse {
        let at_end = Marked::at_end(self.lifetime == Lifetime::Long);
        let breakpoints = self.breakpoints.iter().map(BodyMark::marked);
        let has_settings = self.settings != CacheSettings::default();
        CacheUse {
            marks: self.marks.iter().map(BodyMark::marked).collect(),
            breakpoints: breakpoints.chain((!self.is_explicit_only).then_some(at_end)).collect(),
            is_complete: !self.is_history_only,
            settings: if has_settings { of_all(self.settings.all().map(|(_, hash)| hash)) } else { 0 },
        }
    }

    /// Notes one of Anthropic's marks, or of Bedrock's, which states its lifetime alike.
    pub fn note_mark(&mut self, mark: Json, place: Place) {
        let lifetime = if mark.get("ttl").is("1h") { Lifetime::Long } else { Lifetime::Short };
        self.marks.push(BodyMark { place, lifetime, span: mark.span() });
    }

    /// Notes the mark on this very value, if it has one.
    pub fn note_mark_on(&mut self, value: Json, place: Place) {
        if let Some(mark) = value.get(MARK).some() {
            self.note_mark(mark, place);
        }
        if let Some(breakpoint) = value.get(BREAKPOINT).some() {
            let lifetime = breakpoint.get("ttl").some().map_or(self.lifetime, openai_lifetime);
            self.breakpoints.push(BodyMark { place, lifetime, span: breakpoint.span() });
        }
    }

    /// Notes the marks on a block and at any depth inside it.
    pub fn note_marks_in(&mut self, block: Json, place: Place) {
        inner_blocks(block).for_each(|inner| self.note_marks_in(inner, place));
        self.note_mark_on(block, place);
    }

    /// Notes the marks of a message whose content is a list of blocks.
    pub fn note_marks_of_message(&mut self, blocks: Json, message: usize) {
        let mut blocks = blocks.items().enumerate().peekable();
        while let Some((part, block)) = blocks.next() {
            let place =
                if blocks.peek().is_some() { Place::Part { message, part } } else { Place::EndOfMessage(message) };
            self.note_marks_in(block, place);
        }
    }
}

pub(super) fn openai_lifetime(ttl: Json) -> Lifetime {
    if ttl.is("12h") { Lifetime::Long } else { Lifetime::Short }
}

/// The blocks in a tool's result, a search result or a document.
fn inner_blocks<'d, 'a>(block: Json<'d, 'a>) -> impl Iterator<Item = Json<'d, 'a>> {
    block.get("content").items().chain(block.get("source").get("content").items())
}

/// The last mark inside a result's payload.
pub(super) fn inner_mark<'a>(payload: Json<'_, 'a>) -> Option<InnerMark<'a>> {
    payload.items().filter_map(last_mark_in).last()
}

fn last_mark_in<'a>(block: Json<'_, 'a>) -> Option<InnerMark<'a>> {
    let Some(key) = [BREAKPOINT, MARK].into_iter().find(|key| block.get(key).exists()) else {
        return inner_blocks(block).filter_map(last_mark_in).last();
    };
    let text_type = if block.get("type").word().starts_with("input_") { "input_text" } else { "text" };
    Some(InnerMark { text_type, key, value: block.get(key).raw() })
}
