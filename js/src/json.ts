/** JSON on its way into the module, and out of it. @module */

import { InputError } from "./errors.js";

/** What a user hands us may have any shape, and is only looked at field by field. */
// biome-ignore lint/suspicious/noExplicitAny: it is checked where it is used
export type Loose = any;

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

/** Text and bytes are taken for JSON already. `name` is that of the argument. */
export function toJsonBytes(name: string, value: unknown): Uint8Array {
  try {
    return bytesIn(value) ?? encoder.encode(typeof value === "string" ? value : JSON.stringify(value));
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
