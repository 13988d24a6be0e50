// The files that tools/build.mjs puts into dist/files.

declare module "*.packed.js" {
  const gzipInBase64: string;
  export default gzipInBase64;
}

declare module "*.wasm" {
  const module: WebAssembly.Module;
  export default module;
}

declare module "*.wasm?module" {
  const module: WebAssembly.Module;
  export default module;
}
