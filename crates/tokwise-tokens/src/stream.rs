//! Counts a stream of any length in bounded memory, on several threads.
//!
//! Each thread in turn reads a chunk, cuts it where the count cannot change, and leaves the rest for the next.

use std::io::{self, Read};
use std::num::NonZeroUsize;
use std::sync::{Mutex, PoisonError};

use crate::Encoding;
use crate::cpu::Processor;
use crate::encoding::Edges;

const CHUNK: usize = 128 << 10;
const BYTE_ORDER_MARK: &[u8] = "\u{FEFF}".as_bytes();

/// The most bytes that a stream may hold with no break between words, since such a run is kept in memory whole.
pub const LONGEST_UNBROKEN_RUN: usize = 128 << 20;

/// Why a stream could not be counted.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StreamError {
    /// Reading failed.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The bytes at this offset are not UTF-8.
    #[error("byte {0}: not UTF-8 text")]
    NotText(u64),
    /// A run that starts near this offset is longer than [`LONGEST_UNBROKEN_RUN`].
    #[error("byte {0}: more than {limit} MiB with no break between words", limit = LONGEST_UNBROKEN_RUN >> 20)]
    UnbrokenRun(u64),
}

impl Encoding {
    /// Counts all that `reader` yields, as [`count`](Self::count) would. A leading byte-order mark is not text.
    ///
    /// # Errors
    /// If reading fails, the bytes are not UTF-8, or a run exceeds [`LONGEST_UNBROKEN_RUN`].
    pub fn count_stream(self, reader: impl Read + Send, threads: NonZeroUsize) -> Result<u64, StreamError> {
        let source = Mutex::new(Source { reader, left_over: Vec::new(), offset: 0, is_over: false });
        let next = |buffer: &mut Vec<u8>| source.lock().unwrap_or_else(PoisonError::into_inner).next(self, buffer);
        let work = |mut buffer: Vec<u8>, mut chunk: Option<Chunk>| -> Result<u64, StreamError> {
            let mut units = 0;
            while let Some(Chunk { offset, edges }) = chunk {
                let skipped =
                    if edges.first && buffer.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
                let text = simdutf8::compat::from_utf8(&buffer[skipped..]).map_err(|error| {
                    source.lock().unwrap_or_else(PoisonError::into_inner).is_over = true;
                    StreamError::NotText(offset + (skipped + error.valid_up_to()) as u64)
                })?;
                units += self.units(Processor::best(), text, edges);
                chunk = next(&mut buffer)?;
            }
            Ok(units)
        };
        let helper = || {
            let mut buffer = Vec::new();
            next(&mut buffer).and_then(|chunk| work(buffer, chunk))
        };

        let mut buffer = Vec::new();
        let first = next(&mut buffer)?;
        let helpers = if first.as_ref().is_some_and(|chunk| !chunk.edges.last) { threads.get() - 1 } else { 0 };
        let mut results = std::thread::scope(|scope| {
            let helpers: Vec<_> = (0..helpers).map(|_| scope.spawn(helper)).collect();
            let own = work(buffer, first);
            let joined = helpers.into_iter().map(|h| h.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            joined.chain([own]).collect::<Vec<_>>()
        });
        // The earliest fault is reported, whichever thread met it.
        results.sort_by_key(|result| if let Err(StreamError::NotText(at)) = result { *at } else { u64::MAX });
        results.into_iter().sum::<Result<u64, _>>().map(|units| self.tokens_in(units))
    }
}

struct Chunk {
    offset: u64,
    edges: Edges,
}

struct Source<R> {
    reader: R,
    left_over: Vec<u8>,
    offset: u64,
    is_over: bool,
}

impl<R: Read> Source<R> {
    fn next(&mut self, encoding: Encoding, buffer: &mut Vec<u8>) -> Result<Option<Chunk>, StreamError> {
        // Also stops the other threads where this call fails.
        if std::mem::replace(&mut self.is_over, true) {
            return Ok(None);
        }
        buffer.clear();
        buffer.append(&mut self.left_over);
        let cut = loop {
            let searched = buffer.len();
            buffer.reserve(CHUNK);
            if self.reader.by_ref().take(CHUNK as u64).read_to_end(buffer)? < CHUNK {
                break None;
            }
            // Looking at the very end first spares a second pass of validation over the chunk.
            let found = [buffer.len() - 256, searched].into_iter().find_map(|from| last_cut(encoding, buffer, from));
            if found.is_some() {
                break found;
            }
            if let Err(error) = simdutf8::compat::from_utf8(&buffer[..CHUNK])
                && error.error_len().is_some()
            {
                return Err(StreamError::NotText(self.offset + error.valid_up_to() as u64));
            }
            if buffer.len() > LONGEST_UNBROKEN_RUN {
                return Err(StreamError::UnbrokenRun(self.offset));
            }
        };
        let chunk = Chunk { offset: self.offset, edges: Edges { first: self.offset == 0, last: cut.is_none() } };
        if let Some(cut) = cut {
            self.left_over.extend(buffer.drain(cut..));
            (self.offset, self.is_over) = (self.offset + cut as u64, false);
        }
        Ok(Some(chunk))
    }
}

/// The last cut in the first stretch of valid text after `from`.
fn last_cut(encoding: Encoding, buffer: &[u8], from: usize) -> Option<usize> {
    let start = from + buffer[from..].iter().take(3).take_while(|&&byte| byte & 0xC0 == 0x80).count();
    let text = buffer[start..].utf8_chunks().next()?.valid();
    // A leading byte-order mark is no context for a cut.
    (BYTE_ORDER_MARK.len() + 2..text.len()).rfind(|&at| encoding.is_cut(text, at)).map(|at| start + at)
}
