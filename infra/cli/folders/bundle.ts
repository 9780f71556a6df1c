import { type BuildOptions, build } from "esbuild";

/** Never bundled, so that it loads only on the real cloud path. */
export const GOOGLE_AUTH = "google-auth-library";

export const FRAMEWORK = "@google-cloud/functions-framework";

/** The same parser as ES modules, which shed what we do not call and load sooner. */
export const LIGHT_YAML = { yaml: "./node_modules/yaml/browser/index.js" };

/** Bundles for the oldest Node that we support, and gives the files that went in. */
export async function bundle(options: BuildOptions): Promise<string[]> {
  const { metafile } = await build({
    bundle: true,
    platform: "node",
    target: "node20.19",
    logLevel: "warning",
    ...options,
    metafile: true,
  });
  return Object.keys(metafile.inputs);
}
