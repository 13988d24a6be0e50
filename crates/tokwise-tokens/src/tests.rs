//! Holds every path equal to the scalar one, and OpenAI's vocabularies equal to `bpe-openai`.

use std::num::NonZeroUsize;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::borders::Borders;
use crate::cpu::{Cpu, Processor, Scalar, with_cpu};
use crate::encoding::Edges;
use crate::engine::Scheme;
use crate::pattern::Pattern;
use crate::{Encoding, StreamError, claude};

const WHOLE: Edges = Edges { first: true, last: true };
const PATTERNS: [Pattern; 8] = {
    use Pattern::*;
    [O200k, Cl100k, Qwen2, Qwen35, Tekken, DeepSeek3, Gpt2, SmolLm]
};

#[rustfmt::skip]
const FRAGMENTS: &[&str] = &[
    " ", " ", " ", "  ", "\n", "\n\n", "\r\n", "\t", "\u{b}", "    ", "\u{a0}", "\u{3000}", "\u{2028}", "\u{85}", "▁",
    "a", "the", "Word", "HTTP", "camelCase", "s", "t", "ll", "RE", "ſ", "'", "'s", "'T", "'ve", "’",
    "1", "42", "12345", "٣", "½", ".", ",", "/", "//", "(", "){", "->", "\"", "_", "<", ">", "</", "<td>", "\0", "\u{1}",
    "é", "É", "e\u{301}", "\u{301}", "ß", "ǅ", "ʰ", "привет", "Мир", "中文", "的", "，", "。", "こんにちは", "ー", "한국어",
    "नमस्ते", "สวัสดี", "😀", "👩\u{200d}💻", "\u{fe0f}", "𠀀", "—", "«", "\u{e000}", "aaaaaaaaaaaaaaaaaaaaaaaa", "--------",
    "・", "゠", "か\u{3099}", "\u{9fa6}", "䷀", "\u{1161}", "\u{1112}\u{1161}", "\u{200b}", "\u{11de0}", "\u{7f}", "²", "İ", "“", "=\u{338}", "\u{e4d}\u{e32}",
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
        prop_assert!(counts_on_every_path(Encoding::O200kBase, &text).iter().all(|&count| count == want));
    }

    #[test]
    fn cl100k_equals_bpe_openai_on_every_path(text in text()) {
        let want = bpe_openai::cl100k_base().count(text.as_str()) as u64;
        prop_assert!(counts_on_every_path(Encoding::Cl100kBase, &text).iter().all(|&count| count == want));
    }

    #[test]
    fn gemini_counts_the_same_on_every_path(text in text()) {
        let counts = counts_on_every_path(Encoding::Gemini, &text);
        prop_assert!(counts.iter().all(|&count| count == counts[0]));
    }

    #[test]
    fn every_path_finds_the_scalar_borders(text in text()) {
        for pattern in PATTERNS {
            let borders_on = |processor| borders(&text, |borders| pattern.split(processor, &text, borders));
            let want = borders_on(Processor::Scalar(Scalar));
            for processor in Processor::available() {
                prop_assert_eq!(&borders_on(processor), &want, "{:?} on {:?}", pattern, processor);
            }
        }
    }

    #[test]
    fn every_path_finds_claudes_cuts(text in text()) {
        let ends = (1..=text.len()).filter(|&at| at == text.len() || Encoding::Claude3.is_cut(&text, at));
        let want: Vec<usize> = ends.collect();
        for processor in Processor::available() {
            let found = borders(&text, |borders| claude::V3.split(processor, &text, borders));
            prop_assert_eq!(&found, &want, "{:?}", processor);
        }
    }

    #[test]
    fn every_processor_compares_bytes_and_lists_bits(window: [u8; 64], first: u8, width in 0..128u8) {
        let last = first.saturating_add(width);
        let want: Vec<u32> = (0..64).filter(|&at| (first..=last).contains(&window[at as usize])).collect();
        for processor in Processor::available() {
            let mut positions = [0; 64];
            let mask = with_cpu!(processor, |cpu| cpu.between(&window, first, last));
            with_cpu!(processor, |cpu| cpu.write_positions(mask, 0, &mut positions));
            prop_assert_eq!(&positions[..mask.count_ones() as usize], &want, "{:?}", processor);
        }
    }

    #[test]
    fn claude_counts_the_same_cut_or_uncut(text in text()) {
        for claude in [&claude::V3, &claude::V4_7, &claude::V4_7.inline()] {
            prop_assert_eq!(claude.count(Processor::best(), &text, WHOLE), claude.count_uncut(&text, WHOLE));
        }
    }

    #[test]
    fn a_cut_never_changes_the_count(text in text(), from in any::<prop::sample::Index>()) {
        for &encoding in Encoding::ALL {
            if let Some(at) = (1 + from.index(text.len() + 1)..text.len()).find(|&at| encoding.is_cut(&text, at)) {
                let left = encoding.units(Processor::best(), &text[..at], Edges { last: false, ..WHOLE });
                let right = encoding.units(Processor::best(), &text[at..], Edges { first: false, ..WHOLE });
                prop_assert_eq!(left + right, encoding.units(Processor::best(), &text, WHOLE), "{} at {}", encoding, at);
            }
        }
    }
}

/// Each path starts with no cache, or the first would answer for all.
fn counts_on_every_path(encoding: Encoding, text: &str) -> Vec<u64> {
    let count = |processor| {
        crate::engine::forget_counts();
        encoding.count_on(processor, text)
    };
    Processor::available().map(count).collect()
}

/// Where each piece ends.
fn borders(text: &str, split: impl Fn(&mut Borders)) -> Vec<usize> {
    let (mut batch, mut ends) = (Borders::new(), Vec::new());
    while batch.end() < text.len() {
        batch.begin_at(batch.end());
        split(&mut batch);
        ends.extend((0..batch.offsets().len() - 1).map(|piece| batch.span(piece).end));
    }
    ends
}

#[test]
fn more_new_pieces_than_the_cache_holds_are_exact() {
    let word = |n: u32| (0..5).map(move |place| char::from(b'a' + (n / 26u32.pow(place) % 26) as u8));
    let text: String = (0..70_000).chain(0..5_000).flat_map(|n| word(n * 131).chain([' '])).collect();
    let want = bpe_openai::o200k_base().count(text.as_str()) as u64;
    assert!(counts_on_every_path(Encoding::O200kBase, &text).iter().all(|&count| count == want));
}

#[test]
fn cuts_that_follow_a_very_long_piece_are_found() {
    let text = format!("one {} two, three", "x".repeat(1 << 20));
    let found = borders(&text, |borders| claude::V3.split(Processor::best(), &text, borders));
    assert_eq!(found, [3, text.len() - 11, text.len() - 7, text.len() - 5, text.len()]);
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
