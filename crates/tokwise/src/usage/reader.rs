use super::frames::{self, Frame};
use super::tally::Tally;
use super::{Usage, UsageReading, batch};
use crate::json::{BYTE_ORDER_MARK, Document, Json, Kind, MAX_BYTES};
use crate::{Error, Result};

/// Reads the usage of a response as its bytes pass. Of a stream it keeps only the current event.
#[derive(Default)]
pub struct UsageReader {
    pending: Vec<u8>,
    /// `None` until the first bytes show it.
    format: Option<Format>,
    /// How many of the first bytes are known to be white space, which a server may send for minutes to stay alive.
    padding: usize,
    /// The `data:` lines of the current event.
    data: Vec<u8>,
    /// How many lines or frames have been read.
    position: usize,
    tally: Tally,
    /// The first event that could not be read.
    fault: Option<Error>,
}

#[derive(Clone, Copy, PartialEq)]
enum Format {
    /// One JSON value, unless its first line turns out to be an event.
    Json {
        has_first_line: bool,
    },
    /// Ollama's stream, with an event on each line.
    JsonLines,
    ServerSentEvents,
    AwsFrames,
}

impl UsageReader {
    /// A reader that has seen nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes the next bytes of the response, cut anywhere.
    pub fn feed(&mut self, bytes: &[u8]) {
        if self.held_bytes() > MAX_BYTES {
            return;
        }
        let mut searched = self.pending.len();
        self.pending.extend_from_slice(bytes);
        if self.format.is_none() {
            self.format = self.format_by_start();
            searched = 0;
        }
        if self.format == Some(Format::Json { has_first_line: false })
            && let Some(format) = self.format_by_first_line(searched.max(self.padding))
        {
            self.format = Some(format);
            searched = 0;
        }
        match self.format {
            Some(Format::ServerSentEvents | Format::JsonLines) => self.read_lines(searched),
            Some(Format::AwsFrames) => self.read_frames(),
            Some(Format::Json { .. }) | None => {}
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
    pub fn finish(self) -> Result<Option<Usage>> {
        self.finish_reading().map(|reading| reading.usage)
    }

    /// As [`finish`](Self::finish), and whether the usage is still to come.
    #[doc(hidden)]
    pub fn finish_reading(mut self) -> Result<UsageReading> {
        let pending = std::mem::take(&mut self.pending);
        if matches!(self.format, Some(Format::Json { .. }) | None) {
            return self.read_whole(&pending);
        }
        // The last event may be cut off; that is a short stream, not a damaged one.
        let fault = self.fault.take();
        if self.format != Some(Format::AwsFrames) {
            // A stream whose lines end in a bare CR is all still here.
            pending.split(|&byte| byte == b'\r').for_each(|line| self.line(line));
            self.line(b"");
        }
        let reading = self.tally.finish()?;
        fault.filter(|_| reading.usage.is_none()).map_or(Ok(reading), Err)
    }

    fn format_by_start(&mut self) -> Option<Format> {
        // No text starts with this byte, and the length of a frame does.
        if self.pending.first() == Some(&0) {
            let format = if frames::opens_a_stream(&self.pending) {
                Format::AwsFrames
            } else {
                Format::Json { has_first_line: true }
            };
            return (self.pending.len() >= frames::PRELUDE_BYTES).then_some(format);
        }
        let mark = if self.pending.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
        let start = self.pending[self.padding.max(mark)..].trim_ascii_start();
        self.padding = self.pending.len() - start.len();
        let is_stream = ["data:", "event:", "id:", "retry:", ":"].iter().any(|name| start.starts_with(name.as_bytes()));
        (start.len() >= 6).then_some(if is_stream {
            Format::ServerSentEvents
        } else {
            Format::Json { has_first_line: false }
        })
    }

    /// Only an unfinished answer makes a stream, since a file of several whole responses is not one response.
    fn format_by_first_line(&self, searched: usize) -> Option<Format> {
        let end = searched + memchr::memchr(b'\n', &self.pending[searched..])?;
        let is_unfinished = |event: Json| event.get("done").raw() == "false" || event.get("messageStart").exists();
        let is_event = Document::parse(&self.pending[self.padding..end]).is_ok_and(|line| is_unfinished(line.root()));
        Some(if is_event { Format::JsonLines } else { Format::Json { has_first_line: true } })
    }

    fn read_whole(mut self, bytes: &[u8]) -> Result<UsageReading> {
        let document = Document::parse(bytes)?;
        let root = document.root().expect(&[Kind::Object, Kind::Array])?;
        if root.has_any(&["messages", "contents", "input"]) && !root.has_any(&["usage", "status"]) {
            return Err(root.error("this is a request, not a response; `gauge` reads requests"));
        }
        // A stream's events replace each other's figures, so all but the last of several answers would be lost.
        let mut ids = root.items().filter(|item| item.get("usage").exists()).filter_map(|item| item.get("id").str());
        let first_id = ids.next();
        if ids.any(|id| Some(id) != first_id) || root.items().any(|item| batch::answer_in(item).is_some()) {
            return Err(root
                .error("this is a list of several answers; give each its own file, or a batch's results one a line"));
        }
        // Without `alt=sse`, Gemini streams one JSON array.
        if root.items().next().is_some() {
            self.tally.mark_streamed();
        }
        root.one_or_many().for_each(|event| self.tally.read(event));
        self.tally.finish()
    }

    /// No line ends before the byte at `searched`.
    fn read_lines(&mut self, searched: usize) {
        let Some(end) = memchr::memrchr(b'\n', &self.pending[searched..]) else { return };
        self.tally.mark_streamed();
        let mut pending = std::mem::take(&mut self.pending);
        pending[..searched + end].split(|&byte| byte == b'\n').for_each(|line| self.line(line));
        pending.drain(..=searched + end);
        self.pending = pending;
    }

    fn line(&mut self, line: &[u8]) {
        self.position += 1;
        let line = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line).trim_ascii();
        if self.format == Some(Format::JsonLines) {
            if let Err(Error::Syntax { column, cause, .. }) = read_event(line, &mut self.tally)
                && !line.is_empty()
            {
                self.fault.get_or_insert(Error::Syntax { line: self.position, column, cause });
            }
        } else if let Some(data) = line.strip_prefix(b"data:") {
            self.data.extend_from_slice(data);
            // Not waiting for the blank line also reads a stream that was saved without them.
            if line.ends_with(b"}")
                && self.data.len() < 2 * data.len()
                && read_event(&self.data, &mut self.tally).is_ok()
            {
                self.data.clear();
            }
        } else if line.is_empty() && !self.data.is_empty() {
            if let Err(Error::Syntax { column, cause, .. }) = read_event(&self.data, &mut self.tally)
                && self.data.trim_ascii() != b"[DONE]"
            {
                self.fault.get_or_insert(Error::Syntax {
                    line: self.position - 1,
                    column: column + "data:".len(),
                    cause,
                });
            }
            self.data.clear();
        }
    }

    fn read_frames(&mut self) {
        self.tally.mark_streamed();
        let mut start = 0;
        while self.fault.is_none() {
            match frames::next(&self.pending[start..]) {
                Frame::Whole { payload, length } => {
                    // A frame that holds no JSON holds no usage either.
                    let _ = read_frame(payload, &mut self.tally);
                    self.position += 1;
                    start += length;
                }
                Frame::Unfinished => return drop(self.pending.drain(..start)),
                Frame::Damaged => {
                    let cause = format!(
                        "frame {} of AWS's event stream is damaged, as by saving it as text",
                        self.position + 1
                    );
                    self.fault = Some(Error::Shape { pointer: String::new(), cause });
                }
            }
        }
        // Nothing tells where the next frame would start.
        self.pending.clear();
    }
}

fn read_event(json: &[u8], tally: &mut Tally) -> Result<()> {
    tally.read(Document::parse(json)?.root());
    Ok(())
}

fn read_frame(payload: &[u8], tally: &mut Tally) -> Result<()> {
    let document = Document::parse(payload)?;
    match frames::wrapped_event(&document) {
        Some(event) => read_event(&event, tally)?,
        None => tally.read(document.root()),
    }
    Ok(())
}
