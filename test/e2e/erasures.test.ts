import { expect, it } from "vitest";
import { useCluster } from "../support/cluster.js";
import { configMap } from "../support/objects.js";

const cluster = useCluster({ crds: () => [] });
const TRACKING = "argocd.argoproj.io/tracking-id";

it("prints only the writes that remove what another manager held, in every namespace", async () => {
  const ns = await cluster.namespace();
  const tracked = (name, annotations, team = "ml") =>
    configMap(ns, name, { a: "1" }, { labels: { team }, annotations });
  const [wiped, unselected, silent] = await cluster.applyAll(
    [
      tracked("wiped", { [TRACKING]: "x" }),
      tracked("unselected", { [TRACKING]: "x" }, "web"),
      tracked("silent", { [TRACKING]: "x" }),
      tracked("own", { a: "1", b: "2" }),
    ],
    "argocd",
  );
  await cluster.patch(tracked("own"), { metadata: { annotations: { mine: "1", also: "2" } } }, "editor");
  const watching = cluster.start([
    "owners",
    "cm",
    "-A",
    "-l",
    "team in (ml)",
    "--watch",
    "--erased",
    "-o",
    "json",
  ]);
  await watching.prints(/Watching/);

  await cluster.apply(tracked("own", { a: "1" }), "argocd");
  await cluster.patch(tracked("own"), { metadata: { annotations: { mine: null } } }, "editor");
  await cluster.apply(tracked("own", { c: "3" }), "argocd");
  for (const { metadata } of [unselected, wiped])
    await cluster.replace(
      configMap(ns, metadata.name, { a: "1" }, { labels: { ...metadata.labels, cost: "1" } }),
      "careless",
    );
  await expect
    .poll(() => Date.now() - Date.parse(silent.metadata.managedFields[0].time))
    .toBeGreaterThan(1500);
  await cluster.replace(tracked("silent"), "careless");
  await watching.prints(/"silent"/);

  const path = `metadata.annotations["${TRACKING}"]`;
  expect(
    watching.stdout
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line)),
  ).toMatchObject([
    { target: { namespace: ns, name: "wiped" }, path, from: "x", by: ["careless"], takenFrom: ["argocd"] },
    { target: { name: "silent" }, path, by: [], takenFrom: ["argocd"] },
  ]);
});

it("follows every change to a kind in one namespace", async () => {
  const ns = await cluster.namespace();
  const watching = cluster.start(["owners", "configmaps", "-n", ns, "--watch"]);
  await watching.prints(/Watching 0 ConfigMap objects/);
  await cluster.apply(configMap("default", "elsewhere", { a: "1" }));
  await cluster.patch(await cluster.apply(configMap(ns, "a", { a: "1" })), { data: { a: "2" } });
  await watching.prints(/editor/);
  expect(watching.stdout.replace(/^\S+ /gm, "")).toBe(
    `ConfigMap ${ns}/a  the object was created\nConfigMap ${ns}/a  editor  ~ data.a: "1" -> "2" (taken from other)\n`,
  );
});
