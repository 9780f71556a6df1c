/** The settings of transport trust, which both its distribution and its injection read. */
import * as z from "zod/mini";
import { namespaceName, objectName } from "../kube/metadata-keys.js";
import { keyOf, type Name, nameFromKey } from "../kube/objects.js";
import { labelSelector } from "../kube/selectors.js";
import type { Problem } from "../support/issues.js";
import { DEFAULT_BUNDLE_KEY, FINGERPRINT_KEY } from "./layout.js";

export const dataKey = z
  .string()
  .check(z.regex(/^(?!\.$|\.\.)[-.\w]{1,253}$/, "is not a valid key: use letters, digits, -, _ or ."));

const placed = z.object({ namespace: namespaceName, name: objectName });

/** `{namespace, name}`, or `namespace/name`. */
const location = z.pipe(
  z.transform((given: unknown) => (typeof given === "string" ? nameFromKey(given) : given)),
  placed,
);

export const trustSettings = z
  .object({
    source: location,
    secretNames: z.optional(z.array(objectName)),
    resolved: z._default(location, { namespace: "kubegraft-system", name: "kubegraft-transport-tls" }),
    namespaceSelector: z.optional(labelSelector),
    configMapName: z._default(objectName, "nvcf-transport-trust-bundle"),
    bundleKey: z._default(dataKey, DEFAULT_BUNDLE_KEY),
    restart: z._default(
      z.array(z.extend(placed, { kind: z.enum(["Deployment", "StatefulSet", "DaemonSet"]) })),
      [],
    ),
    inject: z._default(z.boolean(), false),
  })
  .check(
    z.superRefine((settings, context) => {
      const { bundleKey, inject, namespaceSelector } = settings;
      const refuse = (key: string, message: string) =>
        context.addIssue({ code: "custom", path: [key], message, input: settings });
      if (bundleKey === FINGERPRINT_KEY)
        refuse("bundleKey", `may not be ${FINGERPRINT_KEY}, which is the copy's other key`);
      if (inject && !namespaceSelector)
        refuse("inject", "needs a namespaceSelector, since a pod mounts its namespace's copy");
    }),
  );

export type TrustSettings = z.output<typeof trustSettings>;

/** What we write may not land on what we read. */
export function* overwrites(
  { source, resolved, configMapName }: TrustSettings,
  settingsMap: Name,
): Generator<Problem> {
  const read = [source, settingsMap];
  if (read.some((other) => keyOf(other) === keyOf(resolved)))
    yield { path: ["resolved"], problem: "would overwrite the source or the settings" };
  if ([...read, resolved].some(({ name }) => name === configMapName)) {
    const problem = "must differ from the names of the source, the record and the settings";
    yield { path: ["configMapName"], problem };
  }
}
