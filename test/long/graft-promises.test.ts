/** The five promises, for random Grafts that are made from the server's schema, beside real controllers and kubectl. */
import fc from "fast-check";
import { beforeAll, describe, it } from "vitest";
import { installCrd } from "../../infra/sandbox/sandbox.js";
import { hasControllers, launchControllers } from "../support/controllers.js";
import { useGraftCluster } from "../support/grafts.js";
import { namespace } from "../support/objects.js";
import { start } from "../support/process.js";
import { scratchFolder } from "../support/scratch.js";
import { CLI } from "../support/spawn.js";
import { NAMESPACE, play, repertoireOf, stories } from "../support/stories/story.js";
import { NESTED_CRD, SUBJECTS } from "../support/stories/subjects.js";

const RUNS = Number(process.env.KUBEGRAFT_TEST_RUNS ?? 6);
const POD = "spec.template.spec";

/** Stories that random ones seldom reach. */
const KNOWN = [
  ["a path inside an atomic map", { first: [`set ${POD}.nodeSelector.ours`], steps: [] }],
  [
    "an item that is named by a field that is not its key",
    { first: [`remove ${POD}.containers[name=a].volumeMounts[name=host]`], steps: [] },
  ],
  [
    "a rollback to an earlier member",
    {
      first: [`add ${POD}.tolerations`],
      steps: [{ clauses: [`add ${POD}.tolerations`], move: "undo", n: 1 }],
    },
  ],
  ["an applied export", { first: [`add ${POD}.tolerations`], steps: [{ move: "export", n: 1 }] }],
  ["a restore with ownership", { first: ["set spec.replicas"], steps: [{ move: "restore", n: 0 }] }],
  [
    "a restore with none",
    { first: [`prefix ${POD}.containers[name=a].image`], steps: [{ move: "restore", n: 1 }] },
  ],
];

describe.runIf(hasControllers())("a Graft", () => {
  const cluster = useGraftCluster();
  beforeAll(async () => {
    await installCrd(cluster.client, NESTED_CRD);
    await cluster.configure({ graft: {} });
    await cluster.apply(namespace(NAMESPACE));
    const rbac = "rbac.authorization.k8s.io";
    await cluster.apply({
      apiVersion: `${rbac}/v1`,
      kind: "RoleBinding",
      metadata: { namespace: NAMESPACE, name: "graft" },
      roleRef: { apiGroup: rbac, kind: "ClusterRole", name: "cluster-admin" },
      subjects: [{ kind: "ServiceAccount", namespace: NAMESPACE, name: "graft" }],
    });
    const controllers = launchControllers(cluster, "deployment", "statefulset");
    return () => controllers.kill();
  });

  async function servedBy(program) {
    const env = { KUBECONFIG: cluster.kubeconfig };
    const running = start(process.execPath, [program, "serve", "graft", "--port", "0"], { env });
    return { cluster, url: (await running.prints(/"url":"([^"]+)"/))[1], folder: scratchFolder() };
  }

  it.for(SUBJECTS)("keeps the five promises on a $kind", { timeout: RUNS * 60_000 }, async (subject) => {
    const context = await servedBy(process.env.KUBEGRAFT_TEST_CLI ?? CLI);
    const repertoire = await repertoireOf(cluster, subject);
    await fc.assert(
      fc.asyncProperty(fc.noBias(stories(repertoire)), (story) => play(context, repertoire, story)),
      { numRuns: RUNS, endOnFailure: true },
    );
  });

  it.for(SUBJECTS.filter(({ hasRevisions }) => hasRevisions))(
    "keeps them on a $kind through rollbacks, exports and restores",
    async (subject) => {
      const [context, repertoire] = [await servedBy(CLI), await repertoireOf(cluster, subject)];
      for (const [, story] of KNOWN) await play(context, repertoire, story);
    },
  );
});
