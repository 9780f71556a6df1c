/** The bundle as each namespace gets it. */
import { InputError } from "../support/errors.js";
import { MIB } from "../support/files.js";
import { onceFor } from "../support/memo.js";
import type { Bundle } from "./bundle.js";
import { FINGERPRINT_KEY } from "./layout.js";
import type { TrustSettings } from "./settings.js";
import { STORES } from "./stores.js";

/** Every copy has the same. */
const storesOf = onceFor((_bundle: Bundle) => new Map<string, { bytes: number; base64: string }>());

/** Throws an `InputError` if a ConfigMap cannot hold it. */
export function copyOf(bundle: Bundle, { bundleKey, formats }: TrustSettings) {
  const data = { [bundleKey]: bundle.pem, [FINGERPRINT_KEY]: bundle.fingerprint };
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
      binaryData: Object.fromEntries(stores.map(({ format, base64 }) => [STORES[format].key, base64])),
    };
  const sizes = stores.map(({ format, bytes }) => `${format} (${bytes} bytes)`).join(" or ");
  throw new InputError(
    `the bundle of ${bundle.certificates.length} certificates makes a copy of ${bytes} bytes, too big for a ConfigMap's 1 MiB; drop ${sizes} from formats, or drop publicRoots or another source`,
  );
}

function measured(store: Buffer) {
  return { bytes: store.length, base64: store.toString("base64") };
}
