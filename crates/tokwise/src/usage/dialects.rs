//! Each host's names for the figures of a usage, and which of them include which.

use super::Usage;
use super::passes::Pass;
use super::tally::note;
use crate::cache::Bill;
use crate::json::Json;
use crate::request::gemini::field;

/// A figure is `None` until a usage states it.
#[derive(Clone, Copy, Default)]
pub(super) struct Figures {
    /// Anthropic and Bedrock state the input without the cache's part, and the others with it.
    uncached: Option<u64>,
    whole: Option<u64>,
    /// The part of the input that is the prompt, where a host tells that apart from its own tools' results.
    prompt: Option<u64>,
    read: Option<u64>,
    written: Option<u64>,
    written_long: Option<u64>,
    output: Option<u64>,
    reasoning: Option<u64>,
    /// Cohere charges for fewer tokens than its model reads and writes.
    charged: Option<Charged>,
}

#[derive(Clone, Copy)]
struct Charged {
    input: u64,
    output: u64,
}

fn update(figure: &mut Option<u64>, json: Json) {
    if json.exists() {
        *figure = json.count();
    }
}

/// The first of these members that states more than 0, or else the first that is there. A gateway that writes several
/// hosts' names side by side leaves the unused ones at 0.
fn stated<'d, 'a>(members: &[Json<'d, 'a>]) -> Json<'d, 'a> {
    let first = members.iter().fold(members[0], |first, next| first.or(*next));
    members.iter().copied().find(|member| member.count() > Some(0)).unwrap_or(first)
}

impl Figures {
    /// The shape of the usage tells its dialect.
    pub fn read(&mut self, usage: Json) {
        if usage.get("prompt_tokens").exists() {
            self.read_chat(usage);
        } else if usage.get("cachedInputTokens").or(usage.get("inputTokenDetails")).exists() {
            self.read_ai_sdk(usage);
        } else if usage.get("inputTokens").exists() {
            self.read_converse(usage);
        } else if usage.get("total_input_tokens").exists() {
            self.read_interaction(usage);
        } else if usage.get("billed_units").or(usage.get("tokens")).exists() {
            self.read_cohere(usage);
        } else {
            self.read_anthropic_or_responses(usage);
        }
    }

    pub fn read_totals(&mut self, input: Json, output: Json) {
        update(&mut self.whole, input);
        update(&mut self.output, output);
    }

    fn read_chat(&mut self, usage: Json) {
        self.read_totals(usage.get("prompt_tokens"), usage.get("completion_tokens"));
        self.read_details(usage, usage.get("prompt_tokens_details"), usage.get("completion_tokens_details"));

        // Some hosts leave a part out of the figure that should include it, which only their total shows.
        let sum = self.whole.zip(self.output).map(|(input, output)| input + output);
        let surplus = usage.get("total_tokens").count().zip(sum).map_or(0, |(total, sum)| total.saturating_sub(sum));
        if surplus > 0 && surplus == self.cached() && Some(surplus) != self.reasoning {
            self.whole = self.whole.map(|input| input + surplus);
        } else if surplus > 0 {
            self.output = self.output.map(|output| output + surplus);
            self.reasoning = self.reasoning.filter(|&tokens| tokens > 0).or(Some(surplus));
        }
    }

    fn read_anthropic_or_responses(&mut self, usage: Json) {
        let is_responses = usage.get("input_tokens_details").exists();
        update(if is_responses { &mut self.whole } else { &mut self.uncached }, usage.get("input_tokens"));
        update(&mut self.output, usage.get("output_tokens"));
        self.read_details(usage, usage.get("input_tokens_details"), usage.get("output_tokens_details"));
    }

    fn read_details(&mut self, usage: Json, input: Json, output: Json) {
        let read = [
            input.get("cached_tokens"),
            usage.get("cache_read_input_tokens"),
            usage.get("prompt_cache_hit_tokens"),
            usage.get("num_cached_tokens"),
            usage.get("cached_tokens"),
        ];
        let written = [
            input.get("cache_write_tokens"),
            usage.get("cache_creation_input_tokens"),
            input.get("cache_creation_tokens"),
            input.get("cache_creation_input_tokens"),
            usage.get("cache_write_tokens"),
        ];
        let written_long = [
            input.get("cache_write_tokens_details").get("ttl_12h_tokens"),
            usage.get("cache_creation").get("ephemeral_1h_input_tokens"),
            input.get("cache_creation_token_details").get("ephemeral_1h_input_tokens"),
        ];
        update(&mut self.read, stated(&read));
        update(&mut self.written, stated(&written));
        update(&mut self.written_long, stated(&written_long));
        update(&mut self.reasoning, output.get("reasoning_tokens").or(output.get("thinking_tokens")));
    }

    /// Amazon's own models and Bedrock's closing metrics end each name in `TokenCount`.
    pub fn read_converse(&mut self, usage: Json) {
        let figure = |name: &str| usage.get(&format!("{name}Tokens")).or(usage.get(&format!("{name}TokenCount")));
        update(&mut self.uncached, figure("input"));
        update(&mut self.output, figure("output"));
        update(&mut self.read, figure("cacheReadInput"));
        update(&mut self.written, figure("cacheWriteInput"));
        if let Some(long) = usage.get("cacheDetails").items().find(|detail| detail.get("ttl").is("1h")) {
            update(&mut self.written_long, long.get("inputTokens"));
        }
    }

    /// Vercel's AI SDK has Converse's names, but its input includes the cache's part.
    fn read_ai_sdk(&mut self, usage: Json) {
        let input = usage.get("inputTokenDetails");
        let output = usage.get("outputTokenDetails");
        self.read_totals(usage.get("inputTokens"), usage.get("outputTokens"));
        update(&mut self.read, input.get("cacheReadTokens").or(usage.get("cachedInputTokens")));
        update(&mut self.written, input.get("cacheWriteTokens"));
        update(&mut self.written_long, usage.get("raw").get("cache_creation").get("ephemeral_1h_input_tokens"));
        update(&mut self.reasoning, output.get("reasoningTokens").or(usage.get("reasoningTokens")));
    }

    fn read_cohere(&mut self, usage: Json) {
        let tokens = usage.get("tokens");
        let units = usage.get("billed_units");
        self.read_totals(tokens.or(units).get("input_tokens"), tokens.or(units).get("output_tokens"));
        update(&mut self.read, usage.get("cached_tokens"));
        update(&mut self.reasoning, tokens.get("reasoning_tokens"));
        let charged = units.get("input_tokens").count().zip(units.get("output_tokens").count());
        self.charged = charged.map(|(input, output)| Charged { input, output });
    }

    fn read_interaction(&mut self, usage: Json) {
        let names = ["input", "tool_use", "cached", "output", "thought"];
        self.read_google(names.map(|name| usage.get(&format!("total_{name}_tokens"))));
    }

    pub fn read_gemini(&mut self, usage: Json) {
        let names = ["prompt", "toolUsePrompt", "cachedContent", "candidates", "thoughts"];
        self.read_google(names.map(|name| field(usage, &format!("{name}TokenCount"))));
    }

    /// Google leaves out a count that is zero, and states thoughts beside the output.
    fn read_google(&mut self, [prompt, tool_results, cached, output, thoughts]: [Json; 5]) {
        if !prompt.exists() {
            return;
        }
        let figure = |json: Json| json.count().unwrap_or(0);
        self.prompt = prompt.count();
        self.whole = prompt.count().map(|prompt| prompt + figure(tool_results));
        self.read = Some(figure(cached));
        self.reasoning = Some(figure(thoughts));
        self.output = Some(figure(output) + figure(thoughts));
    }

    fn cached(&self) -> u64 {
        self.read.unwrap_or(0) + self.written.unwrap_or(0)
    }

    pub fn input(&self) -> Option<u64> {
        self.whole.or(self.uncached.map(|uncached| uncached + self.cached()))
    }

    /// `None` without an input.
    pub fn written_into(self, usage: Usage) -> Option<Usage> {
        let mut usage = Usage {
            input_tokens: self.input()?,
            prompt_tokens: self.prompt,
            cache_read_tokens: self.read,
            cache_write_tokens: self.written,
            cache_write_long_tokens: self.written_long,
            output_tokens: self.output,
            reasoning_tokens: self.reasoning,
            ..usage
        };
        // Such reasoning is no part of the output, and nothing tells whether it is billed on top or merely miscounted.
        if self.output.is_some() && self.reasoning > self.output {
            usage.reasoning_tokens = None;
            note(&mut usage.cost_leaves_out, "reasoning");
        }
        if let Some(Charged { input, output }) = self.charged {
            let free_input = usage.input_tokens.saturating_sub(input);
            let read = self.read.unwrap_or(0).min(free_input);
            let free_output = self.output.unwrap_or(0).saturating_sub(output);
            usage.passes.push(Pass::free(Bill::cut(read, 0, read, free_input), free_output));
        }
        Some(usage)
    }
}
