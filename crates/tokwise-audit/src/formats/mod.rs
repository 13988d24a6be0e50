//! One file an agent. No vendor promises these formats, so a line of an unknown type is normal.

mod claude_code;
mod codex;
mod gemini_cli;
mod pi;

use std::path::Path;

use tokwise::json::Json;

use crate::thread::Thread;

pub(crate) trait Format {
    fn record(&mut self, record: Json);
    fn finish(self: Box<Self>) -> Vec<Thread>;
}

/// Each gives a reader where the record is one that only its agent writes.
type Recognize = fn(Json, &Path) -> Option<Box<dyn Format>>;
const FORMATS: [Recognize; 4] = [claude_code::recognize, codex::recognize, gemini_cli::recognize, pi::recognize];

pub(crate) fn recognize(record: Json, path: &Path) -> Option<Box<dyn Format>> {
    FORMATS.iter().find_map(|recognize| recognize(record, path))
}

/// Takes a value that a later record may state anew.
fn update(field: &mut String, value: Json) {
    if let Some(text) = value.str().filter(|text| text != field) {
        *field = text.into();
    }
}
