//! Finds the files under the root that a text names, and weighs each once a run.

use std::collections::HashSet;
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf, Prefix};

use tokwise::Tokenizer;
use tokwise::json::BYTE_ORDER_MARK;

/// Of a larger file, only this much is weighed.
const MOST_BYTES: u64 = 8 << 20;
/// The most distinct words of one call that are tried as paths.
const MOST_CANDIDATES: usize = 200_000;
const LONGEST_PATH: usize = 1024;

pub(super) struct Files {
    root: PathBuf,
    spent: HashSet<PathBuf>,
}

impl Files {
    pub fn new(root: &Path) -> io::Result<Self> {
        let found = root.canonicalize().and_then(|root| root.read_dir().map(|_| root));
        Ok(Self {
            root: found.map_err(|error| io::Error::other(format!("{}: {error}", root.display())))?,
            spent: HashSet::new(),
        })
    }

    /// The tokens of the files that these texts name for the first time. Counting stops once it has `enough`.
    pub fn weigh<'t>(&mut self, texts: impl Iterator<Item = &'t str>, enough: u64, tokenizer: &dyn Tokenizer) -> u64 {
        let mut tried = HashSet::new();
        let mut tokens = 0;
        for name in texts
            .flat_map(candidates)
            .filter(|name| (1..=LONGEST_PATH).contains(&name.len()) && tried.insert(*name))
            .take(MOST_CANDIDATES)
        {
            if let Some(path) = self.resolve(name).filter(|path| self.spent.insert(path.clone()))
                && tokens < enough
            {
                tokens += weight(&path, tokenizer).unwrap_or(0);
            }
        }
        tokens
    }

    /// A regular file under the root, with links resolved.
    fn resolve(&self, name: &str) -> Option<PathBuf> {
        let path = if name.starts_with("file://") {
            reqwest::Url::parse(name).ok()?.to_file_path().ok()?
        } else {
            self.root.join(name)
        };
        // Even a look at `\\host\share` has Windows connect to that host, and offer it the user's credentials.
        if is_elsewhere(&path, &self.root) {
            return None;
        }
        path.is_file().then(|| path.canonicalize().ok())?.filter(|path| path.starts_with(&self.root))
    }
}

/// Whether a path of Windows starts with a device, or with another share than the root's.
fn is_elsewhere(path: &Path, root: &Path) -> bool {
    fn prefix(path: &Path) -> Option<Prefix<'_>> {
        let Component::Prefix(prefix) = path.components().next()? else { return None };
        // A canonical path spells its share in another way.
        Some(match prefix.kind() {
            Prefix::VerbatimUNC(host, share) => Prefix::UNC(host, share),
            other => other,
        })
    }
    match prefix(path) {
        None | Some(Prefix::Disk(_) | Prefix::VerbatimDisk(_)) => false,
        other => other != prefix(root),
    }
}

/// `None` for what is not text, which earns no credit.
fn weight(path: &Path, tokenizer: &dyn Tokenizer) -> Option<u64> {
    let mut bytes = Vec::new();
    std::fs::File::open(path).ok()?.take(MOST_BYTES).read_to_end(&mut bytes).ok().filter(|_| !bytes.contains(&0))?;
    tokenizer.count(&String::from_utf8_lossy(bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&bytes))).ok()
}

/// Whole lines and quoted stretches, since a path may hold spaces; then words. Each also without `:LINE…`.
fn candidates(text: &str) -> impl Iterator<Item = &str> {
    let is_quote = |character: char| matches!(character, '"' | '\'' | '`');
    let is_bracket = |character: char| matches!(character, '(' | ')' | '[' | ']' | '{' | '}');
    let ends_a_word = move |character: char| {
        character.is_whitespace() || is_quote(character) || matches!(character, '<' | '>' | '|' | ',' | ';' | '=' | '*')
    };
    let stretches = text.lines().flat_map(move |line| [line].into_iter().chain(line.split(is_quote)));
    // Brackets may be part of a path, or lie around one.
    let words = text.split(ends_a_word).flat_map(move |word| [word].into_iter().chain(word.split(is_bracket)));
    stretches.chain(words).map(str::trim).flat_map(|name| {
        // What comes before a later place is too long for a path.
        let mut pairs = name.as_bytes().windows(2).take(LONGEST_PATH + 1);
        let place = pairs.position(|pair| matches!(pair, [b':' | b'#', b'0'..=b'9' | b'L']));
        [name, name[..place.unwrap_or(name.len())].trim_end_matches(['.', ':', '!', '?'])]
    })
}

#[cfg(test)]
mod tests {
    #[test]
    #[cfg(windows)]
    fn only_the_disks_and_the_roots_own_share_are_looked_at() {
        let is_elsewhere = |path: &str| super::is_elsewhere(path.as_ref(), r"\\?\UNC\ours\share\project".as_ref());
        for path in [r"\\host\share\a", "//host/share/a", r"\\.\pipe\a"] {
            assert!(is_elsewhere(path), "{path}");
        }
        for path in [r"C:\a", r"\\?\C:\a", r"\\ours\share\project\a"] {
            assert!(!is_elsewhere(path), "{path}");
        }
    }

    #[test]
    fn paths_are_found_in_prose_and_listings() {
        let cases = [
            ("src/a.rs:12:5: error", "src/a.rs"),
            ("See [it](src/a.rs#L3).", "src/a.rs"),
            ("It is in src/a.rs.", "src/a.rs"),
            ("my notes/a b.md:3: hit", "my notes/a b.md"),
            (r#"{"path":"app/[id]/a b.tsx"}"#, "app/[id]/a b.tsx"),
        ];
        for (text, path) in cases {
            assert!(super::candidates(text).any(|name| name == path), "{text}");
        }
    }
}
