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

/// A table from the build script, aligned so that no entry straddles two cache lines.
macro_rules! table {
    ($($name:expr),+) => {{
        #[repr(C, align(64))]
        struct Aligned<Bytes: ?Sized>(Bytes);
        static TABLE: &Aligned<[u8]> = &Aligned(*include_bytes!(concat!(env!("OUT_DIR"), "/", $($name),+)));
        &TABLE.0
    }};
}

mod bpe;
mod cache;
mod claude;
mod cpu;
mod encoding;
mod engine;
mod gemini;
mod layout;
mod openai;
mod stream;
#[cfg(test)]
mod tests;

pub use encoding::{Encoding, UnknownEncoding};
pub use stream::{LONGEST_UNBROKEN_RUN, StreamError};
