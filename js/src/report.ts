import { moment, wholeNumber } from "./arguments.js";
import { Body } from "./body.js";
import { call } from "./core.js";
import { reportOnSending, reportWithResponse, reportWithUsage } from "./generated/wasm.js";
import { isObject } from "./json.js";
import type { AnyRequest, RequestOptions } from "./options.js";
import type { Usage } from "./results.js";
import { responseAsJson, stepsOf } from "./usage.js";

/**
 * What the provider reported for a request, to be kept on its answer. It anchors the next gauge.
 *
 * Make it when the request is sent, and complete it when the answer has come. It holds no text. Store it with
 * `JSON.stringify`, and give what `JSON.parse` makes of that to the option `previous`.
 */
export class Report {
  #json: string;

  /** `at` is when the request is sent, by default now. */
  constructor(request: AnyRequest, options: Pick<RequestOptions, "model" | "api"> & { at?: Date } = {}) {
    const { json, reading } = new Body(request, options);
    this.#json = call(() => reportOnSending(json, reading, moment(options.at)), "request");
  }

  /**
   * This report, with the usage of the response or of its stream.
   * Of a result of the AI SDK it takes the first step, since that is the one whose prompt was the request.
   */
  withResponse(response: object | string): Report {
    const json = responseAsJson(stepsOf(response)[0]);
    return this.#with(call(() => reportWithResponse(this.#json, json), "response"));
  }

  /** This report, with the tokens of the prompt, with what `usage()` returned, or with one step's `usage`. */
  withUsage(usage: number | Usage | { inputTokens: number | undefined }): Report {
    if (isObject(usage) && !("known" in usage)) return this.withResponse(usage);
    const stated = isObject(usage) ? inSnakeCase(usage) : { prompt_tokens: wholeNumber("usage", usage) };
    return this.#with(call(() => reportWithUsage(this.#json, JSON.stringify(stated))));
  }

  #with(json: string): Report {
    const report = new Report({ messages: [] });
    report.#json = json;
    return report;
  }

  /** The tokens of the prompt. Without them the report states nothing. */
  get promptTokens(): number | null {
    return this.toJSON().prompt_tokens as number | null;
  }

  get outputTokens(): number | null {
    return this.toJSON().output_tokens as number | null;
  }

  /** The model that they were charged for. */
  get model(): string | null {
    return this.toJSON().model as string | null;
  }

  /** The versioned format that Python and Rust store too. */
  toJSON(): Record<string, unknown> {
    return JSON.parse(this.#json);
  }
}

function inSnakeCase(fields: object): object {
  const renamed = (name: string) => name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
  return Object.fromEntries(Object.entries(fields).map(([name, value]) => [renamed(name), value]));
}
