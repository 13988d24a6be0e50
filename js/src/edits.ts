/** Prunes a request, or fits it to a budget. The argument is never changed. @module */

import { moment, optional, settings, strings, wholeNumber } from "./arguments.js";
import { Body } from "./body.js";
import { call, engineFor } from "./core.js";
import type { Edited } from "./generated/wasm.js";
import { parseResult } from "./json.js";
import type { AnyRequest, PolicyOptions, RequestOptions } from "./options.js";
import type { Fitted, Pruned } from "./results.js";

/** What a cleared result is replaced with. The policy `auto` adds a note behind it. */
export const PLACEHOLDER = "[Old tool result content cleared]";

/** Clears old tool results, for a caller who keeps the pruned history. The policy is `threshold` by default. */
export function prune<Given extends AnyRequest>(
  request: Given,
  options: RequestOptions & PolicyOptions = {},
): Pruned<Given> {
  return pruneWith(request, options, settings(options, "threshold"), undefined, undefined).pruned;
}

/** Prunes one conversation, request by request. Pass it unpruned: what was cleared once is cleared again. */
export class Pruner {
  /** Versioned JSON without text. Store it, as it is or parsed, and give it to a new pruner to go on. */
  state: string | undefined;
  readonly #options: RequestOptions;
  readonly #settings: string;

  /** The policy is `auto` by default. */
  constructor(options: RequestOptions & PolicyOptions & { state?: string | object | null } = {}) {
    const { state } = options;
    this.state = state && typeof state !== "string" ? JSON.stringify(state) : (state ?? undefined);
    this.#options = { ...options };
    this.#settings = settings(options, "auto");
  }

  /** The request to send at this time, by default now. */
  prune<Given extends AnyRequest>(request: Given, options: { at?: Date } = {}): Pruned<Given> {
    const { pruned, state } = pruneWith(request, this.#options, this.#settings, this.state ?? "", options.at);
    this.state = state;
    return pruned;
  }
}

function pruneWith<Given>(
  request: Given,
  options: RequestOptions,
  policy: string,
  stateBefore: string | undefined,
  at: Date | undefined,
): { pruned: Pruned<Given>; state: string | undefined } {
  const engine = engineFor(options.tokenizer);
  const given = new Body(request, options);
  const edited = call(() => engine.prune(given.json, given.reading, policy, stateBefore, moment(at)), "request");
  const { body, report, state } = take(edited);
  return { pruned: { ...parseResult<Pruned<Given>>(report), body: given.likeGiven(body).body }, state };
}

/** Brings a request within `maxTokens`: old tool results go first, and then the oldest whole turns. */
export function fit<Given extends AnyRequest>(
  request: Given,
  maxTokens: number,
  options: RequestOptions & Pick<PolicyOptions, "keepTools"> = {},
): Fitted<Given> {
  const engine = engineFor(options.tokenizer);
  const given = new Body(request, options);
  const most = wholeNumber("maxTokens", maxTokens);
  const keepTools = optional("keepTools", options.keepTools, strings) ?? [];
  const edited = take(call(() => engine.fit(given.json, given.reading, most, keepTools, Date.now()), "request"));
  const fitted = parseResult<Fitted<Given>>(edited.report);
  const { body, dropped } = given.likeGiven(edited.body, fitted.droppedMessages);
  return { ...fitted, body, droppedMessages: dropped };
}

/** Copies the fields out of the module's memory, and frees that. */
function take(edited: Edited): Pick<Edited, "body" | "report" | "state"> {
  const { body, report, state } = edited;
  edited.free();
  return { body, report, state };
}
