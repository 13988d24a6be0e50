#!/usr/bin/env node
/** `npx tokwise`: runs the native command, from the package of this platform. @module */

import { spawn } from "node:child_process";
import { createRequire } from "node:module";
import { isatty } from "node:tty";

const name = `tokwise-${process.platform}-${process.arch}`;

function findBinary(): string {
  try {
    return createRequire(import.meta.url).resolve(`${name}/tokwise${process.platform === "win32" ? ".exe" : ""}`);
  } catch {
    console.error(`error: the package ${name} is not installed. npm leaves it out under --omit=optional, and some`);
    console.error("platforms have none; there, `cargo install` builds the command.");
    return process.exit(1);
  }
}

const child = spawn(findBinary(), process.argv.slice(2), { stdio: "inherit" });
const passOn = (signal: NodeJS.Signals) => {
  // A terminal sends Ctrl-C to the command as well, and a second one would cut its streams.
  if (signal !== "SIGINT" || ![0, 1, 2].some(isatty)) child.kill(signal);
};
const signals: NodeJS.Signals[] = ["SIGINT", "SIGTERM", "SIGHUP"];
for (const signal of signals) process.on(signal, passOn);

child.on("error", (error) => {
  console.error(`error: cannot run the command of ${name}: ${error.message}`);
  process.exit(1);
});
child.on("exit", (status, signal) => {
  for (const each of signals) process.off(each, passOn);
  process.exitCode = status ?? 1;
  if (signal) process.kill(process.pid, signal);
});
