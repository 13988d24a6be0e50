//! Numbers as people read them.

use rust_decimal::Decimal;

/// A number with commas between its thousands.
pub fn grouped(number: impl Into<i128>) -> String {
    let number = number.into();
    let digits = number.unsigned_abs().to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    format!("{}{}", if number < 0 { "-" } else { "" }, groups.join(","))
}

/// Cents from a dollar up; below that, enough digits that a cost never shows as nothing.
pub fn dollars(amount: Decimal) -> String {
    let size = amount.abs();
    let rounded = if size >= Decimal::ONE { size.round_dp(2) } else { size.round_sf(3).unwrap_or(size).normalize() };
    let text = format!("{rounded:.*}", rounded.scale().max(2) as usize);
    let (whole, fraction) = text.split_once('.').unwrap_or((&text, "00"));
    let whole = whole.parse::<i128>().map_or_else(|_| whole.into(), grouped);
    format!("{}${whole}.{fraction}", if amount < Decimal::ZERO { "-" } else { "" })
}
