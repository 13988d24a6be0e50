//! What is known of one model.

use std::collections::BTreeMap;

use jiff::civil::Date;
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

use super::Prices;
use super::host::place;
use crate::Api;
use crate::json::{Text, chain};

/// One model. What nobody has stated is `None`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Model {
    /// The name that its aliases stand for.
    pub name: String,
    /// Its other names, such as dated ones.
    pub aliases: Vec<String>,
    /// Who made it, such as `anthropic`, `openai`, `google` or `mistral`; else `unknown`.
    pub vendor: String,
    /// The tokens that input and output may take together.
    pub window: Option<u64>,
    /// A lower limit on the input alone, where there is one.
    pub input_limit: Option<u64>,
    /// The provider refuses a request unless the window holds its input and all the output that it asks for.
    pub output_must_fit: bool,
    /// The most images in one request.
    pub image_limit: Option<u64>,
    /// The name of the rule that prices its images.
    pub image_rule: Option<String>,
    /// A built-in tokenizer's name, or the path of a `tokenizer.json`.
    pub tokenizer: String,
    /// Nothing confirms that the model uses that tokenizer, so counts are estimates.
    pub tokenizer_is_assumed: bool,
    /// The name of the rules by which a request becomes a prompt.
    pub framing: String,
    /// Its reasoning is bound to all that came before, so the history must not be edited.
    pub prefix_bound: bool,
    /// The name of the rule by which its prompts are cached.
    pub caching: String,
    /// The shortest prefix that is cached, in tokens.
    pub cache_minimum: Option<u64>,
    /// The seconds that an unused cache entry lives, unless the request asks for longer.
    pub cache_lifetime: Option<u64>,
    /// How many positions back a request looks for a cache entry; `None` is any number.
    pub cache_lookback: Option<usize>,
    /// Its list prices, oldest first.
    pub prices: Vec<Prices>,
    /// What a kind of service, such as `batch` or `priority`, multiplies the prices by.
    pub price_factors: BTreeMap<String, Decimal>,
    /// The host whose terms these are, where one was named or told by the model's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    /// The times at which the service `off-peak` holds, in minutes from the start of Monday in UTC.
    #[serde(skip_serializing)]
    pub(crate) off_peak: Vec<(u32, u32)>,
    #[serde(skip)]
    pub(crate) serving: Serving,
}

/// How a model is reached, which a request decides and no list.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Serving {
    pub region: Option<String>,
    /// The prices are the host's own or the user's, and not a vendor's in their place.
    pub has_own_prices: bool,
    /// Somebody rewrites the body before the model's server renders it, so no count is exact.
    pub is_translated: bool,
}

impl Model {
    /// The most tokens that a request may hold.
    pub fn max_input(&self) -> Option<u64> {
        self.input_limit.into_iter().chain(self.window).min()
    }

    /// The host with its region, as [`Catalogue::resolve_on`](super::Catalogue::resolve_on) takes it.
    pub(crate) fn place(&self) -> Option<String> {
        Some(place(self.host.as_ref()?, self.serving.region.as_deref()))
    }

    /// A hash of whose cache a request reaches. Stored states hold it, so the vendor's own is of the name alone.
    pub(crate) fn cache_fingerprint(&self) -> u64 {
        let other_host = self.host.iter().filter(|host| **host != self.vendor);
        other_host.map(|host| Text::Plain(host).fingerprint()).fold(Text::Plain(&self.name).fingerprint(), chain)
    }

    /// Whether its provider answers 400 to reasoning that was bound to another history. OpenAI only drops it.
    pub(crate) fn refuses_stale_reasoning(&self, api: Api) -> bool {
        api.has_own_marks() || (Api::Anthropic.is_native_to(&self.vendor) && api == Api::OpenAiChat)
    }

    /// The list prices on a day.
    pub fn prices_on(&self, day: Date) -> Option<&Prices> {
        self.prices.iter().rfind(|prices| prices.from.is_none_or(|from| from <= day))
    }
}
