//! Where each API puts its figures. A response and each event of a stream are read alike: a figure that is
//! there replaces the earlier one, since streams state running totals.

use super::Usage;
use crate::Error;
use crate::json::{Json, Kind, Text};
use crate::request::CLIENT_CALLS;
use crate::request::gemini::field;

/// Service tiers that are billed at the list price.
const STANDARD: [&str; 8] = ["", "default", "standard", "auto", "scale", "global", "not_available", "unspecified"];

#[derive(Default)]
pub(super) struct Tally {
    usage: Usage,
    /// Anthropic's `input_tokens` leaves the cache out; the others' includes it.
    uncached: Option<u64>,
    whole: Option<u64>,
    /// Passes that Anthropic bills beside the top-level figures.
    compaction: [u64; 4],
    ran_server_tools: bool,
    is_cut_short: bool,
    /// One is negative, fractional or huge, so the usage states nothing.
    has_impossible_count: bool,
    fault: Option<Error>,
}

fn update(figure: &mut Option<u64>, json: Json) {
    if json.exists() {
        *figure = json.count();
    }
}

/// Every count in a usage, at any depth.
fn counts<'d, 'a>(usage: Json<'d, 'a>) -> Vec<Json<'d, 'a>> {
    let is_count = |key: &str| key.ends_with("_tokens") || key.ends_with("TokenCount");
    let members = usage.members().filter(|(_, value)| value.exists());
    members.flat_map(|(key, value)| if is_count(key.spelling()) { vec![value] } else { counts(value) }).collect()
}

fn note(list: &mut Vec<String>, name: &str) {
    if !list.iter().any(|noted| noted == name) && list.len() < 8 {
        list.push(name.to_owned());
    }
}

impl Tally {
    pub fn read(&mut self, event: Json) {
        let kind = event.get("type").word();
        let body = event.get("message").or(event.get("response")).or(event);
        if let Some(model) = body.get("model").or(field(body, "modelVersion")).str().filter(|model| !model.is_empty()) {
            self.usage.model = Some(model.trim_start_matches("models/").to_owned());
        }
        if body.get("object").is("response") && body.get("store").raw() != "false" {
            self.usage.response = body.get("id").text().map(Text::fingerprint).or(self.usage.response);
        }
        // Anthropic's first event states an output of 1, and Gemini's last one says why it ends.
        if let Some(candidate) = body.get("candidates").items().next() {
            self.is_cut_short = !field(candidate, "finishReason").exists() && self.usage.was_streamed;
        } else if matches!(&*kind, "message_start" | "message_delta") {
            self.is_cut_short = kind == "message_start";
        }
        self.usage.has_called |= body.get("delta").or(body).get("stop_reason").is("tool_use");
        if body.get("type").is("message") || kind.starts_with("content_block") {
            let blocks = body.get("content").items().chain([event.get("delta").or(event.get("content_block"))]);
            self.ran_server_tools |= blocks.clone().any(|block| block.get("type").word().ends_with("_tool_use"));
            let bytes: usize = blocks.filter_map(|block| block.get("text").str()).map(|text| text.len()).sum();
            *self.usage.answer_bytes.get_or_insert(0) += bytes as u64;
        }

        let usage = body.get("usage");
        // A count that cannot be one would otherwise pass for one that was left out.
        for count in counts(usage.or(field(body, "usageMetadata"))) {
            self.fault = self.fault.take().or_else(|| count.expect(&[Kind::Number]).err());
            self.has_impossible_count |= count.count().is_none();
        }
        if usage.get("prompt_tokens").exists() {
            self.chat(usage);
        } else if usage.exists() {
            self.anthropic_or_responses(usage);
        } else if let Some(usage) = field(body, "usageMetadata").some() {
            self.gemini(usage);
        }
        if usage.exists() {
            self.service(body.get("service_tier"));
            let is_clients =
                |kind: &str| matches!(kind, "function_call" | "custom_tool_call") || CLIENT_CALLS.contains(&kind);
            let is_servers = |kind: &str| kind.ends_with("_call") && !is_clients(kind);
            self.ran_server_tools |= body.get("output").items().any(|item| is_servers(&item.get("type").word()));
        }
        let edits = body.get("context_management").get("applied_edits").items();
        let clearings = edits.filter(|edit| edit.get("type").word().starts_with("clear_tool_uses"));
        if let Some(tokens) = clearings.filter_map(|edit| edit.get("cleared_input_tokens").count()).last() {
            self.usage.provider_cleared_tokens = Some(tokens);
        }
    }

    pub fn mark_streamed(&mut self) {
        self.usage.was_streamed = true;
    }

    fn service(&mut self, name: Json) {
        if !STANDARD.contains(&&*name.word()) {
            note(&mut self.usage.services, &name.word());
        }
    }

    fn openai_details(&mut self, input: Json, output: Json) {
        update(&mut self.usage.cache_read_tokens, input.get("cached_tokens"));
        update(&mut self.usage.cache_write_tokens, input.get("cache_write_tokens"));
        update(&mut self.usage.cache_write_long_tokens, input.get("cache_write_tokens_details").get("ttl_12h_tokens"));
        update(&mut self.usage.reasoning_tokens, output.get("reasoning_tokens").or(output.get("thinking_tokens")));
        if [input, output].iter().any(|details| details.get("audio_tokens").count() > Some(0)) {
            note(&mut self.usage.cost_leaves_out, "audio-rates");
        }
    }

    fn chat(&mut self, usage: Json) {
        update(&mut self.whole, usage.get("prompt_tokens"));
        update(&mut self.usage.output_tokens, usage.get("completion_tokens"));
        self.openai_details(usage.get("prompt_tokens_details"), usage.get("completion_tokens_details"));
    }

    fn anthropic_or_responses(&mut self, usage: Json) {
        let is_responses = usage.get("input_tokens_details").exists();
        update(if is_responses { &mut self.whole } else { &mut self.uncached }, usage.get("input_tokens"));
        update(&mut self.usage.output_tokens, usage.get("output_tokens"));
        self.openai_details(usage.get("input_tokens_details"), usage.get("output_tokens_details"));
        update(&mut self.usage.cache_read_tokens, usage.get("cache_read_input_tokens"));
        update(&mut self.usage.cache_write_tokens, usage.get("cache_creation_input_tokens"));
        update(&mut self.usage.cache_write_long_tokens, usage.get("cache_creation").get("ephemeral_1h_input_tokens"));
        for key in ["service_tier", "speed", "inference_geo"] {
            self.service(usage.get(key));
        }
        self.ran_server_tools |= usage.get("server_tool_use").members().any(|(_, uses)| uses.count() > Some(0));

        let Some(passes) = usage.get("iterations").some() else { return };
        self.compaction = [0; 4];
        for pass in passes.items() {
            let keys = ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens"];
            let figures = keys.map(|key| pass.get(key).count().unwrap_or(0));
            match &*pass.get("type").word() {
                "message" | "fallback_message" => self.usage.prompt_tokens = Some(figures[..3].iter().sum()),
                "compaction" => {
                    self.compaction =
                        std::array::from_fn(|n| self.compaction[n].saturating_add(figures[n]).min(1 << 48))
                }
                _ => note(&mut self.usage.cost_leaves_out, "other-model-passes"),
            }
        }
    }

    /// Gemini leaves out a count that is zero.
    fn gemini(&mut self, usage: Json) {
        let Some(prompt) = field(usage, "promptTokenCount").some() else { return };
        let figure = |name: &str| field(usage, name).count().unwrap_or(0);
        self.whole = prompt.count().map(|prompt| prompt + figure("toolUsePromptTokenCount"));
        self.usage.prompt_tokens = prompt.count();
        self.usage.cache_read_tokens = Some(figure("cachedContentTokenCount"));
        self.usage.reasoning_tokens = Some(figure("thoughtsTokenCount"));
        self.usage.output_tokens = Some(figure("candidatesTokenCount") + figure("thoughtsTokenCount"));
        self.ran_server_tools |= figure("toolUsePromptTokenCount") > 0;
        if field(usage, "promptTokensDetails").items().any(|detail| detail.get("modality").is("AUDIO")) {
            note(&mut self.usage.cost_leaves_out, "audio-rates");
        }
    }

    pub fn finish(mut self) -> Result<Option<Usage>, Error> {
        self.fault.take().map_or_else(|| Ok(self.usage()), Err)
    }

    fn usage(self) -> Option<Usage> {
        let mut usage = self.usage;
        let cached = usage.cache_read_tokens.unwrap_or(0) + usage.cache_write_tokens.unwrap_or(0);
        let input = self.whole.or(self.uncached.map(|uncached| uncached + cached))?;
        let [uncached, read, written, output] = self.compaction;
        usage.input_tokens = input + uncached + read + written;
        usage.cache_read_tokens = usage.cache_read_tokens.map(|tokens| tokens + read);
        usage.cache_write_tokens = usage.cache_write_tokens.map(|tokens| tokens + written);
        usage.output_tokens = usage.output_tokens.filter(|_| !self.is_cut_short).map(|tokens| tokens + output);
        if self.ran_server_tools {
            note(&mut usage.cost_leaves_out, "server-tool");
        } else {
            usage.prompt_tokens.get_or_insert(input);
        }
        (usage.input_tokens > 0 && !self.has_impossible_count).then_some(usage)
    }
}
