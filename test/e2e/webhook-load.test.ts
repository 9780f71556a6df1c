/** The webhook under many callers, large reviews and a team's many Grafts. */

import { once } from "node:events";
import { readFileSync } from "node:fs";
import { Agent } from "node:https";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, it, onTestFinished, vi } from "vitest";
import { listen } from "../../infra/hosts/listen.js";
import { reloadingTlsServer } from "../../infra/hosts/tls-server.js";
import { jsonHandler } from "../../shared/events/handler.js";
import { KubeClient } from "../../shared/kube/client.js";
import { GraftStore } from "../../shared/lifecycle/graft-store.js";
import { MIB } from "../../shared/support/files.js";
import { silent } from "../../shared/support/log.js";
import { bodyOf, send } from "../../shared/support/send.js";
import { deploymentWith, onWorkloads, useAdmittingCluster } from "../support/admitting.js";
import { range } from "../support/crowds.js";
import { labelled } from "../support/grafts.js";
import { labelsOf } from "../support/objects.js";

const cluster = useAdmittingCluster();

/** Serves `answer` over TLS, and gives the function that calls it as the API server does, on lasting connections. */
async function serving(answer) {
  const { caFile, keyFile } = cluster.plane;
  const handler = jsonHandler("trial", silent, async (...call) => ({
    status: 200,
    body: await answer(...call),
  }));
  const address = { host: "127.0.0.1", port: 0 };
  const { url, close } = await listen(handler, address, reloadingTlsServer(caFile, keyFile, silent));
  const agent = new Agent({ keepAlive: true, ca: readFileSync(caFile) });
  onTestFinished(close);
  return async (value, signal) =>
    bodyOf(
      await send(new URL(url), {
        method: "POST",
        agent,
        signal,
        body: JSON.stringify(value),
        idleMs: 60_000,
      }),
    );
}

it("parses only a few large reviews at a time, and answers them all", async () => {
  const review = "x".repeat(1.4 * MIB);
  const parsed = { now: 0, most: 0 };
  const call = await serving(async (body) => {
    parsed.most = Math.max(parsed.most, ++parsed.now);
    await sleep(300);
    parsed.now--;
    return body.length;
  });
  expect(await Promise.all(range(24).map(() => call(review)))).toEqual(Array(24).fill(review.length));
  expect(parsed.most * review.length).toBeLessThanOrEqual(12 * MIB);
});

it("tells a function that its caller has gone", async () => {
  const caller = new AbortController();
  let reason;
  const call = await serving(async (_, { arrival: { signal } }) => {
    caller.abort();
    await once(signal, "abort");
    reason = signal.reason.message;
    return {};
  });
  await call({}, caller.signal).catch(() => {});
  await expect.poll(() => reason).toBe("its caller has gone");
});

it("plans nothing and sends no dry run for a caller that has gone", async () => {
  const ns = await cluster.namespace();
  await cluster.install(onWorkloads(ns, undefined, { set: labelled({ ours: "1" }) }));
  const admit = (signal) =>
    cluster.admitter.admit({ operation: "CREATE", userInfo: {}, object: deploymentWith(ns, "web"), signal });
  await expect.poll(async () => (await admit()).patch).not.toEqual([]);
  const tryOut = vi.spyOn(KubeClient.prototype, "tryOut");
  expect([(await admit(AbortSignal.abort())).patch, tryOut.mock.calls]).toEqual([[], []]);
});

it("gives a deploy its Graft, and compiles none of another team's 100", async () => {
  const [ns, noisy] = [await cluster.namespace(), await cluster.namespace()];
  const annotations = Object.fromEntries(
    range(20).map((index) => [`key-${index}`, "${object.metadata.name}"]),
  );
  // Half of them name every namespace, where their account has no rights.
  const theirs = (index) =>
    onWorkloads(noisy, undefined, {
      match: { workloads: "all", ...(index % 2 && { namespaces: {} }) },
      set: { metadata: { annotations } },
    });
  await cluster.applyAll(range(100).map(theirs));
  await cluster.install(onWorkloads(ns, undefined, { set: labelled({ ours: "1" }) }, "wanted"));
  const compile = vi.spyOn(GraftStore.prototype, "compile");
  const deployed = () => cluster.create(deploymentWith(ns, "web"), { dryRun: "All" });
  await expect.poll(async () => labelsOf(await deployed())).toEqual({ ours: "1" });
  expect(new Set(compile.mock.calls.map(([, graft]) => graft.metadata.name))).toEqual(new Set(["wanted"]));
});

it("cuts off no call of 16 callers, whose answers are large", async () => {
  const ns = await cluster.namespace();
  const value = { ours: "x".repeat(20_000) };
  cluster.answer = async () => {
    await sleep(1);
    // Node 20 cuts a call off only while its event loop is busy, as it is under many Grafts.
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 3);
    return { patch: [{ op: "add", path: "/metadata/annotations", value }] };
  };
  let unchanged = 0;
  const caller = async () => {
    for (const _ of range(10))
      if (!(await cluster.create(deploymentWith(ns, "web"), { dryRun: "All" })).metadata.annotations)
        unchanged++;
  };
  await Promise.all(range(16).map(caller));
  expect(unchanged).toBe(0);
});
