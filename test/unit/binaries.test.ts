import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { chmodSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it, onTestFinished } from "vitest";
import { listen } from "../../infra/hosts/listen.js";
import { findBinaries } from "../../infra/sandbox/binaries.js";
import { scratchFile, scratchFolder } from "../support/scratch.js";

function program(path, script, folder) {
  chmodSync(scratchFile(path, `#!/bin/sh\n${script}\n`, folder), 0o755);
}

function folderOfBinaries(under = ".") {
  const folder = scratchFolder();
  for (const name of ["etcd", "kube-apiserver"]) program(join(under, name), `echo ${name}`, folder);
  return folder;
}

/** An archive laid out as envtest's, behind a redirect as GitHub serves it. */
async function servedArchive() {
  const bytes = execFileSync("tar", [
    "-czf",
    "-",
    "-C",
    folderOfBinaries("controller-tools/envtest"),
    "controller-tools",
  ]);
  const served = { downloads: 0, sha512: createHash("sha512").update(bytes).digest("hex") };
  const server = await listen(
    (request, response) => {
      if (request.url === "/envtest") return response.writeHead(302, { location: "/file" }).end();
      served.downloads++;
      return response.writeHead(request.url === "/file" ? 200 : 404).end(bytes);
    },
    { host: "127.0.0.1", port: 0 },
  );
  onTestFinished(server.close);
  return Object.assign(served, { url: `${server.url}/envtest` });
}

const machine = (more = {}) => ({ XDG_CACHE_HOME: scratchFolder(), PATH: scratchFolder(), ...more });

it("prefers KUBEBUILDER_ASSETS", async () => {
  const [assets, archive] = [folderOfBinaries(), await servedArchive()];
  expect(await findBinaries({ env: machine({ KUBEBUILDER_ASSETS: assets }), archive })).toBe(assets);
  expect(archive.downloads).toBe(0);
});

it("downloads the archive once, says so, and then uses its cache", async () => {
  const [env, archive, lines] = [machine(), await servedArchive(), []];
  const folder = await findBinaries({ env, archive, progress: (line) => lines.push(line) });
  expect(execFileSync(join(folder, "etcd")).toString()).toBe("etcd\n");
  expect(await findBinaries({ env, archive })).toBe(folder);
  expect([archive.downloads, lines]).toEqual([1, [expect.stringContaining("with the envtest archive")]]);
});

it("moves on from an installer that fails to one that works, and asks for conda-forge alone", async () => {
  const [env, archive] = [machine(), await servedArchive()];
  program("micromamba", "exit 1", env.PATH);
  program(
    "conda",
    `echo "$@" > ${env.PATH}/asked; mkdir -p "$4"; cp -r ${folderOfBinaries("bin")}/bin "$4"`,
    env.PATH,
  );
  expect(readdirSync(await findBinaries({ env, archive }))).toEqual(["etcd", "kube-apiserver"]);
  expect(readFileSync(join(env.PATH, "asked"), "utf8")).toContain(
    "--override-channels -c conda-forge kubernetes-server",
  );
  expect(archive.downloads).toBe(0);
});

it.each([
  ["a wrong hash", () => ({ sha512: "0" }), "does not match its pinned SHA-512"],
  ["a missing file", ({ url }) => ({ url: `${url}-gone` }), "answered HTTP 404"],
])("keeps nothing after %s, and says what to install", async (_, change, cause) => {
  const [env, archive] = [machine(), await servedArchive()];
  program("mamba", "echo no channel >&2; exit 1", env.PATH);
  await expect(findBinaries({ env, archive: { ...archive, ...change(archive) } })).rejects.toThrow(
    new RegExp(`mamba: no channel.*${cause}.*Install micromamba.*KUBEBUILDER_ASSETS`, "s"),
  );
  expect(readdirSync(join(env.XDG_CACHE_HOME, "kubegraft"))).toEqual([]);
});
