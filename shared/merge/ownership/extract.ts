import { type Fields, isRecord } from "../../support/json.js";
import { childAt, isNamedBy, type Path } from "../paths.js";
import { looksAtomic } from "../schema/shape.js";
import { appliedTree, branchesOf, type Managed } from "./ownership.js";

/** The values of the fields that `manager` has applied. List items keep their order. */
export function ownedValues(live: Managed, manager: string): Fields {
  function pick(value: unknown, tree: Fields, path: Path): unknown {
    const branches = branchesOf(tree);
    if (typeof value !== "object" || value === null) return value;
    if (branches.length === 0 && path.length > 0 && looksAtomic(path, live)) return structuredClone(value);
    if (Array.isArray(value)) {
      return value.flatMap((item) => {
        const branch = branches.find(([step]) => typeof step === "object" && isNamedBy(step)(item));
        return branch ? [pick(item, branch[1], [...path, branch[0]])] : [];
      });
    }
    const entries = branches.map(([step, child]) => [
      step,
      pick(childAt(value, step), child, [...path, step]),
    ]);
    return Object.fromEntries(entries.filter(([, child]) => child !== undefined));
  }
  const picked = pick(live, appliedTree(live, manager), []);
  return isRecord(picked) ? picked : {};
}
