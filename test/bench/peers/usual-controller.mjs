// A controller as client-node's own examples would have it: an informer, then a read and a patch for each object.
import {
  CoreV1Api,
  KubeConfig,
  makeInformer,
  PatchStrategy,
  setHeaderOptions,
} from "@kubernetes/client-node";
import pLimit from "p-limit";

const [count, inFlight] = process.argv.slice(2).map(Number);
const config = new KubeConfig();
config.loadFromDefault();
const api = config.makeApiClient(CoreV1Api);
const limit = pLimit(inFlight);
const asMergePatch = setHeaderOptions("Content-Type", PatchStrategy.MergePatch);
const start = performance.now();
let patched = 0;

async function reconcile(name) {
  const { metadata } = await api.readNamespace({ name });
  if (metadata.labels.cost === "usual") return;
  await api.patchNamespace({ name, body: { metadata: { labels: { cost: "usual" } } } }, asMergePatch);
  if (++patched < count) return;
  console.log(performance.now() - start);
  process.exit();
}

const informer = makeInformer(config, "/api/v1/namespaces", () => api.listNamespace());
for (const event of ["add", "update"]) {
  informer.on(
    event,
    ({ metadata: { name, labels } }) => labels.bench && labels.cost !== "usual" && limit(reconcile, name),
  );
}
await informer.start();
