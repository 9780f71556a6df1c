import type { KubeObject } from "../../shared/kube/objects.js";

export type SandboxOptions = {
  /** CRDs to install, as objects or as paths of YAML or JSON files. The default is stand-ins for the built-in functions'. */
  crds?: readonly (KubeObject | string)[];
  progress?(line: string): void;
};

/** A throwaway control plane. It has no controllers and no nodes: pods never run, and nothing is garbage-collected. */
export type Sandbox = {
  /** The path of an administrator's kubeconfig. */
  kubeconfig: string;
  /** Ends its processes and removes its files. That also happens when this process ends. */
  stop(): Promise<void>;
};

/** Starts a real etcd and kube-apiserver on loopback, installing them first if need be. */
export async function startSandbox({ crds, progress }: SandboxOptions = {}): Promise<Sandbox> {
  const [{ launchSandbox }, { readCrdFile }] = await Promise.all([
    import("../sandbox/sandbox.js"),
    import("../sandbox/crd-files.js"),
  ]);
  const read =
    crds && (await Promise.all(crds.map((crd) => (typeof crd === "string" ? readCrdFile(crd) : [crd]))));
  const { plane } = await launchSandbox({ crds: read?.flat(), progress });
  return { kubeconfig: plane.kubeconfig, stop: () => plane.stop() };
}
