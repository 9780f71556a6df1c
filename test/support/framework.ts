import { resolve } from "node:path";
import { camelCase } from "../../shared/rules/definition.js";

/** Node's arguments for serving a built folder under the functions-framework CLI that is installed in `installedIn`. */
export function frameworkArgs(
  name,
  port,
  { folder = resolve(`dist/functions/${name}`), installedIn = "." } = {},
) {
  const cli = resolve(installedIn, "node_modules/@google-cloud/functions-framework/build/src/main.js");
  return [
    "--require",
    resolve("test/support/loopback-only.cjs"),
    cli,
    `--source=${folder}`,
    `--target=${camelCase(name)}`,
    `--port=${port}`,
  ];
}
