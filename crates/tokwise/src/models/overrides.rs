//! A user's TOML file of models.

use std::collections::BTreeMap;
use std::sync::Arc;

use rust_decimal::Decimal;
use serde::Deserialize;

use super::listed::Stated;
use super::{Catalogue, Listed, Model, Prices, Rates};
use crate::{Api, Error, Result};

/// Of models that are each `like` the next.
const LONGEST_CHAIN: usize = 16;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default)]
    models: BTreeMap<String, Entry>,
    #[serde(default)]
    kept_tools: BTreeMap<String, Vec<String>>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    like: Option<String>,
    #[serde(default)]
    aliases: Vec<String>,
    window: Option<std::num::NonZeroU64>,
    input_limit: Option<u64>,
    output_must_fit: Option<bool>,
    image_limit: Option<u64>,
    image_rule: Option<String>,
    tokenizer: Option<String>,
    framing: Option<String>,
    prefix_bound: Option<bool>,
    caching: Option<String>,
    cache_minimum: Option<u64>,
    cache_lifetime: Option<u64>,
    prices: Option<EntryPrices>,
    long_context_above: Option<u64>,
    long_context_prices: Option<EntryPrices>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct EntryPrices {
    input: Option<Decimal>,
    output: Option<Decimal>,
    cache_read: Option<Decimal>,
    cache_write: Option<Decimal>,
    cache_write_long: Option<Decimal>,
}

impl Catalogue {
    /// This catalogue with the `[models.NAME]` and `[kept_tools]` tables of a TOML text laid over it.
    ///
    /// # Errors
    /// If the text is not TOML, or has an unknown key or a value that cannot be used.
    pub fn with_overrides(&self, toml: &str) -> Result<Self> {
        let file: File = toml::from_str(toml).map_err(|error| {
            let line =
                error.span().map_or(1, |span| 1 + toml.bytes().take(span.start).filter(|&byte| byte == b'\n').count());
            let is_split_name = toml.lines().nth(line - 1).is_some_and(|text| text.contains("[models."));
            let hint = if is_split_name { r#"; quote a name that holds a dot, as in [models."gpt-4.1"]"# } else { "" };
            Error::Catalogue(format!("line {line}: {}{hint}", error.message()))
        })?;
        let mut catalogue = self.clone();
        Arc::make_mut(&mut catalogue.0).kept_tools.extend(file.kept_tools);
        // A model comes after the one of the file that it is `like`.
        let relatives = |entry| {
            let relative = |entry: &&Entry| file.models.get(entry.like.as_ref()?);
            std::iter::successors(Some(entry), relative).take(LONGEST_CHAIN).filter(|each| each.like.is_some()).count()
        };
        let mut entries: Vec<_> = file.models.iter().collect();
        entries.sort_by_cached_key(|(_, entry)| relatives(*entry));
        for (name, entry) in entries {
            let laid_over = |api: Option<Api>| {
                let model = catalogue.laid_over(name, entry.clone(), api);
                model.map_err(|cause| Error::Catalogue(format!("models.{name:?}: {cause}")))
            };
            let by_api = Api::ALL.iter().map(|&api| Ok((api, laid_over(Some(api))?))).collect::<Result<_>>()?;
            let model = laid_over(None)?;
            // A relative from the user's own file, or in one host's spelling, has settled the terms for every host.
            let like = entry.like.clone().filter(|like| model.host.is_none() && !catalogue.is_users(like));
            let is_settled = entry.like.is_some() && like.is_none();
            let stated = Stated {
                prices: entry.states_prices() || is_settled,
                limits: entry.window.is_some() || entry.input_limit.is_some() || is_settled,
            };
            let models = &mut Arc::make_mut(&mut catalogue.0).models;
            models.retain(|other| other.model().name != model.name);
            // First, so that the user's aliases win.
            models.insert(0, Listed::own(model, by_api, stated, like));
        }
        Ok(catalogue)
    }

    fn laid_over(&self, name: &str, entry: Entry, api: Option<Api>) -> Result<Model, String> {
        let renamed = |relative: &Model| Model { name: name.to_owned(), aliases: Vec::new(), ..relative.clone() };
        let find = |name: &str| self.find_for(None, name, api);
        let is_own_name =
            |model: &Model| model.aliases.iter().chain([&model.name]).any(|own| own.eq_ignore_ascii_case(name));
        let mut model = match (&entry.like, find(name)) {
            (Some(like), _) => {
                renamed(&*find(like).ok_or_else(|| format!("`like` names {like:?}, which is not listed"))?)
            }
            // A host's spelling is a model of its own, so that it can have the host's prices.
            (None, Some(listed)) if !is_own_name(&listed) => renamed(&listed),
            (None, Some(listed)) => listed.into_owned(),
            (None, None) => renamed(&self.unlisted(name, api)),
        };
        let states_prices = entry.states_prices();
        check_name("framing", entry.framing.as_ref(), &self.0.framings)?;
        check_name("caching", entry.caching.as_ref(), &self.0.cache_rules)?;
        check_name("image_rule", entry.image_rule.as_ref(), &self.0.image_rules)?;
        model.aliases.extend(entry.aliases);
        if let Some(window) = entry.window {
            (model.window, model.input_limit) = (Some(window.get()), None);
        }
        if let Some(tokenizer) = entry.tokenizer {
            (model.tokenizer, model.tokenizer_is_assumed) = (tokenizer, false);
        }
        if states_prices {
            model.serving.has_own_prices = true;
            model.off_peak.clear();
            let old = model.prices_on(self.date()).cloned().unwrap_or_default();
            let long = entry.long_context_prices.map(|prices| prices.laid_over(old.long_context.unwrap_or_default()));
            model.prices = vec![Prices {
                from: None,
                rates: entry.prices.map_or(Ok(old.rates), |prices| prices.laid_over(old.rates))?,
                long_context_above: entry.long_context_above.or(old.long_context_above),
                long_context: long.transpose()?.or(old.long_context),
                services: BTreeMap::new(),
            }];
            if model.prices[0].long_context_above.is_some() != model.prices[0].long_context.is_some() {
                return Err("`long_context_above` and `long_context_prices` go together".into());
            }
        }
        Ok(Model {
            input_limit: entry.input_limit.or(model.input_limit),
            output_must_fit: entry.output_must_fit.unwrap_or(model.output_must_fit),
            image_limit: entry.image_limit.or(model.image_limit),
            image_rule: entry.image_rule.or(model.image_rule),
            framing: entry.framing.unwrap_or(model.framing),
            prefix_bound: entry.prefix_bound.unwrap_or(model.prefix_bound),
            caching: entry.caching.unwrap_or(model.caching),
            cache_minimum: entry.cache_minimum.or(model.cache_minimum),
            cache_lifetime: entry.cache_lifetime.or(model.cache_lifetime),
            ..model
        })
    }
}

impl Entry {
    fn states_prices(&self) -> bool {
        self.prices.is_some() || self.long_context_prices.is_some() || self.long_context_above.is_some()
    }
}

impl EntryPrices {
    fn laid_over(self, old: Rates) -> Result<Rates, String> {
        let given = [self.input, self.output, self.cache_read, self.cache_write, self.cache_write_long];
        if given.into_iter().flatten().any(|price| price.is_sign_negative() || price > Decimal::from(1_000_000)) {
            return Err("a price is in dollars per million tokens, from 0 to 1,000,000".into());
        }
        let Self { input, output, cache_read, cache_write, cache_write_long } = self;
        Ok(Rates { input, output, cache_read, cache_write, cache_write_long }.or(old))
    }
}

fn check_name<T>(key: &str, name: Option<&String>, known: &BTreeMap<String, T>) -> Result<(), String> {
    match name.filter(|name| !known.contains_key(*name)) {
        Some(name) => {
            Err(format!("{key} {name:?} is none of {}", known.keys().cloned().collect::<Vec<_>>().join(", ")))
        }
        None => Ok(()),
    }
}
