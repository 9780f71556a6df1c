import { spawnSync } from "node:child_process";

export const runs = (program, ...args) => spawnSync(program, args).status === 0;

/** Whether the tests that need a tool can run. Without it they skip with a notice, except in CI, where they fail. */
export function available(tool, present) {
  if (present) return true;
  if (process.env.KUBEGRAFT_TEST_STRICT)
    throw new Error(`${tool} is missing, and KUBEGRAFT_TEST_STRICT allows no skipping`);
  process.stderr.write(`\nNOTICE: ${tool} is not installed, so the tests that need it are SKIPPED.\n`);
  return false;
}
