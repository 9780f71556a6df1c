/** For people: `rules[0].labels["example.com/team"]`. `other` words a step that is neither a key nor a position. */
export function formatKeys<S extends object = never>(
  path: readonly (string | number | S)[],
  other: (step: S) => string = String,
): string {
  const steps = path.map((step) => {
    if (typeof step === "number") return `[${step}]`;
    if (typeof step !== "string") return other(step);
    return /^[\w-]+$/.test(step) ? `.${step}` : `[${JSON.stringify(step)}]`;
  });
  return steps.join("").replace(/^\./, "");
}
