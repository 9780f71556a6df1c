import { mkdir, readFile, writeFile } from "node:fs/promises";
import { dirname, resolve } from "node:path";
import { InputError } from "../../../shared/support/errors.js";
import { fileProblem } from "../../../shared/support/files.js";
import { readCrdFile } from "../../sandbox/crd-files.js";
import { generateTypes } from "../types/generate.js";

export async function types(
  files: string[],
  { out, check }: { out?: string; check?: boolean },
): Promise<void> {
  if (check && !out) throw new InputError("--check needs --out, the file to compare with");
  if (out && files.some((file) => resolve(file) === resolve(out)))
    throw new InputError(`--out would overwrite the CRD file ${out}`);
  const text = await generateTypes((await Promise.all(files.map(readCrdFile))).flat());
  if (out) await saveGenerated(out, text, check);
  else process.stdout.write(text);
}

/** With `check`, it writes nothing, and throws if the file differs. */
export async function saveGenerated(out: string, text: string, check = false): Promise<void> {
  if (check) {
    // Git may have checked it out with CRLF.
    const saved = await readFile(out, "utf8").then(
      (found) => found.replaceAll("\r\n", "\n"),
      () => undefined,
    );
    if (saved !== text)
      throw new Error(
        `${out} is ${saved === undefined ? "missing" : "stale"}; run the same command without --check`,
      );
    return;
  }
  try {
    await mkdir(dirname(out), { recursive: true });
    await writeFile(out, text);
  } catch (cause) {
    throw new InputError(`cannot write ${out}: ${fileProblem(cause)}`, { cause });
  }
}
