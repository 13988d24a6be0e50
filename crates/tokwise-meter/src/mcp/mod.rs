//! Stands between an MCP client and a stdio server, and books what each tool call saved or lost.
//!
//! Two threads copy bytes as they come. A third reads a copy of them and keeps the books, so weighing files
//! never delays an answer.

mod books;
mod definitions;
mod files;
mod inspect;

use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{Sender, channel};
use std::time::Duration;

use tokwise::Tokenizer;
use tokwise_ledger::{Labels, Writer};

pub use definitions::{Definition, Resident};
pub use inspect::{Inspection, inspect};

use crate::child::Supervised;
use books::Books;

/// The most bytes that wait to be read for the books, and so the longest line that is booked.
const LARGEST_BACKLOG: usize = 256 << 20;
/// After the server has ended, how long a process that it left behind may hold its output open in silence.
const LAST_WORDS: Duration = Duration::from_millis(200);

/// How calls are booked. Start from [`Options::new`], then set the fields.
#[non_exhaustive]
pub struct Options {
    /// The source that debt is kept for; by default the server's own name, else the command.
    pub name: Option<String>,
    /// Where the files that calls touch are looked for.
    pub root: PathBuf,
    /// What counts.
    pub tokenizer: Arc<dyn Tokenizer>,
    /// The tools that get the uncapped baseline.
    pub full_file_tools: Vec<String>,
    /// Which tool definitions are charged.
    pub resident: Resident,
    /// They go on every entry.
    pub labels: Labels,
}

impl Options {
    /// The capped baseline for every tool, and no labels.
    pub fn new(root: PathBuf, tokenizer: Arc<dyn Tokenizer>) -> Self {
        Self {
            name: None,
            root,
            tokenizer,
            full_file_tools: Vec::new(),
            resident: Resident::default(),
            labels: Labels::default(),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Client,
    Server,
}

/// Bytes that have passed, or `None` at the end.
type Copied = Option<(Side, Vec<u8>)>;

#[derive(Clone)]
struct Tap {
    copies: Sender<Copied>,
    backlog: Arc<AtomicUsize>,
}

/// Runs `server` between this process's stdin and stdout until it ends. `warn` is told each kind of trouble once.
///
/// # Errors
/// If the root is no folder, or the server cannot be started.
pub fn meter(server: &mut Command, options: Options, writer: Writer, warn: fn(&str)) -> io::Result<ExitStatus> {
    let program = PathBuf::from(server.get_program());
    let mut books =
        Books::new(options, program.file_name().unwrap_or_default().to_string_lossy().into(), writer, warn)?;
    let mut server = Supervised::spawn(server.stdin(Stdio::piped()).stdout(Stdio::piped()))
        .map_err(|error| cannot_start(server, error))?;
    let (input, output) = server.child.stdin.take().zip(server.child.stdout.take()).expect("both are piped");

    let ((copies, copied), backlog) = (channel(), Arc::new(AtomicUsize::new(0)));
    let tap = Tap { copies, backlog: backlog.clone() };
    let bookkeeper = std::thread::spawn(move || {
        while let Ok(Some((side, bytes))) = copied.recv() {
            backlog.fetch_sub(bytes.len(), SeqCst);
            books.read(side, &bytes);
        }
        books.finish();
    });
    let (client_tap, server_tap, steps) = (tap.clone(), tap.clone(), Arc::new(AtomicU64::new(0)));
    let server_steps = steps.clone();
    std::thread::spawn(move || client_tap.copy(Side::Client, io::stdin(), input, &AtomicU64::new(0)));
    let (copying, copied_all) = channel::<()>();
    std::thread::spawn(move || {
        server_tap.copy(Side::Server, output, io::stdout(), &server_steps);
        // The client sees the end of the output when the server closes it.
        #[cfg(unix)]
        drop(std::fs::File::create("/dev/null").map(rustix::stdio::dup2_stdout));
        drop(copying);
    });

    let status = server.wait();
    let at_its_end = steps.load(SeqCst);
    for waits in 0.. {
        let before = steps.load(SeqCst);
        let has_ended = copied_all.recv_timeout(LAST_WORDS) == Err(std::sync::mpsc::RecvTimeoutError::Disconnected);
        let is_silent = before.is_multiple_of(2) && steps.load(SeqCst) == before;
        // Two more copies empty the pipe, so what still comes a second later is not the server's.
        if has_ended || is_silent || (waits >= 5 && before >= at_its_end + 4) {
            break;
        }
    }
    drop(tap.copies.send(None));
    drop(bookkeeper.join());
    status
}

fn cannot_start(server: &Command, error: io::Error) -> io::Error {
    io::Error::other(format!("cannot start {}: {error}", server.get_program().display()))
}

impl Tap {
    /// Copies until either end closes, and then closes the other. `steps` is even while it waits to read.
    fn copy(&self, side: Side, mut from: impl Read, mut to: impl Write, steps: &AtomicU64) {
        let mut buffer = vec![0; 1 << 16];
        loop {
            let bytes = match from.read(&mut buffer) {
                Ok(length @ 1..) => &buffer[..length],
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                _ => return,
            };
            steps.fetch_add(1, SeqCst);
            // The copy goes first, so that the books see a call before its answer. An empty one marks a gap.
            let copy = if self.backlog.load(SeqCst) < LARGEST_BACKLOG { bytes.to_vec() } else { Vec::new() };
            self.backlog.fetch_add(copy.len(), SeqCst);
            drop(self.copies.send(Some((side, copy))));
            if to.write_all(bytes).and_then(|()| to.flush()).is_err() {
                return;
            }
            steps.fetch_add(1, SeqCst);
        }
    }
}
