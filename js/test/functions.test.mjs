// The functions on the providers' own bodies.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import * as tokwise from "tokwise";
import { command, conversation, inCheckout, png, seeded } from "./support.mjs";

const { count, cut, fit, gauge, History, Pruner, prune, Report, split, tryGauge, usage } = tokwise;
const SMALL = { protect: 1500, minimum: 1, tokenizer: "chars" };
const throughJson = (value) => JSON.parse(JSON.stringify(value));

test("a history gauges drafts and attachments on a report that has been through JSON", () => {
  const sent = [{ role: "user", content: "Hi" }];
  const report = new Report(sent, { model: "gpt-4o" }).withResponse({ usage: { prompt_tokens: 5000 } });
  assert.deepEqual([report.promptTokens, report.outputTokens, report.model], [5000, null, "gpt-4o"]);
  const byNumber = new Report(sent, { model: "gpt-4o" }).withUsage(5000);
  const byUsage = new Report(sent, { model: "gpt-4o" }).withUsage(usage({ usage: { prompt_tokens: 5000 } }));
  for (const previous of [report, throughJson(report), JSON.stringify(report), byNumber, byUsage]) {
    const history = new History([...sent, { role: "assistant", content: "Hello" }], { model: "gpt-4o", previous });
    assert.equal(history.gauge("Why?", [png(512, 512)]).label, "5,005 + ~261 / 128,000 tokens (4%)");
    assert.equal(history.gauge("Why?", [{ width: 512, height: 512 }]).draftTokens, 261);
    assert.deepEqual(history.gauge("", [new Uint8Array(9)]).uncounted, ["image"]);
  }
});

test("the price knows the cache, and when that has run out", () => {
  const at = new Date("2026-12-01T09:00:00Z");
  const request = conversation(1, { cache_control: { type: "ephemeral" } });
  const response = { usage: { input_tokens: 0, cache_creation_input_tokens: 78_000, output_tokens: 0 } };
  const previous = new Report(request, { at }).withResponse(response);
  const price = (seconds) => gauge(request, { previous, at: new Date(+at + 1000 * seconds) }).price.expectedUsd;
  assert.deepEqual([price(60), price(600)], ["0.039", "0.4875"]);
});

test("prune returns the kind that it was given, and changes nothing", () => {
  const body = conversation(4);
  const pruned = prune(body, SMALL);
  assert.deepEqual(body, conversation(4));
  assert.deepEqual([pruned.cleared.map(({ id }) => id), pruned.reclaimedTokens], [["t0", "t1", "t2"], 3 * 992]);
  assert.equal(pruned.body.messages[2].content[0].content, tokwise.PLACEHOLDER);
  assert.deepEqual(prune(body.messages, { ...SMALL, model: body.model }).body, pruned.body.messages);
  assert.equal(prune(JSON.stringify(body), SMALL).body, JSON.stringify(pruned.body));
  assert.deepEqual(JSON.parse(Buffer.from(prune(Buffer.from(JSON.stringify(body)), SMALL).body)), pruned.body);
});

test("a pruner's state passes through JSON.parse unharmed", () => {
  for (const policy of ["threshold", "auto"]) {
    const options = { ...SMALL, policy, keepRequests: 0 };
    const at = new Date("2026-12-01T09:00:00Z");
    const first = new Pruner(options);
    first.prune(conversation(3), { at });
    const second = new Pruner({ ...options, state: JSON.parse(first.state) });
    const again = second.prune(conversation(4), { at });
    assert.deepEqual(
      again.cleared.map(({ isNew }) => isNew),
      [false, false, true],
    );
    assert.deepEqual(again, first.prune(conversation(4), { at }));
    assert.equal(second.state, first.state);
  }
});

test("a state that the first release wrote still clears", () => {
  const read = (name) => readFileSync(inCheckout(`fixtures/27308b1/anthropic/${name}`), "utf8");
  const pruner = new Pruner({ policy: "threshold", state: read("state.json") });
  assert.ok(pruner.prune(read("request.json")).cleared.some(({ isNew }) => !isNew));
});

test("no piece of a split and no fitted request is over its budget", () => {
  const random = seeded(2);
  const words = ["word", " ", " longer", "\n", "😀", "中", "\uFEFF", "12345", ", "];
  const byLength = (text) => [...text].length;
  for (let round = 0; round < 200; round++) {
    const tokenizer = ["o200k_base", "claude-4.7", "gemini", byLength][round % 4];
    const text = Array.from({ length: random(200) }, () => words[random(words.length)]).join("");
    const most = 8 + random(60);
    const pieces = split(text, most, { tokenizer });
    assert.equal(pieces.join(""), text);
    const end = cut(text, most, { tokenizer, keep: "end" });
    assert.ok(text.endsWith(end) && text.startsWith(cut(text, most, { tokenizer })));
    for (const piece of [...pieces, end]) assert.ok(count(piece, { tokenizer }).tokens <= most);

    const budget = 30 + random(9000);
    const fitted = fit(conversation(random(6)), budget, { tokenizer });
    assert.equal(gauge(fitted.body, { tokenizer }).tokens, fitted.tokensAfter);
    assert.ok(fitted.tokensAfter <= budget);
  }
});

test("fit edits as the command does", () => {
  const body = JSON.stringify(conversation(4));
  assert.equal(fit(body, 150).body, command(["fit", "-", "--max", "150"], body));
});

test("usage and the catalogue give null for what nobody knows", () => {
  assert.equal(usage({ model: "gpt-4o", usage: { prompt_tokens: 2000, completion_tokens: 100 } }).costUsd, "0.006");
  assert.deepEqual([usage({ choices: [] }).inputTokens, tokwise.findModel("acme-1")], [null, null]);
  assert.equal(tokwise.findModel("gpt-4o-2024-08-06").prices.at(-1).cacheRead, "1.25");
  assert.ok(tokwise.catalogue().models.some(({ name }) => name === "claude-opus-4-6"));
  assert.ok(tokwise.catalogue({ host: "groq" }).models.every(({ host }) => host === "groq"));

  tokwise.setModels("[models.acme-1]\nwindow = 8192");
  assert.equal(gauge([{ role: "user", content: "half \ud83d" }], { model: "acme-1", tokenizer: "chars" }).window, 8192);
  tokwise.setModels("");
});

test("errors have a class, and name the argument and the place", () => {
  const broken = () => {
    throw new Error("it broke");
  };
  const cases = [
    [() => gauge([{ role: "user", content: 3 }]), "InputError", "request: /messages/0/content: expected a string"],
    [() => gauge([{ type: "human", content: "Hi" }]), "InputError", "neither this nor any other message"],
    [() => gauge(undefined), "InputError", "request: expected a body"],
    [() => prune('{"messages": ['), "InputError", "request: line 1, column 15"],
    [() => prune([], { keepTools: "read" }), "InputError", "keepTools: expected a list of strings"],
    [() => cut("text", -1), "InputError", "maxTokens: expected a whole number of 0 or more"],
    [() => count("text", { tokenizer: "o200" }), "InputError", "tokenizer: no built-in tokenizer is named"],
    [() => count(Uint8Array.of(255)), "InputError", "text: not UTF-8"],
    [() => count("text", { tokenizer: broken }), "TokenizerError", "tokenizer broken: Error: it broke"],
    [() => count("text", { tokenizer: () => Number.NaN }), "TokenizerError", "no whole number"],
    [() => fit(conversation(1), 3), "DoesNotFitError", "and the most allowed is 3"],
    [() => new Pruner({ state: { version: 9 } }).prune([]), "StateError", "version 9"],
    [() => gauge([], { previous: { version: 9 } }), "StateError", "version 9"],
    [() => tokwise.createFetch({ budget: "5/week" }), "InputError", "budget: expected dollars"],
  ];
  for (const [call, name, message] of cases) {
    const isExpected = (error) =>
      error instanceof tokwise.TokwiseError && error.name === name && error.message.includes(message);
    assert.throws(call, isExpected, message);
  }
  const { known, tokens, error } = tryGauge([{ role: "user", content: "Hi" }], { tokenizer: broken });
  assert.deepEqual([known, tokens, error], [false, null, "tokenizer broken: Error: it broke"]);
});

test("files and dates in a request are read as the SDKs send them, and come back as they were", () => {
  const picture = { image: { format: "png", source: { bytes: new Uint8Array(png(512, 512)) } } };
  const last = { role: "user", content: [picture], sentAt: new Date(0) };
  const old = ["user", "assistant"].map((role) => ({ role, content: [{ text: "word ".repeat(500) }] }));
  const request = { modelId: "anthropic.claude-opus-4-6-v1", messages: [...old, last] };
  assert.deepEqual([gauge(request).images, gauge(request).uncountedImages], [1, 0]);
  assert.deepEqual(fit(request, 500).body.messages, [last]);
});

test("a history that was disposed of says so", () => {
  const history = new History([{ role: "user", content: "Hi" }]);
  history.dispose();
  history.dispose();
  assert.match(history.tryGauge().error, /disposed/);
});
