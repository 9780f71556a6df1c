/** The soak's paced Graft, beside the real controllers. Its value is edited while its workloads are scaled, paused, evicted and deployed. */
import { setTimeout as sleep } from "node:timers/promises";
import { GRAFT } from "../../shared/kube/objects.js";
import { retrying } from "../../shared/kube/retry.js";
import { adminOf } from "../support/admin.js";
import { launchControllers } from "../support/controllers.js";
import { deployment, namespace } from "../support/objects.js";
import {
  eachVersion,
  loseNodeOf,
  settingValue,
  standInForKubelet,
  valueInPod,
  watchUnproven,
} from "../support/readiness.js";

const NAMESPACE = "paced";
const COUNT = 12;
const MAX_IN_FLIGHT = 3;

const patiently = (work) => retrying(work, Date.now() + 60_000);

export class PacedGraft {
  edits = 0;
  deploys = 0;
  failures = new Set();

  constructor(sandbox) {
    this.sandbox = sandbox;
    this.admin = adminOf(sandbox.client);
  }

  apply(object) {
    return patiently(() => this.admin.apply(object, "owner"));
  }

  async create() {
    const { client } = this.sandbox;
    const controllers = launchControllers(this.sandbox, "deployment", "replicaset");
    process.on("exit", () => controllers.kill());
    await this.apply(namespace(NAMESPACE));
    for (let number = 1; number <= COUNT; number++) await this.apply(deployment(NAMESPACE, `web-${number}`));
    standInForKubelet(client, NAMESPACE);
    this.unproven = watchUnproven(client, NAMESPACE, {
      isOurs: (before, after) => valueInPod(before.spec) !== valueInPod(after.spec),
    });
    eachVersion(client, { ...GRAFT, name: "paced" }, ({ status }) => {
      for (const { target, message } of status?.rollout?.failed ?? [])
        this.failures.add(`${target}: ${message}`);
    });
    await sleep(500);
    await this.edit();
  }

  edit() {
    const spec = {
      match: { workloads: ["Deployment"], namespaces: { names: [NAMESPACE] } },
      pod: settingValue(String(++this.edits)),
      rollout: { maxInFlight: MAX_IN_FLIGHT, soak: "100ms", onFailure: "undo" },
    };
    return this.apply({
      apiVersion: GRAFT.apiVersion,
      kind: GRAFT.kind,
      metadata: { namespace: "kubegraft-system", name: "paced" },
      spec,
    });
  }

  /** One thing that happens to a workload in a real cluster. None of them is a failure of the Graft. */
  async disturb(random) {
    const name = `web-${1 + random.below(COUNT)}`;
    const web = deployment(NAMESPACE, name);
    const patch = (spec) => patiently(() => this.admin.patch(web, { spec }));
    const deploy = (tag) => {
      const { template } = web.spec;
      const containers = [{ ...template.spec.containers[0], image: `web:${tag}` }];
      return this.apply({ ...web, spec: { ...web.spec, template: { ...template, spec: { containers } } } });
    };
    const [pod] = await patiently(() =>
      this.admin.list({ apiVersion: "v1", kind: "Pod", namespace: NAMESPACE, labelSelector: `app=${name}` }),
    );
    const evict = () => pod && this.admin.delete(pod).catch(() => {});
    const briefly = (begin, end) => async () => {
      await begin();
      await sleep(400);
      await end();
    };
    await random.pick([
      () => patch({ replicas: 1 + random.below(3) }),
      evict,
      () => deploy(++this.deploys),
      briefly(() => pod && loseNodeOf(this.sandbox.client, pod), evict),
      briefly(
        () => patch({ paused: true }),
        () => patch({ paused: false }),
      ),
      briefly(
        () => deploy("broken"),
        () => deploy(++this.deploys),
      ),
    ])();
  }

  /** What is wrong, as far as its own watches have seen. */
  get wrong() {
    const { most, changes } = this.unproven;
    const values = [...new Map(changes.map(({ name, value }) => [name, value])).values()];
    const right = values.filter((value) => value === String(this.edits)).length;
    return [
      ...[...this.failures].map(
        (failure) => `Graft kubegraft-system/paced blamed its good value for ${failure}`,
      ),
      ...(most > MAX_IN_FLIGHT ? [`Graft kubegraft-system/paced had ${most} targets unproven at once`] : []),
      ...(right < COUNT ? [`Graft kubegraft-system/paced has reached ${right} of ${COUNT} targets`] : []),
    ];
  }
}
