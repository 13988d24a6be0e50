//! Tells the user's own text from what clients send in the user's name.

use tokwise::json::Json;

use crate::CauseKind;

/// How such texts begin. The first that fits decides.
const BEGINNINGS: [(&str, CauseKind); 19] = [
    ("Base directory for this skill", CauseKind::Skills),
    ("<skill", CauseKind::Skills),
    ("<subagent_notification", CauseKind::SubAgentReports),
    ("<task-notification", CauseKind::SubAgentReports),
    ("<bash-stdout", CauseKind::Commands),
    ("<system", CauseKind::Reminders),
    ("<local-command-", CauseKind::Reminders),
    ("<ide_", CauseKind::Reminders),
    ("<environment_", CauseKind::Reminders),
    ("<user_instructions", CauseKind::Reminders),
    ("<session_context", CauseKind::Reminders),
    ("<turn_aborted", CauseKind::Reminders),
    ("<turn-context", CauseKind::Reminders),
    ("<info-msg", CauseKind::Reminders),
    ("# AGENTS.md instructions", CauseKind::Reminders),
    ("[Request interrupted", CauseKind::Reminders),
    ("Caveat: The messages below", CauseKind::Reminders),
    ("This session is being continued", CauseKind::Summaries),
    ("<state_snapshot", CauseKind::Summaries),
];

/// What a string, a block or a list of blocks is, if its beginning tells.
pub(crate) fn kind_of(content: Json) -> Option<CauseKind> {
    let block = content.one_or_many().next()?;
    let text = block.get("text").or(block).text()?.spelling().trim_start_matches("\\n");
    BEGINNINGS.into_iter().find(|(beginning, _)| text.starts_with(beginning)).map(|(_, kind)| kind)
}
