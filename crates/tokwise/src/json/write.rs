//! Writes a value again, as the vendors' servers do before the model reads it.

use super::{Json, Kind};

#[derive(Clone, Copy, Default)]
pub struct Style {
    /// A space after each comma and colon.
    pub spaced: bool,
    /// A line for each member, indented by two spaces.
    pub indented: bool,
    pub sorted: bool,
    /// Everything but ASCII is escaped.
    pub ascii: bool,
    /// `1.0` is written as `1`.
    pub whole_numbers: bool,
    /// JSON Schema keywords to leave out. A property of the same name stays.
    pub without: &'static [&'static str],
}

impl Style {
    pub const COMPACT: Self =
        Self { spaced: false, indented: false, sorted: false, ascii: false, whole_numbers: false, without: &[] };
    pub const SPACED: Self = Self { spaced: true, ..Self::COMPACT };

    pub fn write(self, value: Json) -> String {
        let mut out = String::with_capacity(value.raw().len());
        self.append(value, 0, self.without, &mut out);
        out
    }

    pub fn quote(self, text: &str) -> String {
        let mut out = String::with_capacity(text.len() + 2);
        self.append_string(text, &mut out);
        out
    }

    fn append(self, value: Json, depth: usize, without: &[&str], out: &mut String) {
        let line = |depth: usize, out: &mut String| {
            if self.indented {
                out.push('\n');
                out.extend(std::iter::repeat_n("  ", depth));
            }
        };
        let (brackets, children): (_, Vec<_>) = match value.kind() {
            Kind::Null => return out.push_str("null"),
            Kind::Bool => return out.push_str(value.raw()),
            Kind::Number => return self.append_number(value.raw(), out),
            Kind::String => return self.append_string(&value.word(), out),
            Kind::Array => (['[', ']'], value.items().map(|item| (None, item)).collect()),
            Kind::Object => {
                let members = value.members().map(|(key, member)| (key.decode(), member));
                let mut members: Vec<_> = members.filter(|(key, _)| !without.contains(&&**key)).collect();
                if self.sorted {
                    members.sort_by(|a, b| a.0.cmp(&b.0));
                }
                (['{', '}'], members.into_iter().map(|(key, member)| (Some(key), member)).collect())
            }
        };
        out.push(brackets[0]);
        for (position, (key, child)) in children.iter().enumerate() {
            if position > 0 {
                out.push_str(if self.spaced && !self.indented { ", " } else { "," });
            }
            line(depth + 1, out);
            if let Some(key) = key {
                self.append_string(key, out);
                out.push_str(if self.spaced { ": " } else { ":" });
            }
            let holds_names =
                !without.is_empty() && matches!(key.as_deref(), Some("properties" | "$defs" | "definitions"));
            self.append(*child, depth + 1, if holds_names { &[] } else { self.without }, out);
        }
        if !children.is_empty() {
            line(depth, out);
        }
        out.push(brackets[1]);
    }

    fn append_number(self, spelling: &str, out: &mut String) {
        match spelling.parse::<f64>() {
            Ok(number) if spelling.contains(['.', 'e', 'E']) => {
                let text = format!("{number:?}");
                out.push_str(text.strip_suffix(".0").filter(|_| self.whole_numbers).unwrap_or(&text));
            }
            _ => out.push_str(spelling),
        }
    }

    fn append_string(self, text: &str, out: &mut String) {
        let quoted = serde_json::to_string(text).unwrap_or_default();
        if !self.ascii || quoted.is_ascii() {
            return out.push_str(&quoted);
        }
        for character in quoted.chars() {
            if character.is_ascii() {
                out.push(character);
            } else {
                out.extend(character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
            }
        }
    }
}
