import { branchesOf, type Managed, ownedWhole, treesAt } from "./ownership.js";
import {
  type Fields,
  fieldOf,
  type ItemStep,
  identityOf,
  isEmptyMap,
  isFields,
  namesItem,
  type Path,
  valueAt,
} from "./paths.js";

export type Leaf = { path: Path; value: unknown };

/** Splits wanted fields into the units in which the server tracks their ownership on `live`. */
export function wantedLeaves(fields: Fields, live: Managed): Leaf[] {
  return Object.entries(fields).flatMap(([key, value]) => split(value, [key], live));
}

function split(value: unknown, path: Path, live: Managed): Leaf[] {
  if (Array.isArray(value)) return splitList(value, path, live);
  if (!isFields(value) || isEmptyMap(value) || isAtomicMap(path, live)) return [{ path, value }];
  return Object.entries(value).flatMap(([key, child]) =>
    child === undefined ? [] : split(child, [...path, key], live),
  );
}

function isAtomicMap(path: Path, live: Managed): boolean {
  const current = valueAt(live, path);
  return isFields(current) && !isEmptyMap(current) && isAtomic(path, live);
}

/** Whether a map or a list is one value. Labels and annotations never are, even when nobody owns their keys. */
export function isAtomic(path: Path, live: Managed): boolean {
  const ofMetadata =
    path.at(-1) === "metadata" || (path.at(-2) === "metadata" && isFields(valueAt(live, path)));
  return !ofMetadata && ownedWhole(live, path) && !isInSchemalessMap(path, live);
}

/** An apply owns a map itself only where no schema describes it, and there every map merges by key. */
function isInSchemalessMap(path: Path, live: Managed): boolean {
  if (typeof path.at(-2) !== "string" || !isFields(valueAt(live, path))) return false;
  const managedFields = live.metadata.managedFields?.filter(({ operation }) => operation === "Apply");
  return treesAt({ metadata: { managedFields } }, path.slice(0, -1)).some((tree) => Object.hasOwn(tree, "."));
}

function splitList(items: unknown[], path: Path, live: Managed): Leaf[] {
  const known = treesAt(live, path)
    .flatMap(branchesOf)
    .flatMap(([step]) => (typeof step === "string" ? [] : [step]));
  const [example] = known;
  if (!example) return [{ path, value: items }];
  return items.flatMap((item) => {
    const step = known.find((candidate) => namesItem(candidate, item));
    return step
      ? split(item, [...path, step], live)
      : [{ path: [...path, stepLike(example, item)], value: item }];
  });
}

function stepLike(example: ItemStep, item: unknown): ItemStep {
  const identity = identityOf(example);
  if (!isFields(identity)) return { item: `v:${JSON.stringify(item)}` };
  const keys = Object.keys(identity).map((key) => [key, fieldOf(item, key)]);
  return { item: `k:${JSON.stringify(Object.fromEntries(keys))}` };
}
