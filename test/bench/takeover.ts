/** The jobs of the tools that kubegraft takes over from: restarts and copies in a large cluster, and a CA's rotation. */
import { join } from "node:path";
import { CONFIG_MAP } from "../../shared/kube/objects.js";
import { configMap, deployment, secret } from "../support/objects.js";
import { caSecret } from "../support/trust.js";
import {
  AS_IN_THE_IMAGE,
  alternate,
  converged,
  cpuMs,
  median,
  peakMegabytes,
  range,
  row,
  spawn,
  spreadOfRatios,
  startCluster,
  until,
} from "./rig.js";
import { applyBarely } from "./throughput.js";
import { addTenants, CAS, nameOf, WORKLOADS } from "./workloads.js";

/** The first process adopts every workload and makes the copies. The later ones start on a settled cluster. */
export async function reloadAndReflect() {
  // Node takes half of a container's memory limit as its heap limit, and collects sooner under a small one.
  await peaksWith("under the chart's limit of 512 MiB", {
    NODE_OPTIONS: `${AS_IN_THE_IMAGE.NODE_OPTIONS} --max-old-space-size=256`,
  });
  await peaksWith("with no memory limit", AS_IN_THE_IMAGE);
}

async function peaksWith(title, env) {
  const [NAMESPACES, SOURCES, USERS] = [200, 10_000, 2000];
  const cluster = await startCluster();
  await addTenants(cluster, NAMESPACES);
  const placeOf = (index) => nameOf(index % NAMESPACES);
  const data = { text: "x".repeat(2000) };
  await cluster.applyAll(
    range(SOURCES / 2).flatMap((index) =>
      [configMap, secret].map((make) => make(placeOf(index), `source-${index}`, data)),
    ),
  );
  const shared = secret("default", "shared", data);
  shared.metadata.annotations = Object.fromEntries(
    ["allowed", "auto-enabled"].map((key) => [`reflector.v1.k8s.emberstack.com/reflection-${key}`, "true"]),
  );
  await cluster.apply(shared);
  await cluster.applyAll(
    range(USERS).map((index) => {
      const name = `source-${index}`;
      const web = deployment(placeOf(index), `web-${index}`, {
        annotations: { "reloader.stakater.com/auto": "true" },
      });
      const envFrom = [{ configMapRef: { name } }, { secretRef: { name } }];
      web.spec.template.spec = { containers: [{ name: "main", image: "web:1", envFrom }] };
      return web;
    }),
  );
  await cluster.configure({ reload: {}, reflect: { from: { names: ["default"] } } });
  async function peak(round) {
    const bridge = await cluster.bridge(["run"], env);
    await converged(bridge, round === 0 ? USERS + NAMESPACES : 0);
    const megabytes = peakMegabytes(bridge);
    await bridge.kill();
    return megabytes;
  }
  const [[first, ...later]] = await alternate([peak], 4);
  row(
    `peak RSS of reload and reflect, ${SOURCES} sources and ${USERS} workloads, ${title}`,
    `${first} MB at the first start`,
    `${median(later)} MB at a later one`,
  );
  await cluster.plane.stop();
}

/** Each side rotates a CA that every namespace has already. One watch times it, from the first copy to the last. */
export async function rotation() {
  const COPIES = 1000;
  const { create, settings, wrong } = WORKLOADS["tls-config"];
  const cluster = await startCluster();
  await addTenants(cluster, COPIES);
  await create(cluster);
  await cluster.configure(settings);
  const bridge = await cluster.bridge(["run"], AS_IN_THE_IMAGE);
  await converged(bridge, COPIES);
  let turn = 0;
  const timing = (name, start) => async () => {
    const seen = [];
    const stop = await cluster.observe({ ...CONFIG_MAP, name, metadataOnly: true }, () =>
      seen.push(performance.now()),
    );
    const end = await start();
    await until("the copies", () => seen.length >= COPIES);
    stop();
    await end?.();
    return seen[COPIES - 1] - seen[0];
  };
  const copyFor = (index) =>
    configMap(nameOf(index), "bare", { ...wrong(index).data, "nvcf-ca-bundle.pem": CAS[turn % 2].pem });
  const publisher = () =>
    spawn(join(cluster.binaries, "kube-controller-manager"), [
      ...[
        "--controllers=root-ca-certificate-publisher-controller",
        "--leader-elect=false",
        "--secure-port=0",
      ],
      ...["--kube-api-qps=100000", "--kube-api-burst=100000", `--kubeconfig=${cluster.plane.kubeconfig}`],
      `--root-ca-file=${cluster.file("root.crt", CAS[turn % 2].pem)}`,
    ]).kill;
  const contenders = [
    timing("bare", async () => void (await applyBarely(cluster, range(COPIES).map(copyFor), "bare", 16))),
    timing("kube-root-ca.crt", publisher),
    timing("nvcf-transport-trust-bundle", async () => {
      await cluster.apply(caSecret(CAS[++turn % 2].pem));
      return () => converged(bridge, COPIES);
    }),
  ];
  await alternate(contenders, 2);
  const before = cpuMs(bridge);
  const [bare, theirs, ours] = await alternate(contenders);
  const rate = (runs) => `${Math.round((COPIES * 1000) / median(runs))}/s`;
  row(
    `a CA to ${COPIES} namespaces`,
    rate(ours),
    `bare applies ${rate(bare)}`,
    spreadOfRatios(bare, ours),
    `the root CA publisher ${spreadOfRatios(bare, theirs)}`,
    `${((cpuMs(bridge) - before) / COPIES / ours.length).toFixed(2)} ms of CPU for each copy`,
  );
  await bridge.kill("SIGTERM");
  await cluster.plane.stop();
}
