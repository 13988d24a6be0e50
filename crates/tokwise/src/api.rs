//! The providers' APIs, by name and by URL path.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A provider's API.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Api {
    /// Anthropic Messages.
    #[serde(rename = "anthropic")]
    Anthropic,
    /// OpenAI Chat Completions.
    #[serde(rename = "openai-chat")]
    OpenAiChat,
    /// OpenAI Responses.
    #[serde(rename = "openai-responses")]
    OpenAiResponses,
    /// Gemini's `generateContent`.
    #[serde(rename = "gemini")]
    Gemini,
    /// Gemini's Interactions.
    #[serde(rename = "gemini-interactions")]
    GeminiInteractions,
    /// Bedrock's Converse.
    #[serde(rename = "bedrock-converse")]
    BedrockConverse,
    /// Ollama's own API.
    #[serde(rename = "ollama")]
    Ollama,
}

impl Api {
    /// Every API.
    pub const ALL: &[Self] = &[
        Self::Anthropic,
        Self::OpenAiChat,
        Self::OpenAiResponses,
        Self::Gemini,
        Self::GeminiInteractions,
        Self::BedrockConverse,
        Self::Ollama,
    ];

    /// The name that [`str::parse`] takes.
    pub fn name(self) -> &'static str {
        match self {
            Self::Anthropic => "anthropic",
            Self::OpenAiChat => "openai-chat",
            Self::OpenAiResponses => "openai-responses",
            Self::Gemini => "gemini",
            Self::GeminiInteractions => "gemini-interactions",
            Self::BedrockConverse => "bedrock-converse",
            Self::Ollama => "ollama",
        }
    }

    /// Whether cache marks belong to the API itself, so that they may be added and retimed.
    #[doc(hidden)]
    pub fn has_own_marks(self) -> bool {
        matches!(self, Self::Anthropic | Self::BedrockConverse)
    }

    /// The API that generates an answer at this URL path, and the model where the path names one.
    pub fn at_path(path: &str) -> Option<(Self, Option<&str>)> {
        if let Some((resource, "generateContent" | "streamGenerateContent")) = path.rsplit_once(':') {
            let model = resource.find("publishers/").or_else(|| resource.find("models/")).map(|at| &resource[at..]);
            return Some((Self::Gemini, model.map(|model| model.trim_start_matches("models/"))));
        }
        let endings = [
            ("/v1/messages", Self::Anthropic),
            ("/chat/completions", Self::OpenAiChat),
            ("/responses", Self::OpenAiResponses),
        ];
        endings.into_iter().find(|(ending, _)| path.trim_end_matches('/').ends_with(ending)).map(|(_, api)| (api, None))
    }
}

impl fmt::Display for Api {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl FromStr for Api {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Self::ALL.iter().copied().find(|api| api.name().eq_ignore_ascii_case(name)).ok_or_else(|| {
            format!("expected one of {}", Self::ALL.iter().map(|api| api.name()).collect::<Vec<_>>().join(", "))
        })
    }
}
