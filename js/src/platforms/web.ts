/** Browsers and their workers import each file as a module, when `load` asks for it. @module */

import { useFiles } from "../core.js";
import { unpack, vocabulary } from "../packed.js";

useFiles({ core: () => unpack(import("../files/core.packed.js")), vocabulary });

export * from "../index.js";
