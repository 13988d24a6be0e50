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
        write(&format!("{name}.tables"), yada::builder::DoubleArrayBuilder::build(&pieces).expect("sorted pieces"));
    }
}

fn vocabulary(name: &str) -> Vec<Token> {
    let file = std::fs::File::open(format!("vocab/{name}.txt.gz")).expect("a packaged vocabulary");
    BufReader::new(flate2::read::GzDecoder::new(file))
        .lines()
        .map(|line| base64::prelude::BASE64_STANDARD.decode(line.expect("gzipped text")).expect("base64"))
        .collect()
}

fn write(name: &str, bytes: impl IntoIterator<Item = u8>) {
    let folder = PathBuf::from(std::env::var_os("OUT_DIR").expect("set by cargo"));
    std::fs::write(folder.join(name), bytes.into_iter().collect::<Vec<u8>>()).expect("a writable OUT_DIR");
}
