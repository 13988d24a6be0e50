//! A response, read for its usage as its bytes pass.

use std::io::Read;

use tokwise::{UsageReader, UsageReading};

use crate::compression;
use crate::exchange::LARGEST_BODY;

/// A response, read as its bytes pass.
pub struct Answer {
    pub(crate) status: u16,
    /// Its headers have come.
    pub(crate) has_begun: bool,
    encoding: String,
    /// Compressed bytes are kept, and unpacked only once the client has them all.
    compressed: Vec<u8>,
    reader: UsageReader,
}

impl Answer {
    /// `encoding` is its `Content-Encoding`, or empty.
    pub fn new(status: u16, encoding: &str) -> Self {
        Self { status, has_begun: true, encoding: encoding.into(), compressed: Vec::new(), reader: UsageReader::new() }
    }

    /// Stands for the answer until its headers come. A request that ends before them may still have been billed.
    pub fn awaited() -> Self {
        Self { has_begun: false, ..Self::new(200, "") }
    }

    /// Takes its next bytes, as they travel.
    pub fn feed(&mut self, bytes: &[u8]) {
        if self.is_refusal() || self.compressed.len() + self.reader.held_bytes() > LARGEST_BODY {
            return;
        }
        if compression::is_plain(&self.encoding) {
            self.reader.feed(bytes);
        } else {
            self.compressed.extend_from_slice(bytes);
        }
    }

    pub(crate) fn is_refusal(&self) -> bool {
        self.status >= 300
    }

    pub(crate) fn read(mut self) -> UsageReading {
        if let Ok(decoder) = compression::decoder(&self.encoding, &self.compressed) {
            let mut decoder = decoder.take(LARGEST_BODY as u64);
            let mut chunk = vec![0; 1 << 14];
            // A stream that was cut short still gives what came before the cut.
            while let Ok(length @ 1..) = decoder.read(&mut chunk) {
                self.reader.feed(&chunk[..length]);
            }
        }
        self.reader.finish_reading().unwrap_or_default()
    }
}
