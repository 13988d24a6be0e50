/** The types of arguments. @module */

import type { Report } from "./report.js";
import type { Outcome } from "./results.js";

export type Api =
  "anthropic" | "openai-chat" | "openai-responses" | "gemini" | "gemini-interactions" | "bedrock-converse" | "ollama";

export type TokenizerName = "chars" | "o200k_base" | "cl100k_base" | "claude-3" | "claude-4.7" | "gemini";

/** A built-in tokenizer, or a function from a text to its number of tokens. */
export type Tokenizer = TokenizerName | ((text: string) => number);

/**
 * A request body as an object, JSON text or bytes; or a list of messages, with the option `model`.
 * The AI SDK's `UIMessage`s and `ModelMessage`s are read too, alone or in the arguments of `generateText`.
 */
export type AnyRequest = object | string;

/** An image file's bytes, or its size in pixels. */
export type Image = Uint8Array | ArrayBuffer | { width: number; height: number };

export interface TextOptions {
  /** Count with this model's tokenizer. For a request, it replaces the model that the body names. */
  model?: string;
  /** In place of the model's. Without either, a text is counted with `o200k_base`. */
  tokenizer?: Tokenizer;
}

export interface RequestOptions extends TextOptions {
  /** Who serves the model, such as `bedrock` or `vertex/us-east5`. */
  host?: string;
  /** By default the body's shape decides. */
  api?: Api;
}

export interface HistoryOptions extends RequestOptions {
  /** The report of an earlier request of the conversation, or its JSON. The history then rests on the provider's count. */
  previous?: Report | object | string | null;
  /** The model's window, in place of the catalogue's. */
  window?: number;
  /** The most images in a request, in place of the catalogue's. */
  imageLimit?: number;
}

export interface GaugeOptions extends HistoryOptions {
  /** The user's next message. */
  draft?: string;
  draftImages?: readonly Image[];
  /** When it is sent, which decides whether the cache is still warm. By default now. */
  at?: Date;
}

/** A policy's settings, as the flags of `tokwise prune` have them. */
export interface PolicyOptions {
  policy?: "off" | "threshold" | "auto";
  protect?: number;
  keepRequests?: number;
  minimum?: number;
  minTurns?: number;
  keepTools?: readonly string[];
  /** In percent. */
  risk?: number;
  window?: number;
  cacheTtl?: "5m" | "1h";
  providerClearing?: boolean;
  unbound?: boolean;
  uncached?: boolean;
}

export interface WatchOptions extends PolicyOptions {
  /** `auto` keeps Claude's prompt cache warm. */
  cache?: "off" | "auto";
  /** With `risk`: how much dearer than untouched the bill may ever get. */
  riskUsd?: number;
  /** Dollars, such as `5`, `"20/day"` or `"user=*:1/day"`. They count this object's own requests. */
  budget?: number | string | readonly (number | string)[];
  /** For budgets by label. A request adds its own with the header `x-tokwise-label`. */
  labels?: Readonly<Record<string, string>>;
  tokenizer?: Tokenizer;
  /** Called when a request or a ping has ended. Its failure is a warning, and never fails the request. */
  onOutcome?: (outcome: Outcome) => unknown;
  /** By default `console.warn`. */
  onWarning?: (text: string) => void;
}
