/** What a request costs, how sure that is, and what could not be counted. @module */

import { moment, optional, string, wholeNumber } from "./arguments.js";
import { Body } from "./body.js";
import { call, engineFor } from "./core.js";
import { InputError, StateError, TokwiseError } from "./errors.js";
import { imageSize, type Measurement } from "./generated/wasm.js";
import { bytesIn, type Loose, parseResult } from "./json.js";
import type { AnyRequest, GaugeOptions, HistoryOptions, Image } from "./options.js";
import type { Gauge, Unavailable } from "./results.js";

/** An attachment is gauged on each keystroke, and its file is read only the first time. */
const sizes = new WeakMap<object, number[]>();

/** A conversation that is measured once, so that a draft on each keystroke costs only its own counting. */
export class History {
  #measured: Measurement | undefined;

  constructor(request: AnyRequest, options: HistoryOptions = {}) {
    const engine = engineFor(options.tokenizer);
    const { json, reading } = new Body(request, options);
    const { previous } = options;
    const report = previous && typeof previous !== "string" ? JSON.stringify(previous) : previous;
    const window = optional("window", options.window, (name, value) => wholeNumber(name, value, 1));
    const imageLimit = optional("imageLimit", options.imageLimit, wholeNumber);
    this.#measured = call(() => engine.measure(json, reading, report, window, imageLimit), "request");
  }

  /** The history and the user's next message, if that is sent at this time. */
  gauge(draft = "", images: readonly Image[] = [], at?: Date): Gauge {
    if (!Array.isArray(images)) throw new InputError("images: expected a list");
    const widthsAndHeights = Uint32Array.from(images.flatMap(sizeOf));
    const measured = this.#measured;
    if (!measured) throw new StateError("this History was disposed of");
    return parseResult(call(() => measured.withDraft(string("draft", draft), widthsAndHeights, moment(at))));
  }

  /** The same, but where nobody could count it returns why. */
  tryGauge(draft = "", images: readonly Image[] = [], at?: Date): Gauge | Unavailable {
    return orUnavailable(() => this.gauge(draft, images, at));
  }

  /** Frees its memory now, and not when it is collected. It cannot be used afterwards. */
  dispose(): void {
    this.#measured?.free();
    this.#measured = undefined;
  }
}

function sizeOf(image: Loose): number[] {
  const file = bytesIn(image);
  if (!file) return [wholeNumber("an image's width", image?.width), wholeNumber("an image's height", image?.height)];
  const size = sizes.get(image) ?? [...imageSize(file)];
  sizes.set(image, size);
  return size;
}

/** What a request costs. */
export function gauge(request: AnyRequest, options: GaugeOptions = {}): Gauge {
  const history = new History(request, options);
  try {
    return history.gauge(options.draft, options.draftImages, options.at);
  } finally {
    history.dispose();
  }
}

/** As {@link gauge}, but where nobody could count it returns why, and throws nothing. */
export function tryGauge(request: AnyRequest, options: GaugeOptions = {}): Gauge | Unavailable {
  return orUnavailable(() => gauge(request, options));
}

function orUnavailable(work: () => Gauge): Gauge | Unavailable {
  try {
    return work();
  } catch (error) {
    if (!(error instanceof TokwiseError)) throw error;
    return { known: false, tokens: null, error: error.message, label: "unavailable" };
  }
}
