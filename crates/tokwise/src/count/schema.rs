//! Walks a JSON Schema with its references inlined, in bounded time.

use std::borrow::Cow;
use std::cell::Cell;
use std::collections::{HashMap, HashSet};

use crate::json::{Json, Kind, reread};

/// Inlining may multiply a schema's bytes by this much. Real schemas stay far below; hostile ones double at each level.
const MOST_GROWTH: usize = 32;
const LEAST_BUDGET: usize = 64 << 10;
const DEEPEST: usize = 64;
/// Each open reference also deepens the recursion of whoever walks the schema.
const MOST_OPEN_REFERENCES: usize = 16;

/// The schema in a request's response format. Converse holds it as a string of JSON.
pub(super) fn in_format(format: &str) -> Cow<'_, str> {
    reread(format, |json| json.get("schema").str().unwrap_or(json.get("schema").or(json).raw().into()))
}

pub(super) struct Schemas<'d, 'a> {
    root: Json<'d, 'a>,
    definitions: HashMap<String, Json<'d, 'a>>,
    /// How often a reference may be open at once.
    recursion: usize,
    budget: Cell<usize>,
}

/// A schema with its `$ref` and `allOf` merged in. Its own keywords win.
#[derive(Clone)]
pub(super) struct Schema<'d, 'a> {
    /// Weakest first.
    layers: Vec<Json<'d, 'a>>,
    /// Where the references that led here point.
    open: Vec<usize>,
    /// It is a reference that was not followed.
    pub is_cut: bool,
}

impl<'d, 'a> Schemas<'d, 'a> {
    pub fn new(root: Json<'d, 'a>, recursion: usize) -> Self {
        let group = |name: &'static str| {
            root.get(name).members().map(move |(key, value)| (format!("#/{name}/{}", key.decode()), value))
        };
        let definitions = ["$defs", "definitions"].into_iter().flat_map(group).collect();
        Self { root, definitions, recursion, budget: (LEAST_BUDGET + MOST_GROWTH * root.raw().len()).into() }
    }

    pub fn root(&self) -> Schema<'d, 'a> {
        self.resolve(self.root, vec![self.root.span().start])
    }

    pub fn child(&self, parent: &Schema, json: Json<'d, 'a>) -> Schema<'d, 'a> {
        self.resolve(json, parent.open.clone())
    }

    /// Whether references were left out to stay within the bound.
    pub fn is_exhausted(&self) -> bool {
        self.budget.get() == 0
    }

    fn resolve(&self, json: Json<'d, 'a>, open: Vec<usize>) -> Schema<'d, 'a> {
        let mut schema = Schema { layers: Vec::new(), open, is_cut: false };
        self.merge(json, &mut schema, 0);
        schema
    }

    fn merge(&self, json: Json<'d, 'a>, schema: &mut Schema<'d, 'a>, depth: usize) {
        if let Some(target) = json.get("$ref").str().and_then(|reference| self.target(&reference)) {
            let place = target.span().start;
            let is_too_deep = schema.open.len() >= MOST_OPEN_REFERENCES || depth >= DEEPEST;
            self.spend(if is_too_deep { usize::MAX } else { target.raw().len() });
            if self.is_exhausted() || schema.open.iter().filter(|&&open| open == place).count() >= self.recursion {
                schema.is_cut = true;
            } else {
                schema.open.push(place);
                self.merge(target, schema, depth + 1);
            }
        }
        json.get("allOf").items().filter(|_| depth < DEEPEST).for_each(|part| self.merge(part, schema, depth + 1));
        schema.layers.push(json);
    }

    fn spend(&self, bytes: usize) {
        self.budget.set(self.budget.get().saturating_sub(bytes));
    }

    fn target(&self, reference: &str) -> Option<Json<'d, 'a>> {
        if let Some(defined) = self.definitions.get(reference) {
            return Some(*defined);
        }
        let step = |at: Json<'d, 'a>, key: &str| {
            self.spend(at.members().count() + at.items().count());
            key.parse().ok().and_then(|index| at.items().nth(index)).unwrap_or_else(|| at.get(key))
        };
        let steps = reference.strip_prefix('#').filter(|_| !self.is_exhausted())?.split('/').skip(1);
        Some(steps.fold(self.root, step)).filter(|target| target.kind() == Kind::Object)
    }
}

impl<'d, 'a> Schema<'d, 'a> {
    /// A keyword's value, which may be a stated null.
    pub fn stated(&self, keyword: &str) -> Option<Json<'d, 'a>> {
        self.find(|layer| layer.get(keyword))
    }

    pub fn find(&self, keyword: impl Fn(Json<'d, 'a>) -> Json<'d, 'a>) -> Option<Json<'d, 'a>> {
        self.layers.iter().rev().map(|layer| keyword(*layer)).find(|value| !value.raw().is_empty())
    }

    pub fn get(&self, keyword: &str) -> Json<'d, 'a> {
        self.stated(keyword).unwrap_or(self.layers[0].absent())
    }

    pub fn properties(&self) -> Vec<(Cow<'a, str>, Json<'d, 'a>)> {
        let members = self.layers.iter().flat_map(|layer| layer.get("properties").members());
        members.map(|(key, value)| (key.decode(), value)).collect()
    }

    pub fn required(&self) -> HashSet<Cow<'a, str>> {
        self.layers.iter().flat_map(|layer| layer.get("required").items()).filter_map(Json::str).collect()
    }
}
