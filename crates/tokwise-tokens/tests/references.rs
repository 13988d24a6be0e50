//! Holds Claude's and Gemini's counts to those of the reference tokenizers, which `references.txt` records.

use tokwise_tokens::Encoding;

fn unescaped(text: &str) -> String {
    let text = text.replace(r"\n", "\n").replace(r"\t", "\t");
    let mut pieces = text.split(r"\u{");
    let mut whole = pieces.next().unwrap().to_owned();
    for piece in pieces {
        let (hex, rest) = piece.split_once('}').unwrap();
        whole.push(char::from_u32(u32::from_str_radix(hex, 16).unwrap()).unwrap());
        whole.push_str(rest);
    }
    whole
}

#[test]
fn claude_and_gemini_count_as_their_references_do() {
    let mut lines = include_str!("references.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let names = lines.next().unwrap().strip_suffix("text").unwrap().split_whitespace();
    let encodings: Vec<Encoding> = names.map(|name| name.parse().unwrap()).collect();
    let mut wrong = Vec::new();
    for line in lines {
        let (counts, spelled) = line.strip_suffix('"').unwrap().split_once('"').unwrap();
        let counts: Vec<u64> = counts.split_whitespace().map(|count| count.parse().unwrap()).collect();
        assert_eq!(counts.len(), encodings.len(), "run scripts/reference_counts.py to count \"{spelled}\"");
        for (encoding, want) in encodings.iter().zip(counts) {
            let got = encoding.count(&unescaped(spelled));
            if got != want {
                wrong.push(format!("{encoding} counts {got}, and its reference {want}: \"{spelled}\""));
            }
        }
    }
    assert!(wrong.is_empty(), "\n{}", wrong.join("\n"));
}
