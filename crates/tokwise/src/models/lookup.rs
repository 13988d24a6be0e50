//! From a name, a host and an API to the model with the terms that hold for it.

use std::borrow::Cow;

use rust_decimal::Decimal;

use super::asked::Asked;
use super::host::HostKind;
use super::listed::{Listed, Stated};
use super::names::{self, FINE_TUNED, FREE, Key};
use super::offers::Terms;
use super::{Catalogue, Host, Model, Prices, Rates};
use crate::Api;
use crate::usage::BATCH;

/// The factor in `price_factors` that holds wherever a request is kept to one region.
const REGIONAL: &str = "regional";

impl Catalogue {
    /// The model of the three vendors or of the user's file with this name or alias, in any letter case and as
    /// gateways and cloud hosts spell it. It has its vendor's prices; [`find_on`](Self::find_on) gives the host's.
    pub fn find(&self, name: &str) -> Option<&Model> {
        self.in_any_spelling(name).map(Listed::model)
    }

    /// The model with the prices, limits and counting rules of its host, if anybody lists it.
    ///
    /// `host` is a [`Host`]'s name, perhaps with a region behind a slash. Without one, the model's name may tell
    /// the host, as `us.anthropic.claude-opus-4-6-v1` does. Where a host lists no price for a model of the three
    /// vendors, the vendor's stands in.
    pub fn find_on(&self, host: Option<&str>, name: &str) -> Option<Cow<'_, Model>> {
        self.find_for(host, name, None)
    }

    /// The listed model, or else one with its family's newest tokenizer and binding, but no window and no price.
    pub fn resolve(&self, name: Option<&str>, api: Option<Api>) -> Cow<'_, Model> {
        self.resolve_on(None, name, api)
    }

    /// Like [`resolve`](Self::resolve), on a host as [`find_on`](Self::find_on) takes it.
    pub fn resolve_on(&self, host: Option<&str>, name: Option<&str>, api: Option<Api>) -> Cow<'_, Model> {
        let name = name.unwrap_or_default();
        let mut model = self.find_for(host, name, api).unwrap_or_else(|| {
            let asked = Asked::new(host, name);
            // A fine-tuned model reads as its base does, but has prices of its own.
            let base = asked.name.strip_prefix(FINE_TUNED).and_then(|base| self.find(base));
            let tuned =
                base.map(|base| Model { name: asked.name.clone(), aliases: vec![], prices: vec![], ..base.clone() });
            Cow::Owned(self.served(tuned.unwrap_or_else(|| self.unlisted(&asked.name, api)), &asked))
        });
        if api.is_some_and(|api| !api.is_native_to(&model.vendor)) {
            model.to_mut().serving.is_translated = true;
        }
        model
    }

    /// Every model for which a host has terms of its own, under the host's name for it.
    pub fn models_on(&self, host: &str) -> impl Iterator<Item = Model> {
        let asked = Asked::new(Some(host), "");
        let offers = asked.host.into_iter().flat_map(|host| host.offers().all(asked.region.as_deref()));
        let names: std::collections::BTreeSet<&str> = offers.filter_map(|offer| offer.names().next()).collect();
        names.into_iter().filter_map(move |name| {
            let model = self.find_on(Some(host), name)?.into_owned();
            Some(Model { name: name.into(), aliases: Vec::new(), ..model })
        })
    }

    pub(super) fn find_for(&self, host: Option<&str>, name: &str, api: Option<Api>) -> Option<Cow<'_, Model>> {
        let exact = self.named(name);
        if let Some(listed) = exact.filter(|_| host.is_none()) {
            return Some(Cow::Borrowed(listed.model_on(api)));
        }
        let asked = Asked::new(host, name);
        // A user states one host's terms under `HOST/NAME`.
        let for_this_host = asked.host.and_then(|host| self.named(&format!("{}/{}", host.name, asked.name)));
        let listed = for_this_host.or(exact).or_else(|| self.listed(&asked));
        let stated = listed.map(|listed| listed.stated).unwrap_or_default();
        if let Some((listed, like)) = listed.and_then(|listed| Some((listed, listed.like.as_deref()?))) {
            return Some(Cow::Owned(self.served(listed.model_on(api).following(like, &asked, stated), &asked)));
        }
        let listed = listed.map(|listed| listed.model_on(api));
        let offer = asked.offer().or_else(|| asked.makers_offer().filter(|_| listed.is_none()));

        let mut model = match (listed, offer) {
            (Some(model), _) => model.clone(),
            (None, Some(offer)) => Model { name: offer.names().next()?.into(), ..self.unlisted(&asked.name, api) },
            (None, None) => return None,
        };
        if let Some(offer) = offer {
            model.take(offer.terms(), &asked, stated);
        } else if let Some(offer) = asked.offer_by_other_name(&model) {
            // That name may be of an older snapshot, which had a smaller window.
            model.take(offer.terms(), &asked, Stated { limits: true, ..stated });
        }
        if !stated.prices {
            model.price_for(&asked);
        }
        if asked.host.is_some_and(Host::is_local) && !stated.limits {
            (model.window, model.input_limit) = (None, None);
        }
        Some(Cow::Owned(self.served(model, &asked)))
    }

    fn named(&self, name: &str) -> Option<&Listed> {
        self.0.models.iter().find(|listed| listed.is_named(name))
    }

    fn in_any_spelling(&self, name: &str) -> Option<&Listed> {
        self.named(name).or_else(|| self.listed(&Asked::new(None, name)))
    }

    fn listed(&self, asked: &Asked) -> Option<&Listed> {
        let by_key = |name: &str| {
            let key = Key::of(name);
            let fits = self.0.models.iter().filter_map(|listed| Some((listed.distance(&key)?, listed)));
            fits.min_by_key(|(distance, _)| *distance).map(|(_, listed)| listed)
        };
        // Some hosts put their own name or the vendor's before a model's, as in `databricks-claude-opus-5`.
        let name = asked.plainest();
        let behind_a_host = name.split_once('-').filter(|(first, _)| Host::named(first).is_some());
        let by_name = asked.spellings().find_map(|name| self.named(name)).or_else(|| self.named(&names::bare(name)));
        by_name.or_else(|| by_key(name)).or_else(|| by_key(behind_a_host?.1))
    }

    /// Notes the host on a model, and gives it the host's way of counting.
    fn served(&self, mut model: Model, asked: &Asked) -> Model {
        let is_of_the_three = Host::named(&model.vendor).is_some_and(Host::is_vendor);
        let rewrites = |host: &Host| matches!(host.kind, HostKind::Other | HostKind::Local);
        let is_passed_on = asked.host.map_or(names::is_for_a_gateway(&asked.name), rewrites);
        model.serving.is_translated = is_of_the_three && is_passed_on;
        let Some(host) = asked.host else { return model };
        model.host = Some(host.name.clone());
        model.serving.region.clone_from(&asked.region);
        model.serving.has_own_prices |= host.name == model.vendor;
        let special = format!("{}@{}", model.framing, host.name);
        if self.0.framings.contains_key(&special) {
            model.framing = special;
        } else if let Some(framing) = host.framings.get(&model.vendor) {
            model.framing.clone_from(framing);
        }
        model
    }

    /// Whether a name is that of a fine-tuned model, which never costs what its base does.
    pub(crate) fn is_fine_tuned(name: &str) -> bool {
        Asked::new(None, name).name.starts_with(FINE_TUNED)
    }

    /// Whether a name is that of a model in a user's file.
    pub(super) fn is_users(&self, name: &str) -> bool {
        self.in_any_spelling(name).is_some_and(Listed::is_users)
    }

    /// Whether a user's file added the model, rather than overriding a built-in one.
    pub(crate) fn is_added(&self, model: &Model) -> bool {
        self.named(&model.name).is_some() && Self::built_in().named(&model.name).is_none()
    }

    pub(super) fn unlisted(&self, name: &str, api: Option<Api>) -> Model {
        let families = &self.0.families;
        let by_api = || families.iter().find(|family| api.is_some() && family.api == api);
        let family = self.family(name).or_else(by_api).or(families.last()).expect("the catalogue has families");
        Model {
            name: names::bare(name),
            vendor: family.vendor.clone(),
            tokenizer: family.tokenizer.clone(),
            tokenizer_is_assumed: true,
            framing: family.framing.clone(),
            caching: family.caching.clone(),
            prefix_bound: family.prefix_bound,
            output_must_fit: family.output_must_fit,
            ..Model::default()
        }
    }
}

impl Model {
    /// Whether the two are one model, perhaps under two spellings.
    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        let key = |name: &str| Key::of(names::without_variant(name).unwrap_or(name));
        self.name == other.name || key(&self.name) == key(&other.name)
    }

    /// A user's model has the terms that its host has for the built-in model that it is `like`, unless they are stated.
    fn following(&self, like: &str, asked: &Asked, stated: Stated) -> Self {
        let mut model = self.clone();
        let place = asked.place().filter(|_| !asked.host.is_some_and(Host::is_local));
        let Some(relative) = Catalogue::built_in().find_on(place.as_deref(), like) else { return model };
        if !stated.limits {
            (model.window, model.input_limit) = (relative.window, relative.input_limit);
        }
        if !stated.prices {
            let Self { prices, price_factors, off_peak, serving, .. } = relative.into_owned();
            model = Self { prices, price_factors, off_peak, serving, ..model };
        }
        model
    }

    /// Lays a host's terms over the vendor's, but for what the user has stated.
    fn take(&mut self, terms: &Terms, asked: &Asked, stated: Stated) {
        if !stated.limits {
            self.cache_minimum = terms.cache_minimum.or(self.cache_minimum);
            // The lists often round a vendor's window, or give only the input's share of it.
            let is_vendors = |limit: u64| [self.window, self.input_limit].contains(&Some(limit));
            if terms.input_limit.or(terms.window).is_some_and(|limit| !is_vendors(limit)) {
                (self.window, self.input_limit) = (terms.window, terms.input_limit);
            }
        }
        if stated.prices || terms.prices.is_empty() {
            return;
        }
        let vendors = std::mem::replace(&mut self.prices, terms.prices.clone());
        let mut factors = terms.price_factors.clone();
        // A host that asks the vendor's price for input and output is taken to ask it for what its list leaves out.
        for own in &mut self.prices {
            let is_alike =
                |other: &&Prices| (other.rates.input, other.rates.output) == (own.rates.input, own.rates.output);
            if let Some(alike) = vendors.iter().rfind(is_alike) {
                own.rates = own.rates.or(alike.rates);
                own.long_context = own.long_context.map(|rates| rates.or(alike.long_context.unwrap_or_default()));
                let others = self.price_factors.iter().filter(|(service, _)| *service != REGIONAL);
                others.for_each(|(service, factor)| _ = factors.entry(service.clone()).or_insert(*factor));
            }
        }
        // The clouds give the vendor's discount on a batch, on top of a regional premium too.
        if let Some(factor) = self.price_factors.get(BATCH).filter(|_| asked.host.is_some_and(Host::is_cloud)) {
            factors.entry(BATCH.into()).or_insert(*factor);
        }
        self.price_factors = factors;
        self.off_peak.clone_from(&terms.off_peak);
        self.serving.has_own_prices = asked.host.is_some();
    }

    /// Applies what the place or the name says of the price.
    fn price_for(&mut self, asked: &Asked) {
        // A vendor's premium is for its own regions, and not for those of a host that lists no price.
        let is_hosts_price = self.serving.has_own_prices || asked.host.is_some_and(|host| host.name == self.vendor);
        let premium = self.price_factors.get(REGIONAL).filter(|_| is_hosts_price && asked.region.is_some()).copied();
        let factor = if asked.name.ends_with(FREE) { Some(Decimal::ZERO) } else { premium };
        if asked.host.is_some_and(Host::is_local) {
            self.prices.clear();
        } else if let Some(factor) = factor {
            self.prices.iter_mut().for_each(|prices| prices.change_rates(&|rates: Rates| rates.times(factor)));
        }
    }
}
