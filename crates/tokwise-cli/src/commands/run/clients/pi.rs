//! pi reads no variable, but loads an extension that is named with `-e`, and that can move a provider.

use serde_json::json;

use super::{ANTHROPIC_BASE_URL, Arguments, GEMINI_BASE_URL, OPENAI_BASE_URL, PROXY, Plan, first_text, folder};

/// With an argument before one of these, pi would take it for a prompt.
const SUBCOMMANDS: [&str; 8] = ["install", "remove", "uninstall", "update", "list", "config", "auth", "mcp"];

/// Each provider that we can stand in for, its vendor's URL, and our path for it.
const PROVIDERS: [(&str, &str, &str); 4] = [
    ("anthropic", "https://api.anthropic.com", ""),
    ("openai", "https://api.openai.com/v1", "/v1"),
    ("openai-codex", "https://chatgpt.com/backend-api", "/backend-api"),
    ("google", "https://generativelanguage.googleapis.com/v1beta", "/v1beta"),
];

/// It follows a list `moves`. A provider that no longer has its vendor's URL is the user's gateway, and stays.
const EXTENSION: &str = "
export default function (pi) {
  pi.on('session_start', (_, session) => {
    for (const { name, vendor, baseUrl } of moves) {
      const models = session.modelRegistry.getAll().filter((model) => model.provider === name);
      if (models.every((model) => model.baseUrl === vendor)) pi.registerProvider(name, { baseUrl });
    }
  });
}
";

pub(super) fn plan(plan: &mut Plan, arguments: &Arguments) {
    if arguments.0.first().is_some_and(|first| SUBCOMMANDS.contains(&first.as_str())) {
        return;
    }
    let home = arguments.value(&["--agent-dir"]).map_or_else(|| folder("PI_CODING_AGENT_DIR", ".pi/agent"), Into::into);
    let [settings, models, logins] =
        ["settings.json", "models.json", "auth.json"].map(|name| plan.read(home.join(name)));
    let model = arguments.value(&["--model"]).or(first_text(&[settings], "/defaultModel"));
    // A model is written as `provider/name:thinking`, or with less.
    plan.model = model.and_then(|model| Some(model.rsplit('/').next()?.split(':').next()?.into()));
    plan.ignores(&[ANTHROPIC_BASE_URL, OPENAI_BASE_URL, GEMINI_BASE_URL]);

    let mut moves = Vec::new();
    for (name, vendor, path) in PROVIDERS {
        let base_url = format!("{PROXY}{path}");
        if models.text(&format!("/providers/{name}/baseUrl")).is_some_and(|own| own != vendor) {
            plan.is_overridden(&models.path, &json!({"providers": {name: {"baseUrl": base_url}}}).to_string());
        } else if name == "openai" && logins.text("/openai/type") == Some("oauth") {
            plan.is_bypassed("its provider `openai` knows a ChatGPT login only by the vendor's own URL");
        } else {
            moves.push(json!({"name": name, "vendor": vendor, "baseUrl": base_url}));
        }
    }
    plan.arguments = vec!["-e".into()];
    plan.extension = Some(format!("const moves = {};{EXTENSION}", json!(moves)));
}
