/** Turns what users hold into a request's JSON, and an edited one back into the same kind. @module */

import { oneOf, optional, string } from "./arguments.js";
import { hostOf } from "./core.js";
import { InputError } from "./errors.js";
import { isOfAiSdk, Likeness } from "./frameworks/ai-sdk.js";
import { bytesIn, decoder, isObject, type Loose, Originals, toJsonBytes } from "./json.js";
import type { Api, RequestOptions } from "./options.js";

const HISTORY_KEYS: Record<Api, string> = {
  anthropic: "messages",
  "openai-chat": "messages",
  "openai-responses": "input",
  gemini: "contents",
  "gemini-interactions": "input",
  "bedrock-converse": "messages",
  ollama: "messages",
};
const PARTS_OF_RESPONSES = ["input_text", "output_text", "input_image", "input_file"];

export class Body {
  readonly json: Uint8Array;
  /** How the module is to read it. */
  readonly reading: string;
  readonly #given: Loose;
  readonly #originals = new Originals();
  readonly #likeness: Likeness | undefined;
  /** Where only the history is handed back, its key. */
  readonly #key: string | undefined;

  constructor(request: unknown, options: RequestOptions) {
    let api = optional("api", options.api, (name, value) => oneOf(name, value, Object.keys(HISTORY_KEYS) as Api[]));
    let written = request;
    if (isOfAiSdk(request)) {
      this.#likeness = Likeness.of(request);
      written = this.#likeness.request;
      api = "openai-chat";
    } else if (Array.isArray(request)) {
      this.#key = api ? HISTORY_KEYS[api] : (request.map(keyShownBy).find(Boolean) ?? "messages");
      written = { [this.#key]: request };
    } else if (isObject(request) && request.config && request.contents) {
      // Google's `config` may hold what is no JSON, such as a signal.
      this.#key = "contents";
    } else if (typeof request !== "string" && !isObject(request)) {
      throw new InputError("request: expected a body or a list of messages");
    }
    this.#given = request;
    this.json = toJsonBytes("request", written, this.#originals);
    const model = optional("model", options.model, string);
    this.reading = JSON.stringify({ api, model, host: hostOf(options), is_likeness: this.#likeness !== undefined });
  }

  /** `dropped` has the positions of the messages that are gone from the JSON. */
  likeGiven(edited: Uint8Array, dropped: number[] = []): { body: Loose; dropped: number[] } {
    const given = this.#given;
    if (bytesIn(given)) return { body: given instanceof ArrayBuffer ? edited.buffer : edited, dropped };
    const text = decoder.decode(edited);
    if (typeof given === "string") return { body: text, dropped };
    const body = this.#originals.parse(text);
    if (this.#likeness) return this.#likeness.restore(body.messages, dropped);
    if (this.#key === undefined) return { body, dropped };
    return { body: Array.isArray(given) ? body[this.#key] : { ...given, [this.#key]: body[this.#key] }, dropped };
  }
}

/** The key of the API's history, where this message belongs to one API alone. */
function keyShownBy(message: Loose): string | undefined {
  if (message?.parts) return "contents";
  if (message?.type && !message.role) return "input";
  const kinds: string[] = Array.isArray(message?.content) ? message.content.map((part: Loose) => part?.type) : [];
  if (kinds.some((kind) => PARTS_OF_RESPONSES.includes(kind))) return "input";
  return message?.role === "tool" || kinds.includes("tool_result") ? "messages" : undefined;
}
