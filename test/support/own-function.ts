import { resolve } from "node:path";
import { scratchFile } from "./scratch.js";

/** `--functions` for a file that defines each of these names, whose rules are the given source text. */
export function functionsFlag(rulesByName) {
  const definitions = Object.entries(rulesByName).map(
    ([name, rules]) => `defineFunction({ name: "${name}", settings: z.object({}), rules: () => [${rules}] })`,
  );
  const text = `import { CONFIG_MAP, defineFunction, NAMESPACE } from "${resolve("dist/index.js")}";
    import * as z from "${resolve("node_modules/zod/index.js")}";
    export default [${definitions}];`;
  return ["--functions", scratchFile("mine.mjs", text)];
}
