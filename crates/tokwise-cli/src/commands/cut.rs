//! `cut` and `split`, which take a text apart by tokens.

use std::num::NonZeroU64;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use tokwise::{grouped, pieces};

use crate::setup::Counting;
use crate::{DONE, Status, files, output};

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  tokwise cut notes.md --max 2000\n  make test 2>&1 | tokwise cut --max 500 --keep end"
)]
pub struct Cut {
    /// The most tokens
    #[arg(long, value_name = "N")]
    max: u64,
    /// The side of the text that stays
    #[arg(long, value_enum, ignore_case = true, default_value = "start")]
    keep: Side,
    /// Print the piece and its tokens as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    source: Source,
}

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  tokwise split book.txt --max 500 --overlap 50 > pieces.jsonl\n  \
    tokwise split book.txt --max 100000 --model claude-opus-5-5 -o parts")]
pub struct Split {
    /// The most tokens of a piece
    #[arg(long, value_name = "N")]
    max: NonZeroU64,
    /// Begin each piece with up to this many tokens of the one before; half of --max at most
    #[arg(long, value_name = "N", default_value = "0")]
    overlap: u64,
    /// Write each piece to a file in this folder, which must be new or empty
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// Print one JSON line a piece, as without --output; beside it, with `file` in place of `text`
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    source: Source,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Side {
    Start,
    End,
}

#[derive(clap::Args)]
struct Source {
    /// A text; - for stdin
    #[arg(default_value = "-")]
    file: PathBuf,
    /// Count with this model's tokenizer [default: o200k_base]
    #[arg(long)]
    model: Option<String>,
    #[command(flatten)]
    counting: Counting,
}

impl Cut {
    pub fn run(self) -> Result<Status> {
        let Source { file, model, counting } = &self.source;
        let (tokenizer, is_estimate) = counting.for_text(model.as_deref())?;
        let text = files::read_text(file)?;
        let piece = match self.keep {
            Side::Start => pieces::start(&text, self.max, &*tokenizer),
            Side::End => pieces::end(&text, self.max, &*tokenizer),
        };
        let piece = piece.with_context(|| files::name(file))?;
        if self.json {
            output::print_json(&json!({
                "text": piece.text,
                "tokens": piece.tokens,
                "is_whole": piece.text.len() == text.len(),
                "tokenizer": tokenizer.name(),
                "is_estimate": is_estimate,
            }))?;
        } else {
            output::print_text(piece.text)?;
        }
        Ok(DONE)
    }
}

impl Split {
    pub fn run(self) -> Result<Status> {
        let Source { file, model, counting } = &self.source;
        let (tokenizer, is_estimate) = counting.for_text(model.as_deref())?;
        let text = files::read_text(file)?;
        let pieces =
            pieces::split(&text, self.max.get(), self.overlap, &*tokenizer).with_context(|| files::name(file))?;
        if let Some(folder) = &self.output {
            make_empty_folder(folder).with_context(|| files::name(folder))?;
        }
        let digits = pieces.len().to_string().len();
        for (number, piece) in (1..).zip(&pieces) {
            let mut line = json!({"tokens": piece.tokens, "tokenizer": tokenizer.name(), "is_estimate": is_estimate});
            match &self.output {
                Some(folder) => {
                    let path = folder.join(format!("{number:0digits$}.txt"));
                    std::fs::write(&path, piece.text).with_context(|| files::name(&path))?;
                    line["file"] = path.to_string_lossy().into();
                }
                None => line["text"] = piece.text.into(),
            }
            if self.json || self.output.is_none() {
                output::print_json(&line)?;
            }
        }
        if let Some(folder) = self.output.filter(|_| !self.json) {
            output::print(output::plain(format!(
                "Wrote {} of at most {}{} tokens to {}.",
                output::counted(pieces.len(), "piece"),
                if is_estimate { "~" } else { "" },
                grouped(self.max.get()),
                folder.display()
            )))?;
        }
        Ok(DONE)
    }
}

/// Pieces of an earlier run would pass for those of this one.
fn make_empty_folder(folder: &Path) -> Result<()> {
    std::fs::create_dir_all(folder)?;
    ensure!(folder.read_dir()?.next().is_none(), "the folder is not empty");
    Ok(())
}
