# shellcheck shell=bash
# Finds what builds WebAssembly, and installs what is missing under .venv. Source it in the project's root.

wasm_target=wasm32-unknown-unknown

# Runs a command of Cargo for that target. Where rustup cannot add it, conda-forge's Rust is used.
wasm_cargo() {
  local search=$PATH
  if [ ! -d "$(rustc --print sysroot)/lib/rustlib/$wasm_target" ]; then
    [ -d .venv/wasm ] || rustup target add "$wasm_target" >&2 || install_conda_rust >&2
    [ ! -d .venv/wasm ] || search=$PWD/.venv/wasm/bin:$PATH
  fi
  # Without the second flag, the module would hold the path of the home folder that built it.
  PATH=$search CARGO_ENCODED_RUSTFLAGS=$'-Ctarget-feature=+simd128\x1f'"--remap-path-prefix=$HOME=~" \
    cargo "$1" --target "$wasm_target" --target-dir target/js "${@:2}"
}

install_conda_rust() {
  command -v micromamba >/dev/null || { echo "This needs \`rustup target add $wasm_target\`, or micromamba."; return 1; }
  micromamba create --yes --quiet --prefix "$PWD/.venv/wasm" --channel conda-forge rust=1.96.0 "rust-std-$wasm_target=1.96.0"
}

# The command must have the very version of the crate.
find_wasm_bindgen() {
  local version
  version=$(cargo pkgid --quiet wasm-bindgen)
  version=${version##*@}
  export PATH="$PWD/.venv/cargo/bin:$PATH"
  if [ "$(wasm-bindgen --version 2>/dev/null)" != "wasm-bindgen $version" ]; then
    CARGO_PROFILE_DEV_DEBUG=false \
      cargo install --quiet --locked --debug --root .venv/cargo --bin wasm-bindgen "wasm-bindgen-cli@$version"
  fi
}
