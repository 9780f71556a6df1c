import ms from "ms";

/** Go's form, as Kubernetes users write it, and days: `90s`, `1h30m`, `30d`. In milliseconds, or `undefined` for other text. */
export function durationIn(text: string): number | undefined {
  if (text === "0") return 0;
  if (!/^(\d{1,9}(\.\d{1,9})?(ms|s|m|h|d)){1,5}$/.test(text)) return undefined;
  // The pattern above admits only forms that `ms` reads.
  return (text.match(/[\d.]+[a-z]+/g) ?? []).reduce((sum, part) => sum + ms(part as ms.StringValue), 0);
}
