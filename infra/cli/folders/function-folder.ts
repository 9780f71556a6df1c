/**
 * One deployable folder, shaped for a quick cold start: minified CommonJS, named `.cjs`. For any other name
 * functions-framework first loads a package.json reader, which takes as long as loading the function.
 */
import { appendFile, cp, readFile, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { BuildOptions, Plugin } from "esbuild";
import { camelCase } from "../../../shared/rules/definition.js";
import { bundle, FRAMEWORK, GOOGLE_AUTH } from "./bundle.js";
import { LICENCES, licencesOf } from "./licences.js";

export const MAIN = "index.cjs";
const BUNDLE = "function.cjs";

export const FOLDER_OPTIONS: BuildOptions = {
  format: "cjs",
  minify: true,
  // `require` needs no second module loader.
  supported: { "dynamic-import": false },
  // A bundled framework would register the function where the running one cannot find it.
  external: [FRAMEWORK, GOOGLE_AUTH],
};

export type Folder = {
  name: string;
  folder: string;
  /** The files that every folder has: its main file, those that load on demand, their licences, and the package's locked dependencies. */
  common: string;
  /** The module that exports `register`. */
  host: string;
  /** The module that exports the function, and the one that exports an admission which that function's section governs. */
  source: string;
  admission?: string;
  options: BuildOptions & { plugins: Plugin[] };
};

export const packageNameOf = (name: string) => `kubegraft-${name}`;

export async function buildFolder({
  name,
  folder,
  common,
  host,
  source,
  admission,
  options,
}: Folder): Promise<void> {
  const text = JSON.stringify;
  const contents = [
    `import { register } from ${text(host)};`,
    `import * as exported from ${text(source)};`,
    admission ? `import { ${camelCase(name)} as admission } from ${text(admission)};` : "let admission;",
    `register(${text(name)}, exported, admission);`,
  ].join("\n");
  const inputs = await bundle({
    ...FOLDER_OPTIONS,
    ...options,
    stdin: { contents, resolveDir: "." },
    outfile: join(folder, BUNDLE),
  });
  await cp(common, folder, { recursive: true });
  await appendFile(
    join(folder, LICENCES),
    await licencesOf(inputs, await readFile(join(common, LICENCES), "utf8")),
  );
  const lock = JSON.parse(await readFile(join(common, LOCK), "utf8"));
  const description = {
    name: packageNameOf(name),
    private: true,
    main: MAIN,
    scripts: { postinstall: `node ${MAIN}`, start: `functions-framework --target=${camelCase(name)}` },
    ...lock.packages[""],
  };
  await writeFile(join(folder, "package.json"), `${text(description, null, 2)}\n`);
  await writeFile(
    join(folder, "package-lock.json"),
    `${text({ name: description.name, ...lock }, null, 2)}\n`,
  );
  await rm(join(folder, LOCK));
}

/** npm leaves a file named package-lock.json out of a package. */
export const LOCK = "lock.json";
