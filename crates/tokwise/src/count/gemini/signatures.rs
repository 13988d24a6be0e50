//! Thought signatures. One that is read costs the thoughts of the response that made it.

use crate::conversation::{Message, Role};
use crate::count::{Prompt, Size, Tally};
use crate::image::decode_base64;
use crate::models::Signatures;

/// The bytes that a signature of one chunk holds beside the thoughts.
const WHOLE_ENVELOPE_BYTES: usize = 84;
/// The same for each chunk of a signature that has several.
const CHUNK_ENVELOPE_BYTES: usize = 42;
/// The sealed bytes for each token of thought.
const BYTES_PER_TOKEN: f64 = 3.56;
/// A streamed answer seals its thoughts in several chunks, the first of them no larger than this.
const LARGEST_FIRST_STREAMED_CHUNK: usize = 128;

/// The tags of protobuf's fields 1 and 2, where they hold bytes.
const CHUNK_TAGS: [u8; 2] = [0x0A, 0x12];
/// A length in protobuf has seven bits a byte, and this bit is set in all bytes but the last.
const HAS_MORE: u8 = 0x80;
const LONGEST_LENGTH_BYTES: usize = 4;

pub(super) fn add(prompt: &Prompt, read: Signatures, tally: &mut Tally) {
    let closes_loop = |message: &Message| message.role != Role::Assistant && message.results().next().is_none();
    let read_from = match read {
        Signatures::Never => return,
        Signatures::Always => 0,
        Signatures::Streamed | Signatures::OpenLoop => prompt.messages.iter().rposition(closes_loop).unwrap_or(0),
    };
    for (index, message) in prompt.messages.iter().enumerate().skip(read_from) {
        let report = prompt.report_on(index);
        // A report covers all the thoughts of its answer, so the first signature uses it up.
        let mut unspent_thoughts = report.and_then(|report| report.reasoning_tokens);
        for chunks in message.reasoning().filter_map(|reasoning| chunk_sizes(&reasoning.cipher.decode())) {
            let was_streamed = report.map_or_else(|| looks_streamed(&chunks), |report| report.was_streamed);
            if read == Signatures::Streamed && !was_streamed {
                continue;
            }
            let size = match unspent_thoughts.take() {
                Some(tokens) => Size::Known(tokens as i64),
                None => Size::Guessed(guessed_thoughts(&chunks)),
            };
            tally.add_reasoning(index, size);
        }
    }
}

fn looks_streamed(chunks: &[usize]) -> bool {
    matches!(chunks, [first, _, ..] if *first <= LARGEST_FIRST_STREAMED_CHUNK)
}

fn guessed_thoughts(chunks: &[usize]) -> i64 {
    let envelope = if chunks.len() == 1 { WHOLE_ENVELOPE_BYTES } else { CHUNK_ENVELOPE_BYTES };
    let sealed: usize = chunks.iter().map(|size| size.saturating_sub(envelope)).sum();
    (sealed as f64 / BYTES_PER_TOKEN).round() as i64
}

/// The sizes of a signature's protobuf fields. `None` for the word that stands in for a lost signature.
fn chunk_sizes(signature: &str) -> Option<Vec<usize>> {
    let unpadded = signature.trim_end_matches('=');
    let padding = "=".repeat(unpadded.len().next_multiple_of(4) - unpadded.len());
    let bytes = decode_base64(&format!("{unpadded}{padding}"))?;
    let mut rest = &bytes[..];
    let mut sizes = Vec::new();
    while let [tag, tail @ ..] = rest
        && CHUNK_TAGS.contains(tag)
    {
        let digits = 1 + tail.iter().take(LONGEST_LENGTH_BYTES).position(|byte| byte & HAS_MORE == 0)?;
        let size = tail[..digits].iter().rev().fold(0, |size, byte| size << 7 | usize::from(byte & !HAS_MORE));
        sizes.push(size);
        rest = tail.get(digits + size..)?;
    }
    if rest.is_empty() && !sizes.is_empty() {
        return Some(sizes);
    }
    // A signature of another make is still sealed reasoning, unless it is too short to hold any.
    (bytes.len() > WHOLE_ENVELOPE_BYTES).then(|| vec![bytes.len()])
}
