mod compare;
mod search;
mod view;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use tokwise::{Catalogue, Host, Model, Request};

use crate::output::{self, DIM, styled, table};
use crate::setup::{CatalogueFile, HostName};
use crate::{DONE, Status, files};
use search::{Found, Scope, search};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  tokwise models opus\n  tokwise models \"qwen3 coder\"\n  \
    tokwise models sonnet-4-6 --all-hosts\n  \
    tokwise models --request request.json claude-opus-5-5 gpt-6.2-sol groq/openai/gpt-oss-120b")]
pub struct Models {
    /// A model's name or alias, or words in one; several give the models of each
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    #[command(flatten)]
    host: HostName,
    /// Search every host [default: only where the three vendors have no match]
    #[arg(long, conflicts_with = "host")]
    all_hosts: bool,
    /// Compare what this request body would cost on each model found; - for stdin
    #[arg(long, value_name = "FILE")]
    request: Option<PathBuf>,
    /// The length of the answer to price with --request
    #[arg(long, value_name = "N", default_value = "1000", requires = "request")]
    output_tokens: u64,
    /// Show the hosts that --host can name
    #[arg(long, conflicts_with_all = ["names", "request", "kept_tools"])]
    hosts: bool,
    /// Show the tools whose results the policy `auto` keeps, by agent
    #[arg(long, conflicts_with_all = ["names", "request"])]
    kept_tools: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    catalogue: CatalogueFile,
}

impl Models {
    pub fn run(self) -> Result<Status> {
        let tokwise = self.catalogue.load()?;
        let catalogue = tokwise.catalogue();
        if self.kept_tools {
            print_kept_tools(catalogue, self.json)?;
        } else if self.hosts {
            print_hosts(catalogue, self.json)?;
        } else if let Some(path) = &self.request {
            let body = files::read(path)?;
            let request = Request::parse(&body).with_context(|| files::name(path))?;
            compare::print(&request, &self.find(catalogue)?, self.output_tokens, &tokwise, self.json)?;
        } else {
            self.print(&self.find(catalogue)?, catalogue)?;
        }
        Ok(DONE)
    }

    fn find(&self, catalogue: &Catalogue) -> Result<Vec<Found>> {
        let scope = match self.host.get() {
            Some(host) => Scope::Host(host),
            None if self.all_hosts => Scope::Everywhere,
            None => Scope::VendorsFirst,
        };
        let everything = [String::new()];
        let mut all = Vec::new();
        for name in if self.names.is_empty() { &everything[..] } else { &self.names } {
            let found = search(catalogue, name, scope);
            let on_host = if let Scope::Host(host) = scope { format!(" on {host}") } else { String::new() };
            ensure!(
                !found.is_empty(),
                "no model{on_host} in the catalogue of {} is named {name:?}. It would be estimated with {}, with no window and no price; --models FILE can state them",
                catalogue.date(),
                catalogue.resolve(Some(name), None).tokenizer,
            );
            all.extend(found);
        }
        Ok(all)
    }

    fn print(&self, found: &[Found], catalogue: &Catalogue) -> Result<()> {
        let models: Vec<&Model> = found.iter().map(|found| &found.model).collect();
        if self.json {
            return output::print_json(
                &json!({"date": catalogue.date(), "sources": catalogue.sources(), "models": models}),
            );
        }
        output::print(if let [model] = models[..] { view::details(model) } else { view::list(&models) })?;
        let sources = catalogue.sources().join(" and ");
        let has_hosts = self.all_hosts || models.iter().any(|model| model.host.is_some());
        let hint = if has_hosts { "" } else { " --all-hosts shows the other hosts' too." };
        output::print(styled(
            DIM,
            format!("Dollars per million tokens. Catalogue of {}, from {sources}.{hint}", catalogue.date()),
        ))
    }
}

fn print_hosts(catalogue: &Catalogue, as_json: bool) -> Result<()> {
    let listed = |host: &Host| search(catalogue, "", Scope::Host(&host.name)).len();
    if as_json {
        let host = |host: &Host| json!({"name": host.name, "title": host.title, "base_url": host.base_url, "models": listed(host)});
        return output::print_json(&json!({"hosts": Host::all().iter().map(host).collect::<Vec<_>>()}));
    }
    let row = |host: &Host| {
        vec![host.name.clone(), host.title.clone(), listed(host).to_string(), host.base_url.clone().unwrap_or_default()]
    };
    output::print(table(
        &["Host", "Who that is", ">Models", "Where `proxy --route HOST` leads"],
        Host::all().iter().map(row),
    ))?;
    output::print(styled(
        DIM,
        "A region may follow a host's name, as in vertex/us-east5, bedrock/eu-west-1 or azure/eu.",
    ))
}

fn print_kept_tools(catalogue: &Catalogue, as_json: bool) -> Result<()> {
    if as_json {
        return output::print_json(&json!({"kept_tools": catalogue.kept_tools()}));
    }
    let rows = catalogue.kept_tools().iter().map(|(agent, tools)| vec![agent.clone(), tools.join(", ")]);
    output::print(table(&["Agent", "Tools whose results stay"], rows))?;
    output::print(styled(
        DIM,
        "Every list holds for all traffic. [kept_tools] in your models.toml replaces or adds one.",
    ))
}
