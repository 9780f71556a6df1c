import { join } from "node:path";
import { expect, it } from "vitest";
import { gitUrl, packedTarball, projectWith } from "../support/package.js";
import { run } from "../support/process.js";

it.each([
  ["an npm pack tarball", packedTarball],
  ["a git URL", gitUrl],
])("runs the demo when installed from %s", { timeout: 300_000 }, async (_, source) => {
  const project = await projectWith(await source());
  const { code, stdout } = await run(join(project, "node_modules/.bin/kubegraft"), ["demo"], {
    cwd: project,
  });
  for (const name of ["namespace-metadata", "workload-config", "podgang-annotations", "tls-config", "graft"])
    expect(stdout).toContain(`\n${name} on `);
  expect(stdout).toContain("The bad value reached only canary, and was taken back");
  expect(stdout).toMatch(/survived metadata\.finalizers.*LOST +metadata\.finalizers/s);
  expect(code).toBe(0);
});
