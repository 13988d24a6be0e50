//! A request body as a list of items.

use wildmatch::WildMatch;

use super::item::{Sizes, Source};
use super::{Item, Kind};
use crate::conversation::{Content, Role};
use crate::models::CacheStyle;
use crate::{Request, Result, Tokwise};

pub(crate) struct Outline<'a> {
    pub request: &'a Request<'a>,
    pub sizes: Sizes<'a>,
    /// For each message, the index of its first item; then the number of items.
    pub starts: Vec<usize>,
}

impl<'a> Outline<'a> {
    pub fn of(request: &'a Request<'a>, keep_tools: &[String], tokwise: &Tokwise) -> Result<Self> {
        request.check_describes_its_body()?;
        let counter = tokwise.counter(request.model(), Some(request.api))?;
        let is_apart_by_tool_choice = counter.catalogue.cache_rule(&counter.model).style == CacheStyle::Marks;
        let preamble = Source::Preamble { conversation: request, is_apart_by_tool_choice };
        let mut items = vec![Item { kind: Kind::Preamble, source: preamble, identity: None }];

        let patterns: Vec<WildMatch> = keep_tools.iter().map(|pattern| WildMatch::new(pattern)).collect();
        let tool_names = if patterns.is_empty() { Vec::new() } else { request.tool_names() };
        let opening = request.opening_messages().len();
        let mut starts = vec![1; opening + 1];
        for (index, message) in request.messages.iter().enumerate().skip(opening) {
            let mut names = tool_names.get(index).into_iter().flatten().map(|name| name.decode());
            let mut opens_turn = message.role == Role::User;
            for part in &message.parts {
                let kind = match part {
                    Content::Result(result) => {
                        let is_named = names.next().is_some_and(|name| patterns.iter().any(|kept| kept.matches(&name)));
                        let must_stay = is_named || result.loads_tool || result.payload.is_none();
                        if must_stay { Kind::KeptResult } else { Kind::Result }
                    }
                    Content::Call(_) => Kind::Call,
                    _ if message.role == Role::Assistant => Kind::Answer,
                    _ if std::mem::take(&mut opens_turn) => Kind::UserTurn,
                    _ => Kind::Other,
                };
                items.push(Item { kind, source: Source::Part(part), identity: None });
            }
            starts.push(items.len());
        }
        Ok(Self { request, sizes: Sizes::new(items.into(), counter), starts })
    }

    /// The first item of each message after the opening system messages; then the number of items.
    pub fn starts_of_history(&self) -> &[usize] {
        &self.starts[self.request.opening_messages().len()..]
    }
}
