import { existsSync } from "node:fs";
import { join } from "node:path";
import { launch } from "./spawn.js";
import { available } from "./tools.js";

const NAME = "kube-controller-manager";

export const hasControllers = () => available(NAME, existsSync(join(process.env.KUBEBUILDER_ASSETS, NAME)));

/** Starts these of Kubernetes' own controllers. The caller must end them. */
export function launchControllers({ plane, binaries }, ...names) {
  const flags = ["--leader-elect=false", "--secure-port=0", "--kube-api-qps=500", "--kube-api-burst=500"];
  return launch(join(binaries, NAME), [
    `--controllers=${names}`,
    `--kubeconfig=${plane.kubeconfig}`,
    ...flags,
  ]);
}
