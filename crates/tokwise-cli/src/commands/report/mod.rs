mod books;
mod close_ups;
mod groups;
mod page;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use askama::Template;
use tokwise_audit::{By, Options};

use self::books::Books;
use self::page::Page;
use super::audit::Sources;
use super::audit::nothing::Nothing;
use crate::{DONE, Status, files, output};

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  tokwise report --since 30d -o report.html\n  tokwise report --private\n  tokwise report --only ledger"
)]
pub struct Report {
    /// Transcripts, or folders of them [default: each agent's usual places]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Where to write it; - for stdout
    #[arg(short, long, value_name = "FILE", default_value = "tokwise-report.html")]
    output: PathBuf,
    /// Leave the other source out
    #[arg(long, value_enum, ignore_case = true)]
    only: Option<Source>,
    #[command(flatten)]
    sources: Sources,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Source {
    Transcripts,
    Ledger,
}

impl Report {
    pub fn run(self) -> Result<Status> {
        let is_page = |path: &PathBuf| {
            path.extension()
                .is_some_and(|ending| ["html", "htm"].iter().any(|known| ending.eq_ignore_ascii_case(known)))
        };
        let holds_something = self.output.metadata().is_ok_and(|file| file.is_file() && file.len() > 0);
        ensure!(
            !holds_something || is_page(&self.output),
            "{}: it exists and is no .html file, so it is not replaced",
            files::name(&self.output)
        );
        let page = self.page()?;
        let html = page.render()?;
        if self.output == *"-" {
            page.emptiness().iter().for_each(output::tell);
            return output::print_bytes(html.as_bytes()).map(|()| DONE);
        }
        files::write_atomically(&self.output, html.as_bytes())?;
        let wrote = format!("Wrote {}. {}", output::plain(self.output.display()), page.period);
        output::print(page.emptiness().into_iter().chain([wrote]).collect::<Vec<_>>().join("\n")).map(|()| DONE)
    }

    fn page(&self) -> Result<Page> {
        let sources = &self.sources;
        let zone = sources.period.zone();
        let mut options = Options::default();
        options.by = Some(By::Day);
        options.with_details = true;
        let audit = (self.only != Some(Source::Ledger)).then(|| sources.read(&self.paths, options)).transpose()?;
        let books = (self.only != Some(Source::Transcripts)).then(|| Books::read(sources)).transpose()?;

        let of_transcripts = audit.as_ref().and_then(|audit| audit.period.first_request.zip(audit.period.last_request));
        let of_ledger = books.as_ref().and_then(|books| books.recorded(&zone));
        let moments = of_transcripts.into_iter().chain(of_ledger).flat_map(|(first, last)| [first, last]);
        let mut page = Page::new(sources.period.words(moments.clone().min().zip(moments.max()))?);
        match &audit {
            Some(audit) if audit.totals.requests > 0 => page.add_audit(audit, &zone)?,
            Some(audit) => {
                page.add_nothing(Nothing::of(audit, "report", !self.paths.is_empty(), &zone), sources.private)
            }
            None => {}
        }
        audit.iter().for_each(|audit| page.add_limits(&audit.limits, &zone));
        books.into_iter().for_each(|books| page.add_books(books, sources.period.is_limited()));
        if sources.commands {
            page.caveats.push("This page holds whole commands, which can hold keys.".into());
        }
        Ok(page)
    }
}
