//! The providers' batch files: one request a line, each in an envelope with an id.

use super::{Api, Request};
use crate::Result;
use crate::json::{Document, Json, Kind};

/// One line of a batch file.
#[derive(Debug)]
#[non_exhaustive]
pub struct BatchLine<'a> {
    /// Its `custom_id` or `key`, where that could be read.
    pub id: Option<String>,
    /// The request, or why the line cannot be used.
    pub request: Result<Request<'a>>,
}

impl<'a> BatchLine<'a> {
    /// Reads a line. With `None` for the API, the envelope and the body's shape decide.
    pub fn parse(line: &'a [u8], api: Option<Api>) -> Self {
        let document = match Document::parse(line) {
            Ok(document) => document,
            Err(error) => return Self { id: None, request: Err(error) },
        };
        let root = document.root();
        let id = id_of(root).some().map(|id| id.str().map_or_else(|| id.raw().to_owned(), Into::into));
        let url = root.get("url");
        let request = match contents(root) {
            Some((_, None)) if api.is_none() && url.exists() => Err(url
                .error("only Chat Completions and Responses are read; naming the API reads it as one of them anyway")),
            Some((body, stated)) => Request::read(line, body, api.or(stated)),
            None => Err(root.error("no line of a batch: it has no `body`, `params` or `request`")),
        };
        Self { id, request }
    }
}

/// Whether one of the first lines of a file is a line of a batch.
pub fn is_batch(file: &[u8]) -> bool {
    let is_envelope = |root: Json| id_of(root).exists() && contents(root).is_some();
    let mut lines = file.split(|&byte| byte == b'\n').filter(|line| !line.trim_ascii().is_empty()).take(20);
    lines.any(|line| Document::parse(line).is_ok_and(|document| is_envelope(document.root())))
}

fn id_of<'d, 'a>(envelope: Json<'d, 'a>) -> Json<'d, 'a> {
    envelope.get("custom_id").or(envelope.get("key"))
}

fn contents<'d, 'a>(envelope: Json<'d, 'a>) -> Option<(Json<'d, 'a>, Option<Api>)> {
    let by_url = Api::at_path(&envelope.get("url").word()).map(|(api, _)| api);
    let places = [("body", by_url), ("params", Some(Api::Anthropic)), ("request", Some(Api::Gemini))];
    places.into_iter().map(|(key, api)| (envelope.get(key), api)).find(|(body, _)| body.kind() == Kind::Object)
}
