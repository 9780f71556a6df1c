/** `matches`, in RE2. Its time is linear in the text and in the pattern, once the pattern's counts are written out. */
import { RE2JS } from "@bufbuild/re2";
import { CHARACTERS_PER_STEP, charge } from "./budget.js";
import { Refusal } from "./values.js";

const LARGEST = 5000;
const compiled = new Map<string, RE2JS>();

/** At least the pattern's length with each count, such as {100}, written out. */
function sizeOf(pattern: string): number {
  const counts = [...pattern.matchAll(/(\)?)\{(?:\d*,)?(\d+),?\}/g)].map(([, group, count]) => ({
    group,
    count: Number(count) || 1,
  }));
  const flat = counts.reduce((sum, { group, count }) => sum + (group ? 0 : count), pattern.length);
  // A Unicode class is hundreds of ranges.
  const classes = pattern.match(/\\[pP]/g)?.length ?? 0;
  return counts.reduce((size, { group, count }) => size * (group ? count : 1), flat) + 200 * classes;
}

export function regularExpression(pattern: string): RE2JS {
  const size = sizeOf(pattern);
  if (size > LARGEST)
    throw new Refusal(`the pattern is over the limit of ${LARGEST} characters, with its counts written out`);
  // Folding the case of a wide range goes through each character of it.
  if (/\(\?\w*i/.test(pattern) && /-(\\x\{|[^\p{ASCII}\p{Script=Latin}])/u.test(pattern))
    throw new Refusal("a pattern that ignores case may have only Latin letters in its ranges");
  charge(size);
  if (compiled.size > 100) compiled.clear();
  try {
    const expression = compiled.get(pattern) ?? new RE2JS(pattern);
    compiled.set(pattern, expression);
    return expression;
  } catch (cause) {
    throw new Refusal("the pattern is not valid RE2, which has no look-around and no back-references", {
      cause,
    });
  }
}

export function matches(text: string, pattern: string): boolean {
  charge((sizeOf(pattern) * text.length) / CHARACTERS_PER_STEP);
  return regularExpression(pattern).test(text);
}
