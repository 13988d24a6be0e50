//! A subscription's limits: their words, and the file in which the status line leaves Claude Code's for the audit.
//!
//! Claude Code states its limits only to its status line, and writes them into no transcript.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use etcetera::BaseStrategy;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use tokwise::json::Json;
use tokwise_audit::Limit;

use crate::files;

pub const CLAUDE_CODE: &str = "claude-code";
const VERSION: u32 = 1;
const HOUR: u64 = 60;
const DAY: u64 = 24 * HOUR;
const WEEK: u64 = 7 * DAY;
/// The status line's name for each limit, and its minutes.
const WINDOWS: [(&str, u64); 2] = [("five_hour", 5 * HOUR), ("seven_day", WEEK)];
/// Figures that have not changed are written again only so often.
const REFRESH: SignedDuration = SignedDuration::from_mins(1);

#[derive(Serialize, Deserialize)]
struct File {
    version: u32,
    seen_at: Timestamp,
    limits: Vec<Stored>,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Stored {
    window_minutes: u64,
    used_percent: f64,
    resets_at: Option<Timestamp>,
}

impl Stored {
    /// Whether it is the same limit, and at least as far on. Until a limit resets, its share only grows.
    fn has_reached(&self, other: &Self) -> bool {
        self.window_minutes == other.window_minutes
            && (self.resets_at, self.used_percent) >= (other.resets_at, other.used_percent)
    }
}

/// The limits in the `rate_limits` of a status.
pub fn of_status(stated: Json, seen_at: Timestamp) -> Vec<Limit> {
    let limit = |(name, minutes): (&str, u64)| {
        let [used, resets_at] = stated.get(name).pick(["used_percentage", "resets_at"]);
        let resets_at = resets_at.raw().parse::<f64>().ok().map(|second| second as i64);
        Limit::new(CLAUDE_CODE, minutes, used.raw().parse().ok()?, resets_at, seen_at)
    };
    WINDOWS.into_iter().filter_map(limit).collect()
}

/// An idle session goes on showing what it was told long ago, so only a newer statement replaces the stored one.
/// Where it is not known when a statement was made, only its figures can show that it is newer.
pub fn store(limits: &[Limit], is_time_known: bool) -> Result<()> {
    let Some(seen_at) = limits.first().map(|limit| limit.seen_at) else { return Ok(()) };
    let stored = |&Limit { window_minutes, used_percent, resets_at, .. }: &Limit| Stored {
        window_minutes,
        used_percent,
        resets_at,
    };
    let new = File { version: VERSION, seen_at, limits: limits.iter().map(stored).collect() };
    let path = path()?;
    if let Ok(Some(old)) = read() {
        let age = seen_at.duration_since(old.seen_at);
        let is_news = if is_time_known {
            !age.is_negative() && (old.limits != new.limits || age >= REFRESH)
        } else {
            new.limits.iter().any(|limit| !old.limits.iter().any(|stored| stored.has_reached(limit)))
        };
        if old.version > VERSION || !is_news {
            return Ok(());
        }
    }
    path.parent().map(std::fs::create_dir_all).transpose()?;
    files::write_atomically(&path, &serde_json::to_vec(&new)?)
}

pub fn stored() -> Result<Vec<Limit>> {
    let Some(file) = read()? else { return Ok(Vec::new()) };
    ensure!(file.version == VERSION, "{}: it is of a newer tokwise", files::name(&path()?));
    let limit = |stored: &Stored| {
        let resets_at = stored.resets_at.map(Timestamp::as_second);
        Limit::new(CLAUDE_CODE, stored.window_minutes, stored.used_percent, resets_at, file.seen_at)
    };
    Ok(file.limits.iter().filter_map(limit).collect())
}

fn path() -> Result<PathBuf> {
    Ok(etcetera::choose_base_strategy()?.data_dir().join("tokwise/limits.json"))
}

fn read() -> Result<Option<File>> {
    let path = path()?;
    let bytes = files::read_optional(&path)?;
    bytes.map(|bytes| serde_json::from_slice(&bytes)).transpose().with_context(|| files::name(&path))
}

/// Such as `5-hour` or `weekly`.
pub fn name(limit: &Limit) -> String {
    // Some versions of Codex state a window one minute short.
    match limit.window_minutes + u64::from(limit.window_minutes % HOUR == HOUR - 1) {
        WEEK => "weekly".into(),
        minutes if minutes % DAY == 0 => format!("{}-day", minutes / DAY),
        minutes if minutes % HOUR == 0 => format!("{}-hour", minutes / HOUR),
        minutes => format!("{minutes}-minute"),
    }
}

/// Such as `5h` or `7d`.
pub fn short_name(limit: &Limit) -> String {
    match limit.window_minutes {
        minutes @ DAY.. => format!("{}d", minutes / DAY),
        minutes => format!("{}h", minutes / HOUR),
    }
}

/// It is rounded down, so that 100% means that the limit is reached.
pub fn used(limit: &Limit) -> String {
    format!("{}%", limit.used_percent.floor())
}
