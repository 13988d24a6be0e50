//! One model of the three vendors, or of a user's file.

use super::Model;
use super::names::Key;
use super::unread::{TESTED, Unread};
use crate::Api;

#[derive(Clone, Debug)]
pub(super) struct Listed {
    /// A built-in model's names, with a tab between two.
    names: &'static str,
    model: Unread<Model>,
    /// A user's model whose name tells no family takes what is not stated from the request's API.
    by_api: Vec<(Api, Model)>,
    pub stated: Stated,
    /// The built-in model whose terms a user's model has on each host.
    pub like: Option<String>,
}

/// What a user's file says of a model, which then holds on every host.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Stated {
    pub prices: bool,
    pub limits: bool,
}

impl Listed {
    pub fn built_in(line: &'static str) -> Self {
        let json = memchr::memrchr(b'\t', line.as_bytes()).expect(TESTED) + 1;
        let model = Unread::new(&line[json..]);
        Self { names: &line[..json - 1], model, by_api: Vec::new(), stated: Stated::default(), like: None }
    }

    pub fn own(model: Model, by_api: Vec<(Api, Model)>, stated: Stated, like: Option<String>) -> Self {
        Self { names: "", model: Unread::of(model), by_api, stated, like }
    }

    pub fn is_users(&self) -> bool {
        self.names.is_empty()
    }

    pub fn model(&self) -> &Model {
        self.model.get()
    }

    pub fn model_on(&self, api: Option<Api>) -> &Model {
        self.by_api.iter().find(|(each, _)| Some(*each) == api).map_or_else(|| self.model(), |(_, model)| model)
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        let users = self.is_users().then(|| self.model()).into_iter();
        let users = users.flat_map(|model| model.aliases.iter().chain([&model.name])).map(String::as_str);
        self.names.split_terminator('\t').chain(users)
    }

    pub fn is_named(&self, name: &str) -> bool {
        self.names().any(|own| own.eq_ignore_ascii_case(name))
    }

    /// How well its nearest name fits a key. A user's entry under one host's spelling is for that spelling alone.
    pub fn distance(&self, key: &Key) -> Option<u8> {
        let is_plain = |name: &&str| !self.is_users() || Key::is_of_whole(name);
        self.names().filter(is_plain).filter_map(|name| key.distance(name)).min()
    }
}
