/** Certificates as OpenSSL and keytool save them, and the settings that name them. */
import { execFileSync } from "node:child_process";
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { FUNCTIONS } from "../../functions/index.js";
import { parseSettings, requireValid } from "../../shared/rulesets/settings.js";
import { InputError } from "../../shared/support/errors.js";
import { readBundle } from "../../shared/trust/bundle.js";
import { STORES } from "../../shared/trust/stores.js";
import { derOf, digestOf, fingerprintOf, makeCa, makeLeaf, pemOf } from "../support/certificates.js";
import { scratchFile } from "../support/scratch.js";
import { available, runs } from "../support/tools.js";

const [a, b] = await Promise.all(["a", "b"].map((name) => makeCa(name)));
const read = (content) => readBundle(Buffer.from(content), "the file");

describe.runIf(available("OpenSSL", runs("openssl", "version")))("what OpenSSL writes", () => {
  const openssl = (args, input = "") => execFileSync("openssl", args.split(" "), { input, stdio: "pipe" });
  const pkcs7 = (form) =>
    openssl(`crl2pkcs7 -nocrl -certfile ${scratchFile("all.pem", a.pem + b.pem)} -outform ${form}`);
  const withKey = (args) => `${args} ${scratchFile("a.pem", a.key + a.pem)}`;

  it("refuses a certificate that is marked as rejected for servers, and takes one that is rejected for mail", () => {
    const rejecting = (purpose) => openssl(`x509 -addreject ${purpose} -trustout`, a.pem);
    for (const purpose of ["serverAuth", "anyExtendedKeyUsage"])
      expect(() => read(rejecting(purpose))).toThrow("block 1 at line 1 is marked as rejected");
    expect(read(rejecting("emailProtection")).fingerprint).toBe(fingerprintOf(a));
  });

  it.each([
    ["DER certificates in a row", () => Buffer.concat([derOf(b), derOf(a)])],
    ["PKCS#7 as DER", () => pkcs7("DER")],
    ["PKCS#7 as PEM", () => pkcs7("PEM")],
    ["PKCS#7 as Windows labels it", () => Buffer.from(`\ufeff${pemOf(pkcs7("DER"))}`, "utf16le")],
    [
      "PKCS#7 with no lengths",
      () =>
        openssl(
          withKey(
            `cms -sign -stream -nodetach -outform DER -certfile ${scratchFile("b.pem", b.pem)} -signer`,
          ),
          "x",
        ),
    ],
    ["a trusted certificate", () => openssl("x509 -addtrust serverAuth", a.pem) + b.pem],
    ["certificates with their text", () => openssl("x509 -text", a.pem) + openssl("x509 -text", b.pem)],
    ["PEM in base64 once too often", () => btoa(a.pem + b.pem)],
  ])("reads %s", (_form, content) => {
    expect(read(content()).fingerprint).toBe(fingerprintOf(a, b));
  });

  it.each([
    [
      () => openssl(withKey("pkcs12 -export -passout pass:secret -in")),
      "is a PKCS#12 file, which may hold a private key; export its certificates with: openssl pkcs12",
    ],
    [() => openssl("pkey -outform DER", a.key), "is a private key; remove it"],
    [
      () => STORES.jks.write(read(a.pem).certificates),
      "is a Java key store; export its certificates with: keytool",
    ],
    [() => openssl("crl2pkcs7 -nocrl"), "holds no certificate"],
  ])("says what to do with file %#", (content, message) => {
    expect(() => read(content())).toThrow(message);
  });

  it("gives certificates that it was given, or an error, for a damaged file", () => {
    const whole = pkcs7("DER");
    fc.assert(
      fc.property(fc.nat(whole.length - 1), fc.nat(255), fc.nat(20), (at, byte, cut) => {
        const damaged = Buffer.from(whole)
          .fill(byte, at, at + 1)
          .subarray(0, whole.length - Math.max(0, cut - 15));
        try {
          for (const { der } of read(damaged).certificates) expect(damaged.includes(der)).toBe(true);
        } catch (error) {
          expect(error).toBeInstanceOf(InputError);
        }
      }),
      { numRuns: 500 },
    );
  });
});

const ruleSetOf = (more) =>
  requireValid(
    parseSettings(JSON.stringify({ tlsConfig: { sources: [{ inline: a.pem }], ...more } }), "file", {
      functions: FUNCTIONS,
    }),
  ).sections.get("tls-config");

it("takes a SHA-256 as each tool spells it", () => {
  const pairs = digestOf(a).toUpperCase().match(/../g);
  const distrust = [
    `sha256:${digestOf(a)}`,
    `sha256 Fingerprint=${pairs.join(":")}`,
    pairs.join(" "),
    `\u200e${pairs.join("")}`,
    `SHA256: ${pairs.join(":")}`,
  ];
  expect(new Set(ruleSetOf({ distrust }).values.distrust)).toEqual(new Set([digestOf(a)]));
});

const leaf = await makeLeaf(a);
it.each([
  [{ source: "a/b" }, "takes the place of source"],
  [{ sources: [{ inline: a.pem, publicRoots: true }] }, "needs one of secret, configMap"],
  [{ sources: [{ inline: leaf.pem }] }, "holds no CA"],
  [{ sources: [{ inline: a.key }] }, "is a private key"],
  [
    { sources: [{ configMap: { namespace: "a", name: "nvcf-transport-trust-bundle", key: "a" } }] },
    "must differ",
  ],
  [{ overlap: 30 }, "such as 30d"],
  [{ distrust: ["ab".repeat(20)] }, "must be a certificate's SHA-256"],
  [{ pods: { selector: {} } }, "needs a namespaceSelector"],
  [{ namespaceSelector: {}, pods: { selector: {}, mountPath: "/my certs" } }, "must be an absolute path"],
  [{ namespaceSelector: {}, formats: ["jks"], bundleKey: "truststore.jks" }, "the copy's other key"],
  [
    { restart: [{ kind: "Deployment", name: "a", selector: {} }] },
    "either a namespace and a name, or a selector",
  ],
])("refuses settings %#", (more, message) => {
  expect(() => ruleSetOf(more)).toThrow(message);
});
