import { buffer } from "node:stream/consumers";
import { expect, it, onTestFinished } from "vitest";
import { listen } from "../../infra/hosts/listen.js";
import { useCluster } from "../support/cluster.js";
import { deploy } from "../support/deployed.js";
import { namespace, refOf, unique } from "../support/objects.js";
import { post } from "../support/process.js";

const cluster = useCluster();
const configure = (team) =>
  cluster.configure({
    namespaceMetadata: { rules: [{ selector: { matchLabels: { team } }, labels: { cost: "1" } }] },
  });

/**
 * Knative's rules. Its ingress takes the whole request URI for /NAMESPACE/BROKER. Its filter delivers in binary mode,
 * and takes a reply that is neither empty nor a CloudEvent as a failure, which it delivers again.
 */
async function broker(subscriber, moreHeaders) {
  const deliveries = [];
  async function deliver({ data, datacontenttype, ...attributes }) {
    const headers = Object.fromEntries(
      Object.entries(attributes).map(([key, value]) => [`ce-${key}`, value]),
    );
    for (let attempt = 0; attempt < 3; attempt++) {
      const reply = await fetch(subscriber, {
        method: "POST",
        headers: { ...headers, ...moreHeaders, "content-type": datacontenttype },
        body: JSON.stringify(data),
      });
      const isEvent = ["specversion", "id", "type", "source"].every((key) => reply.headers.has(`ce-${key}`));
      const accepted = reply.ok && ((await reply.text()) === "" || isEvent);
      deliveries.push({ id: attributes.id, accepted, isEvent });
      if (accepted) return;
    }
  }
  const server = await listen(
    async (request, response) => {
      if (request.url !== "/team/default") return response.writeHead(404).end();
      const event = JSON.parse(await buffer(request));
      response.writeHead(202).end();
      if (event.subject === "namespace-metadata") await deliver(event).catch(() => {});
    },
    { host: "127.0.0.1", port: 0 },
  );
  onTestFinished(() => server.close());
  return { url: `${server.url}/team/default`, deliveries };
}

it.each([
  ["asks for a reply, and gets none to publish", { prefer: "reply" }, false],
  ["does not ask, and gets the report as a CloudEvent", {}, true],
])("is delivered each event once by a broker that %s", async (_, headers, isEvent) => {
  const team = unique("team");
  await configure(team);
  const served = await deploy("namespace-metadata", { KUBECONFIG: cluster.kubeconfig });
  const { url, deliveries } = await broker(served.url, headers);
  await cluster.start(["bridge", "--sink", url]).prints(/watching for/);
  const ns = await cluster.apply(namespace(unique("ns"), { labels: { team } }));
  await expect.poll(() => cluster.labels(ns)).toEqual({ team, cost: "1" });
  await expect.poll(() => deliveries.length).toBeGreaterThan(1);
  expect(deliveries).toEqual(
    [...new Set(deliveries.map(({ id }) => id))].map((id) => ({ id, accepted: true, isEvent })),
  );
});

it("logs an entry for each line when the framework adds execution ids", async () => {
  await configure("logged");
  const served = await deploy("namespace-metadata", {
    KUBECONFIG: cluster.kubeconfig,
    LOG_EXECUTION_ID: "true",
  });
  const made = await cluster.applyAll(
    ["a", "b", "c"].map((name) => namespace(name, { labels: { team: "logged" } })),
  );
  await post(served.url, made.map(refOf));
  await expect
    .poll(() =>
      served
        .logs()
        .map(({ severity, target, "logging.googleapis.com/labels": labels }) => [
          severity,
          target?.name,
          "execution_id" in labels,
        ]),
    )
    .toEqual(["a", "b", "c"].map((name) => ["INFO", name, true]));
});
