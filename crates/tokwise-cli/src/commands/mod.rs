//! One file a command.

pub mod count;
pub mod gauge;
mod gauge_view;
pub mod models;
pub mod prune;
pub mod usage;
