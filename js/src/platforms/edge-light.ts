/** Vercel's Edge runtime compiles no WebAssembly at run time, so the core is imported. @module */

import { useFiles } from "../core.js";
import core from "../files/core.wasm?module";
import { vocabulary } from "../packed.js";

useFiles({ coreNow: () => core, vocabulary });

export * from "../index.js";
