//! Finds the one conversation that is asked for, and its sub-agents.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Error, ErrorKind, Result};

use crate::thread::Thread;

const MOST_CANDIDATES_NAMED: usize = 5;

/// One conversation.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Which {
    /// The one with the newest request, its sub-agents' included.
    Last,
    /// The one with this id, or the only one whose id starts so. In `SESSION/AGENT`, both parts may be cut short.
    Id(String),
}

impl Which {
    /// Its whole id. `None` where there is no request at all.
    pub(crate) fn find(&self, threads: &[Thread]) -> Result<Option<String>> {
        match self {
            Self::Last => Ok(last(threads).map(Into::into)),
            Self::Id(start) => with_id(start, threads).map(|id| Some(id.into())),
        }
    }
}

fn last(threads: &[Thread]) -> Option<&str> {
    let newest_second = |thread: &Thread| thread.counted_requests().map(|request| request.at).max();
    let used = || threads.iter().filter(|thread| thread.counted_requests().next().is_some());
    let by_id: BTreeMap<&str, &Thread> = used().map(|thread| (&*thread.id, thread)).collect();
    let newest = used().max_by_key(|thread| newest_second(thread))?;
    let ancestors = std::iter::successors(Some(newest), |thread| by_id.get(thread.parent.as_deref()?).copied());
    // Damaged records could name each other as parents.
    ancestors.take(by_id.len()).last().map(|thread| &*thread.id)
}

fn with_id<'t>(start: &str, threads: &'t [Thread]) -> Result<&'t str> {
    let ids: BTreeSet<&str> = threads.iter().map(|thread| &*thread.id).collect();
    if let Some(id) = ids.get(start) {
        return Ok(id);
    }
    let candidates: Vec<&str> = ids.into_iter().filter(|id| starts_like(id, start)).collect();
    match candidates[..] {
        [id] => Ok(id),
        [] => Err(Error::new(ErrorKind::NotFound, format!("{start}: no conversation has an id that starts so"))),
        _ => {
            let some = candidates[..candidates.len().min(MOST_CANDIDATES_NAMED)].join(", ");
            let count = candidates.len();
            Err(Error::new(ErrorKind::InvalidInput, format!("{start}: {count} ids start so, such as {some}")))
        }
    }
}

fn starts_like(id: &str, start: &str) -> bool {
    let begins = |(part, start): (&str, &str)| part.get(..start.len()).is_some_and(|it| it.eq_ignore_ascii_case(start));
    id.split('/').count() == start.split('/').count() && id.split('/').zip(start.split('/')).all(begins)
}

/// The id itself, and those of its sub-agents at any depth.
pub(crate) fn family(id: &str, threads: &[Thread]) -> BTreeSet<String> {
    let mut children: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for thread in threads.iter().filter(|thread| thread.is_sub_agent()) {
        children.entry(thread.session()).or_default().push(&thread.id);
    }
    let mut family = BTreeSet::new();
    let mut waiting = vec![id];
    while let Some(member) = waiting.pop() {
        waiting.extend(children.remove(member).unwrap_or_default());
        family.insert(member.to_owned());
    }
    family
}
