/**
 * Vercel's AI SDK. Its messages are written as Chat Completions, and edits of those are carried back to them.
 * @module
 */

import { InputError } from "../errors.js";
import { isObject, type Loose } from "../json.js";
import { type ChatMessage, isOwnPart, isUiMessage, withOutput, writeMessage, writeTools } from "./ai-sdk-parts.js";

/** No provider's own API has these beside its messages. */
const OWN_OPTIONS = ["maxOutputTokens", "activeTools", "providerOptions", "output"];
/** Ollama's requests have a `prompt` too, and names of models with a slash. */
const OLLAMAS_OPTIONS = ["options", "images", "context", "raw", "format", "think", "keep_alive", "stream"];

/** Whether these are its messages, or the arguments of its `generateText`. Plain texts read the same without us. */
export function isOfAiSdk(request: Loose): boolean {
  if (Array.isArray(request)) return request.some(isOwnMessage);
  if (!isObject(request)) return false;
  const { model, prompt, messages, tools, instructions } = request;
  const hasAny = (names: string[]) => names.some((name) => request[name] !== undefined);
  if (typeof model?.modelId === "string" || Array.isArray(prompt)) return true;
  if (typeof prompt !== "string" && !Array.isArray(messages)) return false;
  if (isObject(tools) || instructions || hasAny(OWN_OPTIONS)) return true;
  if (Array.isArray(messages)) return messages.some(isOwnMessage);
  return typeof model === "string" && model.includes("/") && !hasAny(OLLAMAS_OPTIONS);
}

function isOwnMessage(message: Loose): boolean {
  const hasOwnPart = Array.isArray(message?.content) && message.content.some(isOwnPart);
  return isUiMessage(message) || message?.providerOptions !== undefined || hasOwnPart;
}

/** A message of Chat Completions, and the position of the message that it was written from. */
interface Written extends ChatMessage {
  /** It is -1 for the system prompt. */
  origin: number;
}

/** A request of Chat Completions that is like the one which the SDK will send. */
export class Likeness {
  readonly request: object;
  readonly #given: Loose;
  readonly #messages: Loose[];
  readonly #written: Written[];

  static of(given: Loose): Likeness {
    try {
      return new Likeness(given);
    } catch (cause) {
      if (cause instanceof InputError) throw cause;
      throw new InputError(`request: cannot be read as the AI SDK's: ${cause}`, { cause });
    }
  }

  private constructor(given: Loose) {
    const options = Array.isArray(given) ? { messages: given } : given;
    const history = options.messages ?? options.prompt;
    if (typeof history !== "string" && !Array.isArray(history)) {
      throw new InputError("request: expected `messages` or `prompt`");
    }
    this.#given = given;
    this.#messages = typeof history === "string" ? [{ role: "user", content: history }] : history;

    const instructions = [options.instructions ?? options.system ?? []].flat();
    const system = instructions.map((each) => (typeof each === "string" ? { role: "system", content: each } : each));
    // The SDK hands out the schema of an answer only as a promise, so it is named as uncounted.
    if (options.output && options.output.name !== "text") {
      system.push({ role: "system", content: [{ type: "output-schema" }] });
    }
    const write = (message: Loose, origin: number) =>
      writeMessage(message, origin).map((written) => ({ ...written, origin }));
    this.#written = [...system.flatMap((message) => write(message, -1)), ...this.#messages.flatMap(write)];
    this.request = {
      model: options.model?.modelId ?? options.model,
      messages: this.#written.map((written) => written.json),
      tools: writeTools(options.tools, options.activeTools),
      max_completion_tokens: options.maxOutputTokens,
    };
  }

  /** The given request with the same edits. Messages that were not edited are the very same objects. */
  restore(edited: Loose[], droppedFromJson: number[]): { body: Loose; dropped: number[] } {
    const messages = [...this.#messages];
    const isGone = new Set(droppedFromJson);
    const stays = new Map<number, boolean>();
    let next = 0;
    this.#written.forEach(({ json, origin, part }, position) => {
      const now = isGone.has(position) ? undefined : edited[next++];
      stays.set(origin, stays.get(origin) || now !== undefined);
      if (origin < 0) return;
      if (json.reasoning_details && !now?.reasoning_details.length) {
        messages[origin] = withParts(messages[origin], (each) => each.type !== "reasoning" && each);
      }
      if (part && now && JSON.stringify(now.content) !== JSON.stringify(json.content)) {
        const note = typeof now.content === "string" ? now.content : now.content[0].text;
        messages[origin] = withParts(messages[origin], (each) => (each === part ? withOutput(each, note) : each));
      }
    });

    // A message of which the model sees nothing, such as an approval, goes with the one before it.
    const dropped: number[] = [];
    let isKept = true;
    const kept = messages.filter((_, position) => {
      isKept = stays.get(position) ?? isKept;
      if (!isKept) dropped.push(position);
      return isKept;
    });
    if (Array.isArray(this.#given)) return { body: kept, dropped };
    const key = this.#given.messages ? "messages" : "prompt";
    return { body: { ...this.#given, [key]: Array.isArray(this.#given[key]) ? kept : this.#given[key] }, dropped };
  }
}

/** A copy of the message with each part changed, or left out where `change` gives false. */
function withParts(message: Loose, change: (part: Loose) => Loose): Loose {
  const key = isUiMessage(message) ? "parts" : "content";
  return { ...message, [key]: message[key].map(change).filter(Boolean) };
}
