/** `npm run types [-- --check]`: the built-in functions' apply configurations, from the sandbox's CRDs. */
import { types } from "../cli/commands/types.js";
import { runAndExit } from "../cli/exit.js";

const CRDS = { "workload-config": ["miniservices"], "podgang-annotations": ["podcliquesets", "podgangs"] };

await runAndExit("types", async () => {
  for (const [name, plurals] of Object.entries(CRDS)) {
    const files = plurals.map((plural) => `infra/sandbox/crds/${plural}.json`);
    await types(files, {
      out: `functions/${name}/kinds.generated.ts`,
      check: process.argv.includes("--check"),
    });
  }
});
