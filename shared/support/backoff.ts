/** The wait after the given count of failures in a row: doubling, capped, and jittered down by up to half. */
export function backoff(failures: number, firstMs: number, maxMs: number, random = Math.random): number {
  return Math.min(maxMs, firstMs * 2 ** (failures - 1)) * (1 - random() / 2);
}
