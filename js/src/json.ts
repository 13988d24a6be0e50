/** JSON on its way into the module, and out of it. @module */

import { InputError } from "./errors.js";

/** What a user hands us may have any shape, and is only looked at field by field. */
// biome-ignore lint/suspicious/noExplicitAny: it is checked where it is used
export type Loose = any;

/** Every engine takes this many in one call. */
const MOST_ARGUMENTS = 8192;

export const encoder = new TextEncoder();
export const decoder = new TextDecoder();

export function isObject(value: unknown): value is Record<string, Loose> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** The bytes of a `Uint8Array`, a `Buffer` or an `ArrayBuffer`; `undefined` for any other value. */
export function bytesIn(value: unknown): Uint8Array | undefined {
  if (ArrayBuffer.isView(value)) return new Uint8Array(value.buffer, value.byteOffset, value.byteLength);
  return value instanceof ArrayBuffer ? new Uint8Array(value) : undefined;
}

export function base64(bytes: Uint8Array): string {
  let letters = "";
  for (let start = 0; start < bytes.length; start += MOST_ARGUMENTS) {
    letters += String.fromCharCode(...bytes.subarray(start, start + MOST_ARGUMENTS));
  }
  return btoa(letters);
}

/** The objects that JSON holds as strings, such as files and dates, so that they can be handed back as they came. */
export class Originals {
  readonly #byKeyAndText = new Map<string, unknown>();

  note(key: string, text: string, original: unknown): void {
    this.#byKeyAndText.set(`${key}:${text}`, original);
  }

  parse(json: string): Loose {
    if (this.#byKeyAndText.size === 0) return JSON.parse(json);
    return JSON.parse(json, (key, value) =>
      typeof value === "string" ? (this.#byKeyAndText.get(`${key}:${value}`) ?? value) : value,
    );
  }
}

/**
 * Text and bytes are taken for JSON already. Bytes inside an object are written in base64, as the SDKs send them.
 * `name` is that of the argument.
 */
export function toJsonBytes(name: string, value: unknown, originals?: Originals): Uint8Array {
  function write(this: Loose, key: string, usual: unknown): unknown {
    const original = this[key];
    if (typeof original !== "object") return usual;
    const bytes = bytesIn(original);
    const written = bytes ? base64(bytes) : usual;
    if (typeof written === "string") originals?.note(key, written, original);
    return written;
  }
  try {
    return bytesIn(value) ?? encoder.encode(typeof value === "string" ? value : JSON.stringify(value, write));
  } catch (cause) {
    throw new InputError(`${name}: cannot be written as JSON`, { cause });
  }
}

export function parseResult<T>(json: string): T {
  return inCamelCase(JSON.parse(json)) as T;
}

const camelCaseOf = new Map<string, string>();

function inCamelCase(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(inCamelCase);
  if (!isObject(value)) return value;
  const renamed: Record<string, unknown> = {};
  for (const key in value) {
    const name = camelCaseOf.get(key) ?? key.replace(/_([a-z])/g, (_, letter: string) => letter.toUpperCase());
    camelCaseOf.set(key, name);
    renamed[name] = inCamelCase(value[key]);
  }
  return renamed;
}
