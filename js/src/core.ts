/** The WebAssembly module and its vocabularies: loading them, and calling into them. @module */

import { optional, string } from "./arguments.js";
import { BudgetError, DoesNotFitError, InputError, StateError, TokenizerError } from "./errors.js";
import instantiate, { Engine, initSync, isHost, supply } from "./generated/wasm.js";
import type { RequestOptions, Tokenizer } from "./options.js";

/** How a platform gets at the package's files. One that can do so without waiting needs no `load`. */
export interface Files {
  coreNow?: () => WebAssembly.Module | Uint8Array;
  vocabularyNow?: (name: string) => Uint8Array;
  core?: () => Promise<Uint8Array>;
  vocabulary?: (name: string) => Promise<Uint8Array>;
}

const ERRORS = {
  input: InputError,
  tokenizer: TokenizerError,
  state: StateError,
  fit: DoesNotFitError,
  budget: BudgetError,
};

/** What the module throws, as JSON. For a vocabulary that is not loaded, the message is its name. */
interface Thrown {
  kind: keyof typeof ERRORS | "vocabulary";
  message: string;
}

class NotLoadedError extends TokenizerError {
  /** The name of a vocabulary, or `core`. */
  readonly file: string;

  constructor(file: string) {
    super(
      file === "core"
        ? "tokwise is not loaded; call `await load({ model })` first"
        : `the vocabulary ${file} is not loaded; call \`await load({ tokenizer: "${file}" })\` first`,
    );
    this.file = file;
  }
}

let files: Files = {};
let memory: WebAssembly.Memory | undefined;
let ownModels: string | undefined;
// Engines are kept, since each remembers its counts.
let enginesByName = new Map<string | undefined, Engine>();
let enginesByFunction = new WeakMap<object, Engine>();
const downloads = new Map<string, Promise<void>>();
const unknownHosts = new Set<string>();

export function useFiles(ofThePlatform: Files): void {
  files = ofThePlatform;
}

/** The module's memory. A view of it is void after the next call, in which it may grow. */
export function heap(): ArrayBuffer {
  if (!memory) {
    if (!files.coreNow) throw new NotLoadedError("core");
    memory = initSync({ module: files.coreNow() }).memory;
  }
  return memory.buffer;
}

/** Runs work that calls the module. An `InputError` of the module is said to be about `argument`. */
export function call<T>(work: () => T, argument?: string): T {
  heap();
  try {
    return work();
  } catch (thrown) {
    if (typeof thrown !== "string") throw thrown;
    const { kind, message } = JSON.parse(thrown) as Thrown;
    if (kind !== "vocabulary") {
      throw new ERRORS[kind](kind === "input" && argument ? `${argument}: ${message}` : message);
    }
    if (!files.vocabularyNow) throw new NotLoadedError(message);
    // The module asks for its vocabulary before it changes anything, so the work can be done again.
    supply(message, files.vocabularyNow(message));
    return call(work, argument);
  }
}

/** Runs work that uses {@link call}, and loads whatever that turns out to need. */
export async function loadingAsNeeded<T>(work: () => T): Promise<T> {
  for (;;) {
    try {
      return work();
    } catch (error) {
      if (!(error instanceof NotLoadedError)) throw error;
      await download(error.file);
    }
  }
}

function download(file: string): Promise<void> {
  const fetchAndSupply = async () => {
    const bytes = await (file === "core" ? files.core?.() : files.vocabulary?.(file));
    if (!bytes) throw new Error('import the package as "tokwise"');
    if (file === "core") memory = (await instantiate({ module_or_path: bytes })).memory;
    else supply(file, bytes);
  };
  const underWay =
    downloads.get(file) ??
    fetchAndSupply().catch((cause) => {
      downloads.delete(file);
      throw new TokenizerError(`${file === "core" ? "tokwise" : file} could not be loaded: ${cause}`, { cause });
    });
  downloads.set(file, underWay);
  return underWay;
}

/**
 * Loads the core, and the one vocabulary that these options need. Without any that is `o200k_base`.
 * Call it again for another model. Under Node.js it is not needed.
 */
export function load(options: Pick<RequestOptions, "model" | "host" | "tokenizer"> = {}): Promise<void> {
  return loadingAsNeeded(() => {
    const engine = engineFor(options.tokenizer);
    call(() => engine.checkTokenizer(optional("model", options.model, string), hostOf(options)));
  });
}

/** Adds your own models and prices to the catalogue, in the TOML of `models.toml`. It replaces what was added before. */
export function setModels(toml: string): void {
  const engine = call(() => new Engine(undefined, undefined, string("toml", toml)), "toml");
  ownModels = toml;
  enginesByName = new Map([[undefined, engine]]);
  enginesByFunction = new WeakMap();
}

export function engineFor(tokenizer: Tokenizer | undefined): Engine {
  if (typeof tokenizer === "function") {
    const counter = { count: (text: string) => countWith(tokenizer, text) };
    const engine =
      enginesByFunction.get(tokenizer) ?? call(() => new Engine(tokenizer.name || "custom", counter, ownModels));
    enginesByFunction.set(tokenizer, engine);
    return engine;
  }
  const name = optional("tokenizer", tokenizer, string);
  const engine = enginesByName.get(name) ?? call(() => new Engine(name, undefined, ownModels));
  enginesByName.set(name, engine);
  return engine;
}

function countWith(tokenizer: (text: string) => number, text: string): number {
  let tokens: number;
  try {
    tokens = tokenizer(text);
  } catch (error) {
    throw String(error);
  }
  if (!Number.isSafeInteger(tokens) || tokens < 0) throw "it returned no whole number of 0 or more";
  return tokens;
}

/** The host among these options. One that the catalogue lacks gets a warning, once. */
export function hostOf(options: { host?: string }): string | undefined {
  const host = optional("host", options.host, string);
  if (host !== undefined && !unknownHosts.has(host) && !call(() => isHost(host))) {
    unknownHosts.add(host);
    console.warn(`tokwise knows no host ${JSON.stringify(host)}, so any price is that of the model's maker`);
  }
  return host;
}
