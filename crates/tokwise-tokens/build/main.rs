//! Turns the vocabularies into tables that are read in place from the binary, so nothing loads at start-up.
//!
//! The large tables of a tokenizer lie end to end in `NAME.tables`, in the order in which its `new` takes them.

#[path = "../src/compile/mod.rs"]
mod compile;
mod gemma;
#[path = "../src/layout.rs"]
mod layout;
mod unicode;

use std::io::{BufRead, BufReader};
use std::path::PathBuf;

use base64::Engine;
use rustc_hash::FxHashMap;

use compile::Vocabulary;
use layout::{Class, INERT, Kind, PAIR_BUCKETS, PAIR_SLOTS, Pair};

type Token = Vec<u8>;

fn main() {
    for input in ["build", "vocab", "src/compile", "src/layout.rs"] {
        println!("cargo::rerun-if-changed={input}");
    }
    let classes = unicode::pattern_classes();
    // A mark is left to the scalar path, which looks at the whole character.
    write("pattern.wide", unicode::by_bytes(&classes, Class::Mark as u8));
    write("pattern.classes", classes);
    let classes = unicode::claude_classes();
    write("claude.kinds", unicode::by_bytes(&unicode::claude_kinds(&classes), Kind::Unsure as u8));
    write("claude.classes", classes);
    for name in ["o200k_base", "cl100k_base"] {
        write_byte_level(name, &vocabulary(name));
    }
    gemma::write_all(&vocabulary("gemma3"), &vocabulary("gemma3_tags"));
    for (name, file) in [("claude-3", "claude_3"), ("claude-4.7", "claude_4_7")] {
        let pieces: Vec<(Token, u32)> = vocabulary(file).into_iter().map(|piece| (piece, 0)).collect();
        assert!(pieces.iter().all(|(piece, _)| piece.len() <= layout::LONGEST_CLAUDE_PIECE));
        // `claude/cuts.rs` cuts beside every ideograph.
        let is_spanned = |piece: &str| piece.chars().count() > 1 && piece.chars().any(unicode::is_ideograph);
        assert!(!pieces.iter().any(|(piece, _)| is_spanned(&String::from_utf8_lossy(piece))));
        write_tables(name, &[], yada::builder::DoubleArrayBuilder::build(&pieces).expect("sorted pieces"));
    }
}

fn write_byte_level(name: &str, tokens: &[Token]) {
    let ranks = ranks_of(tokens);
    let vocabulary = Vocabulary::of_bytes(tokens.iter().map(Vec::as_slice), |both, _| ranks.get(both).copied());
    let vocabulary = vocabulary.expect("few enough tokens");
    // The counter has no look-up of whole words for these, and needs none.
    assert!(vocabulary.parts[256..].iter().all(Option::is_some), "{name}: merging reaches every token");
    write_tables(name, &vocabulary.parts, vocabulary.byte_level_tables().expect("a hash function"));
}

fn ranks_of(tokens: &[Token]) -> FxHashMap<&[u8], u32> {
    tokens.iter().map(Vec::as_slice).zip(0..).collect()
}

fn vocabulary(name: &str) -> Vec<Token> {
    let file = std::fs::File::open(format!("vocab/{name}.txt.gz")).expect("a packaged vocabulary");
    BufReader::new(flate2::read::GzDecoder::new(file))
        .lines()
        .map(|line| base64::prelude::BASE64_STANDARD.decode(line.expect("gzipped text")).expect("base64"))
        .collect()
}

/// Also writes them as they are downloaded; `src/compact.rs` has that format.
fn write_tables(name: &str, parts: &[Option<Pair>], tables: Vec<u8>) {
    let parts: Vec<_> = parts.iter().map(|pair| pair.map_or([INERT, 0], |pair| [pair.left, pair.right])).collect();
    let mut compact = Vec::from((parts.len() as u32).to_le_bytes());
    for side in 0..2 {
        for byte in 0..3 {
            compact.extend(parts.iter().map(|pair| pair[side].to_le_bytes()[byte]));
        }
    }
    let mut rest = tables.as_slice();
    if !parts.is_empty() {
        let buckets;
        (buckets, rest) = tables[PAIR_SLOTS * size_of::<u64>()..].split_at(PAIR_BUCKETS * size_of::<u32>());
        compact.extend(buckets.chunks(size_of::<u32>()).flat_map(|bucket| &bucket[..2]));
    }
    compact.extend(rest);
    write(&format!("{name}.compact"), compact);
    write(&format!("{name}.tables"), tables);
}

fn write(name: &str, bytes: impl IntoIterator<Item = u8>) {
    let folder = PathBuf::from(std::env::var_os("OUT_DIR").expect("set by cargo"));
    std::fs::write(folder.join(name), bytes.into_iter().collect::<Vec<u8>>()).expect("a writable OUT_DIR");
}
