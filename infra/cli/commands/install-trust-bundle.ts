import { randomUUID } from "node:crypto";
import { mkdir, open, rename, rm } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { counted } from "../../../shared/support/display.js";
import { codeOf, InputError } from "../../../shared/support/errors.js";
import { fileProblem, MIB, readFileBytes } from "../../../shared/support/files.js";
import { checkBundle, parseBundle } from "../../../shared/trust/bundle.js";
import { decodePem } from "../../../shared/trust/pem.js";

export type InstallOptions = {
  systemBundle: string;
  trustBundle: string;
  outputBundle: string;
  expectedFingerprint: string;
};

const LIMIT = 16 * MIB;

export async function installTrustBundle(options: InstallOptions): Promise<void> {
  try {
    const { trustBundle, systemBundle, outputBundle } = options;
    const bundle = parseBundle(decodePem(await readFileBytes(trustBundle, LIMIT)), trustBundle);
    checkBundle(bundle, trustBundle, options.expectedFingerprint);
    await writeAtomically(
      outputBundle,
      Buffer.concat([await systemPart(systemBundle), Buffer.from(bundle.pem)]),
    );
    console.log(
      `installed ${counted(bundle.certificates.length, "certificate")} (${bundle.fingerprint}) in ${outputBundle}`,
    );
  } catch (cause) {
    // For an init container, a bad file is a failure and not bad usage.
    throw cause instanceof InputError ? new Error(cause.message, { cause }) : cause;
  }
}

/** The system's bundle byte for byte, and a blank line. */
async function systemPart(path: string): Promise<Buffer> {
  const bytes = await readFileBytes(path, LIMIT).catch((error: unknown) => {
    if (error instanceof InputError && codeOf(error.cause) === "ENOENT") return Buffer.alloc(0);
    throw error;
  });
  return bytes.length === 0
    ? bytes
    : Buffer.concat([bytes, Buffer.from(bytes.at(-1) === 0x0a ? "\n" : "\n\n")]);
}

async function writeAtomically(path: string, content: Buffer): Promise<void> {
  const temporary = join(dirname(path), `.${basename(path)}.${randomUUID()}`);
  try {
    await mkdir(dirname(path), { recursive: true });
    const file = await open(temporary, "wx");
    try {
      await file.writeFile(content);
      await file.chmod(0o644);
      await file.sync();
    } finally {
      await file.close();
    }
    await rename(temporary, path);
  } catch (cause) {
    await rm(temporary, { force: true }).catch(() => {});
    throw new Error(`cannot write ${path}: ${fileProblem(cause)}`, { cause });
  }
}
