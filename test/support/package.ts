import { execFileSync } from "node:child_process";
import { cpSync, existsSync } from "node:fs";
import { join } from "node:path";
import { run } from "./process.js";
import { scratchFile, scratchFolder } from "./scratch.js";

export async function npm(args, cwd) {
  const result = await run("npm", [...args, "--prefer-offline", "--no-audit", "--no-fund"], { cwd });
  if (result.code !== 0) throw new Error(`npm ${args.join(" ")} failed:\n${result.stderr}`);
  return result;
}

/** The tarball of the build under test. Packing must not build again, since other tests are running it. */
export async function packedTarball() {
  const [copy, destination] = [scratchFolder(), scratchFolder()];
  const { prepare: _, ...scripts } = JSON.parse(execFileSync("npm", ["pkg", "get", "scripts"]).toString());
  const manifest = (await import("../../package.json")).default;
  for (const path of [...manifest.files, "README.md", "LICENSE"])
    cpSync(path, join(copy, path), { recursive: true });
  scratchFile("package.json", { ...manifest, scripts }, copy);
  const { stdout } = await npm(["pack", "--pack-destination", destination], copy);
  return join(destination, stdout.trim().split("\n").at(-1));
}

/** A git repository with the working tree's source in it, and nothing built. */
export function gitUrl() {
  const repository = scratchFolder();
  const files = execFileSync("git", ["ls-files", "-z", "--cached", "--others", "--exclude-standard"])
    .toString()
    .split("\0");
  for (const file of files.filter(existsSync)) cpSync(file, join(repository, file));
  const git = (...args) =>
    execFileSync("git", ["-c", "user.name=test", "-c", "user.email=test@example.com", ...args], {
      cwd: repository,
    });
  git("init", "--quiet");
  git("add", "--all");
  git("commit", "--quiet", "--no-gpg-sign", "--message", "Source under test");
  return `git+file://${repository}`;
}

/** A user's project, outside the checkout, with the package installed. */
export async function projectWith(...packages) {
  const project = scratchFolder();
  scratchFile("package.json", { name: "user-project", private: true, type: "module" }, project);
  await npm(["install", ...packages], project);
  return project;
}
