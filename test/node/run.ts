/**
 * `npm run test:node`: runs vitest in the network of a real node, so the tests reach its pods and nothing outside.
 * Its arguments go to vitest. With `--exec`, the rest is another command to run there.
 */

import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { buildRelease, hasReleases, VERSION_3 } from "../support/released.js";
import { releasedImage, sleeperImage, todaysImage } from "./fixture/images.js";
import { missingForNode, startNode } from "./fixture/node.js";
import { installImageTools, installNodeTools, KUBERNETES } from "./fixture/tools.js";

const missing = missingForNode();
if (missing) {
  console.error(`NOTICE: the test node needs ${missing}, so the tests on a real node are SKIPPED.`);
  process.exit(0);
}

installImageTools();
installNodeTools();
const archives = [await sleeperImage(), await todaysImage()];
if (hasReleases()) {
  buildRelease(VERSION_3);
  archives.push(await releasedImage(VERSION_3));
}

const args = process.argv.slice(2);
const command =
  args[0] === "--exec"
    ? args.slice(1)
    : ["npx", "vitest", "run", "--config", "test/node/vitest.config.ts", ...args];
let child;
let interrupted = false;
// The node must be stopped even then, so a signal only ends the command.
for (const signal of ["SIGINT", "SIGTERM"])
  process.on(signal, () => {
    interrupted = true;
    child?.kill(signal);
  });

const node = await startNode(archives);
process.exitCode = 1;
try {
  if (!interrupted) {
    const env = {
      ...process.env,
      PATH: `${join(KUBERNETES, "bin")}:${process.env.PATH}`,
      KUBEGRAFT_TEST_NODE_STATE: node.state,
      KUBEGRAFT_TEST_NODE_PID: String(node.pid),
      KUBEGRAFT_TEST_RUNNER_PID: String(process.pid),
    };
    child = spawn("nsenter", ["--target", String(node.pid), "--net", ...command], { env, stdio: "inherit" });
    process.exitCode = (await once(child, "exit"))[0] ?? 1;
  }
} finally {
  await node.stop();
}
