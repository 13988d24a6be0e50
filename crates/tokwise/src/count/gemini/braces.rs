//! Gemini 3 reads tools, calls and results as braces with sorted bare keys, and strings between special tokens.

use std::borrow::Cow;

use super::shape::{NUMBERS, Shape};
use crate::count::Counter;
use crate::json::{Json, Kind};

/// The special tokens that open and close a declaration, a call or a response.
const BLOCK_TAGS: i64 = 2;
/// The special tokens around a string.
const QUOTES: i64 = 2;

/// Counts the notation as it is written. A special token never merges, so the text between two counts alone.
pub(super) struct Braces<'c> {
    counter: &'c Counter,
    since_last_token: String,
    tokens: i64,
}

pub(super) enum Value<'s, 'd, 'a> {
    Json(Json<'d, 'a>),
    Word(&'static str),
    Text(&'s str),
    Shape(&'s Shape<'d, 'a>),
    List(Vec<Value<'s, 'd, 'a>>),
    Object(Vec<(Cow<'s, str>, Value<'s, 'd, 'a>)>),
}

impl<'c> Braces<'c> {
    /// The tokens of `label:name{…}`, with the two that open and close it.
    pub fn count(counter: &'c Counter, label: &str, name: &str, value: Value) -> i64 {
        let mut braces = Self { counter, since_last_token: format!("{label}:{name}"), tokens: BLOCK_TAGS };
        braces.write(value);
        braces.tokens + counter.fresh(&braces.since_last_token)
    }

    fn write(&mut self, value: Value) {
        match value {
            Value::Word(word) => self.since_last_token.push_str(word),
            Value::Text(text) => {
                self.tokens += self.counter.fresh(&self.since_last_token) + self.counter.fresh(text) + QUOTES;
                self.since_last_token.clear();
            }
            Value::List(items) => self.sequence('[', items.into_iter().map(|item| (None, item)), ']'),
            Value::Object(mut members) => {
                members.sort_by(|(key, _), (other_key, _)| key.cmp(other_key));
                self.sequence('{', members.into_iter().map(|(key, member)| (Some(key), member)), '}');
            }
            Value::Shape(shape) => self.write(fields(shape)),
            Value::Json(json) => match json.kind() {
                Kind::String => self.write(Value::Text(&json.word())),
                Kind::Array => self.write(Value::List(json.items().map(Value::Json).collect())),
                Kind::Object => self.write(Value::Object(
                    json.members().map(|(key, member)| (key.decode(), Value::Json(member))).collect(),
                )),
                _ => self.since_last_token.push_str(&NUMBERS.write(json)),
            },
        }
    }

    fn sequence<'s, 'd, 'a>(
        &mut self,
        open: char,
        members: impl Iterator<Item = (Option<Cow<'s, str>>, Value<'s, 'd, 'a>)>,
        close: char,
    ) where
        'a: 'd,
        'd: 's,
    {
        self.since_last_token.push(open);
        for (position, (key, member)) in members.enumerate() {
            self.since_last_token.push_str(if position > 0 { "," } else { "" });
            self.since_last_token.extend(key.iter().flat_map(|key| [key, ":"]));
            self.write(member);
        }
        self.since_last_token.push(close);
    }
}

fn fields<'s, 'd, 'a>(shape: &'s Shape<'d, 'a>) -> Value<'s, 'd, 'a> {
    let properties = shape.properties.iter().map(|(key, property)| (Cow::from(&**key), Value::Shape(property)));
    let own = [
        ("type", shape.kind.as_deref().map(Value::Text)),
        ("nullable", (shape.is_nullable && shape.keyword("nullable").is_none()).then_some(Value::Word("true"))),
        ("format", (shape.has_enum_format && shape.keyword("format").is_none()).then_some(Value::Text("enum"))),
        (
            "enum",
            (!shape.values.is_empty())
                .then(|| Value::List(shape.values.iter().map(|value| Value::Text(value)).collect())),
        ),
        ("properties", (!shape.properties.is_empty()).then(|| Value::Object(properties.collect()))),
        ("items", shape.items.as_deref().map(Value::Shape)),
        ("anyOf", (!shape.any_of.is_empty()).then(|| Value::List(shape.any_of.iter().map(Value::Shape).collect()))),
    ];
    let passed = shape.keywords.iter().map(|&(keyword, json)| (keyword, Some(Value::Json(json))));
    Value::Object(own.into_iter().chain(passed).filter_map(|(key, value)| Some((key.into(), value?))).collect())
}
