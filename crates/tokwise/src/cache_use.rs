//! What a conversation asks of the prompt cache, in as much detail as its price needs.

/// Its default is that of a conversation which an app built: it shows no marks, though its request may have some.
#[derive(Clone, Debug, Default)]
pub(crate) struct CacheUse {
    /// Anthropic's marks, in order.
    pub marks: Vec<Marked>,
    /// OpenAI's, likewise, with the one that it sets at the end by itself.
    pub breakpoints: Vec<Marked>,
    /// It is a whole request, and so has no marks but these.
    pub is_complete: bool,
    /// A hash of the options that keep entries apart; 0 where all are at their defaults.
    pub settings: u64,
}

/// A request to cache the preamble and the first messages.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Marked {
    pub messages: usize,
    pub is_long: bool,
}

impl Marked {
    /// The messages of a mark that moves with the end of the request.
    pub const ALL: usize = usize::MAX;
}
