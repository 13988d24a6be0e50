// The package as it is installed: its command, its types, its size, and its counts beside the command's.

import assert from "node:assert/strict";
import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { test } from "node:test";
import { gunzipSync, gzipSync } from "node:zlib";
import { count, gauge, tryGauge } from "tokwise";
import { command, inCamelCase, inCheckout, seeded } from "./support.mjs";

const example = inCheckout("examples/request.json");
const recorded = inCheckout("../shared/data/recorded");

test("a count needs no loading, and a gauge has the command's fields", () => {
  assert.equal(count("hello world", { tokenizer: "o200k_base" }).tokens, 2);
  const printed = execFileSync("npx", ["--offline", "tokwise", "gauge", example, "--json"], { encoding: "utf8" });
  assert.deepEqual(gauge(JSON.parse(readFileSync(example, "utf8"))), inCamelCase(printed));
});

test("no name has gone, and each new one is listed", async () => {
  const members = ([name, value]) => Object.getOwnPropertyNames(value.prototype ?? {}).map((each) => `${name}.${each}`);
  const exported = Object.entries(await import("tokwise"));
  const names = exported
    .flatMap((entry) => [entry[0], ...members(entry)])
    .filter((name) => !name.endsWith(".constructor"));
  assert.deepEqual(names.sort(), readFileSync("test/names.txt", "utf8").trim().split("\n"));
});

test("require finds it too, and no package has an install script", () => {
  const require = createRequire(import.meta.url);
  if (process.features.require_module) assert.equal(require("tokwise").count("hello world").tokens, 2);
  for (const name of ["tokwise", `tokwise-${process.platform}-${process.arch}`]) {
    assert.equal(require(`${name}/package.json`).scripts, undefined);
  }
  assert.equal(command(["--version"]), `tokwise ${require("tokwise/package.json").version}\n`);
});

test("the command's exit status comes through, and a signal reaches it", async () => {
  assert.equal(spawnSync("node_modules/.bin/tokwise", ["count", "--max", "1"], { input: "one two" }).status, 3);
  const proxy = spawn("node_modules/.bin/tokwise", [
    "proxy",
    "--listen",
    "127.0.0.1:0",
    "--upstream",
    "http://127.0.0.1:9",
  ]);
  await once(proxy.stderr, "data");
  proxy.kill("SIGTERM");
  assert.deepEqual(await once(proxy, "exit"), [0, null]);
});

test("the core and o200k_base are at most 2.5 MB gzipped", () => {
  const size = (name) => gzipSync(readFileSync(`node_modules/tokwise/dist/files/${name}.packed.js`)).length;
  assert.ok(size("core") + size("o200k_base") < 2_500_000);
});

test("every tokenizer counts as the native one, whose vector instructions are others", () => {
  const words = [
    "the",
    "Word",
    "HTTP",
    " ",
    " ",
    "  ",
    "\n",
    "\r\n",
    "\t",
    "'s",
    "/",
    "12345",
    "()",
    "é",
    "мир",
    "中文",
    "😀",
  ];
  const random = seeded(1);
  const text = Array.from({ length: 60_000 }, () => words[random(words.length)]).join("");
  for (const tokenizer of ["chars", "o200k_base", "cl100k_base", "claude-3", "claude-4.7", "gemini"]) {
    const { file, ...native } = inCamelCase(command(["count", "--json", "--tokenizer", tokenizer], text));
    assert.deepEqual(count(text, { tokenizer }), { ...native, uncounted: [] });
  }
});

test("recorded requests are counted as the command counts them", { skip: !existsSync(recorded) }, (t) => {
  const lines = ["requests", "more"].flatMap((name) =>
    gunzipSync(readFileSync(`${recorded}/${name}.jsonl.gz`))
      .toString()
      .trim()
      .split("\n"),
  );
  const requests = lines.map((line) => JSON.parse(line)).map(({ request, model }) => ({ model, ...request }));
  const batch = requests.map((body, id) => JSON.stringify({ custom_id: String(id), body })).join("\n");
  writeFileSync("batch.jsonl", batch);
  const { stdout } = spawnSync("node_modules/.bin/tokwise", ["gauge", "batch.jsonl", "--json"], { maxBuffer: 1 << 30 });
  const counts = ({ tokens, isEstimate, uncounted, shares }) => tokens && { tokens, isEstimate, uncounted, shares };
  const native = stdout.toString().trim().split("\n").map(inCamelCase).map(counts);
  assert.deepEqual(
    requests.map((request) => counts(tryGauge(request))),
    native,
  );
  assert.ok(native.filter(Boolean).length > 4_000);
  t.diagnostic(`${native.filter(Boolean).length} of ${native.length} have a count, and all are equal`);
});

test("the manual's examples have the right types", () => {
  const pages = ["docs/javascript.md", "js/README.md"].map((page) => readFileSync(inCheckout(page), "utf8"));
  const blocks = pages.flatMap((page) => [...page.matchAll(/^```ts\n(.*?)^```/gms)].map((match) => match[1]));
  assert.ok(blocks.length > 4);
  const files = blocks.map((block, index) => {
    writeFileSync(`example-${index}.ts`, block);
    return `example-${index}.ts`;
  });
  const flags = ["--noEmit", "--strict", "--skipLibCheck", "--module", "nodenext", "--types", "node"];
  const { status, stdout } = spawnSync(process.execPath, ["../node_modules/typescript/bin/tsc", ...flags, ...files]);
  assert.equal(status, 0, stdout.toString());
});
