/** The bundle as each namespace gets it. */

import { LRUCache } from "lru-cache";
import { CONFIG_MAP, type Kind, type KubeObject, SECRET, sameKind } from "../kube/objects.js";
import { otherOwners } from "../merge/ownership/ownership.js";
import { valueAt } from "../merge/paths.js";
import { InputError } from "../support/errors.js";
import { MIB } from "../support/files.js";
import type { Fields } from "../support/json.js";
import { sameValue } from "../support/json.js";
import { onceFor } from "../support/memo.js";
import type { Bundle } from "./bundle.js";
import { parseBundle } from "./bundle.js";
import { FINGERPRINT_KEY } from "./layout.js";
import type { TrustSettings } from "./settings.js";
import { STORES } from "./stores.js";

/** Every copy has the same. */
const storesOf = onceFor((_bundle: Bundle) => new Map<string, { bytes: number; base64: string }>());

/** Throws an `InputError` if a ConfigMap cannot hold it. */
export function copyOf(bundle: Bundle, { bundleKey, formats, storeKeys }: TrustSettings) {
  const data: Record<string, string> = { [bundleKey]: bundle.pem, [FINGERPRINT_KEY]: bundle.fingerprint };
  const stores = [...new Set(formats)].map((format) => {
    const known = storesOf(bundle);
    const store = known.get(format) ?? measured(STORES[format].write(bundle.certificates));
    known.set(format, store);
    return { format, ...store };
  });
  const bytes = stores.reduce((sum, store) => sum + store.bytes, Object.values(data).join("").length);
  if (bytes <= MIB)
    return {
      data,
      binaryData: Object.fromEntries(stores.map(({ format, base64 }) => [storeKeys[format], base64])),
    };
  const sizes = stores.map(({ format, bytes }) => `${format} (${bytes} bytes)`).join(" or ");
  throw new InputError(
    `the bundle of ${bundle.certificates.length} certificates makes a copy of ${bytes} bytes, too big for a ConfigMap's 1 MiB; drop ${sizes} from formats, or drop publicRoots or another source`,
  );
}

function measured(store: Buffer) {
  return { bytes: store.length, base64: store.toString("base64") };
}

/** The kinds of a bundle's copies, each with its name and the key of its PEM. */
export function copyPlacesOf({
  configMapName,
  secretName,
  bundleKey,
  secretKey = bundleKey,
}: TrustSettings): CopyPlace[] {
  return [
    { kind: CONFIG_MAP, name: configMapName, key: bundleKey },
    ...(secretName ? [{ kind: SECRET, name: secretName, key: secretKey }] : []),
  ];
}

export type CopyPlace = { kind: Kind; name: string; key: string };

/** No variable keeps curl from the image's folder of roots, which may hold a distrusted one. It reads this file through `CURL_HOME`. */
function curlOptionsFor({ pods, distrust, bundleKey }: TrustSettings): Record<string, string> {
  if (!pods || distrust.length === 0) return {};
  return { ".curlrc": `cacert = "${pods.mountPath}/${bundleKey}"\ncapath = "${pods.mountPath}"\n` };
}

/** The copies in a cluster mostly have the same text. */
const fingerprints = new LRUCache<string, string>({
  max: 4,
  memoMethod(text) {
    try {
      return parseBundle(text, "the copy").fingerprint;
    } catch {
      return "";
    }
  },
});

/** Whether the object is a Secret in which the bundle's key holds anything but certificates. */
export function holdsOtherSecret(object: KubeObject, { kind, key }: CopyPlace): boolean {
  const value = sameKind(kind, SECRET) && valueAt(object, ["data", key]);
  return Boolean(value) && !fingerprints.memo(Buffer.from(String(value), "base64").toString());
}

/**
 * What this copy should hold. One that has the same certificates already keeps its bytes, and another tool's gains no
 * fingerprint, since any change to its data would restart whatever reloads on a change.
 */
export function contentFor(
  copy: KubeObject,
  { kind, key }: CopyPlace,
  bundle: Bundle,
  settings: TrustSettings,
): Fields {
  const isSecret = sameKind(kind, SECRET);
  const stored = (name: string) => {
    const value = valueAt(copy, ["data", name]);
    return typeof value !== "string" ? undefined : isSecret ? Buffer.from(value, "base64").toString() : value;
  };
  const { data, binaryData } = copyOf(bundle, { ...settings, bundleKey: key });
  const [text, fingerprint] = [stored(key), stored(FINGERPRINT_KEY)];
  const mayBeSame = text && text !== bundle.pem && (fingerprint ?? bundle.fingerprint) === bundle.fingerprint;
  if (mayBeSame && fingerprints.memo(text) === bundle.fingerprint) {
    data[key] = text;
    if (fingerprint === undefined) {
      delete data[FINGERPRINT_KEY];
      for (const [store, ours] of Object.entries(binaryData)) {
        const path = [isSecret ? "data" : "binaryData", store];
        const isUnedited = sameValue(otherOwners(copy, path, ""), otherOwners(copy, ["data", key], ""));
        binaryData[store] = String((isUnedited && valueAt(copy, path)) || ours);
      }
    }
  }
  if (!isSecret) return { data: { ...data, ...curlOptionsFor(settings) }, binaryData };
  const encoded = Object.entries(data).map(([name, value]) => [name, Buffer.from(value).toString("base64")]);
  return { data: { ...Object.fromEntries(encoded), ...binaryData } };
}
