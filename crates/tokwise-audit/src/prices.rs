//! Prices requests as `tokwise usage` prices responses: on their host, on their day.

use std::borrow::Cow;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;
use rust_decimal::Decimal;
use tokwise::cache::Terms;
use tokwise::{Catalogue, Cost, Host, Model};

use crate::figures::Figures;
use crate::thread::{ModelName, Thread};

/// The catalogue's entry for a model, on the host that the agent's provider stands for.
pub(crate) fn find<'c>(model: &ModelName, catalogue: &'c Catalogue) -> Option<Cow<'c, Model>> {
    // Agents also reach relays and other makers under a vendor's name, so there the model's own name decides.
    let host = Host::named(&model.provider).filter(|host| !host.is_vendor());
    catalogue.find_on(host.map(|host| &*host.name), &model.name)
}

/// The models of one thread. Finding one takes longer than pricing a request.
pub(crate) struct Tariffs<'c> {
    catalogue: &'c Catalogue,
    models: Vec<Served<'c>>,
}

pub(crate) struct Served<'c> {
    /// Where the catalogue does not list it, it has only the agent's name for it.
    pub model: Cow<'c, Model>,
    is_listed: bool,
    pub terms: Terms,
}

#[derive(Clone)]
pub(crate) struct Priced<'t> {
    pub served: &'t Served<'t>,
    pub day: Date,
    pub cost: Option<Decimal>,
    pub input_cost: f64,
    /// Why there is no cost, as a clause for people.
    pub unpriced_because: Option<String>,
}

impl Priced<'_> {
    /// `None` where the catalogue does not list it.
    pub fn model(&self) -> Option<&Model> {
        self.served.is_listed.then_some(&self.served.model)
    }
}

impl<'c> Tariffs<'c> {
    pub fn of(thread: &Thread, catalogue: &'c Catalogue) -> Self {
        let served = |name: &ModelName| {
            let listed = Some(name).filter(|name| !name.name.is_empty()).and_then(|name| find(name, catalogue));
            let is_listed = listed.is_some();
            let model = listed.unwrap_or_else(|| {
                let mut unlisted = Model::default();
                unlisted.name.clone_from(&name.name);
                Cow::Owned(unlisted)
            });
            Served { terms: Terms::of(&model, catalogue), model, is_listed }
        };
        Self { catalogue, models: thread.models.iter().map(served).collect() }
    }

    /// `requests` is how many the figures are the sum of, where that is known.
    pub fn price(&self, model: u16, figures: &Figures, at: Option<i64>, requests: Option<u64>) -> Priced<'_> {
        let served = &self.models[usize::from(model)];
        let moment = at.and_then(|at| Timestamp::from_second(at).ok());
        let day = moment.map_or(self.catalogue.date(), |moment| Offset::UTC.to_datetime(moment).date());
        let unpriced =
            |because: &str| Priced { served, day, cost: None, input_cost: 0.0, unpriced_because: Some(because.into()) };
        let Some(mut usage) = figures.usage().filter(|usage| usage.output_tokens.is_some()) else {
            return unpriced("the input or the output was not recorded");
        };
        // The price of a long context goes by one request's prompt, which a sum tells only on average.
        usage.prompt_tokens = Some(requests.map_or(0, |requests| figures.prompt() / requests.max(1)));
        at.into_iter().for_each(|at| usage.set_second(at));

        let Cost { usd: cost, unknown_because, .. } = self.catalogue.cost(&usage, &served.model, day);
        match unknown_because {
            Some(_) if served.model.name.is_empty() => return unpriced("the agent recorded no model"),
            Some(because) => return unpriced(&because),
            None => {}
        }
        usage.output_tokens = Some(0);
        usage.billed_usd = None;
        let input_cost = float(self.catalogue.cost(&usage, &served.model, day).usd.min(cost));
        Priced { served, day, cost, input_cost, unpriced_because: None }
    }
}

/// What a request with these figures would have cost on another model.
pub(crate) fn cost_on(model: &Model, figures: &Figures, day: Date, catalogue: &Catalogue) -> Option<Decimal> {
    let mut usage = figures.usage()?;
    usage.billed_usd = None;
    catalogue.cost(&usage, model, day).usd
}

pub(crate) fn float(amount: Option<Decimal>) -> f64 {
    amount.map_or(0.0, |amount| amount.mantissa() as f64 / 10f64.powi(amount.scale() as i32))
}
