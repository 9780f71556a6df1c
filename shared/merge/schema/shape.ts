import { InputError } from "../../support/errors.js";
import { type Fields, fieldOf, isEmptyMap, isRecord } from "../../support/json.js";
import { branchesOf, type Managed, ownedWhole, treesAt } from "../ownership/ownership.js";
import {
  formatPath,
  type ItemStep,
  identityOf,
  isMetadata,
  itemsNamed,
  itemWithKeys,
  itemWithValue,
  type Path,
  valueAt,
} from "../paths.js";
import { METADATA_ONLY, type Schema, schemaAt } from "./schema.js";

/**
 * How the server merges each part of one object. With no schema, that is read from `managedFields`, which shows it
 * for whatever has an owner. `guessed` then says whether some answer had nothing to rest on.
 */
export class Shape {
  guessed = false;

  constructor(
    readonly live: Managed,
    private readonly schema?: Schema,
  ) {}

  /** What is known, which with no schema is only the metadata. */
  at(path: Path): Schema {
    return schemaAt(this.schema ?? METADATA_ONLY, path);
  }

  /** As `at`, for a decision that only the true schema can make. */
  needed(path: Path): Schema {
    this.guessed ||= !this.knows(path);
    return this.at(path);
  }

  isAtomicMap(path: Path): boolean {
    if (this.knows(path)) return this.at(path).atomic ?? false;
    const current = valueAt(this.live, path);
    if (!isRecord(current)) return false;
    const whole = looksAtomic(path, this.live);
    if (whole || (!isEmptyMap(current) && treesAt(this.live, path).length === 0)) this.guessed = true;
    return whole && !isEmptyMap(current);
  }

  /** Whether the list or the map at `path` is one value. */
  isAtomic(path: Path): boolean {
    return this.needed(path).atomic ?? (Array.isArray(valueAt(this.live, path)) && !this.at(path).items);
  }

  /** What names each item of the list, or `undefined` if it is atomic. */
  stepsOf(path: Path, items: unknown[]): ItemStep[] | undefined {
    const schema = this.needed(path);
    if (!this.knows(path)) return stepsLikeOwned(path, items, this.live);
    if (schema.atomic || !schema.items) return undefined;
    const { keys, items: itemSchema } = schema;
    return items.map((item) => {
      if (!keys) return itemWithValue(item);
      const defaults = isRecord(item) ? itemSchema.defaults?.(item) : undefined;
      const identity = keys.map((key) => [key, fieldOf(item, key) ?? fieldOf(defaults, key)] as const);
      const missing = identity.find(([, value]) => value === undefined || typeof value === "object");
      if (missing) throw new InputError(`each item of ${formatPath(path)} needs its key, ${missing[0]}`);
      return itemWithKeys(Object.fromEntries(identity));
    });
  }

  private knows(path: Path): boolean {
    return this.schema !== undefined || isMetadata(path);
  }
}

/** Whether a map or a list is owned as one value. Labels and annotations never are, even when nobody owns their keys. */
export function looksAtomic(path: Path, live: Managed): boolean {
  const ofMetadata =
    path.at(-1) === "metadata" || (path.at(-2) === "metadata" && isRecord(valueAt(live, path)));
  return !ofMetadata && ownedWhole(live, path) && !isInSchemalessMap(path, live);
}

/** An apply owns a map itself only where no schema describes it, and there every map merges by key. */
function isInSchemalessMap(path: Path, live: Managed): boolean {
  if (typeof path.at(-2) !== "string" || !isRecord(valueAt(live, path))) return false;
  const managedFields = live.metadata.managedFields?.filter(({ operation }) => operation === "Apply");
  return treesAt({ metadata: { managedFields } }, path.slice(0, -1)).some((tree) => Object.hasOwn(tree, "."));
}

/** An item may lack a key that the server defaults, such as a port's protocol. */
function stepsLikeOwned(path: Path, items: unknown[], live: Managed): ItemStep[] | undefined {
  const owned = treesAt(live, path)
    .flatMap(branchesOf)
    .flatMap(([step]) => (typeof step === "string" ? [] : [identityOf(step)]));
  const [example] = owned;
  if (example === undefined) return undefined;
  if (!isRecord(example)) return items.map(itemWithValue);
  return items.map((item) => {
    const given = Object.keys(example).filter((key) => fieldOf(item, key) !== undefined);
    const own: Fields = Object.fromEntries(given.map((key) => [key, fieldOf(item, key)]));
    const step = itemWithKeys(own);
    const [known] = itemsNamed(owned, step);
    return given.length > 0 && isRecord(known) ? itemWithKeys(known) : step;
  });
}
