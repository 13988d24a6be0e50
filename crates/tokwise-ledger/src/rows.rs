//! What the books store of an entry. Each field is the column of that name, in both databases and in the spool.
//!
//! Money is in billionths of a dollar, and time in milliseconds since 1970. What is unknown is `None`.
//!
//! A new column is an `Option` here, and a migration for each database. A process that does not know the field
//! refuses a spooled entry that has it, so the entry waits for one that does.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A row's values by the names of their columns. Each is null, an integer or text.
pub(crate) type Fields = serde_json::Map<String, Value>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct CallRow {
    pub id: String,
    pub at: i64,
    /// A JSON object.
    pub labels: Option<String>,
    pub tokenizer: String,
    pub source: String,
    pub tool: String,
    pub baseline: String,
    pub before_tokens: i64,
    pub after_tokens: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct RequestRow {
    pub id: String,
    pub at: i64,
    /// A JSON object.
    pub labels: Option<String>,
    pub tokenizer: String,
    pub api: String,
    pub model: String,
    pub conversation: String,
    pub miss_cause: Option<String>,
    pub input_tokens: Option<i64>,
    pub cache_read_tokens: Option<i64>,
    pub cache_write_tokens: Option<i64>,
    pub output_tokens: Option<i64>,
    pub reasoning_tokens: Option<i64>,
    pub cost: Option<i64>,
    pub cleared_results: Option<i64>,
    pub saved_tokens: Option<i64>,
    pub saved: Option<i64>,
    pub miss_tokens: Option<i64>,
    pub miss_cost: Option<i64>,
    /// The client's own id for the conversation. `conversation` is ours, and follows from the history.
    pub session: Option<String>,
    /// It is 1 for a ping.
    pub is_ping: Option<i64>,
    /// A JSON object with each remedy's part of `saved`.
    pub remedies: Option<String>,
    /// Who served it: a name of the catalogue, or else a domain.
    pub host: Option<String>,
    /// It is 1 where `cost` is what the host says that it charged, and not a list price.
    pub is_billed: Option<i64>,
    /// What a budget counts for the part of the cost that is unknown.
    pub assumed_cost: Option<i64>,
    /// See [`Booker`](crate::Booker).
    pub booked_by: Option<String>,
}

/// A row of either table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(untagged)]
pub(crate) enum AnyRow {
    Call(Box<CallRow>),
    Request(Box<RequestRow>),
}

impl AnyRow {
    /// A column that may be null may also be missing.
    pub fn from_fields(table: Table, fields: Fields) -> serde_json::Result<Self> {
        match table {
            Table::Calls => serde_json::from_value(fields.into()).map(Self::Call),
            Table::Requests => serde_json::from_value(fields.into()).map(Self::Request),
        }
    }

    pub fn fields(&self) -> Fields {
        let Ok(Value::Object(fields)) = serde_json::to_value(self) else { unreachable!("a struct is a JSON object") };
        fields
    }

    pub fn table(&self) -> Table {
        match self {
            Self::Call(_) => Table::Calls,
            Self::Request(_) => Table::Requests,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Table {
    Calls,
    Requests,
}

impl Table {
    pub const ALL: [Self; 2] = [Self::Calls, Self::Requests];

    pub fn name(self) -> &'static str {
        match self {
            Self::Calls => "calls",
            Self::Requests => "requests",
        }
    }

    /// The names of its row's fields.
    pub fn columns(self) -> Vec<String> {
        let empty = match self {
            Self::Calls => AnyRow::Call(Box::default()),
            Self::Requests => AnyRow::Request(Box::default()),
        };
        empty.fields().into_iter().map(|(column, _)| column).collect()
    }
}
