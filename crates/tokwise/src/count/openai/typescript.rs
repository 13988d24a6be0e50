//! OpenAI's models read each tool as a TypeScript declaration.

use crate::conversation::{Tool, ToolKind};
use crate::count::Counter;
use crate::count::schema::{Schema, Schemas};
use crate::json::{Json, Style, Text, reread};

/// A reference is not followed again inside itself.
const RECURSION: usize = 1;
const TYPES: &[&str] = &["string", "number", "integer", "boolean", "null", "array", "object"];
const NUMBER_NOTES: &[&str] = &["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"];

pub(in crate::count) fn declaration(tool: &Tool, is_chat: bool, counter: &Counter) -> String {
    let name = tool.name.decode();
    let description = tool.description.decode();
    if tool.kind == ToolKind::Custom {
        counter.has_guessed.set(true);
        let grammar = grammar(tool).decode();
        return format!("{}type {name} = (FREEFORM) => any;", comment(&format!("{description} {grammar}")));
    }
    // Responses makes a tool strict unless told otherwise.
    let is_all_required = !is_chat && !reread(tool.raw, |json| json.get("strict").exists());
    let parameter = reread(tool.schema, |root| {
        let writer = Writer { schemas: Schemas::new(root, RECURSION), is_chat, is_all_required };
        let schema = writer.schemas.root();
        let has_input = !schema.properties().is_empty() || union(&schema).items().next().is_some();
        let text =
            if has_input { format!("_: {}{}", heading(&schema), writer.type_of(&schema)) } else { String::new() };
        counter.has_guessed.set(counter.has_guessed.get() || writer.schemas.is_exhausted());
        text
    });
    format!("{}type {name} = ({parameter}) => any;", comment(&description))
}

/// The grammar of a custom tool's input. It is empty for any other tool.
pub(super) fn grammar<'a>(tool: &Tool<'a>) -> Text<'a> {
    if tool.kind != ToolKind::Custom {
        return Text::default();
    }
    reread(tool.raw, |json| {
        let format = json.get("custom").or(json).get("format");
        format.get("grammar").or(format).get("definition").text().unwrap_or_default()
    })
}

/// Each line is trimmed, and a blank one stays as a bare `//`.
pub(super) fn comment(text: &str) -> String {
    text.trim().lines().map(|line| format!("// {}", line.trim()).trim_end().to_owned() + "\n").collect()
}

fn heading(schema: &Schema) -> String {
    let [title, description] = ["title", "description"].map(|keyword| comment(&schema.get(keyword).word()));
    let gap = if title.is_empty() || description.is_empty() { "" } else { "//\n" };
    let examples: String =
        schema.get("examples").items().map(|each| format!("// - {}\n", Style::COMPACT.write(each))).collect();
    format!("{title}{gap}{description}{}{examples}", if examples.is_empty() { "" } else { "// Examples:\n" })
}

/// Such as `minimum: 1`. A keyword shows only on its own type.
fn bounds(schema: &Schema, kind: &str) -> Vec<String> {
    let keywords = match kind {
        "number" | "integer" => NUMBER_NOTES,
        "string" => &["minLength", "maxLength", "pattern", "format"],
        "array" => &["minItems", "maxItems"],
        _ => &[],
    };
    keywords.iter().filter_map(|keyword| note(schema, keyword)).collect()
}

fn note(schema: &Schema, keyword: &str) -> Option<String> {
    let value = schema.stated(keyword)?;
    Some(if keyword == "pattern" {
        format!("pattern: /{}/", value.word())
    } else {
        format!("{keyword}: {}", Style::COMPACT.write(value))
    })
}

fn union<'d, 'a>(schema: &Schema<'d, 'a>) -> Json<'d, 'a> {
    schema.get("anyOf").or(schema.get("oneOf"))
}

/// A type with the comments above and after it.
struct Member {
    above: String,
    text: String,
    after: String,
}

impl Member {
    /// Notes follow a type of one line, and precede a longer one.
    fn new(above: String, text: String, notes: Vec<String>) -> Self {
        let notes = notes.join(", ");
        if notes.is_empty() {
            Self { above, text, after: String::new() }
        } else if text.contains('\n') {
            Self { above: format!("{above}// {notes}\n"), text, after: String::new() }
        } else {
            Self { above, text, after: format!(" // {notes}") }
        }
    }

    /// Whatever holds no comment is written on one line.
    fn is_plain(&self) -> bool {
        self.above.is_empty() && self.after.is_empty() && !self.text.contains('\n')
    }
}

fn on_one_line(members: &[Member], separator: &str) -> Option<String> {
    let texts: Vec<&str> = members.iter().map(|member| member.text.as_str()).collect();
    members.iter().all(Member::is_plain).then(|| texts.join(separator))
}

struct Writer<'d, 'a> {
    schemas: Schemas<'d, 'a>,
    is_chat: bool,
    is_all_required: bool,
}

impl<'d, 'a> Writer<'d, 'a> {
    fn member(&self, parent: &Schema, json: Json<'d, 'a>) -> Member {
        let schema = self.schemas.child(parent, json);
        let mut text = self.type_of(&schema);
        if schema.get("nullable").is_true() && !text.contains("null") {
            text.push_str(" | null");
        }
        let notes = note(&schema, "default").into_iter().chain(bounds(&schema, &schema.get("type").word()));
        Member::new(heading(&schema), text, notes.collect())
    }

    fn type_of(&self, schema: &Schema<'d, 'a>) -> String {
        // Only real types, each once: one that is listed twice would double the work at each level.
        let mut kinds = Vec::new();
        for kind in schema.get("type").items().map(Json::word) {
            if TYPES.contains(&&*kind) && !kinds.contains(&kind) {
                kinds.push(kind);
            }
        }
        let members: Vec<Member> = if kinds.is_empty() {
            union(schema).items().map(|variant| self.member(schema, variant)).collect()
        } else {
            // On Chat each type of a list repeats the description.
            let above = if self.is_chat { comment(&schema.get("description").word()) } else { String::new() };
            kinds
                .iter()
                .map(|kind| Member::new(above.clone(), self.single(schema, kind), bounds(schema, kind)))
                .collect()
        };
        if members.is_empty() {
            return self.single(schema, &schema.get("type").word());
        }
        on_one_line(&members, " | ").unwrap_or_else(|| {
            let lines = members.iter().map(|Member { above, text, after }| format!("{above} | {text}{after}\n"));
            format!("\n{}", lines.collect::<String>())
        })
    }

    fn single(&self, schema: &Schema<'d, 'a>, kind: &str) -> String {
        let values = schema.get("enum").items().filter(|value| value.exists() || kind.is_empty());
        let values: Vec<String> = values.map(|value| Style::COMPACT.write(value)).collect();
        if kind == "null" {
            return kind.into();
        }
        if let Some(constant) = schema.stated("const") {
            return Style::COMPACT.write(constant);
        }
        if !values.is_empty() {
            return values.join(" | ");
        }
        match kind {
            "array" => self.array(schema),
            "object" | "" if !schema.properties().is_empty() => self.object(schema),
            "integer" => "number".into(),
            "" => "any".into(),
            _ => kind.into(),
        }
    }

    fn array(&self, schema: &Schema<'d, 'a>) -> String {
        let item = self.member(schema, schema.get("items"));
        if !item.is_plain() {
            format!("Array<\n{}{}{}\n>", item.above, item.text, item.after)
        } else if item.text.chars().all(char::is_alphabetic) {
            format!("{}[]", item.text)
        } else {
            format!("Array<{}>", item.text)
        }
    }

    fn object(&self, schema: &Schema<'d, 'a>) -> String {
        let required = schema.required();
        let field = |(key, json): (std::borrow::Cow<str>, Json<'d, 'a>)| {
            let member = self.member(schema, json);
            let mark = if self.is_all_required || required.contains(&key) { "" } else { "?" };
            let space = if member.text.starts_with('\n') { "" } else { " " };
            Member { text: format!("{key}{mark}:{space}{}", member.text), ..member }
        };
        let members: Vec<Member> = schema.properties().into_iter().map(field).collect();
        on_one_line(&members, ", ").map(|line| format!("{{ {line} }}")).unwrap_or_else(|| {
            let lines = members.iter().map(|Member { above, text, after }| format!("{above}{text},{after}\n"));
            format!("{{\n{}}}", lines.collect::<String>())
        })
    }
}
