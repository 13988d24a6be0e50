//! Cutting and splitting a text by tokens.

use proptest::prelude::*;
use tokwise::{Encoding, Tokenizer, pieces};

use crate::bodies::Recorder;

/// Its counts neither add up nor grow with the text, as a user's own function need not.
struct Erratic;

impl Tokenizer for Erratic {
    fn name(&self) -> &str {
        "erratic"
    }

    fn count(&self, text: &str) -> Result<u64, Box<dyn std::error::Error + Send + Sync>> {
        let length = text.chars().count() as u64;
        Ok(1 + length * length / 40 + length % 3)
    }
}

fn tokenizers() -> Vec<&'static dyn Tokenizer> {
    Encoding::ALL.iter().map(|encoding| encoding as &dyn Tokenizer).chain([&Erratic as &dyn Tokenizer]).collect()
}

fn text() -> impl Strategy<Value = String> {
    let fragment = "[a-z]{1,12}| {1,5}| [A-Z][a-z]{0,7}|[0-9]{1,7}|\n{1,2}|[.,'(){}]|[一-丿]{1,9}|😀|é|e\u{301}|x{70}";
    prop::collection::vec(fragment, 0..80).prop_map(|fragments| fragments.concat())
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn no_piece_is_over_its_budget_and_none_of_the_text_is_lost(text in text(), most in 8..60u64, overlap in 0..40u64) {
        for tokenizer in tokenizers() {
            for overlap in [0, overlap] {
                let mut covered = 0;
                for piece in pieces::split(&text, most, overlap, tokenizer).unwrap() {
                    prop_assert_eq!(piece.tokens, tokenizer.count(piece.text).unwrap());
                    prop_assert!(piece.tokens <= most);
                    prop_assert_eq!(&text[piece.offset..][..piece.text.len()], piece.text);

                    let repeated = &text[piece.offset..covered];
                    prop_assert!(repeated.is_empty() || tokenizer.count(repeated).unwrap() <= overlap);
                    prop_assert!(overlap > 0 || repeated.is_empty());
                    prop_assert!(piece.text.len() > repeated.len());
                    covered = piece.offset + piece.text.len();
                }
                prop_assert_eq!(covered, text.len());
            }
        }
    }

    #[test]
    fn a_cut_fills_its_budget_and_leaves_a_text_that_fits_whole(text in text(), most in 0..200u64) {
        for encoding in Encoding::ALL {
            let start = pieces::start(&text, most, encoding).unwrap();
            let end = pieces::end(&text, most, encoding).unwrap();
            prop_assert!(text.starts_with(start.text) && text.ends_with(end.text));
            let all = Encoding::count(*encoding, &text);
            for piece in [start, end] {
                prop_assert_eq!(piece.tokens, Encoding::count(*encoding, piece.text));
                // The next character may be four bytes of a token each, beside a marker.
                prop_assert!(piece.tokens <= most && piece.tokens + 5 >= most.min(all), "{}: {:?}", encoding, piece);
            }
            prop_assert_eq!(pieces::start(&text, all, encoding).unwrap().text, &text);
            prop_assert_eq!(pieces::end(&text, all, encoding).unwrap().text, &text);
        }
    }
}

#[test]
fn a_word_that_is_one_token_stays_whole() {
    let text = "The international committee understood everything immediately";
    for (words, want) in (1..).zip(["The", "The international", "The international committee"]) {
        assert_eq!(pieces::start(text, words, &Encoding::O200kBase).unwrap().text, want);
    }
    assert_eq!(pieces::end(text, 2, &Encoding::O200kBase).unwrap().text, " everything immediately");
}

#[test]
fn the_tokenizer_reads_each_byte_only_a_few_times() {
    let text = "Some words, and then more of them.\n".repeat(20_000);
    for most in [500, 20_000, 100_000] {
        let recorder = Recorder::default();
        pieces::split(&text, most, 0, &recorder).unwrap();
        let read: usize = recorder.0.lock().unwrap().iter().map(String::len).sum();
        assert!(read < 9 * text.len(), "{most}: {} times", read / text.len());
    }
    let recorder = Recorder::default();
    pieces::end(&text, 100, &recorder).unwrap();
    assert!(recorder.0.lock().unwrap().iter().map(String::len).sum::<usize>() < 5_000);
}

#[test]
fn a_character_over_the_budget_and_a_failing_tokenizer_are_errors() {
    let error = pieces::split("ab 𠀀", 1, 0, &Encoding::O200kBase).unwrap_err();
    assert_eq!(error.to_string(), "the character at byte 3 has 3 tokens, and the most allowed is 1");
    assert_eq!(pieces::start("𠀀", 1, &Encoding::O200kBase).unwrap().text, "");
    let error = pieces::start("some poison", 9, &Recorder::default()).unwrap_err();
    assert_eq!(error.to_string(), "tokenizer recorder: it broke");
}
