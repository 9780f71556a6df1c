import { existsSync } from "node:fs";
import { join } from "node:path";
import { launchSandbox } from "../../sandbox/sandbox.js";
import { simulateRollouts } from "../../sandbox/simulated-rollouts.js";
import { playDemo } from "../demo/demo.js";
import { untilStopped } from "../exit.js";

const progress = (line: string) => console.error(line);

export async function sandbox(options: { simulateRollouts?: boolean }): Promise<void> {
  const { plane, client, binaries } = await launchSandbox({ progress });
  const simulation = new AbortController();
  if (options.simulateRollouts) void simulateRollouts(client, simulation.signal);
  const stopped = untilStopped().then(() => true);
  console.log(`export KUBECONFIG=${plane.kubeconfig}`);
  progress(
    `The API server is at ${plane.server}. Paste that line in another terminal; Ctrl-C here removes it all.`,
  );
  if (existsSync(join(binaries, "kubectl"))) progress(`If you need kubectl, one is in ${binaries}`);
  const asked = await Promise.race([stopped, plane.ended()]);
  simulation.abort();
  await plane.stop();
  if (!asked) throw new Error("the sandbox's etcd or kube-apiserver stopped by itself");
}

export async function demo(): Promise<void> {
  const { plane, client } = await launchSandbox({ progress });
  try {
    process.exitCode = (await playDemo({ client, plane })) ? 0 : 1;
  } finally {
    await plane.stop();
  }
}
