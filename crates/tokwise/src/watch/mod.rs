//! Follows live traffic: matches each request to its conversation, prunes it, and settles what that saved.
//!
//! The proxy and the Python transport both run this. It does no I/O of its own.
//!
//! ```
//! use tokwise::prune::Options;
//! use tokwise::watch::Watcher;
//! use tokwise::{Request, Tokwise, Usage};
//!
//! let watcher = Watcher::new(Tokwise::new(), Options::off());
//! let body = br#"{"model": "gpt-4o", "messages": [{"role": "user", "content": "Hello"}]}"#;
//! let outgoing = watcher.send(&Request::parse(body)?, "2026-12-25T12:00:00Z".parse().unwrap())?;
//! assert!(outgoing.body.is_none()); // send the body as it is
//! let outcome = outgoing.pending.settle(Usage::new(8, 100), watcher.tokwise().catalogue());
//! assert_eq!(outcome.cost_usd.unwrap().to_string(), "0.00102");
//! # Ok::<(), tokwise::Error>(())
//! ```

mod history;
mod memory;
mod prepare;
mod recent;
mod record;
mod settle;
mod store;

use std::sync::Arc;

use jiff::Timestamp;

use history::History;
use memory::Conversations;
use prepare::Prepared;
pub use record::Record;
pub use settle::{Outcome, Pending};
pub use store::{Keys, Query, Store};

use crate::prune::{Options, Outline, Reason, Restraint};
use crate::{Request, Result, Tokwise};

/// The memory of many conversations, and the policy for all of them. It may be used from many threads.
pub struct Watcher {
    tokwise: Tokwise,
    options: Options,
    conversations: Arc<Conversations>,
}

/// A request that is ready to be sent.
#[non_exhaustive]
pub struct Outgoing {
    /// The body to send in place of the original; `None` where nothing changed.
    pub body: Option<Vec<u8>>,
    /// Whether [`PROVIDER_CLEARING_BETA`](crate::prune::PROVIDER_CLEARING_BETA) must be in `anthropic-beta`.
    pub needs_beta_header: bool,
    /// Why something new was cleared, or why not.
    pub reason: Reason,
    /// What the policy had to assume, and what it could not achieve.
    pub notes: Vec<String>,
    /// To be settled when the response has ended.
    pub pending: Pending,
}

impl Watcher {
    /// Remembers conversations in this process alone, within 16 MB. The time in `options` is not used.
    pub fn new(tokwise: Tokwise, options: Options) -> Self {
        let conversations = Arc::new(Conversations::new(None, options.edits()));
        Self { tokwise, options, conversations }
    }

    /// Keeps the memory in a store too, so that it outlives the process or is shared with others.
    #[must_use]
    pub fn with_store(self, store: Arc<dyn Store>) -> Self {
        Self { conversations: Arc::new(Conversations::new(Some(store), self.edits())), ..self }
    }

    /// What it counts and prices with.
    pub fn tokwise(&self) -> &Tokwise {
        &self.tokwise
    }

    /// Whether it may change a body. If not, a request need not wait for [`send`](Self::send).
    pub fn edits(&self) -> bool {
        self.options.edits()
    }

    /// Prunes a request that is sent at this time, and remembers it.
    ///
    /// # Errors
    /// If the tokenizer fails, or the request was changed after it was read. It should then be sent as it is.
    pub fn send(&self, request: &Request, at: Timestamp) -> Result<Outgoing> {
        self.send_with(request, Options { at, ..self.options.clone() })
    }

    /// As [`send`](Self::send), for a signed request, whose body must stay as it is.
    ///
    /// # Errors
    /// If the tokenizer fails.
    #[doc(hidden)]
    pub fn send_unedited(&self, request: &Request, at: Timestamp) -> Result<Outgoing> {
        let outgoing = self.send_with(request, Options { at, ..Options::off() })?;
        Ok(Outgoing { reason: Reason::Signed, ..outgoing })
    }

    fn send_with(&self, request: &Request, mut options: Options) -> Result<Outgoing> {
        let outline = self.outline(request, &options)?;
        let history = History::of(&outline, prepare::link(request));
        let contents = prepare::describe(&outline, &history);

        // Before the first answer there is nothing to clear, and many unrelated requests may be alike.
        let _turn = history.has_answer.then(|| self.conversations.lock(history.family));
        let past = self.conversations.recall(&history, &contents);
        if past.is_store_out_of_reach {
            options.restraint = Restraint::NothingNew(Reason::StateOutOfReach);
        }
        let Prepared { mut outgoing, clears_anew } =
            self.prepare(outline, &history, contents.clone(), &past, &options)?;
        let is_shared = !past.is_store_out_of_reach && self.conversations.share(&outgoing.pending.record);
        // A clearing that the next proxy cannot know of would be undone by it.
        if clears_anew && !is_shared {
            options.restraint = Restraint::NothingNew(Reason::StateOutOfReach);
            outgoing = self.prepare(self.outline(request, &options)?, &history, contents, &past, &options)?.outgoing;
        }
        self.conversations.keep(&outgoing.pending.record);
        Ok(outgoing)
    }

    /// Hashes and counts every item now, so that no other request has to wait for that.
    fn outline<'a>(&self, request: &'a Request<'a>, options: &Options) -> Result<Outline<'a>> {
        let mut outline = Outline::of(request, options, &self.tokwise)?;
        outline.identify();
        outline.sizes.total();
        Ok(outline)
    }

    /// Notes that the provider did not answer, and so cached and billed nothing. What was cleared stays cleared.
    pub fn abandon(&self, pending: Pending) {
        pending.withdraw(&self.conversations);
    }
}
