import { InputError } from "../support/errors.js";
import { encodingOf } from "../support/files.js";
import { certificatesIn, isSignedData, withoutTrustSettings } from "./containers.js";

export type PemBlock = { der: Buffer; place: string };

const MARKER = /-----(BEGIN|END) ([A-Z0-9 #.]{1,40})-----/g;
const LABELS = /^((X\.?509 |TRUSTED )?CERTIFICATE|PKCS ?#?7( SIGNED DATA)?|CMS)$/;
const BASE64 = /^[A-Za-z0-9+/]+={0,2}$/;

/**
 * The certificate blocks of a PEM file, as people save it: any line ends and indentation, with comments and
 * other text between blocks. Anything else that looks like a block is refused by its position, so that no
 * certificate is dropped unnoticed. No message repeats the file's content.
 */
export function* certificateBlocks(saved: string, where: string): Generator<PemBlock> {
  const text = saved.replace(/\r\n?/g, "\n").replace(/^[ \t\uFEFF]*#.*/gm, "");
  let [position, line, count] = [0, 1, 0];
  let open: string | undefined;
  const next = () => `${where}, block ${count + 1} at line ${line}`;

  /** Moves to `end`, and returns the text passed over. */
  function advance(end: number): string {
    const passed = text.slice(position, end);
    const damage = open ? -1 : passed.search(/-- ?(BEGIN|END)\b|(BEGIN|END) CERTIFICATE|PRIVATE KEY-/i);
    for (const char of damage < 0 ? passed : passed.slice(0, damage)) if (char === "\n") line++;
    if (damage >= 0) throw new InputError(`${next()} has a damaged BEGIN or END line`);
    position = end;
    return passed;
  }

  for (const { 0: marker, 1: edge, 2: label = "", index } of text.matchAll(MARKER)) {
    const body = advance(index).replace(/\s/g, "");
    position += marker.length;
    if (label.includes("PRIVATE KEY")) {
      throw new InputError(
        `${next()} is a private key; remove it, since a trust bundle holds only certificates`,
      );
    }
    if (open && (edge === "BEGIN" || !LABELS.test(label))) throw new InputError(`${open} has no END line`);
    if (!LABELS.test(label)) throw new InputError(`${next()} is of type ${label}, not CERTIFICATE`);
    if (edge === "BEGIN") {
      open = next();
      count++;
    } else if (!open) {
      throw new InputError(`${next()} has no BEGIN line`);
    } else {
      if (!BASE64.test(body)) throw new InputError(`${open} is not a certificate: its body is not base64`);
      const [bytes, place] = [Buffer.from(body, "base64"), open];
      // Windows labels PKCS#7 as a certificate.
      const ders = label.startsWith("TRUSTED")
        ? [withoutTrustSettings(bytes, place)]
        : isSignedData(bytes)
          ? (certificatesIn(bytes, place) ?? [])
          : [bytes];
      yield* ders.map((der) => ({ der, place }));
      open = undefined;
    }
  }
  if (open) throw new InputError(`${open} has no END line`);
  advance(text.length);
}

export function toPem(der: Buffer): string {
  const lines = der.toString("base64").replace(/.{1,64}/g, "$&\n");
  return `-----BEGIN CERTIFICATE-----\n${lines}-----END CERTIFICATE-----\n`;
}

/** Comments may be in any encoding, since only the blocks matter. */
export function decodePem(bytes: Uint8Array): string {
  return new TextDecoder(encodingOf(bytes)).decode(bytes);
}
