/** A user's function may be plain JavaScript, so what its types promise is checked here, with a message. */
import * as z from "zod/mini";
import { apiVersion, kindName } from "../kube/names.js";
import { formatPath, isFields } from "../merge/paths.js";
import { checked } from "../support/issues.js";

const callable = z.custom((value) => typeof value === "function", "must be a function");
const paths = z.array(z.array(z.unknown()).check(z.minLength(1)));
const watch = z.object({ apiVersion, kind: kindName, reads: z.optional(paths) });

const writable = paths.check(
  z.refine(
    (list) =>
      list.every(([first, second]) =>
        first === "metadata"
          ? /^(labels|annotations|finalizers|ownerReferences)$/.test(String(second))
          : !/^(apiVersion|kind|status)$/.test(String(first)),
      ),
    "may not reach an object's identity, its status, or metadata that the server sets",
  ),
);

const rules = z.array(
  z.object({
    target: watch,
    sources: z.optional(
      z.array(z.extend(watch, { of: z.optional(callable), implies: z.optional(callable) })),
    ),
    covers: writable,
    retires: z.optional(writable),
    want: callable,
  }),
);

export function problemInRules(given: unknown): string | undefined {
  const result = checked(rules, given);
  return result.ok ? undefined : `${formatPath(["rules", ...result.path])} ${result.problem}`;
}

export function isWant(value: unknown): boolean {
  return (
    isFields(value) &&
    (isFields(value.fields) || typeof value.keep === "string" || typeof value.reject === "string")
  );
}
