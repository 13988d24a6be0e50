use std::io::Read;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use indicatif::ProgressBar;
use rayon::prelude::*;
use serde_json::json;
use tokwise::{StreamError, Tokenizer, grouped};

use crate::setup::Counting;
use crate::{DONE, OVER_LIMIT, Status, UNUSABLE_INPUT, files, output};

/// From this size on, a file gets all threads to itself.
const LARGE: u64 = 8 << 20;
/// Below this size, a second thread would get nothing of a file.
const TINY: u64 = 128 << 10;
/// Each thread takes about 2 MB.
const MOST_THREADS_UNASKED: NonZeroUsize = NonZeroUsize::new(8).unwrap();
/// As Git does, a file is taken for binary where its start holds a zero byte.
const SNIFFED: u64 = 8000;

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  tokwise count src --model claude-opus-5-5\n  git diff | tokwise count\n  tokwise count prompts --max 8000"
)]
pub struct Count {
    /// Files, folders (less hidden files and what ignore files name), or - for stdin
    #[arg(value_name = "FILE", default_value = "-")]
    paths: Vec<PathBuf>,
    /// Count with this model's tokenizer [default: o200k_base]
    #[arg(long)]
    model: Option<String>,
    /// How many threads to use [default: one a core, up to 8]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// Exit with 3 where all the files together have more tokens than this
    #[arg(long, value_name = "N")]
    max: Option<u64>,
    /// Print one JSON line a file
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    counting: Counting,
}

struct Input {
    path: PathBuf,
    size: u64,
    /// It was found in a folder, and so is skipped where it is not text.
    is_found: bool,
}

impl Count {
    pub fn run(self) -> Result<Status> {
        let (tokenizer, is_estimate) = self.counting.for_text(self.model.as_deref())?;
        let (inputs, mut status) = self.inputs();
        let threads = self.threads.unwrap_or_else(|| threads_for(&inputs)).min(NonZeroUsize::new(256).unwrap());
        let progress = output::progress(inputs.iter().map(|input| input.size).sum());

        let count = |input: &Input, threads| {
            count(input, &*tokenizer, threads, &progress).with_context(|| files::name(&input.path))
        };
        let is_small =
            |input: &&Input| input.size < LARGE && input.path != *"-" && inputs.len() > 1 && threads.get() > 1;
        let mut small: Vec<_> = Vec::new();
        if inputs.iter().any(|input| is_small(&input)) {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads.get()).build()?;
            small = pool
                .install(|| inputs.par_iter().filter(is_small).map(|input| count(input, NonZeroUsize::MIN)).collect());
        }
        let mut small = small.into_iter();
        let counts: Vec<_> = inputs
            .iter()
            .map(|input| is_small(&input).then(|| small.next()).flatten().unwrap_or_else(|| count(input, threads)))
            .collect();
        progress.finish_and_clear();

        let (mark, mut total, mut counted) = (if is_estimate { "~" } else { "" }, 0, 0usize);
        let line = |tokens: u64, what: &str| {
            output::print(format!("{:>13}  {}", format!("{mark}{}", grouped(tokens)), output::plain(what)))
        };
        for (input, tokens) in inputs.iter().zip(counts) {
            let file = input.path.to_string_lossy();
            if let Ok(Some(tokens)) = tokens {
                total += tokens;
                counted += 1;
            }
            match tokens {
                Ok(Some(tokens)) if self.json => output::print_json(
                    &json!({"file": file, "tokens": tokens, "tokenizer": tokenizer.name(), "is_estimate": is_estimate}),
                )?,
                Ok(Some(tokens)) => line(tokens, &files::name(&input.path))?,
                Ok(None) => skipped("not text", &input.path),
                Err(error) => {
                    output::error(&error);
                    status = UNUSABLE_INPUT;
                }
            }
        }
        if !self.json && (counted > 1 || self.paths.iter().any(|path| path.is_dir())) {
            line(total, &format!("in {}, by {}", output::counted(counted, "file"), tokenizer.name()))?;
        }
        if let Some(max) = self.max.filter(|&max| total > max) {
            output::error(&anyhow!("{mark}{} tokens are more than --max {}", grouped(total), grouped(max)));
            if status == DONE {
                status = OVER_LIMIT;
            }
        }
        Ok(status)
    }

    fn inputs(&self) -> (Vec<Input>, Status) {
        let (mut inputs, mut status) = (Vec::new(), DONE);
        for path in &self.paths {
            let metadata = path.metadata().ok();
            if !metadata.as_ref().is_some_and(|metadata| metadata.is_dir()) {
                inputs.push(Input {
                    path: path.clone(),
                    size: metadata.map_or(0, |metadata| metadata.len()),
                    is_found: false,
                });
                continue;
            }
            for entry in ignore::WalkBuilder::new(path).require_git(false).sort_by_file_name(Ord::cmp).build() {
                match entry.and_then(|entry| Ok((entry.metadata()?, entry))) {
                    Ok((metadata, entry)) if metadata.is_file() => {
                        inputs.push(Input { path: entry.into_path(), size: metadata.len(), is_found: true })
                    }
                    Ok((metadata, entry)) if metadata.is_symlink() => skipped("a link", entry.path()),
                    Ok(_) => {}
                    Err(error) => {
                        output::error(&error.into());
                        status = UNUSABLE_INPUT;
                    }
                }
            }
        }
        (inputs, status)
    }
}

fn threads_for(inputs: &[Input]) -> NonZeroUsize {
    match inputs {
        // Asking for the number of cores would take longer than counting this.
        [only] if (1..TINY).contains(&only.size) => NonZeroUsize::MIN,
        _ => std::thread::available_parallelism().map_or(NonZeroUsize::MIN, |cores| cores.min(MOST_THREADS_UNASKED)),
    }
}

fn skipped(why: &str, path: &Path) {
    output::tell(output::styled(output::DIM, format!("skipped, {why}: {}", output::plain(path.display()))));
}

/// `None` for a file in a folder that is not text.
fn count(
    input: &Input,
    tokenizer: &dyn Tokenizer,
    threads: NonZeroUsize,
    progress: &ProgressBar,
) -> Result<Option<u64>> {
    let mut reader = progress.wrap_read(files::open(&input.path)?.0);
    let mut start = Vec::new();
    if reader.by_ref().take(SNIFFED).read_to_end(&mut start).map(|_| start.contains(&0))? {
        if input.is_found {
            return Ok(None);
        }
        output::warn(format!("{}: has zero bytes, as UTF-16 does, but is read as UTF-8", files::name(&input.path)));
    }
    let reader = start.chain(reader);
    let Some(encoding) = tokenizer.encoding() else {
        let bytes = files::read_whole(reader, input.size)?;
        return match simdutf8::compat::from_utf8(&bytes) {
            Ok(text) => {
                tokenizer.count(text.strip_prefix('\u{FEFF}').unwrap_or(text)).map(Some).map_err(|error| anyhow!(error))
            }
            Err(_) if input.is_found => Ok(None),
            Err(error) => Err(StreamError::NotText(error.valid_up_to() as u64).into()),
        };
    };
    match encoding.count_stream(reader, threads) {
        Err(StreamError::NotText(_)) if input.is_found => Ok(None),
        counted => Ok(Some(counted?)),
    }
}
