/** `npm run types [-- --check]`: the built-in functions' apply configurations, from the sandbox's CRDs, and the chart's Graft CRD and version. */
import { readFile } from "node:fs/promises";
import { graftCrd } from "../../functions/graft/crd.js";
import manifest from "../../package.json" with { type: "json" };
import { saveGenerated, types } from "../cli/commands/types.js";
import { runAndExit } from "../cli/exit.js";
import { yamlOf } from "../cli/output/render.js";

const CRDS = { "workload-config": ["miniservices"], "podgang-annotations": ["podcliquesets", "podgangs"] };

const CHART = "infra/helm/Chart.yaml";

await runAndExit("types", async () => {
  const check = process.argv.includes("--check");
  for (const [name, plurals] of Object.entries(CRDS)) {
    const files = plurals.map((plural) => `infra/sandbox/crds/${plural}.json`);
    await types(files, {
      out: `functions/${name}/kinds.generated.ts`,
      check,
    });
  }
  await saveGenerated("infra/helm/files/graft-crd.yaml", yamlOf([graftCrd()]), check);
  const chart = await readFile(CHART, "utf8");
  await saveGenerated(CHART, chart.replace(/^(version|appVersion): .*/gm, `$1: ${manifest.version}`), check);
});
