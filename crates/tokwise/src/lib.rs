//! Answers three questions about requests to language models:
//!
//! 1. **Gauge**: what will this request cost, how sure is that, and what could not be counted?
//! 2. **Prune**: which old tool results can go, without breaking the request or raising the bill?
//! 3. **Savings**: what was really saved, after every overhead, losses included?
//!
//! The library is pure: it touches no file, clock or network. Start at [`Tokwise`].
//!
//! ```
//! use tokwise::{Request, Tokwise};
//!
//! let body = br#"{"model": "gpt-4o", "messages": [{"role": "user", "content": "Hello there"}]}"#;
//! let gauge = Tokwise::new().gauge(&*Request::parse(body)?)?;
//! assert_eq!(gauge.label(), "9 / 128,000 tokens (0%)");
//! # Ok::<(), tokwise::Error>(())
//! ```

mod api;
#[doc(hidden)]
pub mod bindings;
#[doc(hidden)]
pub mod budget;
pub mod cache;
mod cache_use;
mod conversation;
mod count;
mod engine;
mod error;
mod fingerprint;
pub mod fit;
mod gauge;
mod hashes_as_text;
mod image;
#[doc(hidden)]
pub mod json;
pub mod keep;
mod models;
mod number;
#[cfg(feature = "open-models")]
mod open_model;
pub mod pieces;
pub mod prune;
mod request;
#[doc(hidden)]
pub mod results;
pub mod savings;
mod tokenizer;
#[doc(hidden)]
pub mod traffic;
mod usage;
mod versioned;
pub mod watch;

pub use api::Api;
#[doc(hidden)]
pub use api::Endpoint;
pub use cache::cost::{Cost, CostBasis};
pub use conversation::{Conversation, Part};
pub use engine::Tokwise;
pub use error::{Error, Result};
pub use gauge::{Gauge, Measurement, Price, Report, Share, ShareKind, Stale};
pub use image::Image;
pub use models::{Accuracy, Catalogue, Host, Model, Prices, Rates};
#[doc(hidden)]
pub use number::{dollars, grouped};
#[cfg(feature = "open-models")]
pub use open_model::OpenModel;
#[cfg(feature = "open-models")]
#[doc(hidden)]
pub use open_model::TableStore;
pub use request::{BatchLine, Request, is_batch};
pub use tokenizer::Tokenizer;
pub use tokwise_tokens::{Encoding, StreamError, UnknownEncoding};
#[doc(hidden)]
pub use usage::UsageReading;
pub use usage::{BatchResult, Usage, UsageReader};
// Times and money in this API are these crates' types, so a caller needs exactly these versions of them.
pub use {jiff, rust_decimal};

/// Runs the README's example.
#[cfg(doctest)]
#[doc = include_str!(concat!("../", env!("CARGO_PKG_README")))]
struct Readme;
