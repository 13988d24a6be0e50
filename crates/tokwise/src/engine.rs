use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use crate::count::{Counter, Counts};
use crate::prune::Digests;
use crate::{Catalogue, Conversation, Encoding, Error, Model, Result, Tokenizer};

/// Counts that are remembered, at about 50 bytes each.
const REMEMBERED_COUNTS: usize = 100_000;

type Loaded = Result<Arc<dyn Tokenizer>>;
type Loader = dyn Fn(&str) -> Loaded + Send + Sync;

/// The entry point: a catalogue of models, a choice of tokenizer, and a bounded memory of counts.
///
/// Keep one for the life of the program, so that each part of a conversation is counted once. Clones share
/// the memory, and it may be used from many threads.
#[derive(Clone)]
pub struct Tokwise {
    catalogue: Catalogue,
    tokenizer: Option<Arc<dyn Tokenizer>>,
    loader: Option<Arc<Loader>>,
    loaded: Arc<Mutex<HashMap<String, Loaded>>>,
    counts: Arc<Counts>,
    pub(crate) digests: Arc<Digests>,
}

impl Default for Tokwise {
    fn default() -> Self {
        Self::new()
    }
}

impl Tokwise {
    /// With the built-in catalogue, and each model's own tokenizer.
    pub fn new() -> Self {
        Self {
            catalogue: Catalogue::built_in().clone(),
            tokenizer: None,
            loader: None,
            loaded: Arc::default(),
            counts: Arc::new(Counts::new(REMEMBERED_COUNTS)),
            digests: Arc::new(Digests::new()),
        }
    }

    /// Uses another catalogue.
    #[must_use]
    pub fn with_catalogue(self, catalogue: Catalogue) -> Self {
        Self { catalogue, counts: Arc::new(Counts::new(REMEMBERED_COUNTS)), ..self }
    }

    /// Counts with this tokenizer, whatever the model.
    #[must_use]
    pub fn with_tokenizer(self, tokenizer: Arc<dyn Tokenizer>) -> Self {
        Self { tokenizer: Some(tokenizer), ..self }
    }

    /// Calls `load`, once a name, for each tokenizer in the catalogue that is not built in.
    #[must_use]
    pub fn with_loader(self, load: impl Fn(&str) -> Result<Arc<dyn Tokenizer>> + Send + Sync + 'static) -> Self {
        Self { loader: Some(Arc::new(load)), loaded: Arc::default(), ..self }
    }

    /// The catalogue in use.
    pub fn catalogue(&self) -> &Catalogue {
        &self.catalogue
    }

    /// The tokenizer that counts for a model, and whether its counts are estimates there.
    ///
    /// # Errors
    /// If the model's tokenizer cannot be loaded.
    pub fn tokenizer_for(&self, model: &Model) -> Result<(Arc<dyn Tokenizer>, bool)> {
        let tokenizer = match (&self.tokenizer, model.tokenizer.parse::<Encoding>(), &self.loader) {
            (Some(chosen), ..) => chosen.clone(),
            (None, Ok(encoding), _) => Arc::new(encoding),
            (None, Err(_), Some(load)) => {
                let mut loaded = self.loaded.lock().unwrap_or_else(PoisonError::into_inner);
                loaded.entry(model.tokenizer.clone()).or_insert_with(|| load(&model.tokenizer)).clone()?
            }
            (None, Err(unknown), None) => {
                return Err(Error::Tokenizer { name: model.tokenizer.clone(), cause: unknown.to_string() });
            }
        };
        check_loaded(&*tokenizer)?;
        // Whoever brings a tokenizer for a model that has no known one is taken at their word.
        let is_own = if model.tokenizer_is_assumed {
            tokenizer.encoding().is_none()
        } else {
            tokenizer.name() == model.tokenizer
        };
        let is_estimate = !(is_own && tokenizer.is_exact());
        Ok((tokenizer, is_estimate))
    }

    /// The same for plain text. Without a model it is the one that was chosen, or else `o200k_base`.
    ///
    /// # Errors
    /// As for [`tokenizer_for`](Self::tokenizer_for).
    #[doc(hidden)]
    pub fn tokenizer_for_text(&self, model: Option<&str>) -> Result<(Arc<dyn Tokenizer>, bool)> {
        if model.is_some() {
            return self.tokenizer_for(&self.catalogue.resolve(model, None));
        }
        let tokenizer = self.tokenizer.clone().unwrap_or_else(|| Arc::new(Encoding::O200kBase));
        check_loaded(&*tokenizer)?;
        let is_estimate = !tokenizer.is_exact();
        Ok((tokenizer, is_estimate))
    }

    /// The model that a conversation goes to, as its host serves it.
    pub fn model_of(&self, conversation: &Conversation) -> Cow<'_, Model> {
        let mut model = self.catalogue.resolve_on(conversation.host(), conversation.model(), conversation.api);
        if conversation.window.is_some() {
            // Such a server shortens its answer, or the history, and refuses nothing.
            model = Cow::Owned(Model {
                window: conversation.window,
                input_limit: None,
                output_must_fit: false,
                ..model.into_owned()
            });
        }
        model
    }

    pub(crate) fn counter(&self, model: Cow<Model>) -> Result<Counter> {
        let model = model.into_owned();
        let (tokenizer, is_estimate) = self.tokenizer_for(&model)?;
        // A tokenizer that was brought along has a template of its own, which no vendor's framing comes into.
        let is_estimate = is_estimate || (model.serving.is_translated && tokenizer.encoding().is_some());
        Ok(Counter::new(model, self.catalogue.clone(), tokenizer, is_estimate, self.counts.clone()))
    }
}

/// On WebAssembly, a vocabulary may have to be supplied first.
fn check_loaded(tokenizer: &dyn Tokenizer) -> Result<()> {
    if tokenizer.encoding().is_none_or(Encoding::is_loaded) {
        Ok(())
    } else {
        Err(Error::tokenizer(tokenizer.name(), "its vocabulary is not loaded"))
    }
}
