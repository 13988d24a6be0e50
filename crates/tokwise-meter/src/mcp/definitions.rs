//! What a server's tool definitions take of the window.

use serde::Serialize;
use tokwise::Tokenizer;
use tokwise::json::{Json, Style};

/// Which tool definitions a client loads up front.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Resident {
    /// Those marked `anthropic/alwaysLoad`, or all where none is marked.
    #[default]
    MarkedOrAll,
    /// All of them.
    All,
    /// Only the marked ones, as a client with tool search does.
    Marked,
}

/// One tool's definition.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Definition {
    /// The tool's name.
    pub name: String,
    /// The tokens of its compact JSON, without its icons.
    pub tokens: u64,
    /// Whether it is loaded up front, rather than deferred.
    pub is_resident: bool,
}

type Failure = Box<dyn std::error::Error + Send + Sync>;

/// The pages of `tools/list`.
#[derive(Default)]
pub(super) struct Listing(Vec<Listed>);

struct Listed {
    name: String,
    /// The definition as compact JSON.
    json: String,
    /// It asks to be loaded up front.
    is_marked: bool,
}

impl Listed {
    fn of(tool: Json) -> Self {
        // Icons are for the client's screen, and can be whole images. A parameter of that name stays.
        let read = tool.members().filter(|(key, _)| !key.is("icons"));
        let members: Vec<String> = read
            .map(|(key, value)| format!("{}:{}", Style::COMPACT.quote(&key.decode()), Style::COMPACT.write(value)))
            .collect();
        Self {
            name: tool.get("name").word().into(),
            json: format!("{{{}}}", members.join(",")),
            is_marked: tool.get("_meta").get("anthropic/alwaysLoad").is_true(),
        }
    }
}

impl Listing {
    pub fn add_page(&mut self, result: Json) {
        self.0.extend(result.get("tools").items().map(Listed::of));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn loads_all(&self, resident: Resident) -> bool {
        resident == Resident::All || (resident == Resident::MarkedOrAll && !self.0.iter().any(|tool| tool.is_marked))
    }

    /// The resident definitions, as one JSON array.
    pub fn resident_tokens(&self, resident: Resident, tokenizer: &dyn Tokenizer) -> Result<u64, Failure> {
        let loads_all = self.loads_all(resident);
        let loaded: Vec<&str> =
            self.0.iter().filter(|tool| loads_all || tool.is_marked).map(|tool| &*tool.json).collect();
        if loaded.is_empty() { Ok(0) } else { tokenizer.count(&format!("[{}]", loaded.join(","))) }
    }

    pub fn definitions(&self, resident: Resident, tokenizer: &dyn Tokenizer) -> Result<Vec<Definition>, Failure> {
        let loads_all = self.loads_all(resident);
        let definition = |tool: &Listed| {
            let tokens = tokenizer.count(&tool.json)?;
            Ok(Definition { name: tool.name.clone(), tokens, is_resident: loads_all || tool.is_marked })
        };
        self.0.iter().map(definition).collect()
    }
}
