//! How each known client is pointed at the proxy, with no change to the user's files.
//!
//! A client is one file and one row in [`CLIENTS`]. Where a setting of the user's wins over ours, or sends the traffic
//! to a gateway that we would take it away from, the client is left as it is and the user is told.

pub mod claude_code;
mod codex;
mod gemini_cli;
mod opencode;
mod pi;

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;
use tempfile::NamedTempFile;
use tokwise::Api;
use tokwise_meter::proxy::Provider;

use crate::files;

/// In a plan's texts this stands for the proxy's base URL, which is not known until it listens.
const PROXY: &str = "{proxy}";
/// A setting to paste needs a port that stays, so it names that of `tokwise proxy`.
const USUAL_PROXY: &str = "http://127.0.0.1:8787";
/// These start the program that their first plain argument names.
const LAUNCHERS: [&str; 3] = ["npx", "bunx", "pnpx"];

/// The variable from which an SDK takes its base URL.
pub struct BaseUrl {
    pub variable: &'static str,
    pub provider: Provider,
    /// What the SDK expects after the host.
    path: &'static str,
}

const ANTHROPIC_BASE_URL: &str = "ANTHROPIC_BASE_URL";
const OPENAI_BASE_URL: &str = "OPENAI_BASE_URL";
const GEMINI_BASE_URL: &str = "GOOGLE_GEMINI_BASE_URL";
pub const BASE_URLS: [BaseUrl; 3] = [
    BaseUrl { variable: ANTHROPIC_BASE_URL, provider: Provider::Anthropic, path: "" },
    BaseUrl { variable: OPENAI_BASE_URL, provider: Provider::OpenAi, path: "/v1" },
    BaseUrl { variable: GEMINI_BASE_URL, provider: Provider::Gemini, path: "" },
];

struct Client {
    name: &'static str,
    program: &'static str,
    package: &'static str,
    /// It is given the arguments behind the program.
    plan: fn(&mut Plan, &Arguments),
}

const CLIENTS: [Client; 5] = [
    Client { name: "Claude Code", program: "claude", package: "@anthropic-ai/claude-code", plan: claude_code::plan },
    Client { name: "Codex", program: "codex", package: "@openai/codex", plan: codex::plan },
    Client { name: "Gemini CLI", program: "gemini", package: "@google/gemini-cli", plan: gemini_cli::plan },
    Client { name: "OpenCode", program: "opencode", package: "opencode-ai", plan: opencode::plan },
    Client { name: "pi", program: "pi", package: "@earendil-works/pi-coding-agent", plan: pi::plan },
];

/// What is done to a command, beyond setting the SDKs' variables.
#[derive(Default)]
pub struct Plan {
    pub client: &'static str,
    /// The model that it is expected to use, and the API where it speaks only one.
    pub model: Option<String>,
    pub api: Option<Api>,
    /// The SDKs' variables that stay as the user has them, and name no upstream.
    pub leaves: Vec<&'static str>,
    pub gateway: Option<Gateway>,
    pub warnings: Vec<String>,
    /// The place of the program in the command. Our arguments go right behind it.
    program: usize,
    arguments: Vec<String>,
    variables: Vec<(&'static str, String)>,
    /// The code of a temporary file, whose path follows our arguments.
    extension: Option<String>,
}

/// Where the user's own settings send a provider's requests.
pub struct Gateway {
    pub provider: Provider,
    pub url: String,
    /// Where that is written.
    pub source: String,
}

struct Arguments(Vec<String>);

impl Arguments {
    fn has(&self, flags: &[&str]) -> bool {
        self.0.iter().any(|argument| flags.contains(&argument.split('=').next().unwrap_or_default()))
    }

    /// The values of a flag with these names, in order.
    fn values<'a>(&'a self, flags: &'a [&str]) -> impl Iterator<Item = &'a str> {
        self.0.iter().enumerate().filter_map(|(place, argument)| match argument.split_once('=') {
            Some((flag, value)) => flags.contains(&flag).then_some(value),
            None => self.0.get(place + 1).filter(|_| flags.contains(&argument.as_str())).map(String::as_str),
        })
    }

    fn value(&self, flags: &[&str]) -> Option<String> {
        self.values(flags).last().map(Into::into)
    }
}

/// A file of a client's settings. Its value is null where it is missing.
struct Settings {
    path: PathBuf,
    value: Value,
}

impl Settings {
    /// The text at a JSON pointer, unless it is empty.
    fn text(&self, pointer: &str) -> Option<&str> {
        self.value.pointer(pointer)?.as_str().filter(|text| !text.is_empty())
    }
}

/// The first of these files that has a text at the pointer, and that text.
fn first_with<'s>(files: &'s [Settings], pointer: &str) -> Option<(&'s Path, &'s str)> {
    files.iter().find_map(|settings| Some((&*settings.path, settings.text(pointer)?)))
}

fn first_text(files: &[Settings], pointer: &str) -> Option<String> {
    first_with(files, pointer).map(|(_, text)| text.into())
}

/// It may have comments and trailing commas, as some clients allow.
fn parse_json(text: &str) -> Result<Value> {
    let mut text = text.trim_start_matches('\u{FEFF}').to_owned();
    json_strip_comments::strip(&mut text)?;
    Ok(serde_json::from_str(&text)?)
}

/// A variable that the user has set to something.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// The folder that a variable names, or else this one under the home folder.
fn folder(name: &str, at_home: &str) -> PathBuf {
    variable(name).map_or_else(|| std::env::home_dir().unwrap_or_default().join(at_home), Into::into)
}

impl Plan {
    pub fn for_command(command: &[OsString]) -> Self {
        let words: Vec<String> = command.iter().map(|word| word.to_string_lossy().into()).collect();
        let stem = |word: &str| {
            Path::new(word).file_stem().map(|stem| stem.to_string_lossy().to_lowercase()).unwrap_or_default()
        };
        let is_launched = LAUNCHERS.contains(&stem(&words[0]).as_str());
        let program = (1..words.len()).find(|&place| is_launched && !words[place].starts_with('-')).unwrap_or(0);
        let is_named = |client: &&Client| {
            let version = words[program].strip_prefix(client.package);
            stem(&words[program]) == client.program
                || version.is_some_and(|rest| rest.is_empty() || rest.starts_with('@'))
        };
        let mut plan = Self { program, ..Self::default() };
        if let Some(client) = CLIENTS.iter().find(is_named) {
            plan.client = client.name;
            (client.plan)(&mut plan, &Arguments(words[program + 1..].to_vec()));
        }
        plan
    }

    /// The command to start, and a file that must outlast it.
    pub fn command(&self, words: &[OsString], proxy: &str) -> Result<(Command, Option<NamedTempFile>)> {
        let write = |code: &String| -> std::io::Result<NamedTempFile> {
            let mut file = tempfile::Builder::new().prefix("tokwise-").suffix(".js").tempfile()?;
            file.write_all(code.replace(PROXY, proxy).as_bytes()).map(|()| file)
        };
        let extension = self.extension.as_ref().map(write).transpose().context("cannot write a temporary file")?;

        let mut command = tokwise_meter::child::command(&words[0]);
        command.args(&words[1..=self.program]);
        command.args(self.arguments.iter().map(|argument| argument.replace(PROXY, proxy)));
        command.args(extension.as_ref().map(NamedTempFile::path)).args(&words[self.program + 1..]);
        for base_url in BASE_URLS.iter().filter(|base_url| !self.leaves.contains(&base_url.variable)) {
            command.env(base_url.variable, format!("{proxy}{}", base_url.path));
        }
        command.envs(self.variables.iter().map(|(name, value)| (name, value.replace(PROXY, proxy))));
        Ok((command, extension))
    }

    /// The client does not read these variables. One that the user has set is for other programs, so it must not
    /// draw the client's requests, and its key, to another host.
    fn ignores(&mut self, names: &[&'static str]) {
        self.leaves.extend(names.iter().filter(|name| variable(name).is_some()));
    }

    /// Reads TOML, or JSON with comments. A file that cannot be read gets a warning, and counts as empty.
    fn read(&mut self, path: PathBuf) -> Settings {
        let read = || -> Result<Value> {
            let Some(bytes) = files::read_optional(&path)? else { return Ok(Value::Null) };
            let parse = || -> Result<Value> {
                let text = str::from_utf8(&bytes)?;
                if text.trim().is_empty() {
                    Ok(Value::Null)
                } else if path.extension().is_some_and(|extension| extension == "toml") {
                    // The whole error would quote the line, which may hold a key.
                    toml::from_str(text).map_err(|error| {
                        anyhow::anyhow!("{} at byte {}", error.message(), error.span().unwrap_or_default().start)
                    })
                } else {
                    parse_json(text)
                }
            };
            parse().with_context(|| files::name(&path))
        };
        let value = read().unwrap_or_else(|error| {
            self.warnings.push(format!("{error:#}; so it is not known whether a setting there overrides ours"));
            Value::Null
        });
        Settings { path, value }
    }

    /// Says that something of the user's keeps the client's requests from us.
    fn is_bypassed(&mut self, cause: &str) {
        self.warnings.push(format!("{cause}, so these requests of {} will not pass through tokwise", self.client));
    }

    /// The same for a base URL in a file. `setting` is what should stand there.
    fn is_overridden(&mut self, path: &Path, setting: &str) {
        self.warnings.push(format!(
            "{} sets a base URL of its own, so {} will not pass through tokwise there. Run `tokwise proxy --upstream URL` \
             with that URL, and paste this in its place: {}",
            path.display(),
            self.client,
            setting.replace(PROXY, USUAL_PROXY),
        ));
    }
}
