import { FUNCTIONS } from "../../../functions/index.js";
import { RELOADED_KINDS } from "../../../functions/reload/index.js";
import { everyObject } from "../../../shared/kube/listing.js";
import { WORKLOADS } from "../../../shared/kube/workloads.js";
import { parseSettings } from "../../../shared/rulesets/settings.js";
import { counted, printable } from "../../../shared/support/display.js";
import type { AccessOptions } from "../../hosts/cluster-access.js";
import { clientFor } from "../connect.js";
import type { OutputOptions } from "../options.js";
import { printJson, yamlOf } from "../output/render.js";
import { installsAmong } from "./installs.js";
import { policiesIn } from "./kyverno/setting.js";
import { surveyReflector } from "./reflector.js";
import { surveyReloader } from "./reloader.js";
import { surveyTrustManager } from "./trust-manager.js";

export async function importPeers(
  options: AccessOptions & OutputOptions & { trustNamespace?: string },
): Promise<void> {
  const client = clientFor(options);
  const kinds = [...RELOADED_KINDS, WORKLOADS.CronJob, WORKLOADS.Job];
  const workloads = (await Promise.all(kinds.map((kind) => everyObject(client, kind)))).flat();
  const installs = installsAmong(workloads);
  const surveys = Object.entries({
    Reloader: await surveyReloader(client, workloads, installs),
    Reflector: await surveyReflector(client, installs),
    "trust-manager": await surveyTrustManager(client, installs, options.trustNamespace),
  });

  const settings = Object.assign({}, ...surveys.map(([, survey]) => survey.settings));
  if (options.output === "json") printJson(settings);
  else console.log(yamlOf([settings]).trimEnd());
  for (const [peer, { settings: found, differences }] of surveys) {
    const summary =
      differences.length > 0
        ? counted(differences.length, "difference")
        : found
          ? "nothing differs"
          : "not in use";
    console.error(
      [`${peer}: ${summary}`, ...differences.map((line) => `  ${line}`)].map(printable).join("\n"),
    );
  }
  const policies = (await policiesIn(client).catch(() => [])).length;
  if (policies > 0)
    console.error(`Kyverno: ${policies} of its objects are here; run kubegraft import kyverno`);
  // The settings are printed even so, for a person to fix.
  const { faults } = parseSettings(yamlOf([settings]), "the printed settings", { functions: FUNCTIONS });
  const obstacles = [
    ...faults.map(({ error }) => error.message),
    ...surveys.flatMap(([, survey]) => survey.faults ?? []),
  ];
  for (const obstacle of obstacles) console.error(printable(`fix this first: ${obstacle}`));
  if (obstacles.length > 0) process.exitCode = 1;
}
