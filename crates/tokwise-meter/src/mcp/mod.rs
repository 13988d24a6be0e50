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
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Mutex, PoisonError};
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
/// How many times that long such a process may hold it open while it writes.
const MOST_WAITS: u32 = 5;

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

/// What a thread that copies is doing, and how many chunks it has passed on whole.
#[derive(Clone, Copy, PartialEq)]
enum Copier {
    /// It waits for the sender.
    Reading { passed: u64 },
    /// It holds a chunk, and waits for the receiver to take it.
    Writing { passed: u64 },
}

impl Copier {
    fn passed(self) -> u64 {
        match self {
            Self::Reading { passed } | Self::Writing { passed } => passed,
        }
    }
}

/// A copier's state, for another thread to watch.
struct Progress(Mutex<Copier>);

impl Progress {
    fn new() -> Self {
        Self(Mutex::new(Copier::Reading { passed: 0 }))
    }

    fn get(&self) -> Copier {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn set(&self, state: Copier) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = state;
    }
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

    let (copies, copied) = channel();
    let backlog = Arc::new(AtomicUsize::new(0));
    let tap = Tap { copies, backlog: backlog.clone() };
    let bookkeeper = std::thread::spawn(move || {
        while let Ok(Some((side, bytes))) = copied.recv() {
            backlog.fetch_sub(bytes.len(), SeqCst);
            books.read(side, &bytes);
        }
        books.finish();
    });
    let client_tap = tap.clone();
    std::thread::spawn(move || client_tap.copy(Side::Client, io::stdin(), input, &Progress::new()));

    let server_tap = tap.clone();
    let progress = Arc::new(Progress::new());
    let server_progress = progress.clone();
    let (copying, copied_all) = channel::<()>();
    std::thread::spawn(move || {
        server_tap.copy(Side::Server, output, io::stdout(), &server_progress);
        // The client sees the end of the output when the server closes it.
        #[cfg(unix)]
        drop(std::fs::File::create("/dev/null").map(rustix::stdio::dup2_stdout));
        drop(copying);
    });

    let status = server.wait();
    wait_for_last_words(&progress, &copied_all);
    drop(tap.copies.send(None));
    drop(bookkeeper.join());
    status
}

/// Waits until all that a server wrote before its end has been passed on. Its output may never close, since a process
/// that it left behind can hold that open.
fn wait_for_last_words(progress: &Progress, copied_all: &Receiver<()>) {
    let passed_at_its_end = progress.get().passed();
    for waits in 0.. {
        let before = progress.get();
        let is_closed = copied_all.recv_timeout(LAST_WORDS) == Err(RecvTimeoutError::Disconnected);
        let is_silent = matches!(before, Copier::Reading { .. }) && progress.get() == before;
        // One chunk may have been under way at the end, and the next empties the pipe. The rest is not the server's.
        let is_drained = before.passed() >= passed_at_its_end + 2;
        if is_closed || is_silent || (is_drained && waits >= MOST_WAITS) {
            return;
        }
    }
}

fn cannot_start(server: &Command, error: io::Error) -> io::Error {
    io::Error::other(format!("cannot start {}: {error}", server.get_program().display()))
}

impl Tap {
    /// Copies until either end closes, and then closes the other.
    fn copy(&self, side: Side, mut from: impl Read, mut to: impl Write, progress: &Progress) {
        let mut buffer = vec![0; 1 << 16];
        let mut passed = 0;
        loop {
            let bytes = match from.read(&mut buffer) {
                Ok(length @ 1..) => &buffer[..length],
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                _ => return,
            };
            progress.set(Copier::Writing { passed });
            // The copy goes first, so that the books see a call before its answer. An empty one marks a gap.
            let copy = if self.backlog.load(SeqCst) < LARGEST_BACKLOG { bytes.to_vec() } else { Vec::new() };
            self.backlog.fetch_add(copy.len(), SeqCst);
            drop(self.copies.send(Some((side, copy))));
            if to.write_all(bytes).and_then(|()| to.flush()).is_err() {
                return;
            }
            passed += 1;
            progress.set(Copier::Reading { passed });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_end_waits_for_a_slow_client_but_not_for_an_open_pipe_that_is_silent() {
        let progress = Progress::new();
        progress.set(Copier::Writing { passed: 3 });
        let (_still_copying, copied_all) = channel();
        std::thread::scope(|scope| {
            scope.spawn(|| {
                std::thread::sleep(LAST_WORDS * (MOST_WAITS + 2));
                progress.set(Copier::Reading { passed: 4 });
            });
            wait_for_last_words(&progress, &copied_all);
            assert!(progress.get() == Copier::Reading { passed: 4 });
        });
    }
}
