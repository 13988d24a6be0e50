//! The options that name a ledger, and those that choose a period.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, ToSpan};
use tokwise_ledger::{Labels, Ledger, Writer};

pub const SPOOL_VARIABLE: &str = "TOKWISE_SPOOL";

#[derive(clap::Args)]
pub struct LedgerName {
    /// A SQLite file or a postgres:// URL [default: tokwise/ledger.db in your data folder]
    #[arg(long, value_name = "PATH_OR_URL", env = "TOKWISE_LEDGER", hide_env_values = true, help_heading = "Ledger")]
    pub ledger: Option<OsString>,
}

impl LedgerName {
    pub fn open(&self) -> Result<Ledger> {
        Ok(self.ledger.as_ref().filter(|name| !name.is_empty()).map_or_else(Ledger::usual, Ledger::at)?)
    }
}

#[derive(clap::Args)]
pub struct Booking {
    #[command(flatten)]
    pub ledger: LedgerName,
    /// Attribute every entry to a team, user or project; repeatable
    #[arg(long, value_name = "KEY=VALUE", value_parser = label, help_heading = "Ledger")]
    label: Vec<String>,
    /// Where entries wait while the ledger is away or locked [default: tokwise in your data folder]
    #[arg(long, value_name = "DIR", env = SPOOL_VARIABLE, help_heading = "Ledger")]
    spool: Option<PathBuf>,
}

fn label(text: &str) -> Result<String, &'static str> {
    Labels::default().add(text).map(|()| text.to_owned())
}

impl Booking {
    pub fn labels(&self) -> Result<Labels> {
        let mut labels = Labels::default();
        self.label.iter().try_for_each(|label| labels.add(label)).map_err(anyhow::Error::msg)?;
        Ok(labels)
    }

    pub fn writer(&self, ledger: Ledger, warn: impl Fn(&str) + Send + Sync + 'static) -> Writer {
        Writer::start(ledger, self.spool.clone(), warn)
    }
}

#[derive(clap::Args)]
pub struct Period {
    /// From this day (2026-12-01, today, yesterday), moment (RFC 3339) or time ago (7d)
    #[arg(long, value_name = "WHEN", value_parser = When::parse)]
    since: Option<When>,
    /// Up to and including this day, or up to this moment
    #[arg(long, value_name = "WHEN", value_parser = When::parse)]
    until: Option<When>,
    /// The zone of days, such as UTC or Europe/Berlin [default: the system's]
    #[arg(long, value_name = "ZONE", value_parser = |name: &str| TimeZone::get(name).map_err(|error| error.to_string()))]
    timezone: Option<TimeZone>,
}

#[derive(Clone)]
enum When {
    Moment(Timestamp),
    Day(Date),
    DaysAgo(i64),
    Ago(Span),
}

impl When {
    fn parse(text: &str) -> Result<Self, &'static str> {
        if let Some(days) = ["today", "yesterday"].iter().position(|word| word.eq_ignore_ascii_case(text)) {
            return Ok(Self::DaysAgo(days as i64));
        }
        let day = || text.parse().ok().filter(|_| text.len() <= "2026-12-01".len()).map(Self::Day);
        let parsed = text.parse().ok().map(Self::Moment).or_else(day).or_else(|| text.parse().ok().map(Self::Ago));
        parsed
            .ok_or("expected a day (2026-12-01, today, yesterday), a moment (2026-12-01T09:00:00Z) or a time ago (7d)")
    }
}

impl Period {
    pub fn zone(&self) -> TimeZone {
        self.timezone.clone().unwrap_or_else(TimeZone::system)
    }

    pub fn is_limited(&self) -> bool {
        self.since.is_some() || self.until.is_some()
    }

    /// The first moment, and the first that is left out.
    pub fn bounds(&self) -> Result<(Option<Timestamp>, Option<Timestamp>)> {
        let moment = |when: &When, is_end: bool| -> Result<Timestamp> {
            let edge = |day: Date| if is_end { day.tomorrow()? } else { day }.to_zoned(self.zone());
            let now = Timestamp::now().to_zoned(self.zone());
            Ok(match when {
                When::Moment(moment) => *moment,
                When::Day(day) => edge(*day)?.timestamp(),
                When::DaysAgo(days) => edge(now.date().checked_sub(days.days())?)?.timestamp(),
                When::Ago(span) => now.checked_sub(span.abs())?.timestamp(),
            })
        };
        let since = self.since.as_ref().map(|when| moment(when, false)).transpose().context("--since")?;
        let until = self.until.as_ref().map(|when| moment(when, true)).transpose().context("--until")?;
        ensure!(since.zip(until).is_none_or(|(since, until)| since < until), "--since is not before --until");
        Ok((since, until))
    }

    /// The period as a sentence. Where no bound was asked for, the first and the last moment `recorded` stand in.
    pub fn words(&self, recorded: Option<(Timestamp, Timestamp)>) -> Result<String> {
        let zone = self.zone();
        let day = |moment: Timestamp| zone.to_datetime(moment).date().to_string();
        let bound = |moment: Timestamp, is_end: bool| match zone.to_datetime(moment) {
            time if time.time() != Time::midnight() => time.strftime("%F %R").to_string(),
            time if is_end => format!("the end of {}", time.date().saturating_sub(1.day())),
            time => time.date().to_string(),
        };
        let period = match (self.bounds()?, recorded) {
            ((Some(since), Some(until)), _) => format!("From {} to {}", bound(since, false), bound(until, true)),
            ((Some(since), None), _) => format!("From {} to now", bound(since, false)),
            ((None, Some(until)), Some((first, _))) => format!("From {} to {}", day(first), bound(until, true)),
            ((None, Some(until)), None) => format!("Up to {}", bound(until, true)),
            ((None, None), Some((first, last))) => format!("All that was recorded: {} to {}", day(first), day(last)),
            ((None, None), None) => return Ok("All that was recorded".into()),
        };
        Ok(format!("{period} ({})", zone_name(&zone)))
    }
}

pub fn zone_name(zone: &TimeZone) -> &str {
    zone.iana_name().unwrap_or("local time")
}
