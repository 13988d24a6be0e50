//! tokwise in live traffic: the proxy for the LLM APIs, and the meter for MCP servers.
//!
//! Traffic comes first. Whatever cannot be parsed, counted or stored is passed on unchanged, and said so.
//!
//! This crate serves the `tokwise` command and the Python package, and has no public API. To follow live traffic
//! from Rust, use [`tokwise::watch`] and book its outcomes with [`tokwise_ledger`].

mod admit;
mod allowance;
mod answer;
mod background;
#[doc(hidden)]
pub mod child;
mod compression;
mod envelope;
mod event;
mod exchange;
mod headers;
#[doc(hidden)]
pub mod mcp;
mod prepared;
#[doc(hidden)]
pub mod proxy;
mod settle;
mod unpruned;

#[doc(hidden)]
pub use {
    allowance::Allowance,
    answer::Answer,
    envelope::Envelope,
    event::{Event, MissingMarks},
    exchange::Meter,
    prepared::{Incoming, Prepared},
    settle::Settled,
    unpruned::Unpruned,
};
