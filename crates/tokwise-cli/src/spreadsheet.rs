//! CSV in which names stay text.

use anyhow::Result;
use serde_json::Value;

use crate::output;

/// Prints a row for each object, with these fields. What is unknown is left empty.
pub fn print(columns: &[&str], rows: impl IntoIterator<Item = Value>) -> Result<()> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(columns)?;
    for row in rows {
        writer.write_record(columns.iter().map(|column| match &row[column] {
            Value::Null => String::new(),
            Value::String(money) if column.ends_with("_usd") => money.clone(),
            Value::String(name) => as_text(name),
            number => number.to_string(),
        }))?;
    }
    output::print_bytes(&writer.into_inner()?)
}

/// A spreadsheet would run a cell that starts like a formula.
fn as_text(name: &str) -> String {
    let name = output::plain(name);
    if name.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{name}") } else { name }
}
