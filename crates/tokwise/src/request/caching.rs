//! What a body asks of the prompt cache.

use serde::{Deserialize, Serialize};

/// Whether a request is cached, and for how long.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Lifetime {
    /// It is not cached.
    None,
    /// The provider's usual lifetime: five minutes at Anthropic.
    #[default]
    Short,
    /// The longer one, whose writes cost more: an hour at Anthropic, twelve at OpenAI.
    Long,
}
