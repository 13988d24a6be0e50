/** What a provider reported, and what that cost. @module */

import { optional, string } from "./arguments.js";
import { call, engineFor, hostOf } from "./core.js";
import { type Loose, parseResult, toJsonBytes } from "./json.js";
import type { RequestOptions } from "./options.js";
import type { Usage } from "./results.js";

/**
 * Reads and prices a response: an SDK's object, JSON, an event stream's text, or a list of its events.
 * It also takes a result or a step of the AI SDK, or that SDK's bare `usage` with the option `model`.
 */
export function usage(response: object | string, options: Pick<RequestOptions, "model" | "host"> = {}): Usage {
  const engine = engineFor(undefined);
  const json = responseAsJson(response);
  const model = optional("model", options.model, string);
  const host = hostOf(options);
  return parseResult(call(() => engine.usage(json, model, host, Date.now()), "response"));
}

export function responseAsJson(response: Loose): Uint8Array {
  const isResult = typeof response?.response?.modelId === "string";
  const figures = isResult ? (response.totalUsage ?? response.usage) : response;
  // Bedrock has the same name for the input, but leaves the cache's part out of it.
  const isBedrocks = figures?.cacheReadInputTokens !== undefined || figures?.cacheWriteInputTokens !== undefined;
  if (typeof figures?.inputTokens !== "number" || isBedrocks) return toJsonBytes("response", isResult ? {} : response);

  const { inputTokens, outputTokens, cachedInputTokens, reasoningTokens, outputTokenDetails } = figures;
  const inputTokenDetails = figures.inputTokenDetails ?? {};
  const usage = {
    inputTokens,
    outputTokens,
    cachedInputTokens,
    reasoningTokens,
    inputTokenDetails,
    outputTokenDetails,
  };
  // With a model, even an empty one, the figures are not taken for Bedrock's.
  return toJsonBytes("response", { model: isResult ? response.response.modelId : "", usage });
}
