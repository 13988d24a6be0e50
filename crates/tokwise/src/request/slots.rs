//! The places in an Anthropic body at which something can be added. They are noted while it is read, so that an edit
//! need not read it again.

use std::ops::Range;

use crate::json::{Json, Kind};

pub(super) const CLEARING: &str = "clear_tool_uses_20250919";

/// Where the value of an object's member is, or where the member would go.
#[derive(Clone, Debug)]
pub(crate) struct Slot {
    key: &'static str,
    /// It is empty where the member is missing.
    span: Range<usize>,
    has_other_members: bool,
}

impl Slot {
    /// `None` for anything but an object.
    pub fn of(object: Json, key: &'static str) -> Option<Self> {
        let end = (object.kind() == Kind::Object).then(|| object.span().end - 1)?;
        let span = Some(object.get(key).span()).filter(|span| !span.is_empty()).unwrap_or(end..end);
        Some(Self { key, span, has_other_members: object.members().next().is_some() })
    }

    /// The span to replace, and its new text.
    pub fn fill(&self, value: &str) -> (Range<usize>, String) {
        let comma = if self.has_other_members { "," } else { "" };
        let text = if self.span.is_empty() { format!(r#"{comma}"{}":{value}"#, self.key) } else { value.into() };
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
