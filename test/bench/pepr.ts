/** Beside Pepr, which is installed into the cache for the measures that need it. */
import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { installCrd } from "../../infra/sandbox/sandbox.js";
import { NAMESPACE } from "../../shared/kube/objects.js";
import { namespace } from "../support/objects.js";
import { CLI } from "../support/spawn.js";
import {
  AS_IN_THE_IMAGE,
  alternate,
  median,
  peakMegabytes,
  range,
  row,
  spreadOfRatios,
  until,
} from "./rig.js";
import { bareApplies, rate, TARGETS } from "./throughput.js";
import { nameOf, prepare } from "./workloads.js";

const VERSION = "1.1.4";
const PREFIX = join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), `kubegraft/pepr-${VERSION}`);
const PEPR_PACKAGE = join(PREFIX, "node_modules/pepr");

const schema = { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } };
const STORES = {
  apiVersion: "apiextensions.k8s.io/v1",
  kind: "CustomResourceDefinition",
  metadata: { name: "peprstores.pepr.dev" },
  spec: {
    group: "pepr.dev",
    scope: "Namespaced",
    names: { kind: "PeprStore", plural: "peprstores" },
    versions: [{ name: "v1", served: true, storage: true, schema }],
  },
};

/** What a Pepr module needs in its environment, or `undefined` if it cannot run. */
export async function peprFor(cluster, title) {
  if (Number.parseInt(process.versions.node, 10) < 22)
    return row(title, "not measured: Pepr needs Node 22 or later");
  if (!existsSync(PEPR_PACKAGE))
    execFileSync("npm", [
      "install",
      "--prefix",
      PREFIX,
      "--ignore-scripts",
      "--omit=peer",
      `pepr@${VERSION}`,
    ]);
  await Promise.all([installCrd(cluster.client, STORES), cluster.apply(namespace("pepr-system"))]);
  return { PEPR_PACKAGE };
}

/** Namespaces that have the label and no longer match, spread evenly among the others. */
const leavers = (count, labels) =>
  range(count).map((index) => namespace(`${nameOf(Math.floor((index * TARGETS) / count))}-left`, { labels }));

/** A fresh process of each, timed to the last write: Pepr from its first callback, and ours from before its list. */
export async function besidePepr(cluster) {
  const pepr = await peprFor(cluster, "label namespaces");
  if (!pepr) return;
  await prepare(cluster, "namespace-metadata", TARGETS);
  const labelling = (removals, manager, args, env, begins) => async () => {
    await bareApplies(cluster, "namespace-metadata");
    await cluster.applyAll(leavers(removals, { bench: "left" }));
    for (const each of leavers(removals, { cost: "wrong" })) await cluster.apply(each, manager);
    const seen = [];
    const stop = await cluster.observe({ ...NAMESPACE, metadataOnly: true }, ({ metadata }) => {
      if (metadata.labels?.cost !== "wrong") seen.push(performance.now());
    });
    const running = cluster.node(args, env);
    await running.prints(begins);
    const start = performance.now();
    await until("the labels", () => {
      if (running.ended) throw new Error(running.stderr + running.stdout.slice(-2000));
      return seen.length >= TARGETS + removals;
    });
    const peak = peakMegabytes(running);
    stop();
    await running.kill();
    return { took: seen.at(-1) - start, peak };
  };
  for (const removals of [0, 20]) {
    const runs = await alternate([
      labelling(
        removals,
        "pepr",
        ["test/bench/peers/pepr.cjs"],
        { ...pepr, PEPR_WATCH_MODE: "true" },
        /reconciling/,
      ),
      labelling(removals, "kubegraft-namespace-metadata", [CLI, "run"], AS_IN_THE_IMAGE, /watching for/),
    ]);
    const [theirs, ours] = runs.map((each) => ({
      took: each.map(({ took }) => took),
      peak: each.map(({ peak }) => peak),
    }));
    const title = `label namespaces${removals ? `, while ${removals} lose the label` : ""}`;
    row(title, rate(ours.took), `Pepr ${rate(theirs.took)}`, spreadOfRatios(theirs.took, ours.took));
    row(
      "its peak RSS",
      `${median(ours.peak)} MB`,
      `Pepr ${median(theirs.peak)} MB`,
      spreadOfRatios(ours.peak, theirs.peak),
    );
  }
}
