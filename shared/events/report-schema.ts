import * as z from "zod/mini";
import type { Code } from "../engine/report/report.js";
import { isCode, OUTCOMES, type Report } from "../engine/report/report.js";

const text = z.string();

/** It checks the keys that a caller decides by, and passes the rest through. */
const report = z.looseObject({
  function: text,
  cluster: z.optional(text),
  dryRun: z.optional(z.literal(true)),
  results: z.array(
    z.looseObject({
      instance: z.optional(text),
      target: z.object({ apiVersion: text, kind: text, namespace: z.optional(text), name: text }),
      outcome: z.enum(OUTCOMES),
      code: z.custom<Code>(isCode),
      reason: z.optional(text),
      held: z.optional(z.literal(true)),
      restarts: z.optional(z.literal(true)),
      conflicts: z.optional(z.array(text)),
      changes: z.array(z.looseObject({ path: text })),
      warnings: z.array(text),
    }),
  ),
});

/** The report in another process's answer, if that is what it is. */
export function reportIn(body: unknown): Report | undefined {
  return report.safeParse(body).data;
}
