//! Codex reads no variable, but takes any setting as `-c KEY=VALUE` before its subcommand.

use std::path::PathBuf;

use tokwise::Api;
use tokwise_meter::proxy::Provider;

use super::{Arguments, Gateway, OPENAI_BASE_URL, PROXY, Plan, first_text, first_with, folder};

const BUILT_IN_PROVIDER: &str = "openai";

pub(super) fn plan(plan: &mut Plan, arguments: &Arguments) {
    let home = folder("CODEX_HOME", ".codex");
    let profile = arguments.value(&["-p", "--profile"]).map(|name| home.join(format!("{name}.config.toml")));
    let usual: [PathBuf; 2] = [home.join("config.toml"), "/etc/codex/config.toml".into()];
    let files: Vec<_> = profile.into_iter().chain(usual).map(|path| plan.read(path)).collect();
    let given = |key: &str| {
        let settings = arguments.values(&["-c", "--config"]).filter_map(|setting| setting.split_once('='));
        settings
            .filter(|(name, _)| name.trim() == key)
            .last()
            .map(|(_, value)| value.trim_matches([' ', '"', '\'']).to_owned())
    };

    plan.api = Some(Api::OpenAiResponses);
    plan.model = arguments.value(&["-m", "--model"]).or(given("model")).or(first_text(&files, "/model"));
    plan.ignores(&[OPENAI_BASE_URL]);
    if arguments.has(&["--oss", "--remote", "--cloud"]) {
        return plan.is_bypassed("a flag names another server");
    }

    let provider = given("model_provider").or(first_text(&files, "/model_provider"));
    let provider = provider.filter(|name| name != BUILT_IN_PROVIDER);
    let key = provider.as_ref().map_or("openai_base_url".into(), |name| format!("model_providers.{name}.base_url"));
    let pointer = format!("/{}", key.replace('.', "/"));
    let setting = format!(r#"{key}="{PROXY}/v1""#);
    let managed = [plan.read("/etc/codex/managed_config.toml".into())];
    if given(&key).is_some() {
        return plan.is_bypassed(&format!("-c {key} overrides ours (give that URL to --upstream in its place)"));
    }
    if let Some((path, _)) = first_with(&managed, &pointer) {
        return plan.is_overridden(path, &setting);
    }
    match (first_with(&files, &pointer), provider) {
        (Some((path, url)), _) => {
            // The programs that Codex starts must not take OpenAI's key to this gateway.
            plan.leaves.push(OPENAI_BASE_URL);
            let source = format!("{}: {key}", path.display());
            plan.gateway = Some(Gateway { provider: Provider::OpenAi, url: url.into(), source });
        }
        (None, Some(name)) => {
            return plan.is_bypassed(&format!("the provider {name:?} has no base URL that we could take over"));
        }
        (None, None) => {}
    }
    plan.arguments = vec!["-c".into(), setting];
}
