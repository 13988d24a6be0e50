// A project that has installed the tarballs of dist/npm, as a user's would.

import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { TARBALLS } from "./packages.mjs";

/** Calls `work` with the project's folder, and then removes that. The tools of js/node_modules are found from there. */
export function inAnEmptyProject(work) {
  const scratch = mkdtempSync(join(tmpdir(), "tokwise-"));
  const project = join(scratch, "project");
  try {
    mkdirSync(project);
    writeFileSync(join(project, "package.json"), '{"private": true, "type": "module"}');
    const tarballs = readdirSync(TARBALLS).map((name) => join(TARBALLS, name));
    // Offline, so that no package of the same name is ever asked for.
    const flags = ["--offline", "--silent", "--no-audit", "--cache", join(scratch, "cache")];
    execFileSync("npm", ["install", ...flags, ...tarballs], { cwd: project, stdio: "inherit" });
    symlinkSync(fileURLToPath(new URL("../node_modules", import.meta.url)), join(scratch, "node_modules"));
    work(project);
  } finally {
    rmSync(scratch, { recursive: true });
  }
}
