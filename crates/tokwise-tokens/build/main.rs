//! Turns the vocabularies into tables that are read in place from the binary, so nothing loads at start-up.
//!
//! The large tables of a tokenizer lie end to end in `NAME.tables`, in the order in which its `new` takes them.

#[path = "../src/layout.rs"]
mod layout;
mod merges;
mod perfect_hash;
mod unicode;

use std::io::{BufRead, BufReader};
use std::path::PathBuf;

use base64::Engine;

type Token = Vec<u8>;

fn main() {
    for input in ["build", "vocab", "src/layout.rs"] {
        println!("cargo::rerun-if-changed={input}");
    }
    write("openai.classes", unicode::openai_classes());
    write("claude.classes", unicode::claude_classes());
    for name in ["o200k_base", "cl100k_base"] {
        merges::write_byte_level(name, &vocabulary(name));
    }
    merges::write_gemma(&vocabulary("gemma3"), &vocabulary("gemma3_tags"));
    for (name, file) in [("claude-3", "claude_3"), ("claude-4.7", "claude_4_7")] {
        let pieces: Vec<(Token, u32)> = vocabulary(file).into_iter().map(|piece| (piece, 0)).collect();
        assert!(pieces.iter().all(|(piece, _)| piece.len() <= layout::LONGEST_CLAUDE_PIECE));
        write_tables(name, &[], yada::builder::DoubleArrayBuilder::build(&pieces).expect("sorted pieces"));
    }
}

fn vocabulary(name: &str) -> Vec<Token> {
    let file = std::fs::File::open(format!("vocab/{name}.txt.gz")).expect("a packaged vocabulary");
    BufReader::new(flate2::read::GzDecoder::new(file))
        .lines()
        .map(|line| base64::prelude::BASE64_STANDARD.decode(line.expect("gzipped text")).expect("base64"))
        .collect()
}

/// Also writes them as they are downloaded; `src/compact.rs` has that format.
fn write_tables(name: &str, merges: &[merges::Merge], tables: Vec<u8>) {
    let mut parts = vec![[layout::INERT, 0]; merges.last().map_or(0, |last| last.id as usize + 1)];
    merges.iter().for_each(|merge| parts[merge.id as usize] = [merge.left, merge.right]);
    let mut compact = Vec::from((parts.len() as u32).to_le_bytes());
    for side in 0..2 {
        for byte in 0..3 {
            compact.extend(parts.iter().map(|pair| pair[side].to_le_bytes()[byte]));
        }
    }
    compact.extend(&tables[if merges.is_empty() { 0 } else { layout::PAIR_SLOTS * size_of::<u64>() }..]);
    write(&format!("{name}.compact"), compact);
    write(&format!("{name}.tables"), tables);
}

fn write(name: &str, bytes: impl IntoIterator<Item = u8>) {
    let folder = PathBuf::from(std::env::var_os("OUT_DIR").expect("set by cargo"));
    std::fs::write(folder.join(name), bytes.into_iter().collect::<Vec<u8>>()).expect("a writable OUT_DIR");
}
