// Counts files with o200k_base beside the fastest JavaScript counters, and times the start. After scripts/build_npm.sh:
//
//   node benchmarks/javascript.mjs FILE...
//
// Each figure is the best of several new processes, which take turns. A file is counted on first sight, after a
// warm-up on another text, so that the code is compiled and no cache knows the words.

import { execFileSync } from "node:child_process";
import { readFileSync, statSync } from "node:fs";
import { basename, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { gzipSync } from "node:zlib";
import { inAnEmptyProject } from "../js/tools/installed.mjs";

const ROUNDS = 5;
const WARM_UP = fileURLToPath(new URL("../examples/request.json", import.meta.url));
/** Each defines `count`. Text that spells a special token is plain text to all of them. */
const COUNTERS = {
  "gpt-tokenizer": `const { countTokens } = await import("gpt-tokenizer/encoding/o200k_base");
    const count = (text) => countTokens(text, { disallowedSpecial: new Set() });`,
  "ai-tokenizer": `const { Tokenizer } = await import("ai-tokenizer");
    const tokenizer = new Tokenizer(await import("ai-tokenizer/encoding/o200k_base"));
    const count = (text) => tokenizer.encode(text, [], []).length;`,
  tiktoken: `const encoding = (await import("tiktoken")).get_encoding("o200k_base");
    const count = (text) => encoding.encode_ordinary(text).length;`,
  tokwise: `const tokwise = await import("tokwise");
    const count = (text) => tokwise.count(text).tokens;`,
};

const program = (setup) => `
  import { readFileSync } from "node:fs";
  const [warmUp, text] = process.argv.slice(1).map((file) => readFileSync(file, "utf8"));
  const beforeImport = performance.now();
  ${setup}
  count("hello world");
  const readyMs = performance.now() - beforeImport;
  for (let round = 0; round < 5; round++) count(warmUp);
  const beforeCount = performance.now();
  const tokens = count(text);
  console.log(JSON.stringify({ tokens, readyMs, countMs: performance.now() - beforeCount }));`;

const row = (name, cells) => console.log(name.padEnd(16) + cells.map((cell) => String(cell).padStart(15)).join(""));
const files = process.argv.slice(2).map((file) => resolve(file));
if (files.length === 0) throw new Error("name the files to count");

inAnEmptyProject((project) => {
  const run = (setup, file) =>
    JSON.parse(
      execFileSync(process.execPath, ["--input-type=module", "-e", program(setup), WARM_UP, file], { cwd: project }),
    );
  const setups = Object.values(COUNTERS);
  const ready = setups.map(() => []);

  row("MB/s", [...Object.keys(COUNTERS), "times the best"]);
  for (const file of files) {
    const rounds = Array.from({ length: ROUNDS }, () => setups.map((setup) => run(setup, file)));
    const speeds = setups.map((_, counter) => {
      ready[counter].push(...rounds.map((round) => round[counter].readyMs));
      return statSync(file).size / 1000 / Math.min(...rounds.map((round) => round[counter].countMs));
    });
    const ratio = speeds.at(-1) / Math.max(...speeds.slice(0, -1));
    row(
      basename(file),
      [...speeds, ratio].map((figure) => figure.toFixed(1)),
    );
    const counts = rounds[0].map(({ tokens }) => tokens);
    if (new Set(counts).size > 1) {
      row("  counts differ", counts);
      process.exitCode = 1;
    }
  }
  const median = (times) => times.toSorted((a, b) => a - b)[times.length >> 1].toFixed(0);
  row("median ms to start", ready.map(median));

  console.log("\nkB gzipped, as a browser loads them");
  for (const name of ["core", "o200k_base", "cl100k_base", "claude-3", "claude-4.7", "gemini"]) {
    const packed = readFileSync(`${project}/node_modules/tokwise/dist/files/${name}.packed.js`);
    row(name, [Math.round(gzipSync(packed).length / 1000)]);
  }
});
