// Installs the tarballs of dist/npm in an empty folder outside the checkout, and runs the tests of js/test there.
//
//   node js/tools/test.mjs [FILE...]

import { spawnSync } from "node:child_process";
import { cpSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { inAnEmptyProject } from "./installed.mjs";

const root = fileURLToPath(new URL("../..", import.meta.url));

inAnEmptyProject((project) => {
  cpSync(join(root, "js/test"), join(project, "test"), { recursive: true });
  const all = readdirSync(join(project, "test")).filter((name) => name.endsWith(".test.mjs"));
  const files = (process.argv.length > 2 ? process.argv.slice(2) : all).map((name) => join("test", name));
  // No test meets the user's keys, proxies or files.
  const env = { PATH: process.env.PATH, HOME: project, CHECKOUT: root };
  const options = { cwd: project, env, stdio: "inherit" };
  process.exitCode = spawnSync(process.execPath, ["--test", "--test-reporter=spec", ...files], options).status ?? 1;
});
