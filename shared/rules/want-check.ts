/** What `want` returns, checked before any of it is believed. Junk must never read as "nothing is wanted". */

import { formatPath } from "../merge/paths.js";
import { quoted } from "../support/display.js";
import { InputError } from "../support/errors.js";
import { checked } from "../support/issues.js";
import { fieldOf, isInexact, isRecord } from "../support/json.js";
import { didYouMean, isSlip } from "../support/suggest.js";
import { paths } from "./rule-check.js";

const PARTS = ["fields", "add", "addFirst", "defaults"];
const KEYS = [
  ...PARTS,
  "retire",
  "rereads",
  "onRelease",
  "warnings",
  "keep",
  "reject",
  "creation",
  "orphaned",
  "spared",
  "unmatched",
  "exception",
  "causes",
  "unwanted",
  "notBefore",
  "event",
];
const MOST_LEVELS = 100;

/** Throws an `InputError` that says what is wrong, and where. */
export function checkWant(want: unknown): void {
  const fault = faultIn(want);
  if (fault) throw new InputError(`the rule's want ${fault}`);
}

function faultIn(want: unknown): string | undefined {
  if (!Array.isArray(fieldOf(want, "warnings") ?? [])) return "returns warnings, which must be a list";
  if (typeof fieldOf(want, "keep") === "string" || typeof fieldOf(want, "reject") === "string")
    return undefined;
  const parts = PARTS.filter((part) => fieldOf(want, part) !== undefined);
  if (!isRecord(want) || parts.length === 0)
    return "must return { fields }, { add }, { defaults }, { keep } or { reject }";
  const slip = Object.keys(want).find((key) => !KEYS.includes(key) && isSlip(key, KEYS));
  if (slip) return `returns the unknown key ${quoted(slip)}${didYouMean(slip, KEYS)}`;
  for (const part of parts) {
    const junk =
      junkIn(want[part], [part]) ?? (isRecord(want[part]) ? undefined : `${part}, which must be a map`);
    if (junk) return `returns ${junk}`;
  }
  const retire = want.retire ? checked(paths, want.retire) : undefined;
  return retire?.ok === false
    ? `returns ${formatPath(["retire", ...retire.path])}, which ${retire.problem}`
    : undefined;
}

/** Whatever JSON would drop or change. */
function junkIn(value: unknown, at: (string | number)[]): string | undefined {
  const found = (what: string) => `${what} at ${formatPath(at.slice(0, 12))}`;
  if (value === undefined) return typeof at.at(-1) === "number" ? found("undefined") : undefined;
  if (isInexact(value)) return `${found("a number over 2^53")}, which cannot be written exactly`;
  if (typeof value === "number") return Number.isFinite(value) ? undefined : found(String(value));
  if (value === null || typeof value === "string" || typeof value === "boolean") return undefined;
  if (at.length > MOST_LEVELS) return found(`a cycle, or over ${MOST_LEVELS} levels,`);
  const type = Object.prototype.toString.call(value).slice(8, -1);
  if (type === "Promise") return `${found("a Promise")}; is an await missing?`;
  if (type !== "Object" && type !== "Array") return `${found(`a ${type}`)}, which is no JSON value`;
  for (const [key, child] of Array.isArray(value) ? value.entries() : Object.entries(value)) {
    const junk = junkIn(child, [...at, key]);
    if (junk) return junk;
  }
  return undefined;
}
