import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { expect, it } from "vitest";
import { run } from "../support/process.js";
import { scratchFile, scratchFolder } from "../support/scratch.js";

it.each([
  ["shared/merge/a.ts", "../../functions/index.js", false],
  ["shared/merge/a.ts", "../../infra/cli/main.js", false],
  ["functions/one/a.ts", "../two/index.js", false],
  ["functions/one/a.ts", "../../infra/cli/main.js", false],
  ["functions/index.ts", "../infra/cli/main.js", false],
  ["functions/one/a.ts", "../../shared/merge/paths.js", true],
  ["infra/cli/a.ts", "../../functions/index.js", true],
])("lints %s importing %s (allowed: %s)", async (file, imported, allowed) => {
  const cwd = scratchFolder();
  scratchFile(
    "biome.json",
    { ...JSON.parse(readFileSync("biome.json", "utf8")), vcs: { enabled: false } },
    cwd,
  );
  scratchFile(file, `export { a } from "${imported}";\n`, cwd);
  const { code, stderr } = await run(resolve("node_modules/.bin/biome"), ["lint", file], { cwd });
  expect([code === 0, stderr.includes("noRestrictedImports")]).toEqual([allowed, !allowed]);
});
