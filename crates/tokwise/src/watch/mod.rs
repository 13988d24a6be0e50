//! Follows live traffic: matches each request to its conversation, prunes it, and settles what that saved.
//!
//! The proxy and the Python package both run this. It has no clock, thread or socket of its own. To keep the cache
//! warm too, see [`Watcher::with_keeping`].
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
mod keeper;
mod memory;
mod outcome;
mod pending;
mod prepare;
mod recent;
mod record;
mod send;
mod settle;
mod store;

use std::any::Any;
use std::sync::Arc;

use jiff::Timestamp;

use keeper::Keeper;
pub use keeper::Ping;
use memory::Conversations;
pub use outcome::Outcome;
pub use pending::Pending;
pub use record::Record;
#[doc(hidden)]
pub use send::Decided;
pub use store::{Keys, Query, Revision, Store};

use crate::keep::{self, Promise};
use crate::prune::{Options, Reason};
use crate::{Request, Result, Tokwise};

/// The memory of many conversations, and the policy for all of them. It may be used from many threads.
pub struct Watcher {
    tokwise: Tokwise,
    options: Options,
    keeping: keep::Options,
    store: Option<Arc<dyn Store>>,
    conversations: Arc<Conversations>,
    /// It is there if bets are placed.
    keeper: Option<Arc<Keeper>>,
}

/// Who sends a request, and where to. Start from the default, then set the fields.
#[derive(Clone)]
#[non_exhaustive]
pub struct Sender {
    /// The provider's host. A remedy that fails is stopped for one host and model.
    pub host: String,
    /// Pauses are learned for each user. Only a hash of this is stored.
    pub user: String,
    /// It is true by default. Set it to false for a subscription's login, whose terms allow no pings.
    pub has_api_key: bool,
    /// Anything that you need to send a ping, such as the headers. It is dropped when the pings end.
    pub envelope: Option<Arc<dyn Any + Send + Sync>>,
}

impl Default for Sender {
    fn default() -> Self {
        Self { host: String::new(), user: String::new(), has_api_key: true, envelope: None }
    }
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
        Self::assemble(tokwise, options, keep::Options::off(), None)
    }

    /// Keeps the memory in a store too, so that it outlives the process or is shared with others.
    #[must_use]
    pub fn with_store(self, store: Arc<dyn Store>) -> Self {
        Self::assemble(self.tokwise, self.options, self.keeping, Some(store))
    }

    /// Keeps the cache warm, or sets the dollars that may be risked. The caller then sends the [`pings`](Self::pings),
    /// for which up to 128 MiB of bodies stay in memory.
    ///
    /// ```
    /// use tokwise::{Tokwise, keep, prune, watch::Watcher};
    ///
    /// let watcher = Watcher::new(Tokwise::new(), prune::Options::off()).with_keeping(keep::Options::auto());
    /// // Send and settle requests. Whenever the time of `next_ping_at` has come:
    /// if let Some(now) = watcher.next_ping_at() {
    ///     for ping in watcher.pings(now) {
    ///         // Post `ping.body` with the headers of the last request, and then settle `ping.pending`.
    ///     }
    /// }
    /// ```
    #[must_use]
    pub fn with_keeping(self, keeping: keep::Options) -> Self {
        Self::assemble(self.tokwise, self.options, keeping, self.store)
    }

    fn assemble(tokwise: Tokwise, options: Options, keeping: keep::Options, store: Option<Arc<dyn Store>>) -> Self {
        let places_bets = keeping.is_on || options.steers_provider();
        let promise = Promise { percent: options.risk_percent, usd: keeping.risk_usd };
        let keeper = places_bets.then(|| Arc::new(Keeper::new(keeping.is_on, promise, store.clone())));
        let conversations = Arc::new(Conversations::new(store.clone(), options.edits() || keeping.is_on));
        Self { tokwise, options, keeping, store, conversations, keeper }
    }

    /// What it counts and prices with.
    pub fn tokwise(&self) -> &Tokwise {
        &self.tokwise
    }

    /// Whether it may change a body. If not, a request need not wait for [`send`](Self::send).
    pub fn edits(&self) -> bool {
        self.options.edits() || self.keeping.is_on
    }

    /// Prunes a request that is sent at this time, and remembers it.
    ///
    /// # Errors
    /// If the tokenizer fails, or the request was changed after it was read. It should then be sent as it is.
    pub fn send(&self, request: &Request, at: Timestamp) -> Result<Outgoing> {
        self.send_from(&Sender::default(), request, at)
    }

    /// As [`send`](Self::send), where there is more than one host or user, or a login.
    ///
    /// # Errors
    /// As for `send`.
    pub fn send_from(&self, sender: &Sender, request: &Request, at: Timestamp) -> Result<Outgoing> {
        self.decide(sender, request, at).map(Decided::remember)
    }

    /// The part of [`send_from`](Self::send_from) that a request must wait for.
    ///
    /// # Errors
    /// As for `send`.
    #[doc(hidden)]
    pub fn decide<'a>(&self, sender: &'a Sender, request: &'a Request, at: Timestamp) -> Result<Decided<'_, 'a>> {
        let options = Options { at, ..self.options.clone() };
        match &self.keeper {
            Some(keeper) => self.decide_with_bets(request, options, keeper, sender),
            None => self.decide_without_bets(request, options),
        }
    }

    /// As [`send`](Self::send), for a signed request, whose body must stay as it is.
    ///
    /// # Errors
    /// If the tokenizer fails.
    #[doc(hidden)]
    pub fn send_unedited(&self, request: &Request, at: Timestamp) -> Result<Outgoing> {
        let outgoing = self.decide_without_bets(request, Options { at, ..Options::off() })?.remember();
        Ok(Outgoing { reason: Reason::Signed, ..outgoing })
    }

    /// Notes that the provider did not answer, and so cached and billed nothing. What was cleared stays cleared.
    pub fn abandon(&self, pending: Pending) {
        pending.withdraw(None);
    }

    /// As [`abandon`](Self::abandon), where the provider answered with this status in place of a usage. That may stop
    /// a remedy; see [`Pending::may_have_caused`].
    pub fn refuse(&self, pending: Pending, status: u16) {
        pending.withdraw(Some(status));
    }

    /// When [`pings`](Self::pings) should next be called. It changes whenever a request or a ping is sent or settled.
    pub fn next_ping_at(&self) -> Option<Timestamp> {
        self.keeper.as_ref()?.next_ping_at()
    }

    /// The pings to send at once. There may be none though one was due: it would come late, is not worth its price,
    /// or is beyond the promise.
    pub fn pings(&self, at: Timestamp) -> Vec<Ping> {
        self.keeper.as_ref().map(|keeper| keeper.pings(&self.conversations, at)).unwrap_or_default()
    }

    /// What the user should be told since the last call, such as that a remedy has been stopped.
    pub fn take_notices(&self) -> Vec<String> {
        self.keeper.as_ref().map(|keeper| keeper.take_notices()).unwrap_or_default()
    }

    /// Ends all pings for good, stores what has been learned, and frees its part of a shared margin.
    pub fn finish(&self, at: Timestamp) {
        self.keeper.iter().for_each(|keeper| keeper.finish(at));
    }
}
