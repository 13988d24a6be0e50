//! OpenAI's counts equal `bpe-openai`'s, and no tokenizer panics.
#![no_main]

use tokwise::Encoding;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // Twice, so that short inputs reach the vector path at two offsets.
    let text = String::from_utf8_lossy(bytes).repeat(2);
    assert_eq!(Encoding::O200kBase.count(&text), bpe_openai::o200k_base().count(text.as_str()) as u64);
    assert_eq!(Encoding::Cl100kBase.count(&text), bpe_openai::cl100k_base().count(text.as_str()) as u64);
    for encoding in [Encoding::Claude3, Encoding::Claude47, Encoding::Gemini] {
        encoding.count(&text);
    }
});
