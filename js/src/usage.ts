/** What a provider reported, and what that cost. @module */

import { optional, string } from "./arguments.js";
import { call, engineFor, hostOf } from "./core.js";
import { InputError } from "./errors.js";
import { sumOfDollars } from "./generated/wasm.js";
import { isObject, type Loose, parseResult, toJsonBytes } from "./json.js";
import type { RequestOptions } from "./options.js";
import type { Usage } from "./results.js";

/** The figures that add up over the steps of a result. */
const SUMMED = [
  "inputTokens",
  "cacheReadTokens",
  "cacheWriteTokens",
  "cacheWriteLongTokens",
  "outputTokens",
  "reasoningTokens",
] as const;

/**
 * Reads and prices a response: an SDK's object, JSON, an event stream's text, or a list of its events.
 * It also takes a result or a step of the AI SDK, or the bare `usage` of one step with the option `model`.
 */
export function usage(response: object | string, options: Pick<RequestOptions, "model" | "host"> = {}): Usage {
  const engine = engineFor(undefined);
  const model = optional("model", options.model, string);
  const host = hostOf(options);
  // Each step is priced alone, since a rate can depend on the size of its prompt.
  const steps = stepsOf(response).map((step) => {
    const json = responseAsJson(step);
    return parseResult<Usage>(call(() => engine.usage(json, model, host, Date.now()), "response"));
  });
  return steps.find((step) => !step.known) ?? steps.reduce(together);
}

/** The answers of the model in a result of the AI SDK. Any other response is one answer. */
export function stepsOf(response: Loose): Loose[] {
  if (isObject(response) && "textStream" in response) {
    throw new InputError("response: a stream of the AI SDK has no usage yet; pass what its `onFinish` is given");
  }
  return response?.steps?.[0]?.response ? response.steps : [response];
}

/** Several prompts have no one size, so the sum anchors no report. */
function together(earlier: Usage, later: Usage): Usage {
  const unpriced = [earlier, later].find((each) => each.costUsd === null);
  const sum = { ...(unpriced ?? later), promptTokens: null };
  for (const name of SUMMED) {
    // A figure that one step lacks is not 0 there, so its sum is unknown.
    sum[name] = earlier[name] === null || later[name] === null ? null : earlier[name] + later[name];
  }
  sum.costLeavesOut = [...new Set([...earlier.costLeavesOut, ...later.costLeavesOut])];
  if (earlier.costUsd !== null && later.costUsd !== null) {
    sum.costUsd = sumOfDollars([earlier.costUsd, later.costUsd]) ?? null;
  }
  return sum;
}

export function responseAsJson(response: Loose): Uint8Array {
  const isStep = typeof response?.response?.modelId === "string";
  const figures = isStep ? response.usage : response;
  // Bedrock has the same name for the input, but leaves the cache's part out of it.
  const isBedrocks = figures?.cacheReadInputTokens !== undefined || figures?.cacheWriteInputTokens !== undefined;
  if (typeof figures?.inputTokens !== "number" || isBedrocks) return toJsonBytes("response", isStep ? {} : response);

  // Only the provider's own usage tells the lifetime of a write, and what else changes the rates.
  const { service_tier, speed, inference_geo } = figures.raw ?? {};
  return toJsonBytes("response", {
    // With a model, even an empty one, the figures are not taken for Bedrock's.
    model: isStep ? response.response.modelId : "",
    service_tier: response.providerMetadata?.openai?.serviceTier,
    usage: { ...figures, inputTokenDetails: figures.inputTokenDetails ?? {}, service_tier, speed, inference_geo },
  });
}
