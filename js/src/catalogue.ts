/** What tokwise knows of models. @module */

import { string } from "./arguments.js";
import { call, engineFor, hostOf } from "./core.js";
import { parseResult } from "./json.js";
import type { Catalogue, Model } from "./results.js";

/** The model with this name or alias, as its vendor or the host serves it; `null` if it is not listed. */
export function findModel(name: string, options: { host?: string } = {}): Model | null {
  const engine = engineFor(undefined);
  return parseResult(call(() => engine.findModel(string("name", name), hostOf(options))));
}

/** The models of Anthropic, OpenAI and Google, or those of a host. */
export function catalogue(options: { host?: string } = {}): Catalogue {
  const engine = engineFor(undefined);
  return parseResult(call(() => engine.catalogue(hostOf(options))));
}
