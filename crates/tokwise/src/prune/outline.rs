//! A request body as a list of items.

use std::sync::Arc;

use wildmatch::WildMatch;

use super::item::{Sizes, Source};
use super::notes::Digest;
use super::{Item, Kind, Options, Policy, reading, steering};
use crate::conversation::{Content, Role};
use crate::models::CacheStyle;
use crate::request::Place;
use crate::{Request, Result, Tokwise};

pub(crate) struct Outline<'a> {
    pub request: &'a Request<'a>,
    pub sizes: Sizes<'a>,
    /// For each message, the index of its first item; then the number of items.
    pub starts: Vec<usize>,
    /// What `auto` has read from each item. It is empty where no notes are left.
    pub(super) digests: Vec<Option<Arc<Digest>>>,
}

impl<'a> Outline<'a> {
    pub fn of(request: &'a Request<'a>, options: &Options, tokwise: &Tokwise) -> Result<Self> {
        request.check_describes_its_body()?;
        let counter = tokwise.counter(tokwise.model_of(request))?;
        let is_apart_by_tool_choice = counter.catalogue.cache_rule(&counter.model).style == CacheStyle::Marks;
        let preamble = Source::Preamble { conversation: request, is_apart_by_tool_choice };
        let mut items = vec![Item::new(Kind::Preamble, preamble)];

        let patterns: Vec<WildMatch> = options.keep_tools.iter().map(|pattern| WildMatch::new(pattern)).collect();
        let is_auto = options.policy == Policy::Auto;
        let is_steered = steering::applies(request, options);
        let excluded = is_steered.then(|| steering::excluded_tools(request, options, &counter.catalogue));
        let leaves_notes = is_auto && !is_steered;
        let mut irreplaceable = Vec::new();
        let needs_names = leaves_notes || excluded.as_ref().map_or(!patterns.is_empty(), |names| !names.is_empty());
        let tool_names = if needs_names { request.tool_names() } else { Vec::new() };
        let opening = request.opening_messages().len();
        let mut starts = vec![1; opening + 1];
        for (index, message) in request.messages.iter().enumerate().skip(opening) {
            let mut names = tool_names.get(index).into_iter().flatten().map(|name| name.decode());
            let mut opens_turn = message.role == Role::User;
            for part in &message.parts {
                let kind = match part {
                    Content::Result(result) => {
                        let name = names.next().unwrap_or_default();
                        if leaves_notes && counter.catalogue.keeps_tool(&name) {
                            irreplaceable.push(items.len());
                        }
                        let is_named = patterns.iter().any(|kept| kept.matches(&name));
                        let must_stay = match &excluded {
                            Some(excluded) => excluded.contains(&name),
                            None => is_named || result.loads_tool || result.payload.is_none(),
                        };
                        if must_stay { Kind::KeptResult } else { Kind::Result }
                    }
                    Content::Call(_) => Kind::Call,
                    _ if message.role == Role::Assistant => Kind::Answer,
                    _ if std::mem::take(&mut opens_turn) => Kind::UserTurn,
                    _ => Kind::Other,
                };
                items.push(Item::new(kind, Source::Part(part)));
            }
            starts.push(items.len());
        }
        let mut outline = Self { request, sizes: Sizes::new(items.into(), counter), starts, digests: Vec::new() };
        outline.sizes.is_steered = is_steered;
        if leaves_notes {
            outline.identify();
            outline.digests = tokwise.digests.of(&outline.sizes.items);
            let is_irreplaceable = |item: usize| irreplaceable.binary_search(&item).is_ok();
            reading::mark_results(&mut outline.sizes, &outline.digests, is_irreplaceable);
        }
        Ok(outline)
    }

    /// Hashes every item now, so that no later step hashes one again.
    pub fn identify(&mut self) {
        self.sizes.items.to_mut().iter_mut().for_each(|item| item.identity = Some(item.identity()));
    }

    /// The items whose ends can take a mark, in order, each with its place in the body. A system prompt that is a
    /// plain string is among them only if it `may_become_a_block`.
    pub fn markable(&self, may_become_a_block: bool) -> Vec<(usize, Place)> {
        let slots = &self.request.caching.free_slots;
        let opening = self.request.opening_messages().len();
        let has_slot = slots.preamble.is_some() || (may_become_a_block && slots.system_string.is_some());
        let mut markable = Vec::from_iter((has_slot && opening == 0).then_some((0, Place::EndOfPreamble)));
        for (message, slot) in slots.messages.iter().enumerate().skip(opening) {
            if slot.is_some() && self.starts[message] < self.starts[message + 1] {
                markable.push((self.starts[message + 1] - 1, Place::EndOfMessage(message)));
            }
        }
        let last = self.sizes.items.len() - 1;
        if slots.end.is_some() && last > 0 && markable.last().is_none_or(|&(item, _)| item < last) {
            markable.push((last, Place::End));
        }
        markable
    }

    /// The first item of each message after the opening system messages; then the number of items.
    pub fn starts_of_history(&self) -> &[usize] {
        &self.starts[self.request.opening_messages().len()..]
    }
}
