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
    /// The tokens of its compact JSON.
    pub tokens: u64,
    /// Whether it is loaded up front, rather than deferred.
    pub is_resident: bool,
}

type Failure = Box<dyn std::error::Error + Send + Sync>;

/// The pages of `tools/list`: each tool's name, its compact JSON, and whether it is marked.
#[derive(Default)]
pub(super) struct Listing(Vec<(String, String, bool)>);

impl Listing {
    pub fn add_page(&mut self, result: Json) {
        let is_marked = |tool: Json| tool.get("_meta").get("anthropic/alwaysLoad").is_true();
        self.0.extend(
            result
                .get("tools")
                .items()
                .map(|tool| (tool.get("name").word().into(), Style::COMPACT.write(tool), is_marked(tool))),
        );
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn tools(&self, resident: Resident) -> impl Iterator<Item = (&str, &str, bool)> {
        let loads_all =
            resident == Resident::All || (resident == Resident::MarkedOrAll && !self.0.iter().any(|tool| tool.2));
        self.0.iter().map(move |(name, json, is_marked)| (&**name, &**json, loads_all || *is_marked))
    }

    /// The resident definitions, as one JSON array.
    pub fn resident_tokens(&self, resident: Resident, tokenizer: &dyn Tokenizer) -> Result<u64, Failure> {
        let loaded: Vec<&str> = self.tools(resident).filter(|tool| tool.2).map(|tool| tool.1).collect();
        if loaded.is_empty() { Ok(0) } else { tokenizer.count(&format!("[{}]", loaded.join(","))) }
    }

    pub fn definitions(&self, resident: Resident, tokenizer: &dyn Tokenizer) -> Result<Vec<Definition>, Failure> {
        self.tools(resident)
            .map(|(name, json, is_resident)| {
                Ok(Definition { name: name.into(), tokens: tokenizer.count(json)?, is_resident })
            })
            .collect()
    }
}
