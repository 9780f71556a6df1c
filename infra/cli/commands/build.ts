/** `build`: a deployable folder for each function that a file exports. */
import { readdir, readFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { dirname, join, resolve } from "node:path";
import type { BuildFailure, Plugin } from "esbuild";
import { FUNCTIONS } from "../../../functions/index.js";
import { printable } from "../../../shared/support/display.js";
import { codeOf, InputError, messageOf } from "../../../shared/support/errors.js";
import { fieldOf, tryParseJson } from "../../../shared/support/json.js";
import { loadFunctions } from "../files/load-functions.js";
import { buildFolder, packageNameOf } from "../folders/function-folder.js";

const KIT = join(dirname(createRequire(import.meta.url).resolve("kubegraft")), "kit");
const HOST = join(KIT, "index.js");

/** The user's code and the host share one copy of kubegraft, whose on-demand files lie beside the bundle. */
const withKit: Plugin = {
  name: "with-kit",
  setup({ onResolve }) {
    onResolve({ filter: /^kubegraft$/ }, () => ({ path: HOST }));
    onResolve({ filter: /^\.\// }, ({ path, importer }) =>
      importer === HOST ? { path, external: true } : undefined,
    );
  },
};

export async function build(file: string, { out }: { out: string }): Promise<void> {
  const own = (await loadFunctions({ functions: [file] })).filter((each) => !FUNCTIONS.includes(each));
  for (const { name } of own) await checkFree(join(out, name), name);
  for (const { name } of own) {
    const folder = join(out, name);
    const options = { logLevel: "silent", logOverride: { "empty-import-meta": "error" } } as const;
    await buildFolder({
      name,
      folder,
      common: join(KIT, "common"),
      host: HOST,
      source: resolve(file),
      options: { ...options, plugins: [withKit] },
    }).catch((cause: Partial<BuildFailure>) => {
      const { text = messageOf(cause), location } = cause.errors?.[0] ?? {};
      throw new InputError(
        `cannot build ${name}: ${location ? `${location.file}:${location.line}: ` : ""}${text}`,
        { cause },
      );
    });
    console.log(printable(folder));
  }
}

/** A folder of that name may be the user's source. */
async function checkFree(folder: string, name: string): Promise<void> {
  const files: string[] = await readdir(folder).catch((cause: unknown) => {
    if (codeOf(cause) === "ENOENT") return [];
    throw new InputError(`cannot build into ${folder}: ${messageOf(cause)}`, { cause });
  });
  const manifest = tryParseJson(await readFile(join(folder, "package.json"), "utf8").catch(() => ""));
  if (files.length > 0 && !(files.includes("index.cjs") && fieldOf(manifest, "name") === packageNameOf(name)))
    throw new InputError(`${folder} holds files that kubegraft did not build; pick another --out`);
}
