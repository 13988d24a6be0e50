// Made-up conversations, and a loopback stand-in for the providers.

import { execFileSync } from "node:child_process";
import { createServer } from "node:http";
import { join } from "node:path";

export const inCheckout = (path) => join(process.env.CHECKOUT, path);

/** The native command's output. */
export function command(args, input) {
  return execFileSync("node_modules/.bin/tokwise", args, {
    input,
    encoding: "utf8",
    maxBuffer: 1 << 30,
    stdio: "pipe",
  });
}

export function inCamelCase(json) {
  return JSON.parse(json.replace(/"[a-z_]+":/g, (key) => key.replace(/_(.)/g, (_, letter) => letter.toUpperCase())));
}

/** An Anthropic request with a result of 1,000 tokens under `chars` in each turn. */
export function conversation(turns, more = {}) {
  const turn = (n) => [
    { role: "assistant", content: [{ type: "tool_use", id: `t${n}`, name: "read", input: { path: n } }] },
    { role: "user", content: [{ type: "tool_result", tool_use_id: `t${n}`, content: `${n}bc `.repeat(1000) }] },
    { role: "assistant", content: "Done." },
    { role: "user", content: "Go on." },
  ];
  const messages = [{ role: "user", content: "Start." }, ...Array.from({ length: turns }, (_, n) => turn(n)).flat()];
  return { model: "claude-opus-4-6", max_tokens: 100, messages, ...more };
}

/** The start of a PNG file of this size. */
export function png(width, height) {
  const file = Buffer.from("89504e470d0a1a0a0000000d4948445200000000000000000806000000", "hex");
  file.writeUInt32BE(width, 16);
  file.writeUInt32BE(height, 20);
  return file;
}

/** Numbers below `limit` that are the same in each run. */
export function seeded(seed) {
  let state = seed;
  return (limit) => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return Math.floor((state / 2 ** 32) * limit);
  };
}

function answerTo(path, model, usage) {
  if (path.includes("/messages")) {
    const text = { type: "text", text: "Hello" };
    const whole = {
      id: "m",
      type: "message",
      role: "assistant",
      model,
      content: [text],
      stop_reason: "end_turn",
      usage,
    };
    const events = [
      { type: "message_start", message: { ...whole, content: [], stop_reason: null } },
      { type: "content_block_start", index: 0, content_block: { ...text, text: "" } },
      { type: "content_block_delta", index: 0, delta: { type: "text_delta", text: "Hello" } },
      { type: "content_block_stop", index: 0 },
      { type: "message_delta", delta: { stop_reason: "end_turn" }, usage: { output_tokens: 20 } },
      { type: "message_stop" },
    ];
    return { whole, events };
  }
  if (path.includes("/chat/")) {
    const choices = [{ index: 0, message: { role: "assistant", content: "Hello" }, finish_reason: "stop" }];
    return { whole: { id: "c", model, created: 1, choices, usage: { prompt_tokens: 1000, completion_tokens: 20 } } };
  }
  const candidates = [{ content: { role: "model", parts: [{ text: "Hello" }] }, finishReason: "STOP" }];
  return { whole: { candidates, usageMetadata: { promptTokenCount: 1000, candidatesTokenCount: 20 } } };
}

/**
 * Every answer has 1,000 tokens in and 20 out, unless `usage` is changed. `seen` has each request. A stream waits for
 * `flowing` after its first event, and a request for which `refuses` holds gets a 400.
 */
export async function upstream(test) {
  const mock = { seen: [], usage: { input_tokens: 1000, output_tokens: 20 }, flowing: undefined, refuses: () => false };
  const server = createServer(async (request, response) => {
    const text = Buffer.concat(await request.toArray()).toString();
    const body = JSON.parse(text || "{}");
    mock.seen.push({ path: request.url, headers: request.headers, text, body });
    const { whole, events } = answerTo(request.url, body.model, mock.usage);
    response.statusCode = mock.refuses(text) ? 400 : 200;
    response.setHeader("content-type", body.stream ? "text/event-stream" : "application/json");
    if (!body.stream) return response.end(JSON.stringify(whole));
    for (const event of events) {
      response.write(`event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`);
      await mock.flowing;
    }
    response.end();
  });
  await new Promise((listening) => server.listen(0, "127.0.0.1", listening));
  test.after(() => server.close().closeAllConnections());
  return Object.assign(mock, { url: `http://127.0.0.1:${server.address().port}` });
}
