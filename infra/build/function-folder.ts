/**
 * One deployable folder, shaped for a quick cold start: minified CommonJS, named `.cjs`. For any other name
 * functions-framework first loads a package.json reader, which takes as long as loading the function.
 */
import { cp, rm, writeFile } from "node:fs/promises";
import type { BuildOptions, Plugin } from "esbuild";
import { graft } from "../../functions/graft/index.js";
import manifest from "../../package.json" with { type: "json" };
import { camelCase } from "../../shared/rules/rule.js";
import { bundle, GOOGLE_AUTH } from "./bundle.js";
import { writeLicences } from "./licences.js";
import { slimClient } from "./slim-client.js";

const FRAMEWORK = "@google-cloud/functions-framework";
const MAIN = "index.cjs";
const COMMON = "dist/on-demand";

/** Large and seldom needed, so each has a file of its own. They share no state with the main file. */
const ON_DEMAND = [
  {
    imported: "./open-telemetry.js",
    entry: "shared/support/open-telemetry.ts",
    file: "open-telemetry.cjs",
  },
  { imported: "@kubernetes/client-node", entry: "@kubernetes/client-node", file: "auth-plugins.cjs" },
];

const onDemand: Plugin = {
  name: "on-demand",
  setup: ({ onResolve }) =>
    onResolve({ filter: /./ }, ({ kind, path }) => {
      const part = kind === "dynamic-import" && ON_DEMAND.find(({ imported }) => imported === path);
      return part ? { path: `./${part.file}`, external: true } : undefined;
    }),
};

/** CEL would lengthen the cold start of every function, and only one runs Grafts. */
const withoutGrafts: Plugin = {
  name: "without-grafts",
  setup: ({ onResolve }) =>
    onResolve({ filter: /^\.\/compile\.js$/ }, ({ path, importer }) =>
      /graft.index\.ts$/.test(importer) ? { path, external: true } : undefined,
    ),
};

const OPTIONS: BuildOptions = {
  format: "cjs",
  minify: true,
  // `require` needs no second module loader.
  supported: { "dynamic-import": false },
  plugins: [onDemand, slimClient],
  // A bundled framework would register the function where the running one cannot find it.
  external: [FRAMEWORK, GOOGLE_AUTH],
};

/** The on-demand files are the same for every function, so they are built once and copied. */
export async function buildFunctions(names: string[]): Promise<void> {
  const inputs = await Promise.all(
    ON_DEMAND.map(({ entry, file }) =>
      bundle({ ...OPTIONS, entryPoints: [entry], outfile: `${COMMON}/${file}` }),
    ),
  );
  await Promise.all(names.map((name) => buildFunction(name, inputs.flat())));
  await rm(COMMON, { recursive: true });
}

async function buildFunction(name: string, commonInputs: string[]): Promise<void> {
  const folder = `dist/functions/${name}`;
  const contents = `import { register } from "./register.ts"; register("${name}");`;
  await cp(COMMON, folder, { recursive: true });
  const inputs = await bundle({
    ...OPTIONS,
    plugins: [...(name === graft.name ? [] : [withoutGrafts]), onDemand, slimClient],
    stdin: { contents, resolveDir: "infra/hosts" },
    outfile: `${folder}/${MAIN}`,
  });
  await writeLicences(folder, [...inputs, ...commonInputs]);
  const description = {
    name: `kubegraft-${name}`,
    version: manifest.version,
    private: true,
    license: manifest.license,
    main: MAIN,
    scripts: { start: `functions-framework --target=${camelCase(name)}` },
    dependencies: {
      [FRAMEWORK]: manifest.devDependencies[FRAMEWORK],
      [GOOGLE_AUTH]: manifest.dependencies[GOOGLE_AUTH],
    },
  };
  await writeFile(`${folder}/package.json`, `${JSON.stringify(description, null, 2)}\n`);
}
