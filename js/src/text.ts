/** Counts, cuts and splits texts. @module */

import { oneOf, optional, string, wholeNumber } from "./arguments.js";
import { call, engineFor, heap } from "./core.js";
import { InputError } from "./errors.js";
import { gauge } from "./gauge.js";
import { bytesIn, encoder } from "./json.js";
import type { RequestOptions, TextOptions } from "./options.js";
import type { Count } from "./results.js";

/** One of UTF-16's units takes at most this many bytes in UTF-8. */
const MOST_BYTES_A_UNIT = 3;

/** The tokens of a text (a string or UTF-8 bytes), or of a whole request (an object or a list of messages). */
export function count(text: string | Uint8Array | object, options: RequestOptions = {}): Count {
  const bytes = bytesIn(text);
  if (bytes) return count(decodeStrictly(bytes), options);
  if (typeof text !== "string") {
    const { tokens, tokenizer, isEstimate, uncounted } = gauge(text, options);
    return { tokens, tokenizer, isEstimate, uncounted };
  }
  const engine = engineFor(options.tokenizer);
  const model = optional("model", options.model, string);
  const counted = call(() => {
    const room = MOST_BYTES_A_UNIT * text.length;
    const address = engine.reserve(room);
    const { written } = encoder.encodeInto(text, new Uint8Array(heap(), address, room));
    return engine.count(written, model);
  });
  const [tokens, tokenizer, isEstimate] = JSON.parse(counted);
  return { tokens, tokenizer, isEstimate, uncounted: [] };
}

function decodeStrictly(bytes: Uint8Array): string {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch (cause) {
    throw new InputError("text: not UTF-8", { cause });
  }
}

/** As much of the text's start, or with `keep: "end"` of its end, as has at most `maxTokens`. */
export function cut(text: string, maxTokens: number, options: TextOptions & { keep?: "start" | "end" } = {}): string {
  const engine = engineFor(options.tokenizer);
  const keepsEnd = oneOf("keep", options.keep ?? "start", ["start", "end"]) === "end";
  const model = optional("model", options.model, string);
  return call(() => engine.cut(string("text", text), wholeNumber("maxTokens", maxTokens), keepsEnd, model));
}

/**
 * The whole text, in pieces of at most `maxTokens`. Each begins with up to `overlap` tokens of the one before, which is
 * half a piece at most. Without overlap, the pieces join to the text.
 */
export function split(text: string, maxTokens: number, options: TextOptions & { overlap?: number } = {}): string[] {
  const engine = engineFor(options.tokenizer);
  const overlap = wholeNumber("overlap", options.overlap ?? 0);
  const model = optional("model", options.model, string);
  return call(() => engine.split(string("text", text), wholeNumber("maxTokens", maxTokens, 1), overlap, model));
}
