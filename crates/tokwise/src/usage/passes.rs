//! The passes of one answer that have prices of their own: a compaction, an advisor, and an attempt that was refused.

use super::Usage;
use super::dialects::Figures;
use crate::cache::Bill;
use crate::json::Json;

/// No answer has more. It keeps every sum far from overflow.
const MOST_PASSES: usize = 4096;

/// A part of a usage's figures that is priced apart from the rest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Pass {
    /// `None` for the model that answered.
    pub model: Option<String>,
    pub input: Bill,
    pub output_tokens: u64,
    pub charge: Charge,
}

/// Whether a pass is billed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Charge {
    #[default]
    Billed,
    Free,
    /// It was refused before any output. The catalogue says which categories are billed all the same.
    ByCategory(String),
}

impl Pass {
    pub fn free(input: Bill, output_tokens: u64) -> Self {
        Self { model: None, input, output_tokens, charge: Charge::Free }
    }
}

impl Charge {
    fn of_refusal(details: Json) -> Self {
        details.get("category").str().map_or(Self::Free, |category| Self::ByCategory(category.into()))
    }
}

/// What an answer of Claude says about its passes.
#[derive(Default)]
pub(super) struct Attempts {
    iterations: Vec<Iteration>,
    /// For each model that handed over to another, how it is charged if it wrote nothing.
    handovers: Vec<Charge>,
    /// The same for an answer that is itself a refusal.
    refusal: Option<Charge>,
}

struct Iteration {
    kind: String,
    pass: Pass,
}

impl Attempts {
    pub fn read_event(&mut self, event: Json, body: Json) {
        let blocks = body.get("content").items().chain([event.get("content_block")]);
        let handovers = blocks.filter(|block| block.get("type").is("fallback"));
        self.handovers.extend(handovers.map(|block| Charge::of_refusal(block.get("trigger"))));
        self.handovers.truncate(MOST_PASSES);
        let end = body.get("delta").or(body);
        if end.get("stop_reason").is("refusal") {
            self.refusal = Some(Charge::of_refusal(end.get("stop_details")));
        }
    }

    pub fn read_passes(&mut self, iterations: Json) {
        let iteration = |json: Json| {
            let mut figures = Figures::default();
            figures.read(json);
            let usage = figures.written_into(Usage::default()).unwrap_or_default();
            let pass = Pass {
                model: json.get("model").str().map(Into::into),
                input: Bill::reported(&usage),
                output_tokens: usage.output_tokens.unwrap_or(0),
                charge: Charge::Billed,
            };
            Iteration { kind: json.get("type").word().into(), pass }
        };
        if iterations.exists() {
            self.iterations = iterations.items().take(MOST_PASSES).map(iteration).collect();
        }
    }

    /// The top-level figures are those of the answering model's own messages, so every other pass is added to them.
    pub fn add_to(self, usage: &mut Usage) {
        if usage.output_tokens == Some(0) {
            usage.charge = self.refusal.unwrap_or_default();
        }
        let fallback = self.iterations.iter().rfind(|each| each.kind == "fallback_message");
        let serving = fallback.and_then(|each| each.pass.model.clone());
        // A stream names the first model at its start.
        usage.model = serving.clone().or(usage.model.take());

        let mut declined = Vec::new();
        for Iteration { kind, pass } in self.iterations {
            let is_declined = serving.is_some() && pass.model.is_some() && pass.model != serving;
            match kind.as_str() {
                "message" if is_declined => declined.push(pass),
                "message" | "fallback_message" => usage.prompt_tokens = Some(pass.input.total()),
                _ => usage.add(pass),
            }
        }
        let mut handovers = self.handovers.into_iter();
        for attempt in declined.chunk_by(|pass, next| pass.model == next.model) {
            let has_written = attempt.iter().any(|pass| pass.output_tokens > 0);
            let charge = handovers.next().filter(|_| !has_written).unwrap_or_default();
            attempt.iter().for_each(|pass| usage.add(Pass { charge: charge.clone(), ..pass.clone() }));
        }
    }
}

impl Usage {
    fn add(&mut self, pass: Pass) {
        let plus = |figure: Option<u64>, tokens: u64| figure.or((tokens > 0).then_some(0)).map(|sum| sum + tokens);
        self.input_tokens += pass.input.total();
        self.cache_read_tokens = plus(self.cache_read_tokens, pass.input.read);
        self.cache_write_tokens = plus(self.cache_write_tokens, pass.input.written());
        self.cache_write_long_tokens = plus(self.cache_write_long_tokens, pass.input.written_long);
        self.output_tokens = self.output_tokens.map(|tokens| tokens + pass.output_tokens);
        self.passes.push(pass);
    }

    /// The figures less those of the passes that `which` picks. No pass is then told apart.
    fn without(&self, which: impl Fn(&Pass) -> bool) -> Self {
        let less = |figure: Option<u64>, tokens: u64| figure.map(|sum| sum.saturating_sub(tokens));
        let mut rest = self.as_one_pass();
        for pass in self.passes.iter().filter(|pass| which(pass)) {
            rest.input_tokens = rest.input_tokens.saturating_sub(pass.input.total());
            rest.cache_read_tokens = less(rest.cache_read_tokens, pass.input.read);
            rest.cache_write_tokens = less(rest.cache_write_tokens, pass.input.written());
            rest.cache_write_long_tokens = less(rest.cache_write_long_tokens, pass.input.written_long);
            rest.output_tokens = less(rest.output_tokens, pass.output_tokens);
        }
        rest
    }

    /// The figures that belong to no pass.
    pub(crate) fn beside_its_passes(&self) -> Self {
        self.without(|_| true)
    }

    /// The same figures, to be priced as one pass.
    pub(crate) fn as_one_pass(&self) -> Self {
        Self { passes: Vec::new(), ..self.clone() }
    }

    /// What the answering model read and wrote, which is all that its cache and its window have seen.
    pub(crate) fn of_answering_model(&self) -> Self {
        Self { charge: Charge::Billed, ..self.without(|pass| pass.model.is_some()) }
    }
}
