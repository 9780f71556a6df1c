/** Puts two sets of wanted fields together. */
import { type Fields, fieldOf, isEmptyMap, isRecord } from "../support/json.js";

/** Both maps in one. Lists at one path are put end to end, and otherwise the second value wins. */
export function concatenated(first: Fields, second: Fields): Fields {
  return combined(first, second, (earlier, later) => [...earlier, ...later]);
}

function combined(
  first: Fields,
  second: Fields,
  ofLists: (earlier: unknown[], later: unknown[]) => unknown[],
): Fields {
  const entries = Object.entries(second).map(([key, value]) => {
    const other = fieldOf(first, key);
    if (Array.isArray(other) && Array.isArray(value)) return [key, ofLists(other, value)];
    return [
      key,
      isRecord(other) && isRecord(value) && !isEmptyMap(other) ? combined(other, value, ofLists) : value,
    ];
  });
  return { ...first, ...Object.fromEntries(entries) };
}

/** As `concatenated`, but a list of the second replaces the first's. */
export function overlaid(first: Fields, second: Fields): Fields {
  return combined(first, second, (_earlier, later) => later);
}
