//! Gemini CLI reads `GOOGLE_GEMINI_BASE_URL` where it signs in with an API key.

use std::path::{Path, PathBuf};

use tokwise::Api;

use super::{Arguments, GEMINI_BASE_URL, PROXY, Plan, first_text, folder, variable};

const API_KEY: &str = "gemini-api-key";

pub(super) fn plan(plan: &mut Plan, arguments: &Arguments) {
    let home = folder("GEMINI_CLI_HOME", "");
    let files = [".gemini/settings.json".into(), home.join(".gemini/settings.json")].map(|path| plan.read(path));
    plan.api = Some(Api::Gemini);
    plan.model = arguments.value(&["-m", "--model"]).or(variable("GEMINI_MODEL")).or(first_text(&files, "/model/name"));

    // Our variable would win over the file's, and send a gateway's key to Google.
    if let Some(path) = env_file(&home).filter(|path| variable(GEMINI_BASE_URL).is_none() && sets_base_url(path)) {
        plan.leaves.push(GEMINI_BASE_URL);
        return plan.is_overridden(&path, &format!("{GEMINI_BASE_URL}={PROXY}"));
    }
    let is_on = |name: &str| variable(name).is_some_and(|value| value == "true");
    match first_text(&files, "/security/auth/selectedType").as_deref() {
        Some(API_KEY) => {}
        Some(_) => plan.is_bypassed("it is set to sign in with Google or to use Vertex, and not with an API key"),
        None if is_on("GOOGLE_GENAI_USE_VERTEXAI") || is_on("GOOGLE_GENAI_USE_GCA") => {
            plan.is_bypassed("a variable has it sign in with Google or use Vertex");
        }
        // With a base URL and no way to sign in chosen, it refuses to start. It would store this override if it saved
        // its settings, which a run with a prompt never does.
        None if arguments.has(&["-p", "--prompt"]) => plan.variables.push(("GEMINI_CLI_AUTH_OVERRIDE", API_KEY.into())),
        None => plan.warnings.push(format!(
            r#"behind a proxy, Gemini CLI must be told to use an API key. Choose that when it asks, or paste this into {}: {{"security": {{"auth": {{"selectedType": "{API_KEY}"}}}}}}"#,
            home.join(".gemini/settings.json").display(),
        )),
    }
}

/// It loads only the first that it finds, from the working folder upwards and then at home.
fn env_file(home: &Path) -> Option<PathBuf> {
    let working = std::env::current_dir().unwrap_or_default();
    let folders = working.ancestors().chain([home]);
    folders.flat_map(|folder| [folder.join(".gemini/.env"), folder.join(".env")]).find(|path| path.is_file())
}

fn sets_base_url(env_file: &Path) -> bool {
    let bytes = std::fs::read(env_file).unwrap_or_default();
    let is_setting = |line: &str| line.split_once(GEMINI_BASE_URL).is_some_and(|(before, _)| !before.contains('#'));
    String::from_utf8_lossy(&bytes).lines().any(is_setting)
}
