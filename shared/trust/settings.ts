/** The settings of trust, which both its distribution and its injection read. */

import * as z from "zod/mini";
import { namespaceName, objectName } from "../kube/metadata-keys.js";
import { nameFromKey } from "../kube/objects.js";
import { labelSelector } from "../kube/selectors.js";
import { durationIn } from "../support/duration.js";
import { sameValue } from "../support/json.js";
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

export const EVERY_KEY = "*";

const keyOfObject = z.optional(
  z
    .object({
      namespace: namespaceName,
      name: z.optional(objectName),
      selector: z.optional(labelSelector),
      key: z
        .string()
        .check(
          z.refine(
            (key) => key === EVERY_KEY || dataKey.safeParse(key).success,
            "is not a valid key: use letters, digits, -, _ or ., or * for all",
          ),
        ),
    })
    .check(z.refine(({ name, selector }) => !name !== !selector, "needs either a name or a selector")),
);

const source = z
  .object({
    secret: keyOfObject,
    configMap: keyOfObject,
    inline: z.optional(z.string()),
    publicRoots: z.optional(z.boolean()),
  })
  .check(
    z.refine(
      (given) => Object.keys(given).length === 1,
      "needs one of secret, configMap, inline and publicRoots",
    ),
  );

/** In milliseconds. */
const overlap = z.pipe(
  z
    .string()
    .check(
      z.refine(
        (text) => (durationIn(text) ?? Infinity) <= 3660 * 86_400_000,
        "must be a duration of up to ten years, such as 30d, 12h or 90s",
      ),
    ),
  z.transform((text) => durationIn(text) ?? 0),
);

/** As openssl, a browser or Windows shows it. The last puts an invisible mark before it. */
const hexIn = (text: string) =>
  text
    .replace(/^[\s\p{Cf}]*(sha-?256)?\s*(fingerprint)?\s*[:=]?/iu, "")
    .replace(/[\s:\p{Cf}-]/gu, "")
    .toLowerCase();

const digest = z.pipe(
  z
    .string()
    .check(
      z.refine(
        (text) => /^[\da-f]{64}$/.test(hexIn(text)),
        "must be a certificate's SHA-256, which this prints: openssl x509 -noout -fingerprint -sha256",
      ),
    ),
  z.transform(hexIn),
);

const restart = z
  .object({
    kind: z.enum(["Deployment", "StatefulSet", "DaemonSet"]),
    namespace: z.optional(namespaceName),
    name: z.optional(objectName),
    selector: z.optional(labelSelector),
  })
  .check(
    z.refine(
      ({ namespace, name, selector }) => (selector ? !namespace && !name : namespace && name),
      "needs either a namespace and a name, or a selector",
    ),
  );

const pods = z.object({
  selector: labelSelector,
  containers: z._default(
    z
      .array(
        z
          .string()
          .check(
            z.regex(/^[a-z\d*-]{1,63}$/, "must be a container's name, with * for any run of characters"),
          ),
      )
      .check(z.minLength(1)),
    ["*"],
  ),
  // It also goes in JAVA_TOOL_OPTIONS, which is split at spaces.
  mountPath: z.optional(
    z
      .string()
      .check(
        z.regex(
          /^(\/(?!\.\.?(\/|$))[\w.-]+)+$/,
          "must be an absolute path of letters, digits, ., _ and -, with no / at its end",
        ),
      ),
  ),
});

/** The keys whose defaults differ between the unnamed bundle and a named one are optional here. */
const bundleKeys = z.object({
  source: z.optional(location),
  sources: z.optional(z.array(source).check(z.minLength(1), z.maxLength(100))),
  secretNames: z.optional(z.array(objectName)),
  overlap: z._default(overlap, 0),
  distrust: z._default(z.array(digest), []),
  dropExpired: z._default(z.boolean(), false),
  dropNonCa: z._default(z.boolean(), false),
  resolved: z.optional(location),
  namespaceSelector: z.optional(labelSelector),
  configMapName: z.optional(objectName),
  secretName: z.optional(objectName),
  bundleKey: z.optional(dataKey),
  secretKey: z.optional(dataKey),
  formats: z._default(z.array(z.enum(["pkcs12", "jks"])), []),
  storeKeys: z.prefault(
    z.object({ pkcs12: z._default(dataKey, "truststore.p12"), jks: z._default(dataKey, "truststore.jks") }),
    {},
  ),
  restart: z._default(z.array(restart), []),
  inject: z._default(z.boolean(), false),
  pods: z.optional(pods),
  caBundles: z.optional(z.object({ selector: labelSelector })),
});

type GivenBundle = z.output<typeof bundleKeys>;

function withDefaults(given: GivenBundle, name?: string) {
  const { pods } = given;
  return {
    ...given,
    name,
    resolved: given.resolved ?? {
      namespace: "kubegraft-system",
      name: name ? `kubegraft-trust-${name}` : "kubegraft-transport-tls",
    },
    configMapName: given.configMapName ?? name ?? "nvcf-transport-trust-bundle",
    bundleKey: given.bundleKey ?? (name ? `${name}.pem` : DEFAULT_BUNDLE_KEY),
    pods: pods && { ...pods, mountPath: pods.mountPath ?? `/etc/kubegraft/trust${name ? `-${name}` : ""}` },
  };
}

/** One bundle. The unnamed one has no `name`. */
export type TrustSettings = ReturnType<typeof withDefaults>;

function* faultsOf(given: GivenBundle): Generator<[key: string, message: string]> {
  const { source, sources, secretNames, formats, inject, pods, restart, secretName } = given;
  if (!source && !sources) yield ["source", "is required, or else sources"];
  if (source && sources?.some(({ publicRoots }) => publicRoots !== false))
    yield ["sources", "takes the place of source, so give only one of them"];
  if (!source && sources?.every(({ publicRoots }) => publicRoots === false))
    yield ["sources", "gives no certificate"];
  if (pods && given.namespaceSelector && !sources?.some(({ publicRoots }) => publicRoots !== undefined))
    yield [
      "pods",
      "makes programs trust only the bundle; add publicRoots: true to the sources to keep public sites, or publicRoots: false to do without",
    ];
  if (!source && secretNames) yield ["secretNames", "goes only with source; the roles name each of sources"];
  if (given.secretKey && !secretName) yield ["secretKey", "goes only with secretName"];
  const others = [FINGERPRINT_KEY, ...[...new Set(formats)].map((format) => given.storeKeys[format])];
  if (new Set(others).size < others.length)
    yield ["storeKeys", `must differ from each other, and from ${FINGERPRINT_KEY}`];
  for (const key of ["bundleKey", "secretKey"] as const)
    if (others.includes(given[key] ?? ""))
      yield [key, `may not be ${given[key]}, which is the copy's other key`];
  if (given.namespaceSelector) return;
  if (inject || pods)
    yield [inject ? "inject" : "pods", "needs a namespaceSelector, since a pod mounts its namespace's copy"];
  if (formats.length > 0)
    yield ["formats", "needs a namespaceSelector, since the stores are in each namespace's copy"];
  if (secretName) yield ["secretName", "needs a namespaceSelector, in whose namespaces the copies go"];
  if (restart.some(({ selector }) => selector))
    yield ["restart", "needs a namespaceSelector, in whose namespaces a selector looks"];
}

/** It goes into the names of a volume and a label. */
const bundleName = z
  .string()
  .check(
    z.regex(
      /^[a-z\d]([a-z\d-]{0,38}[a-z\d])?$/,
      "is not a valid bundle name: use up to 40 lower-case letters, digits and -",
    ),
  );

const sectionKeys = z
  .extend(bundleKeys, {
    bundles: z.optional(
      z
        .record(bundleName, bundleKeys)
        .check(z.refine((all) => Object.keys(all).length <= 50, "are over the limit of 50")),
    ),
  })
  .check(
    z.superRefine(({ bundles = {}, ...unnamed }, context) => {
      const isUnused = Object.keys(bundles).length > 0 && sameValue(unnamed, bundleKeys.parse({}));
      const all = Object.entries(bundles).map(([name, given]) => ({ path: ["bundles", name], given }));
      for (const { path, given } of isUnused ? all : [{ path: [], given: unnamed }, ...all])
        for (const [key, message] of faultsOf(given))
          context.addIssue({ code: "custom", path: [...path, key], message, input: given });
    }),
  );

export const trustSettings = z.pipe(
  sectionKeys,
  z.transform(({ bundles, ...unnamed }) => ({
    ...withDefaults(unnamed),
    bundles:
      bundles &&
      Object.fromEntries(Object.entries(bundles).map(([name, given]) => [name, withDefaults(given, name)])),
  })),
);

export type TrustSection = z.output<typeof trustSettings>;

/** The unnamed bundle, if there is one, and then the named ones. */
export function bundlesIn({ bundles = {}, ...unnamed }: TrustSection): TrustSettings[] {
  return [...(unnamed.source || unnamed.sources ? [unnamed] : []), ...Object.values(bundles)];
}

/** Where a bundle's keys are in the section. */
export function placeOfBundle({ name }: TrustSettings): string[] {
  return name ? ["bundles", name] : [];
}
