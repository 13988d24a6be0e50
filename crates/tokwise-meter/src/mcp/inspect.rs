//! Asks a server for its tools, as a client would.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{ChildStdin, Command, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::time::{Duration, Instant};

use serde::Serialize;
use serde_json::{Value, json};
use tokwise::Tokenizer;
use tokwise::json::{Document, reread};

use super::definitions::Listing;
use super::{Definition, Resident, cannot_start};
use crate::child::Supervised;

/// Long enough for `npx` to download a server.
const PATIENCE: Duration = Duration::from_secs(60);
const MOST_PAGES: u64 = 1_000;

/// What installing a server takes of the window.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Inspection {
    /// Its tools, in its order.
    pub tools: Vec<Definition>,
    /// What the server asks the client to put in the system prompt.
    pub instruction_tokens: u64,
    /// Those instructions and the resident definitions together, which a run's first call is charged.
    pub resident_tokens: u64,
    /// The other definitions together.
    pub deferred_tokens: u64,
}

/// Starts `server`, lists its tools, and ends it.
///
/// # Errors
/// If it cannot be started, does not answer within a minute, or refuses.
pub fn inspect(server: &mut Command, resident: Resident, tokenizer: &dyn Tokenizer) -> io::Result<Inspection> {
    let mut process = Supervised::spawn(server.stdin(Stdio::piped()).stdout(Stdio::piped()))
        .map_err(|error| cannot_start(server, error))?;
    let (input, output) = process.child.stdin.take().zip(process.child.stdout.take()).expect("both are piped");
    let (sender, lines) = sync_channel(16);
    std::thread::spawn(move || {
        BufReader::new(output).split(b'\n').map_while(Result::ok).try_for_each(|line| sender.send(line))
    });

    let offer = Client { input, lines: &lines, last_id: 0 }.offer();
    // Its input is closed now, which a server takes as the sign to end.
    let deadline = Instant::now() + Duration::from_secs(1);
    while lines.recv_timeout(deadline.saturating_duration_since(Instant::now())).is_ok() && Instant::now() < deadline {}
    drop(process.child.kill().and_then(|()| process.wait()));

    let Offer { instructions, listing } =
        offer.map_err(|error| io::Error::other(format!("{}: {error}", server.get_program().display())))?;
    let tools = listing.definitions(resident, tokenizer).map_err(io::Error::other)?;
    let deferred_tokens = tools.iter().filter(|tool| !tool.is_resident).map(|tool| tool.tokens).sum();
    let instruction_tokens = tokenizer.count(&instructions).map_err(io::Error::other)?;
    Ok(Inspection {
        instruction_tokens,
        resident_tokens: instruction_tokens + listing.resident_tokens(resident, tokenizer).map_err(io::Error::other)?,
        deferred_tokens,
        tools,
    })
}

/// What a server puts before the model.
struct Offer {
    instructions: String,
    listing: Listing,
}

struct Client<'l> {
    input: ChildStdin,
    lines: &'l Receiver<Vec<u8>>,
    last_id: u64,
}

impl Client<'_> {
    fn offer(mut self) -> io::Result<Offer> {
        let who = json!({"name": "tokwise", "version": env!("CARGO_PKG_VERSION")});
        let mut params = json!({});
        let greeting = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": who});
        let mut introduction = self.ask("initialize", &greeting)?;
        if introduction.is_ok() {
            self.send(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}))?;
        } else {
            // The newest revision has no handshake.
            params["_meta"] = json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}});
            introduction = self.ask("server/discover", &params)?;
        }
        let instructions =
            introduction.map(|result| reread(&result, |result| result.get("instructions").word().into()));
        Ok(Offer { instructions: instructions.unwrap_or_default(), listing: self.list(params)? })
    }

    fn list(&mut self, mut params: Value) -> io::Result<Listing> {
        let mut listing = Listing::default();
        for _ in 0..MOST_PAGES {
            let page = self
                .ask("tools/list", &params)?
                .map_err(|message| io::Error::other(format!("it refuses tools/list: {message}")))?;
            reread(&page, |page| listing.add_page(page));
            let Some(cursor) = reread(&page, |page| page.get("nextCursor").str()) else { return Ok(listing) };
            params["cursor"] = cursor.into();
        }
        Err(io::Error::other("its list of tools has over 1,000 pages"))
    }

    fn send(&mut self, message: &Value) -> io::Result<()> {
        self.input
            .write_all(format!("{message}\n").as_bytes())
            .map_err(|_| io::Error::other("it ended without answering"))
    }

    /// The result as JSON, or the error's message.
    fn ask(&mut self, method: &str, params: &Value) -> io::Result<Result<String, String>> {
        self.last_id += 1;
        self.send(&json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}))?;
        let deadline = Instant::now() + PATIENCE;
        loop {
            let line = match self.lines.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Ok(line) if Instant::now() < deadline => line,
                Err(RecvTimeoutError::Disconnected) => return Err(io::Error::other("it ended without answering")),
                _ => return Err(io::Error::other(format!("no answer to {method} within a minute"))),
            };
            let Ok(document) = Document::parse(&line) else { continue };
            let message = document.root();
            if let (Some(asked), Ok(id)) =
                (message.get("method").str(), serde_json::from_str::<Value>(message.get("id").raw()))
            {
                let (key, value) = if asked == "ping" {
                    ("result", json!({}))
                } else {
                    ("error", json!({"code": -32601, "message": "not supported"}))
                };
                self.send(&json!({"jsonrpc": "2.0", "id": id, key: value}))?;
            } else if message.get("id").count() == Some(self.last_id) {
                return Ok(message
                    .get("result")
                    .some()
                    .map(|result| result.raw().into())
                    .ok_or_else(|| message.get("error").get("message").word().into()));
            }
        }
    }
}
