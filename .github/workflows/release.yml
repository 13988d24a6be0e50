# Builds the command, the wheel and the npm packages for each platform. A tag that starts with `v` makes a draft release of them.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-22.04, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-22.04-arm, target: aarch64-unknown-linux-gnu }
          - { runner: macos-latest, target: aarch64-apple-darwin }
          - { runner: windows-latest, target: x86_64-pc-windows-msvc, suffix: .exe }
    runs-on: ${{ matrix.runner }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: rustup toolchain install stable --profile minimal && rustup default stable
      - name: Build and try the command
        env:
          COMMAND: tokwise${{ matrix.suffix }}
          TARGET: ${{ matrix.target }}
        run: |
          cargo build --release --locked
          "target/release/$COMMAND" gauge examples/request.json
          mkdir dist
          tar -czf "dist/tokwise-$TARGET.tar.gz" README.md NOTICE LICENSE-* -C target/release "$COMMAND"
      - uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          manylinux: "2_28"
          args: --release --out dist --target-dir target/wheel
      - name: Try the wheel
        run: |
          python -m pip install dist/*.whl
          python -m tokwise gauge examples/request.json
      - name: Pack for npm
        run: |
          if [ "${{ matrix.target }}" = x86_64-unknown-linux-gnu ]; then
            scripts/build_npm.sh
          else
            node js/tools/packages.mjs "target/release/tokwise${{ matrix.suffix }}"
          fi
          mv dist/npm/* dist && rmdir dist/npm
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist

  release:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" dist/* --draft --generate-notes --repo "$GITHUB_REPOSITORY"
        env:
          GH_TOKEN: ${{ github.token }}
