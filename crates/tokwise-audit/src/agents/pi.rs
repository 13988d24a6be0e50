//! pi writes a tree of entries, every branch of which was billed. A fork copies entries with their times.

use serde_json::json;
use tokwise::json::Json;

use super::fields::{second, update};
use super::{Agent, Format, Layout};
use crate::builder::Builder;
use crate::controls::{Change, Controls, Setting, Target};
use crate::figures::{Damaged, Figures, Names, count};
use crate::misses::MissCause;
use crate::sources::{Contents, Home, Pattern, Source, file_stem};
use crate::thread::{Purpose, Request};

pub(super) const AGENT: Agent = Agent {
    name: "pi",
    title: "pi",
    places,
    layouts: &[Layout::Records(recognize)],
    driven_as: &["pi-acp"],
    controls: Controls { program: Some("pi"), setting },
};

const USAGE: Names = Names { input: "input", read: "cacheRead", written: "cacheWrite", output: "output" };

fn places(home: &Home) -> Vec<Pattern> {
    Pattern::all(home.moved_by("PI_CODING_AGENT_DIR", ".pi/agent"), &["sessions"])
}

fn setting(change: Change, target: &Target) -> Option<Setting> {
    let members = match change {
        // A reserve for all models would exceed the smaller windows.
        Change::CompactAt(tokens) => {
            let model = format!("{}/{}", target.provider, target.model);
            json!({"compaction": {"modelOverrides": {model: {"reserveTokens": target.window?.checked_sub(tokens)?}}}})
        }
        Change::LongCache => return Some(Setting::in_shell("export PI_CACHE_RETENTION=long")),
        Change::ShortCache => return Some(Setting::in_shell("unset PI_CACHE_RETENTION")),
        Change::Model(model) => json!({"defaultModel": model}),
        Change::DropServer(_) => return None,
    };
    Some(Setting::new("~/.pi/agent/settings.json", members))
}

fn recognize(record: Json, source: &Source) -> Option<Box<dyn Format>> {
    let is_message = record.get("type").is("message") && record.get("message").get("role").exists();
    (is_message || record.get("type").is("session")).then(|| {
        let mut builder = Builder::new(AGENT.name, source.depth);
        builder.thread.id = file_stem(&source.path);
        Box::new(Pi { builder }) as _
    })
}

struct Pi {
    builder: Builder,
}

impl Format for Pi {
    fn record(&mut self, entry: Json) {
        let builder = &mut self.builder;
        let message = entry.get("message");
        let at = second(entry.get("timestamp"));
        // An entry other than a message has its usage, and perhaps its model, at the top.
        let holder = message.or(entry);
        let figures = figures(holder.get("usage"));
        let key = figures.as_ref().map_or(0, |figures| figures.key_after(entry.get("timestamp").fingerprint()));
        let mut draft = builder.draft(key, at);
        if let Some(model) = holder.get("model").or(holder.get("modelId")).str() {
            draft.model = builder.place_of_model(&model, &holder.get("provider").word());
        }

        match (&*entry.get("type").word(), &*message.get("role").word()) {
            ("session", _) => {
                update(&mut builder.thread.id, entry.get("id"));
                update(&mut builder.thread.project, entry.get("cwd"));
            }
            // A summary names no model, and is written by the one that is chosen.
            ("model_change", _) => builder.model = draft.model,
            ("thinking_level_change", _) => builder.change(MissCause::SettingsChanged),
            (kind @ ("compaction" | "branch_summary"), _) => {
                builder.aside(Purpose::Summary, draft, figures);
                if kind == "compaction" {
                    builder.compact();
                }
                builder.user(entry.get("summary"), at);
            }
            ("usage", _) if entry.get("kind").is("cache_warm") => builder.ping(draft, figures),
            ("message", "assistant") => self.answer(message, draft, figures),
            ("message", "toolResult") => {
                builder.aside(Purpose::Other, draft, figures);
                builder.result(message.get("toolCallId"), message.get("content"), at);
            }
            ("message", _) => builder.user(message.get("content").or(message.get("output")), at),
            _ => builder.aside(Purpose::Other, draft, figures),
        }
    }

    fn finish(self: Box<Self>) -> Contents {
        self.builder.finish()
    }
}

impl Pi {
    fn answer(&mut self, message: Json, draft: Request, figures: Result<Figures, Damaged>) {
        let builder = &mut self.builder;
        builder.model = draft.model;
        builder.request(draft, figures);
        for block in message.get("content").items() {
            match &*block.get("type").word() {
                "toolCall" => builder.call(block.get("id"), &block.get("name").word(), block.get("arguments")),
                "thinking" => builder.reasoning(block.get("thinking")),
                _ => builder.answer(block.get("text")),
            }
        }
    }
}

fn figures(usage: Json) -> Result<Figures, Damaged> {
    let written_long = count(usage.get("cacheWrite1h"))?.unwrap_or(0);
    Ok(Figures { written_long, ..USAGE.of(usage).with_cache_apart()? })
}
