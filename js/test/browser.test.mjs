// The chat example and other bundles in Chromium, and a worker in Cloudflare's runtime.

import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { extname, join } from "node:path";
import { test } from "node:test";
import { buildSync } from "esbuild";
import { chromium } from "playwright-core";
import { gauge } from "tokwise";
import { build } from "vite";
import { inCheckout, png } from "./support.mjs";

const TYPES = { ".html": "text/html", ".js": "text/javascript", ".css": "text/css" };
const executablePath = spawnSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).stdout.trim();
const inChromium = { skip: !executablePath && "there is no chromium on PATH" };

/** Serves a folder, and opens its page. `loaded` has the names of the package's files that were asked for. */
async function visit(t, folder, refuses = () => false) {
  const loaded = [];
  const server = createServer(({ url }, response) => {
    const file = join(folder, url === "/" ? "index.html" : url);
    if (url.includes(".packed")) loaded.push(/([^/]+)\.packed/.exec(url)[1]);
    if (!existsSync(file) || refuses(url)) return response.writeHead(404).end();
    response.writeHead(200, { "content-type": TYPES[extname(file)] }).end(readFileSync(file));
  });
  await new Promise((listening) => server.listen(0, "127.0.0.1", listening));
  const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
  const page = await browser.newPage();
  const errors = [];
  page.on("pageerror", (error) => errors.push(error));
  t.after(async () => {
    await browser.close();
    server.close();
    assert.deepEqual(errors, []);
  });
  await page.goto(`http://127.0.0.1:${server.address().port}/`);
  return { page, loaded };
}

async function buildChat() {
  cpSync(inCheckout("examples/chat"), "chat", { recursive: true, filter: (path) => !path.endsWith("node_modules") });
  await build({ root: "chat", logLevel: "error" });
  return "chat/dist";
}

test(
  "the chat gauges keystrokes, attachments and another model, and loads only what it needs",
  inChromium,
  async (t) => {
    const { page, loaded } = await visit(t, await buildChat());
    const shows = (pattern) => page.locator("#label", { hasText: pattern }).waitFor();
    const attach = (name, mimeType, buffer) => page.setInputFiles("#files", { name, mimeType, buffer });
    await shows(/^44 \/ 128,000 tokens/);
    assert.deepEqual(loaded, ["core", "o200k_base"]);

    await page.locator("#draft").pressSequentially("Hello there");
    await shows(/^44 \+ ~6 \//);
    await attach("<b>a.png", "image/png", png(512, 512));
    await shows(/^44 \+ ~261 \//);
    await attach("a.pdf", "application/pdf", Buffer.from("%PDF"));
    await shows(/, document not counted$/);
    await page.getByRole("button", { name: "Remove a.pdf" }).click();
    await page.getByRole("button", { name: "Send" }).click();
    await shows(/^~305 \/ 128,000/);
    assert.equal(await page.locator("#messages li").last().textContent(), "[<b>a.png] Hello there");

    await page.selectOption("#model", "claude-opus-5-6");
    await shows(/^~\d+ \/ 1,000,000 tokens/);
    assert.deepEqual(loaded, ["core", "o200k_base", "claude-4.7"]);

    await page.selectOption("#model", "gpt-4");
    await attach("long.txt", "text/plain", Buffer.from("word ".repeat(9000)));
    await shows(/too much for this model$/);
    assert.ok(await page.getByRole("button", { name: "Send" }).isDisabled());
  },
);

test("where a vocabulary does not arrive, the chat shows no number", inChromium, async (t) => {
  const { page } = await visit(t, await buildChat(), (url) => url.includes("o200k_base"));
  await page.locator("#label", { hasText: /^No count: o200k_base could not be loaded/ }).waitFor();
  await page.selectOption("#model", "claude-opus-4-6");
  await page.locator("#label", { hasText: /^~\d+ \// }).waitFor();
});

const REQUEST = { model: "gemini-2.5-flash", contents: [{ parts: [{ text: "Wie geht's, 世界?" }] }] };
const PROGRAM = `
  import { count, createFetch, gauge, load, tryGauge } from "tokwise";
  async function run() {
    const request = ${JSON.stringify(REQUEST)};
    const early = tryGauge(request).error;
    await load(request);
    let costUsd;
    const answer = async () => Response.json({ usage: { input_tokens: 1000, output_tokens: 20 } });
    const watched = createFetch({ fetch: answer, onOutcome: (outcome) => (costUsd = outcome.costUsd) });
    const body = JSON.stringify({ model: "claude-opus-4-6", messages: [] });
    await (await watched("https://provider.invalid/v1/messages", { method: "POST", body })).text();
    await load();
    return [/await load/.test(early), gauge(request).tokens, count("hello world").tokens, costUsd];
  }`;
const WANTED = [true, gauge(REQUEST).tokens, 2, "0.0055"];

function bundle(outdir, ending, options) {
  const stdin = { contents: PROGRAM + ending, resolveDir: "." };
  buildSync({ stdin, outdir, entryNames: "main", bundle: true, format: "esm", platform: "browser", ...options });
}

test("a bundle in one file runs in a web worker", inChromium, async (t) => {
  bundle("worker", "run().then(postMessage, (error) => postMessage(String(error)));", {});
  writeFileSync("worker/index.html", '<link rel="icon" href="data:,">');
  const { page } = await visit(t, "worker");
  const inWorker = () =>
    new Promise((resolve) => {
      new Worker("main.js", { type: "module" }).onmessage = ({ data }) => resolve(data);
    });
  assert.deepEqual(await page.evaluate(inWorker), WANTED);
});

test("it runs in workerd, which compiles no WebAssembly by itself", () => {
  mkdirSync("edge");
  const ending = "export default { async test() { console.log(JSON.stringify(await run())); } };";
  bundle("edge", ending, { conditions: ["workerd"], loader: { ".wasm": "copy" } });
  const core = readdirSync("edge").find((name) => name.endsWith(".wasm"));
  const modules = `[(name = "main.js", esModule = embed "main.js"), (name = "${core}", wasm = embed "${core}")]`;
  const config = `using Workerd = import "/workerd/workerd.capnp";
    const config :Workerd.Config = (services = [(name = "main", worker = (modules = ${modules}, compatibilityDate = "2026-01-01"))]);`;
  writeFileSync("edge/config.capnp", config);
  const workerd = createRequire(import.meta.url)("workerd").default;
  const printed = execFileSync(workerd, ["test", "edge/config.capnp"], { encoding: "utf8", stdio: "pipe" });
  assert.deepEqual(JSON.parse(printed), WANTED);
});
