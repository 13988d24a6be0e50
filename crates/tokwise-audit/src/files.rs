//! Finds transcripts, and reads them a line at a time.

use std::env;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use tokwise::json::{BYTE_ORDER_MARK, Document};

use crate::formats::{self, Format};
use crate::thread::Thread;

/// A longer line, or document, is skipped.
const LONGEST_RECORD: u64 = 256 << 20;
/// A file whose first lines are all of no known agent is no transcript.
const MOST_UNKNOWN_LINES: u64 = 5_000;

/// Those of the agents' usual folders that exist, by the home folder and each agent's own variable.
pub fn usual_folders() -> Vec<PathBuf> {
    let variable = |name: &str| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let at_home = |folder: &str| env::home_dir().map(|home| home.join(folder));
    let claude: Vec<PathBuf> = match env::var("CLAUDE_CONFIG_DIR") {
        Ok(folders) if !folders.is_empty() => folders.split(',').map(|folder| folder.trim().into()).collect(),
        _ => {
            [at_home(".claude"), variable("XDG_CONFIG_HOME").or(at_home(".config")).map(|config| config.join("claude"))]
                .into_iter()
                .flatten()
                .collect()
        }
    };
    let codex = variable("CODEX_HOME").or(at_home(".codex"));
    let others = [
        (codex.clone(), "sessions"),
        (codex, "archived_sessions"),
        (variable("GEMINI_CLI_HOME").or(at_home("")), ".gemini/tmp"),
        (variable("PI_CODING_AGENT_DIR").or(at_home(".pi/agent")), "sessions"),
    ];
    let folders = claude.into_iter().map(|base| (Some(base), "projects")).chain(others);
    folders.filter_map(|(base, folder)| Some(base?.join(folder))).filter(|folder| folder.is_dir()).collect()
}

/// Files that may be transcripts. Their content tells the agent.
pub struct Transcripts {
    files: Vec<Found>,
    unreadable: Vec<String>,
}

struct Found {
    path: PathBuf,
    bytes: u64,
    is_named: bool,
}

#[derive(Default)]
pub(crate) struct Contents {
    pub threads: Vec<Thread>,
    pub skipped_lines: u64,
    pub unread_files: Vec<String>,
}

fn named(path: &Path, cause: impl std::fmt::Display) -> String {
    format!("{}: {cause}", path.display())
}

impl Transcripts {
    /// These files, `-` being stdin, and the `.json` and `.jsonl` files in these folders at any depth.
    ///
    /// # Errors
    /// If a path does not exist.
    pub fn find(paths: &[PathBuf]) -> io::Result<Self> {
        let (mut files, mut unreadable) = (Vec::new(), Vec::new());
        for path in paths {
            let metadata = (*path != *"-")
                .then(|| path.metadata())
                .transpose()
                .map_err(|error| io::Error::other(named(path, error)))?;
            if !metadata.as_ref().is_some_and(|metadata| metadata.is_dir()) {
                files.push(Found {
                    path: path.clone(),
                    bytes: metadata.map_or(0, |metadata| metadata.len()),
                    is_named: true,
                });
                continue;
            }
            let is_json = |path: &Path| {
                path.extension()
                    .is_some_and(|ending| ending.eq_ignore_ascii_case("json") || ending.eq_ignore_ascii_case("jsonl"))
            };
            for entry in walkdir::WalkDir::new(path).follow_links(true).sort_by_file_name() {
                match entry.and_then(|entry| Ok((entry.metadata()?, entry.into_path()))) {
                    Ok((metadata, path)) if metadata.is_file() && is_json(&path) => {
                        files.push(Found { path, bytes: metadata.len(), is_named: false })
                    }
                    Ok((metadata, path))
                        if metadata.is_file() && path.file_stem().is_some_and(|stem| is_json(stem.as_ref())) =>
                    {
                        let is_packed =
                            |ending: &OsStr| ["gz", "zst"].iter().any(|packed| ending.eq_ignore_ascii_case(packed));
                        unreadable.extend(
                            path.extension().filter(|ending| is_packed(ending)).map(|_| named(&path, "it is packed")),
                        );
                    }
                    Ok(_) => {}
                    Err(error) => unreadable.push(error.to_string()),
                }
            }
        }
        Ok(Self { files, unreadable })
    }

    /// Their size together.
    pub fn bytes(&self) -> u64 {
        self.files.iter().map(|file| file.bytes).sum()
    }

    pub(crate) fn read(&self, progress: impl Fn(u64) + Sync) -> io::Result<Contents> {
        let read: Vec<_> =
            self.files.par_iter().with_max_len(1).map(|file| (read(&file.path), progress(file.bytes)).0).collect();
        let mut contents = Contents { unread_files: self.unreadable.clone(), ..Contents::default() };
        let is_any_known = read.iter().any(|read| matches!(read, Ok(Some(_))));
        for (file, read) in self.files.iter().zip(read) {
            let cause = match read {
                Ok(Some((threads, skipped_lines))) => {
                    contents.skipped_lines += threads.iter().map(|thread| thread.unreadable_usages).sum::<u64>();
                    contents.threads.extend(threads);
                    contents.skipped_lines += skipped_lines;
                    continue;
                }
                // The agents keep other JSON beside their transcripts.
                Ok(None) if !file.is_named => continue,
                Ok(None) => "no transcript of Claude Code, Codex, Gemini CLI or pi, in UTF-8 and unpacked".into(),
                Err(error) => error.to_string(),
            };
            if file.is_named && !is_any_known {
                return Err(io::Error::other(named(&file.path, cause)));
            }
            contents.unread_files.push(named(&file.path, cause));
        }
        Ok(contents)
    }
}

/// The threads and the number of damaged lines; `None` where the file is no transcript.
fn read(path: &Path) -> io::Result<Option<(Vec<Thread>, u64)>> {
    let source: Box<dyn Read> = if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut reader = BufReader::with_capacity(1 << 17, source);
    if matches!(reader.fill_buf()?, [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..]) {
        return Err(io::Error::other("it is UTF-16; save it as UTF-8"));
    }
    let (mut format, mut line, mut lines, mut skipped): (Option<Box<dyn Format>>, _, u64, u64) =
        (None, Vec::new(), 0, 0);
    while read_line(&mut reader, &mut line)? > 0 && (format.is_some() || lines < MOST_UNKNOWN_LINES) {
        let content = |line: &[u8]| line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line).trim_ascii().len();
        // Gemini CLI's older form is one indented document.
        let is_document = lines == 0 && content(&line) == 1 && line.contains(&b'{');
        if is_document {
            reader.by_ref().take(LONGEST_RECORD).read_to_end(&mut line)?;
        } else if !line.ends_with(b"\n") {
            reader.skip_until(b'\n')?;
        }
        lines += u64::from(content(&line) > 0);
        // Records can share a line.
        for parsed in Document::parse_each(&line).filter(|_| content(&line) > 0) {
            match parsed {
                Ok(document) => {
                    format = format.or_else(|| formats::recognize(document.root(), path));
                    format.iter_mut().for_each(|format| format.record(document.root()));
                }
                Err(error) if is_document => return Err(io::Error::other(error)),
                Err(_) => skipped += 1,
            }
        }
        line.clear();
    }
    let mut threads = format.map(Format::finish).or((lines == 0).then(Vec::new));
    for thread in threads.iter_mut().flatten().filter(|thread| thread.id.is_empty()) {
        thread.id = path.file_stem().unwrap_or_default().to_string_lossy().into();
    }
    Ok(threads.map(|threads| (threads, skipped)))
}

/// `read_until`, with a search for the line's end that is several times as fast.
fn read_line(reader: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<usize> {
    let buffer = reader.fill_buf()?;
    let Some(end) = memchr::memchr(b'\n', buffer) else { return reader.take(LONGEST_RECORD).read_until(b'\n', line) };
    line.extend_from_slice(&buffer[..=end]);
    reader.consume(end + 1);
    Ok(end + 1)
}
