"""Instructions a byte on ARM, with NEON and without, and with AVX2 beside them. QEMU counts them.

    scripts/other_platforms.sh arm        # builds the benchmark for ARM
    python benchmarks/instructions.py [FILE...]      # by default, Python's standard library

It takes the first megabyte of each file, with o200k_base, less the instructions for an empty file.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from common import MB, ROOT, code

ARM = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"]
X86 = ["qemu-x86_64", "-cpu", "max"]
# A long x86 instruction runs over into a line that has only bytes, and no name after them.
INSTRUCTION = re.compile(rb"(?P<address>0x\w+):  \w+( \w\w)*  +\S")


def arm_benchmark() -> Path:
    built = (ROOT / "target/platforms/aarch64-unknown-linux-gnu/release/deps").glob("processors-*")
    return max((path for path in built if not path.suffix), key=lambda path: path.stat().st_mtime)


def x86_benchmark() -> Path:
    command = ["cargo", "bench", "--quiet", "--no-run", "--message-format=json", "-p", "tokwise-tokens"]
    built = subprocess.run([*command, "--bench", "processors"], capture_output=True, check=True, cwd=ROOT).stdout
    return next(Path(path) for line in built.splitlines() if (path := json.loads(line).get("executable")))


def instructions(emulator: list[str], benchmark: Path, processor: str, file: Path) -> int:
    """QEMU lists a block's instructions when it translates them, and gives the block's address each time it runs."""
    command: list[str | Path] = [*emulator, "-d", "in_asm,exec,nochain", benchmark, "o200k_base", file]
    sizes: dict[int, int] = {}
    block = total = 0
    environment = os.environ | {"ONLY": processor}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=environment) as qemu:
        assert qemu.stdout
        assert qemu.stderr
        for line in qemu.stderr:
            if line.startswith(b"Trace"):
                total += sizes[int(line.split(b"/")[1], 16)]
            elif line.startswith(b"IN:"):
                block = 0
            elif listed := INSTRUCTION.match(line):
                if not block:
                    block = int(listed["address"], 16)
                    sizes[block] = 0
                sizes[block] += 1
        assert processor.encode() in qemu.stdout.read(), f"{processor} did not count"
    return total


def main() -> None:
    arm = arm_benchmark()
    paths = {"ARM, scalar": (ARM, arm, "Scalar"), "ARM, NEON": (ARM, arm, "Neon")}
    paths["x86, AVX2"] = (X86, x86_benchmark(), "Avx2")
    texts = {Path(name).name: Path(name).read_bytes() for name in sys.argv[1:]} or {"code": code().encode()}
    with tempfile.TemporaryDirectory() as folder:
        empty, sample = Path(folder, "empty"), Path(folder, "sample")
        empty.touch()
        print(f"{'':12}" + "".join(f"{name:>13}" for name in paths))
        for name, text in texts.items():
            size = sample.write_bytes(text[:MB].decode(errors="ignore").encode())
            counts = [instructions(*path, sample) - instructions(*path, empty) for path in paths.values()]
            print(f"{name:12}" + "".join(f"{count / size:13.1f}" for count in counts), flush=True)


if __name__ == "__main__":
    main()
