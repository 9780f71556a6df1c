import { mkdirSync, readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { expect, it } from "vitest";
import manifest from "../../package.json";
import { kubeconfigOf } from "../support/accounts.js";
import { useCluster } from "../support/cluster.js";
import { deploy } from "../support/deployed.js";
import { blocksIn } from "../support/manual.js";
import { namespace, refOf } from "../support/objects.js";
import { functionsFlag } from "../support/own-function.js";
import { npm, packedTarball, projectWith } from "../support/package.js";
import { post, run, start } from "../support/process.js";
import { rayJob, rayJobCrd, raySpec } from "../support/ray.js";
import { scratchFile, scratchFolder } from "../support/scratch.js";

const cluster = useCluster({ crds: () => [rayJobCrd()] });
const pinned = (name) => `${name}@${manifest.devDependencies[name] ?? manifest.dependencies[name]}`;

it("runs the manual's own code against the packed package", { timeout: 300_000 }, async () => {
  const cwd = await projectWith(
    await packedTarball(),
    ...["zod", "@types/node", "@google-cloud/functions-framework"].map(pinned),
  );
  const [definition, entryPoint] = blocksIn("docs/guides/own-functions.md", "js");
  expect(definition.split("\n").length).toBeLessThan(40);
  for (const [name, code] of Object.entries({ "ray-maintenance.js": definition, "index.js": entryPoint }))
    scratchFile(name, code, cwd);
  const env = { KUBECONFIG: cluster.kubeconfig };
  const kubegraft = (...args) => start(join(cwd, "node_modules/.bin/kubegraft"), args, { cwd, env });
  const withOurs = (...args) => kubegraft(...args, "--functions", "ray-maintenance.js");

  const settings = scratchFile("settings.yaml", "rayMaintenance: {}");
  expect((await withOurs("check", settings).exited).stdout).toContain(
    "ray-maintenance: enforce, as kubegraft-ray-maintenance",
  );
  expect(
    (await withOurs("check", scratchFile("typo.yaml", "rayMaintenance: {lable: a}")).exited).stderr,
  ).toContain("did you mean label?");
  await cluster.configure({ rayMaintenance: {} });
  const maintenance = (on) =>
    cluster.apply(namespace("ml", { labels: on ? { "example.com/maintenance": "" } : {} }));
  await maintenance(true);
  const jobs = await cluster.applyAll([
    rayJob("ml", "train", raySpec),
    rayJob("ml", "held", { ...raySpec, suspend: true }),
  ]);
  const suspended = (expected) =>
    expect
      .poll(() => Promise.all(jobs.map(async (job) => (await cluster.get(job)).spec.suspend)))
      .toEqual(expected);

  expect(await withOurs("diff").exited).toMatchObject({
    code: 1,
    stdout: expect.stringContaining("+ spec.suspend: true"),
  });
  expect((await withOurs("invoke", "ray-maintenance", "rayjob/train", "-n", "ml").exited).stdout).toContain(
    "RayJob ml/train patched",
  );
  await cluster.applyAll(
    JSON.parse((await withOurs("rbac", "--all-in-one", "-o", "json").exited).stdout).items,
  );
  const running = withOurs("run", "--kubeconfig", await kubeconfigOf(cluster, "kubegraft"));
  await maintenance(false);
  await suspended([undefined, true]);
  await running.kill();

  const byHand = await deploy("ray-maintenance", env, { folder: cwd, installedIn: cwd });
  expect((await post(byHand.url, refOf(jobs[0]))).body.results[0].outcome).toBe("unchanged");

  const out = scratchFolder();
  const folder = join(out, "ray-maintenance");
  for (const _ of ["first", "again"])
    expect(await kubegraft("build", "ray-maintenance.js", "--out", out).exited).toMatchObject({
      code: 0,
      stdout: `${folder}\n`,
    });
  await npm(["ci"], folder);
  expect(readFileSync(join(folder, "function.cjs"), "utf8")).not.toContain("podgang-annotations");
  scratchFile(
    "meta.js",
    `export { default } from "./ray-maintenance.js";\nconsole.error(import.meta.url);`,
    cwd,
  );
  expect((await kubegraft("build", "meta.js").exited).stderr).toContain(
    "cannot build ray-maintenance: meta.js:2: ",
  );
  mkdirSync(join(cwd, "ray-maintenance"));
  scratchFile("ray-maintenance/notes.txt", "mine", cwd);
  expect((await kubegraft("build", "ray-maintenance.js", "--out", ".").exited).stderr).toContain(
    "did not build",
  );
  const { url } = await deploy("ray-maintenance", env, { folder, installedIn: folder });
  withOurs("bridge", "--sink", `${url}/{function}`);
  await maintenance(true);
  await suspended([true, true]);
  expect((await cluster.get(jobs[0])).spec).toEqual({ ...jobs[0].spec, suspend: true });

  // The library page's code, and a typed function, compile against the declarations and run.
  await kubegraft("types", scratchFile("crd.json", rayJobCrd()), "--out", "rayjob.ts").exited;
  scratchFile("typed.ts", TYPED_FUNCTION, cwd);
  scratchFile("example.ts", definition, cwd);
  scratchFile("library.ts", blocksIn("docs/reference/library.md", "ts")[0], cwd);
  const flags = [
    "--strict",
    "--module",
    "nodenext",
    "--target",
    "es2022",
    "--types",
    "node",
    "--outDir",
    "out",
  ];
  expect(
    await run(resolve("node_modules/.bin/tsc"), [...flags, "typed.ts", "example.ts", "library.ts"], { cwd }),
  ).toMatchObject({ code: 0, stdout: "" });
  expect(
    (
      await kubegraft(
        "check",
        scratchFile("typed.yaml", "typed: {hold: yes}"),
        "--functions",
        "typed.ts",
        "-o",
        "json",
      ).exited
    ).stdout,
  ).toContain('"hold": true');
  const job = await cluster.apply(rayJob("default", "train", raySpec));
  expect(await run(process.execPath, ["out/library.js"], { cwd, env })).toMatchObject({ code: 0 });
  expect((await cluster.get(job)).spec).toEqual({ ...job.spec, suspend: false });

  const script = `import * as api from "kubegraft";
    const { kubeconfig, stop } = await api.startSandbox({ crds: [${JSON.stringify(scratchFile("crd.json", rayJobCrd()))}] });
    const live = await api.apply(${JSON.stringify(rayJob("default", "own", raySpec))}, { fieldManager: "test", kubeconfig });
    await stop();
    console.log(live.metadata.generation, Object.keys(api).join(" "));`;
  expect((await run(process.execPath, ["--input-type=module", "-e", script], { cwd })).stdout).toBe(
    `1 ${EXPORTS}\n`,
  );
});

const EXPORTS =
  "CONFIG_MAP ConflictError EMPTY_MAP NAMESPACE SECRET apply createHandler defineFunction defineRule extract formatPath get mirrored otherOwners ownedPaths planMerge selects startSandbox";

const TYPED_FUNCTION = `
import { apply, defineFunction, defineRule, type Kind } from "kubegraft";
import * as z from "zod";
import type { RayJobV1 } from "./rayjob.js";

const jobs: Kind<RayJobV1> = { apiVersion: "ray.io/v1", kind: "RayJob" };
export const typed = defineFunction({
  name: "typed",
  settings: z.object({ hold: z.boolean() }),
  rules: ({ hold }) => [defineRule({ target: jobs, covers: [["spec", "suspend"]], want: (job) => ({ fields: { spec: { suspend: hold && !job.spec?.jobId } } }) })],
});
function mistakes(job: RayJobV1) {
  // @ts-expect-error
  apply({ ...job, status: {} }, { fieldManager: "a" });
  // @ts-expect-error
  apply<RayJobV1>({ ...job, spec: { suspnd: true } }, { fieldManager: "a" });
  // @ts-expect-error
  defineRule<RayJobV1>({ target: jobs, covers: [], want: () => ({ fields: { spec: { suspend: "yes" } } }) });
}
`;

const definedAs = (rule, name = "mine") =>
  functionsFlag({
    [name]: `{ target: NAMESPACE, covers: [["metadata", "labels"]], want: () => ({ fields: {} }), ${rule} }`,
  })[1];

it.each([
  ["a missing file", () => "nowhere.js", 2, "no such file"],
  ["a syntax error", () => scratchFile("broken.mjs", "export {"), 2, "cannot load the functions in"],
  ["no export", () => scratchFile("none.mjs", "export const a = 1"), 2, "exports no function"],
  ["a taken name", () => definedAs("", "propagate"), 2, "the function name propagate is taken"],
  ["a dotted path", () => definedAs('covers: ["metadata.labels"]'), 2, "rules[0].covers[0] must be a list"],
  ["a rule over status", () => definedAs('covers: [["status"]]'), 2, "may not reach"],
  [
    "a write outside covers",
    () => definedAs('want: () => ({ fields: { metadata: { annotations: { a: "1" } } } })'),
    1,
    "rejected: the rule writes metadata.annotations.a",
  ],
  ["an undeclared read", () => definedAs("want: (_, read) => read(NAMESPACE)"), 1, "not among its sources"],
  ["no return value", () => definedAs("want() {}"), 1, "must return { fields }"],
  [
    "a want that throws",
    () => definedAs('want() { throw new Error("oops") }'),
    1,
    /failed: oops, at .*mine\.mjs:\d+/,
  ],
])("explains %s, and writes nothing", async (_, file, expectedCode, message) => {
  await cluster.configure({ mine: {} });
  const { code, stdout, stderr } = await cluster.cli(["invoke", "mine", "ns/default", "--functions", file()]);
  expect(stdout + stderr).toMatch(message);
  expect([code, cluster.proxy.writes]).toEqual([expectedCode, []]);
});
