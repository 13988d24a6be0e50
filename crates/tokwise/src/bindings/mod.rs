//! What the Python and the JavaScript package share: their arguments, which arrive as JSON, and their outcomes.
//!
//! Each package checks its arguments first, so that an error names them as its own users write them.
#![allow(missing_docs, reason = "docs/ describes the fields, as users see them")]

mod arguments;
mod outcomes;

pub use arguments::{Reading, Settings, StatedUsage, read_state};
pub use outcomes::{answered_fields, note_reason, unreported_fields};
