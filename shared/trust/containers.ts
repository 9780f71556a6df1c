/** The certificates in binary content: certificates one after another, a PKCS#7 list, or OpenSSL's trusted form. */
import { type AsnType, Constructed, fromBER, Integer, ObjectIdentifier, Sequence } from "asn1js";
import { InputError } from "../support/errors.js";

/** The elements that fill these bytes, or `undefined` if the bytes are no ASN.1. */
function elementsIn(bytes: Buffer): AsnType[] | undefined {
  const elements: AsnType[] = [];
  try {
    for (let at = 0; at < bytes.length; ) {
      const { offset, result } = fromBER(bytes.subarray(at), { maxNodes: bytes.length });
      if (offset <= 0) return undefined;
      elements.push(result);
      at += offset;
    }
    return elements;
  } catch {
    return undefined;
  }
}

const partsOf = (element?: AsnType) => (element instanceof Constructed ? element.valueBlock.value : []);
const bytesOf = (element: AsnType) => Buffer.from(element.valueBeforeDecodeView);
const oidOf = (element?: AsnType) => (element instanceof ObjectIdentifier ? element.getValue() : "");
const CONTEXT_SPECIFIC = 3;

/** The members of the element's part that has the tag `[0]`. */
const firstListIn = (element?: AsnType) =>
  partsOf(
    partsOf(element).find(({ idBlock }) => idBlock.tagClass === CONTEXT_SPECIFIC && idBlock.tagNumber === 0),
  );

const SIGNED_DATA = "1.2.840.113549.1.7.2";

export function isSignedData(bytes: Buffer): boolean {
  return oidOf(partsOf(elementsIn(bytes)?.[0])[0]) === SIGNED_DATA;
}

/** `undefined` if it is none that we know. Throws an `InputError` for one that is known and cannot be used. */
export function certificatesIn(bytes: Buffer, place: string): Buffer[] | undefined {
  if (/^(feedfeed|cececece)/.test(bytes.toString("hex", 0, 4)))
    throw new InputError(
      `${place} is a Java key store; export its certificates with: keytool -list -rfc -keystore FILE`,
    );
  const elements = elementsIn(bytes);
  if (!elements?.length || !elements.every((element) => element instanceof Sequence)) return undefined;
  return elements.flatMap((element) => {
    const [first, second] = partsOf(element);
    if (oidOf(first) === SIGNED_DATA) return firstListIn(partsOf(second)[0]).map(bytesOf);
    if (!(first instanceof Integer)) return [bytesOf(element)];
    throw new InputError(
      first.valueBlock.valueDec === 3
        ? `${place} is a PKCS#12 file, which may hold a private key; export its certificates with: openssl pkcs12 -in FILE -nokeys`
        : `${place} is a private key; remove it, since a trust bundle holds only certificates`,
    );
  });
}

/** The purposes serverAuth and any. */
const SERVING = ["1.3.6.1.5.5.7.3.1", "2.5.29.37.0"];

/** OpenSSL's trusted form is a certificate and then its own settings, which a bundle cannot carry. */
export function withoutTrustSettings(bytes: Buffer, place: string): Buffer {
  const [certificate, settings] = elementsIn(bytes) ?? [];
  if (!certificate) throw new InputError(`${place} is not a valid certificate`);
  if (firstListIn(settings).some((purpose) => SERVING.includes(oidOf(purpose))))
    throw new InputError(
      `${place} is marked as rejected for servers, and a bundle would trust it; take it out`,
    );
  return bytesOf(certificate);
}
