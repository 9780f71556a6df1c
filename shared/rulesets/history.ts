/** A Graft's earlier spec, which an undo goes back to. */

import type { KubeObject } from "../kube/objects.js";
import { SpecError } from "../support/errors.js";
import { type Fields, fieldOf, isRecord, sameValue, tryParseJson } from "../support/json.js";
import type { Finished } from "./finished-specs.js";
import { statusIn } from "./graft-status.js";

export type History = {
  generation: number;
  /** The last generation that finished its rollout. */
  finished?: number;
  /** The rules are those of that generation, or release everything if there is none. */
  isUndone: boolean;
  isDeleted: boolean;
  obstacleToUndo?: string;
};

const specOf = (object: KubeObject): Fields => {
  const spec = fieldOf(object, "spec");
  return isRecord(spec) ? spec : {};
};

export function isUndone(object: KubeObject): boolean {
  const { generation, deletionTimestamp } = object.metadata;
  return !deletionTimestamp && generation !== undefined && statusIn(object).rollout?.undone === generation;
}

/** `undefined` for an object that no cluster has stored. */
export function historyOf(object: KubeObject, finished: Finished | undefined): History | undefined {
  const { generation, deletionTimestamp } = object.metadata;
  if (generation === undefined) return undefined;
  return {
    generation,
    finished: finished?.generation,
    isUndone: isUndone(object),
    isDeleted: Boolean(deletionTimestamp),
    obstacleToUndo: obstacleToUndo(object, finished),
  };
}

/** The generation that is rolling out, if a failed target would go back from it. */
export function unfinishedGenerationOf(history: History | undefined): number | undefined {
  return history && !history.isUndone && !history.obstacleToUndo ? history.generation : undefined;
}

function obstacleToUndo(object: KubeObject, finished: Finished | undefined): string | undefined {
  const unchanged = "its spec has not changed since its last finished rollout";
  if (object.metadata.deletionTimestamp) return "it is being deleted";
  if (finished?.generation === object.metadata.generation) return unchanged;
  if (finished?.isHidden) return undefined;
  if (finished && !finished.spec) return `the spec of generation ${finished.generation} was not recorded`;
  return sameValue(earlierSpecOf(object, finished), specOf(object)) ? unchanged : undefined;
}

/** The way back is paced as the way there was. */
function earlierSpecOf(object: KubeObject, finished: Finished | undefined): Fields {
  const { rollout } = specOf(object);
  const earlier = tryParseJson(finished?.spec ?? "null");
  return isRecord(earlier)
    ? { ...earlier, ...(rollout !== undefined && { rollout }) }
    : specOf(asReleasing(object));
}

export function asReleasing(object: KubeObject): KubeObject {
  return Object.assign({ ...object }, { spec: { ...specOf(object), mode: "release" } });
}

/** The object with the spec that its rules are made from. Throws a `SpecError` if that spec is out of reach. */
export function inForce(object: KubeObject, finished: Finished | undefined): KubeObject {
  if (!isUndone(object) || finished?.generation === object.metadata.generation) return object;
  if (finished && !finished.spec)
    throw new SpecError(
      ["spec"],
      "is undone, and the spec to go back to cannot be read from kubegraft's namespace; edit it, or resume the rollout",
    );
  return Object.assign({ ...object }, { spec: earlierSpecOf(object, finished) });
}

/** The object as an undo, or the end of one, would leave it. */
export function withUndo(object: KubeObject, isOn: boolean): KubeObject {
  const status = statusIn(object);
  const rollout = { ...status.rollout, undone: isOn ? object.metadata.generation : undefined };
  return Object.assign({ ...object }, { status: { ...status, rollout } });
}

/** The present spec, as it is recorded once it has finished its rollout. */
export function asFinished(object: KubeObject): Finished {
  const { rollout: _, ...spec } = specOf(object);
  return { generation: object.metadata.generation, spec: JSON.stringify(spec) };
}

/** An earlier generation may have settled with no record of its spec. An undo must not take that for "none has finished". */
export function asFinishedUnseen(object: KubeObject) {
  const { finished, observedGeneration: generation, conditions } = statusIn(object);
  const isUnseen =
    !finished && conditions?.[0]?.reason === "Settled" && generation !== object.metadata.generation;
  return isUnseen && specOf(object).rollout !== false ? { finished: { generation } } : undefined;
}
