import * as z from "zod/mini";
import { isDnsLabel, isDnsSubdomain } from "./metadata-keys.js";
import { groupOf } from "./objects.js";

export const apiVersion = z.string().check(
  z.refine((text) => {
    const group = groupOf(text);
    return group ? isDnsSubdomain(group) && isDnsLabel(text.slice(group.length + 1)) : isDnsLabel(text);
  }, "is not a valid apiVersion, such as v1 or apps/v1"),
);

export const kindName = z.string().check(z.regex(/^[A-Za-z][A-Za-z0-9-]{0,62}$/, "is not a valid kind"));

/** The server sets no limit on a role's name. This one keeps a request and an event within theirs. */
const LONGEST_NAME = 100_000;

/** Any kind's name. Some, such as roles, allow nearly any text; none allows what could leave its URL segment. */
export function isPathSegment(name: string): boolean {
  return name.length <= LONGEST_NAME && /^[^/%\p{Cs}]+$/u.test(name) && name !== "." && name !== "..";
}

export const resourceName = z
  .string()
  .check(z.refine(isDnsLabel, "is not a lower-case plural, such as deployments"));
