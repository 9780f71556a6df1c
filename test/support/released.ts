/** The released builds, from this repository's history. Each is built once, into the cache. */
import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";

export const CACHE = resolve(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "kubegraft");

function release(version, commit) {
  const folder = join(CACHE, `released-${commit}`);
  return { version, commit, folder, cli: join(folder, "dist/cli.js") };
}

export const VERSION_1 = release(1, "fa225e40d6144092f1aab7fd9e09f1d3916f03f8");
export const VERSION_2 = release(2, "dc42da7661e148f0729f4bb05dcf221209e5bdfc");
export const VERSION_3 = release(3, "ab727e8b239c6a67e5039aea6c9521aad0a46811");
export const RELEASES = [VERSION_1, VERSION_2, VERSION_3];

/** A shallow clone or a tarball lacks the commits. */
export const hasReleases = () =>
  RELEASES.every(
    ({ cli, commit }) => existsSync(cli) || spawnSync("git", ["cat-file", "-e", commit]).status === 0,
  );

export function buildRelease({ commit, folder, cli }) {
  if (existsSync(cli)) return;
  mkdirSync(CACHE, { recursive: true });
  const cwd = mkdtempSync(`${folder}-`);
  try {
    execFileSync("git", ["archive", "--output", join(cwd, "source.tar"), commit]);
    execFileSync("tar", ["-xf", "source.tar"], { cwd });
    execFileSync("npm", ["ci", "--ignore-scripts", "--include=dev", "--no-audit", "--no-fund"], { cwd });
    execFileSync("npm", ["run", "build"], { cwd });
    // Another test file may have built it meanwhile, and may be running it.
    if (!existsSync(cli)) renameSync(cwd, folder);
  } finally {
    rmSync(cwd, { recursive: true, force: true });
  }
}
