//! Keeps what was made of a `tokenizer.json`, since making it takes far longer than reading it back.
//!
//! A stored file holds [`HEADING`] and [`VERSION`]; the hash of the `tokenizer.json`; the hash of all that follows; the length of the
//! tables, in eight bytes; the tables; and the steps as JSON. One that fails any check is made anew.

use xxhash_rust::xxh3::xxh3_128;

use super::file::{self, Compiled};
use super::own::Own;

/// Raise it with any change to what is stored, or to which files are compiled. It is in the file's name too, so that
/// releases can share a folder.
const VERSION: u32 = 1;
const HEADING: &[u8; 12] = b"tokwise BPE\n";

/// A place for files that can be lost at any time.
#[doc(hidden)]
pub trait TableStore {
    /// `None` if there is no such file, or it cannot be read.
    fn load(&self, name: &str) -> Option<Vec<u8>>;

    /// A failure costs only time, and so is not told.
    fn save(&self, name: &str, bytes: &[u8]);
}

pub(super) fn load_or_compile(tokenizer_json: &[u8], store: &dyn TableStore) -> Option<Own> {
    let source = xxh3_128(tokenizer_json);
    let name = format!("{source:032x}.v{VERSION}");
    if let Some(own) = store.load(&name).and_then(|bytes| read(bytes, source)).and_then(Own::new) {
        return Some(own);
    }
    let compiled = file::compile(tokenizer_json)?;
    let bytes = written(&compiled, source)?;
    let own = Own::new(compiled)?;
    store.save(&name, &bytes);
    Some(own)
}

fn start_of_file(source: u128) -> Vec<u8> {
    [&HEADING[..], &VERSION.to_le_bytes(), &source.to_le_bytes()].concat()
}

fn written(Compiled { steps, tables }: &Compiled, source: u128) -> Option<Vec<u8>> {
    let body = [&(tables.len() as u64).to_le_bytes()[..], tables, &serde_json::to_vec(steps).ok()?].concat();
    Some([&start_of_file(source)[..], &xxh3_128(&body).to_le_bytes(), &body].concat())
}

fn read(mut bytes: Vec<u8>, source: u128) -> Option<Compiled> {
    let (hash, body) = bytes.strip_prefix(start_of_file(source).as_slice())?.split_first_chunk()?;
    if u128::from_le_bytes(*hash) != xxh3_128(body) {
        return None;
    }
    let (length, rest) = body.split_first_chunk()?;
    let (tables, steps) = rest.split_at_checked(u64::from_le_bytes(*length).try_into().ok()?)?;
    let (start, length) = (bytes.len() - rest.len(), tables.len());
    let steps = serde_json::from_slice(steps).ok()?;
    // The tables stay in this memory, which spares them fresh pages.
    bytes.drain(..start);
    bytes.truncate(length);
    Some(Compiled { steps, tables: bytes })
}
