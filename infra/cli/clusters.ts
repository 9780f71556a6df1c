/** Commands over a fleet. */
import { dirname, resolve } from "node:path";
import pLimit from "p-limit";
import { printable } from "../../shared/support/display.js";
import { messageOf } from "../../shared/support/errors.js";
import { fileLabel, MIB, readTextFile } from "../../shared/support/files.js";
import { type AccessOptions, fleetFor } from "../hosts/cluster-access.js";
import { type Fleet, parseFleet } from "../hosts/fleet.js";

const AT_ONCE = 16;

export async function readFleet(file: string): Promise<Fleet> {
  return parseFleet(await readTextFile(file, MIB), fileLabel(file), (path) => resolve(dirname(file), path));
}

/** Runs what prints, now or when its cluster is done. */
export type Show = (print: () => void) => void;

/**
 * Does the work in each cluster, or in the only one. Clusters go side by side, and each prints in one piece when it is done.
 * In a fleet an error ends only its own cluster, and `failed` makes that cluster's result.
 */
export async function inEachCluster<O extends AccessOptions, T>(
  options: O,
  work: (options: O, show: Show) => Promise<T>,
  failed: (cluster: string, error: unknown) => T,
): Promise<T[]> {
  const fleet = fleetFor(options);
  if (!fleet) return [await work(options, (print) => print())];
  return pLimit(AT_ONCE).map(fleet.keys(), async (cluster) => {
    const waiting: (() => void)[] = [];
    const result = await work({ ...options, fleet, cluster }, (print) => waiting.push(print)).catch(
      (error: unknown) => {
        waiting.push(() => console.error(printable(`kubegraft: ${cluster}: ${messageOf(error)}`)));
        return failed(cluster, error);
      },
    );
    for (const print of waiting) print();
    return result;
  });
}
