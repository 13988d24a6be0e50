//! Holds every path equal to the scalar one, and OpenAI's vocabularies equal to `bpe-openai`.

use std::num::NonZeroUsize;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::cpu::Scalar;
use crate::encoding::Edges;
use crate::{Encoding, StreamError, claude, engine, openai};

const WHOLE: Edges = Edges { first: true, last: true };

#[rustfmt::skip]
const FRAGMENTS: &[&str] = &[
    " ", " ", " ", "  ", "\n", "\n\n", "\r\n", "\t", "\u{b}", "    ", "\u{a0}", "\u{3000}", "\u{2028}", "\u{85}", "▁",
    "a", "the", "Word", "HTTP", "camelCase", "s", "t", "ll", "RE", "ſ", "'", "'s", "'T", "'ve", "’",
    "1", "42", "12345", "٣", "½", ".", ",", "/", "//", "(", "){", "->", "\"", "_", "<", ">", "</", "<td>", "\0", "\u{1}",
    "é", "É", "e\u{301}", "\u{301}", "ß", "ǅ", "ʰ", "привет", "Мир", "中文", "的", "，", "。", "こんにちは", "ー", "한국어",
    "नमस्ते", "สวัสดี", "😀", "👩\u{200d}💻", "\u{fe0f}", "𠀀", "—", "«", "\u{e000}", "aaaaaaaaaaaaaaaaaaaaaaaa", "--------",
];

fn text() -> impl Strategy<Value = String> {
    let ascii: Vec<_> = FRAGMENTS.iter().copied().filter(|fragment| fragment.is_ascii()).collect();
    let fragment = prop_oneof![
        12 => prop::sample::select(ascii).prop_map(String::from),
        6 => prop::sample::select(FRAGMENTS).prop_map(String::from),
        1 => any::<char>().prop_map(String::from),
        1 => "[\u{400}-\u{45f}]{1,9}|[\u{4e00}-\u{5fff}\u{3041}-\u{30ff}]{1,30}|[\u{900}-\u{97f}]{1,9}|[a-z]{60,90}",
    ];
    prop::collection::vec(fragment, 0..120).prop_map(|fragments| fragments.concat())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1500, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn o200k_equals_bpe_openai_on_every_path(text in text()) {
        let want = bpe_openai::o200k_base().count(text.as_str()) as u64;
        prop_assert_eq!(Encoding::O200kBase.count(&text), want);
        prop_assert_eq!(engine::count_on(Scalar, &openai::O200K, &text), want);
    }

    #[test]
    fn cl100k_equals_bpe_openai_on_every_path(text in text()) {
        let want = bpe_openai::cl100k_base().count(text.as_str()) as u64;
        prop_assert_eq!(Encoding::Cl100kBase.count(&text), want);
        prop_assert_eq!(engine::count_on(Scalar, &openai::CL100K, &text), want);
    }

    #[test]
    #[cfg(target_arch = "x86_64")]
    fn the_vector_path_finds_the_scalar_borders_in_every_window(text in text()) {
        windows_agree::<true>(&text);
        windows_agree::<false>(&text);
    }

    #[test]
    fn claude_counts_the_same_cut_or_uncut(text in text()) {
        for claude in [&claude::V3, &claude::V4_7, &claude::V4_7.inline()] {
            prop_assert_eq!(claude.count(&text, WHOLE), claude.count_uncut(&text, WHOLE));
        }
    }

    #[test]
    fn a_cut_never_changes_the_count(text in text(), from in any::<prop::sample::Index>()) {
        for &encoding in Encoding::ALL {
            if let Some(at) = (1 + from.index(text.len() + 1)..text.len()).find(|&at| encoding.is_cut(&text, at)) {
                let left = encoding.units(&text[..at], Edges { last: false, ..WHOLE });
                let right = encoding.units(&text[at..], Edges { first: false, ..WHOLE });
                prop_assert_eq!(left + right, encoding.units(&text, WHOLE), "{} at {}", encoding, at);
            }
        }
    }
}

#[cfg(target_arch = "x86_64")]
fn windows_agree<const CASED: bool>(text: &str) {
    let Some(cpu) = crate::cpu::x86::Avx2::detect() else { return };
    let next = |&at: &usize| (at < text.len()).then(|| openai::pattern::piece_end::<CASED>(text, at));
    let borders: Vec<usize> = std::iter::successors(Some(0), next).collect();
    for (index, &start) in borders.iter().enumerate() {
        let bits = openai::masks::piece_starts::<CASED>(cpu, &text.as_bytes()[start..]);
        let found: Vec<usize> = (0..64).filter(|bit| bits >> bit & 1 == 1).map(|bit| start + bit).collect();
        assert!(borders[index + 1..].starts_with(&found), "from byte {start} of {text:?}");
    }
}

#[test]
fn a_contraction_is_whole_wherever_a_window_ends() {
    for indent in 0..70 {
        let text = format!("{} I'm sure they don't{}", "x".repeat(indent), " mind".repeat(20));
        assert_eq!(Encoding::O200kBase.count(&text), bpe_openai::o200k_base().count(text.as_str()) as u64, "{text}");
    }
}

#[test]
fn pieces_longer_than_a_window_are_exact() {
    let scrambled: String = (0..30_000u64).map(|n| char::from(b'a' + (n * n / 7 % 26) as u8)).collect();
    for text in ["a".repeat(20_001), " ".repeat(20_003), "ab".repeat(9_000), "語".repeat(9_000), scrambled] {
        assert_eq!(Encoding::O200kBase.count(&text), bpe_openai::o200k_base().count(text.as_str()) as u64);
        assert_eq!(Encoding::Cl100kBase.count(&text), bpe_openai::cl100k_base().count(text.as_str()) as u64);
    }
}

#[test]
fn a_stream_counts_as_its_text_on_any_number_of_threads() {
    let text = FRAGMENTS.concat().repeat(2_000) + &"x".repeat(300_000) + "\n\n";
    for &encoding in Encoding::ALL {
        for threads in [1, 3].into_iter().filter_map(NonZeroUsize::new) {
            let marked = format!("\u{feff}{text}");
            assert_eq!(encoding.count_stream(marked.as_bytes(), threads).unwrap(), encoding.count(&text), "{encoding}");
        }
    }
}

#[test]
fn a_stream_names_its_first_bad_byte() {
    let mut bytes = "word ".repeat(200_000).into_bytes();
    (bytes[600_001], bytes[900_000]) = (0xFF, 0xFF);
    let error = Encoding::O200kBase.count_stream(&bytes[..], NonZeroUsize::new(2).unwrap()).unwrap_err();
    assert!(matches!(error, StreamError::NotText(600_001)), "{error}");
}
