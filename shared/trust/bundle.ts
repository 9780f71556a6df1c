import { hash, X509Certificate } from "node:crypto";
import { InputError } from "../support/errors.js";
import { certificatesIn } from "./containers.js";
import { certificateBlocks, decodePem, type PemBlock, toPem } from "./pem.js";

export type Certificate = {
  digest: string;
  der: Buffer;
  pem: string;
  subject: string;
  expires: Date;
  negativeSerial: boolean;
  isCa: boolean;
  isSelfSigned: boolean;
};

/** In canonical form: certificates only, each once, sorted by hash. */
export type Bundle = { certificates: Certificate[]; pem: string; fingerprint: string };

/** A file as people save it: PEM, DER or PKCS#7, or one of those in base64. */
export function readBundle(bytes: Buffer, where: string): Bundle {
  const binary = certificatesIn(bytes, where);
  if (binary)
    return bundleIn(
      binary.map((der, index) => ({ der, place: `${where}, certificate ${index + 1}` })),
      where,
    );
  const text = decodePem(bytes);
  const isEncoded = /^\s*[A-Za-z\d+/\s]{100,}=?=?\s*$/.test(text);
  return isEncoded
    ? readBundle(Buffer.from(text, "base64"), `${where}, once its base64 is decoded,`)
    : parseBundle(text, where);
}

export function parseBundle(text: string, where: string): Bundle {
  return bundleIn(certificateBlocks(text, where), where);
}

function bundleIn(blocks: Iterable<PemBlock>, where: string): Bundle {
  const byDigest = new Map<string, Certificate>();
  for (const block of blocks) {
    const digest = hash("sha256", block.der);
    if (!byDigest.has(digest)) byDigest.set(digest, parseCertificate(block, digest));
  }
  if (byDigest.size === 0)
    throw new InputError(
      `${where} holds no certificate; it needs PEM blocks that start with -----BEGIN CERTIFICATE-----`,
    );
  return bundleOf([...byDigest.values()]);
}

/** Each must be there once. */
export function bundleOf(given: readonly Certificate[]): Bundle {
  const certificates = given.toSorted((a, b) => (a.digest < b.digest ? -1 : 1));
  const lines = ["nvcf-trust-bundle-v1", ...certificates.map(({ digest }) => digest), ""].join("\n");
  return {
    certificates,
    pem: certificates.map(({ pem }) => pem).join(""),
    fingerprint: `sha256:${hash("sha256", lines)}`,
  };
}

function parseCertificate({ der, place }: PemBlock, digest: string): Certificate {
  try {
    const { raw, subject, issuer, ca, validTo, serialNumber } = new X509Certificate(der);
    // Bytes after the certificate could be anything, a key too.
    if (!raw.equals(der)) throw new Error("it holds more than one certificate's bytes");
    const expires = new Date(validTo);
    if (Number.isNaN(expires.getTime())) throw new Error("its expiry date is unreadable");
    const name = subject?.split("\n").at(-1) ?? "with no subject";
    const traits = {
      negativeSerial: serialNumber.startsWith("-"),
      isCa: ca,
      isSelfSigned: subject === issuer,
    };
    return { digest, der, pem: toPem(der), subject: name, expires, ...traits };
  } catch (cause) {
    throw new InputError(`${place} does not parse as an X.509 certificate`, { cause });
  }
}

/** Throws if no client could use the bundle, or if it is not the pinned one. */
export function checkBundle(bundle: Bundle, where: string, pin?: string, now = Date.now()): void {
  if (bundle.certificates.every(({ expires }) => expires.getTime() < now)) {
    throw new InputError(`${where} holds only expired certificates`);
  }
  const pinned = pin?.trim().toLowerCase();
  if (pinned === undefined || pinned === bundle.fingerprint) return;
  const shown = /^sha256:[0-9a-f]{1,64}$/.test(pinned) ? pinned : "(which is not sha256: and 64 hex digits)";
  throw new InputError(
    `${where} has the fingerprint ${bundle.fingerprint}, which does not match the pin ${shown}`,
  );
}

const NOTICE_MS = 30 * 86_400_000;

export function warningsAbout(
  certificates: readonly Certificate[],
  last: readonly Certificate[] = [],
  now = Date.now(),
): string[] {
  const warnings = certificates.flatMap(({ subject, expires, negativeSerial }) => {
    const left = expires.getTime() - now;
    const expiry = `${left < 0 ? "expired" : "expires"} on ${expires.toISOString().slice(0, 10)}`;
    return [
      ...(left < NOTICE_MS ? [`the certificate ${subject} ${expiry}`] : []),
      ...(negativeSerial
        ? [`the certificate ${subject} has a negative serial number, which Go programs refuse`]
        : []),
    ];
  });
  const earlier = new Set(last.map(({ digest }) => digest));
  if (last.length > 0 && !certificates.some(({ digest }) => earlier.has(digest))) {
    warnings.push(
      "the bundle shares no certificate with the last one, so running workers do not trust it; rotate with overlap",
    );
  }
  return warnings;
}
