//! In-process figures, each beside what it is measured against: `cargo bench -p tokwise`.

use std::hint::black_box;
use std::time::Instant;

use serde_json::{Value, json};
use tokwise::prune::{Options, PLACEHOLDER};
use tokwise::{Encoding, Request, Tokwise};

/// Code-like text in which no line repeats.
fn text(seed: usize, lines: usize) -> String {
    let words = ["order", "invoice", "session", "refund", "parse", "customer", "retry", "limit", "token", "window"];
    let line = |n: usize| {
        format!(
            "    let {}_{} = {}.get(\"{}\", {n});\n",
            words[n % 10],
            words[n / 10 % 10],
            words[n / 7 % 10],
            words[seed % 10]
        )
    };
    (seed * lines..(seed + 1) * lines).map(line).collect()
}

fn body(model: &str, rounds: usize) -> String {
    let round = |n: usize| {
        let function = json!({"name": "read", "arguments": json!({"path": format!("src/{n}.rs")}).to_string()});
        [
            json!({"role": "user", "content": format!("Now look at file {n}.")}),
            json!({"role": "assistant", "tool_calls": [{"id": n.to_string(), "function": function}]}),
            json!({"role": "tool", "tool_call_id": n.to_string(), "content": text(n, 106)}),
        ]
    };
    json!({"model": model, "messages": (0..rounds).flat_map(round).collect::<Value>()}).to_string()
}

/// The best of many runs, in milliseconds. `prepare` is not timed.
fn best<T, R>(prepare: impl Fn() -> T, work: impl Fn(&T) -> R) -> f64 {
    let once = |_| {
        let (input, start) = (prepare(), Instant::now());
        black_box(work(&input));
        start.elapsed().as_secs_f64() * 1e3
    };
    (0..40).map(once).fold(f64::MAX, f64::min)
}

/// Parses to a tree, counts every result, and writes the tree again.
fn naive_prune(body: &str) -> String {
    let mut tree: Value = serde_json::from_str(body).unwrap();
    let mut newer = 0;
    for message in tree["messages"].as_array_mut().unwrap().iter_mut().rev().filter(|message| message["role"] == "tool")
    {
        newer += Encoding::O200kBase.count(message["content"].as_str().unwrap());
        if newer > 40_000 {
            message["content"] = PLACEHOLDER.into();
        }
    }
    tree.to_string()
}

fn main() {
    let gauge =
        |tokwise: &Tokwise, body: &str| tokwise.gauge(&Request::parse(body.as_bytes()).unwrap()).unwrap().tokens;
    for model in ["gpt-4o", "claude-opus-4-6", "gemini-3.5-flash"] {
        let (earlier, later) = (body(model, 99), body(model, 100));
        let warmed = || Some(Tokwise::new()).inspect(|tokwise| _ = gauge(tokwise, &earlier)).unwrap();
        let (ours, parse) =
            (best(warmed, |tokwise| gauge(tokwise, &later)), best(|| (), |()| serde_json::from_str::<Value>(&later)));
        let tokens = gauge(&Tokwise::new(), &later);
        println!(
            "{model}, {tokens} tokens, one turn later: {ours:.2} ms; serde_json parses it in {parse:.2} ms ({:.2}x)",
            ours / parse
        );

        let history = Tokwise::new().measure(&Request::parse(later.as_bytes()).unwrap(), None).unwrap();
        let draft = &text(1_000, 30)[..1_000];
        println!("{model}, a draft of 1 KB: {:.1} µs", 1e3 * best(|| (), |()| history.with_draft(draft, &[])));
    }
    for rounds in [100, 1_000] {
        let body = body("gpt-4o", rounds);
        let prune = |tokwise: &Tokwise| {
            tokwise.prune(&Request::parse(body.as_bytes()).unwrap(), &Options::threshold(), None).unwrap().body.len()
        };
        let (ours, naive) = (best(Tokwise::new, prune), best(|| (), |()| naive_prune(&body)));
        println!("prune {rounds} results: {ours:.2} ms; a naive pruner with the same tokenizer {naive:.2} ms");
    }
}
