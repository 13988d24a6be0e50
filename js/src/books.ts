/** What the watcher and the wrapper of `fetch` share: a meter, its outcomes and its warnings. @module */

import { amount, knownNames, oneOf, optional, settings } from "./arguments.js";
import { call, engineFor } from "./core.js";
import { type Exchange, Meter } from "./generated/wasm.js";
import { parseResult } from "./json.js";
import type { WatchOptions } from "./options.js";
import type { Outcome } from "./results.js";

/** The status with which a request is settled that never left. */
export const NOT_SENT = 0;
/** Past this many different warnings, one may come again. */
const MOST_REMEMBERED = 256;

/** What is known of a request beside its body and its URL. */
export interface Sending {
  model?: string;
  labels?: Readonly<Record<string, string>>;
  isSigned?: boolean;
  hasApiKey?: boolean;
}

export class Books {
  readonly meter: Meter;
  readonly #options: WatchOptions;
  readonly #told = new Set<string>();

  constructor(options: WatchOptions) {
    knownNames(options);
    const engine = engineFor(options.tokenizer);
    const policy = settings(options, "off");
    const keepsCache = oneOf("cache", options.cache ?? "off", ["off", "auto"]) === "auto";
    const riskUsd = optional("riskUsd", options.riskUsd, amount);
    const budgets = [options.budget ?? []].flat().map(String);
    this.meter = call(() => new Meter(engine, policy, keepsCache, riskUsd, budgets));
    this.#options = { ...options };
  }

  /** All of a request but its body, as the meter takes it. */
  envelope(url: URL | undefined, sending: Sending): string {
    const labels = Object.entries({ ...this.#options.labels, ...sending.labels });
    const where = url && { url: url.origin + url.pathname, domain: url.host, path: url.pathname };
    const asText = Object.fromEntries(labels.map(([key, value]) => [key, String(value)]));
    return JSON.stringify({ ...where, ...sending, labels: asText });
  }

  /** Runs work on the meter, and then tells what that has to say. */
  use<T>(work: (meter: Meter) => T): T {
    try {
      return call(() => work(this.meter));
    } finally {
      for (const warning of this.meter.takeWarnings()) this.warn(warning);
    }
  }

  /** The outcome is `null` for a request that was refused or never sent. The exchange cannot be used afterwards. */
  settle(exchange: Exchange, status: number, at: number): { outcome: Outcome | null; shouldBeSentAgain: boolean } {
    const outcome = parseResult<Outcome | null>(this.use((meter) => meter.settle(exchange, status, at)));
    const { shouldBeSentAgain } = exchange;
    exchange.free();
    if (outcome) void this.#tell(outcome);
    return { outcome, shouldBeSentAgain };
  }

  /** An SDK takes any failure of `fetch` for a broken connection, and would send and pay for the request again. */
  async #tell(outcome: Outcome): Promise<void> {
    try {
      await this.#options.onOutcome?.(outcome);
    } catch (error) {
      this.warn(`onOutcome failed, and the request is not affected: ${error}`);
    }
  }

  warn(text: string): void {
    // A budget's warnings come once by themselves, and again in its next period.
    if (this.#told.has(text) && !text.startsWith("the budget")) return;
    if (this.#told.size >= MOST_REMEMBERED) this.#told.clear();
    this.#told.add(text);
    try {
      (this.#options.onWarning ?? console.warn)(`tokwise: ${text}`);
    } catch {
      // A warning has nowhere to report its own failure.
    }
  }
}
