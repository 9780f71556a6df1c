/** `npm run build`: the command, the library with its declarations, and one deployable folder for each function. */

import { execFileSync } from "node:child_process";
import { chmod, rm } from "node:fs/promises";
import { resolve } from "node:path";
import type { Plugin } from "esbuild";
import manifest from "../../package.json" with { type: "json" };
import { bundle, GOOGLE_AUTH, LIGHT_YAML } from "../cli/folders/bundle.js";
import { writeLicences } from "../cli/folders/licences.js";
import { buildKitAndFunctions } from "./kit.js";
import { slimClient } from "./slim-client.js";

/** Bundled CommonJS packages still `require` Node's own modules. */
const REQUIRE =
  'import { createRequire as __createRequire } from "node:module"; const require = __createRequire(import.meta.url);';

const slimPrettier: Plugin = {
  name: "slim-prettier",
  setup: ({ onResolve }) =>
    onResolve({ filter: /^prettier$/ }, () => ({ path: resolve("infra/build/prettier.ts") })),
};

async function buildCommand(): Promise<void> {
  const inputs = await bundle({
    entryPoints: { cli: "infra/cli/main.ts", index: "infra/sdk/index.ts" },
    outdir: "dist",
    format: "esm",
    splitting: true,
    chunkNames: "chunks/[name]-[hash]",
    banner: { js: REQUIRE },
    plugins: [slimClient, slimPrettier],
    external: [GOOGLE_AUTH, "jiti", "esbuild"],
    alias: LIGHT_YAML,
  });
  await writeLicences("dist", inputs);
  // CommonJS runs under any file name, with no package.json beside it.
  await bundle({
    entryPoints: ["infra/cli/installer-main.ts"],
    outfile: manifest.bin["nvcf-trust-bundle-install"],
    format: "cjs",
  });
  for (const path of Object.values(manifest.bin)) await chmod(path, 0o755);
}

await rm("dist", { recursive: true, force: true });
await Promise.all([buildCommand(), buildKitAndFunctions()]);
execFileSync(process.execPath, ["node_modules/typescript/bin/tsc", "-p", "infra/build/tsconfig.types.json"], {
  stdio: "inherit",
});
