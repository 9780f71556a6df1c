/** The commands of the README and the tutorial, run as they stand, with the output that the pages show. */
import { chmodSync, symlinkSync } from "node:fs";
import { join, resolve } from "node:path";
import { expect, it } from "vitest";
import { blocksOf } from "../support/manual.js";
import { start } from "../support/process.js";
import { scratchFile, scratchFolder } from "../support/scratch.js";
import { CLI } from "../support/spawn.js";
import { available, runs } from "../support/tools.js";

const hasKubectl = available("kubectl", runs("kubectl", "version", "--client"));
const END = "--- the block ended with";

/**
 * Saves each YAML block whose first line names a file, and runs the shell blocks in one shell. The block that installs
 * is left out, and the built command stands in for it. Gives each block's exit code and output, and the text that follows it.
 */
async function follow(page) {
  const cwd = scratchFolder();
  for (const folder of ["docs", "test"]) symlinkSync(resolve(folder), join(cwd, folder));
  const command = `#!/bin/sh\nexec "${process.execPath}" "${CLI}" "$@"\n`;
  chmodSync(scratchFile("node_modules/.bin/kubegraft", command, cwd), 0o755);
  scratchFile("package.json", {}, cwd);

  const steps = [];
  for (const { language, code } of blocksOf(page)) {
    const name = language === "yaml" && /^# (\S+\.yaml)\n/.exec(code)?.[1];
    if (name) scratchFile(name, code, cwd);
    if (language === "sh" && !code.startsWith("npm ci")) steps.push({ commands: code, shown: "" });
    if (language === "text") steps.at(-1).shown = code;
  }
  const script = steps.map(({ commands }) => `${commands}echo "${END} $?"`).join("\n");
  const shell = start("bash", ["-c", `trap 'kill $(jobs -p) 2>/dev/null' EXIT\nexec 2>&1\n${script}`], {
    cwd,
    env: {
      PATH: `${join(cwd, "node_modules/.bin")}:${process.env.PATH}`,
      KUBECONFIG: "/no/such/kubeconfig",
      npm_config_offline: "true",
      NO_COLOR: "1",
    },
  });
  const parts = (await shell.exited).stdout.split(new RegExp(`${END} (\\d+)\\n`));
  return steps.map((step, index) => ({
    ...step,
    printed: parts[2 * index],
    code: Number(parts[2 * index + 1]),
  }));
}

it("invokes the README's function, and previews its Graft, with no cluster", async () => {
  const [invoked, previewed] = await follow("README.md");
  expect([invoked.printed, invoked.code]).toEqual([invoked.shown, 0]);
  expect([previewed.printed, previewed.code]).toEqual([previewed.shown, 1]);
});

it.runIf(hasKubectl)(
  "takes the tutorial's Graft from a test to its release",
  { timeout: 240_000 },
  async () => {
    const steps = await follow("docs/tutorial.md");
    // The last step only stops the programs.
    for (const { commands, printed, shown } of steps.slice(0, -1)) {
      expect.soft(shown, `the page shows the output of ${commands}`).not.toBe("");
      expect.soft(printed, commands).toContain(shown.trimEnd());
    }
    // The preview finds changes, and the bad edit halts.
    expect(steps.filter(({ code }) => code !== 0)).toMatchObject([
      { commands: expect.stringContaining("kubegraft diff"), code: 1 },
      { commands: expect.stringContaining("shipper:broken"), code: 1 },
    ]);
  },
);
