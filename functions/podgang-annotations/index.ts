import * as z from "zod/mini";
import { ANNOTATIONS, LABELS, objectName } from "../../shared/kube/metadata-keys.js";
import { keyGlobs, mirrored } from "../../shared/kube/mirror.js";
import type { Kind } from "../../shared/kube/objects.js";
import { ownedPaths } from "../../shared/merge/ownership/ownership.js";
import type { Path } from "../../shared/merge/paths.js";
import { defineFunction } from "../../shared/rules/definition.js";
import { OWNER_REFERENCES, parentSource, readParent } from "../../shared/rules/parents.js";
import { defineRule } from "../../shared/rules/rule.js";
import { sameValue } from "../../shared/support/json.js";
import type { PodCliqueSetV1Alpha1, PodGangV1Alpha1 } from "./kinds.generated.js";

const POD_CLIQUE_SET: Kind<PodCliqueSetV1Alpha1> = {
  apiVersion: "grove.io/v1alpha1",
  kind: "PodCliqueSet",
  resource: "podcliquesets",
  namespaced: true,
};
const POD_GANG: Kind<PodGangV1Alpha1> = {
  apiVersion: "scheduler.grove.io/v1alpha1",
  kind: "PodGang",
  resource: "podgangs",
  namespaced: true,
};

const TOPOLOGY_NAME = "grove.io/topology-name";
const GROVE_KEYS = "grove.io/*";
const GROVE_LABELS = [
  "app.kubernetes.io/part-of",
  "app.kubernetes.io/component",
  "app.kubernetes.io/managed-by",
];

/** Mirrors a PodCliqueSet's annotations, and optionally its labels, to the PodGangs that it controls. */
export const podgangAnnotations = defineFunction({
  name: "podgang-annotations",
  settings: z.object({
    include: z._default(keyGlobs, ["*"]),
    exclude: z._default(keyGlobs, []),
    labels: z._default(z.boolean(), false),
    topologyAware: z._default(z.boolean(), false),
    defaultTopologyName: z.optional(objectName),
  }),
  rules({ include, exclude, labels, topologyAware, defaultTopologyName }, { fieldManager }) {
    const sets = parentSource(POD_CLIQUE_SET, [
      ANNOTATIONS,
      ...(labels ? [LABELS] : []),
      ...(topologyAware ? SET_TOPOLOGY : []),
    ]);
    const filters = {
      annotations: { include, exclude: [...exclude, GROVE_KEYS] },
      labels: labels ? { include, exclude: [...exclude, GROVE_KEYS, ...GROVE_LABELS] } : undefined,
    };
    return [
      defineRule<PodGangV1Alpha1>({
        target: { ...POD_GANG, reads: [OWNER_REFERENCES, ...(topologyAware ? GANG_TOPOLOGY : [])] },
        sources: [sets],
        covers: [ANNOTATIONS, LABELS],
        async want(gang, read) {
          const set = await readParent(sets, gang, read);
          const metadata = mirrored(set?.metadata ?? {}, filters);
          // When not topology-aware, whatever is there stays, even a name that we computed earlier.
          const ours = ownedPaths(gang, fieldManager).some((path) =>
            sameValue(path, [...ANNOTATIONS, TOPOLOGY_NAME]),
          );
          const kept = ours ? gang.metadata.annotations?.[TOPOLOGY_NAME] : undefined;
          const computed =
            set && isConstrained(gang) ? (topologyNameOf(set) ?? defaultTopologyName) : undefined;
          const topology = topologyAware ? computed : kept;
          if (topology) metadata.annotations[TOPOLOGY_NAME] = topology;
          return { fields: { metadata } };
        },
      }),
    ];
  },
});

const constraintsAt = (...places: Path[]): Path[] =>
  places.map((place) => ["spec", ...place, "topologyConstraint"]);

export const SET_TOPOLOGY = constraintsAt(
  ["template"],
  ["template", "podCliqueScalingGroups", "*"],
  ["template", "cliques", "*"],
);
export const GANG_TOPOLOGY = constraintsAt([], ["podgroups", "*"], ["topologyConstraintGroupConfigs", "*"]);

/** The first name in the set's template, then its scaling groups, then its cliques. */
export function topologyNameOf({ spec }: Pick<PodCliqueSetV1Alpha1, "spec">): string | undefined {
  const template = spec?.template;
  return [template, ...(template?.podCliqueScalingGroups ?? []), ...(template?.cliques ?? [])]
    .map((part) => part?.topologyConstraint?.topologyName)
    .find(Boolean);
}

export function isConstrained({ spec }: Pick<PodGangV1Alpha1, "spec">): boolean {
  const parts = [spec, ...(spec?.podgroups ?? []), ...(spec?.topologyConstraintGroupConfigs ?? [])];
  return parts.some((part) => part?.topologyConstraint !== undefined);
}
