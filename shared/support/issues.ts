/** zod's issues in our words. Each message reads on from the field's path. */
import type * as core from "zod/v4/core";
import { safeParse } from "zod/v4/core";
import { quoted } from "./display.js";

export type Problem = { path: (string | number)[]; problem: string };
/** `key` is an unknown key of the map at `path`. */
export type Checked<T> = { ok: true; data: T } | ({ ok: false; key?: string } & Problem);

/** The parsed value, or the first thing that is wrong with it. */
export function checked<S extends core.$ZodType>(schema: S, value: unknown): Checked<core.output<S>> {
  const result = safeParse(schema, value, { error: describeIssue });
  if (result.success) return { ok: true, data: result.data };
  const issues = result.error.issues.flatMap(withinUnion);
  // A misspelled key is also why the right one is missing.
  const unknown = issues.find((each) => each.code === "unrecognized_keys");
  const issue = unknown ?? issues[0];
  const message = issue?.code === "invalid_key" ? issue.issues[0]?.message : issue?.message;
  return {
    ok: false,
    key: unknown?.keys[0],
    path: issue?.path.filter((step) => typeof step !== "symbol") ?? [],
    problem: message ?? "is not valid",
  };
}

/** If a map fits only one option of a union, what is wrong inside that option says more than the union's own message. */
function withinUnion(issue: core.$ZodIssue): core.$ZodIssue[] {
  const isInside = ({ path, code }: core.$ZodIssue) => path.length > 0 || code === "unrecognized_keys";
  const [inner, another] =
    issue.code === "invalid_union" ? issue.errors.filter((each) => each.every(isInside)) : [];
  if (!inner || another || typeof inner[0]?.path[0] === "number") return [issue];
  return inner.map((each) => ({ ...each, path: [...issue.path, ...each.path] }));
}

const EXPECTED: Record<string, string> = {
  boolean: "true or false",
  string: "text",
  array: "a list",
  object: "a map",
  record: "a map",
  int: "a whole number",
};

function describeIssue(issue: core.$ZodRawIssue): string {
  if (issue.input === undefined) return "is required";
  const found = `, not ${describeValue(issue.input)}`;
  switch (issue.code) {
    case "invalid_type":
      return `must be ${EXPECTED[issue.expected] ?? `a ${issue.expected}`}${found}`;
    case "invalid_value":
      return `must be ${issue.values.length > 1 ? "one of " : ""}${issue.values.join(", ")}${found}`;
    case "too_small":
      return `is too ${issue.origin === "number" ? "small" : "short"}: the least is ${issue.minimum}`;
    case "too_big":
      return `is too ${issue.origin === "number" ? "large" : "long"}: the most is ${issue.maximum}`;
    case "invalid_format":
      return `must ${issue.pattern ? `match ${issue.pattern}` : `be a valid ${issue.format}`}${found}`;
    case "unrecognized_keys":
      return `has the unknown key ${issue.keys.map(quoted).join(", ")}`;
    default:
      return "is not valid";
  }
}

function describeValue(value: unknown): string {
  if (typeof value === "string") return quoted(value);
  if (value === null) return "empty";
  return Array.isArray(value) ? "a list" : typeof value === "object" ? "a map" : String(value);
}
