import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { request } from "node:http";
import { resolve } from "node:path";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { freePort } from "../../infra/sandbox/waiting.js";
import { frameworkArgs } from "../support/framework.js";
import { refOf } from "../support/objects.js";
import { oneGraft } from "./grafts.js";
import { alternate, MANY_ROUNDS, median, ms, row, spreadOfRatios, timed } from "./rig.js";
import { TARGETS } from "./throughput.js";
import { nameOf, prepare } from "./workloads.js";

const PEERS = resolve("test/bench/peers/empty-function");

/** From starting functions-framework to the end of its first answer, which must match `expected`. */
async function firstAnswer(cluster, name, { body, expected, folder }) {
  const port = await freePort();
  const options = {
    host: "127.0.0.1",
    port,
    method: "POST",
    headers: { "content-type": "application/json" },
  };
  let running;
  let answer;
  const took = await timed(async () => {
    running = cluster.node(frameworkArgs(name, port, { folder }), { BARE_READS: cluster.access() });
    while (!running.stdout.includes("Serving") && !running.ended) await sleep(1);
    answer = await text(
      await new Promise((done, fail) => request(options, done).on("error", fail).end(body)),
    );
  });
  await running.kill();
  if (!expected.test(answer)) throw new Error(`${name} answered ${answer}`);
  return took;
}

/** Each start has real work to do: a wrong target to patch, or a pod. tls-inject goes with tls-config, and graft with propagate. */
export async function coldStart(cluster, names) {
  const review = readFileSync("test/payloads/tls-inject.review.json", "utf8").replace(
    '"ml"',
    `"${nameOf(0)}"`,
  );
  const beside = { "tls-config": ["tls-inject"], propagate: ["graft"] };
  for (const name of names.flatMap((each) => [each, ...(beside[each] ?? [])])) {
    const admits = name === "tls-inject";
    const {
      wrong,
      instance,
      manager = `kubegraft-${name}`,
      undo,
    } = name === "graft"
      ? await oneGraft(cluster)
      : await prepare(cluster, admits ? "tls-config" : name, TARGETS);
    // As its install does, wherever it is deployed.
    execFileSync("npm", ["run", "postinstall"], { cwd: `dist/functions/${name}` });
    const body = admits ? review : JSON.stringify({ targets: [refOf(wrong(0))], instance });
    const [empty, oneRead, ours] = await alternate(
      [
        () => firstAnswer(cluster, "empty", { body, expected: /^{}$/, folder: PEERS }),
        () => firstAnswer(cluster, "one-read", { body, expected: /"kind":"Namespace"/, folder: PEERS }),
        async () => {
          if (!admits) await cluster.apply(wrong(0), manager);
          return firstAnswer(cluster, name, { body, expected: /"outcome":"patched"|"patchType"/ });
        },
      ],
      MANY_ROUNDS,
    );
    await undo?.();
    row(
      `cold start, ${name}`,
      ms(median(ours)),
      `an empty function ${ms(median(empty))}`,
      spreadOfRatios(ours, empty),
      `one bare read ${spreadOfRatios(oneRead, empty)}`,
    );
  }
}
