//! What reaches the terminal. Text from an input passes through [`plain`], so that it stays text.

use std::fmt::Display;
use std::io::{ErrorKind, IsTerminal, Write};

use anstyle::{AnsiColor, Style};
use anyhow::Result;
use comfy_table::{CellAlignment, presets};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use jiff::SignedDuration;
use rust_decimal::Decimal;
use serde::Serialize;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const RED: Style = AnsiColor::Red.on_default();
pub const UNKNOWN: &str = "unknown";

/// Spells out control characters, and those that reverse the direction of writing.
pub fn plain(text: impl Display) -> String {
    let is_risky = |character: char| {
        character.is_control() || matches!(character, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
    };
    let mut safe = String::new();
    for character in text.to_string().chars() {
        if is_risky(character) { safe.extend(character.escape_default()) } else { safe.push(character) }
    }
    safe
}

pub fn styled(style: Style, text: impl Display) -> String {
    format!("{style}{text}{style:#}")
}

/// Prints a line. Colours are dropped where stdout is no terminal, or `NO_COLOR` is set.
pub fn print(text: impl Display) -> Result<()> {
    written(writeln!(anstream::stdout(), "{text}"))
}

/// Whoever closed the pipe has read enough, and still gets the command's own exit status.
fn written(result: std::io::Result<()>) -> Result<()> {
    Ok(result.or_else(|error| if error.kind() == ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })?)
}

pub fn print_bytes(bytes: &[u8]) -> Result<()> {
    let mut stdout = std::io::stdout().lock();
    written(stdout.write_all(bytes).and_then(|()| stdout.flush()))
}

/// Prints a user's text as it is, but a terminal gets its control characters spelled out.
pub fn print_text(text: &str) -> Result<()> {
    if !std::io::stdout().is_terminal() {
        return print_bytes(text.as_bytes());
    }
    let line = |line: &str| line.split('\t').map(plain).collect::<Vec<_>>().join("\t");
    print(text.lines().map(line).collect::<Vec<_>>().join("\n"))
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    print_bytes(&line)
}

/// Writes a line to stderr, which has nowhere to report its own failure.
pub fn tell(text: impl Display) {
    drop(anstream::stderr().write_all(format!("{text}\n").as_bytes()));
}

pub fn warn(text: impl Display) {
    tell(format!("{} {}", styled(YELLOW, "warning:"), plain(text)));
}

pub fn error(error: &anyhow::Error) {
    tell(format!("{} {}", styled(RED, "error:"), plain(format!("{error:#}"))));
}

pub fn number(value: Option<impl Into<i128>>) -> String {
    value.map_or(UNKNOWN.into(), tokwise::grouped)
}

pub fn counted(count: impl TryInto<i128>, noun: &str) -> String {
    let count = count.try_into().unwrap_or(i128::MAX);
    format!("{} {noun}{}", tokwise::grouped(count), if count == 1 { "" } else { "s" })
}

pub fn dollars(amount: Option<Decimal>) -> String {
    amount.map_or(UNKNOWN.into(), tokwise::dollars)
}

/// In its two largest units, and rounded down, such as `4 min` or `2 d 3 h`.
pub fn duration(length: SignedDuration) -> String {
    let with_rest =
        |first: String, rest: i64, unit: &str| if rest > 0 { format!("{first} {rest} {unit}") } else { first };
    let hours = length.as_hours();
    match length.as_mins() {
        ..1 => format!("{} s", length.as_secs()),
        minutes @ 1..60 => format!("{minutes} min"),
        minutes if hours < 24 => with_rest(format!("{hours} h"), minutes % 60, "min"),
        _ => with_rest(format!("{} d", hours / 24), hours % 24, "h"),
    }
}

pub fn fill_style(fill: f64) -> Style {
    match fill {
        1.0.. => RED,
        0.8.. => YELLOW,
        _ => GREEN,
    }
}

pub fn bar(fill: f64, width: usize) -> String {
    let filled = ((fill * width as f64).ceil() as usize).min(width);
    styled(fill_style(fill), "█".repeat(filled)) + &styled(DIM, "░".repeat(width - filled))
}

/// Columns of plain text. A heading that starts with `>` aligns its column to the right.
pub fn table(headings: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = comfy_table::Table::new();
    table.load_preset(presets::NOTHING).set_header(headings.iter().map(|heading| heading.trim_start_matches('>')));
    table.add_rows(rows.into_iter().map(|row| row.into_iter().map(plain)));
    for (column, heading) in table.column_iter_mut().zip(headings) {
        column.set_padding((0, 2));
        column.set_cell_alignment(if heading.starts_with('>') { CellAlignment::Right } else { CellAlignment::Left });
    }
    let text = table.trim_fmt();
    let (heading, rows) = text.split_once('\n').unwrap_or((&text, ""));
    format!("{}\n{rows}", styled(DIM, heading))
}

/// A bar on a terminal for long work, and nothing otherwise. `bytes` is 0 where the size is unknown.
pub fn progress(bytes: u64) -> ProgressBar {
    if !std::io::stderr().is_terminal() || (1..32 << 20).contains(&bytes) {
        return ProgressBar::hidden();
    }
    let template = if bytes == 0 { "{bytes} read" } else { "{bar:30} {bytes} of {total_bytes}, {eta} left" };
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(bytes).with_style(style).with_finish(ProgressFinish::AndClear)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_cost_is_not_rounded_to_nothing() {
        let cases = [
            ("1234.5", "$1,234.50"),
            ("0.25", "$0.25"),
            ("0.0000123456", "$0.0000123"),
            ("0", "$0.00"),
            ("-0.5", "-$0.50"),
        ];
        for (amount, want) in cases {
            assert_eq!(dollars(amount.parse().ok()), want);
        }
        assert_eq!(dollars(None), "unknown");
    }

    #[test]
    fn the_bar_changes_colour_at_80_and_100_percent() {
        assert_eq!([0.79, 0.8, 0.99, 1.0].map(fill_style), [GREEN, YELLOW, YELLOW, RED]);
    }

    #[test]
    fn escape_sequences_stay_text() {
        assert_eq!(plain("a\u{1b}[2J\né"), "a\\u{1b}[2J\\né");
    }
}
