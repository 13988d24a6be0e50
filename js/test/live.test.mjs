// The wrapper of `fetch` inside the SDKs, and the watcher.

import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { createAnthropic } from "@ai-sdk/anthropic";
import Anthropic from "@anthropic-ai/sdk";
import { GoogleGenAI } from "@google/genai";
import { generateText, streamText } from "ai";
import OpenAI from "openai";
import { BudgetError, createFetch, PLACEHOLDER, setModels, Watcher } from "tokwise";
import { conversation, upstream } from "./support.mjs";

const HELLO = [{ role: "user", content: "Hello" }];

function watched(options = {}) {
  const told = { outcomes: [], warnings: [] };
  const onOutcome = (outcome) => told.outcomes.push(outcome);
  const onWarning = (text) => told.warnings.push(text);
  return { ...told, fetch: createFetch({ onOutcome, onWarning, ...options }) };
}

const claude = (mock, fetch) => new Anthropic({ apiKey: "sk-made-up", baseURL: mock.url, fetch });

/** One call through each SDK. */
function calls(mock, fetch) {
  const baseURL = `${mock.url}/v1`;
  const gemini = new GoogleGenAI({ apiKey: "made-up", httpOptions: { baseUrl: mock.url, fetch } });
  const model = createAnthropic({ apiKey: "made-up", baseURL, fetch })("claude-opus-4-6");
  return [
    () => claude(mock, fetch).messages.create({ model: "claude-opus-4-6", max_tokens: 9, messages: HELLO }),
    () =>
      new OpenAI({ apiKey: "made-up", baseURL, fetch }).chat.completions.create({ model: "gpt-4o", messages: HELLO }),
    () => gemini.models.generateContent({ model: "gemini-2.5-flash", contents: "Hello" }),
    () => generateText({ model, messages: HELLO }),
  ];
}

test("each SDK takes it, and each answer is priced", async (t) => {
  const mock = await upstream(t);
  const { fetch, outcomes, warnings } = watched();
  for (const call of calls(mock, fetch)) await call();
  const model = createAnthropic({ apiKey: "made-up", baseURL: `${mock.url}/v1`, fetch })("claude-opus-4-6");
  assert.equal(await streamText({ model, messages: HELLO }).text, "Hello");
  assert.deepEqual(
    outcomes.map(({ costUsd }) => costUsd),
    ["0.0055", "0.0027", "0.00035", "0.0055", "0.0055"],
  );
  assert.deepEqual(warnings, []);
});

test("past a budget each SDK gets a 402 with the reason, and does not try again", async (t) => {
  const mock = await upstream(t);
  const { fetch, warnings } = watched({ budget: 0.012 });
  let attempts = 0;
  const counting = (...args) => {
    attempts++;
    return fetch(...args);
  };
  for (let call = 0; call < 3; call++) await calls(mock, fetch)[0]();
  for (const call of calls(mock, counting)) {
    await assert.rejects(
      call,
      (error) => (error.status ?? error.statusCode) === 402 && /a run is spent/.test(error.message),
    );
  }
  assert.deepEqual([attempts, mock.seen.length], [4, 3]);
  assert.deepEqual(
    warnings.map((text) => /nearly spent|is spent/.exec(text)[0]),
    ["nearly spent", "is spent"],
  );
});

test("a label has a budget of its own, is not passed on, and an unpriced model uses it up", async (t) => {
  const mock = await upstream(t);
  const { fetch } = watched({ budget: "user=*:0.01/day" });
  const ask = (user) => {
    const init = { method: "POST", headers: { "x-tokwise-label": `team=a, user=${user}` } };
    const body = JSON.stringify({ model: "made-up", messages: HELLO });
    return fetch(new Request(`${mock.url}/v1/chat/completions`, { ...init, body })).then(async (response) => {
      await response.text();
      return response.status;
    });
  };
  assert.deepEqual([await ask("ada"), await ask("ada"), await ask("bob")], [200, 402, 200]);
  assert.equal(mock.seen[0].headers["x-tokwise-label"], undefined);
  assert.deepEqual(mock.seen[0].body.messages, HELLO);
});

test("it prunes, and a stream stays a stream", async (t) => {
  const mock = await upstream(t);
  const { fetch, outcomes } = watched({ policy: "threshold", protect: 1500, minimum: 1, tokenizer: "chars" });
  let release;
  mock.flowing = new Promise((resolve) => {
    release = resolve;
  });
  for await (const event of await claude(mock, fetch).messages.create(conversation(3, { stream: true }))) {
    if (event.type === "message_start") release(assert.deepEqual(outcomes, []));
  }
  assert.equal(mock.seen[0].text.split(PLACEHOLDER).length - 1, 2);
  assert.deepEqual([outcomes[0].clearedResults, outcomes[0].usage.outputTokens], [2, 20]);
});

test("a stream that is cut has no cost, a request that never left has no outcome, and a failing callback fails nothing", async (t) => {
  const mock = await upstream(t);
  const { fetch, outcomes } = watched();
  mock.flowing = new Promise(() => {});
  for await (const _ of await claude(mock, fetch).messages.create(conversation(0, { stream: true }))) break;
  await sleep(50);
  assert.deepEqual([outcomes.length, outcomes[0].costUsd, outcomes[0].inputCostUsd], [1, null, "0.005"]);

  const refuse = () => Promise.reject(new TypeError("fetch failed", { cause: { code: "ECONNREFUSED" } }));
  const away = watched({ fetch: refuse });
  await assert.rejects(
    away.fetch(`${mock.url}/v1/messages`, { method: "POST", body: JSON.stringify(conversation(0)) }),
  );
  assert.deepEqual(away.outcomes, []);

  const failing = watched({ onOutcome: () => Promise.reject(new Error("no")) });
  await claude(mock, failing.fetch).messages.create(conversation(0));
  assert.match(failing.warnings[0], /onOutcome failed/);
});

test("what it cannot read, and what is no call of a model, passes as it came", async (t) => {
  const mock = await upstream(t);
  const { fetch, outcomes, warnings } = watched({ policy: "auto" });
  await (await fetch(`${mock.url}/v1/messages`, { method: "POST", body: '{ "secret": 1 }' })).text();
  await (await fetch(`${mock.url}/v1/embeddings`, { method: "POST", body: "{}" })).text();
  await (await fetch(`${mock.url}/v1/models`)).text();
  assert.deepEqual(
    mock.seen.map(({ text }) => text),
    ['{ "secret": 1 }', "{}", ""],
  );
  assert.deepEqual([outcomes.length, warnings.length, warnings.join().includes("secret")], [1, 2, false]);
});

test("it pings a warm cache with the request's own key, and sends again what our marks had refused", async (t) => {
  const mock = await upstream(t);
  setModels("[models.claude-opus-4-6]\ncache_lifetime = 6");
  t.after(() => setModels(""));
  const { fetch, outcomes } = watched({ cache: "auto", tokenizer: "chars" });
  mock.usage = { input_tokens: 0, cache_creation_input_tokens: 9000, cache_read_input_tokens: 0, output_tokens: 1 };
  await claude(mock, fetch).messages.create(conversation(9, { cache_control: { type: "ephemeral" } }));
  for (let naps = 0; outcomes.length < 2 && naps < 300; naps++) await sleep(100);
  fetch.close();
  assert.deepEqual(
    [outcomes[1].isPing, mock.seen[1].body.max_tokens, mock.seen[1].headers.authorization],
    [true, 0, mock.seen[0].headers.authorization],
  );

  const strict = await upstream(t);
  strict.usage = { input_tokens: 9000, cache_creation_input_tokens: 0, cache_read_input_tokens: 0, output_tokens: 1 };
  strict.refuses = (text) => text.includes("cache_control");
  const marking = watched({ cache: "auto", tokenizer: "chars" }).fetch;
  for (const turns of [8, 9]) await claude(strict, marking).messages.create(conversation(turns));
  marking.close();
  assert.equal(strict.seen.filter(({ text }) => strict.refuses(text)).length, 1);
  assert.deepEqual(strict.seen.at(-1).body, conversation(9));
});

test("a watcher gives bodies and pings to a caller who keeps the time", () => {
  const watcher = new Watcher({ policy: "auto", cache: "auto", budget: 0.051, onWarning: () => {} });
  const messages = [{ role: "user", content: "word ".repeat(10_000) }];
  const body = { model: "claude-opus-5-6", max_tokens: 1000, cache_control: { type: "ephemeral" }, messages };
  const sent = watcher.send(body, {
    at: new Date("2026-12-01T09:00:00Z"),
    url: "https://api.anthropic.com/v1/messages",
  });
  assert.deepEqual([JSON.parse(sent.body), sent.betas], [body, []]);
  sent.settle({ usage: { input_tokens: 0, cache_creation_input_tokens: 10_000, output_tokens: 9 } });
  assert.equal(sent.settle({}), null);
  assert.equal(watcher.nextPingAt.toISOString(), "2026-12-01T09:04:35.000Z");

  const [ping] = watcher.pings({ at: watcher.nextPingAt });
  assert.equal(ping.url, "https://api.anthropic.com/v1/messages");
  const outcome = ping.settle({ usage: { input_tokens: 0, cache_read_input_tokens: 10_000, output_tokens: 0 } });
  assert.deepEqual([outcome.savedUsd, outcome.savedByRemedy], ["-0.002", { pings: "-0.002" }]);
  assert.throws(() => watcher.send(body), BudgetError);
});

test("a misspelled option is an error, and not the lack of a budget", () => {
  assert.throws(() => createFetch({ budgets: 5 }), /the option "budgets": expected one of/);
});
