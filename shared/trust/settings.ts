/** The settings of trust, which both its distribution and its injection read. */
import * as z from "zod/mini";
import { namespaceName, objectName } from "../kube/metadata-keys.js";
import { nameFromKey } from "../kube/objects.js";
import { labelSelector } from "../kube/selectors.js";
import { durationIn } from "../support/duration.js";
import { DEFAULT_BUNDLE_KEY, FINGERPRINT_KEY } from "./layout.js";
import { STORES } from "./stores.js";

export const dataKey = z
  .string()
  .check(z.regex(/^(?!\.$|\.\.)[-.\w]{1,253}$/, "is not a valid key: use letters, digits, -, _ or ."));

const placed = z.object({ namespace: namespaceName, name: objectName });

/** `{namespace, name}`, or `namespace/name`. */
const location = z.pipe(
  z.transform((given: unknown) => (typeof given === "string" ? nameFromKey(given) : given)),
  placed,
);

const keyOfObject = z.optional(z.extend(placed, { key: dataKey }));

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
  mountPath: z._default(
    z
      .string()
      .check(
        z.regex(
          /^(\/(?!\.\.?(\/|$))[\w.-]+)+$/,
          "must be an absolute path of letters, digits, ., _ and -, with no / at its end",
        ),
      ),
    "/etc/kubegraft/trust",
  ),
});

export const trustSettings = z
  .object({
    source: z.optional(location),
    sources: z.optional(z.array(source).check(z.minLength(1), z.maxLength(100))),
    secretNames: z.optional(z.array(objectName)),
    overlap: z._default(overlap, 0),
    distrust: z._default(z.array(digest), []),
    dropExpired: z._default(z.boolean(), false),
    resolved: z._default(location, { namespace: "kubegraft-system", name: "kubegraft-transport-tls" }),
    namespaceSelector: z.optional(labelSelector),
    configMapName: z._default(objectName, "nvcf-transport-trust-bundle"),
    bundleKey: z._default(dataKey, DEFAULT_BUNDLE_KEY),
    formats: z._default(z.array(z.enum(["pkcs12", "jks"])), []),
    restart: z._default(z.array(restart), []),
    inject: z._default(z.boolean(), false),
    pods: z.optional(pods),
    caBundles: z.optional(z.object({ selector: labelSelector })),
  })
  .check(
    z.superRefine((settings, context) => {
      const { source, sources, secretNames, bundleKey, formats, inject, pods, restart, namespaceSelector } =
        settings;
      const refuse = (key: string, message: string) =>
        context.addIssue({ code: "custom", path: [key], message, input: settings });
      if (!source && !sources) refuse("source", "is required, or else sources");
      if (source && sources) refuse("sources", "takes the place of source, so give only one of them");
      if (sources?.every(({ publicRoots }) => publicRoots === false))
        refuse("sources", "gives no certificate");
      if (sources && secretNames)
        refuse("secretNames", "goes only with source; the roles name each of sources");
      if ([FINGERPRINT_KEY, ...formats.map((format) => STORES[format].key)].includes(bundleKey))
        refuse("bundleKey", `may not be ${bundleKey}, which is the copy's other key`);
      if (namespaceSelector) return;
      if (inject || pods)
        refuse(
          inject ? "inject" : "pods",
          "needs a namespaceSelector, since a pod mounts its namespace's copy",
        );
      if (formats.length > 0)
        refuse("formats", "needs a namespaceSelector, since the stores are in each namespace's copy");
      if (restart.some(({ selector }) => selector))
        refuse("restart", "needs a namespaceSelector, in whose namespaces a selector looks");
    }),
  );

export type TrustSettings = z.output<typeof trustSettings>;
