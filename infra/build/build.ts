/** `npm run build`: the command, the library with its declarations, and one deployable folder for each function. */

import { execFileSync } from "node:child_process";
import { chmod, rm, writeFile } from "node:fs/promises";
import { resolve } from "node:path";
import { type BuildOptions, build, type Plugin } from "esbuild";
import { ADMISSIONS, FUNCTIONS } from "../../functions/index.js";
import manifest from "../../package.json" with { type: "json" };
import { camelCase } from "../../shared/reconcile/rule.js";
import { licencesOf } from "./licences.js";
import { slimClient } from "./slim-client.js";

const FRAMEWORK = "@google-cloud/functions-framework";
const GOOGLE_AUTH = "google-auth-library";

/** Bundled CommonJS packages still `require` Node's own modules. */
const REQUIRE =
  'import { createRequire as __createRequire } from "node:module"; const require = __createRequire(import.meta.url);';

const slimPrettier: Plugin = {
  name: "slim-prettier",
  setup: ({ onResolve }) =>
    onResolve({ filter: /^prettier$/ }, () => ({ path: resolve("infra/build/prettier.ts") })),
};

const SHARED_OPTIONS: BuildOptions = {
  bundle: true,
  splitting: true,
  format: "esm",
  platform: "node",
  target: "node20.19",
  chunkNames: "chunks/[name]-[hash]",
  banner: { js: REQUIRE },
  plugins: [slimClient, slimPrettier],
  external: [GOOGLE_AUTH, "jiti"],
  logLevel: "warning",
};

async function bundle(outdir: string, options: BuildOptions): Promise<void> {
  const { metafile } = await build({ ...SHARED_OPTIONS, ...options, outdir, metafile: true });
  await writeFile(`${outdir}/THIRD_PARTY_LICENSES`, await licencesOf(Object.keys(metafile.inputs)));
}

async function buildCommand(): Promise<void> {
  await bundle("dist", { entryPoints: { cli: "infra/cli/main.ts", index: "infra/api/index.ts" } });
  // CommonJS runs under any file name, with no package.json beside it.
  await build({
    ...SHARED_OPTIONS,
    entryPoints: ["infra/cli/installer-main.ts"],
    outfile: manifest.bin["nvcf-trust-bundle-install"],
    format: "cjs",
    splitting: false,
    banner: {},
  });
  for (const path of Object.values(manifest.bin)) await chmod(path, 0o755);
}

async function buildFunction(name: string): Promise<void> {
  const folder = `dist/functions/${name}`;
  await bundle(folder, {
    stdin: {
      contents: `import { register } from "./register.ts"; register("${name}");`,
      resolveDir: "infra/cloud",
    },
    entryNames: "index",
    // Less to parse at a cold start.
    minify: true,
    // A bundled copy would register the function where the framework's own copy cannot find it.
    external: [FRAMEWORK, GOOGLE_AUTH],
  });
  const description = {
    name: `kubegraft-${name}`,
    version: manifest.version,
    private: true,
    license: manifest.license,
    type: "module",
    main: "index.js",
    scripts: { start: `functions-framework --target=${camelCase(name)}` },
    dependencies: {
      [FRAMEWORK]: manifest.devDependencies[FRAMEWORK],
      [GOOGLE_AUTH]: manifest.dependencies[GOOGLE_AUTH],
    },
  };
  await writeFile(`${folder}/package.json`, `${JSON.stringify(description, null, 2)}\n`);
}

await rm("dist", { recursive: true, force: true });
await Promise.all([buildCommand(), ...[...FUNCTIONS, ...ADMISSIONS].map(({ name }) => buildFunction(name))]);
execFileSync(process.execPath, ["node_modules/typescript/bin/tsc", "-p", "infra/build/tsconfig.types.json"], {
  stdio: "inherit",
});
