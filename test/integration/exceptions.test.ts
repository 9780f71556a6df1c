/** Exceptions, opt-outs, and the state of each matched object. */
import { expect, it } from "vitest";
import { adminOf } from "../support/admin.js";
import { deploymentWith, podSpecOf, tolerating, useAdmittingCluster } from "../support/admitting.js";
import { clientFor } from "../support/cluster.js";
import { edited, graftOf, labelled, onConfigMaps, v1 } from "../support/grafts.js";
import { configMap, kubeconfigFor } from "../support/objects.js";
import { fleetIn } from "../support/paced.js";
import { scratchFile } from "../support/scratch.js";

const cluster = useAdmittingCluster();

const HARDEN = {
  each: [{ in: "spec.containers", defaults: { securityContext: { allowPrivilegeEscalation: false } } }],
};
const TWO = { containers: ["main", "agent"].map((name) => ({ name, image: "web:1" })) };
const hardening = (names, spec) =>
  graftOf("kubegraft-system", { match: { workloads: "all", namespaces: { names } }, pod: HARDEN, ...spec });
const hardened = (workload) =>
  podSpecOf(workload)
    .containers.filter((each) => each.securityContext?.allowPrivilegeEscalation === false)
    .map(({ name }) => name);
const countsOf = async (graft) => (await cluster.get(graft)).status;
const inSeconds = (seconds) => new Date(Date.now() + seconds * 1000).toISOString();
const named = ({ metadata }) => [`graft/${metadata.name}`, "-n", metadata.namespace];

it("leaves out a namespace, a workload or one container, at admission and in the reconciler alike", async () => {
  const names = [await cluster.namespace(), await cluster.namespace({ labels: { vendor: "yes" } })];
  const except = [
    { namespaces: { selector: { matchLabels: { vendor: "yes" } } }, reason: "a vendor's" },
    { names: ["legacy-*"], reason: "old" },
    { names: ["mixed-*"], containers: ["agent"], reason: "needs root" },
  ];
  const deploy = (age) =>
    cluster.applyAll([
      ...["web", "legacy", "mixed"].map((name) => deploymentWith(names[0], `${name}-${age}`, TWO)),
      deploymentWith(names[1], `web-${age}`, TWO),
    ]);
  const expected = [["main", "agent"], [], ["main"], []];
  const older = await deploy("older");
  const graft = hardening(names, { maxRemovals: 0 });
  await cluster.settled(graft);
  await cluster.settled(edited(graft, { except }));
  expect((await Promise.all(older.map(cluster.get))).map(hardened)).toEqual(expected);
  expect(await countsOf(graft)).toMatchObject({ targets: 4, right: 1, excepted: 3 });
  expect((await deploy("newer")).map(hardened)).toEqual(expected);
});

it("spares an excepted container from a removal, and from a name that stands for all", async () => {
  const ns = await cluster.namespace();
  const web = await cluster.apply(
    deploymentWith(ns, "web", { containers: TWO.containers.map((each) => ({ ...each, tty: true })) }),
  );
  const pod = {
    remove: ["spec.containers[*].tty"],
    set: { spec: { containers: [{ name: "*", workingDir: "/app" }] } },
  };
  await cluster.settled(hardening([ns], { pod, except: [{ containers: ["agent"], reason: "as it is" }] }));
  expect(
    podSpecOf(await cluster.get(web)).containers.map(({ tty, workingDir }) => [tty, workingDir]),
  ).toEqual([
    [undefined, "/app"],
    [true, undefined],
  ]);
});

it("deletes what it created for an excepted object, with no brake", async () => {
  const ns = await cluster.namespace();
  const template = { ...v1("ConfigMap"), metadata: { name: "info" }, data: { a: "b" } };
  const graft = graftOf(ns, {
    match: { kinds: [v1("Namespace")], names: [ns] },
    create: [{ template }],
    maxRemovals: 0,
  });
  await cluster.settled(graft);
  await cluster.settled(edited(graft, { except: [{ names: [ns], reason: "not here" }] }));
  expect([await cluster.get(configMap(ns, "info")), (await countsOf(graft)).excepted]).toEqual([
    undefined,
    1,
  ]);
});

it("puts each matched object in one state, and gives an auditor all of it", async () => {
  const ns = await cluster.namespace();
  const escalating = {
    containers: [{ name: "main", image: "web:1", securityContext: { allowPrivilegeEscalation: true } }],
  };
  const job = {
    apiVersion: "batch/v1",
    kind: "Job",
    metadata: { namespace: ns, name: "old" },
    spec: { template: { spec: { ...TWO, restartPolicy: "Never" } } },
  };
  await cluster.applyAll([
    job,
    deploymentWith(ns, "web"),
    deploymentWith(ns, "legacy"),
    deploymentWith(ns, "own", escalating),
    deploymentWith(ns, "still", {}, { annotations: { "kubegraft.dev/paused": "true" } }),
  ]);
  const graft = hardening([ns], {
    except: [{ names: ["legacy"], until: "2100-03-01", reason: '=HYPERLINK("x"), y' }],
  });
  await cluster.settled(graft);
  expect((await cluster.condition(graft)).message).toBe(
    "1 of 5 targets right, 1 paused, 1 excepted, 1 overridden, 1 missed",
  );
  const { stdout } = await cluster.cli(["targets", ...named(graft), "-o", "csv"]);
  expect(
    stdout
      .trim()
      .split("\n")
      .map((line) => line.split('"')[7]),
  ).toEqual(["state", "excepted", "overridden", "paused", "right", "missed"]);
  expect(stdout).toContain(`"Deployment","${ns}","legacy","excepted","'=HYPERLINK(""x""), y","2100-03-01"`);
  expect(stdout).toContain(
    "its owner has set spec.template.spec.containers[name=main].securityContext.allowPrivilegeEscalation",
  );
});

it("previews what an exception takes away and adds, and check warns of one that has passed", async () => {
  const ns = await cluster.namespace();
  await cluster.apply(configMap(ns, "a", {}));
  const graft = onConfigMaps(ns, { set: labelled({ a: "b" }) });
  const until = (date) => edited(graft, { except: [{ names: ["a"], until: date, reason: "why" }] });
  const run = (verb, given) => cluster.cli([verb, "-f", scratchFile("graft.json", given)]);
  await cluster.settled(graft);
  expect((await run("diff", until("2100-01-01"))).stdout).toMatch(
    /patched: excepted until 2100-01-01: why\n +- metadata.labels.a/,
  );
  await cluster.settled(until("2100-01-01"));
  expect((await run("diff", graft)).stdout).toContain('+ metadata.labels.a: "b"');
  expect(await run("check", until("2020-01-01"))).toMatchObject({
    code: 0,
    stderr: expect.stringContaining("has passed"),
  });
  expect(await run("check", until("03/01/2100"))).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("is ambiguous"),
  });
});

it.each([
  ["under run", () => cluster.run()],
  [
    "behind a queue, after a restart of the bridge and of the function",
    async () => {
      const served = await cluster.serve("graft");
      const bridge = cluster.start(["bridge", "--sink", served.url]);
      return { kill: () => Promise.all([bridge.kill(), served.kill()]), restarts: true };
    },
  ],
])("expires with no edit %s", async (_, start) => {
  const ns = await cluster.namespace();
  const map = await cluster.apply(configMap(ns, "a", {}));
  const graft = onConfigMaps(ns, { set: labelled({ a: "b" }) });
  await cluster.grant(graft);
  const running = await start();
  const until = inSeconds(12);
  await cluster.apply(edited(graft, { except: [{ names: ["a"], until, reason: "a moment" }] }));
  await expect.poll(() => countsOf(graft)).toMatchObject({ excepted: 1 });
  if (running.restarts) await running.kill().then(start);
  await expect.poll(() => cluster.labels(map)).toEqual({ a: "b" });
  expect(Date.now()).toBeGreaterThan(Date.parse(until) - 1000);
  await expect.poll(() => countsOf(graft)).toMatchObject({ targets: 1, right: 1 });
  expect(
    (await cluster.events("ExceptionExpiring")).map(({ involvedObject }) => involvedObject.name),
  ).toContain(graft.metadata.name);
});

it("lets a team with no right on Grafts find the one that restarted its workload, and take that one off", async () => {
  const {
    ns,
    manifests: [web],
  } = await fleetIn(cluster, 1);
  const rollout = { soak: "0" };
  const grafts = [hardening([ns], { rollout }), hardening([ns], { rollout, pod: tolerating("spot") })];
  const key = `kubegraft-system/${grafts[0].metadata.name}`;
  await cluster.run();
  for (const graft of grafts) await cluster.reaches(await cluster.install(graft), "Settled");
  const metadata = { namespace: ns, name: "team" };
  const apiVersion = "rbac.authorization.k8s.io/v1";
  await cluster.applyAll([
    { ...v1("ServiceAccount"), metadata },
    {
      apiVersion,
      kind: "Role",
      metadata,
      rules: [{ apiGroups: ["", "apps"], resources: ["deployments", "events"], verbs: ["*"] }],
    },
    {
      apiVersion,
      kind: "RoleBinding",
      metadata,
      roleRef: { kind: "Role", name: "team" },
      subjects: [{ kind: "ServiceAccount", name: "team" }],
    },
  ]);
  const { status } = await cluster.call("POST", `/api/v1/namespaces/${ns}/serviceaccounts/team/token`, {
    body: { spec: {} },
  });
  const KUBECONFIG = scratchFile("kubeconfig", kubeconfigFor(cluster.proxy.cluster, { token: status.token }));
  const team = adminOf(clientFor(KUBECONFIG));
  await expect
    .poll(async () => (await team.list({ ...v1("Event"), namespace: ns })).map(({ message }) => message))
    .toContainEqual(
      expect.stringMatching(
        `Graft ${key}, generation 1, restarts .*allowPrivilegeEscalation.*kubegraft.dev/except: ${key}$`,
      ),
    );
  const explained = await cluster.cli(["explain", "deploy/web-1", "-n", ns], { env: { KUBECONFIG } });
  expect(explained.stdout).toContain(`kubegraft.dev/except=${key}`);
  await team.patch(web, { metadata: { annotations: { "kubegraft.dev/except": `other/graft, ${key}` } } });
  await expect.poll(async () => hardened(await cluster.get(web))).toEqual([]);
  expect(podSpecOf(await cluster.get(web)).tolerations).toHaveLength(1);
});

it("says that an opt-out needs the Graft's namespace", async () => {
  const ns = await cluster.namespace();
  const graft = hardening([ns]);
  const annotations = { "kubegraft.dev/except": graft.metadata.name };
  await cluster.apply(deploymentWith(ns, "web", {}, { annotations }));
  await cluster.settled(graft);
  const { stdout } = await cluster.cli(["explain", "deploy/web", "-n", ns]);
  expect(stdout).toContain(`write kubegraft-system/${graft.metadata.name}`);
});

it("ignores both of a team's annotations with allowOptOut: false", async () => {
  const ns = await cluster.namespace();
  const graft = hardening([ns], { allowOptOut: false });
  const annotations = {
    "kubegraft.dev/paused": "true",
    "kubegraft.dev/except": `kubegraft-system/${graft.metadata.name}`,
  };
  const older = await cluster.apply(deploymentWith(ns, "older", {}, { annotations }));
  await cluster.settled(graft);
  const newer = await cluster.apply(deploymentWith(ns, "newer", {}, { annotations }));
  expect([await cluster.get(older), newer].map(hardened)).toEqual([["main"], ["main"]]);
});

it("shows a default quantity in explain and owners", async () => {
  const ns = await cluster.namespace();
  await cluster.apply(deploymentWith(ns, "web"));
  await cluster.settled(
    hardening([ns], {
      pod: { each: [{ in: "spec.containers", defaults: { resources: { requests: { memory: "16Mi" } } } }] },
    }),
  );
  for (const verb of ["explain", "owners"])
    expect((await cluster.cli([verb, "deploy/web", "-n", ns])).stdout).toContain('memory: "16Mi"');
});
