// Assembles the packages from what Cargo has built, and packs them into dist/npm. scripts/build_npm.sh calls it:
//
//   node js/tools/build.mjs CARGO_MESSAGES BINARY

import { execFileSync } from "node:child_process";
import { copyFileSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { basename, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { gzipSync } from "node:zlib";
import { buildSync } from "esbuild";
import { newPackage, PLATFORMS, pack, packCommand, TARBALLS } from "./packages.mjs";

const js = fileURLToPath(new URL("..", import.meta.url));
const generated = join(js, "src/generated");
const [messagesFile, binary] = process.argv.slice(2).map((path) => resolve(path));
const run = (command, ...args) => execFileSync(command, args, { cwd: js, stdio: "inherit" });

const messages = readFileSync(messagesFile, "utf8")
  .trim()
  .split("\n")
  .map((line) => JSON.parse(line));
const module = messages.flatMap((message) => message.filenames ?? []).find((file) => file.endsWith(".wasm"));
const tables = messages.find((message) => message.out_dir && message.package_id.includes("tokwise-tokens")).out_dir;

rmSync(generated, { recursive: true, force: true });
run(
  "wasm-bindgen",
  module,
  "--target=web",
  "--omit-default-module-path",
  "--remove-name-section",
  "--remove-producers-section",
  "--out-name=wasm",
  `--out-dir=${generated}`,
);

const { devDependencies, scripts, ...manifest } = JSON.parse(readFileSync(join(js, "package.json"), "utf8"));
manifest.optionalDependencies = Object.fromEntries(PLATFORMS.map((name) => [`tokwise-${name}`, manifest.version]));
const folder = newPackage(manifest);
const dist = join(folder, "dist");
run(process.execPath, "node_modules/typescript/bin/tsc", "--outDir", dist);
copyFileSync(join(js, "README.md"), join(folder, "README.md"));

mkdirSync(join(dist, "generated"));
for (const name of ["wasm.js", "wasm.d.ts"]) copyFileSync(join(generated, name), join(dist, "generated", name));

// One file loads in a third of the time that Node.js takes for twenty.
const forNode = join(dist, "platforms/node.js");
buildSync({
  entryPoints: [forNode],
  outfile: forNode,
  allowOverwrite: true,
  bundle: true,
  platform: "node",
  format: "esm",
});

mkdirSync(join(dist, "files"));
addFile(join(generated, "wasm_bg.wasm"), "core", ".wasm");
for (const name of readdirSync(tables).filter((name) => name.endsWith(".compact"))) {
  addFile(join(tables, name), basename(name, ".compact"), ".compact");
}

rmSync(TARBALLS, { recursive: true, force: true });
pack(folder);
packCommand(binary);

/** Node.js reads the file itself, and browsers import it as a module. */
function addFile(source, name, extension) {
  const bytes = readFileSync(source);
  const packed = gzipSync(bytes, { level: 9 }).toString("base64");
  writeFileSync(join(dist, "files", name + extension), bytes);
  writeFileSync(join(dist, "files", `${name}.packed.js`), `export default "${packed}";\n`);
}
