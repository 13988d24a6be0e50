use super::Usage;
use super::fields::Tally;
use crate::json::{BYTE_ORDER_MARK, Document, MAX_BYTES};
use crate::{Error, Result};

/// Reads the usage of a response as its bytes pass. Of an event stream it keeps only the current event.
#[derive(Default)]
pub struct UsageReader {
    pending: Vec<u8>,
    /// `None` until the first bytes show it.
    is_stream: Option<bool>,
    /// How many of the first bytes are known to be white space, which a server may send for minutes to stay alive.
    padding: usize,
    /// The `data:` lines of the current event.
    data: Vec<u8>,
    lines: usize,
    tally: Tally,
    /// The first event that was not JSON.
    fault: Option<Error>,
}

impl UsageReader {
    /// A reader that has seen nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes the next bytes of the response, cut anywhere.
    pub fn feed(&mut self, bytes: &[u8]) {
        if self.pending.len() + self.data.len() > MAX_BYTES {
            return;
        }
        let mut searched = self.pending.len();
        self.pending.extend_from_slice(bytes);
        if self.is_stream.is_none() {
            let mark = if self.pending.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
            let start = self.pending[self.padding.max(mark)..].trim_ascii_start();
            self.padding = self.pending.len() - start.len();
            let fields = ["data:", "event:", "id:", "retry:", ":"];
            self.is_stream = (start.len() >= 6).then(|| fields.iter().any(|name| start.starts_with(name.as_bytes())));
            searched = 0;
        }
        if self.is_stream == Some(true)
            && let Some(end) = memchr::memrchr(b'\n', &self.pending[searched..])
        {
            self.tally.mark_streamed();
            let mut pending = std::mem::take(&mut self.pending);
            pending[..searched + end].split(|&byte| byte == b'\n').for_each(|line| self.line(line));
            pending.drain(..=searched + end);
            self.pending = pending;
        }
    }

    /// The bytes that it is holding.
    #[doc(hidden)]
    pub fn held_bytes(&self) -> usize {
        self.pending.len() + self.data.len()
    }

    /// The usage of all that was fed. `None` if it reports none.
    ///
    /// # Errors
    /// If the bytes are neither JSON nor an event stream, or are a request.
    pub fn finish(mut self) -> Result<Option<Usage>> {
        let pending = std::mem::take(&mut self.pending);
        if self.is_stream == Some(true) {
            // The last event may be cut off; that is a short stream, not a damaged one.
            let fault = self.fault.take();
            // A stream whose lines end in a bare CR is all still here.
            pending.split(|&byte| byte == b'\r').for_each(|line| self.line(line));
            self.line(b"");
            return self.tally.finish()?.map_or(fault.map_or(Ok(None), Err), |usage| Ok(Some(usage)));
        }
        let document = Document::parse(&pending)?;
        let root = document.root().expect(&[crate::json::Kind::Object, crate::json::Kind::Array])?;
        if ["messages", "contents", "input"].iter().any(|key| root.get(key).exists()) && !root.get("usage").exists() {
            return Err(root.error("this is a request, not a response; `gauge` reads requests"));
        }
        // Without `alt=sse`, Gemini streams one JSON array.
        if root.items().next().is_some() {
            self.tally.mark_streamed();
        }
        root.one_or_many().for_each(|event| self.tally.read(event));
        self.tally.finish()
    }

    fn line(&mut self, line: &[u8]) {
        self.lines += 1;
        let line = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line).trim_ascii();
        if let Some(data) = line.strip_prefix(b"data:") {
            self.data.extend_from_slice(data);
            // Not waiting for the blank line also reads a stream that was saved without them.
            if line.ends_with(b"}") && self.data.len() < 2 * data.len() && self.event().is_ok() {
                self.data.clear();
            }
        } else if line.is_empty() && !self.data.is_empty() {
            if let Err(Error::Syntax { column, cause, .. }) = self.event()
                && self.data.trim_ascii() != b"[DONE]"
            {
                self.fault.get_or_insert(Error::Syntax { line: self.lines - 1, column: column + "data:".len(), cause });
            }
            self.data.clear();
        }
    }

    fn event(&mut self) -> Result<()> {
        self.tally.read(Document::parse(&self.data)?.root());
        Ok(())
    }
}
