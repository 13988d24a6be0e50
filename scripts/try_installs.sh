#!/usr/bin/env bash
# Packages every crate, then installs the last commit in four ways outside the checkout and gauges the example
# with each: scripts/try_installs.sh WHEEL
set -euo pipefail
wheel=$(realpath "$1")
cd "$(dirname "$0")/.."
repository=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
# A copy spares building the dependencies again, and keeps the installs from replacing the checkout's own build.
export CARGO_TARGET_DIR=$scratch/target
cp -a target "$CARGO_TARGET_DIR"

cargo package --quiet --locked --workspace --exclude tokwise-py --exclude tokwise-js
for crate in "$CARGO_TARGET_DIR"/package/*.crate; do
  bytes=$(wc -c <"$crate")
  echo "$(basename "$crate"): $bytes bytes"
  [ "$bytes" -lt 10000000 ]
done

cp examples/request.json "$scratch"
cd "$scratch"
want=$("$repository/target/release/tokwise" gauge request.json --json | python3 -c 'import json; print(json.loads(input())["label"])')
shows_the_gauge() {
  local way=$1 printed
  shift
  printed=$("$@")
  grep -F -- "$want" <<<"$printed" | sed "s/^/$way: /"
}
gauge_in_python='import tokwise; print(tokwise.gauge(open("request.json").read()))'

cargo install --quiet --locked --git "file://$repository" --root cargo
shows_the_gauge "cargo install" cargo/bin/tokwise gauge request.json

python3 -m venv source
source/bin/pip install --quiet "git+file://$repository"
shows_the_gauge "pip install git+file" source/bin/python -c "$gauge_in_python"

python3 -m venv wheel
wheel/bin/pip install --quiet --no-index "$wheel"
shows_the_gauge "wheel" wheel/bin/python -c "$gauge_in_python"
shows_the_gauge "wheel's command" wheel/bin/tokwise gauge request.json

cargo new --quiet --vcs none project
cargo add --quiet --manifest-path project/Cargo.toml --git "file://$repository" tokwise
cat >project/src/main.rs <<'RUST'
fn main() -> Result<(), Box<dyn std::error::Error>> {
    let body = std::fs::read("request.json")?;
    let request = tokwise::Request::parse(&body)?;
    println!("{}", tokwise::Tokwise::new().gauge(&request)?.label());
    Ok(())
}
RUST
shows_the_gauge "new Rust project" cargo run --quiet --release --manifest-path project/Cargo.toml
