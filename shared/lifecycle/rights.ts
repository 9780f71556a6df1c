/** Finds out, by trying, what a Graft's account may do. */

import pLimit from "p-limit";
import { type Result, resultOfError, wholeKind } from "../engine/report/report.js";
import type { Collection, KubeClient } from "../kube/client.js";
import { isTransient } from "../kube/errors.js";
import { retrying } from "../kube/retry.js";
import { WORKLOADS } from "../kube/workloads.js";
import type { Footprint } from "../rules/definition.js";
import type { Rule } from "../rules/rule.js";
import { collectionsOf, collectionsWatchedBy, restartsPods, watchIdOf } from "../rules/scope.js";
import type { RuleSet } from "../rulesets/rule-set.js";

/** A result for each collection that cannot be listed and watched. Without that, a change there would go unseen. */
export async function readingFaults(client: KubeClient, rules: readonly Rule[]): Promise<Result[]> {
  const collections = [...collectionsWatchedBy(rules).values()].map((each) => ({
    ...each,
    metadataOnly: true,
  }));
  const distinct = new Map(collections.map((collection) => [watchIdOf(collection), collection]));
  const faults = await pLimit(8).map(distinct.values(), (collection) =>
    retrying(() => tryToFollow(client, collection)).then(
      () => [],
      (error: unknown) => [resultOfError(wholeKind(collection), error)],
    ),
  );
  return faults.flat();
}

async function tryToFollow(client: KubeClient, collection: Collection): Promise<void> {
  const { resourceVersion } = await client.cachedPage(collection, 1);
  const aborter = new AbortController();
  const opened = () => aborter.abort();
  await client
    .watch(collection, { resourceVersion, seconds: 1, signal: aborter.signal, opened })
    .next()
    .catch((error: unknown) => {
      if (!aborter.signal.aborted) throw error;
    });
}

export async function listable(client: KubeClient, footprints: readonly Footprint[]): Promise<Footprint[]> {
  const found = await pLimit(8).map(footprints, async ({ apiVersion, kind, namespace, names }) => {
    try {
      for (const collection of collectionsOf({ apiVersion, kind, namespace, name: names, reads: [] }))
        await retrying(() => client.cachedPage(collection, 1));
      return true;
    } catch (error) {
      if (isTransient(error)) throw error;
      return false;
    }
  });
  return footprints.filter((_, index) => found[index]);
}

/** The verbs on pods that the Graft's rollout needs and its account lacks. One namespace stands for all. */
export async function lackingRightsOnPods(client: KubeClient, { rollout, rules }: RuleSet): Promise<string> {
  const rule = rollout && rules.find(restartsPods);
  if (!rule) return "";
  const verbs = ["list", "create"];
  const answers = await Promise.all(
    verbs.map((verb) =>
      client.may(verb, WORKLOADS.Pod, { namespace: rule.target.namespace }).catch(() => true),
    ),
  );
  return verbs.filter((_, index) => !answers[index]).join(" or ");
}
