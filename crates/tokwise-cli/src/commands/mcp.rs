use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;
use tokwise::{Tokenizer, grouped};
use tokwise_meter::child::{self, pass_on};
use tokwise_meter::mcp::{self, Inspection, Options, Resident};

use crate::books::Booking;
use crate::setup::Counting;
use crate::{DONE, Status, output};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  tokwise mcp -- npx -y @modelcontextprotocol/server-filesystem .\n  \
    tokwise mcp --inspect -- my-server")]
pub struct Mcp {
    /// The source that debt is kept for [default: the server's own name, else the command]
    #[arg(long)]
    name: Option<String>,
    /// Where the files that calls touch are looked for
    #[arg(long, value_name = "DIR", default_value = ".")]
    root: PathBuf,
    /// Give this tool the uncapped baseline; only for one that always returns whole files. Repeatable
    #[arg(long, value_name = "TOOL")]
    full_file: Vec<String>,
    /// Which tool definitions are charged [default: the marked ones, or all where none is marked]
    #[arg(long, value_enum, ignore_case = true)]
    resident: Option<Loading>,
    /// List the server's tools with what each definition costs, and end
    #[arg(long)]
    inspect: bool,
    /// With --inspect, print JSON
    #[arg(long, requires = "inspect")]
    json: bool,
    /// Count with this model's tokenizer [default: o200k_base]
    #[arg(long)]
    model: Option<String>,
    /// The server, and its arguments
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    booking: Booking,
    #[command(flatten)]
    counting: Counting,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Loading {
    All,
    Marked,
}

impl Mcp {
    pub fn run(self) -> Result<Status> {
        let (tokenizer, is_estimate) = self.counting.for_text(self.model.as_deref())?;
        let resident = match self.resident {
            Some(Loading::All) => Resident::All,
            Some(Loading::Marked) => Resident::Marked,
            None => Resident::MarkedOrAll,
        };
        let mut server = child::command(&self.command[0]);
        server.args(&self.command[1..]);
        if self.inspect {
            let inspection = mcp::inspect(&mut server, resident, &*tokenizer)?;
            let mut report = json!(inspection);
            (report["tokenizer"], report["is_estimate"]) = (tokenizer.name().into(), is_estimate.into());
            return if self.json {
                output::print_json(&report)
            } else {
                output::print(render(&inspection, &*tokenizer))
            }
            .map(|()| DONE);
        }
        let mut options = Options::new(self.root, tokenizer);
        (options.name, options.full_file_tools, options.resident, options.labels) =
            (self.name, self.full_file, resident, self.booking.labels()?);
        let warn = |text: &str| output::warn(format!("tokwise: {text}"));
        let writer = self.booking.writer(self.booking.ledger.open()?, warn);
        Ok(pass_on(mcp::meter(&mut server, options, writer, warn)?))
    }
}

fn render(inspection: &Inspection, tokenizer: &dyn Tokenizer) -> String {
    let mut tools: Vec<_> = inspection.tools.iter().collect();
    tools.sort_by_key(|tool| std::cmp::Reverse(tool.tokens));
    let rows = tools.iter().map(|tool| {
        vec![
            tool.name.clone(),
            format!("~{}", grouped(tool.tokens)),
            if tool.is_resident { "resident" } else { "deferred" }.into(),
        ]
    });
    let deferred = match inspection.deferred_tokens {
        0 => "none".into(),
        tokens => format!("~{} more", grouped(tokens)),
    };
    let instructions = match inspection.instruction_tokens {
        0 => String::new(),
        tokens => format!(" and the server's instructions (~{})", grouped(tokens)),
    };
    format!(
        "{}\n\n{}{instructions} take ~{} tokens of every request; {deferred} are deferred.\n{}",
        output::table(&["Tool", ">Tokens", "Loaded"], rows),
        output::counted(tools.len(), "tool"),
        grouped(inspection.resident_tokens),
        output::styled(
            output::DIM,
            format!(
                "Each definition as compact JSON without its icons, by {}; a client may show the model less of it.",
                output::plain(tokenizer.name())
            )
        ),
    )
}
