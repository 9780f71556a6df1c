/** The released build, from this repository's history. It is built once, into the cache. */
import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";

export const VERSION_1 = "fa225e40d6144092f1aab7fd9e09f1d3916f03f8";

const CACHE = resolve(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "kubegraft");
export const RELEASED = join(CACHE, `released-${VERSION_1}`);
export const RELEASED_CLI = join(RELEASED, "dist/cli.js");

/** A shallow clone or a tarball lacks the commit. */
export const hasReleased = () =>
  existsSync(RELEASED_CLI) || spawnSync("git", ["cat-file", "-e", VERSION_1]).status === 0;

export function buildReleased() {
  if (existsSync(RELEASED_CLI)) return;
  mkdirSync(CACHE, { recursive: true });
  const cwd = mkdtempSync(`${RELEASED}-`);
  try {
    execFileSync("git", ["archive", "--output", join(cwd, "source.tar"), VERSION_1]);
    execFileSync("tar", ["-xf", "source.tar"], { cwd });
    execFileSync("npm", ["ci", "--ignore-scripts", "--include=dev", "--no-audit", "--no-fund"], { cwd });
    execFileSync("npm", ["run", "build"], { cwd });
    rmSync(RELEASED, { recursive: true, force: true });
    renameSync(cwd, RELEASED);
  } finally {
    rmSync(cwd, { recursive: true, force: true });
  }
}
