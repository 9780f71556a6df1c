/**
 * Runs the image in a chroot as the chart's pod would: its own user, the rendered command, and a service account's
 * token. Unlike the tests on a real node, this works with any version of cgroups.
 */
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { chmodSync, copyFileSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { launchSandbox } from "../../infra/sandbox/sandbox.js";
import { waitFor } from "../../infra/sandbox/waiting.js";
import { NAMESPACE } from "../../shared/kube/objects.js";
import { todaysImage, withImageStore } from "../node/fixture/images.js";
import { installImageTools } from "../node/fixture/tools.js";
import { launch } from "../support/spawn.js";

const program = "buildah";

async function check({ flags, buildah }, image) {
  const { plane, client } = await launchSandbox({ crds: [] });
  const folder = mkdtempSync(join(tmpdir(), "kubegraft-account-"));
  let running;
  try {
    const where = ["-n", "kubegraft-system", "--kubeconfig", plane.kubeconfig];
    const settings = { namespaceMetadata: { rules: [{ name: "default", labels: { from: "image" } }] } };
    execFileSync("helm", [
      "install",
      "kubegraft",
      "infra/helm",
      // No kubelet runs the chart's Job here, and these settings need no webhook.
      "--no-hooks",
      "--set-json",
      `settings=${JSON.stringify(settings)}`,
      ...where,
    ]);
    const kubectl = (...args) => execFileSync("kubectl", [...args, ...where], { encoding: "utf8" });
    const pod = JSON.parse(kubectl("get", "deployment", "kubegraft", "-o", "json")).spec.template.spec;
    writeFileSync(join(folder, "token"), kubectl("create", "token", pod.serviceAccountName).trim());
    copyFileSync(plane.caFile, join(folder, "ca.crt"));
    chmodSync(folder, 0o755);

    const container = buildah("from", "--quiet", image);
    const inside = (...command) => buildah("run", container, "--", ...command);
    assert.equal(inside("id", "-u"), "1000");
    assert.match(inside("nvcf-trust-bundle-install", "--help"), /Usage/);

    const { hostname, port } = new URL(plane.server);
    const [{ args, env, readinessProbe }] = pod.containers;
    const variables = [
      `KUBERNETES_SERVICE_HOST=${hostname}`,
      `KUBERNETES_SERVICE_PORT=${port}`,
      ...env.map(({ name, value }) => `${name}=${value}`),
    ];
    running = launch(program, [
      ...[...flags, "run", ...variables.flatMap((each) => ["--env", each])],
      ...["--volume", `${folder}:/var/run/secrets/kubernetes.io/serviceaccount:ro`, container, "--"],
      ...JSON.parse(buildah("inspect", container)).OCIv1.config.Entrypoint,
      // The container shares this machine's network.
      ...args.map((arg) => arg.replace(/^--host=.*/, "--host=127.0.0.1").replace(/^--port=.*/, "--port=0")),
    ]);
    const [, url] = await running.prints(/"url":"([^"]+)"/);
    await waitFor(
      "the label",
      async () => (await client.get(NAMESPACE, { name: "default" })).metadata.labels.from,
    );
    await waitFor("the pod to be ready", async () => (await fetch(url + readinessProbe.httpGet.path)).ok);
    assert.deepEqual(
      running.logs().filter(({ severity }) => severity !== "INFO"),
      [],
    );
    console.log("The image labelled a namespace, as user 1000, with only the chart's roles.");
  } finally {
    await running?.kill("SIGTERM");
    await plane.stop();
    rmSync(folder, { recursive: true });
  }
}

installImageTools();
const archive = await todaysImage();
await withImageStore((store) => check(store, `docker-archive:${archive}`));
process.exit();
