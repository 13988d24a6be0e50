//! tokwise in live traffic: a [`proxy`] for the LLM APIs, and a meter for [`mcp`] servers.
//!
//! Traffic comes first. Whatever cannot be parsed, counted or stored is passed on unchanged, and said so.

pub mod child;
mod compression;
mod exchange;
pub mod mcp;
pub mod proxy;

pub use exchange::{Answer, Event, LARGEST_BODY, Meter, Prepared};
