//! Models as tables.

use rust_decimal::Decimal;
use tokwise::{Model, Rates};

use crate::output::{self, UNKNOWN, number, table};
use crate::setup::today;

fn price(rate: Option<Decimal>) -> String {
    rate.map_or("-".into(), |rate| rate.to_string())
}

pub fn list(models: &[&Model]) -> String {
    let has_hosts = models.iter().any(|model| model.host.is_some());
    let rows = models.iter().map(|model| {
        let rates = model.prices_on(today()).map(|prices| prices.rates).unwrap_or_default();
        let bound = if model.prefix_bound { "yes" } else { "no" };
        let prices = [rates.input, rates.output, rates.cache_read].map(price);
        [model.name.clone()]
            .into_iter()
            .chain(has_hosts.then(|| model.host.clone().unwrap_or_else(|| model.vendor.clone())))
            .chain([number(model.window)])
            .chain(prices)
            .chain([model.tokenizer.clone(), bound.into()])
            .collect()
    });
    let mut headings = vec!["Model", ">Window", ">Input", ">Output", ">Cache read", "Tokenizer", "Prefix-bound"];
    if has_hosts {
        headings.insert(1, "Host");
    }
    table(&headings, rows)
}

pub fn details(model: &Model) -> String {
    let factors: Vec<String> =
        model.price_factors.iter().map(|(service, factor)| format!("{service} × {factor}")).collect();
    let facts = [
        ("Host", model.host.clone().unwrap_or_default()),
        ("Aliases", model.aliases.join(", ")),
        ("Window", number(model.window)),
        ("Input limit", model.input_limit.map(tokwise::grouped).unwrap_or_default()),
        (
            "Output must fit",
            if model.output_must_fit { "yes: the window must hold the output asked for" } else { "no" }.into(),
        ),
        ("Tokenizer", format!("{}{}", model.tokenizer, if model.tokenizer_is_assumed { " (assumed)" } else { "" })),
        ("Framing", model.framing.clone()),
        ("Image limit", number(model.image_limit)),
        ("Image rule", model.image_rule.clone().unwrap_or(UNKNOWN.into())),
        ("Prefix-bound", if model.prefix_bound { "yes: its history is never edited" } else { "no" }.into()),
        ("Cache minimum", number(model.cache_minimum)),
        ("Price factors", factors.join(", ")),
    ];
    let facts = facts.into_iter().filter(|(_, value)| !value.is_empty()).map(|(name, value)| vec![name.into(), value]);
    let row = |label: String, rates: Rates| -> Vec<String> {
        [label]
            .into_iter()
            .chain([rates.input, rates.output, rates.cache_read, rates.cache_write, rates.cache_write_long].map(price))
            .collect()
    };
    let periods = model.prices.iter().flat_map(|prices| {
        let period = prices
            .from
            .map_or(if model.prices.len() > 1 { "at first" } else { "list" }.into(), |from| format!("from {from}"));
        let long =
            prices.long_context.map(|rates| row(format!("  above {}", number(prices.long_context_above)), rates));
        let services = prices.services.iter().map(|(service, own)| row(format!("  {service}"), own.rates));
        [row(period, prices.rates)].into_iter().chain(long).chain(services).collect::<Vec<_>>()
    });
    let prices = if model.prices.is_empty() {
        "Its prices are unknown.".into()
    } else {
        table(&["Prices", ">Input", ">Output", ">Cache read", ">Cache write", ">Long-lived write"], periods)
    };
    format!("{}\n\n{prices}", table(&["Model", &output::plain(&model.name)], facts))
}
