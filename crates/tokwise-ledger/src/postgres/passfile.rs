//! PostgreSQL's password file, whose lines are `HOST:PORT:DATABASE:USER:PASSWORD`.

use std::path::Path;

use crate::Failure;

/// Whose password is wanted.
pub(super) struct Login<'l> {
    pub host: &'l str,
    pub port: u16,
    pub database: &'l str,
    pub user: &'l str,
}

/// The password of the first line that matches. A file that is missing has none; for any other, the error says why.
pub(super) fn password(file: &Path, login: &Login) -> Result<Option<String>, Failure> {
    if !file.exists() {
        return Ok(None);
    }
    let ignored = |cause: &dyn std::fmt::Display| format!("{} is ignored: {cause}", file.display());
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::mode(&file.metadata()?) & 0o077 != 0 {
        return Err(ignored(&"others can read it, which `chmod 600` changes").into());
    }
    let text = std::fs::read(file).map_err(|error| ignored(&error))?;
    let found = find(&String::from_utf8_lossy(&text), login);
    Ok(Some(found.ok_or_else(|| format!("no line of {} matches this host, port, database and user", file.display()))?))
}

fn find(text: &str, login: &Login) -> Option<String> {
    let wanted = [login.host, &login.port.to_string(), login.database, login.user];
    let lines = text.trim_start_matches('\u{feff}').lines().filter(|line| !line.starts_with('#'));
    let matches =
        |fields: &Vec<String>| fields.iter().zip(wanted).all(|(field, wanted)| field == "*" || field == wanted);
    lines.map(fields).filter(matches).find_map(|fields| fields.into_iter().nth(wanted.len()))
}

/// A backslash makes the next character plain.
fn fields(line: &str) -> Vec<String> {
    let mut fields = Vec::new();
    let mut field = String::new();
    let mut characters = line.chars();
    while let Some(character) = characters.next() {
        match character {
            ':' => fields.push(std::mem::take(&mut field)),
            '\\' => field.push(characters.next().unwrap_or('\\')),
            other => field.push(other),
        }
    }
    fields.push(field);
    fields
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_line_that_matches_gives_the_password() {
        let text = "\u{feff}a:1:*:*:first\r\n\r\n#b:*:*:*:comment\r\nb:2\r\nb:*:books:me:x\\:y\\\\\r\n*:*:*:me:last";
        let of = |host, port, user| find(text, &Login { host, port, database: "books", user });
        assert_eq!(of("a", 1, "me").as_deref(), Some("first"));
        assert_eq!(of("b", 2, "me").as_deref(), Some("x:y\\"));
        assert_eq!(of("a", 2, "me").as_deref(), Some("last"));
        assert_eq!(of("b", 2, "you"), None);
    }
}
