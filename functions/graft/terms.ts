/** Whether a Graft also runs at admission, and with which of its rules. */

import { admittedKinds, isAmong, obstacleToAdmitting } from "../../shared/admission/settings.js";
import { withBudget } from "../../shared/cel/budget.js";
import { rollsPods } from "../../shared/kube/health.js";
import type { KubeObject } from "../../shared/kube/objects.js";
import { type Kind, sameKind } from "../../shared/kube/objects.js";
import type { Compiled, GraftContext } from "../../shared/rules/definition.js";
import { type Pacing, pacingOf } from "../../shared/rules/pacing.js";
import type { Rule } from "../../shared/rules/rule.js";
import { unlessOff } from "../../shared/rules/terms.js";
import { SpecError } from "../../shared/support/errors.js";
import { fieldOf } from "../../shared/support/json.js";
import type { Program } from "./language/program.js";
import { type Spec, TERMS } from "./language/spec.js";
import { holds } from "./language/text.js";
import { scopeFor } from "./variables.js";

type At = NonNullable<Spec["at"]>;

/** A Graft that does not say is at `both` if it changes a kind that the webhook sees. */
export function atOf(spec: unknown, changed: readonly Kind[], { settings }: GraftContext): At {
  const isSeen = changed.some((kind) => isAmong(admittedKinds(settings), kind));
  return TERMS.at.safeParse(fieldOf(spec, "at")).data ?? (isSeen ? "both" : "reconcile");
}

/** What a Graft with `at: both` or `at: admission` has beside its rules, or in their place. Throws a `SpecError`. */
export function admitting(
  { spec, kinds: matched, changesBySecret }: Program,
  rules: Rule[],
  { settings }: GraftContext,
): Partial<Compiled> {
  const only = spec.at === "admission";
  const kinds = spec.at ? matched : matched.filter((kind) => isAmong(admittedKinds(settings), kind));
  const obstacle = changesBySecret ? BY_SECRET : obstacleToAdmitting(kinds, settings);
  if (obstacle && only) throw new SpecError(["spec", "at"], `is admission, and ${obstacle}`);
  const admitted = rules.filter(
    ({ target }) => !changesBySecret && kinds.some((kind) => sameKind(kind, target)),
  );
  return { admission: { rules: admitted, only, obstacle }, ...(only && { rules: [], footprints: [] }) };
}

const BY_SECRET =
  "the webhook never answers with a Secret's data; to give a pod a Secret's value, set a secretKeyRef";

const STEPS = 100_000;

/** A Graft's `rollout`. With no `program` the Graft is invalid elsewhere, and only its workloads are paced. */
export function pacingIn(spec: unknown, program: Program | undefined): Pacing | undefined {
  const keys = unlessOff(TERMS.rollout.safeParse(fieldOf(spec, "rollout")).data);
  const expression = program?.healthy;
  if (!keys || !expression) return keys && pacingOf(keys);

  // An object that has no status yet makes most expressions fail, and is not healthy.
  function judge(object: KubeObject): boolean {
    try {
      return withBudget(STEPS, () =>
        holds(expression, scopeFor({ variables: new Map(), secret: true }, object)),
      );
    } catch (error) {
      if (error instanceof SpecError) return false;
      throw error;
    }
  }
  return { ...pacingOf(keys), healthy: { kinds: program.kinds.filter((kind) => !rollsPods(kind)), judge } };
}
