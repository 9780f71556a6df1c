/** A rule with no code, which acts as an account that has only the roles of `kubegraft rbac -f`. */

import { graftCrd } from "../../../functions/graft/crd.js";
import { graft } from "../../../functions/graft/index.js";
import type { KubeObject } from "../../../shared/kube/objects.js";
import { GRAFT } from "../../../shared/kube/objects.js";
import { ruleSetOf } from "../../../shared/rulesets/grafts.js";
import { grantsOfAccount } from "../../../shared/rulesets/grants.js";
import { installCrd } from "../../sandbox/sandbox.js";
import { accountManifests } from "../roles.js";
import { deployment, namespace, type Scene, type Stage } from "./scene.js";

const target = { apiVersion: "apps/v1", kind: "Deployment", namespace: "team-search", name: "indexer" };

const teamLabels = {
  apiVersion: GRAFT.apiVersion,
  kind: GRAFT.kind,
  metadata: { namespace: target.namespace, name: "team-labels" },
  spec: {
    match: { kinds: [{ apiVersion: target.apiVersion, kind: target.kind }] },
    set: { metadata: { labels: { team: `\${object.metadata.namespace.replace('team-', '')}` } } },
    defaults: { metadata: { labels: { tier: "bronze" } } },
  },
};

export const graftScene: Scene = {
  title: graft.name,
  story: "A team's own rule, with no code, sets one label. Its default for tier gives way to Argo CD's.",
  target,
  async setUp({ client, apply, configure }) {
    await installCrd(client, graftCrd());
    await apply("platform-team", namespace(target.namespace));
    const indexer = deployment(target, { name: "indexer", image: "example.com/indexer:1" });
    await apply("argocd-controller", {
      ...indexer,
      metadata: { ...indexer.metadata, labels: { tier: "gold" } },
    });
    await grant(apply, teamLabels);
    await configure({ graft: {} });
  },
  change: ({ apply }) => apply("search-team", teamLabels),
  expected: () => ({ "metadata.labels.team": "search" }),
};

export async function grant(apply: Stage["apply"], object: KubeObject): Promise<void> {
  const section = await ruleSetOf({ definition: graft, mode: "enforce" }, object, {
    home: "kubegraft-system",
    served: async () => undefined,
    now: Date.now,
  });
  for (const role of accountManifests([{ ...section, grants: grantsOfAccount(section) }]))
    await apply("platform-team", role);
}
