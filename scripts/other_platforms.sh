#!/usr/bin/env bash
# Tries the project for other systems, on Debian or Ubuntu for x86-64. It needs micromamba, and the last two
# parts need `cargo build --release`.
#
#   scripts/other_platforms.sh [macos] [windows] [arm] [wine]
#
# conda-forge has no standard library of this Rust for the last two, so Cargo builds one from its source.
# shellcheck source=.ci/common
source "$(dirname "$0")/../.ci/common"
tools=$PWD/.venv/platforms
export CARGO_TARGET_DIR=target/platforms CARGO_INCREMENTAL=0 CARGO_PROFILE_DEV_DEBUG=false
export CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER=cc

# Lints every crate and test, and compiles the C libraries with Zig. Linking would need Apple's frameworks.
macos() {
  pip install --quiet cargo-zigbuild
  PYO3_NO_PYTHON=1 cargo-zigbuild clippy --keep-going --workspace --all-targets --target aarch64-apple-darwin -- -D warnings
}

# Lints every crate and test. The C libraries need Microsoft's headers, so they are left empty.
windows() {
  cat >"$tools/bin/empty-library" <<'END'
#!/bin/sh
for argument; do case $argument in -out:*) : >"${argument#-out:}" ;; esac; done
END
  chmod +x "$tools/bin/empty-library"
  PYO3_NO_PYTHON=1 CC_x86_64_pc_windows_msvc=true AR_x86_64_pc_windows_msvc=empty-library \
    cargo clippy --keep-going --workspace --all-targets --target x86_64-pc-windows-msvc -- -D warnings
}

with_own_std() {
  RUSTC_BOOTSTRAP=1 cargo "$1" -Zbuild-std --target "$2" "${@:3}"
}

# Runs the counter's tests, which hold NEON equal to the scalar path, and then the command beside this machine's.
arm() {
  install_packages qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross
  local target=aarch64-unknown-linux-gnu
  export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
  export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER="qemu-aarch64 -L /usr/aarch64-linux-gnu"
  with_own_std test $target --release -p tokwise-tokens --lib --tests --benches
  with_own_std build $target --release
  python scripts/compare_commands.py qemu-aarch64 -L /usr/aarch64-linux-gnu "$CARGO_TARGET_DIR/$target/release/tokwise"
}

# Builds the command for Windows with MinGW, and runs it under Wine beside this machine's.
wine() {
  install_packages gcc-mingw-w64-x86-64 wine wine64
  local target=x86_64-pc-windows-gnu
  # Wine's folder has a link to the root of the disk, which linters would follow if it lay in the project.
  WINEPREFIX=$(mktemp -d)
  trap 'rm -rf "$WINEPREFIX"' EXIT
  export CARGO_TARGET_X86_64_PC_WINDOWS_GNU_RUNNER=wine WINEPREFIX WINEDEBUG=-all
  # Rust takes its random numbers from a library that came to Wine only after version 8.0.
  export WINEPATH=$tools
  x86_64-w64-mingw32-gcc -shared -o "$tools/bcryptprimitives.dll" -x c - <<'END'
unsigned char SystemFunction036(void *bytes, unsigned long count);
int ProcessPrng(void *bytes, unsigned long long count) { return SystemFunction036(bytes, count); }
END
  with_own_std test $target -p tokwise-meter --lib
  with_own_std build $target
  python scripts/compare_commands.py wine "$CARGO_TARGET_DIR/$target/debug/tokwise.exe"
}

parts=(macos windows arm wine)
for asked in "$@"; do
  [[ " ${parts[*]} " == *" $asked "* ]] || { echo "$asked: expected one of: ${parts[*]}" >&2; exit 2; }
done
[ -d .venv/bin ] || python3 -m venv .venv
[ -d "$tools" ] || micromamba create --yes --quiet --prefix "$tools" --channel conda-forge zig \
  {rust,rust-src,rust-std-aarch64-apple-darwin,rust-std-x86_64-pc-windows-msvc}=1.96.0
PATH=$tools/bin:$PATH
[ $# = 0 ] || parts=("$@")
for part in "${parts[@]}"; do
  step "$part"
  "$part"
done
step "Passed"
