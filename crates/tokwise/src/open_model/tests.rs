//! Holds tokwise's engine equal to Hugging Face's `tokenizers`, on vocabularies that are learnt here.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::{RngSeed, TestRunner};
use serde_json::{Value, json};
use tokwise_tokens::open::Pattern;

use super::file::character_of;
use super::steps::{EXPRESSIONS, Steps};
use super::*;

#[rustfmt::skip]
const FRAGMENTS: &[&str] = &[
    " ", " ", " ", "  ", "\n", "\n\n", "\r\n", "\t", "\u{b}", "\u{a0}", "\u{3000}", "\u{85}", "\u{4}", "\u{7f}", "\u{200b}",
    "a", "the", "Word", "HTTP", "camelCase", "s", "RE", "ſ", "'", "'s", "'T", "'ve", "'LL", "1", "42", "12345", "٣", "½",
    "\u{11de0}", ".", ",", "/", "(", "){", "_", "$", "é", "É", "e\u{301}", "\u{323}", "\u{1ab0}", "\u{1df6}", "\u{212b}", "ǅ", "ʰ",
    "мир", "中文", "\u{9fa6}", "䷀", "。", "こん", "ー", "・", "か\u{3099}", "\u{3097}", "한", "\u{1112}\u{1161}", "नमस्ते", "😀", "—",
    "<s>", "<s", "<mask>", "<think>", "<end>", "<é>", "<e\u{301}>",
];

fn text() -> impl Strategy<Value = String> {
    let ascii: Vec<_> = FRAGMENTS.iter().copied().filter(|fragment| fragment.is_ascii()).collect();
    let fragment = prop_oneof![
        20 => prop::sample::select(ascii).prop_map(String::from),
        10 => prop::sample::select(FRAGMENTS).prop_map(String::from),
        1 => any::<char>().prop_map(String::from),
        1 => "[aeht]{1,90}",
    ];
    prop::collection::vec(fragment, 0..80).prop_map(|fragments| fragments.concat())
}

fn spelled(text: &str) -> Vec<String> {
    text.bytes().map(|byte| character_of(byte).to_string()).collect()
}

/// Merges that are learnt from text that was never split, so that a border in the wrong place changes a count.
static MERGES: LazyLock<Vec<(String, String)>> = LazyLock::new(|| {
    let mut runner = TestRunner::deterministic();
    let sample: String = (0..150).map(|_| text().new_tree(&mut runner).unwrap().current()).collect();
    let mut symbols = spelled(&sample);
    let mut merges = Vec::new();
    for _ in 0..16 {
        let mut tally = BTreeMap::new();
        symbols.windows(2).for_each(|pair| *tally.entry((pair[0].clone(), pair[1].clone())).or_insert(0) += 1);
        let mut pairs: Vec<_> = tally.into_iter().collect();
        pairs.sort_by_key(|&(_, times)| -times);
        let chosen: Vec<_> =
            pairs.into_iter().take(150).map(|(pair, _)| pair).filter(|pair| !merges.contains(pair)).collect();
        let known: BTreeSet<_> = chosen.iter().cloned().collect();
        symbols.dedup_by(|right, left| {
            let is_merged = known.contains(&(left.clone(), right.clone()));
            left.push_str(if is_merged { right } else { "" });
            is_merged
        });
        merges.extend(chosen);
    }
    merges
});

fn model(merges: &[(String, String)], lacking: &[u8]) -> Value {
    let is_whole = |token: &String| !lacking.iter().any(|&byte| token.contains(character_of(byte)));
    let merges: Vec<_> = merges.iter().filter(|(left, right)| is_whole(left) && is_whole(right)).collect();
    let bytes = (0..=255).map(|byte| character_of(byte).to_string()).filter(is_whole);
    let unmerged = [" HTTPWord", "мирмирмирмир", " camelCase", "Worda"].map(|word| spelled(word).concat());
    let tokens: BTreeSet<String> = bytes.chain(unmerged).chain(merges.iter().map(|(a, b)| format!("{a}{b}"))).collect();
    json!({"type": "BPE", "vocab": tokens.into_iter().zip(0..).collect::<BTreeMap<_, u32>>(), "merges": merges})
}

fn byte_level(use_regex: bool) -> Value {
    json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": use_regex})
}

fn pre_tokenizer(expressions: &[&str], behavior: &str, invert: bool) -> Value {
    let split = |regex| json!({"type": "Split", "pattern": {"Regex": regex}, "behavior": behavior, "invert": invert});
    json!({"type": "Sequence", "pretokenizers": expressions.iter().map(split).chain([byte_level(false)]).collect::<Vec<_>>()})
}

fn expressions_of(wanted: Pattern) -> &'static [&'static str] {
    EXPRESSIONS.into_iter().find_map(|(expressions, pattern)| (pattern == wanted).then_some(expressions)).unwrap()
}

fn added(content: &str, flags: &str) -> Value {
    let mut token = json!({"id": 0, "content": content});
    for flag in ["special", "normalized", "lstrip", "rstrip", "single_word"] {
        token[flag] = flags.contains(flag).into();
    }
    token
}

/// A file like GPT-2's, with these members in place of its own.
fn file(changes: Value) -> Vec<u8> {
    let mut file = json!({"added_tokens": [added("<s>", "special")], "pre_tokenizer": byte_level(true), "model": model(&MERGES, &[])});
    for (key, value) in changes.as_object().unwrap() {
        match key.strip_prefix("model.") {
            Some(key) => file["model"][key] = value.clone(),
            None => file[key] = value.clone(),
        }
    }
    file.to_string().into_bytes()
}

struct Case {
    name: String,
    own: Own,
    library: Library,
}

static CASES: LazyLock<Vec<Case>> = LazyLock::new(|| {
    let digits = json!({"type": "Digits", "individual_digits": true});
    let tokens = [("<s>", "special"), ("<s", ""), ("<mask>", "special lstrip"), ("<end>", "rstrip")];
    let tokens = tokens.into_iter().chain([("<think>", "normalized"), ("<e\u{301}>", "normalized")]);
    let tokens: Vec<_> = tokens.map(|(content, flags)| added(content, flags)).collect();
    let reversed: Vec<_> = MERGES.iter().rev().cloned().collect();
    let lines: Vec<_> = MERGES.iter().chain(&MERGES[..40]).map(|(left, right)| format!("{left} {right}")).collect();
    let mut changes = vec![
        ("GPT-2", json!({})),
        ("SmolLM", json!({"pre_tokenizer": {"type": "Sequence", "pretokenizers": [digits, byte_level(true)]}})),
        ("only matches", json!({"pre_tokenizer": pre_tokenizer(expressions_of(Pattern::O200k), "Removed", true)})),
        ("NFC and added tokens", json!({"normalizer": {"type": "NFC"}, "added_tokens": tokens})),
        ("added whitespace", json!({"added_tokens": [added("  ", "normalized"), added("<mask>", "lstrip")]})),
        ("lacking bytes", json!({"model": model(&MERGES, &[4, 0x7F, 0xB8, 0xF0])})),
        ("wholes before their parts", json!({"model": model(&reversed, &[])})),
        ("merges as lines, some twice", json!({"model.merges": lines})),
        ("whole words", json!({"model.ignore_merges": true})),
    ]
    .into_iter()
    .map(|(name, changes)| (name.to_owned(), changes))
    .collect::<Vec<_>>();
    for (expressions, pattern) in EXPRESSIONS {
        changes.push((format!("{pattern:?}"), json!({"pre_tokenizer": pre_tokenizer(expressions, "Isolated", false)})));
    }
    let case = |(name, changes): (String, Value)| {
        let file = file(changes);
        let own = file::compile(&file).and_then(Own::new).unwrap_or_else(|| panic!("{name} goes to the library"));
        Case { name, own, library: Library::new(&file).unwrap() }
    };
    changes.into_iter().map(case).collect()
});

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn the_engine_counts_as_the_library_does(text in text(), special in prop::sample::select(vec![Special::IsText, Special::IsToken])) {
        for Case { name, own, library } in CASES.iter() {
            prop_assert_eq!(own.count(&text, special), library.count(&text, special).unwrap(), "{}", name);
        }
    }
}

#[test]
fn a_whole_word_is_one_token_only_where_the_file_says_so() {
    let count = |changes| OpenModel::new("", &file(changes)).unwrap().count("мирмирмирмир HTTPWord").unwrap();
    assert_eq!(count(json!({"model.ignore_merges": true})), 2);
    assert!(count(json!({})) > 2);
}

#[test]
fn the_expressions_are_known_as_the_makers_files_spell_them() {
    let families = [
        (
            Pattern::Qwen2,
            r##"["(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|\\p{N}| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"]"##,
        ),
        (
            Pattern::Cl100k,
            r##"["(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|\\p{N}{1,3}| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"]"##,
        ),
        (
            Pattern::DeepSeek3,
            r##"["\\p{N}{1,3}", "[一-龥぀-ゟ゠-ヿ]+", "[!\"#$%&'()*+,\\-./:;<=>?@\\[\\\\\\]^_`{|}~][A-Za-z]+|[^\r\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+| ?[\\p{P}\\p{S}]+[\r\n]*|\\s*[\r\n]+|\\s+(?!\\S)|\\s+"]"##,
        ),
        (
            Pattern::Tekken,
            r##"["[^\\r\\n\\p{L}\\p{N}]?[\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}]*[\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}]+|[^\\r\\n\\p{L}\\p{N}]?[\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}]+[\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}]*|\\p{N}| ?[^\\s\\p{L}\\p{N}]+[\\r\\n/]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"]"##,
        ),
        (
            Pattern::O200k,
            r##"["[^\\r\\n\\p{L}\\p{N}]?[\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}]*[\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}]+(?i:'s|'t|'re|'ve|'m|'ll|'d)?|[^\\r\\n\\p{L}\\p{N}]?[\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}]+[\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}]*(?i:'s|'t|'re|'ve|'m|'ll|'d)?|\\p{N}{1,3}| ?[^\\s\\p{L}\\p{N}]+[\\r\\n/]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"]"##,
        ),
    ];
    for (pattern, spelled) in families {
        let expressions: Vec<String> = serde_json::from_str(spelled).unwrap();
        let expressions: Vec<&str> = expressions.iter().map(String::as_str).collect();
        let steps = json!({"pre_tokenizer": pre_tokenizer(&expressions, "Isolated", false)});
        assert_eq!(serde_json::from_value::<Steps>(steps).unwrap().pattern(), Some(pattern));
    }
}

#[test]
fn any_other_file_goes_to_the_library() {
    let mut with_space = byte_level(true);
    with_space["add_prefix_space"] = true.into();
    let text = json!({"Sequence": {"id": "A", "type_id": 0}});
    let others = [
        json!({"pre_tokenizer": with_space}),
        json!({"pre_tokenizer": byte_level(false)}),
        json!({"pre_tokenizer": pre_tokenizer(&[r"\w+"], "Isolated", false)}),
        json!({"pre_tokenizer": pre_tokenizer(expressions_of(Pattern::O200k), "Removed", false)}),
        json!({"pre_tokenizer": pre_tokenizer(expressions_of(Pattern::DeepSeek3), "Removed", true)}),
        json!({"normalizer": {"type": "Lowercase"}}),
        json!({"added_tokens": [added("the", "single_word")]}),
        json!({"added_tokens": [added("<end>", "rstrip"), added(" the", "")]}),
        json!({"added_tokens": [added(&"a".repeat(257), "")]}),
        json!({"post_processor": {"type": "TemplateProcessing", "single": [text, text], "pair": [], "special_tokens": {}}}),
        json!({"model.dropout": 0.5}),
        json!({"model.end_of_word_suffix": "</w>"}),
        json!({"model": model(&MERGES, &[4]), "model.unk_token": "a"}),
    ];
    for changes in others {
        let named: String = changes.to_string().chars().take(200).collect();
        assert!(matches!(OpenModel::new("", &file(changes)).unwrap().engine, Engine::Library(_)), "{named}");
    }
}

#[test]
fn a_merge_of_unknown_tokens_is_an_error() {
    let error = OpenModel::new("mine", &file(json!({"model.merges": [["no", "such"]]}))).err().unwrap();
    assert!(error.to_string().contains("out of vocabulary"), "{error}");
}

#[derive(Default)]
struct Memory {
    files: RefCell<BTreeMap<String, Vec<u8>>>,
    saves: RefCell<usize>,
}

impl TableStore for Memory {
    fn load(&self, name: &str) -> Option<Vec<u8>> {
        self.files.borrow().get(name).cloned()
    }

    fn save(&self, name: &str, bytes: &[u8]) {
        *self.saves.borrow_mut() += 1;
        self.files.borrow_mut().insert(name.into(), bytes.into());
    }
}

#[test]
fn stored_tables_are_used_if_whole_and_made_anew_if_not() {
    let (store, text) = (Memory::default(), FRAGMENTS.concat());
    let json = file(json!({"normalizer": {"type": "NFC"}, "added_tokens": [added("<end>", "")]}));
    let count = || OpenModel::with_store("", &json, &store).unwrap().count(&text).unwrap();
    let want = Library::new(&json).unwrap().count(&text, Special::IsText).unwrap();
    assert_eq!((count(), count(), store.saves.take()), (want, want, 1));

    let (name, whole) = store.files.take().pop_first().unwrap();
    OpenModel::with_store("", &file(json!({"model.merges": []})), &store).unwrap();
    let of_another_file = store.files.take().pop_first().unwrap().1;
    let flipped = |at: usize| [&whole[..at], &[!whole[at]], &whole[at + 1..]].concat();
    let mut damaged = vec![Vec::new(), whole[..whole.len() / 2].to_vec(), of_another_file];
    damaged.extend([0, 12, 50, 100_000, whole.len() - 9].map(flipped));
    for bytes in damaged {
        store.files.borrow_mut().insert(name.clone(), bytes);
        assert_eq!(count(), want);
        assert!(store.load(&name).unwrap() == whole);
    }
}

#[test]
fn what_is_stored_changes_only_with_its_version() {
    let merges = [("a", "b"), ("Ã", "©"), ("ab", "Ã©")].map(|(left, right)| (left.to_owned(), right.to_owned()));
    let store = Memory::default();
    OpenModel::with_store("", &file(json!({"model": model(&merges, &[4]), "model.ignore_merges": true})), &store)
        .unwrap();
    let (name, bytes) = store.files.take().pop_first().unwrap();
    // The two hashes at its start depend on how this test spells its JSON.
    const BODY_START: usize = 48;
    assert!(name.ends_with(".v1"));
    assert_eq!(xxhash_rust::xxh3::xxh3_64(&bytes[BODY_START..]), 15_774_867_516_495_806_335);
}
