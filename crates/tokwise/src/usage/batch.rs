//! The providers' files of batch results: one answer a line, each in an envelope with its request's id.

use super::Usage;
use super::tally::{Tally, note};
use crate::Result;
use crate::json::{Document, Json};

/// The kind of service that a batch is billed as.
pub(crate) const BATCH: &str = "batch";

/// One line of such a file.
#[derive(Debug)]
#[non_exhaustive]
pub struct BatchResult {
    /// Its `custom_id`, `key` or `recordId`, where it has one.
    pub id: Option<String>,
    /// Its usage, at the batch's prices; `None` for a request that failed or expired. The error says why the line
    /// cannot be used.
    pub usage: Result<Option<Usage>>,
}

impl BatchResult {
    /// Whether one of the first lines of a file is such a result.
    pub fn is_in(file: &[u8]) -> bool {
        let mut lines = file.split(|&byte| byte == b'\n').filter(|line| !line.trim_ascii().is_empty()).take(20);
        lines.any(|line| Document::parse(line).is_ok_and(|document| answer_in(document.root()).is_some()))
    }

    /// Reads a line of the results of OpenAI, Anthropic, Gemini, Vertex or Bedrock.
    pub fn parse(line: &[u8]) -> Self {
        let document = match Document::parse(line) {
            Ok(document) => document,
            Err(error) => return Self { id: None, usage: Err(error) },
        };
        let root = document.root();
        let id = id_of(root).some().map(|id| id.str().map_or_else(|| id.raw().to_owned(), Into::into));
        let read = || {
            let missing = || root.error("no result of a batch: it has no `response`, `result` or `modelOutput`");
            let mut tally = Tally::default();
            tally.read(answer_in(root).ok_or_else(missing)?);
            let mut usage = tally.finish()?.usage;
            if let Some(usage) = &mut usage {
                // A batch has one price, whichever tier's servers ran it.
                usage.services.retain(|service| service != "flex");
                note(&mut usage.services, BATCH);
                usage.host = usage.host.take().or(host_of(root).map(Into::into));
            }
            Ok(usage)
        };
        Self { id, usage: read() }
    }
}

fn id_of<'d, 'a>(envelope: Json<'d, 'a>) -> Json<'d, 'a> {
    envelope.get("custom_id").or(envelope.get("key")).or(envelope.get("recordId")).or(envelope.get("batch_request_id"))
}

/// Vertex repeats the request in place of an id, as many a log does, so only its own fields tell it.
fn host_of(envelope: Json) -> Option<&'static str> {
    let has_vertexs_status =
        envelope.get("status").text().is_some() && envelope.get("request").get("contents").exists();
    if envelope.get("recordId").or(envelope.get("modelInput")).exists() {
        Some("bedrock")
    } else {
        (envelope.get("processed_time").exists() || has_vertexs_status).then_some("vertex")
    }
}

/// It reads as null where the request has failed. `None` if this is no envelope of a result.
pub(super) fn answer_in<'d, 'a>(envelope: Json<'d, 'a>) -> Option<Json<'d, 'a>> {
    let response = envelope.get("response");
    let result = envelope.get("result");
    let answer = response.get("body").or(response).or(result.get("message")).or(envelope.get("modelOutput"));
    let has_ended = answer.or(result).or(envelope.get("error")).or(envelope.get("status")).exists();
    let is_itself_an_answer = envelope.get("usage").or(envelope.get("usageMetadata")).exists();
    (has_ended && !is_itself_an_answer && (id_of(envelope).exists() || host_of(envelope).is_some())).then_some(answer)
}
