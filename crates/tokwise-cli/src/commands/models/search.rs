//! Finds models by a name, or by words in their names.

use tokwise::{Catalogue, Host, Model};

pub struct Found {
    /// The name and the host under which it was found, which a request would use.
    pub name: String,
    pub place: Option<String>,
    pub model: Model,
}

/// Where to look.
#[derive(Clone, Copy)]
pub enum Scope<'h> {
    /// The three vendors and the user's file, and the other hosts only where those have nothing.
    VendorsFirst,
    Host(&'h str),
    Everywhere,
}

/// The one model that is so named, or else all whose names hold each word of `wanted`.
pub fn search(catalogue: &Catalogue, wanted: &str, scope: Scope) -> Vec<Found> {
    let named = |place: Option<&str>| {
        let model = catalogue.find_on(place, wanted).filter(|_| !wanted.contains(' '))?.into_owned();
        Some(vec![Found { name: wanted.into(), place: place.map(Into::into), model }])
    };
    let words: Vec<String> = wanted.split_whitespace().map(plain_form).collect();
    let matching = |place: Option<&str>| {
        let is_match = |name: &String| words.iter().all(|word| plain_form(name).contains(word));
        let models: Vec<Model> = match place.filter(|place| !Host::named(place).is_some_and(Host::is_vendor)) {
            Some(place) => catalogue.models_on(place).collect(),
            None => {
                catalogue.models().filter(|model| place.is_none_or(|place| is_made_by(model, place))).cloned().collect()
            }
        };
        let models = models.into_iter().filter(|model| model.aliases.iter().chain([&model.name]).any(is_match));
        models.map(|model| Found { name: model.name.clone(), place: place.map(Into::into), model }).collect::<Vec<_>>()
    };
    let on_other_hosts = || {
        let others = Host::all().iter().filter(|host| !host.is_vendor());
        others.flat_map(|host| matching(Some(&host.name))).collect::<Vec<_>>()
    };
    match scope {
        Scope::Host(host) => named(Some(host)).unwrap_or_else(|| matching(Some(host))),
        Scope::Everywhere => matching(None).into_iter().chain(on_other_hosts()).collect(),
        Scope::VendorsFirst => {
            let of_vendors = named(None).unwrap_or_else(|| matching(None));
            if of_vendors.is_empty() { on_other_hosts() } else { of_vendors }
        }
    }
}

/// Hosts write a version with a dot or with a dash.
fn plain_form(name: &str) -> String {
    name.to_lowercase().replace('.', "-")
}

fn is_made_by(model: &Model, host: &str) -> bool {
    Host::named(host).is_some_and(|host| host.name == model.vendor)
}
