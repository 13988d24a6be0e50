#!/usr/bin/env bash
# Builds the npm package and the package of this platform's command, and leaves their tarballs in dist/npm.
# TOKWISE names a binary to pack in place of the release build. It needs Rust, Node.js 20 and npm.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/wasm_tools.sh
source scripts/wasm_tools.sh

if [ -z "${TOKWISE:-}" ]; then
  cargo build --release --locked -p tokwise-cli
  TOKWISE=$PWD/target/release/tokwise
fi
find_wasm_bindgen

# Cargo's messages tell where the module and the vocabularies' tables are.
mkdir -p target
wasm_cargo build --locked -p tokwise-js --profile wasm --message-format json-render-diagnostics >target/wasm-build.json

[ js/node_modules/.package-lock.json -nt js/package-lock.json ] || npm ci --silent --ignore-scripts --prefix js
node js/tools/build.mjs target/wasm-build.json "$TOKWISE"
