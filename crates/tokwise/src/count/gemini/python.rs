//! Gemini 2.5 reads each tool as a Python stub, behind a dataclass for each object that has properties.

use super::shape::{NUMBERS, Shape};
use crate::json::{Json, Kind};

/// Class names grow with each level, so a key adds only this many bytes to them.
const LONGEST_KEY_IN_CLASS_NAME: usize = 64;

pub(super) fn stub(name: &str, description: &str, parameters: &Shape) -> String {
    let mut classes = String::new();
    let fields: String =
        fields(parameters, &pascal_case(name), &mut classes).iter().map(|field| format!("    {field},\n")).collect();
    format!("{classes}def {name}(\n{fields}) -> dict:\n{}\n", docstring(description, "Args", parameters))
}

pub(super) fn call(name: &str, arguments: Json) -> String {
    let arguments: Vec<String> =
        arguments.members().map(|(key, json)| format!("{} = {}", key.decode(), value(json))).collect();
    format!("print(default_api.{name}({}))", arguments.join(", "))
}

pub(super) fn result(name: &str, response: Json) -> String {
    format!("{{\"{name}_response\": {}}}", value(response))
}

fn value(json: Json) -> String {
    NUMBERS.write(json).replace('\'', "\\'")
}

struct Property<'s, 'd, 'a> {
    key: &'s str,
    shape: &'s Shape<'d, 'a>,
    is_required: bool,
}

fn required_first<'s, 'd, 'a>(object: &'s Shape<'d, 'a>) -> impl Iterator<Item = Property<'s, 'd, 'a>> {
    let all = object.properties.iter().map(|(key, shape)| Property {
        key,
        shape,
        is_required: object.required.contains(key),
    });
    all.clone().filter(|property| property.is_required).chain(all.filter(|property| !property.is_required))
}

fn fields(object: &Shape, owner: &str, classes: &mut String) -> Vec<String> {
    let field = |Property { key, shape, is_required }| {
        let kind = type_of(shape, &format!("{owner}{}", pascal_case(key)), classes);
        let default = shape.keyword("default").and_then(Json::some).map(literal);
        if !is_required {
            return format!("{key}: {kind} | None = {}", default.as_deref().unwrap_or("None"));
        }
        match default {
            Some(default) => format!("{key}: {kind} = {default}"),
            None => format!("{key}: {kind}"),
        }
    };
    required_first(object).map(field).collect()
}

fn type_of(shape: &Shape, name: &str, classes: &mut String) -> String {
    if !shape.any_of.is_empty() {
        return shape.any_of.iter().map(|member| type_of(member, name, classes)).collect::<Vec<_>>().join(" | ");
    }
    if !shape.values.is_empty() {
        return format!("Literal[{}]", shape.values.iter().map(|value| quoted(value)).collect::<Vec<_>>().join(", "));
    }
    if let Some(items) = &shape.items {
        return format!("list[{}]", type_of(items, name, classes));
    }
    if !shape.properties.is_empty() {
        let fields: String = fields(shape, name, classes).iter().map(|field| format!("  {field}\n")).collect();
        let docstring = docstring(&shape.description(), "Attributes", shape);
        classes.push_str(&format!("@dataclasses.dataclass(kw_only=True)\nclass {name}:\n{docstring}{fields}\n"));
        return name.to_owned();
    }
    let word = match shape.kind.as_deref() {
        Some("STRING") => "str",
        Some("INTEGER") => "int",
        Some("NUMBER") => "float",
        Some("BOOLEAN") => "bool",
        Some("NULL") => "None",
        Some("OBJECT") => "dict",
        Some("ARRAY") => "list",
        _ => "Any",
    };
    word.to_owned()
}

fn docstring(text: &str, heading: &str, shape: &Shape) -> String {
    let line =
        |property: Property| format!("    {}: {}\n", property.key, indented(&property.shape.description(), "      "));
    format!(
        "  \"\"\"{}\n\n  {heading}:\n{}  \"\"\"\n",
        indented(text, "  "),
        required_first(shape).map(line).collect::<String>()
    )
}

fn indented(text: &str, indent: &str) -> String {
    let lines = text
        .split('\n')
        .enumerate()
        .map(|(n, line)| if n == 0 || line.is_empty() { line.to_owned() } else { format!("{indent}{line}") });
    lines.collect::<Vec<_>>().join("\n")
}

fn pascal_case(name: &str) -> String {
    let word = |word: &str| {
        word.chars()
            .take(1)
            .flat_map(char::to_uppercase)
            .chain(word.chars().skip(1).flat_map(char::to_lowercase))
            .collect::<String>()
    };
    name[..name.floor_char_boundary(LONGEST_KEY_IN_CLASS_NAME)].split('_').map(word).collect()
}

/// A value as Python's `repr` writes it.
fn literal(json: Json) -> String {
    match json.kind() {
        Kind::Null => "None".into(),
        Kind::Bool => if json.is_true() { "True" } else { "False" }.into(),
        Kind::Number => json.raw().into(),
        Kind::String => quoted(&json.word()),
        Kind::Array => format!("[{}]", json.items().map(literal).collect::<Vec<_>>().join(", ")),
        Kind::Object => {
            let members = json.members().map(|(key, member)| format!("{}: {}", quoted(&key.decode()), literal(member)));
            format!("{{{}}}", members.collect::<Vec<_>>().join(", "))
        }
    }
}

fn quoted(text: &str) -> String {
    let quote = if text.contains('\'') { '"' } else { '\'' };
    format!("{quote}{}{quote}", text.replace('\\', "\\\\").replace('\n', "\\n"))
}
