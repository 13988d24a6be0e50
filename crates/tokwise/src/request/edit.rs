//! Changes to a body. Each replaces one span, and every other byte survives.

use std::borrow::Cow;
use std::ops::Range;

use super::caching::MARK;
use super::converse::CACHE_POINT;
use super::slots::{CLEARING, ClearingSlot, Slot};
use super::{Api, Lifetime, Place, Request};
use crate::conversation::{InnerMark, ToolResult};
use crate::json::{Document, Style};

/// The value of `anthropic-beta` that a request needs once it asks the provider to clear.
pub const PROVIDER_CLEARING_BETA: &str = "context-management-2025-06-27";

/// What a cleared result is replaced with. In a body, the policy `auto` adds a note behind it.
pub const PLACEHOLDER: &str = "[Old tool result content cleared]";

#[derive(Default)]
pub(crate) struct Edits(Vec<(Range<usize>, String)>);

impl Edits {
    /// Puts `note` in a result's place. `retimed` is the lifetime that the request's marks are given, if any.
    pub fn clear(&mut self, api: Api, result: &ToolResult, note: &str, retimed: Option<Lifetime>) {
        let note = Style::COMPACT.quote(note);
        let replacement = match (result.structure(), result.inner_mark) {
            (Some(_), _) => format!(r#"{{"{}":{note}}}"#, if result.is_error { "error" } else { "output" }),
            (None, Some(InnerMark { text_type, key, value })) => {
                let mark = retimed
                    .map_or(value.into(), |lifetime| format!(r#"{{"type":"ephemeral","ttl":{}}}"#, ttl(lifetime)));
                format!(r#"[{{"type":"{text_type}","text":{note},"{key}":{mark}}}]"#)
            }
            (None, None) if api == Api::BedrockConverse => format!(r#"[{{"text":{note}}}]"#),
            (None, None) => note,
        };
        self.0.extend(result.payload.clone().map(|span| (span, replacement)));
        self.0.extend(result.media.clone().map(|span| (span, "[]".into())));
    }

    /// Gives each of Anthropic's cache marks this lifetime. Returns whether any had the other one.
    pub fn retime_marks(&mut self, request: &Request, lifetime: Lifetime) -> bool {
        if !request.api.has_own_marks() {
            return false;
        }
        let before = self.0.len();
        for mark in request.caching.marks.iter().filter(|mark| mark.lifetime != lifetime) {
            let Ok(document) = Document::parse(&request.body[mark.span.clone()]) else { continue };
            let edit = Slot::of(document.root(), "ttl").map(|slot| slot.fill(ttl(lifetime)));
            self.0.extend(edit.map(|(span, text)| (mark.span.start + span.start..mark.span.start + span.end, text)));
        }
        self.0.len() > before
    }

    /// Adds one of Anthropic's marks, where the body has a slot for it.
    pub fn add_mark(&mut self, request: &Request, place: Place, lifetime: Lifetime) {
        let ttl = if lifetime == Lifetime::Long { r#","ttl":"1h""# } else { "" };
        let mark = &match request.api {
            Api::BedrockConverse => format!(r#"{{"{CACHE_POINT}":{{"type":"default"{ttl}}}}}"#),
            _ => format!(r#"{{"type":"ephemeral"{ttl}}}"#),
        };
        let slots = &request.caching.free_slots;
        let slot = match place {
            Place::EndOfPreamble => &slots.preamble,
            Place::EndOfMessage(message) => &slots.messages[message],
            Place::End => &slots.end,
            Place::InPreamble { .. } | Place::Part { .. } => &None,
        };
        if let Some(slot) = slot {
            self.fill(slot, mark);
        } else if let Some(string) = slots.system_string.as_ref().filter(|_| place == Place::EndOfPreamble) {
            self.0.push((string.start..string.start, r#"[{"type":"text","text":"#.into()));
            self.0.push((string.end..string.end, format!(r#","{MARK}":{mark}}}]"#)));
        }
    }

    pub(super) fn replace(&mut self, span: Range<usize>, text: &str) {
        self.0.push((span, text.into()));
    }

    pub(super) fn fill(&mut self, slot: &Slot, value: &str) {
        self.0.push(slot.fill(value));
    }

    /// Asks Anthropic's server to clear old results. Returns whether the request then asks for that.
    pub fn ask_provider_to_clear(&mut self, request: &Request, parameters: &str) -> bool {
        let edit = format!(r#"{{"type":"{CLEARING}"{parameters}}}"#);
        if request.clearing_slot.is_free() {
            self.0.extend(request.beta_in_body.clone());
        }
        self.0.push(match &request.clearing_slot {
            ClearingSlot::Nowhere => return false,
            ClearingSlot::Taken => return true,
            ClearingSlot::BehindEdits(end) => (*end..*end, format!(",{edit}")),
            ClearingSlot::Edits(slot) => slot.fill(&format!("[{edit}]")),
            ClearingSlot::Management(slot) => slot.fill(&format!(r#"{{"edits":[{edit}]}}"#)),
        });
        true
    }

    pub fn apply(mut self, body: &[u8]) -> Cow<'_, [u8]> {
        if self.0.is_empty() {
            return body.into();
        }
        self.0.sort_by_key(|(span, _)| span.start);
        let added: usize = self.0.iter().map(|(_, replacement)| replacement.len()).sum();
        let removed: usize = self.0.iter().map(|(span, _)| span.len()).sum();
        let mut out = Vec::with_capacity((body.len() + added).saturating_sub(removed));
        let mut copied = 0;
        for (span, replacement) in self.0 {
            // A mark inside a cleared result went with it.
            if span.start >= copied {
                out.extend_from_slice(&body[copied..span.start]);
                out.extend_from_slice(replacement.as_bytes());
                copied = span.end;
            }
        }
        out.extend_from_slice(&body[copied..]);
        out.into()
    }
}

fn ttl(lifetime: Lifetime) -> &'static str {
    if lifetime == Lifetime::Long { r#""1h""# } else { r#""5m""# }
}
