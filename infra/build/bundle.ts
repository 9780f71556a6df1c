import { type BuildOptions, build } from "esbuild";

/** Never bundled, so that it loads only on the real cloud path. */
export const GOOGLE_AUTH = "google-auth-library";

/** Bundles for the oldest Node that we support, and gives the files that went in. */
export async function bundle(options: BuildOptions): Promise<string[]> {
  const { metafile } = await build({
    bundle: true,
    platform: "node",
    target: "node20.19",
    logLevel: "warning",
    // The same parser as ES modules, which shed what we do not call and load sooner.
    alias: { yaml: "./node_modules/yaml/browser/index.js" },
    ...options,
    metafile: true,
  });
  return Object.keys(metafile.inputs);
}
