/** Bounds the work of expressions. It counts steps and not time, so a busy machine gives the same answer as an idle one. */
import { Optional } from "@marcbachmann/cel-js";
import { onceFor } from "../support/memo.js";
import { entriesOf, Refusal } from "./values.js";

/** A step is one operation, one item of a list or a map, or this many characters. */
export const CHARACTERS_PER_STEP = 32;

let current: { left: number; spent?: Refusal; steps: number } | undefined;

/** Runs synchronous `work`, in which all expressions together may take this many steps. */
export function withBudget<T>(steps: number, work: () => T): T {
  const outer = current;
  current = { left: steps, steps };
  try {
    return work();
  } finally {
    current = outer;
  }
}

export function charge(steps: number): void {
  if (!current) throw new Error("an expression ran with no budget");
  current.left -= steps;
  if (current.left >= 0) return;
  // `||` and `exists` go on after an error, and making one for each item would be slow.
  current.spent ??= new Refusal(`it takes over the limit of ${current.steps} steps`);
  throw current.spent;
}

/** The steps that it takes to go through all of a value. A part that appears twice counts twice. */
export function weightOf(value: unknown): number {
  if (typeof value === "string" || value instanceof Uint8Array) return value.length / CHARACTERS_PER_STEP;
  if (value instanceof Optional) return value.hasValue() ? weightOf(value.value()) : 0;
  return typeof value === "object" && value !== null ? weightOfAll(value) : 0;
}

const weightOfAll = onceFor((value: object): number =>
  (entriesOf(value) ?? []).reduce((sum, [key, child]) => sum + 1 + weightOf(key) + weightOf(child), 0),
);
