/** Grafts at admission beside real Helm, the Deployment controller and running pods. */

import { afterAll, beforeAll, expect, it, onTestFinished } from "vitest";
import { graftOf } from "../support/grafts.js";
import { namespace } from "../support/objects.js";
import { scratchFile } from "../support/scratch.js";
import {
  app,
  applyGrafts,
  chartOf,
  cluster,
  helm,
  installChart,
  kubectl,
  podsIn,
  runningPods,
  uninstallChart,
} from "./fixture/cluster.js";
import { SLEEPER } from "./fixture/images.js";

beforeAll(() => installChart({ settings: { graft: {} } }));
afterAll(uninstallChart);

const tolerating = (key) => ({ add: { spec: { tolerations: [{ key, operator: "Exists" }] } } });
const CHANGES = {
  mirror: {
    each: [
      {
        in: "spec.containers",
        when: "image(item.image).registry() == 'docker.io'",
        set: {
          image:
            "localhost/${image(item.image).repository().replace('library/', '')}:${image(item.image).tag()}",
        },
      },
    ],
  },
  shared: tolerating("shared"),
  spot: tolerating("spot"),
};

it.each([true, false])("gives each deploy one revision, with --server-side=%s", async (serverSide) => {
  const ns = await cluster.namespace();
  onTestFinished(() => cluster.delete(namespace(ns)));
  const grafts = Object.entries(CHANGES).map(([name, pod]) =>
    graftOf(ns, { at: "both", match: { workloads: "all" }, pod }, name),
  );
  await applyGrafts(scratchFile("grafts.json", { apiVersion: "v1", kind: "List", items: grafts }));
  await kubectl("wait", "--for=condition=Ready", "-n", ns, "graft", "--all", "--timeout=90s");

  const web = app(ns, "web", {
    container: {
      image: "sleeper:1",
      command: ["sh", "-c", "{{ .Values.command }}"],
      readinessProbe: {
        exec: { command: ["test", "{{ .Values.command }}", "!=", "sleep 998"] },
        periodSeconds: 1,
      },
    },
    pod: { tolerations: [{ key: "theirs", operator: "Exists" }], terminationGracePeriodSeconds: 0 },
  });
  const chart = chartOf(web);
  const flags = ["-n", ns, `--server-side=${serverSide}`];
  const deploy = (command) =>
    helm("upgrade", "--install", "web", chart, ...flags, `--set=command=${command}`);
  const replicaSets = () => cluster.list({ apiVersion: "apps/v1", kind: "ReplicaSet", namespace: ns });
  async function expectOnly(command, revisions) {
    await runningPods(ns, "web", 1, ({ spec }) => spec.containers[0].command[2] === command);
    expect(await replicaSets()).toHaveLength(revisions);
  }
  const [GOOD, BAD] = ["sleep 999", "sleep 998"];
  async function deployBad() {
    await deploy(BAD);
    await expect.poll(async () => (await podsIn(ns)).length).toBe(2);
  }

  await deploy(GOOD);
  await expectOnly(GOOD, 1);
  await deploy(GOOD);
  await expectOnly(GOOD, 1);
  await deployBad();
  await helm("rollback", "web", ...flags);
  await expectOnly(GOOD, 2);
  await deployBad();
  await kubectl("rollout", "undo", "deployment/web", "-n", ns);
  await expectOnly(GOOD, 2);

  // Every pod comes from one of these.
  for (const {
    spec: {
      template: { spec },
    },
  } of await replicaSets())
    expect([spec.containers[0].image, ...spec.tolerations.map(({ key }) => key)]).toEqual([
      SLEEPER,
      "theirs",
      "shared",
      "spot",
    ]);

  await kubectl("delete", "graft", "--all", "-n", ns, "--timeout=90s");
  const twin = JSON.parse(
    JSON.stringify({ ...web, metadata: { namespace: ns, name: "twin" } }).replaceAll(
      "{{ .Values.command }}",
      GOOD,
    ),
  );
  expect((await cluster.get(web)).spec.template).toEqual(
    (await cluster.create(twin, { dryRun: "All" })).spec.template,
  );
});
