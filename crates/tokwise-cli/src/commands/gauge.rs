use std::num::NonZeroU64;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use serde_json::json;
use tokwise::{Api, BatchLine, Image, Report, Request, Tokwise, Usage};

use super::gauge_view;
use crate::setup::{Counting, HostName};
use crate::{DONE, OVER_LIMIT, Status, UNUSABLE_INPUT, files, output};
use tokwise::results::Priced;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  tokwise gauge request.json --draft \"And the tests?\"\n  \
    tokwise gauge request.json --previous earlier.json earlier.response --check")]
pub struct Gauge {
    /// A request body or a provider's batch file; - for stdin
    request: PathBuf,
    /// The user's next message
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    draft: Option<String>,
    /// An image of that message; repeatable
    #[arg(long, value_name = "FILE")]
    draft_image: Vec<PathBuf>,
    /// An earlier request of the conversation and the response to it, whose usage then anchors the count
    #[arg(long, num_args = 2, value_names = ["REQUEST", "RESPONSE"], action = clap::ArgAction::Set)]
    previous: Vec<PathBuf>,
    /// The model's window, in place of the catalogue's
    #[arg(long, value_name = "N")]
    window: Option<NonZeroU64>,
    /// The most images in a request, in place of the catalogue's
    #[arg(long, value_name = "N")]
    image_limit: Option<u64>,
    /// Exit with 3 where the window or the image limit is exceeded, by the output asked for too where that must fit
    #[arg(long)]
    check: bool,
    /// Print JSON; for a batch, one line a request
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    counting: Counting,
}

// How to read a body.
#[derive(clap::Args)]
pub struct Reading {
    /// anthropic, openai-chat, openai-responses, gemini, gemini-interactions, bedrock-converse or ollama [default: by the body's shape]
    #[arg(long)]
    api: Option<Api>,
    /// In place of the body's model
    #[arg(long)]
    model: Option<String>,
    #[command(flatten)]
    host: HostName,
}

impl Reading {
    pub fn parse<'a>(&self, body: &'a [u8]) -> tokwise::Result<Request<'a>> {
        Request::parse_as(body, self.api).map(|request| self.with_model(request))
    }

    /// For a `command` that takes no batch file.
    pub fn parse_single<'a>(&self, body: &'a [u8], command: &str) -> Result<Request<'a>> {
        match self.parse(body) {
            Err(_) if tokwise::is_batch(body) => bail!("this is a batch file; `{command}` takes one request"),
            parsed => Ok(parsed?),
        }
    }

    fn with_model<'a>(&self, mut request: Request<'a>) -> Request<'a> {
        if let Some(model) = &self.model {
            request.set_model(model.clone());
        }
        if let Some(host) = self.host.get() {
            request.set_host(host.to_owned());
        }
        request
    }
}

/// What is the same for every request of a call.
struct Shared {
    tokwise: Tokwise,
    report: Option<Report>,
    images: Vec<Image<'static>>,
}

impl Gauge {
    pub fn run(self) -> Result<Status> {
        let unavailable = |error: anyhow::Error| {
            if self.json {
                output::print_json(&unavailable(&error))?;
            }
            Err(error)
        };
        let (body, shared) = match files::read(&self.request).and_then(|body| Ok((body, self.prepare()?))) {
            Ok(prepared) => prepared,
            Err(error) => return unavailable(error),
        };
        let gauged = match self.reading.parse(&body) {
            Err(_) if tokwise::is_batch(&body) => return self.batch(&body, &shared),
            parsed => parsed.and_then(|request| Ok((self.gauge(&request, &shared, false)?, request))),
        };
        let (priced, request) = match gauged.with_context(|| files::name(&self.request)) {
            Ok(gauged) => gauged,
            Err(error) => return unavailable(error),
        };
        if self.json {
            output::print_json(&priced)?;
        } else {
            output::print(gauge_view::render(&priced, &request, &shared.tokwise)?)?;
        }
        self.verdict(&priced.gauge).with_context(|| files::name(&self.request))
    }

    fn prepare(&self) -> Result<Shared> {
        let report = match &self.previous[..] {
            [request, response] => {
                let report = Report::on_sending(
                    &*self.reading.parse(&files::read(request)?).with_context(|| files::name(request))?,
                );
                let usage = Usage::parse(&files::read(response)?).with_context(|| files::name(response))?;
                Some(usage.iter().fold(report, Report::with_usage))
            }
            _ => None,
        };
        let image = |path: &PathBuf| {
            Ok(Image::from_file(&files::read(path)?).unwrap_or_else(|| {
                output::warn(format!(
                    "{}: no PNG, JPEG, GIF, WebP, HEIF or BMP file, so its cost is not counted",
                    files::name(path)
                ));
                Image::unknown()
            }))
        };
        Ok(Shared {
            tokwise: self.counting.load()?,
            report,
            images: self.draft_image.iter().map(image).collect::<Result<_>>()?,
        })
    }

    fn gauge(&self, request: &Request, shared: &Shared, is_batched: bool) -> tokwise::Result<Priced> {
        let mut history = shared.tokwise.measure(request, shared.report.as_ref())?;
        if let Some(window) = self.window {
            history = history.with_window(window.get());
        }
        if let Some(limit) = self.image_limit {
            history = history.with_image_limit(limit);
        }
        let gauge = history.with_draft(self.draft.as_deref().unwrap_or_default(), &shared.images)?;
        Ok(Priced::new(gauge, &history, is_batched.then_some("batch"), jiff::Timestamp::now()))
    }

    fn verdict(&self, gauge: &tokwise::Gauge) -> Result<Status> {
        match gauge.room {
            _ if !self.check => Ok(DONE),
            _ if gauge.too_many_images => Ok(OVER_LIMIT),
            None => bail!("--check needs the model's window, which is not known; state it with --window"),
            Some(room) => Ok(if gauge.tokens > room { OVER_LIMIT } else { DONE }),
        }
    }

    fn batch(&self, file: &[u8], shared: &Shared) -> Result<Status> {
        let (mut rows, mut total, mut failures, mut status) = (Vec::new(), gauge_view::Total::default(), 0usize, DONE);
        for (number, line) in files::filled_lines(file) {
            let BatchLine { id, request, .. } = BatchLine::parse(line, self.reading.api);
            let place = format!("{}:{number}", files::name(&self.request));
            let priced = request
                .and_then(|request| self.gauge(&self.reading.with_model(request), shared, true))
                .map_err(|error| files::error_on_line(&self.request, number, error));
            let verdict = match priced {
                Ok(mut priced) => {
                    let verdict = self.verdict(&priced.gauge).context(place);
                    total.add(&priced);
                    if self.json {
                        priced.id = Some(id);
                        output::print_json(&priced)?;
                    } else {
                        rows.push(gauge_view::row(id, &priced));
                    }
                    verdict
                }
                Err(error) => {
                    if self.json {
                        let mut line = unavailable(&error);
                        line["id"] = json!(id);
                        output::print_json(&line)?;
                    }
                    failures += 1;
                    Err(error)
                }
            };
            status = match verdict.inspect_err(output::error) {
                Ok(verdict) if status != UNUSABLE_INPUT => status.max(verdict),
                _ => UNUSABLE_INPUT,
            };
        }
        if !self.json {
            output::print(gauge_view::batch(rows, &total, failures))?;
        }
        Ok(status)
    }
}

/// The fields of a gauge's JSON that are null where nobody could count.
const UNKNOWN_FIELDS: &str = "api model host tokenizer tokens history_tokens tool_tokens turn_tool_tokens draft_tokens \
    is_estimate history_is_reported stale window reserved_output_tokens room images draft_images uncounted_images \
    image_limit too_many_images uncounted shares input_cost_usd price label";

fn unavailable(error: &anyhow::Error) -> serde_json::Value {
    let nulls = UNKNOWN_FIELDS.split_whitespace().map(|field| (field, json!(null)));
    nulls.chain([("known", json!(false)), ("error", json!(format!("{error:#}")))]).collect()
}
