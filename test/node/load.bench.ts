/** `npm run bench:node -- load`: the webhook under many callers, with and without a shortage of the API server's seats. */

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, it, onTestFinished } from "vitest";
import { retrying } from "../../shared/kube/retry.js";
import { range } from "../support/crowds.js";
import { graftOf, labelled, v1 } from "../support/grafts.js";
import { labelsOf, unique } from "../support/objects.js";
import {
  app,
  applyGrafts,
  cluster,
  inPod,
  installChart,
  kubectl,
  podsIn,
  STATE,
  SYSTEM,
  uninstallChart,
} from "./fixture/cluster.js";

const GRAFTS = 20;
let ns;
beforeAll(async () => {
  await installChart({ settings: { graft: {} } });
  ns = await cluster.namespace();
  const items = range(GRAFTS).map((index) =>
    graftOf(ns, {
      at: "admission",
      match: { workloads: ["Deployment"] },
      set: labelled({ [`ours-${index}`]: "1" }),
    }),
  );
  const file = join(STATE, "grafts.json");
  writeFileSync(file, JSON.stringify({ ...v1("List"), items }));
  await applyGrafts(file);
  await kubectl("wait", "--for=condition=Ready", "-n", ns, "graft", "--all", "--timeout=90s");
  await cluster.apply({ ...v1("ServiceAccount"), metadata: { namespace: ns, name: "deployer" } });
  await kubectl(
    "create",
    "rolebinding",
    "deployer",
    "-n",
    ns,
    "--clusterrole=cluster-admin",
    `--serviceaccount=${ns}:deployer`,
  );
});
afterAll(uninstallChart);

/** Each caller tries again after a 429, as kubectl does. */
async function deploy(title, callers, each) {
  const started = Date.now();
  const as = `system:serviceaccount:${ns}:deployer`;
  const create = (body) => cluster.call("POST", `/apis/apps/v1/namespaces/${ns}/deployments`, { body, as });
  const made = [];
  await Promise.all(
    range(callers).map(async () => {
      for (const _ of range(each)) {
        const manifest = app(ns, unique("web"), { replicas: 0 });
        made.push(await retrying(() => create(manifest)));
      }
    }),
  );
  const whole = made.filter((object) => Object.keys(labelsOf(object)).length === GRAFTS).length;
  const peaks = [];
  for (const pod of await podsIn(SYSTEM, "app.kubernetes.io/component=graft-admit"))
    peaks.push(Math.round(/VmHWM:\s*(\d+)/.exec(await inPod(pod, "cat", "/proc/1/status"))[1] / 1024));
  console.log(
    `| ${title} | ${made.length} deploys in ${Date.now() - started} ms | ${whole} with every Graft | peak RSS ${peaks.join(" and ")} MiB |`,
  );
  expect(made).toHaveLength(callers * each);
}

it("16 callers", () => deploy("16 callers", 16, 10));

it("200 callers", () => deploy("200 callers", 200, 1));

it("200 callers that share a few seats with the dry runs", async () => {
  const apiVersion = "flowcontrol.apiserver.k8s.io/v1";
  const metadata = { name: "few-seats" };
  const limitResponse = { type: "Queue", queuing: { queues: 64, handSize: 6, queueLengthLimit: 50 } };
  const limited = { nominalConcurrencyShares: 4, borrowingLimitPercent: 0, limitResponse };
  const subjects = [{ kind: "ServiceAccount", serviceAccount: { namespace: ns, name: "*" } }];
  const resourceRules = [
    { verbs: ["create"], apiGroups: ["*"], resources: ["*"], namespaces: ["*"], clusterScope: true },
  ];
  const made = await cluster.applyAll([
    { apiVersion, kind: "PriorityLevelConfiguration", metadata, spec: { type: "Limited", limited } },
    {
      apiVersion,
      kind: "FlowSchema",
      metadata,
      spec: {
        priorityLevelConfiguration: metadata,
        matchingPrecedence: 50,
        distinguisherMethod: { type: "ByUser" },
        rules: [{ subjects, resourceRules }],
      },
    },
  ]);
  onTestFinished(() => Promise.all(made.map(cluster.delete)));
  const seats = async () =>
    /nominal_limit_seats\{priority_level="few-seats"\} (\d+)/.exec(
      await kubectl("get", "--raw", "/metrics"),
    )?.[1];
  await expect.poll(seats).toBeDefined();
  await deploy(`200 callers and ${await seats()} seats`, 200, 1);
});
