//! OpenCode reads the variables of Anthropic's and OpenAI's SDKs, but a base URL in its settings wins over them.

use std::path::PathBuf;

use serde_json::json;

use super::{ANTHROPIC_BASE_URL, Arguments, GEMINI_BASE_URL, OPENAI_BASE_URL, PROXY, Plan, Settings};
use super::{first_text, first_with, folder, parse_json, variable};

/// Settings in this variable win over those in the user's files.
const EXTRA_SETTINGS: &str = "OPENCODE_CONFIG_CONTENT";

/// Each provider that we can stand in for, the variable that moves it, and the version in its base URL.
const PROVIDERS: [(&str, &str, &str); 3] =
    [("anthropic", ANTHROPIC_BASE_URL, "v1"), ("openai", OPENAI_BASE_URL, "v1"), ("google", GEMINI_BASE_URL, "v1beta")];

pub(super) fn plan(plan: &mut Plan, arguments: &Arguments) {
    let files = settings(plan);
    let logins = plan.read(folder("XDG_DATA_HOME", ".local/share").join("opencode/auth.json"));
    let model = arguments.value(&["-m", "--model"]).or(first_text(&files, "/model"));
    let (chosen, model) = model.as_deref().and_then(|model| model.split_once('/')).unzip();
    plan.model = model.map(Into::into);
    plan.ignores(&[GEMINI_BASE_URL]);
    if let Some(other) = chosen.filter(|chosen| PROVIDERS.iter().all(|(name, ..)| name != chosen)) {
        plan.is_bypassed(&format!("the model's provider is {other:?}, and not Anthropic, OpenAI or Google"));
    }

    for (name, base_url, version) in PROVIDERS {
        let setting = json!({"provider": {name: {"options": {"baseURL": format!("{PROXY}/{version}")}}}}).to_string();
        let own_url = first_with(&files, &format!("/provider/{name}/options/baseURL"));
        if let Some((path, _)) = own_url.or(first_with(&files, &format!("/provider/{name}/api"))) {
            plan.leaves.push(base_url);
            plan.is_overridden(path, &setting);
        } else if name == "openai" && logins.text("/openai/type") == Some("oauth") {
            // With a ChatGPT login it sends any other URL's requests straight to ChatGPT.
            plan.variables.push((OPENAI_BASE_URL, format!("{PROXY}/backend-api/codex")));
        } else if name == "google" {
            // A provider that the settings name can become the default, so only one that is in use is named.
            let has_key = variable("GOOGLE_GENERATIVE_AI_API_KEY").is_some() || logins.value.get(name).is_some();
            match (has_key || chosen == Some(name), variable(EXTRA_SETTINGS)) {
                (true, None) => plan.variables.push((EXTRA_SETTINGS, setting)),
                (true, Some(_)) => {
                    plan.is_bypassed(&format!("{EXTRA_SETTINGS} is taken, and Google is moved by nothing else"))
                }
                (false, _) => {}
            }
        }
    }
}

/// The first of them wins.
fn settings(plan: &mut Plan) -> Vec<Settings> {
    let working = std::env::current_dir().unwrap_or_default();
    let of_project = working.ancestors().flat_map(|folder| [folder.join(".opencode"), folder.into()]);
    let folders = ["/etc/opencode".into()].into_iter().chain(variable("OPENCODE_CONFIG_DIR").map(PathBuf::from));
    let folders = folders.chain(of_project).chain([folder("XDG_CONFIG_HOME", ".config").join("opencode")]);
    let paths = folders.flat_map(|folder| [folder.join("opencode.jsonc"), folder.join("opencode.json")]);
    let paths = variable("OPENCODE_CONFIG").map(PathBuf::from).into_iter().chain(paths);

    let extra = variable(EXTRA_SETTINGS).and_then(|text| parse_json(&text).ok());
    let extra = extra.map(|value| Settings { path: EXTRA_SETTINGS.into(), value });
    extra.into_iter().chain(paths.map(|path| plan.read(path))).collect()
}
