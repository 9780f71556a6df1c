/** What keeps us from setting a value. */

import { type Fields, isRecord } from "../../support/json.js";
import { ancestorsOf, formatPath, itemsNamed, type Path, valueAt } from "../paths.js";
import { matchesIn } from "../patterns.js";
import type { Leaf } from "../schema/leaves.js";
import { isZero } from "../schema/spelling.js";
import { displacedAt } from "./displaced.js";
import type { Draft } from "./draft.js";

/** It warns where it answers no, and throws where a peer wants another value. `holders` have the `current` value. */
export function maySet(draft: Draft, leaf: Leaf, current: unknown, holders: string[]): boolean {
  const { path } = leaf;
  const obstacle = obstacleTo(draft, leaf, current, holders);
  if (obstacle) {
    draft.unmet = `${formatPath(path)} ${obstacle}`;
    draft.warnings.push(draft.unmet);
  }
  // A peer's default gives way to a value, but its members would be lost with the list.
  if (obstacle || draft.yields(path, holders, { unowned: typeof current === "object" })) return false;
  if (holders.length > 0 && typeof current === "object" && !isZero(current)) {
    draft.warnings.push(
      `${formatPath(path)} is one value, so that of ${holders.join(", ")} is replaced whole; to join it, put it under add`,
    );
  }
  return true;
}

function obstacleTo(
  draft: Draft,
  { path, value }: Leaf,
  current: unknown,
  holders: string[],
): string | undefined {
  if (!draft.circumstances.isNew && isRepeated(draft.live, path))
    return "is left as it is, since several items of its list have that key";
  const inTheWay = excludedBy(draft, path).find((other) => isStaying(draft, other));
  if (inTheWay)
    return `is not set, since it cannot stand beside ${inTheWay.at(-1)}, and every apply of its owner would then fail`;
  if (holders.length > 0 && isRecord(value) && !isRecord(current))
    return `is left to ${holders.join(", ")}, since it is no map to put keys in`;
  return undefined;
}

function isStaying(draft: Draft, path: Path): boolean {
  const returns = draft.intent.onRelease === "restore" && displacedAt(draft, path) !== undefined;
  const ours = !returns && ((draft.owns(path) && draft.othersAt(path).length === 0) || draft.isNoted(path));
  const retired = draft.intent.retire?.some((pattern) => matchesIn(draft.live, { path }, pattern));
  return valueAt(draft.live, path) !== undefined && !ours && !retired;
}

/** An update can store two variables of one name. The server then tracks neither on its own. */
function isRepeated(live: Fields, path: Path): boolean {
  return path.some((step, depth) => {
    const list = typeof step === "object" && valueAt(live, path.slice(0, depth));
    return typeof step === "object" && Array.isArray(list) && itemsNamed(list, step).length > 1;
  });
}

/** The fields that cannot stand beside the one at `path`, or beside one around it. */
export function excludedBy({ shape }: Draft, path: Path): Path[] {
  return ancestorsOf(path).flatMap((parent) => {
    const { oneOf = [] } = shape.at(parent);
    const field = path[parent.length];
    const isOne = typeof field === "string" && oneOf.includes(field);
    return isOne ? oneOf.filter((key) => key !== field).map((key) => [...parent, key]) : [];
  });
}
