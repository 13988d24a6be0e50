// The AI SDK's messages, held against what that SDK really sends.

import assert from "node:assert/strict";
import { test } from "node:test";
import { createAnthropic } from "@ai-sdk/anthropic";
import { createOpenAI } from "@ai-sdk/openai";
import { convertToModelMessages, generateText, Output, streamText, tool } from "ai";
import { fit, gauge, PLACEHOLDER, prune, Report, tryGauge, usage } from "tokwise";
import { z } from "zod";
import { png, upstream } from "./support.mjs";

const text = (words) => ({ type: "text", text: words });
const step = { type: "step-start" };

function chat(turns) {
  const read = (id, output) => ({
    type: "tool-read",
    toolCallId: id,
    state: "output-available",
    input: { path: id },
    output,
  });
  const turn = (n) => [
    { id: `u${n}`, role: "user", parts: [text(`Look at file ${n}.`)] },
    {
      id: `a${n}`,
      role: "assistant",
      parts: [step, read(`a${n}`, "line\n".repeat(900)), read(`b${n}`, { lines: 900 }), step, text("It is long.")],
    },
  ];
  const picture = {
    type: "file",
    mediaType: "image/png",
    url: `data:image/png;base64,${png(512, 512).toString("base64")}`,
  };
  const last = { id: "last", role: "user", parts: [text("And this?"), picture, { type: "data-note", data: "unseen" }] };
  return [...Array.from({ length: turns }, (_, n) => turn(n)).flat(), last];
}

const tools = { read: tool({ description: "Reads a file.", inputSchema: z.object({ path: z.string() }) }) };

test("its messages, tools and instructions count as the request that it sends", async (t) => {
  const mock = await upstream(t);
  const settings = { apiKey: "made-up", baseURL: `${mock.url}/v1` };
  for (const model of [createOpenAI(settings).chat("gpt-4o"), createAnthropic(settings)("claude-opus-4-6")]) {
    const call = { model, instructions: "Be brief.", messages: await convertToModelMessages(chat(3)), tools };
    await generateText(call);
    const sent = gauge(mock.seen.at(-1).body);
    for (const ours of [gauge(call), gauge({ ...call, messages: chat(3) })]) {
      assert.ok(Math.abs(ours.tokens - sent.tokens) <= sent.tokens / 100, `${ours.tokens} beside ${sent.tokens}`);
      assert.deepEqual([ours.isEstimate, ours.images, ours.uncounted], [true, 1, []]);
    }
  }
});

test("prune and fit give its own messages back, which it then accepts", async (t) => {
  const mock = await upstream(t);
  const model = createOpenAI({ apiKey: "made-up", baseURL: `${mock.url}/v1` }).chat("gpt-4o");
  const messages = chat(3);
  const pruned = prune(messages, { model: "gpt-4o", protect: 2500, minimum: 1 });
  const outputs = pruned.body.flatMap(({ parts }) => parts).filter((part) => part.toolCallId?.startsWith("a"));
  assert.deepEqual(
    outputs.map(({ output }) => output === PLACEHOLDER),
    [true, true, false],
  );
  assert.deepEqual(messages, chat(3));
  assert.equal(pruned.body[5], messages[5]);

  const fitted = fit(messages, 380, { model: "gpt-4o" });
  assert.deepEqual(
    [fitted.droppedMessages, fitted.body.map(({ id }) => id)],
    [
      [0, 1, 2, 3],
      ["u2", "a2", "last"],
    ],
  );
  assert.equal(gauge(fitted.body, { model: "gpt-4o" }).tokens, fitted.tokensAfter);

  const call = { model, instructions: "Be brief.", messages: await convertToModelMessages(messages), tools };
  const { body, tokensAfter } = fit(call, 2500);
  await generateText(body);
  assert.equal(mock.seen[0].text.split(PLACEHOLDER).length - 1, 2);
  assert.ok(Math.abs(gauge(mock.seen[0].body).tokens - tokensAfter) <= 25);
});

test("on a bound Claude, fit takes the reasoning behind its edit out of them", () => {
  const messages = chat(2);
  const thought = { type: "reasoning", text: "", providerMetadata: { anthropic: { signature: "c2ln" } } };
  messages[3].parts.splice(1, 0, thought);
  const fitted = fit(messages, 3000, { model: "claude-opus-5-6" });
  assert.deepEqual([fitted.cleared.length, fitted.lostReasoning], [1, 1]);
  assert.deepEqual(fitted.body[3], chat(2)[3]);
});

test("its usage is priced, and anchors the next gauge", async (t) => {
  const mock = await upstream(t);
  mock.usage = { input_tokens: 10, cache_read_input_tokens: 78_000, cache_creation_input_tokens: 0, output_tokens: 20 };
  const model = createAnthropic({ apiKey: "made-up", baseURL: `${mock.url}/v1` })("claude-opus-4-6");
  const messages = chat(1);
  const report = new Report(messages, { model: model.modelId });
  const result = await generateText({ model, messages: await convertToModelMessages(messages) });

  for (const read of [usage(result), usage(result.usage, { model: model.modelId })]) {
    assert.deepEqual(
      [read.inputTokens, read.cacheReadTokens, read.costUsd, read.host],
      [78_010, 78_000, "0.03955", null],
    );
  }
  messages.push({ id: "answer", role: "assistant", parts: [step, text(result.text)] });
  for (const previous of [report.withResponse(result), report.withUsage(result.usage)]) {
    const next = gauge(messages, { model: model.modelId, previous, draft: "Thanks" });
    assert.deepEqual([next.historyIsReported, next.price.cacheReadTokens], [true, 78_000]);
  }
});

test("what cannot be counted is named, and what is no message is an error", () => {
  const pdf = { type: "file", mediaType: "application/pdf", data: new Uint8Array(9) };
  const linked = { type: "image", image: new URL("https://example.invalid/a.png") };
  const search = {
    type: "tool-search",
    toolCallId: "s",
    providerExecuted: true,
    state: "output-available",
    output: "x",
  };
  const messages = [
    { role: "user", content: [pdf, linked, { type: "image", image: png(512, 512) }] },
    { role: "assistant", parts: [search] },
  ];
  const { uncounted, images, uncountedImages } = gauge(messages, { model: "gpt-4o" });
  assert.deepEqual([uncounted, images, uncountedImages], [["document", "image", "server-tool"], 2, 1]);
  assert.throws(() => gauge([...messages, { said: "Hi" }]), /request: message 2 is no UIMessage or ModelMessage/);
});

test("steps are priced one by one, each with the lifetime of its writes", async (t) => {
  const mock = await upstream(t);
  const long = { ephemeral_1h_input_tokens: 100_000, ephemeral_5m_input_tokens: 0 };
  mock.usage = { input_tokens: 0, cache_creation_input_tokens: 100_000, cache_creation: long, output_tokens: 100 };
  const model = createAnthropic({ apiKey: "made-up", baseURL: `${mock.url}/v1` })("claude-sonnet-4-5");
  const { steps } = await generateText({ model, prompt: "Hi" });
  assert.equal(usage(steps[0]).costUsd, "0.6015");

  const all = usage({ steps: [...steps, ...steps, ...steps] });
  assert.deepEqual([all.costUsd, all.inputTokens, all.promptTokens], ["1.8045", 300_000, null]);
  assert.equal(new Report([{ role: "user", content: "Hi" }]).withUsage(all).promptTokens, null);

  const cutShort = { response: steps[0].response, usage: { inputTokens: 5 } };
  const partly = usage({ steps: [...steps, cutShort] });
  assert.deepEqual([partly.inputTokens, partly.outputTokens, partly.costUsd], [100_005, null, null]);
});

test("a stream has its usage when it has finished", async (t) => {
  const mock = await upstream(t);
  const model = createAnthropic({ apiKey: "made-up", baseURL: `${mock.url}/v1` })("claude-opus-4-6");
  let cost;
  const stream = streamText({
    model,
    prompt: "Hi",
    onFinish: (result) => {
      cost = usage(result).costUsd;
    },
  });
  assert.throws(() => usage(stream), /pass what its `onFinish` is given/);
  await stream.consumeStream();
  assert.equal(cost, "0.0055");
});

test("no argument of generateText is passed over in silence", () => {
  const long = "word ".repeat(1000);
  const call = { model: "openai/gpt-4o", messages: [{ role: "user", content: "Hi" }] };
  const system = { role: "system", content: long };
  const large = [
    { ...call, instructions: system },
    { ...call, instructions: [system] },
    { model: call.model, prompt: long },
    { model: call.model, prompt: [{ role: "user", content: long }] },
  ];
  for (const each of large) assert.ok(gauge(each).tokens > 1000);
  assert.deepEqual(gauge({ ...call, output: Output.object({ schema: z.object({}) }) }).uncounted, ["output-schema"]);
  assert.equal(gauge({ ...call, tools, activeTools: [] }).tokens, gauge(call).tokens);

  const unwritable = { when: tool({ inputSchema: z.object({ day: z.date() }) }) };
  assert.match(tryGauge({ ...call, tools: unwritable }).error, /^request: cannot be read as the AI SDK's/);
});
