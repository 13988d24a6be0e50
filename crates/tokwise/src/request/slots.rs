//! The places in a body of Anthropic's API or of Converse at which something can be added. They are noted while it is read, so that an edit
//! need not read it again.

use std::ops::Range;

use super::caching::MARK;
use super::converse::is_only_a_mark;
use crate::json::{Json, Kind};

pub(super) const CLEARING: &str = "clear_tool_uses_20250919";

/// Where the value of an object's member is, or where the member would go.
#[derive(Clone, Debug)]
pub(crate) struct Slot {
    /// `None` for an item of a list.
    key: Option<&'static str>,
    /// It is empty where the member is missing.
    span: Range<usize>,
    has_other_members: bool,
}

impl Slot {
    /// `None` for anything but an object.
    pub fn of(object: Json, key: &'static str) -> Option<Self> {
        let end = (object.kind() == Kind::Object).then(|| object.span().end - 1)?;
        let span = Some(object.get(key).span()).filter(|span| !span.is_empty()).unwrap_or(end..end);
        Some(Self { key: Some(key), span, has_other_members: object.members().next().is_some() })
    }

    /// The place for one more item behind this one of a list.
    fn behind(item: Json) -> Self {
        Self { key: None, span: item.span().end..item.span().end, has_other_members: true }
    }

    /// The span to replace, and its new text.
    pub fn fill(&self, value: &str) -> (Range<usize>, String) {
        let comma = if self.has_other_members { "," } else { "" };
        let text = match self.key {
            _ if !self.span.is_empty() => value.into(),
            Some(key) => format!(r#"{comma}"{key}":{value}"#),
            None => format!("{comma}{value}"),
        };
        (self.span.clone(), text)
    }
}

/// Where a request for the provider's clearing goes.
#[derive(Clone, Debug, Default)]
pub(crate) enum ClearingSlot {
    /// The API has no such clearing, or refuses it beside something in this body.
    #[default]
    Nowhere,
    /// The client asks for it already.
    Taken,
    /// Behind the client's own edits, which end at this byte. `clear_thinking` must stay first.
    BehindEdits(usize),
    Edits(Slot),
    Management(Slot),
}

impl ClearingSlot {
    pub(super) fn of(root: Json) -> Self {
        let management = root.get("context_management");
        let edits = management.get("edits").items();
        if edits.clone().any(|edit| edit.get("type").is(CLEARING)) {
            Self::Taken
        } else if root.get("compaction").exists() {
            Self::Nowhere
        } else if let Some(last) = edits.last() {
            Self::BehindEdits(last.span().end)
        } else if management.exists() {
            Slot::of(management, "edits").map_or(Self::Nowhere, Self::Edits)
        } else {
            Slot::of(root, "context_management").map_or(Self::Nowhere, Self::Management)
        }
    }

    pub fn is_free(&self) -> bool {
        !matches!(self, Self::Nowhere | Self::Taken)
    }
}

/// Where a beta's name goes in a body for Bedrock, which reads them there and not from a header.
pub(super) fn beta_edit(root: Json, beta: &str) -> Option<(Range<usize>, String)> {
    let betas = root.get("anthropic_beta");
    if !root.get("anthropic_version").word().starts_with("bedrock") || betas.items().any(|each| each.is(beta)) {
        return None;
    }
    Some(match betas.items().last() {
        Some(last) => Slot::behind(last).fill(&format!("{beta:?}")),
        None => Slot::of(root, "anthropic_beta")?.fill(&format!("[{beta:?}]")),
    })
}

/// Where a cache mark can be added.
#[derive(Clone, Debug, Default)]
pub(crate) struct MarkSlots {
    /// On the last block of the system prompt, or without one on the last tool.
    pub preamble: Option<Slot>,
    /// A system prompt that is a plain string must become a block to take a mark.
    pub system_string: Option<Range<usize>>,
    /// On the last block of each message.
    pub messages: Vec<Option<Slot>>,
    /// At the top level, which marks the last block that can take one.
    pub end: Option<Slot>,
}

impl MarkSlots {
    pub(super) fn of(root: Json) -> Self {
        let system = root.get("system");
        let has_system = system.items().next().is_some() || is_text(system);
        let last_tool = root.get("tools").items().last().filter(|tool| !tool.get("defer_loading").is_true());
        Self {
            preamble: if has_system { on_last_block(system) } else { last_tool.and_then(|tool| Slot::of(tool, MARK)) },
            system_string: is_text(system).then(|| system.span()),
            messages: root.get("messages").items().map(|message| on_last_block(message.get("content"))).collect(),
            // A body with its version in it goes to a cloud, where that mark may be refused.
            end: Slot::of(root, MARK).filter(|_| !root.get("anthropic_version").exists()),
        }
    }

    /// In Converse a mark is one more block at the end of a list.
    pub(super) fn of_converse(root: Json) -> Self {
        // Bedrock refuses a mark right behind reasoning or a document.
        let behind_last = |blocks: Json| {
            let takes_a_mark = |block: &Json| {
                let kinds = ["toolSpec", "toolUse", "toolResult", "image"];
                !is_only_a_mark(*block)
                    && (is_text(block.get("text")) || kinds.iter().any(|kind| block.get(kind).exists()))
            };
            blocks.items().last().filter(takes_a_mark).map(Slot::behind)
        };
        let system = root.get("system");
        let has_system = system.items().next().is_some();
        Self {
            preamble: behind_last(if has_system { system } else { root.get("toolConfig").get("tools") }),
            messages: root.get("messages").items().map(|message| behind_last(message.get("content"))).collect(),
            ..Self::default()
        }
    }
}

fn is_text(value: Json) -> bool {
    value.text().is_some_and(|text| !text.spelling().is_empty())
}

/// The provider refuses a mark on an empty text and on reasoning. Kinds that we do not know get none either.
fn on_last_block(blocks: Json) -> Option<Slot> {
    let block = blocks.items().last()?;
    let takes_a_mark = match &*block.get("type").word() {
        "text" => is_text(block.get("text")),
        kind => matches!(kind, "image" | "document" | "search_result" | "tool_use" | "tool_result"),
    };
    Slot::of(block, MARK).filter(|_| takes_a_mark)
}
