use std::collections::{BTreeMap, BTreeSet};

use super::price::Outlook;
use super::report::{Anchor, Answer};
use super::{Gauge, Report, Share, ShareKind};
use crate::cache::Terms;
use crate::conversation::{Content, Message, Role, ToolKind, texts};
use crate::count::{Counter, Portion, Prompt, Size, Tally, draft_tokens};
use crate::{Api, Conversation, Image, Model, Result, Tokwise};

/// A history that has been measured once. A draft on top of it costs only its own counting.
///
/// ```
/// use tokwise::{Conversation, Part, Tokwise};
///
/// let mut chat = Conversation::new("gpt-4o");
/// chat.user([Part::text("Hello")]).assistant([Part::text("Hi!")]);
/// let history = Tokwise::new().measure(&chat, None)?;
/// assert_eq!(history.with_draft("How are", &[])?.label(), "14 + ~6 / 128,000 tokens (0%)");
/// # Ok::<(), tokwise::Error>(())
/// ```
#[derive(Clone)]
pub struct Measurement {
    pub(super) history: Gauge,
    pub(super) outlook: Outlook,
    counter: Counter,
    last_role: Option<Role>,
    /// The tokens of the history that the model no longer reads once the user's next message is sent.
    cleared_by_draft: u64,
}

impl Tokwise {
    /// What a conversation costs, counted afresh.
    ///
    /// # Errors
    /// If the tokenizer fails. The gauge is then unavailable, and nothing should be shown in its place.
    pub fn gauge(&self, conversation: &Conversation) -> Result<Gauge> {
        Ok(self.measure(conversation, None)?.history)
    }

    /// Measures a history. Where `report` still describes its start, only what came since is counted here.
    ///
    /// # Errors
    /// As for [`gauge`](Self::gauge).
    pub fn measure(&self, conversation: &Conversation, report: Option<&Report>) -> Result<Measurement> {
        let counter = self.counter(self.model_of(conversation))?;
        let verdict = report.map(|report| report.anchor(conversation, self.catalogue()));
        let anchor = verdict.and_then(Result::ok);
        let messages = &conversation.messages[..];
        let tool_names = &conversation.tool_names()[..];
        let reported = anchor.and_then(|anchor| match anchor.answer {
            Answer::Carried(answer) => Some(answer),
            Answer::Stored { .. } => None,
        });
        let whole = Prompt { conversation, messages, counter: &counter, tool_names, reported };
        let tally = whole.tally();

        // The index of the first message that no report covers; `None` where the preamble is not covered either.
        let local = anchor.map(|anchor| anchor.messages);
        let mut unknown = Unknown::of(conversation, local, &counter);
        tally.uncounted_reasoning.iter().for_each(|&index| unknown.note("reasoning", Some(index) < local));
        let mut is_guess = tally.portions.iter().any(|portion| portion.is_guess && portion.message >= local);
        let mut tokens = tally.total();
        match anchor {
            Some(anchor @ Anchor { answer: Answer::Carried(_), .. }) => {
                let earlier = Prompt { messages: &messages[..anchor.messages], reported: None, ..whole }.tally();
                let correction = correction(anchor, &earlier, &tally, &unknown);
                tokens += correction.tokens();
                is_guess |= correction.is_guess() || anchor.is_estimate;
            }
            Some(Anchor { prompt_tokens, answer: Answer::Stored { output_tokens, reasoning_tokens }, .. }) => {
                let new_items = tally.sum(|portion| portion.message.is_some());
                tokens = prompt_tokens + whole.stored_answer(output_tokens, reasoning_tokens) + new_items;
                // The body shows neither the answer's items nor which reasoning of earlier answers is still read.
                is_guess = true;
            }
            None => is_guess |= counter.has_guessed.get(),
        }
        counter.check()?;

        let history_tokens = tokens.max(0) as u64;
        let traffic = |since: usize| {
            let is_traffic = |portion: &Portion| {
                matches!(portion.kind, ShareKind::Calls | ShareKind::Results) && portion.message >= Some(since)
            };
            (tally.sum(is_traffic).max(0) as u64).min(history_tokens)
        };
        // Another vendor's framing around a tokenizer that was brought along is only a likeness.
        let is_templated_alike = tally.is_templated && !servers_differ(conversation, local);
        let is_framed = counter.tokenizer.encoding().is_some() || is_templated_alike;
        let model = &counter.model;
        let reserved_output_tokens = conversation.most_output.filter(|_| model.output_must_fit).unwrap_or(0);
        // The output shares the whole window, but not a limit on the input alone.
        let beside_output = model.window.map(|window| window.saturating_sub(reserved_output_tokens));
        let mut history = Gauge {
            api: conversation.api,
            model: conversation.model().map(Into::into),
            host: model.host.clone().or(conversation.host().map(Into::into)),
            tokenizer: counter.tokenizer.name().into(),
            tokens: history_tokens,
            history_tokens,
            tool_tokens: traffic(0),
            turn_tool_tokens: traffic(messages.iter().rposition(Message::is_user_turn).map_or(0, |turn| turn + 1)),
            draft_tokens: 0,
            is_estimate: counter.is_estimate || is_guess || !is_framed || conversation.is_likeness,
            history_is_reported: anchor.is_some(),
            stale: verdict.and_then(Result::err),
            window: model.max_input(),
            reserved_output_tokens,
            room: beside_output.into_iter().chain(model.input_limit).min(),
            images: unknown.images,
            draft_images: 0,
            uncounted_images: unknown.uncounted_images,
            image_limit: model.image_limit,
            too_many_images: false,
            uncounted: std::mem::take(&mut unknown.kinds).into_iter().collect(),
            shares: shares(&tally),
        };
        history.check_images();
        let lasts_one_turn = |portion: &Portion| {
            portion.kind == ShareKind::Messages && portion.message.is_some_and(|index| messages[index].lasts_one_turn)
        };
        let cleared_by_draft = (tally.sum(lasts_one_turn).max(0) as u64).min(history_tokens);
        let terms = Terms::of(model, self.catalogue());
        let outlook = Outlook::of(conversation, terms, &tally, history_tokens, report.filter(|_| anchor.is_some()));
        let last_role = messages.last().map(|message| message.role);
        Ok(Measurement { history, outlook, counter, last_role, cleared_by_draft })
    }
}

/// What to add to the local count of the whole. It is a guess where reasoning in the reported prompt is now dropped.
fn correction(anchor: Anchor, earlier: &Tally, now: &Tally, unknown: &Unknown) -> Size {
    let reasoning = |tally: &Tally| {
        tally.sum(|portion| portion.kind == ShareKind::Reasoning && portion.message < Some(anchor.messages))
    };
    let error = anchor.prompt_tokens - earlier.total();
    let dropped = reasoning(earlier) - reasoning(now);
    if dropped <= 0 {
        return Size::Known(error);
    }
    // Where all of that reasoning is gone, the report's difference from the local count was most likely in it.
    let went_with_it = if reasoning(now) == 0 && unknown.covered == 0 { error.clamp(-dropped, dropped) } else { 0 };
    Size::Guessed(error - went_with_it)
}

/// Whether servers feed a chat template differently with the part of a conversation that is counted locally.
///
/// Some continue a closing answer, and others end it and open a new one. Some join several texts with a line break,
/// some with nothing, and some leave them to the template.
fn servers_differ(conversation: &Conversation, local: Option<usize>) -> bool {
    let (reported, new) = conversation.messages.split_at(local.unwrap_or(0));
    let ends_in_answer = |messages: &[Message]| messages.last().is_some_and(|last| last.role == Role::Assistant);
    // Against a report, only the difference between its prompt and this one is counted.
    let is_prefilled = !new.is_empty() && (ends_in_answer(new) || ends_in_answer(reported));
    let has_several_texts = |message: &Message| {
        texts(&message.parts).count() > 1 || message.results().any(|result| result.texts().count() > 1)
    };
    // A template takes Chat Completions, and each server has its own way of turning another API's body into that.
    let is_rewritten = conversation.api.is_some_and(|api| api != Api::OpenAiChat);
    is_rewritten
        || is_prefilled
        || conversation.system.iter().filter(|_| local.is_none()).chain(new).any(has_several_texts)
}

fn shares(tally: &Tally) -> Vec<Share> {
    let mut sums = BTreeMap::new();
    for portion in &tally.portions {
        *sums
            .entry((portion.kind, portion.tool.filter(|tool| !tool.is_empty()).map(|tool| tool.decode())))
            .or_insert(0) += portion.tokens;
    }
    let filled = sums.into_iter().filter(|(_, tokens)| *tokens > 0);
    let mut shares: Vec<Share> = filled
        .map(|((kind, tool), tokens)| Share { kind, tool: tool.map(Into::into), tokens: tokens as u64 })
        .collect();
    shares.sort_by_key(|share| std::cmp::Reverse(share.tokens));
    shares
}

/// The images, and the content whose cost the body does not tell.
#[derive(Default)]
struct Unknown {
    images: u64,
    uncounted_images: u64,
    kinds: BTreeSet<String>,
    /// How many such parts a report covers.
    covered: usize,
}

impl Unknown {
    fn of(conversation: &Conversation, local: Option<usize>, counter: &Counter) -> Self {
        let mut unknown = Self::default();
        if conversation.tools.iter().any(|tool| tool.kind == ToolKind::Server) {
            unknown.note("server-tool", local.is_some());
        }
        if !conversation.settings.server_state.is_empty() {
            unknown.note("server-state", local.is_some());
        }
        conversation.system.iter().for_each(|system| unknown.look_through(&system.parts, local.is_some(), counter));
        for (index, message) in conversation.messages.iter().enumerate() {
            unknown.look_through(message.parts_beside_plain_reasoning(), Some(index) < local, counter);
        }
        unknown
    }

    fn look_through<'p>(
        &mut self,
        parts: impl IntoIterator<Item = &'p Content<'p>>,
        is_covered: bool,
        counter: &Counter,
    ) {
        for part in parts {
            match part {
                Content::Image(image) => {
                    self.images += 1;
                    if counter.image(image).is_none() {
                        self.uncounted_images += u64::from(!is_covered);
                        self.note("image", is_covered);
                    }
                }
                Content::Result(result) => self.look_through(&result.content, is_covered, counter),
                Content::Opaque(kind, _) => self.note(kind, is_covered),
                Content::Update(update) => update.uncounted.into_iter().for_each(|kind| self.note(kind, is_covered)),
                // Only the server knows reasoning that is sent by its id alone.
                Content::Reasoning(reasoning) if reasoning.cipher.is_empty() => {
                    self.note("reasoning", is_covered);
                }
                _ => {}
            }
        }
    }

    fn note(&mut self, kind: &str, is_covered: bool) {
        if is_covered {
            self.covered += 1;
        } else if !self.kinds.contains(kind) {
            self.kinds.insert(kind.to_owned());
        }
    }
}

impl Gauge {
    fn check_images(&mut self) {
        self.too_many_images = self.image_limit.is_some_and(|limit| self.images > limit);
    }
}

impl Measurement {
    /// States the window, in place of the catalogue's. Output that is reserved shares it.
    #[must_use]
    pub fn with_window(mut self, tokens: u64) -> Self {
        self.history.window = Some(tokens);
        self.history.room = Some(tokens.saturating_sub(self.history.reserved_output_tokens));
        self
    }

    /// States the most images in a request, in place of the catalogue's.
    #[must_use]
    pub fn with_image_limit(mut self, images: u64) -> Self {
        self.history.image_limit = Some(images);
        self.history.check_images();
        self
    }

    /// The model that it was measured for, as its host serves it.
    pub fn model(&self) -> &Model {
        &self.counter.model
    }

    /// The history alone.
    pub fn gauge(&self) -> Gauge {
        self.history.clone()
    }

    /// The history and the user's next message.
    ///
    /// # Errors
    /// If the tokenizer fails.
    pub fn with_draft(&self, text: &str, images: &[Image]) -> Result<Gauge> {
        let mut gauge = self.gauge();
        let counter = &self.counter;
        if text.is_empty() && images.is_empty() {
            return Ok(gauge);
        }
        let sized: Vec<i64> = images.iter().filter_map(|image| counter.image(image)).collect();
        let tokens = draft_tokens(counter, self.last_role, text) + sized.iter().sum::<i64>();
        counter.take_failure()?;

        gauge.history_tokens -= self.cleared_by_draft;
        if let Some(share) = gauge.shares.iter_mut().find(|share| share.kind == ShareKind::Messages) {
            share.tokens = share.tokens.saturating_sub(self.cleared_by_draft);
            gauge.shares.sort_by_key(|share| std::cmp::Reverse(share.tokens));
        }
        gauge.draft_tokens = tokens as u64;
        gauge.tokens = gauge.history_tokens + gauge.draft_tokens;
        gauge.draft_images = images.len() as u64;
        gauge.images += gauge.draft_images;
        gauge.uncounted_images += (images.len() - sized.len()) as u64;
        if let (1.., Err(place)) = (gauge.uncounted_images, gauge.uncounted.binary_search(&"image".into())) {
            gauge.uncounted.insert(place, "image".into());
        }
        gauge.check_images();
        Ok(gauge)
    }
}
