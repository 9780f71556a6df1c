import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { rootCertificates } from "node:tls";
import fc from "fast-check";
import { expect, it } from "vitest";
import { checkBundle, parseBundle, warningsAbout } from "../../shared/trust/bundle.js";
import { decodePem } from "../../shared/trust/pem.js";
import { readRecord, recordData } from "../../shared/trust/record.js";
import { derOf, fingerprintOf, makeCa, pemOf } from "../support/certificates.js";
import { configMap } from "../support/objects.js";
import { UPSTREAM } from "../support/upstream.js";

const cas = await Promise.all(["a", "b", "c"].map((name) => makeCa(name)));
const [a, b] = cas;
const parse = (text) => parseBundle(text, "ca.crt");

it.runIf(UPSTREAM)("gives NVCF's test root the fingerprint that NVCF does", () => {
  expect(parse(readFileSync(join(UPSTREAM, "samples/nvcf-test-root.pem"), "utf8")).fingerprint).toBe(
    "sha256:9a7814909424061a68756ee5c26aa1a1491b8d20a7b813fb24fa7e73b2fa1c93",
  );
});

it("gives one fingerprint and one form, whatever the order, the repeats and the way that it was saved", () => {
  const saved = fc.constantFrom(
    (pem) => pem,
    (pem) => `\uFEFF${pem.replaceAll("\n", "\r\n")}`,
    (pem) => pem.replaceAll("\n", "\r"),
    (pem) => pem.trimEnd(),
    (pem) => pem.replaceAll("\n", " "),
    (pem) => pem.replace(/^/gm, "    "),
    (pem) => `\n# Főtanúsítvány\n${pem}\n\n`,
    (pem) => `Bag Attributes\n    friendlyName: ca\nsubject=CN = ca\n${pem}`,
  );
  const files = fc.array(fc.tuple(fc.constantFrom(...cas), saved), { minLength: 1, maxLength: 6 });
  fc.assert(
    fc.property(files, fc.constantFrom("utf8", "utf16le"), (parts, encoding) => {
      const text = parts.map(([ca, save]) => save(ca.pem)).join("");
      const bundle = parse(decodePem(Buffer.from(`\uFEFF${text}`, encoding)));
      const distinct = cas.filter((ca) => parts.some(([used]) => used === ca));
      expect(bundle.fingerprint).toBe(fingerprintOf(...distinct));
      expect(bundle.pem).toBe(parse(distinct.map(({ pem }) => pem).join("")).pem);
    }),
  );
  expect(parse(a.pem).pem).toBe(a.pem);
});

it("passes over a certificate that is commented out", () => {
  expect(parse(a.pem + b.pem.replace(/^/gm, "# ")).pem).toBe(a.pem);
});

const SYSTEM_STORE = ["/etc/ssl/certs/ca-certificates.crt", "/etc/ssl/cert.pem"].find(existsSync);

it("takes the system's whole CA store, through the record and back", () => {
  const text = SYSTEM_STORE ? readFileSync(SYSTEM_STORE, "utf8") : rootCertificates.join("\n");
  const bundle = parse(text);
  expect(bundle.certificates.length).toBeGreaterThan(50);
  const members = bundle.certificates.map((certificate) => ({ certificate, from: ["source"] }));
  const trust = { bundle, members, mountPath: "/certs", pinned: true };
  expect(readRecord(configMap("a", "b", recordData(trust, { configMapName: "c", bundleKey: "k" })))).toEqual(
    trust,
  );
});

const second = `block 2 at line ${a.pem.split("\n").length}`;

it.each([
  ["a private key", a.pem + b.key, `${second} is a private key`],
  ["an RSA key", pemOf(Buffer.from("secret"), "RSA PRIVATE KEY"), "block 1 at line 1 is a private key"],
  ["another block", a.pem + pemOf(Buffer.from("x"), "X509 CRL"), `${second} is of type X509 CRL`],
  [
    "a key dressed as a certificate",
    a.pem + b.key.replaceAll("PRIVATE KEY", "CERTIFICATE"),
    `${second} does not parse`,
  ],
  [
    "bytes after a certificate",
    pemOf(Buffer.concat([derOf(a), Buffer.from("secret")])),
    "block 1 at line 1 does not parse",
  ],
  [
    "a bad body",
    a.pem + b.pem.replace("MII", "M!I"),
    `${second} is not a certificate: its body is not base64`,
  ],
  ["a cut body", a.pem + b.pem.slice(0, 200), `${second} has no END line`],
  ["a cut first line", a.pem + b.pem.slice(0, 15), `${second} has a damaged BEGIN or END line`],
  ["a lost first line", a.pem + b.pem.slice(28), "has no BEGIN line"],
  ["no certificate", "# nothing\n", "holds no certificate"],
])("refuses %s, by its position", (_, text, message) => {
  expect(() => parse(text)).toThrow(message);
});

it("compares pins trimmed and in lower case", () => {
  expect(() => checkBundle(parse(a.pem), "ca.crt", ` ${fingerprintOf(a).toUpperCase()}\n`)).not.toThrow();
  expect(() => checkBundle(parse(a.pem), "ca.crt", fingerprintOf(b))).toThrow(
    `does not match the pin ${fingerprintOf(b)}`,
  );
});

it("warns of what will go wrong, and keeps the certificate", async () => {
  const [expired, soon] = [await makeCa("expired", -1), await makeCa("soon", 29)];
  const der = Buffer.from(derOf(b));
  der[der.indexOf(Buffer.from([0x02, 0x09, 0x01])) + 2] = 0x81;
  const bundle = parse(expired.pem + soon.pem + pemOf(der));
  expect(bundle.certificates).toHaveLength(3);
  expect(warningsAbout(bundle.certificates, parse(a.pem).certificates).sort()).toEqual([
    expect.stringContaining("shares no certificate with the last one"),
    expect.stringContaining("CN=b has a negative serial number"),
    expect.stringContaining("CN=expired expired on"),
    expect.stringContaining("CN=soon expires on"),
  ]);
  expect(warningsAbout(parse(a.pem + b.pem).certificates, parse(a.pem).certificates)).toEqual([]);
});
