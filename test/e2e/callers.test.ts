/** Who gets an answer from `serve`, and where a kubeconfig's credentials go. */

import { readFileSync, writeFileSync } from "node:fs";
import { beforeAll, expect, it, onTestFinished } from "vitest";
import { listen } from "../../infra/hosts/listen.js";
import { directTo } from "../support/accounts.js";
import { useGraftCluster } from "../support/grafts.js";
import { kubeconfigFor, namespace, refOf } from "../support/objects.js";
import { cli, post } from "../support/process.js";
import { scratchFile } from "../support/scratch.js";

const cluster = useGraftCluster();
beforeAll(() => cluster.configure({ graft: {} }));

const withToken = () => ["--token-file", scratchFile("token", "s3cret\n")];

it("answers a webhook's call only at the path of its token", async () => {
  const { url } = await cluster.serve("graft-admit", withToken());
  const review = readFileSync("test/payloads/graft-admit.review.json", "utf8");
  const statusAt = async (path) =>
    (await post(url + path, review, { authorization: "Bearer s3cret" })).status;
  expect(await Promise.all(["/", "/s3cre", "/s3cret/x", "/s3cret?timeout=5s"].map(statusAt))).toEqual([
    403, 403, 403, 200,
  ]);
  expect((await fetch(`${url}/healthz`)).status).toBe(200);
});

it("answers any other function's call only with the bearer token, as the file has it now", async () => {
  const flags = withToken();
  const { url } = await cluster.serve("graft", flags);
  const statusWith = async (token) =>
    (await post(`${url}/s3cret`, refOf(namespace("default")), token && { authorization: `Bearer ${token}` }))
      .status;
  expect(await Promise.all([undefined, "other", "s3cret"].map(statusWith))).toEqual([401, 401, 200]);
  writeFileSync(flags[1], "other");
  expect(await Promise.all(["other", "s3cret"].map(statusWith))).toEqual([200, 401]);
});

it.each(["0.0.0.0", "::", "", "example.com"])("refuses to listen on %j with no token", async (host) => {
  expect(await cluster.cli(["serve", "graft", "--host", host])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("needs --token-file"),
  });
});

it("sends no credential to a server that has no TLS", async () => {
  const seen = [];
  const server = await listen(
    (request, response) => {
      seen.push(request.headers.authorization);
      response.writeHead(403).end("{}");
    },
    { host: "127.0.0.1", port: 0 },
  );
  onTestFinished(server.close);
  const kubeconfig = scratchFile("kubeconfig", kubeconfigFor({ server: server.url }, { token: "s3cret" }));
  await cli(["owners", "namespace/default", "--kubeconfig", kubeconfig]);
  expect(seen).toEqual([undefined]);
});

it("refuses a CA beside insecure-skip-tls-verify", async () => {
  const given = kubeconfigFor(
    { ...directTo(cluster), "insecure-skip-tls-verify": true },
    { token: cluster.plane.token },
  );
  expect(
    await cli(["owners", "namespace/default", "--kubeconfig", scratchFile("kubeconfig", given)]),
  ).toMatchObject({ code: 2, stderr: expect.stringContaining("beside insecure-skip-tls-verify") });
});
