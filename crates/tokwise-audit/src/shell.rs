//! What may be said of a shell command. Commands carry keys, so whatever is in doubt is left unnamed.

use shlex::Shlex;

/// These only prepare for the command that follows them.
const PREPARING: [&str; 8] = ["cd", "pushd", "export", "set", "unset", "source", ".", "sleep"];
/// These start the program that follows them.
const STARTING: [&str; 4] = ["env", "time", "sudo", "&&"];
const KEYWORDS: [&str; 5] = ["for", "while", "until", "if", "case"];
/// These print the file that their last argument names.
const PRINTING: [&str; 5] = ["cat", "nl", "head", "tail", "sed"];
/// With one of these in a line, only a whole shell can tell where a word or a command ends.
const PUZZLING: [&str; 5] = ["${", "$'", ";'", ";\"", "\\;"];
/// Keys are longer than this, and few programs' names are.
const LONGEST_PROGRAM: usize = 24;
/// The program is looked for in so many lines.
const MOST_LINES: usize = 8;

/// The first program that the command runs, as it is written there.
pub(crate) fn program(command: &str) -> Option<String> {
    for line in command.lines().take(MOST_LINES) {
        let mut words = Shlex::new(line);
        let mut is_preparing = false;
        let is_puzzling = PUZZLING.iter().any(|sign| line.contains(sign));
        for word in words.by_ref() {
            // Behind these signs, a program's name cannot be told from an argument without a whole shell.
            if word != "&&" && word.trim_end_matches(';').contains(['(', '`', '<', ';', '|', '&']) {
                return None;
            }
            if is_preparing {
                is_preparing = word != "&&" && !word.ends_with(';');
            } else if PREPARING.contains(&word.as_str()) {
                is_preparing = true;
            } else if !is_assignment(&word) && !STARTING.contains(&word.as_str()) {
                let word = word.trim_end_matches(';');
                return is_program(word).then(|| word.to_owned());
            }
            // Only the first word of such a line is sure to be no argument.
            if is_puzzling {
                return None;
            }
        }
        // A quotation goes on in the next line, which is then no command.
        if words.had_error {
            return None;
        }
    }
    None
}

/// The program's name without its folder.
pub(crate) fn name_of(program: &str) -> &str {
    program.rsplit('/').next().unwrap_or(program)
}

/// Whether the command starts by printing a file. Some agents have no other way to read.
pub(crate) fn is_reading(program: &str, command: &str) -> bool {
    PRINTING.contains(&program) && !command.contains(" >") && (program != "sed" || command.contains("sed -n"))
}

/// The file that the command prints, if that is all that it does.
pub(crate) fn printed_file(command: &str) -> Option<String> {
    let command = command.trim();
    if command.replacen("&&", "", 1).contains(['\n', '&', '>', '<', '$', '`', '*']) {
        return None;
    }
    let words = shlex::split(command)?;
    let (folder, words) = match &words[..] {
        [cd, folder, and, rest @ ..] if cd == "cd" && and == "&&" => (Some(folder), rest),
        all => (None, all),
    };
    if words.iter().any(|word| word.ends_with(';') || word.contains('&')) {
        return None;
    }
    let file = file_among(words.split(|word| word == "|").next()?).filter(|file| !file.contains([';', '|']))?;
    Some(match folder.filter(|_| !file.starts_with(['/', '~'])) {
        Some(folder) => format!("{}/{file}", folder.trim_end_matches('/')),
        None => file.clone(),
    })
}

/// The one file that a program and its arguments print.
fn file_among(words: &[String]) -> Option<&String> {
    let (program, arguments) = words.split_first().filter(|(program, _)| PRINTING.contains(&program.as_str()))?;
    let is_option = |word: &String| word.starts_with(['-', '+']) || word.bytes().all(|byte| byte.is_ascii_digit());
    if program == "sed" {
        // In any other form, a script cannot be told from a file, and a script can hold a key.
        let [quiet, script, file] = arguments else { return None };
        return (quiet == "-n" && !script.starts_with('-') && !is_option(file)).then_some(file);
    }
    let mut files = arguments.iter().filter(|word| !is_option(word));
    files.next().filter(|_| files.next().is_none())
}

fn is_assignment(word: &str) -> bool {
    word.split_once('=').is_some_and(|(name, _)| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_'))
}

fn is_program(word: &str) -> bool {
    let name = name_of(word);
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"._+-".contains(&byte);
    !KEYWORDS.contains(&word)
        && name.len() <= LONGEST_PROGRAM
        && name.starts_with(char::is_alphabetic)
        && name.bytes().all(is_plain)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_program_is_named() {
        let cases = [
            ("cargo test --all", Some("cargo")),
            ("KEY=secret OTHER='two words' curl -H x", Some("curl")),
            ("cd /srv/app && export KEY=secret; ./deploy.sh now", Some("./deploy.sh")),
            ("export KEY=\"two words\"; make", Some("make")),
            ("# First the tests.\nKEY=secret\n\n  go test", Some("go")),
            ("env KEY=secret go vet", Some("go")),
            ("sudo -u secret make", None),
            ("for name in secret; do make; done", None),
            ("ls; pwd", Some("ls")),
            ("A=b;echo secret", None),
            ("KEY=$(vault read secret) run", None),
            ("KEY=`cat secret` run", None),
            ("KEY='first\nsecret' run", None),
            ("source /dev/stdin <<END\nsecret\nEND", None),
            ("$env:KEY='secret'; run", None),
            ("KEY=${OTHER:-first secret} run", None),
            (r"KEY=$'a\' secret \'b' run", None),
            ("export KEY='first;' secret", None),
            ("echo ${secret}", Some("echo")),
            ("sk-0123456789abcdef0123456789abcdef", None),
            ("", None),
        ];
        for (command, want) in cases {
            assert_eq!(program(command).as_deref(), want, "{command}");
        }
    }

    #[test]
    fn a_command_reads_a_file_only_if_it_does_nothing_else() {
        let cases = [
            ("cat 'my notes.md'", Some("my notes.md")),
            ("sed -n '1,200p' src/a.rs", Some("src/a.rs")),
            ("nl -ba src/a.rs | sed -n '1,9p;20,30p'", Some("src/a.rs")),
            ("tail -n 40 log.txt", Some("log.txt")),
            ("sed -i s/a/b/ src/a.rs", None),
            ("sed -n /secret/p", None),
            ("sed -n -e 1p -e s/a/secret/p", None),
            ("sed -n -i .bak s/a/secret/", None),
            ("cd /srv/app/ && cat a.rs", Some("/srv/app/a.rs")),
            ("cd src && head /etc/hosts", Some("/etc/hosts")),
            ("cd $HOME && cat a", None),
            ("cat a b", None),
            ("cat a; make", None),
            ("cat a && make", None),
            ("cat > a <<END", None),
        ];
        for (command, want) in cases {
            assert_eq!(printed_file(command).as_deref(), want, "{command}");
        }
    }
}
