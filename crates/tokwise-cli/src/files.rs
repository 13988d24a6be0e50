//! Reading inputs and writing outputs, with errors that name the file.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;
use std::string::FromUtf8Error;

use anyhow::{Context, Result, anyhow, ensure};
use tokwise::json::{BYTE_ORDER_MARK, MAX_BYTES};

pub fn name(path: &Path) -> String {
    if path == "-" { "stdin".into() } else { path.display().to_string() }
}

/// The file, or stdin for `-`, and its size where that is known.
pub fn open(path: &Path) -> io::Result<(Box<dyn Read + Send>, u64)> {
    if path == "-" {
        return Ok((Box::new(io::stdin()), 0));
    }
    let file = File::open(path)?;
    let size = file.metadata()?.len();
    Ok((Box::new(file), size))
}

pub fn read(path: &Path) -> Result<Vec<u8>> {
    let (reader, size) = open(path).with_context(|| name(path))?;
    read_whole(reader, size).with_context(|| name(path))
}

/// `size` is what the reader is thought to hold.
pub fn read_whole(reader: impl Read, size: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if size <= MAX_BYTES as u64 {
        bytes.reserve_exact(size as usize + 1);
        reader.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    }
    ensure!(size.max(bytes.len() as u64) <= MAX_BYTES as u64, "larger than the limit of 1 GiB");
    Ok(bytes)
}

/// The text of a file, without its byte-order mark.
pub fn read_text(path: &Path) -> Result<String> {
    let not_text =
        |error: FromUtf8Error| anyhow!("{}: byte {}: not UTF-8 text", name(path), error.utf8_error().valid_up_to());
    let mut text = String::from_utf8(read(path)?).map_err(not_text)?;
    if text.starts_with('\u{FEFF}') {
        text.remove(0);
    }
    Ok(text)
}

/// The lines of a file that are not blank, each with its number.
pub fn filled_lines(file: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    let lines = (1..).zip(file.split(|&byte| byte == b'\n'));
    lines.filter(|(_, line)| !line.trim_ascii().is_empty() && line.trim_ascii() != BYTE_ORDER_MARK)
}

/// For a file with one JSON value a line.
pub fn error_on_line(path: &Path, line: usize, error: tokwise::Error) -> anyhow::Error {
    match error {
        tokwise::Error::Syntax { column, cause, .. } => anyhow!("{}:{line}: column {column}: {cause}", name(path)),
        other => anyhow!("{}:{line}: {other}", name(path)),
    }
}

/// `None` where there is no such file.
pub fn read_optional(path: &Path) -> Result<Option<Vec<u8>>> {
    if path.try_exists().with_context(|| name(path))? { read(path).map(Some) } else { Ok(None) }
}

/// Readers see the old content or the new, never a part. A link is followed, and permissions are kept.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || -> io::Result<()> {
        let existing = fs::metadata(path).ok();
        if existing.as_ref().is_some_and(|metadata| !metadata.is_file()) {
            return fs::write(path, bytes);
        }
        let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let folder = target.parent().unwrap_or(&target);
        let create = |path: &Path| File::create_new(path);
        let mut file = tempfile::Builder::new().prefix(".tokwise").make_in(folder, create)?;
        if let Some(metadata) = &existing {
            file.as_file().set_permissions(metadata.permissions())?;
        }
        file.write_all(bytes)?;
        if existing.is_some() {
            file.as_file().sync_data()?;
        }
        file.persist(target).map(drop).map_err(|failure| failure.error)
    };
    write().with_context(|| format!("{}: cannot write", name(path)))
}
