//! Claude Code reads `ANTHROPIC_BASE_URL`, but the `env` of its settings wins over the environment.

use std::path::PathBuf;

use tokwise::Api;

use super::{ANTHROPIC_BASE_URL, Arguments, PROXY, Plan, Settings, first_text, first_with, folder, variable};

/// Each has it talk to a cloud in place of Anthropic, past any base URL that we set.
const CLOUD_SWITCHES: [&str; 6] = [
    "CLAUDE_CODE_USE_BEDROCK",
    "CLAUDE_CODE_USE_VERTEX",
    "CLAUDE_CODE_USE_FOUNDRY",
    "CLAUDE_CODE_USE_MANTLE",
    "CLAUDE_CODE_USE_ANTHROPIC_AWS",
    "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD",
];
const MANAGED_SETTINGS: &str = if cfg!(target_os = "macos") {
    "/Library/Application Support/ClaudeCode/managed-settings.json"
} else if cfg!(windows) {
    r"C:\Program Files\ClaudeCode\managed-settings.json"
} else {
    "/etc/claude-code/managed-settings.json"
};

fn is_on(value: &str) -> bool {
    !matches!(&*value.to_lowercase(), "0" | "false" | "off" | "no")
}

/// The variable that sends it to a cloud, if one is on.
pub fn cloud_switch() -> Option<&'static str> {
    CLOUD_SWITCHES.into_iter().find(|switch| variable(switch).is_some_and(|value| is_on(&value)))
}

pub(super) fn plan(plan: &mut Plan, arguments: &Arguments) {
    // The first of these wins.
    let mut files = vec![plan.read(MANAGED_SETTINGS.into())];
    files.extend(arguments.value(&["--settings"]).map(|given| match serde_json::from_str(&given) {
        Ok(value) => Settings { path: "--settings".into(), value },
        Err(_) => plan.read(given.into()),
    }));
    let others: [PathBuf; 4] = [
        ".claude/settings.local.json".into(),
        ".claude/settings.json".into(),
        folder("CLAUDE_CONFIG_DIR", ".claude").join("settings.json"),
        folder("CLAUDE_CONFIG_DIR", "").join(".claude.json"),
    ];
    files.extend(others.map(|path| plan.read(path)));

    plan.api = Some(Api::Anthropic);
    let model = arguments.value(&["--model"]).or(variable("ANTHROPIC_MODEL")).or(first_text(&files, "/model"));
    plan.model = model.map(|model| model.trim_end_matches("[1m]").into());

    let is_on_in_a_file =
        |switch: &&str| first_with(&files, &format!("/env/{switch}")).is_some_and(|(_, value)| is_on(value));
    if let Some(switch) = cloud_switch().or(CLOUD_SWITCHES.into_iter().find(is_on_in_a_file)) {
        plan.is_bypassed(&format!("{switch} is on"));
    } else if let Some((path, _)) = first_with(&files, &format!("/env/{ANTHROPIC_BASE_URL}")) {
        plan.is_overridden(path, &format!(r#"{{"env": {{"{ANTHROPIC_BASE_URL}": "{PROXY}"}}}}"#));
    }
}
