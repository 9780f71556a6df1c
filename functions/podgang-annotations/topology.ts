import type { Path } from "../../shared/merge/paths.js";
import type { PodCliqueSetV1Alpha1, PodGangV1Alpha1 } from "./kinds.generated.js";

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
