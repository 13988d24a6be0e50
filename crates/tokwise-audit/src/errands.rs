//! What a call does, whatever an agent names its tools, and to which file or with which program.

use std::borrow::Cow;

use tokwise::json::{Document, Json};

use crate::{CauseKind, shell};

/// The tools of each activity, in lower case.
const ACTIVITIES: [(CauseKind, &str); 7] = [
    (CauseKind::Reading, "read read_file read_files readfile read_many_files view view_image notebookread"),
    (
        CauseKind::Searching,
        "grep glob ls find rg tree grep_search search_file_content list_directory list_files search_files \
         search_codebase codebase_search",
    ),
    (
        CauseKind::Commands,
        "bash bashoutput read_bash shell shell_command local_shell powershell exec exec_command write_stdin wait \
         execute_command run_shell_command run_commands developer__shell",
    ),
    (
        CauseKind::Editing,
        "edit multiedit write create editor replace apply_patch apply_diff edit_file write_file writefile \
         write_to_file replace_in_file strreplacefile notebookedit",
    ),
    (CauseKind::Web, "webfetch websearch web_fetch web_search google_web_search fetchurl fetch_web_content"),
    (
        CauseKind::SubAgentReports,
        "agent task subagent delegate new_task invoke_agent read_agent spawn_agent wait_agent close_agent agentswarm",
    ),
    (CauseKind::Skills, "skill skills use_skill load_skill activate_skill"),
];
const PATH_ARGUMENTS: [&str; 5] = ["file_path", "filePath", "path", "absolute_path", "notebook_path"];
const SEARCHING_PROGRAMS: [&str; 5] = ["rg", "grep", "find", "fd", "ls"];
const LONGEST_SUBJECT: usize = 500;
/// Codex's tool `exec` takes JavaScript, which runs a command by this call.
const CALL_IN_SCRIPT: &str = "tools.exec_command(";

/// What a result is of.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Subject {
    #[default]
    Unknown,
    File(String),
    /// A program by its name.
    Program(String),
    /// A program that was started by its path, which may tell of the project.
    Script(String),
    /// A whole command. It is kept only where the user asks for that.
    Command(String),
}

impl Subject {
    pub fn file(&self) -> Option<&str> {
        if let Self::File(path) = self { Some(path) } else { None }
    }

    pub fn command(&self) -> Option<&str> {
        if let Self::Program(text) | Self::Script(text) | Self::Command(text) = self { Some(text) } else { None }
    }

    pub fn shortened(mut self) -> Self {
        if let Self::File(text) | Self::Command(text) = &mut self {
            text.truncate(text.floor_char_boundary(LONGEST_SUBJECT));
        }
        self
    }
}

pub(crate) struct Errand {
    pub activity: CauseKind,
    pub subject: Subject,
}

/// The server of a tool whose name says that it comes by MCP.
pub(crate) fn mcp_server(tool: &str) -> Option<&str> {
    Some(tool.strip_prefix("mcp__")?.split_once("__")?.0)
}

pub(crate) fn activity_of(tool: &str) -> CauseKind {
    let is_listed = |tools: &str| tools.split(' ').any(|listed| listed.eq_ignore_ascii_case(tool));
    let other = if mcp_server(tool).is_some() { CauseKind::McpResults } else { CauseKind::Results };
    ACTIVITIES.into_iter().find(|(_, tools)| is_listed(tools)).map_or(other, |(activity, _)| activity)
}

impl Errand {
    /// `activity` is the tool's own. What a command does can make it another.
    pub fn of(activity: CauseKind, arguments: Json, keeps_commands: bool) -> Self {
        let subject = match activity {
            CauseKind::Commands => return Self::of_shell(arguments, keeps_commands),
            CauseKind::Reading | CauseKind::Searching | CauseKind::Editing => path(arguments).map(Subject::File),
            _ => None,
        };
        Self { activity, subject: subject.unwrap_or_default() }
    }

    fn of_shell(arguments: Json, keeps_commands: bool) -> Self {
        let Some(command) = command(arguments) else {
            let is_patch = arguments.text().is_some_and(|script| script.spelling().contains("tools.apply_patch("));
            let activity = if is_patch { CauseKind::Editing } else { CauseKind::Commands };
            return Self { activity, subject: Subject::Unknown };
        };
        if let Some(file) = shell::printed_file(&command) {
            return Self { activity: CauseKind::Reading, subject: Subject::File(file) };
        }
        let program = shell::program(&command);
        let activity = match program.as_deref() {
            Some(program) if SEARCHING_PROGRAMS.contains(&program) => CauseKind::Searching,
            Some(program) if shell::is_reading(program, &command) => CauseKind::Reading,
            _ => CauseKind::Commands,
        };
        let subject = match program {
            _ if keeps_commands => Subject::Command(command.into()),
            Some(path) if path.contains(['/', '.']) => Subject::Script(shell::name_of(&path).into()),
            Some(name) => Subject::Program(name),
            None => Subject::Unknown,
        };
        Self { activity, subject }
    }
}

fn path(arguments: Json) -> Option<String> {
    let mut files = arguments.get("files").items();
    let holder = files.next().filter(|_| files.next().is_none()).unwrap_or(arguments);
    let path = holder.pick(PATH_ARGUMENTS).into_iter().find_map(Json::str)?;
    (!path.is_empty()).then(|| path.into())
}

/// The text that a shell is given. Several commands stand on lines of their own.
fn command<'a>(arguments: Json<'_, 'a>) -> Option<Cow<'a, str>> {
    if let Some(script) = arguments.str() {
        let commands: Vec<String> = script.split(CALL_IN_SCRIPT).skip(1).filter_map(command_in_script).collect();
        return (!commands.is_empty()).then(|| commands.join("\n").into());
    }
    let [command, short, several] = arguments.pick(["command", "cmd", "commands"]);
    if let Some(line) = command.or(short).str() {
        return Some(line);
    }
    if several.exists() {
        return Some(several.items().filter_map(Json::str).collect::<Vec<_>>().join("\n").into());
    }
    let words: Vec<Cow<str>> = command.items().filter_map(Json::str).collect();
    match &words[..] {
        [] => None,
        [_shell, flag, line] if flag == "-lc" || flag == "-c" => Some(line.clone()),
        words => shlex::try_join(words.iter().map(|word| &**word)).ok().map(Into::into),
    }
}

/// The command in the rest of a script, which starts like `{cmd: "make"`.
fn command_in_script(rest: &str) -> Option<String> {
    let (key, value) = rest.split_once(':')?;
    let is_command = key.trim_matches(|sign: char| sign.is_whitespace() || "{\"'".contains(sign)) == "cmd";
    // A string of JavaScript in double quotes is nearly always one of JSON too.
    let first_value = Document::parse_each(value.as_bytes()).next().filter(|_| is_command)?.ok()?;
    first_value.root().str().map(Into::into)
}
