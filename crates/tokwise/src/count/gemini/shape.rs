//! A schema as Gemini's own `Schema` message holds it. What that has no field for is lost.

use std::borrow::Cow;
use std::collections::HashSet;

use crate::count::schema::{Schema, Schemas};
use crate::json::{Json, Kind, Style};
use crate::request::gemini::field;

/// A reference to itself is unrolled this often.
const RECURSION: usize = 5;
const KEPT: &[&str] = &[
    "description",
    "required",
    "title",
    "nullable",
    "format",
    "propertyOrdering",
    "minimum",
    "maximum",
    "minItems",
    "maxItems",
    "minLength",
    "maxLength",
    "minProperties",
    "maxProperties",
    "pattern",
    "example",
];
pub(super) const NUMBERS: Style = Style { whole_numbers: true, ..Style::SPACED };

#[derive(Default)]
pub(super) struct Shape<'d, 'a> {
    /// In capitals.
    pub kind: Option<String>,
    /// The keywords that pass through as they are.
    pub keywords: Vec<(&'static str, Json<'d, 'a>)>,
    /// These two keywords come from the conversion of a JSON Schema.
    pub is_nullable: bool,
    pub has_enum_format: bool,
    pub values: Vec<String>,
    pub properties: Vec<(Cow<'a, str>, Shape<'d, 'a>)>,
    pub required: HashSet<Cow<'a, str>>,
    pub items: Option<Box<Shape<'d, 'a>>>,
    pub any_of: Vec<Shape<'d, 'a>>,
}

/// The language in which a declaration gives a schema.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Dialect {
    /// Gemini's own, as in the field `parameters`.
    Own,
    /// As in the field `parametersJsonSchema`.
    JsonSchema,
}

impl Dialect {
    /// A schema is in Gemini's own language if the field for that is there.
    pub fn of_own_field(json: Json) -> Self {
        if json.exists() { Self::Own } else { Self::JsonSchema }
    }
}

pub(super) struct Converted<'d, 'a> {
    pub shape: Shape<'d, 'a>,
    /// References had to be left out.
    pub is_cut: bool,
}

impl<'d, 'a> Shape<'d, 'a> {
    pub fn of(root: Json<'d, 'a>, dialect: Dialect) -> Converted<'d, 'a> {
        let schemas = Schemas::new(root, RECURSION);
        let shape = Self::convert(&schemas, &schemas.root(), dialect);
        Converted { shape, is_cut: schemas.is_exhausted() }
    }

    fn convert(schemas: &Schemas<'d, 'a>, schema: &Schema<'d, 'a>, dialect: Dialect) -> Self {
        if schema.is_cut {
            return Self { kind: Some("OBJECT".into()), ..Self::default() };
        }
        let is_json_schema = dialect == Dialect::JsonSchema;
        let child = |json| Self::convert(schemas, &schemas.child(schema, json), dialect);
        let filled = |keyword: &str| schema.find(|layer| field(layer, keyword)).filter(|value| !is_empty(*value));
        let kept = KEPT.iter().filter(|keyword| !is_json_schema || **keyword != "title");
        let default = schema.stated("default").filter(|value| is_json_schema || value.exists());
        let spelled = |value: Json| value.str().map_or_else(|| NUMBERS.write(value), Into::into);

        let mut kinds: Vec<String> = schema.get("type").one_or_many().map(|kind| kind.word().to_uppercase()).collect();
        let is_nullable = kinds.len() > 1 && kinds.iter().any(|kind| kind == "NULL");
        kinds.retain(|kind| !is_nullable || kind != "NULL");
        let kind = if kinds.len() == 1 { kinds.pop() } else { None };
        let variants = filled("anyOf").or(filled("oneOf")).into_iter().flat_map(Json::items).map(child);
        Self {
            kind,
            keywords: kept
                .filter_map(|keyword| Some((*keyword, filled(keyword)?)))
                .chain(default.map(|value| ("default", value)))
                .collect(),
            is_nullable,
            has_enum_format: is_json_schema && filled("enum").is_some(),
            values: schema.get("enum").items().map(spelled).collect(),
            properties: schema.properties().into_iter().map(|(key, json)| (key, child(json))).collect(),
            required: schema.required(),
            items: filled("items").map(|json| Box::new(child(json))),
            any_of: kinds
                .into_iter()
                .map(|kind| Self { kind: Some(kind), ..Self::default() })
                .chain(variants)
                .collect(),
        }
    }

    pub fn keyword(&self, name: &str) -> Option<Json<'d, 'a>> {
        self.keywords.iter().find(|(keyword, _)| *keyword == name).map(|(_, value)| *value)
    }

    pub fn description(&self) -> Cow<'a, str> {
        self.keyword("description").map(Json::word).unwrap_or_default()
    }
}

fn is_empty(value: Json) -> bool {
    match value.kind() {
        Kind::Array => value.items().next().is_none(),
        Kind::Object => value.members().next().is_none(),
        _ => matches!(value.raw(), "null" | "false" | "\"\""),
    }
}
