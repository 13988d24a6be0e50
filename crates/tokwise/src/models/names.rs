//! The many spellings of a model's name.

/// A fine-tuned model is named `ft:BASE:ORGANISATION:SUFFIX:ID`.
pub(super) const FINE_TUNED: &str = "ft:";
/// Azure names one `BASE.ft-ID`.
const FINE_TUNED_ON_AZURE: &str = ".ft-";
/// OpenRouter's variant of a model that costs nothing.
pub(super) const FREE: &str = ":free";
/// A date has at least this many digits, which no version or size has.
const DATE_DIGITS: usize = 8;

/// A name in lower case, without a client's note such as `[1m]` and without the owner of a fine-tuned model.
pub(super) fn cleaned(name: &str) -> String {
    let name = name.split('[').next().unwrap_or(name).trim().to_ascii_lowercase();
    if let Some((base, _)) = name.split_once(FINE_TUNED_ON_AZURE) {
        let (host, base) = base.split_at(base.rfind(['/', ':']).map_or(0, |at| at + 1));
        return format!("{host}{FINE_TUNED}{base}");
    }
    let is_at_a_start = |at: &usize| *at == 0 || name[..*at].ends_with([':', '/']);
    let Some(base) = name.find(FINE_TUNED).filter(is_at_a_start).map(|at| at + FINE_TUNED.len()) else { return name };
    name[..name[base..].find(':').map_or(name.len(), |end| base + end)].to_owned()
}

/// The name without a word behind its last colon, such as `:nitro`, by which a router picks a server.
pub(super) fn without_variant(name: &str) -> Option<&str> {
    let (model, variant) = name.rsplit_once(':')?;
    let is_word = variant.chars().all(|each| each.is_ascii_alphabetic() || each == '-');
    (is_word && model.contains(['/', '-', '.'])).then_some(model)
}

/// Bedrock puts the vendor before a name, and before that perhaps the regions that may serve it: `us.anthropic.NAME`.
pub(super) fn split_scope(name: &str) -> (Vec<&str>, &str) {
    let mut rest = name.rsplit('/').next().unwrap_or(name);
    let mut scope = Vec::new();
    let is_word = |word: &str| word.chars().all(|each| each.is_ascii_alphabetic() || each == '-');
    while let Some((word, after)) = rest.split_once('.').filter(|(word, _)| is_word(word)) {
        scope.push(word);
        rest = after;
    }
    (scope, rest)
}

/// Only a gateway takes a name with a vendor or a route before it. Google's own names may start with `models/`.
pub(crate) fn is_for_a_gateway(name: &str) -> bool {
    name.trim_start_matches("models/").contains('/')
}

/// Whether both names have an owner before a slash, and these differ by more than `meta` does from `meta-llama`.
pub(super) fn have_other_owners(name: &str, other: &str) -> bool {
    let start_of_owner = |name: &str| -> Option<String> {
        let (owner, _) = name.split_once('/').filter(|(_, model)| !model.contains('/'))?;
        Some(owner.chars().filter(|each| each.is_alphabetic()).take(3).collect())
    };
    start_of_owner(name).zip(start_of_owner(other)).is_some_and(|(one, other)| one != other)
}

/// Drops what a host wraps around a name: a path, Bedrock's scope, and a revision as in `-v1:0` or `-v2@DATE`.
pub(super) fn bare(name: &str) -> String {
    let name = cleaned(name);
    let (scope, rest) = split_scope(&name);
    let is_hosted = !scope.is_empty() || rest.contains('@') || rest.ends_with(":0");
    let is_revision = |word: &str| word.strip_prefix('v').is_some_and(|number| number.starts_with(char::is_numeric));
    let words = rest.split(['-', '@']).enumerate();
    let words = words.filter(|&(index, word)| !(is_hosted && index > 0 && (is_revision(word) || word == "default")));
    words.map(|(_, word)| word).collect::<Vec<_>>().join("-")
}

/// What the spellings of one model have in common. Hosts differ in their separators, and in whether the version
/// comes before the size: `claude-4.6-opus` is `claude-opus-4-6`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Key {
    letters: String,
    numbers: Vec<String>,
    /// Each letter that follows a digit, which tells `4o` from `o4`.
    units: String,
    /// In eight digits, or empty.
    date: String,
}

impl Key {
    pub fn of(name: &str) -> Self {
        let name = bare(name);
        let mut numbers: Vec<&str> =
            name.split(|each: char| !each.is_ascii_digit()).filter(|run| !run.is_empty()).collect();
        let date_parts = match numbers[..] {
            [.., year, month, day] if [year, month, day].map(str::len) == [4, 2, 2] => 3,
            [.., date] if date.len() == DATE_DIGITS => 1,
            _ => 0,
        };
        let date = numbers.split_off(numbers.len() - date_parts).concat();
        let letters = name.chars().filter(|each| each.is_alphabetic() || *each == '+').collect();
        let pairs = name.chars().zip(name.chars().skip(1));
        let units = pairs.filter(|(digit, letter)| digit.is_ascii_digit() && letter.is_alphabetic());
        let units = units.map(|(_, letter)| letter).collect();
        Self { letters, numbers: numbers.into_iter().map(Into::into).collect(), units, date }
    }

    /// Whether nothing of this name is dropped for its key.
    pub fn is_of_whole(name: &str) -> bool {
        bare(name).eq_ignore_ascii_case(name)
    }

    /// How well a listed name fits this one, the best being 0. `None` if it is of another model.
    pub fn distance(&self, listed: &str) -> Option<u8> {
        // Thousands of names are compared, and this rules out nearly all of them without making their keys.
        let holds = |wanted: &str| {
            let mut rest = listed.bytes();
            wanted.bytes().all(|byte| rest.any(|own| own.eq_ignore_ascii_case(&byte)))
        };
        if !holds(&self.letters) || !self.numbers.iter().all(|number| listed.contains(number)) {
            return None;
        }
        let listed = Self::of(listed);
        if self.letters != listed.letters || self.numbers != listed.numbers || self.units != listed.units {
            return None;
        }
        // A snapshot that is not listed is taken for its model, and a model for its one listed snapshot.
        if self.date == listed.date {
            Some(0)
        } else if listed.date.is_empty() {
            Some(1)
        } else {
            self.date.is_empty().then_some(2)
        }
    }
}
