/** The types of results. They are plain data, with the fields of the command's JSON in camelCase. @module */

import type { Api } from "./options.js";

/** US dollars as a decimal string, such as `"0.00102"`. */
export type Dollars = string;

export interface Count {
  tokens: number;
  tokenizer: string;
  isEstimate: boolean;
  /** For a request, the kinds of content that are not in `tokens`. */
  uncounted: string[];
}

/** What a request costs, how sure that is, and what could not be counted. */
export interface Gauge {
  known: true;
  api: Api;
  model: string | null;
  host: string | null;
  tokenizer: string;
  /** History plus draft: the input tokens that the provider will report. */
  tokens: number;
  historyTokens: number;
  /** The part of the history that tool calls and results take. */
  toolTokens: number;
  /** The part of that since the last user turn. */
  turnToolTokens: number;
  draftTokens: number;
  /** True unless the model's own tokenizer counted all of the local part. */
  isEstimate: boolean;
  historyIsReported: boolean;
  /** Why `previous` went unused, such as `model-changed` or `history-changed`. */
  stale: string | null;
  window: number | null;
  reservedOutputTokens: number;
  /** The most `tokens` that the provider accepts beside that output. */
  room: number | null;
  images: number;
  draftImages: number;
  uncountedImages: number;
  imageLimit: number | null;
  tooManyImages: boolean;
  /** The kinds of content whose cost is not in `tokens`, such as `image` or `document`. */
  uncounted: string[];
  /** Where the history's tokens lie, largest first. */
  shares: { kind: string; tool: string | null; tokens: number }[];
  /** The list price of the input with no cache at all. */
  inputCostUsd: Dollars | null;
  price: Price;
  /** One line for people, such as `~12,400 + ~35 / 200,000 tokens (6%)`. */
  label: string;
}

/** A forecast of what the input costs with the prompt cache. */
export interface Price {
  /** With the cache as `previous` left it. Without that it is `coldUsd`. */
  expectedUsd: Dollars | null;
  /** Where nothing is found in the cache. */
  coldUsd: Dollars | null;
  /** `null` where no report tells what is in the cache. */
  cacheReadTokens: number | null;
  cacheWriteTokens: number;
  /** For how long after the previous request that read can be counted on. */
  warmSeconds: number | null;
}

/** Stands in for a gauge where nobody could count. */
export interface Unavailable {
  known: false;
  tokens: null;
  error: string;
  label: string;
}

export interface Cleared {
  id: string | null;
  tokens: number;
  /** False where the pruner had cleared it before. */
  isNew: boolean;
}

interface Edited<Body> {
  /** Of the kind that was given. */
  body: Body;
  cleared: Cleared[];
  tokensBefore: number;
  tokensAfter: number;
  isEstimate: boolean;
  uncounted: string[];
  notes: string[];
}

export interface Pruned<Body> extends Edited<Body> {
  reclaimedTokens: number;
  reason: string;
  reasonCode: string;
  /** The header that must be sent with the body. */
  requiredHeader: string | null;
}

export interface Fitted<Body> extends Edited<Body> {
  droppedTurns: number;
  /** Their positions in the list that was given. */
  droppedMessages: number[];
  /** On a prefix-bound model, how many answers stay and lose their reasoning. */
  lostReasoning: number;
  /** The tokens that a warm cache no longer has, and what they cost once. */
  rewrittenTokens: number;
  rewriteUsd: Dollars | null;
}

/** What a provider reported. The cache figures are parts of the input, and reasoning of the output. */
export interface Usage {
  known: boolean;
  model: string | null;
  host: string | null;
  inputTokens: number | null;
  cacheReadTokens: number | null;
  cacheWriteTokens: number | null;
  cacheWriteLongTokens: number | null;
  /** How full the window was. It is below the input where the provider ran the model several times. */
  promptTokens: number | null;
  outputTokens: number | null;
  reasoningTokens: number | null;
  costUsd: Dollars | null;
  /** `billed`, `list` or `makers-list`. */
  costBasis: string | null;
  costUnknownBecause: string | null;
  costLeavesOut: string[];
}

/** One request or ping that has ended. The savings are negative for a loss. */
export interface Outcome {
  conversation: string;
  model: string;
  tokenizer: string;
  window: number | null;
  host: string | null;
  usage: Usage;
  costUsd: Dollars | null;
  costBasis: string | null;
  costUnknownBecause: string | null;
  inputCostUsd: Dollars | null;
  clearedResults: number;
  savedTokens: number | null;
  savedUsd: Dollars | null;
  savedByRemedy: Record<string, Dollars | null>;
  /** It was edited and reported no usage, so `savedUsd` is only the loss that is expected. */
  isWorstCase: boolean;
  isPing: boolean;
  miss: {
    cause: string;
    message: number | null;
    setting: string | null;
    tokens: number;
    costUsd: Dollars | null;
  } | null;
  /** Why something new was cleared, or why not. */
  reason: string | null;
  reasonCode: string | null;
}

/** Dollars for a million tokens. */
export interface Rates {
  input?: Dollars | null;
  output?: Dollars | null;
  cacheRead?: Dollars | null;
  cacheWrite?: Dollars | null;
  cacheWriteLong?: Dollars | null;
}

export interface Prices extends Rates {
  /** The first day on which they hold. */
  from?: string | null;
  longContextAbove?: number | null;
  longContext?: Rates | null;
}

export interface Model {
  name: string;
  aliases: string[];
  vendor: string;
  host?: string;
  window: number | null;
  inputLimit: number | null;
  imageLimit: number | null;
  tokenizer: string;
  tokenizerIsAssumed: boolean;
  /** Its reasoning is bound to the history, so `prune` does not edit that. */
  prefixBound: boolean;
  cacheMinimum: number | null;
  cacheLifetime: number | null;
  /** Oldest first. */
  prices: Prices[];
}

export interface Catalogue {
  /** The day of its prices. */
  date: string;
  sources: string[];
  models: Model[];
}
