// Makes the tarballs in dist/npm. Run alone, it packs only the command for this platform:
//
//   node js/tools/packages.mjs BINARY

import { execFileSync } from "node:child_process";
import { chmodSync, copyFileSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

/** Those for which .github/workflows/release.yml builds the command. */
export const PLATFORMS = ["linux-x64", "linux-arm64", "darwin-arm64", "win32-x64"];

const root = fileURLToPath(new URL("../..", import.meta.url));
const isWindows = process.platform === "win32";
export const TARBALLS = join(root, "dist/npm");

/** A new folder with this manifest and the licences. */
export function newPackage(manifest) {
  const folder = join(root, "target/npm", manifest.name);
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, "package.json"), `${JSON.stringify(manifest, null, 2)}\n`);
  for (const name of ["LICENSE-MIT", "LICENSE-APACHE", "NOTICE"]) copyFileSync(join(root, name), join(folder, name));
  return folder;
}

export function pack(folder) {
  mkdirSync(TARBALLS, { recursive: true });
  const options = { cwd: folder, stdio: "inherit", shell: isWindows };
  execFileSync("npm", ["pack", "--silent", "--pack-destination", "../../../dist/npm"], options);
}

/** npm installs the one of these packages that suits the machine, so no script has to choose or download. */
export function packCommand(binary) {
  const { version, license } = JSON.parse(readFileSync(join(root, "js/package.json"), "utf8"));
  const folder = newPackage({
    name: `tokwise-${process.platform}-${process.arch}`,
    version,
    description: "The native command of the package tokwise",
    license,
    os: [process.platform],
    cpu: [process.arch],
    ...(process.platform === "linux" && { libc: ["glibc"] }),
    preferUnplugged: true,
  });
  const command = join(folder, isWindows ? "tokwise.exe" : "tokwise");
  copyFileSync(binary, command);
  chmodSync(command, 0o755);
  pack(folder);
}

if (process.argv[1] === fileURLToPath(import.meta.url)) packCommand(process.argv[2]);
