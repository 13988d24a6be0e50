/** Checks arguments before they reach WebAssembly, where a wrong one would silently become a number or a text. @module */

import { InputError } from "./errors.js";
import type { PolicyOptions, WatchOptions } from "./options.js";

const WATCH_OPTIONS: (keyof WatchOptions | "fetch")[] = [
  "policy",
  "protect",
  "keepRequests",
  "minimum",
  "minTurns",
  "keepTools",
  "risk",
  "window",
  "cacheTtl",
  "providerClearing",
  "unbound",
  "uncached",
  "cache",
  "riskUsd",
  "budget",
  "labels",
  "tokenizer",
  "onOutcome",
  "onWarning",
  "fetch",
];

/** A misspelled `budget` would silently be no budget. */
export function knownNames(options: WatchOptions): void {
  for (const name of Object.keys(options)) oneOf(`the option ${JSON.stringify(name)}`, name, WATCH_OPTIONS);
}

export function wholeNumber(name: string, value: unknown, least = 0): number {
  if (typeof value !== "number" || !Number.isSafeInteger(value) || value < least) {
    throw new InputError(`${name}: expected a whole number of ${least} or more`);
  }
  return value;
}

export function amount(name: string, value: unknown): number {
  if (typeof value !== "number" || !Number.isFinite(value) || value < 0) {
    throw new InputError(`${name}: expected a number of 0 or more`);
  }
  return value;
}

export function string(name: string, value: unknown): string {
  if (typeof value !== "string") throw new InputError(`${name}: expected a string`);
  return value;
}

export function strings(name: string, value: unknown): string[] {
  if (!Array.isArray(value) || value.some((each) => typeof each !== "string")) {
    throw new InputError(`${name}: expected a list of strings`);
  }
  return [...value];
}

export function oneOf<Word extends string>(name: string, value: unknown, words: readonly Word[]): Word {
  if (!words.includes(value as Word)) throw new InputError(`${name}: expected one of ${words.join(", ")}`);
  return value as Word;
}

/** Checks a value with `check`, unless it was left out. */
export function optional<T>(name: string, value: unknown, check: (name: string, value: unknown) => T): T | undefined {
  return value === undefined || value === null ? undefined : check(name, value);
}

/** In milliseconds since 1970. By default now. */
export function moment(at: Date | undefined): number {
  if (at === undefined) return Date.now();
  if (!(at instanceof Date) || Number.isNaN(at.getTime())) throw new InputError("at: expected a Date");
  return at.getTime();
}

/** The policy as the module takes it. */
export function settings(options: PolicyOptions, usualPolicy: PolicyOptions["policy"]): string {
  return JSON.stringify({
    policy: oneOf("policy", options.policy ?? usualPolicy, ["off", "threshold", "auto"]),
    protect: optional("protect", options.protect, wholeNumber),
    keep_requests: optional("keepRequests", options.keepRequests, wholeNumber),
    minimum: optional("minimum", options.minimum, wholeNumber),
    min_turns: optional("minTurns", options.minTurns, wholeNumber),
    keep_tools: optional("keepTools", options.keepTools, strings),
    risk: optional("risk", options.risk, amount),
    window: optional("window", options.window, wholeNumber),
    cache_ttl: optional("cacheTtl", options.cacheTtl, (name, value) => oneOf(name, value, ["5m", "1h"])),
    provider_clearing: Boolean(options.providerClearing),
    unbound: Boolean(options.unbound),
    uncached: Boolean(options.uncached),
  });
}
