/** Java's trust stores. They have no dates and no salt, so the same certificates give the same bytes. */
import { hash } from "node:crypto";
import {
  Set as AsnSet,
  type AsnType,
  BmpString,
  Constructed,
  Integer,
  ObjectIdentifier,
  OctetString,
  Sequence,
} from "asn1js";
import type { Certificate } from "./bundle.js";

export const STORES = {
  pkcs12: { type: "PKCS12", write: pkcs12 },
  jks: { type: "JKS", write: jks },
};

const sequence = (...value: AsnType[]) => new Sequence({ value });
const oid = (value: string) => new ObjectIdentifier({ value });
const typed = (type: string, content: AsnType, ...more: AsnType[]) =>
  sequence(oid(type), new Constructed({ idBlock: { tagClass: 3, tagNumber: 0 }, value: [content] }), ...more);
const attribute = (type: string, value: AsnType) => sequence(oid(type), new AsnSet({ value: [value] }));
const utf16 = (text: string) => Buffer.from(text, "utf16le").swap16();
const aliasOf = ({ digest }: Certificate) => digest.slice(0, 32);

const OID = {
  data: "1.2.840.113549.1.7.1",
  certificateBag: "1.2.840.113549.1.12.10.1.3",
  x509: "1.2.840.113549.1.9.22.1",
  friendlyName: "1.2.840.113549.1.9.20",
  // Java passes over a certificate that does not have this.
  trustedUsage: "2.16.840.1.113894.746875.1.1",
  anyUsage: "2.5.29.37.0",
};

/** Nothing is encrypted and there is no MAC, so any password or none opens it. */
function pkcs12(certificates: readonly Certificate[]): Buffer {
  const data = (content: AsnType) => typed(OID.data, new OctetString({ valueHex: content.toBER() }));
  const bags = certificates.map((certificate) => {
    const attributes = [
      attribute(OID.trustedUsage, oid(OID.anyUsage)),
      attribute(OID.friendlyName, new BmpString({ value: aliasOf(certificate) })),
    ];
    const bag = typed(OID.x509, new OctetString({ valueHex: certificate.der }));
    return typed(OID.certificateBag, bag, new AsnSet({ value: attributes }));
  });
  return Buffer.from(sequence(new Integer({ value: 3 }), data(sequence(data(sequence(...bags))))).toBER());
}

/** Java checks the last digest only if it is given a password, which is then the usual one. */
function jks(certificates: readonly Certificate[]): Buffer {
  const number = (value: number, bytes: number) =>
    Buffer.from(value.toString(16).padStart(2 * bytes, "0"), "hex");
  const text = (ascii: string) => [number(ascii.length, 2), Buffer.from(ascii)];
  const [magic, version, trustedEntry, date] = [
    number(0xfeedfeed, 4),
    number(2, 4),
    number(2, 4),
    number(0, 8),
  ];
  const entries = certificates.flatMap((each) => [
    trustedEntry,
    ...text(aliasOf(each)),
    date,
    ...text("X.509"),
    number(each.der.length, 4),
    each.der,
  ]);
  const body = Buffer.concat([magic, version, number(certificates.length, 4), ...entries]);
  return Buffer.concat([
    body,
    hash("sha1", Buffer.concat([utf16("changeit"), Buffer.from("Mighty Aphrodite"), body]), "buffer"),
  ]);
}
