"""Holds the crates' public API to the newest release: python scripts/check_api.py

`cargo-semver-checks` finds what has gone or can no longer be used as before. It does not compare types, so this
script also holds every released function, field and constant to the types that it had.
"""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

RELEASE = "27308b1"
CRATES = ("tokwise", "tokwise_tokens", "tokwise_ledger", "tokwise_audit")
ROOT = Path(__file__).resolve().parents[1]
WORK = ROOT / "target/api"
# Only rustdoc may see the variable: build scripts watch it, and every dependency would be built again.
RUSTDOC = """#!/bin/sh
RUSTC_BOOTSTRAP=1 exec rustdoc -Z unstable-options --document-private-items --document-hidden-items \\
  --output-format json --cap-lints allow "$@"
"""


def describe(source: Path, into: Path) -> None:
    """Has rustdoc write each crate's API as JSON. It shares the checkout's built dependencies."""
    rustdoc = WORK / "rustdoc"
    rustdoc.write_text(RUSTDOC)
    rustdoc.chmod(0o755)
    variables = {"RUSTDOC": str(rustdoc), "CARGO_TARGET_DIR": str(ROOT / "target")}
    # Cargo would take the pages of an earlier `cargo doc` for this run's output.
    shutil.rmtree(ROOT / "target/doc", ignore_errors=True)
    command = ["cargo", "doc", "--quiet", "--locked", "--no-deps"]
    subprocess.run(command, cwd=source, env=os.environ | variables, check=True)
    into.mkdir(exist_ok=True)
    for crate in CRATES:
        shutil.copy(ROOT / f"target/doc/{crate}.json", into)


def bare(node: Any) -> Any:
    """A type as a caller meets it: without rustdoc's numbering, and by its own name wherever it is defined."""
    if isinstance(node, list):
        return [bare(item) for item in node]
    if not isinstance(node, dict):
        return node
    named = node | {"path": node["path"].split("::")[-1]} if isinstance(node.get("path"), str) else node
    return {key: bare(value) for key, value in named.items() if key != "id"}


def children(kind: str, inner: Any) -> list[int]:
    """The numbers of what lies inside an item. A trait's implementation has the trait's types, and is left out."""
    if kind == "impl" and inner["trait"]:
        return []
    shape = inner.get("kind")
    layout = next(iter(shape.values())) if isinstance(shape, dict) else []
    fields = layout["fields"] if isinstance(layout, dict) else layout
    return [*fields, *inner.get("items", []), *inner.get("variants", []), *inner.get("impls", [])]


def typed_items(index: dict[str, Any], number: int, parent: str, name: str | None = None) -> Iterator[tuple[str, Any]]:
    """Each public path under an item, with its types. `name` is the one that a re-export gives it."""
    item = index.get(str(number))
    if not item or item["visibility"] not in ("public", "default") or "doc(hidden)" in str(item["attrs"]):
        return
    ((kind, inner),) = item["inner"].items()
    path = "::".join(filter(None, [parent, name or item["name"]]))
    if kind == "use":
        yield from typed_items(index, inner["id"], parent, inner["name"])
    elif kind == "function":
        arguments = [argument for _, argument in inner["sig"]["inputs"]]
        yield path, bare([arguments, inner["sig"]["output"], inner["generics"]])
    elif kind == "struct_field":
        yield path, bare(inner)
    elif "type" in inner:
        yield path, bare(inner["type"])
    else:
        for child in children(kind, inner):
            yield from typed_items(index, child, path)


def types_in(file: Path) -> dict[str, Any]:
    crate = json.loads(file.read_text())
    return dict(typed_items(crate["index"], crate["root"], ""))


def holds(crate: str) -> bool:
    released, current = WORK / f"{RELEASE}/{crate}.json", WORK / f"current/{crate}.json"
    before, now = types_in(released), types_in(current)
    changed = [path for path, types in before.items() if now.get(path) != types]
    print(f"{crate}: {len(before) - len(changed)} of {len(before)} released items have their types", flush=True)
    for path in changed:
        print(f"  {path} has {'other types' if path in now else 'gone'}", flush=True)
    # Any version may become a release, so a change of version allows no break.
    command = ["cargo", "semver-checks", "--release-type", "minor"]
    checked = subprocess.run([*command, "--baseline-rustdoc", released, "--current-rustdoc", current])
    return checked.returncode == 0 and bool(before) and not changed


def describe_release() -> None:
    source = WORK / "source"
    shutil.rmtree(source, ignore_errors=True)
    source.mkdir(parents=True)
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, stdout=subprocess.PIPE, check=True)
    subprocess.run(["tar", "-x", "-C", source], input=archive.stdout, check=True)
    # Cargo knows a crate by its place in the workspace, and would mix up the release's builds with the checkout's.
    (source / "crates").rename(source / "released")
    manifest = source / "Cargo.toml"
    manifest.write_text(manifest.read_text().replace('"crates/', '"released/'))
    describe(source, WORK / RELEASE)
    shutil.rmtree(source)


def main() -> int:
    if not (WORK / RELEASE).exists():
        describe_release()
    describe(ROOT, WORK / "current")
    return 0 if all([holds(crate) for crate in CRATES]) else 1


if __name__ == "__main__":
    sys.exit(main())
