/** Node.js reads the package's files when they are first needed, without waiting. @module */

import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { useFiles } from "../core.js";

const read = (name: string) => readFileSync(join(dirname(fileURLToPath(import.meta.url)), "../files", name));

useFiles({ coreNow: () => read("core.wasm"), vocabularyNow: (name) => read(`${name}.compact`) });

export * from "../index.js";
