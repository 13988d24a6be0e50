//! AWS's binary event stream. A frame is its length, its headers' length and a checksum of the two; the headers; a
//! JSON payload; and a checksum of all that. Each number has four bytes, the highest first.

use crate::image::decode_base64;
use crate::json::Document;

pub(super) const PRELUDE_BYTES: usize = 12;
const CHECKSUM_BYTES: usize = 4;

/// What the next bytes of a stream are.
pub(super) enum Frame<'b> {
    Whole { payload: &'b [u8], length: usize },
    Unfinished,
    Damaged,
}

fn number_at(bytes: &[u8], at: usize) -> Option<usize> {
    Some(u32::from_be_bytes(*bytes.get(at..)?.first_chunk()?) as usize)
}

/// Whether these bytes end in the checksum of those before it.
fn is_intact(bytes: &[u8]) -> bool {
    let end = bytes.len() - CHECKSUM_BYTES;
    number_at(bytes, end) == Some(crc32fast::hash(&bytes[..end]) as usize)
}

pub(super) fn opens_a_stream(bytes: &[u8]) -> bool {
    bytes.get(..PRELUDE_BYTES).is_some_and(is_intact)
}

pub(super) fn next(bytes: &[u8]) -> Frame<'_> {
    if bytes.len() < PRELUDE_BYTES {
        return Frame::Unfinished;
    }
    let Some((length, headers)) = number_at(bytes, 0).zip(number_at(bytes, 4)) else { return Frame::Unfinished };
    if !opens_a_stream(bytes) || length < headers.saturating_add(PRELUDE_BYTES + CHECKSUM_BYTES) {
        return Frame::Damaged;
    }
    match bytes.get(..length) {
        None => Frame::Unfinished,
        Some(frame) if is_intact(frame) => {
            Frame::Whole { payload: &frame[PRELUDE_BYTES + headers..length - CHECKSUM_BYTES], length }
        }
        Some(_) => Frame::Damaged,
    }
}

/// InvokeModel wraps each of the model's own events in base64. Converse's payloads are the events themselves.
pub(super) fn wrapped_event(payload: &Document) -> Option<Vec<u8>> {
    decode_base64(&payload.root().get("bytes").str()?)
}
