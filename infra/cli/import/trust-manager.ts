import * as z from "zod/mini";
import { supplyOf } from "../../../functions/tls-config/sources.js";
import { requestLimit } from "../../../shared/engine/pass/pass.js";
import { LiveReader } from "../../../shared/engine/read/live-reader.js";
import { blankObject } from "../../../shared/engine/read/preview.js";
import { readsFor } from "../../../shared/engine/read/source-reads.js";
import { wholeKind } from "../../../shared/engine/report/report.js";
import type { KubeClient } from "../../../shared/kube/client.js";
import { everyObject, titleOfObject } from "../../../shared/kube/listing.js";
import { CONFIG_MAP, controllerOf, SECRET, sameKind } from "../../../shared/kube/objects.js";
import { valueAt, valuesAt } from "../../../shared/merge/paths.js";
import { shortHash } from "../../../shared/support/display.js";
import { InputError, messageOf } from "../../../shared/support/errors.js";
import { type Fields, fieldOf, isEmptyMap } from "../../../shared/support/json.js";
import { readBundle } from "../../../shared/trust/bundle.js";
import { copyPlacesOf } from "../../../shared/trust/copy.js";
import { EVERY_KEY, trustSettings } from "../../../shared/trust/settings.js";
import { STORES } from "../../../shared/trust/stores.js";
import type { Install } from "./installs.js";
import { isOn, runsImage } from "./installs.js";
import type { Survey } from "./survey.js";

const fromObjects = z.optional(
  z.object({
    name: z.optional(z.string()),
    selector: z.optional(z.unknown()),
    key: z.optional(z.string()),
    includeAllKeys: z.optional(z.boolean()),
  }),
);

const target = z.optional(z.object({ key: z.string(), metadata: z.optional(z.unknown()) }));

const bundleSpec = z.object({
  sources: z.array(
    z.object({
      configMap: fromObjects,
      secret: fromObjects,
      inLine: z.optional(z.string()),
      useDefaultCAs: z.optional(z.boolean()),
    }),
  ),
  target: z.prefault(
    z.object({
      configMap: target,
      secret: target,
      namespaceSelector: z.optional(z.unknown()),
      additionalFormats: z._default(
        z.record(z.string(), z.object({ key: z.string(), password: z.optional(z.string()) })),
        {},
      ),
    }),
    {},
  ),
});

const TRUST_MANAGER_BUNDLE = { apiVersion: "trust.cert-manager.io/v1alpha1", kind: "Bundle" };

/** What trust-manager's flags say. With no `targets`, it writes to every namespace. */
type Flags = { namespace: string; targets: string[]; dropsExpired: boolean; dropsNonCa: boolean };

export async function surveyTrustManager(
  client: KubeClient,
  installs: Install[],
  trustNamespace?: string,
): Promise<Survey> {
  const running = installs.filter(
    (each) => runsImage(each, "trust-manager") || each.flag("trust-namespace")[0],
  );
  const flags = {
    namespace: trustNamespace ?? running.flatMap(({ flag }) => flag("trust-namespace"))[0] ?? "cert-manager",
    targets: running.flatMap(({ flag }) => flag("target-namespaces")),
    dropsExpired: isOn(running, "filter-expired-certificates"),
    dropsNonCa: isOn(running, "filter-non-ca-certs"),
  };
  const [bundles, differences, faults]: [Fields, string[], string[]] = [{}, [], []];
  for (const object of await everyObject(client, TRUST_MANAGER_BUNDLE)) {
    const say = (line: string) => void differences.push(`${titleOfObject(object)}: ${line}`);
    const spec = bundleSpec.safeParse(fieldOf(object, "spec")).data;
    const obstacle = spec ? obstacleIn(spec) : "its spec is not in the form of trust-manager 0.24";
    if (!spec || obstacle) {
      say(`it is left out, since ${obstacle}; its copies go with trust-manager's CRD`);
      continue;
    }
    const { name } = object.metadata;
    const plain = name.replaceAll(".", "-");
    const key = plain.length > 40 || plain in bundles ? `${plain.slice(0, 27)}-${shortHash(name)}` : plain;
    bundles[key] = bundleFor(name, spec, flags, say);
    await compareCertificates(client, bundles[key], say).catch((error: unknown) =>
      faults.push(`${titleOfObject(object)}: ${messageOf(error)}`),
    );
  }
  return { settings: isEmptyMap(bundles) ? undefined : { tlsConfig: { bundles } }, differences, faults };
}

type Spec = z.output<typeof bundleSpec>;

function obstacleIn({ sources, target: { configMap, secret } }: Spec): string | undefined {
  if (sources.some(({ inLine }) => inLine?.includes("PRIVATE KEY")))
    return "an inLine source holds a private key";
  return configMap || secret ? undefined : "it has no target";
}

function bundleFor(
  name: string,
  { sources, target }: Spec,
  { namespace, targets, dropsExpired, dropsNonCa }: Flags,
  say: (line: string) => void,
): Fields {
  const { configMap, secret, namespaceSelector = {}, additionalFormats } = target;
  const placeOf = ({ includeAllKeys, key, ...which }: NonNullable<Spec["sources"][number]["secret"]>) => ({
    namespace,
    ...which,
    key: includeAllKeys ? EVERY_KEY : key,
  });

  const stores = Object.entries(additionalFormats).filter(([format]) => format in STORES);
  for (const [format, { password }] of stores)
    if (password && password !== "changeit")
      say(
        `at the next change, kubegraft writes its own ${format} store, which opens with no password or with changeit`,
      );
  const inTargets = { key: "kubernetes.io/metadata.name", operator: "In", values: targets };
  const terms = [...valuesAt(namespaceSelector, ["matchExpressions", "*"]), inTargets];
  if (!configMap) say("kubegraft also writes each copy as a ConfigMap");
  if (configMap?.metadata || secret?.metadata)
    say("kubegraft puts no labels or annotations on new copies; a Graft can");
  if (sources.some(({ useDefaultCAs }) => useDefaultCAs))
    say("its public roots are Debian's, and kubegraft's are Node's");

  return {
    sources: sources.flatMap((source): Fields[] => [
      ...(source.configMap ? [{ configMap: placeOf(source.configMap) }] : []),
      ...(source.secret ? [{ secret: placeOf(source.secret) }] : []),
      ...(source.inLine ? [{ inline: source.inLine }] : []),
      ...(source.useDefaultCAs ? [{ publicRoots: true }] : []),
    ]),
    namespaceSelector:
      targets.length > 0 ? { ...Object(namespaceSelector), matchExpressions: terms } : namespaceSelector,
    ...(dropsExpired && { dropExpired: true }),
    ...(dropsNonCa && { dropNonCa: true }),
    configMapName: name,
    bundleKey: (configMap ?? secret)?.key,
    ...(secret && { secretName: name }),
    ...(secret && configMap && secret.key !== configMap.key && { secretKey: secret.key }),
    ...(stores.length > 0 && {
      formats: stores.map(([format]) => format),
      storeKeys: Object.fromEntries(stores.map(([format, { key }]) => [format, key])),
    }),
  };
}

/** Between what the sources give kubegraft, and one copy as trust-manager left it. */
async function compareCertificates(
  client: KubeClient,
  given: unknown,
  say: (line: string) => void,
): Promise<void> {
  const settings = trustSettings.safeParse(given).data;
  if (!settings) throw new InputError("its settings are not valid");
  const { watches, resolve } = supplyOf(settings.sources ?? []);
  const nobody = blankObject(wholeKind(CONFIG_MAP));
  const asked = await resolve(readsFor(watches, nobody, new LiveReader(client, requestLimit())));
  const ours = asked && "members" in asked ? asked.members.map(({ certificate }) => certificate) : [];

  for (const { kind, name, key } of copyPlacesOf(settings)) {
    const { items } = await client.page({ ...kind, name }, 20);
    const text = items
      .filter((copy) => controllerOf(copy, TRUST_MANAGER_BUNDLE))
      .map((copy) => valueAt(copy, ["data", key]))[0];
    if (typeof text !== "string") continue;
    const theirs = readBundle(
      Buffer.from(text, sameKind(kind, SECRET) ? "base64" : "utf8"),
      "its copy",
    ).certificates;
    for (const [verb, some, others] of [
      ["come", ours, theirs],
      ["go", theirs, ours],
    ] as const)
      for (const { subject, digest } of some)
        if (!others.some((other) => other.digest === digest))
          say(`the certificate ${subject} would ${verb} (sha256:${digest})`);
    return;
  }
}
