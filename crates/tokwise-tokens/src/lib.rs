//! Count-only tokenizers for OpenAI, Claude and Gemini models.
//!
//! The vocabularies are compiled into tables that are read in place, so the first count needs no loading.
//!
//! ```
//! use tokwise_tokens::Encoding;
//!
//! assert_eq!(Encoding::O200kBase.count("hello world"), 2);
//! assert_eq!("cl100k_base".parse::<Encoding>()?.count("hello world"), 2);
//! # Ok::<(), tokwise_tokens::UnknownEncoding>(())
//! ```

#[macro_use]
mod tables;

mod borders;
mod bpe;
mod byte_level;
mod cache;
mod claude;
#[cfg_attr(not(all(target_family = "wasm", feature = "supplied-vocabularies")), allow(dead_code))]
mod compact;
mod compile;
mod cpu;
mod encoding;
mod engine;
mod gemini;
mod key;
mod layout;
mod new_pieces;
#[doc(hidden)]
pub mod open;
mod pages;
mod pattern;
mod stream;
#[cfg(test)]
mod tests;
mod wide;

#[doc(hidden)]
pub use cpu::Processor;
pub use encoding::{Encoding, UnknownEncoding};
pub use stream::{LONGEST_UNBROKEN_RUN, StreamError};
