//! One file a command.

pub mod audit;
pub mod count;
pub mod cut;
mod delivery;
pub mod fit;
pub mod gauge;
mod gauge_view;
pub mod ledger;
pub mod mcp;
pub mod models;
pub mod proxy;
pub mod prune;
pub mod report;
pub mod run;
pub mod savings;
pub mod statusline;
pub mod usage;
