//! Counts files with each set of instructions that this processor has.
//!
//!     cargo bench -p tokwise-tokens -- TOKENIZER FILE...
//!
//! With `ONLY=Neon`, or another such name, it counts once and with that set alone. That is for counting
//! instructions.

use std::error::Error;
use std::time::{Duration, Instant};

use tokwise_tokens::{Encoding, Processor};

const RUNS: usize = 21;

/// A new thread has seen no text yet.
fn first_sight(encoding: Encoding, processor: Processor, text: &str) -> (Duration, u64) {
    let count = || {
        let start = Instant::now();
        let tokens = encoding.count_on(processor, text);
        (start.elapsed(), tokens)
    };
    std::thread::scope(|scope| scope.spawn(count).join().expect("counting does not panic"))
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1).filter(|argument| argument != "--bench");
    let encoding: Encoding = arguments.next().as_deref().unwrap_or("o200k_base").parse()?;
    let only = std::env::var("ONLY").ok();
    for file in arguments {
        let text = std::fs::read_to_string(&file).map_err(|error| format!("{file}: {error}"))?;
        for processor in Processor::available() {
            let spelled = format!("{processor:?}");
            let name = spelled.split('(').next().unwrap_or_default();
            let runs = only.as_ref().map_or(RUNS, |only| usize::from(name == only));
            if let Some((time, tokens)) = (0..runs).map(|_| first_sight(encoding, processor, &text)).min() {
                println!("{file}: {name}: {tokens} tokens, {:.0} MB/s", text.len() as f64 / 1e6 / time.as_secs_f64());
            }
        }
    }
    Ok(())
}
