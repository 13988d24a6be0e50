//! Any bytes give a result or an error. What is read is JSON, and a pruned request is still a request.
#![no_main]

use std::sync::{Arc, LazyLock};

use tokwise::cache::Lifetime;
use tokwise::prune::Options;
use tokwise::watch::Watcher;
use tokwise::{Encoding, Report, Request, Tokwise, Usage};

static TOKWISE: LazyLock<Tokwise> = LazyLock::new(|| Tokwise::new().with_tokenizer(Arc::new(Encoding::Chars)));

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let usage = Usage::parse(bytes).ok().flatten().unwrap_or(Usage::new(900, 50));
    let Ok(mut request) = Request::parse(bytes) else { return };
    let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    serde_json::from_slice::<serde::de::IgnoredAny>(json).unwrap();

    let mut options = Options::auto(Default::default());
    (options.protect, options.min_turns, options.mark_lifetime) = (0, 0, Some(Lifetime::Long));
    options.provider_clearing = bytes.len().is_multiple_of(4);
    for model in ["gpt-5", "claude-opus-4-6", "gemini-2.5-flash", "gemini-3.5-flash", "qwen3-32b"] {
        request.set_model(model);
        TOKWISE.gauge(&request).unwrap();
        TOKWISE.measure(&request, Some(&Report::on_sending(&request).with_usage(&usage))).unwrap();
        Request::parse_as(&TOKWISE.prune(&request, &options, None).unwrap().body, request.api()).unwrap();
    }
    let outgoing = Watcher::new(TOKWISE.clone(), options).send(&request, Default::default()).unwrap();
    outgoing.pending.settle(usage, TOKWISE.catalogue());
});
