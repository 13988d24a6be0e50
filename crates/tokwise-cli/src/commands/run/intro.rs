//! The first line of `run`: what it will do for the model that the command is expected to use.

use tokwise::cache::Terms;
use tokwise::prune::{Options, Policy};
use tokwise::{Catalogue, Model};

use super::clients::Plan;

const KEEPS_WARM: &str = "keeps the cache warm (pings need an API key)";

pub fn describe(plan: &Plan, catalogue: &Catalogue, options: &Options, keeps_cache: bool) -> String {
    let listed = plan.model.as_deref().and_then(|name| catalogue.find(name));
    if listed.is_none() && plan.api.is_none() {
        return for_any_model(options, keeps_cache);
    }
    let model = catalogue.resolve(plan.model.as_deref(), plan.api);
    let actions = for_model(&model, Terms::of(&model, catalogue).can_be_retimed(), options, keeps_cache);
    match listed {
        Some(model) => format!("on {} it {actions}", model.name),
        None => format!("if {} uses a current model, it {actions}", plan.client),
    }
}

/// `is_claude` says that the model has Anthropic's cache and clearing.
fn for_model(model: &Model, is_claude: bool, options: &Options, keeps_cache: bool) -> String {
    let prunes = options.policy != Policy::Off;
    let provider_clears = options.provider_clearing && is_claude;
    let actions = [
        (keeps_cache && is_claude, KEEPS_WARM),
        (options.mark_lifetime.is_some() && is_claude, "sets the cache's lifetime"),
        (provider_clears && options.policy == Policy::Auto, "has Anthropic clear old results where that pays"),
        (provider_clears && options.policy != Policy::Auto, "has Anthropic clear by its own rule, which may cost more"),
        (prunes && !provider_clears && !model.prefix_bound, "clears old results"),
    ];
    let limits = [
        (!keeps_cache && is_claude && options.mark_lifetime.is_none(), "--cache auto would keep the cache warm"),
        (keeps_cache && !is_claude, "--cache auto serves only Claude"),
        (prunes && model.prefix_bound && !is_claude, "the history cannot be edited"),
        (prunes && model.prefix_bound && is_claude && !provider_clears, "clearing needs --provider-clearing there"),
        (!prunes && !model.prefix_bound && !provider_clears, "--policy auto would clear old results"),
    ];
    [sentence(&actions)].into_iter().chain(that_hold(&limits).map(String::from)).collect::<Vec<_>>().join("; ")
}

fn for_any_model(options: &Options, keeps_cache: bool) -> String {
    let actions = [
        (options.policy != Policy::Off, "clears old results where the model allows that"),
        (keeps_cache, "keeps Claude's cache warm (pings need an API key)"),
        (options.mark_lifetime.is_some(), "sets the lifetime of Claude's cache"),
        (options.provider_clearing, "has Anthropic do the clearing for Claude"),
    ];
    let hint = if keeps_cache { "" } else { "; --cache auto would keep Claude's cache warm" };
    format!("it {}{hint}", sentence(&actions))
}

fn that_hold<'t>(statements: &[(bool, &'t str)]) -> impl Iterator<Item = &'t str> {
    statements.iter().filter_map(|&(holds, text)| holds.then_some(text))
}

fn sentence(actions: &[(bool, &str)]) -> String {
    let actions: Vec<&str> = that_hold(actions).collect();
    if actions.is_empty() { "only measures".into() } else { actions.join(" and ") }
}
