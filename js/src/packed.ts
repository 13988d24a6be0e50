/**
 * The package's files as modules: gzip in base64. Every bundler splits those off without being told how, which is not
 * so for files that are fetched.
 * @module
 */

type Packed = Promise<{ default: string }>;

// A bundler follows only imports that are spelled out.
const VOCABULARIES: Record<string, () => Packed> = {
  o200k_base: () => import("./files/o200k_base.packed.js"),
  cl100k_base: () => import("./files/cl100k_base.packed.js"),
  "claude-3": () => import("./files/claude-3.packed.js"),
  "claude-4.7": () => import("./files/claude-4.7.packed.js"),
  gemini: () => import("./files/gemini.packed.js"),
};

export async function vocabulary(name: string): Promise<Uint8Array> {
  const packed = VOCABULARIES[name];
  if (!packed) throw new Error("the package has no such vocabulary");
  return unpack(packed());
}

export async function unpack(packed: Packed): Promise<Uint8Array> {
  const digits = atob((await packed).default);
  const gzipped = new Uint8Array(digits.length);
  for (let index = 0; index < digits.length; index++) gzipped[index] = digits.charCodeAt(index);
  const unzipped = new Blob([gzipped]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Uint8Array(await new Response(unzipped).arrayBuffer());
}
