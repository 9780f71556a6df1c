/** The webhook behind its Service, and a running pod that trusts the injected CA. */
import { createServer } from "node:https";
import { afterAll, beforeAll, expect, it, onTestFinished } from "vitest";
import { listen } from "../../infra/hosts/listen.js";
import { digestOf, makeCa, makeLeaf } from "../support/certificates.js";
import { namespace, secret } from "../support/objects.js";
import { app, cluster, inPod, installChart, runningPods, SYSTEM, uninstallChart } from "./fixture/cluster.js";
import { NETWORK } from "./fixture/configuration.js";
import { REPOSITORY } from "./fixture/images.js";

const [old, next, webhookCa] = await Promise.all(["old", "next", "webhook"].map((name) => makeCa(name)));
const CHOSEN = { trust: "corp" };
const setCa = ({ pem }) => cluster.apply(secret(SYSTEM, "corp-ca", { "ca.crt": pem }));

const install = (more) =>
  installChart({
    webhook: { enabled: true, secretName: "webhook-tls", caBundle: webhookCa.pem },
    settings: {
      tlsConfig: {
        sources: [{ secret: { namespace: SYSTEM, name: "corp-ca", key: "ca.crt" } }, { publicRoots: false }],
        overlap: "1h",
        formats: ["pkcs12"],
        namespaceSelector: { matchLabels: CHOSEN },
        pods: { selector: { matchLabels: CHOSEN } },
        ...more,
      },
    },
  });

beforeAll(async () => {
  const leaf = await makeLeaf(webhookCa, "webhook", { dns: `kubegraft-tls-inject.${SYSTEM}.svc` });
  await cluster.apply(namespace(SYSTEM));
  await cluster.apply(secret(SYSTEM, "webhook-tls", { "tls.crt": leaf.pem, "tls.key": leaf.key }));
  await setCa(old);
  await install();
});
afterAll(uninstallChart);

async function serverOf(ca) {
  const leaf = await makeLeaf(ca, "server", { ip: NETWORK.ADDRESS });
  const https = createServer({ cert: leaf.pem, key: leaf.key });
  const server = await listen(
    (_, response) => response.end("hello"),
    { host: NETWORK.ADDRESS, port: 0 },
    https,
  );
  onTestFinished(server.close);
  return server.url;
}

async function runningWithTrust(container) {
  const ns = await cluster.namespace({ labels: CHOSEN });
  onTestFinished(() => cluster.delete(namespace(ns)));
  await cluster.apply(secret(ns, "options", { java: "-Xmx1g" }));
  await cluster.apply(
    app(ns, "client", { labels: CHOSEN, container, pod: { terminationGracePeriodSeconds: 0 } }),
  );
  return (await runningPods(ns, "client"))[0];
}

it("lets a running pod reach a server of the old CA and of the new one, until the old is distrusted", async () => {
  const pod = await runningWithTrust({ image: `${REPOSITORY}:today`, command: ["sleep", "365d"] });
  const servers = [await serverOf(old), await serverOf(next)];
  const script = "fetch(process.argv[1]).then((r) => r.text(), (e) => e.cause.code).then(console.log)";
  const answers = () =>
    Promise.all(servers.map(async (url) => (await inPod(pod, "node", "-e", script, url)).trim()));
  const REFUSED = "UNABLE_TO_VERIFY_LEAF_SIGNATURE";
  expect(await answers()).toEqual(["hello", REFUSED]);

  await setCa(next);
  await expect.poll(answers).toEqual(["hello", "hello"]);
  await install({ distrust: [digestOf(old)] });
  await expect.poll(answers).toEqual([REFUSED, "hello"]);
  expect((await cluster.get(pod)).status.containerStatuses).toMatchObject([{ restartCount: 0 }]);
});

it.each([
  ["in the manifest", { value: "-Xmx1g" }],
  ["in a Secret", { valueFrom: { secretKeyRef: { name: "options", key: "java" } } }],
])("joins Java options that are %s", async (_, own) => {
  const pod = await runningWithTrust({ env: [{ name: "JAVA_TOOL_OPTIONS", ...own }] });
  expect(await inPod(pod, "sh", "-c", 'echo "$JAVA_TOOL_OPTIONS"')).toBe(
    "-Djavax.net.ssl.trustStore=/etc/kubegraft/trust/truststore.p12 -Djavax.net.ssl.trustStoreType=PKCS12 -Xmx1g\n",
  );
});
