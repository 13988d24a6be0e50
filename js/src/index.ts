/**
 * Count, gauge, prune and price requests to language models. What nobody knows is `null`, never 0.
 *
 * Under Node.js every function works at once. Anywhere else, call {@link load} first.
 * @module
 */

export { catalogue, findModel } from "./catalogue.js";
export { load, setModels } from "./core.js";
export { fit, PLACEHOLDER, Pruner, prune } from "./edits.js";
export { BudgetError, DoesNotFitError, InputError, StateError, TokenizerError, TokwiseError } from "./errors.js";
export { createFetch, type FetchOptions, type WatchedFetch } from "./fetch.js";
export { gauge, History, tryGauge } from "./gauge.js";
export type * from "./options.js";
export { Report } from "./report.js";
export type * from "./results.js";
export { count, cut, split } from "./text.js";
export { usage } from "./usage.js";
export { Sent, Watcher } from "./watcher.js";
