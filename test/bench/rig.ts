/** What every measure needs: a cluster, the built product, rounds, and the table. */
import { readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { launchSandbox } from "../../infra/sandbox/sandbox.js";
import { waitFor } from "../../infra/sandbox/waiting.js";
import { adminOf } from "../support/admin.js";
import { kubeconfigFor } from "../support/objects.js";
import { FaultProxy } from "../support/proxy.js";
import { CLI, launch } from "../support/spawn.js";

export const ROUNDS = Number(process.env.KUBEGRAFT_BENCH_ROUNDS ?? 5);
/** For the measures whose rounds are short and noisy. */
export const MANY_ROUNDS = 3 * ROUNDS;
/** As many as `run` has in flight for a sweep. */
export const IN_FLIGHT = 64;
export const AS_IN_THE_IMAGE = { NODE_OPTIONS: "--max-semi-space-size=8" };
export const PAUSED = { annotations: { "kubegraft.dev/paused": "true" } };

export const quantile = (values, q) =>
  values.toSorted((a, b) => a - b)[Math.min(values.length - 1, Math.floor(values.length * q))];
export const median = (values) => quantile(values, 0.5);
export const range = (count, from = 0) => Array.from({ length: count - from }, (_, index) => from + index);
export const until = (what, condition) => waitFor(what, condition, 600_000);
export const row = (...cells) => console.log(`| ${cells.join(" | ")} |`);
export const ms = (value) => `${value.toFixed(1)} ms`;
export const times = (ratio) => `${ratio.toFixed(2)}x`;

/** The median of the rounds' own ratios, and their spread. */
export function spreadOfRatios(above, below) {
  const ratios = ratiosOf(above, below);
  return `${times(median(ratios))} (${times(Math.min(...ratios))} to ${times(Math.max(...ratios))})`;
}

/** The CPU time of all its threads. Linux counts it in ticks of 10 ms. */
export function cpuMs({ pid }) {
  const fields = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ")[1].split(" ");
  return 10 * (Number(fields[11]) + Number(fields[12]));
}

/** Linux's own high-water mark. */
export const peakMegabytes = ({ pid }) =>
  Math.round((/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1] * 1024) / 1e6);

export async function timed(work) {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

/** Runs the contenders in turn, round after round, and gives each one's results. */
export async function alternate(contenders, rounds = ROUNDS) {
  const results = contenders.map(() => []);
  for (const round of range(rounds)) {
    for (const [index, contender] of contenders.entries()) results[index].push(await contender(round));
  }
  return results;
}

/** Each round's own ratio, so that drift over the run cancels. */
export const ratiosOf = (above, below) => above.map((value, round) => value / below[round]);
export const ratioOf = (above, below) => median(ratiosOf(above, below));

const children = new Set();
process.on("exit", () => {
  for (const child of children) child.kill();
});

const UNSET = {
  KUBEGRAFT_CONFIG_FILE: "",
  KUBEGRAFT_CONFIG_MAP: "",
  OTEL_EXPORTER_OTLP_ENDPOINT: "",
  // It slows every start of Node 20, the baseline's too, which would flatter a cold start.
  NODE_EXTRA_CA_CERTS: undefined,
};

export function spawn(program, args, env) {
  const child = launch(program, args, { env: { ...UNSET, ...env } });
  children.add(child);
  void child.exited.then(() => children.delete(child));
  return child;
}

export async function startCluster() {
  const sandbox = await launchSandbox();
  const { plane, client } = sandbox;
  const cluster = {
    ...sandbox,
    ...adminOf(client),
    file(name, content) {
      const path = join(dirname(plane.kubeconfig), name);
      writeFileSync(path, content);
      return path;
    },
    /** What a peer needs to reach the API server, and `more`, for its environment. */
    access: (more) =>
      JSON.stringify({ server: plane.server, token: plane.token, caFile: plane.caFile, ...more }),
    node: (args, env) => spawn(process.execPath, args, { KUBECONFIG: plane.kubeconfig, ...env }),
    /** A command that serves on a free port. `metric` sums the series that start with a name. */
    async serving(args, env, program = CLI) {
      const running = cluster.node([program, ...args, "--port", "0"], env);
      const [, url] = await running.prints(/"url":"([^"]+)"/);
      const metric = async (name) =>
        (await (await fetch(`${url}/metrics`)).text())
          .split("\n")
          .filter((line) => new RegExp(`^kubegraft_${name}`).test(line))
          .reduce((sum, line) => sum + Number(line.split(" ").at(-1)), 0);
      return Object.assign(running, { url, metric });
    },
    /** `run` or `bridge`, once its first sweep is over. */
    async bridge(args = ["run"], env = {}, program = CLI) {
      const running = await cluster.serving(args, env, program);
      running.idle = () => until("an empty queue", async () => (await running.metric("queue_depth")) === 0);
      await until("readiness", async () => (await fetch(`${running.url}/readyz`)).ok);
      await running.idle();
      return running;
    },
    /** A proxy that counts requests. It is never in the path of anything timed. */
    async counting() {
      const proxy = await FaultProxy.start(plane);
      const kubeconfig = cluster.file(
        "counted",
        JSON.stringify(kubeconfigFor(proxy.cluster, { token: plane.token })),
      );
      return Object.assign(proxy, { env: { KUBECONFIG: kubeconfig } });
    },
    /** Calls `seen` with each change from now on, until the returned function is called. */
    async observe(collection, seen) {
      const aborter = new AbortController();
      let { resourceVersion } = await client.page(collection, 1);
      void (async () => {
        // The server drops a watcher that falls behind.
        while (!aborter.signal.aborted)
          for await (const { object } of client.watch(collection, {
            resourceVersion,
            seconds: 3000,
            signal: aborter.signal,
          })) {
            ({ resourceVersion } = object.metadata);
            seen(object);
          }
      })().catch(() => {});
      await sleep(100);
      return () => aborter.abort();
    },
  };
  return cluster;
}

/** Waits until the processes have logged this many writes in all, and the bridge has dealt with their echoes. */
export async function converged(bridge, count, writers = [bridge]) {
  const read = writers.map(() => 0);
  let written = 0;
  await until(`${count} writes`, () => {
    for (const [index, { stderr }] of writers.entries()) {
      const end = stderr.lastIndexOf("\n") + 1;
      written += stderr.slice(read[index], end).match(/"outcome":"(patched|created)"/g)?.length ?? 0;
      read[index] = end;
    }
    return written >= count;
  });
  await bridge.idle();
  for (const writer of writers) writer.stderr = "";
}
